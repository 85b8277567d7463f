"""One way in which another implementation may depart from a program, in a form that can be planted in the program."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np

from ..conventions.around import Around
from ..conventions.switches import CANONICAL, Conventions
from ..reference.approximate import Approximation

APPROXIMATE = "approximate-activation"
_AROUND = {field.name for field in fields(Around)}


@dataclass(frozen=True)
class Departure:
    cause: str
    switches: tuple[tuple[str, Any], ...]  # fields of `Conventions`, of `Around` or of `Approximation`
    fitted: tuple[str, ...] = ()  # those of the switches that take any number
    cell: str = ""  # it holds in the layers of this cell, or in all
    layer: int | None = None  # and only in this one, counted in the order of use
    direction: int | None = None

    @classmethod
    def of(cls, cause: str, fitted: tuple[str, ...] = (), **switches: object) -> "Departure":
        return cls(cause, tuple(switches.items()), fitted)

    @functools.cached_property
    def is_around(self) -> bool:
        return self.switches[0][0] in _AROUND

    @functools.cached_property
    def anywhere(self) -> "Departure":
        """Without its place."""
        return Departure(self.cause, self.switches)

    def holds_in(self, cell: str, layer: int, direction: int) -> bool:
        if self.is_around or self.cell not in ("", cell):
            return False
        return self.layer in (None, layer) and self.direction in (None, direction)

    @property
    def numbers(self) -> list[float]:
        """The values of the fitted switches, end to end."""
        values = dict(self.switches)
        return [float(number) for name in self.fitted for number in np.ravel(values[name])]

    def with_numbers(self, numbers: Sequence[float]) -> "Departure":
        values, left = dict(self.switches), map(float, numbers)
        for name in self.fitted:
            is_several = isinstance(values[name], tuple)
            values[name] = tuple(next(left) for _ in values[name]) if is_several else next(left)
        return replace(self, switches=tuple(values.items()))


Departures: TypeAlias = tuple[Departure, ...]  # those that hold at once


def around_of(departures: Departures) -> Around:
    return Around(**{name: value for each in departures if each.is_around for name, value in each.switches})


def approximation_of(departures: Departures) -> Approximation | None:
    return next((Approximation(**dict(each.switches)) for each in departures if each.cause == APPROXIMATE), None)


@dataclass(frozen=True)
class Site:
    """A recurrent layer in which departures can be planted."""

    name: str
    cell: str
    directions: int
    form: str = "torch"
    conventions: Conventions = CANONICAL
    uses: frozenset[str] = frozenset()  # as `Convention.shows_with` names them


@dataclass(frozen=True)
class Sites:
    layers: tuple[Site, ...] = ()
    only_weights: bool = False  # a departure can be planted only if other weights would do the same
    has_activations: bool = False  # tanh or the sigmoid is used outside the recurrent layers, and can be replaced
    turns: float = 0.0  # of the reference's loop, for each step of the input
    in_rows: bool = False  # many suspects can share a call, each in rows of its own
