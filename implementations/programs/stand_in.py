"""The reference, in place of a program's recurrent layers. The rest of the program runs as it is.

Several suspects share a call. The batch then holds a copy of the problem for each, one after the other.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Weights
from ..conventions.catalogue import CAUSES, in_use
from ..conventions.switches import Conventions
from ..layers.layer import Layer
from ..reference.approximate import Approximating, Approximation
from ..reference.cells import State
from ..reference.misreadings import columns_read, merging
from ..reference.scan import scan
from .departure import APPROXIMATE, Departures, Site, approximation_of

_IN_WEIGHTS = {name for cause in CAUSES.values() if cause.edit for name in cause.switches} - {"late_forget_bias"}
_NUMBERS = ("slope", "cell_clip", "late_forget_bias")  # the reference takes one of these for each run
_KEPT_VALUES = 16_000_000  # of edited weights


@dataclass(frozen=True)
class _Planted:
    """One direction of one layer, with some departures."""

    weights: Weights
    conventions: Conventions
    approximation: Approximation
    family: tuple[object, ...]  # those of one family differ only in numbers, and run together


class StandIn:
    def __init__(self) -> None:
        self.suspects: Sequence[Departures] = [()]
        self.noisy = False  # the noise of an approximation is added
        self.sites: dict[str, Site] = {}  # in the order of use
        self.has_activations = False
        self.turns = 0  # of the reference's loop, so far
        self._planted: dict[tuple[int, int, Departures], _Planted] = {}

    def run(
        self, layer: Layer, x: Array, states: Sequence[State] | None, real: Array | None
    ) -> tuple[Array, list[State]]:
        """From x [T, B, I] to y [T, B, D·P], and the final state of each direction.

        Each array of a state is [B, ·]. `real` [T, B] is false at padded steps.
        """
        number, count = self._note(layer, states, real), len(self.suspects)
        steps, rows = len(x), x.shape[1] // count
        self.turns += steps * layer.directions
        x = x.reshape(steps, count, rows, -1).swapaxes(0, 1).astype(np.float64)
        real = np.ones((steps, rows, 1), bool) if real is None else real[:, :rows, None]
        widths = (layer.width, layer.hidden) if layer.cell == "lstm" else (layer.hidden,)
        halves, finals = [], []
        for direction in range(layer.directions):
            state = tuple(np.zeros((count, rows, width)) for width in widths)
            if states is not None:
                state = tuple(part.reshape(count, rows, -1).astype(np.float64) for part in states[direction])
            half, final = self._direction(layer, number, direction, x, state, real)
            halves.append(half)
            finals.append(tuple(part.reshape(count * rows, -1) for part in final))
        y = np.concatenate(halves, axis=-1)
        if layer.directions == 2:
            self._merge(layer, number, y)
        return y.swapaxes(0, 1).reshape(steps, count * rows, -1), finals

    def activation(self, name: str, a: Array, value: Array) -> Array:
        """tanh or the sigmoid outside the recurrent layers, where `value` is the exact result."""
        self.has_activations = True
        count = len(self.suspects)
        if len(a) % count:
            return value
        given, result = a.reshape(count, -1), np.array(value).reshape(count, -1)
        for place, suspect in enumerate(self.suspects):
            if (approximation := approximation_of(suspect)) and approximation.outside:
                rounding = Approximating([approximation], self.noisy)
                result[place] = rounding.activated(name, given[place].astype(np.float64), result[place])
        return result.reshape(value.shape)

    def _note(self, layer: Layer, states: Sequence[State] | None, real: Array | None) -> int:
        """Returns the layer's number."""
        uses = {
            "state": states is not None and any(part.any() for state in states for part in state),
            "padding": real is not None and not real.all(),
            "directions": layer.directions == 2,
            "projection": bool(layer.proj),
            "peepholes": layer.peepholes,
        }
        used = frozenset(name for name, is_used in uses.items() if is_used)
        before = self.sites[layer.name].uses if layer.name in self.sites else frozenset()
        site = Site(layer.name, layer.cell, layer.directions, layer.form, layer.conventions, used | before)
        self.sites[layer.name] = site
        return list(self.sites).index(layer.name)

    def _direction(
        self, layer: Layer, number: int, direction: int, x: Array, state: State, real: Array
    ) -> tuple[Array, State]:
        """Suspects that have the same departures here, and the same input, are computed once."""
        firsts: dict[tuple[int, bytes], int] = {}
        families: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
        planted, sources = [], []
        given = np.concatenate([array.reshape(len(x), -1) for array in (x, *state)], axis=1)
        for place, suspect in enumerate(self.suspects):
            here = tuple(each.anywhere for each in suspect if each.holds_in(layer.cell, number, direction))
            planted.append(self._with(layer, number, direction, here))
            sources.append(firsts.setdefault((id(planted[-1]), given[place].tobytes()), place))
            if sources[-1] == place:
                families[planted[-1].family].append(place)
        y, final = np.empty((*x.shape[:3], layer.width)), tuple(np.empty_like(part) for part in state)
        for places in families.values():
            members, start = [planted[place] for place in places], tuple(part[places] for part in state)
            y[places], end = self._scan(layer, direction, members, x[places], start, real)
            for whole, part in zip(final, end):
                whole[places] = part
        return y[sources], tuple(part[sources] for part in final)

    def _scan(
        self, layer: Layer, direction: int, members: list[_Planted], x: Array, state: State, real: Array
    ) -> tuple[Array, State]:
        weights, conventions = members[0].weights, members[0].conventions
        if any(member.weights is not weights for member in members):
            stacks = {
                name: np.stack([getattr(member.weights, name) for member in members])
                for name in ("w_ih", "w_hh", "b_ih", "b_hh")
            }
            weights = Weights(**weights.arrays() | stacks)
        numbers = {name: np.array([getattr(member.conventions, name) for member in members]) for name in _NUMBERS}
        conventions = conventions.switched({name: each[:, None, None] for name, each in numbers.items()})  # type: ignore[misc]
        if conventions.ignores_lengths:
            real = np.ones_like(real)
        if conventions.wiring and x.shape[-1] == 2 * layer.width:
            x = x * columns_read(layer.width, direction == 1, conventions.wiring)
        state = state[::-1] if conventions.swaps_initial_state else state
        rounding = Approximating([member.approximation for member in members], self.noisy)
        reverse = direction == 1 or layer.backwards
        y, final, _ = scan(layer.cell, weights, x, state, real, reverse, conventions, rounding, False)
        return y * real, final

    def _with(self, layer: Layer, number: int, direction: int, departures: Departures) -> _Planted:
        key = number, direction, departures
        if (known := self._planted.get(key)) is not None:
            return known
        weights = layer.weights[direction].biased()
        if len(self._planted) * (weights.w_ih.size + weights.w_hh.size) > _KEPT_VALUES:
            self._planted.clear()
        switches = {name: value for each in departures if each.cause != APPROXIMATE for name, value in each.switches}
        conventions = layer.conventions.switched(switches)
        approximation = approximation_of(departures) or Approximation()
        formula = frozenset(pair for pair in switches.items() if pair[0] not in _IN_WEIGHTS and pair[0] not in _NUMBERS)
        family = formula, bool(conventions.cell_clip), approximation.family, _IN_WEIGHTS.isdisjoint(switches)
        if departures and _IN_WEIGHTS.isdisjoint(switches):
            weights = self._with(layer, number, direction, ()).weights
        else:
            weights = in_use(weights, layer.cell, conventions)
        self._planted[key] = _Planted(weights, conventions, approximation, family)
        return self._planted[key]

    def _merge(self, layer: Layer, number: int, y: Array) -> None:
        """Join the two directions of y as each suspect does, in place."""
        for place, suspect in enumerate(self.suspects):
            for departure in suspect:
                if departure.cause == "direction-merge" and departure.holds_in(layer.cell, number, 0):
                    y[place] = y[place] @ merging(layer.width, dict(departure.switches)["merge"], last=True)
