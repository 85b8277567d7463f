"""The tables and rational functions that embedded code uses in place of tanh and the sigmoid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from .activations import ACTIVATIONS
from .rounding import Exact

LOOKUPS = {
    "linear": "a table with linear interpolation",
    "nearest": "the nearest entry of a table",
    "below": "the next lower entry of a table",
    "inward": "the entry of a table that is next towards zero",
    "series": "the nearest entry of a table, with a correction",
}
# tanh(a) is about a · P(a²) / Q(a²), clipped to ±1. Each has the coefficients of P and Q, the highest first.
RATIONALS = {
    "a(27 + a²) / (27 + 9a²)": ((1, 27), (9, 27)),
    "the Padé approximant [3/2]": ((1, 15), (6, 15)),
    "the Padé approximant [5/4]": ((1, 105, 945), (15, 420, 945)),
    "the Padé approximant [7/6]": ((1, 378, 17325, 135135), (28, 3150, 62370, 135135)),
}
CURVE = "curve"
CURVE_KNOTS = 1.2 * np.sinh(np.linspace(0, 3, 25))  # the error is odd, so it is 0 at the first


@dataclass(frozen=True)
class Approximation:
    method: str = ""  # a key of LOOKUPS or RATIONALS, or CURVE; with none, there is only the noise
    # Those that it replaces. In "sigmoid by tanh" and "tanh by sigmoid", the first is computed from the second.
    functions: str = "tanh and sigmoid"
    limit: float = 0.0  # a table runs from −limit to limit
    intervals: int = 0
    errors: tuple[float, ...] = ()  # of a curve, at its knots but the first: those of tanh, then those of the sigmoid
    noise: float = 0.0  # as much of the error as is not followed
    outside: bool = False  # the layers around the recurrent ones use it too

    @property
    def family(self) -> tuple[str, str]:
        """Approximations of one family can be computed together."""
        return self.method, self.functions

    def largest_error(self) -> float:
        points = np.linspace(-12, 12, 100_003)[None]
        rounding, largest = Approximating([self]), 0.0
        for name in ("tanh", "sigmoid"):
            exact = ACTIVATIONS[name].value(points)
            largest = max(largest, float(np.abs(rounding.activated(name, points, exact) - exact).max()))
        return largest


class Approximating(Exact):
    """One run for each of some approximations of one family. With `noisy`, their noise is added."""

    def __init__(self, approximations: Sequence[Approximation], noisy: bool = False) -> None:
        self.runs = len(approximations)
        self._method, self._functions = approximations[0].family
        self._noise = approximations[0].noise if noisy else 0.0
        self._limits = np.array([each.limit for each in approximations])[:, None]
        self._intervals = np.array([each.intervals for each in approximations])[:, None]
        errors = np.array([each.errors for each in approximations]).reshape(self.runs, 2, -1)
        self._errors = np.concatenate([np.zeros((self.runs, 2, 1)), errors], axis=-1)

    def activated(self, name: str, a: Array, value: Array) -> Array:
        if name not in ("tanh", "sigmoid"):
            return value
        if self._method and name in self._functions:
            value = self._replaced(name, a.reshape(self.runs, -1)).reshape(a.shape)
        if self._noise:
            return value + self._noise * np.random.standard_normal(value.shape)  # the caller has seeded it
        return value

    def _replaced(self, name: str, a: Array) -> Array:
        if (name, self._functions) == ("sigmoid", "sigmoid by tanh"):
            return np.asarray(0.5 + 0.5 * self._replaced("tanh", a / 2))
        if (name, self._functions) == ("tanh", "tanh by sigmoid"):
            return np.asarray(2 * self._replaced("sigmoid", 2 * a) - 1)
        if self._method in RATIONALS:
            above, below = RATIONALS[self._method]
            return np.asarray(np.clip(a * np.polyval(above, a * a) / np.polyval(below, a * a), -1, 1))
        exact = ACTIVATIONS[name].value
        if self._method == CURVE:
            return np.asarray(exact(a) + np.sign(a) * _on_curves(np.abs(a), self._errors[:, int(name == "sigmoid")]))
        return self._looked_up(exact, a)

    def _looked_up(self, exact: Callable[[Array], Array], a: Array) -> Array:
        step = 2 * self._limits / self._intervals
        a = np.clip(a, -self._limits, self._limits)
        if self._method == "inward":
            return exact(np.trunc(a / step) * step)
        place = (a + self._limits) / step
        entry = (np.floor(place) if self._method in ("linear", "below") else np.rint(place)) * step - self._limits
        value, rest = exact(entry), a - entry
        if self._method == "linear":
            return np.asarray(value + rest / step * (exact(entry + step) - value))
        if self._method == "series":  # of tanh, to the second order
            return np.asarray(value + rest * (1 - value * value) * (1 - value * rest))
        return value


def _on_curves(sizes: Array, errors: Array) -> Array:
    """`sizes` is [runs, values], and `errors` is [runs, knots]."""
    place = np.interp(np.nan_to_num(sizes), CURVE_KNOTS, np.arange(len(CURVE_KNOTS)))
    before = np.minimum(place.astype(int), len(CURVE_KNOTS) - 2)
    low, high = np.take_along_axis(errors, before, 1), np.take_along_axis(errors, before + 1, 1)
    return np.asarray(low + (place - before) * (high - low))
