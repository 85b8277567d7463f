"""The reference in place of a Keras model's recurrent layers, while the model is called eagerly."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ....cases.dtypes import Array
from ...layers.layer import Layer
from ...programs.stand_in import StandIn
from ...programs.trees import as_array, flattened
from . import live
from .calls import directions_of

_MERGES: dict[str, Callable[[list[Array]], Array]] = {
    "concat": lambda halves: np.concatenate(halves, axis=-1),
    "sum": lambda halves: np.sum(halves, axis=0),
    "ave": lambda halves: np.mean(halves, axis=0),
    "mul": lambda halves: np.prod(halves, axis=0),
}


class Replacement:
    def __init__(self, model: Any, stand_in: StandIn, as_tensor: Callable[[str, Array], Any]) -> None:
        self._model, self._stand_in, self._as_tensor = model, stand_in, as_tensor

    @functools.cached_property
    def _loops(self) -> list[tuple[Any, Layer]]:
        """They are read during the first call, when the model holds any weights that it was lent."""
        layers = {layer.name: layer for layer in live.find_layers(self._model).layers if not layer.unmodelled}
        return [(part, layers[part.name]) for part in live.parts(self._model) if part.name in layers]

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for loop, layer in self._loops:
                _set_for_now(undo, loop, "call", functools.wraps(loop.call)(functools.partial(self._call, loop, layer)))
            for part in live.parts(self._model):
                exact = vars(part).get("activation")
                if getattr(exact, "__name__", "") in ("tanh", "sigmoid"):
                    _set_for_now(undo, part, "activation", functools.partial(self._activation, exact))
            yield

    def _activation(self, exact: Any, a: Any) -> Any:
        return self._as_tensor("", self._stand_in.activation(exact.__name__, as_array(a), as_array(exact(a))))

    def _call(self, loop: Any, layer: Layer, *arguments: Any, **options: Any) -> Any:
        given = [arguments[0] if arguments else options["sequences"], options.get("initial_state")]
        x, *initial = [as_array(tensor) for _, tensor in flattened(given) if tensor is not None]
        masks = [tensor for _, tensor in flattened([options.get("mask")]) if tensor is not None]
        real = as_array(masks[0]).T.astype(bool) if masks else None
        first = directions_of(loop)[0]
        variables = [
            state for half in directions_of(loop) if half.stateful for _, state in flattened(list(half.states))
        ]
        initial = initial or [as_array(variable.numpy()) for variable in variables]
        size = len(initial) // layer.directions
        states = [tuple(initial[start : start + size]) for start in range(0, len(initial), size)] if initial else None
        y, finals = self._stand_in.run(layer, x.swapaxes(0, 1), states, real)
        parts = [part.astype(x.dtype) for final in finals for part in final]
        for variable, part in zip(variables, parts):
            variable.assign(part)
        halves = [final[0] for final in finals]
        if first.return_sequences:
            y = y[::-1] if layer.backwards else y
            if real is not None and not first.zero_output_for_mask:
                y = _repeating_the_last(y, real[::-1] if layer.backwards else real)
            halves = np.split(y.swapaxes(0, 1), layer.directions, axis=-1)
        merge = getattr(loop, "merge_mode", "concat")
        results = [_MERGES[merge](halves)] if merge else halves
        tensors = [self._as_tensor("", array.astype(x.dtype)) for array in (*results, *parts * first.return_state)]
        return tuple(tensors) if tensors[1:] else tensors[0]


def _repeating_the_last(y: Array, real: Array) -> Array:
    """At a masked step, Keras returns the output of the last real one."""
    sources = np.maximum.accumulate(np.arange(len(y))[:, None] * real)
    return np.asarray(y[sources, np.arange(y.shape[1])])


def _set_for_now(undo: contextlib.ExitStack, layer: Any, name: str, value: object) -> None:
    attributes = vars(layer)
    if name in attributes:
        undo.callback(attributes.__setitem__, name, attributes[name])
    else:
        undo.callback(attributes.pop, name)
    attributes[name] = value
