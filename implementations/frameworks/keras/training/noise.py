"""Where in a Keras model its dropout and other noise is."""

from collections.abc import Callable, Iterator
from typing import Any

from ....training import nests, places
from ....training.listeners.keras_noise import OF_CELLS, calls_through, cells_in, noise_of
from ....training.record import ATTENTION_DROPOUT, DROPOUT, RECURRENT_DROPOUT, SHARED_DROPOUT, Noise
from .. import live
from ..variables import named_variables


def is_noisy(model: Any) -> bool:
    in_cells = any(vars(cell).get(name) for cell in cells_in(model) for name in OF_CELLS)
    return in_cells or any(map(noise_of, model._flatten_layers()))


def noise_in(model: Any, forward: Callable[[], object]) -> list[Noise]:
    """That which is on in this call. Each tensor is followed back to the weights that last acted on it."""
    names = {id(variable): name for name, variable in named_variables(model).items()}
    found: dict[Noise, None] = {}
    sources: dict[int, tuple[Any, frozenset[str]]] = {}
    latest: frozenset[str] = frozenset()

    def noting(layer: Any, call: Any, /, *arguments: Any, **options: Any) -> Any:
        nonlocal latest
        known = [sources[id(one)][1] for one in nests.flat(arguments, "").values() if id(one) in sources]
        before = frozenset().union(*known) if known else latest
        own = frozenset(names[id(variable)] for variable in layer.weights if id(variable) in names)
        if type(layer).__name__ == "Normalization":
            own = frozenset()
        if options.get("training"):
            found.update(dict.fromkeys(_noise_at(layer, before, own)))
        result = call(*arguments, **options)
        latest = own or before
        sources.update({id(tensor): (tensor, latest) for tensor in nests.flat(result, "").values()})
        return result

    with calls_through(_steps_of(model), noting):
        forward()
    return list(found)


def _steps_of(layer: Any) -> list[Any]:
    """The layers that are not made of others. Recurrent layers and attention count as such."""
    inner = list(layer._flatten_layers(include_self=False, recursive=False))
    if not inner or live.is_loop(layer) or hasattr(layer, "_dropout_layer"):
        return [layer]
    return list({id(step): step for one in inner for step in _steps_of(one)}.values())


def _noise_at(layer: Any, before: frozenset[str], own: frozenset[str]) -> Iterator[Noise]:
    line = places.made_at(layer)
    if noise := noise_of(layer):
        kind, attribute = noise
        if kind == DROPOUT and getattr(layer, "noise_shape", None):
            kind = SHARED_DROPOUT
        if not attribute or getattr(layer, attribute):
            yield Noise(kind, float(getattr(layer, attribute, 0.0)), before, line, is_layer=True)
    elif getattr(getattr(layer, "_dropout_layer", None), "rate", 0):
        yield Noise(ATTENTION_DROPOUT, layer._dropout_layer.rate, own, line)
    for cell in cells_in(layer):
        for name, kind in OF_CELLS.items():
            if rate := vars(cell).get(name):
                yield Noise(kind, float(rate), own if kind == RECURRENT_DROPOUT else before, line)


def set_rates(model: Any, rates: dict[str, float]) -> None:
    """By the line that has the dropout."""
    for layer in _steps_of(model):
        rate = rates.get(places.made_at(layer))
        if rate is not None and hasattr(layer, "rate"):
            layer.rate = rate
        for cell in cells_in(layer) if rate is not None else ():
            vars(cell).update({name: rate for name in OF_CELLS if vars(cell).get(name)})
