"""How the batches of one side, the giver, become batches for the other."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....cases.dtypes import Array
from ....implementations.training.record import Batching, Named
from .conversions import Conversion, conversions, derivations
from .rows import Examples, find, fingerprints, likely_axes, resized

_TRIED = 300  # examples on which a conversion is tried
_SEARCHED = 40  # batches of the giver's that are looked for, to choose a layout
_TWINS = 30  # examples with the same main input that are looked at


@dataclass(frozen=True)
class Route:
    source: str
    convert: Conversion
    agreement: float | None = None  # the share of the common examples for which it gives the taker's own values
    is_derived: bool = False  # from another of the taker's own arrays


@dataclass(frozen=True)
class Match:
    """The two sides' main inputs, laid over each other."""

    giver: Examples
    taker: Examples
    target: str  # the taker's input that the giver's main one is
    convert: Conversion

    @functools.cached_property
    def given(self) -> Array:
        return fingerprints([self.convert(batch[self.giver.main]) for batch in self.giver.batches])

    @functools.cached_property
    def taken(self) -> Array:
        return fingerprints([batch[self.target] for batch in self.taker.batches])

    def overlap(self) -> float:
        sample = fingerprints([self.convert(batch[self.giver.main]) for batch in self.giver.batches[:_SEARCHED]])
        return float(np.mean(find(sample, self.taken) >= 0))

    @functools.cached_property
    def common(self) -> list[tuple[int, Array]]:
        """Some of the giver's examples, each with the taker's that have the same main input."""
        counterparts, twins = find(self.given, self.taken), find(self.taken, self.taken)
        known = np.flatnonzero(counterparts >= 0)
        chosen = known[:: max(1, len(known) // _TRIED)]
        return [(int(k), np.flatnonzero(twins == twins[counterparts[k]])[:_TWINS]) for k in chosen]


def best_match(giver: Batching, taker: Batching) -> Match | None:
    """The layouts in which most examples are the same; or else the likeliest that fit. None if no shapes fit."""
    best: tuple[float, Match] | None = None
    for match in _matches(giver, taker):
        overlap = match.overlap()
        if overlap > 0.9:
            return match
        if best is None or overlap > best[0] + 0.01:
            best = overlap, match
    return best[1] if best else None


def _matches(giving: Batching, taking: Batching) -> Iterator[Match]:
    for axes in itertools.product(likely_axes(giving), likely_axes(taking)):
        yield from matches(Examples(giving, axes[0]), Examples(taking, axes[1]))


def matches(giver: Examples, taker: Examples) -> Iterator[Match]:
    for target in dict.fromkeys([taker.main, *taker.inputs]):
        source, wanted = giver.first[giver.main], taker.first[target]
        if target == taker.main or source.shape[1:] == wanted.shape[1:]:
            yield from (Match(giver, taker, target, convert) for convert in conversions(source, wanted))


class Feeding:
    def __init__(self, match: Match) -> None:
        self.match, self.giver, self.taker = match, match.giver, match.taker
        self.routes = {match.target: Route(self.giver.main, match.convert)}
        for name in (*self.taker.inputs, *self.taker.labels):
            if name not in self.routes and (route := self._route_to(name)):
                self.routes[name] = route

    @property
    def missing_inputs(self) -> list[str]:
        return [name for name in self.taker.inputs if name not in self.routes]

    def converted(self, given: Named) -> Named:
        """The taker keeps its own values for an array that the giver has nothing for, such as weights of examples."""
        size, rows = len(given[self.giver.main]), Named()
        for name, route in self.routes.items():
            rows[name] = route.convert((rows if route.is_derived else given)[route.source])
            if name not in self.taker.of_any_length:
                rows[name] = resized(rows[name], (size, *self.taker.first[name].shape[1:]))
            if name in self.taker.labels:
                rows[name] = self._with_its_padding(name, rows)
        for name, own in self.taker.first.items():
            rows.setdefault(name, own[np.arange(size) % len(own)])
        return rows

    def order(self, given: Named) -> Array:
        """Of the giver's rows: as they are; or the longest first, if the taker always has them so."""
        for name in self.taker.inputs:
            columns = [batch[name] for batch in self.taker.batches[:5]]
            if all(one.ndim == 1 and one.dtype.kind == "i" and (np.diff(one) <= 0).all() for one in columns):
                return np.argsort(-self.converted(given)[name].astype(int), kind="stable")
        return np.arange(len(given[self.giver.main]))

    def agreement_in(self, update: int, name: str) -> float | None:
        """Return the share of one update's common examples for which an array is the same on both sides."""
        route, match = self.routes[name], self.match
        given, taken = (examples.indices_in(update) for examples in (self.giver, self.taker))
        if not given or not taken:
            return None
        twins = find(match.taken[taken], match.taken[taken])
        agreed = []
        for index, counterpart in zip(given, find(match.given[given], match.taken[taken])):
            if counterpart >= 0:
                made = route.convert(self.giver.example(index, route.source))
                others = np.array(taken)[twins == twins[counterpart]]
                agreed.append(any(_is_same(made, self.taker.example(int(other), name)) for other in others))
        return float(np.mean(agreed)) if agreed else None

    def _with_its_padding(self, name: str, rows: Named) -> Array:
        """torch marks the labels of padded steps with a negative number, where Keras has a mask."""
        own, labels, target = self.taker.first, rows[name], self.match.target
        if not _marks_padding(own[name]):
            return labels.clip(0) if _marks_padding(labels) else labels
        for derive in derivations(own[target], own[name] < 0):
            return np.where(derive(rows[target]), own[name].min(), labels)
        return np.where(labels < 0, own[name].min(), labels)

    def _route_to(self, name: str) -> Route | None:
        own = self.taker.first
        direct = list(self._direct_routes(name))
        best = max(direct, key=lambda route: route.agreement or 0, default=None)
        if best and best.agreement == 1:
            return best
        for source in self.routes:
            for derive in derivations(own[source], own[name]):
                return Route(source, derive, is_derived=True)
        if best and (best.agreement or 0) > 0.9:
            return best
        # Without the values to go by, an array is never used twice, and an input never stands for a label.
        used = {route.source for route in self.routes.values() if not route.is_derived}
        peers = self.giver.inputs if name in self.taker.inputs else self.giver.labels
        return next((route for route in direct if route.source in peers and route.source not in used), None)

    def _direct_routes(self, name: str) -> Iterator[Route]:
        giver, wanted = self.giver, self.taker.first[name]
        sources = (*giver.inputs, *giver.labels) if name in self.taker.inputs else (*giver.labels, *giver.inputs)
        for source in sources:
            for convert in conversions(giver.first[source], wanted):
                route = Route(source, convert, self._agreement(source, convert, name))
                yield route
                if route.agreement == 1:
                    return

    def _agreement(self, source: str, convert: Conversion, name: str) -> float | None:
        agreed = []
        for index, counterparts in self.match.common:
            made = convert(self.giver.example(index, source))
            agreed.append(any(_is_same(made, self.taker.example(int(other), name)) for other in counterparts))
        return float(np.mean(agreed)) if agreed else None


def _marks_padding(labels: Array) -> bool:
    negative = np.unique(labels[labels < 0])
    return labels.dtype.kind == "i" and labels[0].size > 1 and len(negative) == 1


def _is_same(made: Array, own: Array) -> bool:
    if made.shape != own.shape:
        shape = tuple(np.maximum(made.shape, own.shape))
        made, own = resized(made, shape), resized(own, shape)
    is_close = np.abs(made.astype(float) - own) <= 1e-5 + 1e-4 * np.abs(own.astype(float))
    if _marks_padding(made) or _marks_padding(own):
        is_close |= (made < 0) | (own < 0)
    return bool(is_close.all())
