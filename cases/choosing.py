"""The cases of a heavy model: fewer and smaller ones, chosen for what they can show.

Work is counted in multiplications and never timed, so every machine chooses the same cases.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence

from .case import Case
from .generator import MIN_CASES
from .space import Space
from .thresholds import MOST_WORK

_LONG = 16  # steps; one sequence of more than these shows as much as several
_TILE = 32  # rows
_FEW_ROWS = 2  # enough to tell the rows apart


def affordable(
    cases: Sequence[Case], space: Space, work_of: Callable[[Case], float], kept: Sequence[Case] = ()
) -> list[Case]:
    """All the cases if they cost little enough. Otherwise some of them, with fewer rows, in the same order.

    The cheapest case that has each trait always runs, and so do the longest one and those that are `kept`.
    Others are added as long as the work allows.
    """
    if sum(map(work_of, cases)) <= MOST_WORK:
        return list(cases)
    candidates = list(dict.fromkeys(case if case in kept else _with_fewer_rows(case, space) for case in cases))
    work = {case: work_of(case) for case in candidates}
    cheapest_first = sorted(candidates, key=work.__getitem__)
    best_first = sorted(cheapest_first, key=_is_cramped)
    for_each_trait = {trait: case for case in reversed(best_first) for trait in _traits(case)}
    for_each_trait |= {trait: case for case in reversed(cheapest_first) for trait in _traits_of_sizes(case)}
    longest = max(cheapest_first, key=lambda case: case.steps)
    chosen = {*for_each_trait.values(), longest, *(case for case in candidates if case in kept)}
    for case in candidates:
        if sum(map(work.__getitem__, chosen | {case})) <= MOST_WORK:
            chosen.add(case)
    for case in cheapest_first:
        if len(chosen) < MIN_CASES:
            chosen.add(case)
    return [case for case in candidates if case in chosen]


def _with_fewer_rows(case: Case, space: Space) -> Case:
    """A case that is there for its rows keeps them."""
    if case.ragged or case.batch > _TILE or case.steps == case.batch:
        return case
    is_there_for_its_length = case.steps > _LONG and "steps" not in space.pins
    return space.fit(case, batch=1 if is_there_for_its_length else min(case.batch, _FEW_ROWS))


def _is_cramped(case: Case) -> bool:
    """Whether it is so small that it may have a trait, and yet not show the fault."""
    return case.steps < 3 or (case.batch < _FEW_ROWS and case.steps <= _LONG)


def _traits(case: Case) -> Iterator[Hashable]:
    """What a fault may need in order to show, beside some size."""
    yield "regime", case.regime
    yield "several rows", case.batch > 1
    yield "called twice", case.twice
    yield "other sizes", case.resized
    yield "state", case.state
    yield "bias", case.bias
    yield "projection", bool(case.proj)
    yield "depth", min(case.layers, 3), case.directions
    if case.ragged:
        yield "padding", case.padded, case.padding


def _traits_of_sizes(case: Case) -> Iterator[Hashable]:
    steps, batch = case.steps, case.batch
    if steps == 1:
        yield "one step"
    if batch == 1:
        yield "one row"
    if steps == batch > 1:
        yield "as many steps as rows"
    if batch > _TILE and batch % 2:
        yield "rows past a tile"
    if steps > 256 and case.regime in ("memory", "driven"):
        yield "a state that grows past the usual clips"
    if steps >= 63 and steps % 64 in (63, 0, 1):
        yield "at the edge of a chunk", steps % 64
    if steps > 512 and steps % 2:
        yield "past every usual chunk"
