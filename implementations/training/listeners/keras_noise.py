"""Dropout and other noise in a Keras model: which layers make it, and how it is switched off."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator

from .. import places
from ..record import DROPOUT, OTHER_NOISE, RECURRENT_DROPOUT, SHARED_DROPOUT, Noise

# By the start of a layer's class name: the kind of its noise, and the attribute that holds its rate.
_LAYERS = {
    "SpatialDropout": (SHARED_DROPOUT, "rate"),
    "Dropout": (DROPOUT, "rate"),
    "AlphaDropout": ("alpha dropout", "rate"),
    "Gaussian": (OTHER_NOISE, ""),
    "Random": (OTHER_NOISE, ""),
}
OF_CELLS = {"dropout": SHARED_DROPOUT, "recurrent_dropout": RECURRENT_DROPOUT}


def is_of_keras(code: Any) -> bool:
    """Say whether a class or a function is the library's own."""
    return code.__module__.partition(".")[0] in ("keras", "tf_keras", "tensorflow")


def layers_in(model: Any) -> list[Any]:
    if hasattr(model, "_flatten_layers"):
        return list(model._flatten_layers())
    return [model, *model.submodules]


def noise_of(layer: Any) -> tuple[str, str] | None:
    for base in type(layer).__mro__:
        for start, found in _LAYERS.items():
            if base.__name__.startswith(start) and is_of_keras(base) and "RNNCell" not in base.__name__:
                return found
    return None


def cells_in(model: Any) -> list[Any]:
    return [layer for layer in layers_in(model) if "recurrent_dropout" in vars(layer)]


def noise_of_settings(model: Any) -> Iterator[Noise]:
    """Yield the noise that the layers are set to make. Only a call can show where in the model that is."""
    for layer in layers_in(model):
        kind, attribute = noise_of(layer) or ("", "")
        if kind and (not attribute or getattr(layer, attribute)):
            yield Noise(kind, float(getattr(layer, attribute, 0.0)), None, places.made_at(layer), is_layer=True)
    for cell in cells_in(model):
        for name, kind in OF_CELLS.items():
            if vars(cell).get(name):
                yield Noise(kind, float(vars(cell)[name]), None, places.made_at(cell))


@contextlib.contextmanager
def calls_through(layers: list[Any], around: Callable[..., Any]) -> Iterator[None]:
    before = [vars(layer).get("call") for layer in layers]
    try:
        for layer in layers:
            vars(layer)["call"] = functools.update_wrapper(functools.partial(around, layer, layer.call), layer.call)
        yield
    finally:
        for layer, call in zip(layers, before):
            del vars(layer)["call"]
            if call is not None:
                vars(layer)["call"] = call


@contextlib.contextmanager
def without_noise(model: Any) -> Iterator[None]:
    def in_inference(_: Any, call: Any, inputs: Any, *__: Any, **options: Any) -> Any:
        return call(inputs, **{**options, "training": False})

    rates = [(cell, name, vars(cell)[name]) for cell in cells_in(model) for name in OF_CELLS if name in vars(cell)]
    try:
        for cell, name, _ in rates:
            vars(cell)[name] = 0.0
        with calls_through(list(filter(noise_of, layers_in(model))), in_inference):
            yield
    finally:
        for cell, name, rate in rates:
            vars(cell)[name] = rate
