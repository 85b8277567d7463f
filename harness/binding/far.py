"""Long and awkward sizes for every free axis, so that no verdict rests on which of them is time."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ...cases.case import MODEL, Case
from ...cases.models.inputs import BATCH, STEPS
from ...implementations.programs.calling import Request
from ...implementations.programs.work import Work
from ..running.models.trial import ModelTrial

_THOUSANDS = 3001
# The steps meet each usual chunk anyway, and the batch is a tile wide in the first cases.
_SIZES = {STEPS: (1025, _THOUSANDS), BATCH: (129, 513)}
_SIZES_OF_FURTHER_AXES = (17, 64, 65, 129, 513, _THOUSANDS)
_MEASURED_AT = 32  # and at twice that
# What a cheap case may cost.
_MOST_PRODUCTS = 3e9  # of a weight with a step
_MOST_LINES = 1.5e6
_MOST_VALUES = 2e7


def with_far_cases(trial: ModelTrial) -> ModelTrial:
    if not trial.space.support.any_shape:
        return trial  # each new shape would cost a compilation
    cases = []
    for axis in _free_axes(trial):
        most = min(trial.limits.largest.get(axis, _THOUSANDS), _most_that_is_cheap(trial, axis))
        cases += [_case(trial, axis, size) for size in _SIZES.get(axis, _SIZES_OF_FURTHER_AXES) if size <= most]
    return replace(trial, far=tuple(cases))


def _free_axes(trial: ModelTrial) -> Iterator[str]:
    if STEPS not in trial.space.pins and not any(calling.frame for calling in trial.callings):
        yield STEPS
    if BATCH not in trial.space.pins:
        yield BATCH
    yield from trial.recipe.free_groups


def _case(trial: ModelTrial, axis: str, size: int) -> Case:
    """With that size on the axis, and small ones on the others."""
    if axis == STEPS:
        case = Case(MODEL, size, 1, seed=size)
    elif axis == BATCH:
        case = Case(MODEL, 2, size, seed=size)
    else:
        along = 1 + list(trial.recipe.other_sizes).index(axis)
        case = Case(MODEL, 3, 2, seed=size, along=along, extent=size)
    return trial.space.fit(case)


def _most_that_is_cheap(trial: ModelTrial, axis: str) -> float:
    """The cost of two small sizes shows how it grows, which is with their square in attention."""
    smallest = trial.adapted(_case(trial, axis, 1))
    most = _MOST_PRODUCTS / max(trial.weight_count * math.prod(trial.recipe.sizes(smallest).values()), 1)
    if axis == STEPS and smallest.steps > 1:
        most *= smallest.steps**2  # the weights act once on a frame of that many samples
    if most < min(_SIZES.get(axis, _SIZES_OF_FURTHER_AXES)):
        return most
    small, large = (trial.adapted(_case(trial, axis, size)) for size in (_MEASURED_AT, 2 * _MEASURED_AT))
    for side, calling in zip(trial.sides, trial.callings):
        once, twice = (side.run(Request("work", calling, trial.recipe.build(case))).found for case in (small, large))
        if isinstance(once, Work) and isinstance(twice, Work):
            most = min(most, _reach(once.lines, twice.lines, _MOST_LINES))
            most = min(most, _reach(once.values, twice.values, _MOST_VALUES))
    return most


def _reach(once: int, twice: int, limit: float) -> float:
    """The size at which a count meets the limit, if it goes on growing as it did when the size was doubled."""
    if twice <= once or not once:
        return float("inf")
    is_quadratic = twice > 2.5 * once
    return float(2 * _MEASURED_AT * (limit / twice) ** (0.5 if is_quadratic else 1))
