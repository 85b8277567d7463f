"""Conventions that hold only in some layers, in one direction, or at the start of each chunk."""

import itertools
from collections.abc import Iterator

import numpy as np

from ....cases.problem import Problem
from ....implementations.conventions.catalogue import CAUSES, split
from ....implementations.conventions.layout import FRAMES
from ....implementations.conventions.switches import Allowance, Switches
from ....implementations.reference import evaluate
from ....implementations.reference.misreadings import Undefined
from .observations import Observation, loss, unit
from .search import search

_LOCAL = [cause for cause in CAUSES.values() if cause.local]
_SEARCHES = list(dict.fromkeys(one for cause in _LOCAL for one in cause.searches if one is not FRAMES))
_BEST = 3


def chunked(seen: list[Observation], allowance: Allowance) -> Iterator[Allowance]:
    """A state that is handed on wrongly shows first at the start of the second chunk."""
    problem, y = seen[0].problem, seen[0].y
    try:
        expected = evaluate(problem, allowance.conventions)["y"]
    except Undefined:
        return
    if y.shape == expected.shape:
        wrong = ~(np.abs(y - expected)[..., : problem.width] < 16 * unit(seen, allowance) ** 0.75)
        wrong = wrong.swapaxes(0, 1) if allowance.conventions.axes else wrong
        if chunk := int(wrong.any(axis=(1, 2)).argmax()):
            yield from (allowance.switched(chunk=chunk, **values) for values in FRAMES.values(problem.cell, "")[1:])


def moved(seen: list[Observation], allowance: Allowance, start: Allowance) -> list[Allowance]:
    """With what was found since `start` confined to some place, or to another place: the best few."""
    found = [cause for cause in split(allowance, start) if CAUSES[cause].local]
    groups = [allowance.conventions.only_for] if allowance.conventions.only_for else [*zip(found), tuple(found)]
    confined = {
        allowance.switched(only_for=group, **place): None
        for group in filter(None, groups)
        for place in _places(seen[0].problem)
    }
    return sorted(confined, key=lambda one: loss(seen, one))[:_BEST]


def elsewhere(seen: list[Observation], allowance: Allowance, form: str) -> Iterator[Allowance]:
    """With a further convention, in a place that the probes before did not have."""
    problem, before = seen[0].problem, split(allowance, Allowance())
    if allowance.conventions.only_for:
        return
    unused = tuple(cause.id for cause in _LOCAL if cause.id not in before)
    places: list[Switches] = [{"only_direction": "reverse"}] if problem.directions == 2 else []
    places += [{"only_layers": (first, -1)} for first in range(1, min(problem.layers, 5))]
    places += [{"only_layers": (0, -2)}] if problem.layers == 2 else []
    for place in places:
        start = allowance.switched(only_for=unused, **place)
        fitted = search(seen, start, _SEARCHES, form, expansions=1)
        if new := tuple(cause for cause in split(fitted, allowance) if cause in unused):
            yield (fitted := fitted.switched(only_for=new))
            yield from moved(seen, fitted, allowance)


def _places(problem: Problem) -> Iterator[Switches]:
    """Those that say most of deeper stacks go first."""
    top = min(problem.layers, 5) - 1
    spans = [(0, -1), *((first, -1) for first in range(1, top + 1))]
    if top:
        spans += [(-1, -1), (0, -2), *itertools.combinations_with_replacement(range(top), 2)]
    for span, direction in itertools.product(spans, ("", "forward", "reverse") if problem.directions == 2 else ("",)):
        if direction or span != (0, -1):
            yield {"only_layers": span, "only_direction": direction}
