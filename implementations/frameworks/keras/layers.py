"""Keras's `LSTM`, `GRU` and `SimpleRNN`, alone or in `Bidirectional`: Keras 3 on each backend, and Keras 2."""

import functools
import importlib
import sys
from typing import Any

from ....cases.dtypes import DTYPES
from ....cases.errors import Unavailable
from ....cases.forms import to_keras
from ....cases.problem import Outputs, Problem
from ..stacks import by_layer
from .calls import directions_of, run_layers

__all__ = ["KerasLayers", "run_layers"]

# Keras spends seconds on importing these where they are installed, only to ask whether a value is one of theirs.
_UNNEEDED = {
    "tensorflow": ("jax", "pandas", "sklearn"),
    "torch": ("tensorflow", "pandas", "sklearn"),
    "jax": ("tensorflow", "pandas", "sklearn"),
}
_GATED = ("recurrent_activation", "implementation")
# Each cell's class, and the options that it does not have.
_LAYERS = {
    "lstm": ("LSTM", ("reset_after",)),
    "gru": ("GRU", ()),
    "rnn-tanh": ("SimpleRNN", ("reset_after", *_GATED)),
    "rnn-relu": ("SimpleRNN", ("reset_after", *_GATED)),
}


class KerasLayers:
    """Needs a process of its own. `options` are keywords of the layers."""

    def __init__(self, package: str, backend: str, tuned: bool = False, **options: object) -> None:
        for unneeded in _UNNEEDED[backend]:
            sys.modules.setdefault(unneeded, None)  # type: ignore[arg-type]
        self.keras, self.backend, self.options = importlib.import_module(package), backend, options
        if (active := self.keras.backend.backend()) != backend:
            raise Unavailable(f"Keras already runs on {active} in this process. Set KERAS_BACKEND={backend}.")
        if package == "keras":
            # The filter would also put colour codes and a list of arguments into every error message.
            self.keras.config.disable_traceback_filtering()
        if backend == "tensorflow":
            importlib.import_module(backend).debugging.disable_traceback_filtering()  # it wraps every operation
        self.tuned = tuned
        self._built = functools.lru_cache(maxsize=32)(self._build)

    def _build(self, cell: str, dtype: str, inputs: int, hidden: int, directions: int, bias: bool, depth: int) -> Any:
        """`depth` only tells apart the layers of a stack that are alike."""
        kind, lacks = _LAYERS[cell]
        layer = getattr(self.keras.layers, kind)(
            hidden,
            activation="relu" if cell == "rnn-relu" else "tanh",
            use_bias=bias,
            return_sequences=True,
            return_state=True,
            dtype=dtype,
            # Random initial weights would be thrown away, and JAX would compile a program to draw each.
            kernel_initializer="zeros",
            recurrent_initializer="zeros",
            **{name: value for name, value in self.options.items() if name not in lacks},
        )
        if directions == 2:
            layer = self.keras.layers.Bidirectional(layer, dtype=dtype)
        layer.build((None, None, inputs))
        return layer

    def run(self, problem: Problem) -> Outputs:
        if self.backend == "jax":
            return by_layer(problem, self._run_stack, compiles=True)
        return self._run_stack(problem)

    def _run_stack(self, problem: Problem) -> Outputs:
        layers, directions = [], problem.directions
        reset_after = bool(self.options.get("reset_after", True))
        for depth in range(problem.layers):
            own = problem.weights[depth * directions : (depth + 1) * directions]
            sizes = own[0].w_ih.shape[1], problem.hidden, directions
            layers.append(self._built(problem.cell, problem.dtype, *sizes, problem.bias, depth))
            for one, weights in zip(directions_of(layers[-1]), own):
                for name, array in to_keras(weights, problem.cell, reset_after).items():
                    getattr(one.cell, name).assign(array.astype(DTYPES[problem.dtype]))
        return run_layers(layers, problem, self.tuned)

    def about(self) -> dict[str, str]:
        modules = self.keras, importlib.import_module(self.backend)
        return {"device": "cpu"} | {module.__name__.replace("_", "-"): str(module.__version__) for module in modules}


on_tensorflow = functools.partial(KerasLayers, "keras", "tensorflow")
on_torch = functools.partial(KerasLayers, "keras", "torch")
on_jax = functools.partial(KerasLayers, "keras", "jax")
keras_2 = functools.partial(KerasLayers, "tf_keras", "tensorflow")
