"""The ladder of probes. Each rung exposes a few conventions that the rungs before it could not show."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import Array, rounded
from ....cases.problem import Problem
from ....cases.space import Space
from ....implementations.conventions.catalogue import SEARCHES
from ....implementations.conventions.record import Probe, Search
from ...running.cells.trial import CellTrial


def _without(*names: str) -> Callable[[Problem, bool], Problem]:
    """Zero some arrays. Weights are left alone for a side that holds its own."""

    def edit(problem: Problem, fixed_weights: bool) -> Problem:
        def zeroed(arrays: dict[str, Array | None]) -> dict[str, Array]:
            return {name: 0 * a for name, a in arrays.items() if name in names and a is not None}

        weights = problem.weights if fixed_weights else tuple(replace(w, **zeroed(vars(w))) for w in problem.weights)
        return replace(problem, weights=weights, **zeroed({"h0": problem.h0, "c0": problem.c0}))  # type: ignore[arg-type]

    return edit


def _large_cell(problem: Problem, fixed_weights: bool) -> Problem:
    if problem.c0 is None:
        return problem
    scales = np.resize(2.0 ** np.arange(11), problem.c0.shape)
    return replace(problem, c0=problem.c0 * scales)


@dataclass(frozen=True)
class Rung:
    case: Case
    edit: Callable[[Problem, bool], Problem] = lambda problem, fixed_weights: problem
    repeats: int = 1


# With one step and one row, the axes cannot matter; with as many steps as rows, swapped axes still run.
_STEP = Case(input=5, hidden=24)
_STEPS = Case(steps=4, batch=4, input=3, hidden=5)
_DEEP = replace(_STEPS, layers=2, directions=2)
LADDER = {
    Probe.INPUT: Rung(_STEP, _without("h0", "c0", "b_ih", "b_hh"), 2),
    Probe.BIASES: Rung(_STEP, _without("h0", "c0"), 2),
    Probe.STATE: Rung(_STEP, _without("w_hh"), 2),
    Probe.RECURRENCE: Rung(_STEP, repeats=2),
    Probe.STEPS: Rung(_STEPS),
    Probe.LARGE_CELL: Rung(_STEPS, _large_cell),
    Probe.SATURATED: Rung(replace(_STEPS, regime="saturated")),
    Probe.MEMORY: Rung(replace(_STEPS, steps=12, batch=12, regime="memory")),
    Probe.PROJECTION: Rung(replace(_STEPS, proj=3)),
    Probe.DIRECTIONS: Rung(replace(_STEPS, directions=2)),
    Probe.STACK: Rung(_DEEP),
    Probe.LENGTHS: Rung(replace(_DEEP, lengths=(3, 1, 4, 2), padding="garbage")),
    Probe.MASK: Rung(replace(_DEEP, lengths=(3, 1, 4, 2), padding="garbage", padded="middle")),
    Probe.OBLONG: Rung(replace(_STEPS, steps=3, batch=2, state=False)),
    Probe.LONG: Rung(Case(steps=60, batch=2, input=3, hidden=8, regime="memory", state=False)),
    Probe.DEEP: Rung(replace(_DEEP, steps=2, batch=2, layers=5)),
}


def exposed_by(probe: Probe) -> list[Search]:
    return [search for search in SEARCHES if probe in search.probes]


def squared(case: Case, space: Space, widths: bool = True) -> Case:
    """The case with equal sizes, on which code with swapped axes, or with transposed weights, does not raise."""
    equal = {"input": case.hidden, "proj": case.proj and case.hidden} if widths else {}
    return space.squared(case, 20 if case.steps > 20 else 6, **equal)


def problems(rung: Rung, trial: CellTrial, square: bool = False) -> list[Problem]:
    if rung.case.padded == "middle" and "middle" not in trial.space.support.padded:
        return []
    case = squared(rung.case, trial.space) if square else rung.case
    cases = (trial.adapted(trial.space.fit(case, seed=7001 + k)) for k in range(rung.repeats))
    return [rung.edit(trial.arrays(case), bool(trial.weights)) for case in cases]


def nudged(problem: Problem, fixed_weights: bool) -> Problem:
    """Every number moved by a percent or two: more than a half type's spacing, but little for a smooth function."""
    stream = np.random.RandomState(0)
    moved = problem.map(lambda a: rounded(a * (1 + (stream.random_sample(a.shape) - 0.5) / 24), problem.dtype))
    return replace(moved, weights=problem.weights) if fixed_weights else moved
