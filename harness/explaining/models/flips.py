"""A reverse layer whose output one side flips back into the order of time, and the other does not.

Each feature of an inner tensor is a series over the steps. The fault shows in the last tensors that the two sides
share: some of their series agree only backwards, and those come from a layer that runs from the last step.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....cases.dtypes import Array
from ....cases.models.inputs import STEPS
from ....cases.models.problem import ModelProblem
from ....implementations.programs.calling import Request
from ....implementations.programs.program import Tap
from ....reports.result import Location
from ...running.models.properties import EXPERIMENTS
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from .suspect import Suspect, cause_of

_STEPS = 13  # unlike the size of any usual layer
_MOST_SERIES = 2048  # of one tensor


def not_flipped_back(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    case = trial.adapted(trial.space.fit(EXPERIMENTS[0], steps=_STEPS, batch=1))
    problem = trial.recipe.build(case)
    if problem.steps < 3 or any(calling.frame for calling in trial.callings):
        return
    taps = [_taps(trial, side, problem) for side in (0, 1)]
    series = [[_series(tap.values, problem.steps) for tap in own] for own in taps]
    last = [_last_shared(series[side], series[1 - side]) for side in (0, 1)]
    if last[0] is None or last[1] is None:
        return
    own, other = series[0][last[0]], series[1][last[1]]
    backwards = _among(own[:, ::-1], other) & ~_among(own, other)
    layers = [tap.name for tap in taps[0][: last[0] + 1] if tap.kind == "recurrent-output"]
    layers = layers or [tap.name for tap in taps[1][: last[1] + 1] if tap.kind == "recurrent-output"]
    if not (backwards.sum() >= 2 and _runs_in_reverse(trial, problem, last[0], backwards)):
        return
    summary = "has the outputs of a reverse layer in the other order in time than the original has them"
    fix = "flip that layer's output along its steps, as in y[:, ::-1], so that it lies as in the original"
    cause = cause_of(trial, 1, "reverse-not-flipped", summary=summary, fix=fix)
    location = Location(where="after", layer=layers[-1]) if layers else None
    yield Suspect(cause, _in_single_steps, shown=True, location=location)


def _in_single_steps(trial: ModelTrial) -> ModelTrial:
    return trial if "steps" in trial.space.pins else trial.pinned(steps=1)


def _taps(trial: ModelTrial, side: int, problem: ModelProblem) -> list[Tap]:
    found = trial.sides[side].run(Request("tap", trial.callings[side], problem)).found
    # The inputs and outputs come last, without names.
    return [tap for tap in found if tap.name and tap.values.dtype.kind == "f"] if isinstance(found, list) else []


def _series(values: Array, steps: int) -> Array:
    """[series, steps]; none for a tensor without steps."""
    if steps not in values.shape:
        return np.zeros((0, steps))
    rows = np.moveaxis(values, values.shape.index(steps), -1).reshape(-1, steps)
    return np.asarray(rows[:: 1 + len(rows) // _MOST_SERIES], np.float64)


def _among(series: Array, others: Array) -> Array:
    """For each series, whether the others have it. One that hardly varies says nothing."""
    spread = np.ptp(series, axis=1)
    distances = (series**2).sum(axis=1)[:, None] - 2 * series @ others.T + (others**2).sum(axis=1)
    return np.asarray(
        (distances.min(axis=1, initial=np.inf) < (1e-3 * spread) ** 2) & (spread > 1e-4 * np.abs(series).max(initial=0))
    )


def _last_shared(own: list[Array], others: list[Array]) -> int | None:
    for index in reversed(range(len(own))):
        for other in others if len(own[index]) else ():
            if (_among(own[index], other) | _among(own[index][:, ::-1], other)).mean() > 0.25:
                return index
    return None


def _runs_in_reverse(trial: ModelTrial, problem: ModelProblem, index: int, chosen: Array) -> bool:
    """Whether the first step of the input reaches one step of those series, and the last step several."""
    other = trial.recipe.build(trial.adapted(trial.space.fit(EXPERIMENTS[1], steps=_STEPS, batch=1)))
    before, reached = _series(_taps(trial, 0, problem)[index].values, problem.steps)[chosen], []
    for step in (0, problem.steps - 1):
        values = dict(problem.values)
        for one in (one for one in problem.inputs if STEPS in one.shape):
            here = one.spread(np.arange(problem.steps) == step, (STEPS,), values[one.name].shape)
            values[one.name] = np.where(here, other.values[one.name], values[one.name])
        after = _series(_taps(trial, 0, replace(problem, values=values))[index].values, problem.steps)[chosen]
        reached.append(int((after != before).any(axis=0).sum()))
    return reached[0] < reached[1]
