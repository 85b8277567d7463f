"""What else two bound models can be compared by: gradients, a run in float64, and every id of their tables."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...cases.models.coverage import every_id, rows_at_once
from ...cases.models.problem import ModelProblem
from ...implementations.programs.calling import Calling, Request
from ..judging.models.shaking import largest_in
from ..running.models.properties import EXPERIMENTS
from ..running.models.trial import ModelTrial, Scales
from .parameters import counterparts, lost_rows

_FURTHER, _STILL_GROWS = 16, 4  # an output has no bound if inputs so much larger make it so much larger
_NUDGE = 2.0**-20
_SMOOTH = 1e-9  # a second difference over that nudge, as a share of the output: float32 leaves at least 1e-8


def usual_problem(trial: ModelTrial, regime: str = "typical") -> ModelProblem:
    return trial.recipe.build(trial.adapted(trial.space.fit(EXPERIMENTS[0], regime=regime, **trial.limits.example)))


def with_scales(trial: ModelTrial) -> ModelTrial:
    """From the first side that is not narrow."""
    k = min(
        range(len(trial.sides)),
        key=lambda k: (bool(trial.precision_of(k)), not trial.sides[k].description.weight_bytes),
    )
    side, calling = trial.sides[k], trial.callings[k]
    usual = {}
    for name, array in side.run(Request("run", calling, usual_problem(trial))).outputs.items():
        rows = np.abs(np.nan_to_num(array.astype(float), posinf=0, neginf=0)).max(axis=-1, initial=0)
        # A single value may be near zero by chance, so it is the largest that counts; but not an outlier.
        usual[name] = float(min(rows.max(initial=0), 4 * np.median(rows[rows > 0]))) if rows.any() else 0.0

    def largest(calling: Calling, problem: ModelProblem) -> dict[str, float]:
        return {name: largest_in(array) for name, array in side.run(Request("run", calling, problem)).outputs.items()}

    @functools.cache
    def extreme() -> tuple[Mapping[str, float], Mapping[str, float]]:
        ranges = largest(replace(calling, variant=replace(calling.variant, zeroed=True)), usual_problem(trial))
        huge = usual_problem(trial, "spiky")
        saturated, main = largest(calling, huge), huge.inputs[0]
        negated = replace(huge, values=huge.values | {main.name: -huge.values[main.name]}) if main.is_drawn else huge
        # Inputs of one sign may only ever shut a gate.
        for problem, before in ((huge, saturated), (negated, largest(calling, negated))):
            larger = {one.name: _FURTHER * problem.values[one.name] for one in problem.inputs if one.is_drawn}
            for name, size in largest(calling, replace(problem, values=problem.values | larger)).items():
                if size <= _STILL_GROWS * before.get(name, 0.0):
                    ranges[name] = max(ranges.get(name, 0.0), size)
        return ranges, saturated

    return replace(trial, scales=Scales(usual, extreme))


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
    for side, calling, picks in zip(trial.sides, trial.callings, found.picks):
        outputs = side.run(Request("run", calling, problem, gradients=True, picks=picks)).outputs
        if not any(name.startswith("d_") for name in outputs):
            return trial
    return trial.judging(gradients=True, picks=found.picks)


def can_be_widened(trial: ModelTrial, side: int) -> bool:
    """Whether it runs in float64 throughout: no float32 kernel inside it leaves its steps in the output."""
    calling, problem = trial.callings[side], usual_problem(trial)
    drawn = {one.name for one in problem.inputs if one.is_drawn and not one.domain.complex}
    feeds = tuple(replace(feed, dtype="float64") if feed.source in drawn else feed for feed in calling.feeds)
    calling = replace(calling, feeds=feeds, variant=replace(calling.variant, wide=True))
    runs = []
    for nudge in (-_NUDGE, 0, _NUDGE):
        values = problem.values | {name: problem.values[name] * (1 + nudge) for name in drawn}
        runs.append(trial.sides[side].run(Request("run", calling, replace(problem, values=values))).outputs)
        if not runs[-1]:
            return False
    floats = [name for name, array in runs[1].items() if array.dtype.kind == "f" and array.size]
    for name in floats:
        if any(name not in run or run[name].shape != runs[1][name].shape for run in runs):
            return False
        bend = np.nan_to_num(np.abs(runs[0][name] - 2 * runs[1][name] + runs[2][name]), posinf=0)
        if runs[1][name].dtype != np.float64 or np.quantile(bend, 0.9) > _SMOOTH * largest_in(runs[1][name]):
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
