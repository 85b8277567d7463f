"""The conventions that an npz file from `convert` carries beside its weights, which torch's names cannot hold."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from ....cases.dtypes import Array
from ...conventions.switches import Conventions
from ...layers.layer import Layer
from ...layers.tensors import Found, Tensor

KEY = "rnnparity_conventions"


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    cell: str
    gate: str
    slope: float
    candidate: str
    output: str
    cell_clip: float
    reset_before: bool
    merge: str


_SWITCHES = _Stored.__struct_fields__[1:]


def encode(layers: Sequence[Layer]) -> Array:
    """JSON: one object for each layer, in order."""
    stored = [_Stored(layer.cell, *(getattr(layer.declared, name) for name in _SWITCHES)) for layer in layers]
    return np.array(msgspec.json.encode(stored).decode())


def restore(found: Found, tensor: Tensor) -> None:
    stored = msgspec.json.decode(str(tensor.read()), type=list[_Stored])
    for index, (layer, one) in enumerate(zip(found.layers, stored, strict=True)):
        conventions = Conventions(**{name: getattr(one, name) for name in _SWITCHES})
        cell = "rnn-relu" if (layer.cell, one.cell) == ("rnn-tanh", "rnn-relu") else layer.cell
        found.layers[index] = replace(layer, cell=cell, declared=conventions, assumed=())
