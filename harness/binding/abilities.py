"""What else two bound models can be compared by: gradients, a run in float64, and every id of their tables."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...cases.models.coverage import every_id, rows_at_once
from ...cases.models.inputs import ModelInput
from ...cases.models.problem import ModelProblem
from ...cases.problem import Gradient, Outputs
from ...cases.thresholds import RANGE_FACTOR, SMOOTH, SMOOTH_STEP, STILL_GROWS
from ...implementations.programs.calling import Calling, Request
from ...implementations.programs.program import NotDifferentiable
from ..judging.models.columns import among_peers, column_sizes, for_width, largest_in
from ..judging.models.evidence import Extremes
from ..running.models.properties import EXPERIMENTS
from ..running.models.trial import ModelTrial, Scales
from .parameters import counterparts, lost_rows


def usual_problem(trial: ModelTrial, regime: str = "typical", number: int = 0) -> ModelProblem:
    """Return an input at the usual sizes. Each `number` gives other values."""
    case = replace(EXPERIMENTS[0], seed=EXPERIMENTS[0].seed + number)
    return trial.recipe.build(trial.adapted(trial.space.fit(case, regime=regime, **trial.limits.usual)))


def with_scales(trial: ModelTrial) -> ModelTrial:
    """From the first side that is not narrow."""
    k = min(
        range(len(trial.sides)),
        key=lambda k: (bool(trial.precision_of(k)), not trial.sides[k].description.weight_bytes),
    )
    side, calling = trial.sides[k], trial.callings[k]
    outputs = side.run(Request("run", calling, usual_problem(trial))).outputs
    never_finite = frozenset(name for name, array in outputs.items() if not np.isfinite(array).all())
    extremes = functools.cache(functools.partial(_extremes, trial, k))
    return replace(trial, scales=Scales(_column_sizes(outputs), never_finite, extremes))


def _column_sizes(outputs: Outputs) -> Outputs:
    return {name: column_sizes(array) for name, array in outputs.items()}


def _extremes(trial: ModelTrial, side: int) -> Extremes:
    """A column has a range if much larger inputs make it no larger. Small weights open the gates that are shut."""
    calling = trial.callings[side]

    def sizes_on(problem: ModelProblem, calling: Calling = calling) -> Outputs:
        return _column_sizes(trial.sides[side].run(Request("run", calling, problem)).outputs)

    def scaled(problem: ModelProblem, factor: int, inputs: Sequence[ModelInput]) -> ModelProblem:
        values = {one.name: factor * problem.values[one.name] for one in inputs if one.is_drawn}
        return replace(problem, values=problem.values | values)

    ranges = sizes_on(usual_problem(trial), replace(calling, variant=replace(calling.variant, softened=True)))
    huge = usual_problem(trial, "spiky")
    # Inputs of one sign may only ever shut a gate.
    for problem in (scaled(huge, -1, huge.inputs[:1]), huge):
        saturated = sizes_on(problem)
        for name, sizes in sizes_on(scaled(problem, RANGE_FACTOR, problem.inputs)).items():
            before = among_peers(for_width(saturated.get(name, np.zeros(0)), len(sizes)))
            bounded = np.where(sizes <= STILL_GROWS * before, sizes, 0.0)
            ranges[name] = np.fmax(bounded, for_width(ranges.get(name, np.zeros(0)), len(sizes)))
    return Extremes(ranges, saturated)


def with_gradients_and_float64(trial: ModelTrial) -> ModelTrial:
    problem, sides = usual_problem(trial), range(len(trial.sides))
    may_differentiate = all(side.description.has_gradients for side in trial.sides)
    may_differentiate &= not any(calling.frame for calling in trial.callings)
    wide = all(can_be_widened(trial, side) for side in reversed(sides))
    if not (may_differentiate or wide):
        return trial
    weights = [trial.weights_of(side) for side in sides]
    found = counterparts(*weights)
    # Biases may have been added up. A matrix that only one side holds was computed in float32, at best.
    lacks_a_matrix = all(weights) and any(
        own[name].ndim > 1 for own, names in zip(weights, found.missing) for name in names
    )
    trial = trial.judging(wide=wide and not lacks_a_matrix, same_weights=not any(found.missing))
    if not may_differentiate:
        return trial
    a, b = (
        side.run(Request("run", calling, problem, gradients=True, picks=picks))
        for side, calling, picks in zip(trial.sides, trial.callings, found.picks)
    )
    # If B could have gradients and has none, that is for the judge.
    b_cannot = b.failure is not None and b.failure.exception == NotDifferentiable.__name__
    if b_cannot or not any(isinstance(name, Gradient) for name in a.outputs):
        return trial
    return trial.judging(gradients=True, picks=found.picks)


def can_be_widened(trial: ModelTrial, side: int) -> bool:
    """Whether it runs in float64 throughout: no float32 kernel inside it leaves its steps in the output."""
    calling, problem = trial.callings[side], usual_problem(trial)
    drawn = {one.name for one in problem.inputs if one.is_drawn and not one.domain.complex}
    feeds = tuple(replace(feed, dtype="float64") if feed.source in drawn else feed for feed in calling.feeds)
    calling = replace(calling, feeds=feeds, variant=replace(calling.variant, wide=True))
    runs = []
    for nudge in (-SMOOTH_STEP, 0, SMOOTH_STEP):
        values = problem.values | {name: problem.values[name] * (1 + nudge) for name in drawn}
        runs.append(trial.sides[side].run(Request("run", calling, replace(problem, values=values))).outputs)
        if not runs[-1]:
            return False
    floats = [name for name, array in runs[1].items() if array.dtype.kind == "f" and array.size]
    for name in floats:
        if any(name not in run or run[name].shape != runs[1][name].shape for run in runs):
            return False
        bend = np.nan_to_num(np.abs(runs[0][name] - 2 * runs[1][name] + runs[2][name]), posinf=0)
        if runs[1][name].dtype != np.float64 or np.quantile(bend, 0.9) > SMOOTH * largest_in(runs[1][name]):
            return False
    return bool(floats)


def with_every_id(trial: ModelTrial) -> ModelTrial:
    """Rows in which the two sides' tables differ come first."""
    vocabularies = {int(one.domain.high) + 1 for one in trial.recipe.inputs if one.is_id}
    if not vocabularies:
        return trial
    steps = trial.space.pins.get("steps") or trial.limits.size("steps", 2)
    problem = trial.recipe.build(trial.adapted(trial.space.fit(EXPERIMENTS[0], steps=steps)))
    outputs = trial.sides[0].run(Request("run", trial.callings[0], problem)).outputs
    in_a_row = max(sum(array.size for array in outputs.values()) // len(problem.lengths), 64 * steps)
    rows = trial.space.pins.get("batch") or min(rows_at_once(in_a_row), trial.limits.largest.get("batch", 1024))
    lost = lost_rows(trial.weights_of(0), trial.weights_of(1), vocabularies)
    cases = every_id(trial.recipe, trial.space, steps, rows, [own[0] for own in lost.values()])
    return replace(trial, leading=(*trial.leading, *cases))
