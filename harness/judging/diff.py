"""Gaps between two sets of outputs, measured in envelopes."""

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Gradient, Outputs
from .envelope import Expectation

HUGE = 1e30  # stands for a gap that is no number: NaN or infinity on one side, or another shape
_BLOCK = 2**15  # values that stay in the processor's cache while they are compared


def difference(a: Array, b: Array) -> Array:
    """a − b in float64."""
    return np.asarray(np.subtract(a, b, dtype=np.float64))


def in_envelopes(a: Array, b: Array, envelope: Array) -> Array:
    """|a − b| / envelope for each element. The same NaN or infinity on both sides is no gap."""
    with np.errstate(all="ignore"):
        gap: Array = np.abs(np.subtract(a, b, dtype=np.float64)) / envelope
        if not gap.max(initial=0) < HUGE:
            same = (a == b) | (np.isnan(a) & np.isnan(b))
            gap = np.where(same, 0.0, np.fmin(gap, HUGE))
    return gap


def _largest_in_one(a: Array, b: Array, envelope: Array) -> float:
    if envelope.size > 1 or a.size <= _BLOCK:
        return float(in_envelopes(a, b, envelope).max(initial=0))
    blocks = zip(*(np.array_split(array.ravel(), a.size // _BLOCK) for array in (a, b)))
    return max(float(in_envelopes(one, other, envelope.ravel()).max()) for one, other in blocks)


def gaps(outputs: Outputs, expected: Expectation, other: Outputs | None = None) -> dict[str, float]:
    """The largest gap of each output that counts, against the reference or against `other`."""
    other = expected.values if other is None else other
    return {
        name: _largest_in_one(outputs[name], other[name], envelope)
        if outputs[name].shape == other[name].shape == expected.values[name].shape
        else HUGE
        for name, envelope in expected.envelopes.items()
        if name in outputs and name in other and (expected.gradients_count or not isinstance(name, Gradient))
    }


def largest_gap(outputs: Outputs, expected: Expectation) -> float:
    return max(gaps(outputs, expected).values(), default=0.0)
