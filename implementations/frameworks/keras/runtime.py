"""Trained layers in Keras 2 or Keras 3."""

import contextlib
import functools
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ....cases.dtypes import DTYPES
from ....cases.errors import Unavailable
from ....cases.forms import to_keras
from ....cases.problem import Outputs, Problem
from ...adapter import Run, not_installed
from ...layers.assumptions import HARD_SIGMOID_SLOPES
from ...layers.layer import Layer
from .calls import directions_of, run_layers

_CLASSES = {"lstm": "LSTM", "gru": "GRU"}
_MERGE_MODES = {"": "concat", "sum": "sum", "mean": "ave"}


def _backend() -> str:
    """The user's choice, or the first that is installed."""
    wanted = ["tensorflow", "torch", "jax"]
    # Keras writes this file itself, with TensorFlow in it whether or not that is installed.
    with contextlib.suppress(OSError, ValueError, KeyError):
        settings = Path(os.environ.get("KERAS_HOME", Path.home() / ".keras"), "keras.json")
        wanted.insert(0, json.loads(settings.read_bytes())["backend"])
    installed = (name for name in wanted if importlib.util.find_spec(name))
    return os.environ.get("KERAS_BACKEND") or next(installed, "tensorflow")


class Keras:
    def __init__(self, package: str) -> None:
        backend = _backend() if package == "keras" else "tensorflow"
        if reason := not_installed((package, backend), "tensorflow"):
            raise Unavailable(f"Keras cannot run here: {reason}")
        chosen = "KERAS_BACKEND" in os.environ
        os.environ.setdefault("KERAS_BACKEND", backend)
        try:
            self.keras = importlib.import_module(package)
        finally:
            if not chosen:
                del os.environ["KERAS_BACKEND"]
        self._slope = HARD_SIGMOID_SLOPES["keras3"] if package == "keras" else 0.2

    def make(self, layer: Layer, dtype: str, name: str) -> Any:
        """The Keras layer that `layer` describes, before it is built."""
        conventions = layer.declared
        options: dict[str, object] = {"activation": self._activation(layer.activation, conventions.slope)}
        options |= (
            {"recurrent_activation": self._activation(conventions.gate, conventions.slope)}
            if layer.cell in _CLASSES
            else {}
        )
        options |= {"reset_after": not conventions.reset_before} if layer.cell == "gru" else {}
        made = getattr(self.keras.layers, _CLASSES.get(layer.cell, "SimpleRNN"))(
            layer.hidden,
            use_bias=layer.bias,
            return_sequences=True,
            go_backwards=layer.backwards,
            dtype=dtype,
            name=name,
            kernel_initializer="zeros",
            recurrent_initializer="zeros",
            **options,
        )
        if layer.directions == 1:
            return made
        return self.keras.layers.Bidirectional(made, _MERGE_MODES[conventions.merge], dtype=dtype, name=name)

    def _activation(self, name: str, slope: float) -> Any:
        if name == "hard_sigmoid" and slope != self._slope:
            # Keras 3 stands in for Keras 2, whose hard sigmoid is steeper.
            return lambda x: self.keras.ops.clip(slope * x + 0.5, 0.0, 1.0)
        return "linear" if name == "identity" else name

    def load(self, made: Any, layer: Layer, dtype: str) -> None:
        for one, weights in zip(directions_of(made), layer.weights):
            for role, array in to_keras(weights, layer.cell, not layer.declared.reset_before).items():
                getattr(one.cell, role).assign(array.astype(DTYPES[dtype]))

    def prepare(self, layer: Layer, problem: Problem) -> Run:
        made = self.make(layer, problem.dtype, "trained")
        made.build((None, None, layer.input_size))
        self.load(made, layer, problem.dtype)
        return functools.partial(run_made, made)

    def about(self) -> dict[str, str]:
        modules = self.keras, importlib.import_module(self.keras.backend.backend())
        return {"device": "cpu"} | {module.__name__.replace("_", "-"): str(module.__version__) for module in modules}


def run_made(made: Any, problem: Problem) -> Outputs:
    """With zeros at padded steps: what Keras puts there is a choice of the call, not a property of the weights."""
    outputs = run_layers([made], problem)
    real = problem.real[..., None]
    real = real[::-1] if directions_of(made)[0].go_backwards else real
    return outputs | {"y": np.where(real, outputs["y"].astype(np.float64), 0.0)}


keras_2 = functools.partial(Keras, "tf_keras")
keras_3 = functools.partial(Keras, "keras")
