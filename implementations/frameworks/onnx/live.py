"""An `onnx.ModelProto` in the caller's process. Its nodes are never run as they stand, and it cannot be called."""

from typing import Any

from ...layers.tensors import Found


def owns(value: object) -> bool:
    return type(value).__name__ == "ModelProto"


def is_layer(value: object) -> bool:
    return False


def holds_layers(value: object) -> bool:
    return True


def is_written_cell(value: object) -> bool:
    return False


def find_layers(model: Any) -> Found:
    from .file import read_proto

    return read_proto(model, "", model.ByteSize())
