"""The recurrent layers of objects in the caller's process. A framework that it has not imported is never imported."""

from collections.abc import Mapping
from dataclasses import replace

from ...cases.errors import UsageError
from ..adapter import load
from ..frameworks.record import Framework, LiveObjects
from ..layers.assumptions import Assumptions
from ..layers.layer import Model
from ..layers.tensors import first_sentence
from ..registry import FRAMEWORKS, framework_of_model
from .reading import finished, read_model, read_state


def framework_of(value: object) -> Framework | None:
    return next((one for one in FRAMEWORKS if one.live and load(one.live).owns(value)), None)


def objects_like(value: object) -> LiveObjects | None:
    """What knows this object, if it is a framework's."""
    framework = framework_of(value)
    return load(framework.live) if framework else None


def is_layer(value: object) -> bool:
    objects = objects_like(value)
    return objects is not None and objects.is_layer(value)


def holds_layers(value: object) -> bool:
    objects = objects_like(value)
    return objects is not None and objects.holds_layers(value)


def is_written_cell(value: object) -> bool:
    objects = objects_like(value)
    return objects is not None and objects.is_written_cell(value)


def label_of(value: object) -> str:
    if framework := framework_of(value):
        return f"{framework.title} {type(value).__name__.removesuffix('Proto')}"
    if type(value) is tuple and framework_of_model(value):
        value = value[0]
    return str(getattr(value, "__name__", type(value).__name__))


def read_any(spec: object, assumptions: Assumptions, outside: bool = False) -> Model:
    """A file, a state dict or a live object. With `outside`, the tensors outside its recurrent layers are read too."""
    if isinstance(spec, Model):
        return spec
    if isinstance(spec, str):
        return read_model(spec, assumptions, outside)
    if isinstance(spec, Mapping):
        return read_state(spec, assumptions)
    return read_live(spec, assumptions, outside)


def read_live(value: object, assumptions: Assumptions, outside: bool = False) -> Model:
    framework = framework_of(value)
    assert framework is not None
    label = label_of(value)
    try:
        found = load(framework.live).find_layers(value)
    except Exception as error:
        # Weights on torch's meta device, or ONNX's external data left unloaded: each library has its own error.
        raise UsageError(
            f"The weights of {label} cannot be read: {first_sentence(error)}. Load them first, or pass its file."
        ) from None
    return finished(found if outside else replace(found, outside={}), label, framework.title, assumptions, label)
