"""The layers and variables that a Keras or TensorFlow 2 script trains, whether by `fit` or under a tape."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from .. import nests
from ..patching import in_newer_python
from ..record import Named, Setup
from ..trace import Met
from ..tracer import Listener, Tracer
from ..trainee import Trainee
from .keras_noise import layers_in, noise_of_settings, without_noise

if TYPE_CHECKING:
    from ....cases.dtypes import Array
    from ...weights.record import WeightedLayer


def as_array(value: Any) -> Array:
    """Return a copy of any backend's tensor or variable, in float32 if it has a half type."""
    if hasattr(value, "dense_shape"):  # TensorFlow's gradient of an embedding
        value = sys.modules["tensorflow"].convert_to_tensor(value)
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "float16" in str(value.dtype) else value
    if hasattr(value, "numpy") and not _is_in_a_graph(value):
        value = value.numpy()
    elif _is_in_a_graph(value):
        value = sys.modules["tensorflow"].compat.v1.keras.backend.get_value(value)
    array = np.array(value)
    return array.astype(np.float32) if "float16" in array.dtype.name else array


def _is_in_a_graph(value: Any) -> bool:
    """Under TensorFlow 1, Keras's variables are read through a session."""
    return getattr(value, "_in_graph_mode", False)


class KerasWeights(Listener):
    framework = "Keras"

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.variables: dict[str, Any] = {}
        self.models: list[Any] = []
        self.is_in_keras = False  # its own `fit`, `evaluate` or the like is running
        self.make_trainee: Callable[[Setup], Trainee | None] | None = None  # for the first step that was seen
        self.at_the_end: list[Callable[[], None]] = []
        self._names: dict[int, str] = {}
        self._layers: tuple[WeightedLayer, ...] = ()
        self._silence = contextlib.ExitStack()

    def name_of(self, variable: Any) -> str | None:
        return self._names.get(id(variable))

    def holds(self, model: Any) -> bool:
        return all(id(variable) in self._names for variable in model.weights)

    def meet(self, model: Any, call: Callable[[], object] | None) -> None:
        """Meet a model that has been built. `call` runs it, which shows the order in which it uses its layers."""
        self.models.append(model)
        for noise in noise_of_settings(model):
            self._tracer.habits.noise[noise] = None
        self._silence.enter_context(without_noise(model))
        if not model.weights:
            return
        self._add(model.weights)
        further_layers = in_newer_python("frameworks.keras.training.replay:further_layers")
        if further_layers and call:
            self._layers += further_layers(model, call, self._layers, self._names)
        for layer in layers_in(model):
            dtype = str(getattr(layer, "compute_dtype", ""))
            if dtype.endswith("float16"):
                self._tracer.precision = dtype
        self._tracer.meet(self, self._met())

    def meet_loose(self, variables: list[Any]) -> None:
        """The gradients that are about to be computed are those of the script's own values."""
        self._add(variables)
        self._tracer.meet(self, self._met(), is_too_late=True)

    def reshuffles(self, dataset: Any) -> bool:
        """Say whether a pipeline of tf.data has a shuffle that was taken out."""
        steps = [dataset]
        for step in steps:
            steps += step._inputs() if hasattr(step, "_inputs") else ()
        return any(getattr(step, "would_reshuffle", False) for step in steps)

    def is_carrying(self) -> bool:
        """Say whether a stateful layer holds a state other than zeros."""
        for layer in layers_in(self.models[0]) if self.models else ():
            if getattr(layer, "stateful", False) and hasattr(layer, "cell"):
                return any(as_array(state).any() for state in nests.flat(list(layer.states or ()), "").values())
        return False

    def read(self) -> Named:
        self.take_state_back()
        return {name: as_array(variable) for name, variable in self.variables.items()}

    def write(self, weights: Named) -> None:
        self.take_state_back()
        for name, values in weights.items():
            variable = self.variables[name]
            if _is_in_a_graph(variable):
                sys.modules["tensorflow"].compat.v1.keras.backend.set_value(variable, values)
            else:
                variable.assign(values.astype(self._tracer.start[name].dtype))

    def statistics(self) -> set[str]:
        return {name for name in self.variables if "moving_" in name}

    def about(self) -> dict[str, str]:
        about = {}
        packages = ["tensorflow"]
        for name in ("keras", "tf_keras"):
            if name in sys.modules and any(isinstance(model, sys.modules[name].layers.Layer) for model in self.models):
                packages = [name, sys.modules[name].backend.backend()]
        for name in packages:
            about[name.replace("_", "-")] = str(sys.modules[name].__version__)
        return about

    def finish(self) -> None:
        self._silence.close()
        for action in self.at_the_end:
            action()

    def trainee(self, setup: Setup) -> Trainee | None:
        return self.make_trainee(setup) if self.make_trainee else None

    def _add(self, variables: list[Any]) -> None:
        for variable in variables:
            if id(variable) not in self._names and "float" in str(variable.dtype):
                name = getattr(variable, "path", variable.name).replace(":0", "")
                name = f"{name}#{len(self.variables)}" if name in self.variables else name
                self.variables[name], self._names[id(variable)] = variable, name

    def _met(self) -> Met:
        frozen = tuple(name for name, variable in self.variables.items() if not variable.trainable)
        return Met(self.framework, self.read(), frozen, self._layers)

    def take_state_back(self) -> None:
        """JAX keeps the variables to itself while it trains."""
        for model in self.models:
            if getattr(model, "_jax_state", None) and not model._jax_state_synced:
                model.jax_state_sync()
