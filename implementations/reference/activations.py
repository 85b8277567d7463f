"""Activations, each with its derivative."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...cases.dtypes import Array
from ..conventions.formula import KNOTS
from ..conventions.switches import Conventions
from .rounding import Exact


@dataclass(frozen=True)
class Activation:
    value: Callable[[Array], Array]
    slope: Callable[[Array, Array], Array]  # from the argument and the value
    kink: Callable[[Array], Array] | None = None  # signed distance to the nearest point without a slope
    exact: bool = False  # involves no rounding
    rough: bool = False  # its error grows with its value
    name: str = ""  # of one that may be approximated

    def __call__(self, a: Array, rounding: Exact) -> Array:
        if (kink := self.kink) is not None:
            rounding.kink(lambda: kink(a))
        value = rounding.activated(self.name, a, self.value(a))
        if self.rough:
            return rounding.summed(value, lambda: 1 + np.abs(value[0]))
        return value if self.exact else rounding.absolute(value)


def clip(limit: float) -> Activation:
    return Activation(
        lambda a: np.clip(a, -limit, limit), lambda a, _: np.abs(a) < limit, lambda a: np.abs(a) - limit, True
    )


def hard_sigmoid(slope: float) -> Activation:
    return Activation(
        lambda a: np.clip(slope * a + 0.5, 0, 1),
        lambda a, _: slope * (np.abs(slope * a) < 0.5),
        lambda a: np.abs(slope * a) - 0.5,
    )


ACTIVATIONS = {
    "sigmoid": Activation(lambda a: 1 / (1 + np.exp(-a)), lambda _, v: v * (1 - v), name="sigmoid"),
    # TensorFlow and XLA compute tanh as a ratio of polynomials, which is up to 8 roundoffs off near ±1.
    "tanh": Activation(np.tanh, lambda _, v: 1 - v * v, rough=True, name="tanh"),
    "relu": Activation(lambda a: np.maximum(a, 0), lambda a, _: a > 0, lambda a: a, True),
    "identity": Activation(lambda a: a, lambda a, _: np.ones_like(a), exact=True),
    "softsign": Activation(lambda a: a / (1 + np.abs(a)), lambda _, v: (1 - np.abs(v)) ** 2),
    "hard_tanh": clip(1.0),
}


def activation(name: str, conventions: Conventions) -> Activation:
    exact = hard_sigmoid(conventions.slope) if name == "hard_sigmoid" else ACTIVATIONS[name]
    if errors := {"tanh": conventions.tanh_errors, "sigmoid": conventions.sigmoid_errors}.get(name):
        measured = np.array(errors)
        return replace(exact, value=lambda a: exact.value(a) + np.interp(a, KNOTS, measured))
    return exact
