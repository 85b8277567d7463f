"""The places where an implementation rounds, as hooks that the equations call.

Every array in the reference has a leading axis of runs. Run 0 is exact; `Noisy` disturbs the others.
"""

import functools
from collections.abc import Callable

import numpy as np

from ...cases.dtypes import Array
from ...cases.thresholds import KINK_MARGIN


class Exact:
    """One run, no noise."""

    runs = 1
    is_rough = False  # large matrices are multiplied in float32

    def relative(self, value: Array) -> Array:
        """A stored value or a product."""
        return value

    def absolute(self, value: Array) -> Array:
        """A sigmoid: fast kernels are not relatively accurate near zero."""
        return value

    def activated(self, name: str, a: Array, value: Array) -> Array:
        """The value of the activation with that name at `a`, which a side may only approximate."""
        return value

    def summed(self, value: Array, size: Callable[[], Array]) -> Array:
        """A sum, given the sum of its terms' magnitudes in run 0. It may be changed in place."""
        return value

    def kink(self, distance: Callable[[], Array]) -> None:
        """A point without a derivative, given the signed distance to it."""

    def stored(self, value: Array) -> None:
        """An intermediate result, which must fit the dtype."""


class Noisy(Exact):
    """Gaussian noise of size `unit`. Below `subnormal`, errors stop shrinking with the value.

    In a rough run, the noise is `magnified` so many times, to stand out from the run's own rounding.
    """

    def __init__(
        self, unit: float, noisy_runs: int, seed: int = 0, subnormal: float = 0.0, magnified: float = 0.0
    ) -> None:
        self.is_rough = bool(magnified)
        self._margin = KINK_MARGIN / (magnified or 1.0)
        self.runs = noisy_runs + 1
        self.near_kink = False
        self.peak = 0.0
        self._unit, self._subnormal = unit, subnormal
        self._pool = _pool(self.runs, unit)
        self._cursor = seed * 7919

    def _noise(self, shape: tuple[int, ...], count: int) -> Array:
        # Drawing afresh would cost more than the equations, so this walks a pool in uneven strides.
        self._cursor = start = (self._cursor * 1103515245 + 12345) % 2**31
        if count > _POOL // 2:
            noise = np.tile(np.roll(self._pool, -start, axis=1), -(-count // _POOL))[:, :count]
        else:
            start = (start >> 8) % (_POOL - count)
            noise = self._pool[:, start : start + count]
        return noise.reshape(self.runs, *shape[1:])

    def relative(self, value: Array) -> Array:
        size = np.abs(value[0]) + self._subnormal if self._subnormal else value[0]
        return value + self._noise(value.shape, size.size) * size  # type: ignore[no-any-return]

    def absolute(self, value: Array) -> Array:
        return value + self._noise(value.shape, value.size // len(value))

    def summed(self, value: Array, size: Callable[[], Array]) -> Array:
        sizes = size() + self._subnormal if self._subnormal else size()
        value[1:] += self._noise(value.shape, sizes.size)[1:] * sizes
        return value

    def kink(self, distance: Callable[[], Array]) -> None:
        if not self.near_kink:
            d = distance()
            self.near_kink = bool((np.abs(d[0]) <= self._margin * np.abs(d - d[0]).max(axis=0)).any())

    def stored(self, value: Array) -> None:
        self.peak = max(self.peak, float(np.fmax.reduce(np.abs(value[0]), axis=None)))


_POOL = 32_749


@functools.lru_cache(maxsize=4)
def _pool(runs: int, unit: float) -> Array:
    pool = np.random.RandomState(0).standard_normal((runs, _POOL)) * unit
    pool[0] = 0
    return pool
