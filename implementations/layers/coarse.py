"""Weights that were once rounded, whatever type they are stored in now."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...cases.case import GATES
from ...cases.dtypes import Array, rounded
from ...cases.problem import Weights
from .layer import Layer

_SAMPLES = 1024
_FEWEST = 8  # values; fewer lie on some grid by chance


def half_type_of(stack: Sequence[Layer]) -> str:
    """The half type that holds all its matrices exactly, or else the type that it is stored in."""
    matrices = [matrix.flat[:_SAMPLES] for layer in stack for one in layer.weights for matrix in (one.w_ih, one.w_hh)]
    values = np.concatenate(matrices)
    if len(np.unique(values)) >= _FEWEST and stack[0].dtype in ("float32", "float64"):
        if not (values.astype(np.float32).view(np.uint32) & 0xFFFF).any():
            return "bfloat16"
        if np.array_equal(rounded(values, "float16"), values):
            return "float16"
    return stack[0].dtype


def grid_of(weights: Weights, roles: Iterable[str], cell: str) -> str:
    """Whether these arrays were printed with few `digits`, or quantised as to `int8`; or nothing."""
    arrays = [a for name, a in weights.arrays().items() if ("bias" if name.startswith("b_") else name) in roles]
    if all(map(_printed, arrays)):
        return "digits"
    return "int8" if all(_quantised(array, len(GATES[cell])) for array in arrays) else ""


def is_quantised(array: Array) -> bool:
    """Whether a tensor lies on a grid as int8's, with one step for all of it or for each channel."""
    array = np.atleast_2d(array.squeeze())
    return _quantised(array.reshape(len(array), -1), 1) or _quantised(array.reshape(-1, array.shape[-1]), 1)


def _printed(array: Array) -> bool:
    values = array.flat[:_SAMPLES].astype(np.float32)
    printed = (np.array([format(value, form) for value in values], np.float32) for form in (".6g", ".6f"))
    return any(np.array_equal(one, values) for one in printed)


def _quantised(array: Array, gates: int) -> bool:
    """With one step for all of it, or for each gate, row or column."""
    parts = [array.reshape(1, -1), array.reshape(gates, -1) if array.size % gates == 0 else array, array, array.T]
    return any(rows.ndim == 2 and rows.shape[1] >= _FEWEST and all(map(_on_a_grid, rows)) for rows in parts)


def _on_a_grid(values: Array) -> bool:
    distinct, top = np.unique(values), np.abs(values).max()
    if len(distinct) == 1:
        return True
    steps = (top / 127, np.ptp(distinct) / 255, np.diff(distinct).min())
    places = [(distinct - distinct[0]) / step for step in steps if step > top * 2.0**-16]
    return any(np.abs(one - np.rint(one)).max() < 0.02 for one in places)
