"""The values of one input of a whole model, for one case."""

import functools

import numpy as np

from ..case import EVERY_ID, Case
from ..dtypes import Array
from ..layouts import length_mask
from ..values import GARBAGE, drive, step_scales
from .inputs import Domain, ModelInput

_SCALES = {"saturated": 6.0, "memory": 0.5, "driven": 0.5}
_TINY = 1e-4
# How far past its usual range a regime takes an input.
STRETCH = {"saturated": 6.0, "spiky": 100.0, "memory": 3.0, "driven": 3.0}


class Drawing:
    """Values are drawn with the steps first and the batch second, so that a seed means the same in any layout."""

    def __init__(self, case: Case, frame: int, padding_value: float) -> None:
        self.case, self.frame, self.padding_value = case, frame, padding_value
        self.lengths = frame * np.array(case.lengths or (case.steps,) * case.batch)

    @functools.cached_property
    def stream(self) -> np.random.RandomState:
        """It is slow to make, and most of the user's data needs none."""
        return np.random.RandomState(self.case.seed)

    def array(self, one: ModelInput, shape: tuple[int, ...]) -> Array:
        front = one.axes.to_front(np.broadcast_to(0.0, shape)).shape
        if one.role in ("tokens", "flags"):
            return one.axes.from_front(self._whole_numbers(one, front))
        if not one.is_drawn:
            return np.zeros(shape)
        values = one.axes.from_front(self._real_numbers(one, front))
        if one.domain.complex:
            return np.asarray(values + 1j * one.axes.from_front(self._real_numbers(one, front)))
        values = one.domain.kept_inside(values)
        if one.axes.time is None or not one.domain.zeros:
            return values
        blank = one.axes.from_front(np.broadcast_to(self._blank(front), front))
        return np.where(blank, self.padding_value, values)

    def _by_step(self, array: Array, front: tuple[int, ...]) -> Array:
        """From [steps of the case, B or 1, 1], to broadcast against the input."""
        return _like(array.repeat(self.frame, axis=0)[..., 0], front)

    def _real(self, front: tuple[int, ...]) -> Array:
        return _like(length_mask(self.lengths, front[0]), front)

    def _blank(self, front: tuple[int, ...]) -> Array:
        """The steps that hold what the model takes for padding."""
        empty = self._by_step(step_scales(self.case), front) == 0
        return np.where(self._real(front), empty, self.case.padding == "zeros")

    def _real_numbers(self, one: ModelInput, front: tuple[int, ...]) -> Array:
        case, domain = self.case, one.domain
        unit, garbage = 2 * self.stream.random_sample(front) - 1, 2 * self.stream.random_sample(front) - 1
        if one.axes.time is None:
            return _in_range(domain, unit)
        unit = unit * _SCALES.get(case.regime, 1.0)
        if case.regime in ("memory", "driven"):
            unit = unit + self._by_step(drive(case.steps), front) / 1.5
        scales = self._by_step(step_scales(case), front)
        if case.regime == "tiny":
            scales = scales * _TINY
        values = _in_range(domain, unit) * np.where(scales == 0, 1.0, scales)
        fill = _in_range(domain, garbage * GARBAGE / 1.5)
        if case.padding == "nan":
            fill = fill * np.nan
        return np.where(self._real(front), values, fill)

    def _whole_numbers(self, one: ModelInput, front: tuple[int, ...]) -> Array:
        case, domain = self.case, one.domain
        uniform, garbage = self.stream.random_sample(front), self.stream.random_sample(front)
        if one.role == "flags":
            return (uniform < np.mean(domain.high)).astype(np.int64)
        if case.regime == EVERY_ID:
            ids = (case.seed + np.arange(case.batch)) % (int(domain.high) + 1)
            if one.axes.time is not None or not domain.zeros:  # in a sequence, id 0 has cases of its own
                ids = np.maximum(ids, int(domain.low))
            return np.broadcast_to(_like(ids[None], front), front)
        if one.axes.time is None:
            return _ids(domain, uniform)
        if case.regime in ("memory", "driven"):
            # A long run of one token is its sustained input.
            uniform = np.where(self._by_step(drive(case.steps), front) > 0, uniform[0], uniform[-1])
        ids = np.where(self._real(front), _ids(domain, uniform), _ids(domain, garbage))
        return np.where(self._blank(front) & domain.zeros, 0, ids)


def _like(array: Array, front: tuple[int, ...]) -> Array:
    """From [T or 1, B or 1]."""
    array = array[:, : front[1]]
    return array.reshape(array.shape + (1,) * (len(front) - 2))


def _ids(domain: Domain, uniform: Array) -> Array:
    count = domain.high - domain.low + 1
    return np.asarray(np.minimum(domain.low + (uniform * count).astype(np.int64), domain.high), np.int64)


def _in_range(domain: Domain, unit: Array) -> Array:
    """With −1 at the domain's `low` and 1 at its `high`."""
    return np.asarray((domain.high + domain.low) / 2 + unit * (domain.high - domain.low) / 2)
