"""TF1's cells in the caller's process. Unlike a checkpoint, a cell knows its offset, its clip and its activation."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...layers.layer import Layer, Unreadable
from ...layers.tensors import Tensor
from .names import as_layer

CELLS = ("BasicLSTMCell", "LSTMCell", "GRUCell", "BasicRNNCell")
# The attribute that holds each variable, and its name in a checkpoint.
_ROLES = {
    "_kernel": "kernel",
    "_bias": "bias",
    "_gate_kernel": "gates/kernel",
    "_gate_bias": "gates/bias",
    "_candidate_kernel": "candidate/kernel",
    "_candidate_bias": "candidate/bias",
    "_proj_kernel": "projection/kernel",
} | {f"_w_{gate}_diag": f"w_{gate}_diag" for gate in "ifo"}


def of_cell(name: str, cell: Any) -> Layer:
    if getattr(cell, "_proj_clip", None):
        raise Unreadable("clips its projection, which the reference cannot")
    held = {role: Tensor.of(np.asarray(vars(cell)[key].numpy())) for key, role in _ROLES.items() if key in vars(cell)}
    layer = as_layer(name, type(cell).__name__, [held], "tf1")
    offset, clip = (float(getattr(cell, key, None) or 0) for key in ("_forget_bias", "_cell_clip"))
    declared = replace(layer.declared, forget_bias=offset, cell_clip=clip)
    return replace(layer, declared=declared, assumed=()).activated(cell._activation.__name__)
