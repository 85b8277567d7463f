"""A first look at the user's example, as a plain script would take it. It is news, and no part of any verdict."""

from collections.abc import Sequence

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Outputs
from ..opening.side import Side
from .example import Example, Given, probe_of

# Most right exports stay within this share of each value, or of a usual value where that is larger.
_CLOSE = 1e-4


def take_a_first_look(sides: Sequence[Side], example: Example, given: Given) -> None:
    """Only good news is told. B may yet have to be called in another way, so a gap means nothing here."""
    tell = given.told.on_first_look
    if tell is None or len(sides) == 1 or given.by_calls or not _is_ready_for_b(example):
        return
    outputs = probe_of(sides, 1, example.slots, example.values, given).outputs(example.values)
    if (gap := _largest_gap(example.outputs, outputs)) is not None:
        tell(gap)


def _is_ready_for_b(example: Example) -> bool:
    """Whether the data fills all inputs of both sides as it is. A runtime may crash on a shape that it cannot take."""
    for slot in example.slots:
        if slot.data is None or None in slot.specs:
            return False
        shape, declared = example.values[slot.name].shape, slot.present[1].shape
        if declared is None:
            continue
        if len(declared) != len(shape):
            return False
        if any(isinstance(wanted, int) and wanted != size for wanted, size in zip(declared, shape)):
            return False
    return True


def _largest_gap(a: Outputs, b: Outputs) -> float | None:
    """Nothing unless the outputs are close, one by one in their order."""
    pairs = list(zip(a.values(), b.values()))
    if len(a) != len(b) or not all(_are_close(*pair) for pair in pairs):
        return None
    return max(float(np.abs(np.subtract(*pair, dtype=np.float64)).max()) for pair in pairs)


def _are_close(a: Array, b: Array) -> bool:
    if a.shape != b.shape or not a.size or not {a.dtype.kind, b.dtype.kind} <= set("fiub") or not np.isfinite(a).all():
        return False
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    sizes = np.abs(a, dtype=np.float64)
    return bool((np.abs(np.subtract(a, b, dtype=np.float64)) <= _CLOSE * np.maximum(sizes, np.median(sizes))).all())
