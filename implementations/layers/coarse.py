"""Weights that were once rounded, whatever type they are stored in now."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...cases.case import GATES
from ...cases.dtypes import Array
from ...cases.problem import Weights
from ...cases.thresholds import FEWEST_LEVELS, FEWEST_TELLING_VALUES
from .layer import Layer, all_weights

_SAMPLES = 1024


def narrowest_type(array: Array) -> str:
    """The half type that holds the array's values exactly, or else float32."""
    sample = np.asarray(array.flat[:: 1 + array.size // (4 * _SAMPLES)], np.float32)
    # bfloat16 is told from the bits, since importing its type takes half a second.
    if not (sample.view(np.uint32) & 0xFFFF).any():
        return "bfloat16"
    with np.errstate(over="ignore"):
        return "float16" if np.array_equal(sample.astype(np.float16), sample) else "float32"


def half_type_of(stack: Sequence[Layer]) -> str:
    """The half type that holds all its matrices exactly, or else the type that it is stored in."""
    samples = []
    for direction in all_weights(stack):
        samples += [direction.w_ih.flat[:_SAMPLES], direction.w_hh.flat[:_SAMPLES]]
    values, stored = np.concatenate(samples), stack[0].dtype
    if stored not in ("float32", "float64") or len(np.unique(values)) < FEWEST_TELLING_VALUES:
        return stored
    narrowest = narrowest_type(values)
    return stored if narrowest == "float32" else narrowest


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


def is_rounded_to_four_bits(held: Weights, original: Weights, roles: Iterable[str]) -> bool:
    """Whether each of those matrices is the original's on a grid of 16 levels: one for all, or for each channel."""
    for role in roles:
        if role not in ("w_ih", "w_hh"):
            return False
        both = np.stack([getattr(held, role), getattr(original, role)], axis=-1)
        if not any(all(map(_has_four_bits, rows)) for rows in (both.reshape(1, -1, 2), both, both.swapaxes(0, 1))):
            return False
    return True


def _has_four_bits(pairs: Array) -> bool:
    held, original = pairs.T
    if len(held) < FEWEST_TELLING_VALUES or not 1 < len(levels := np.unique(held)) <= 2**4:
        return False
    step = min(np.diff(levels).min(), np.abs(original).max() / FEWEST_LEVELS)
    return _on_a_grid(held) and bool(np.abs(held - original).max() <= 0.51 * step)


def _printed(array: Array) -> bool:
    values = array.flat[:_SAMPLES].astype(np.float32)
    printed = (np.array([format(value, form) for value in values], np.float32) for form in (".6g", ".6f"))
    return any(np.array_equal(one, values) for one in printed)


def _quantised(array: Array, gates: int) -> bool:
    """With one step for all of it, or for each gate, row or column."""
    parts = [array.reshape(1, -1), array.reshape(gates, -1) if array.size % gates == 0 else array, array, array.T]
    for rows in parts:
        if rows.ndim == 2 and rows.shape[1] >= FEWEST_TELLING_VALUES and all(map(_on_a_grid, rows)):
            return True
    return False


def _on_a_grid(values: Array) -> bool:
    distinct, top = np.unique(values), np.abs(values).max()
    if len(distinct) == 1:
        return True
    steps = (top / 127, np.ptp(distinct) / 255, np.diff(distinct).min())
    places = [(distinct - distinct[0]) / step for step in steps if step > top * 2.0**-16]
    return any(np.abs(one - np.rint(one)).max() < 0.02 for one in places)
