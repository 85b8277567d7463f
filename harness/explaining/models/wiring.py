"""Suspects in how a model is connected and called."""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace

from ....cases.problem import Gradient
from ....reports.result import Cause
from ...running.models.controls import repeats_itself, samples
from ...running.models.properties import PADDED, holds
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from . import symptoms
from .suspect import Suspect, cause_of

_NAMED = 3


def _alone(trial: ModelTrial, symptom: Callable[[ModelTrial, int], Cause | None]) -> Iterator[tuple[int, Cause]]:
    """The side that has the symptom, if only one has."""
    found = {side: cause for side in (1, 0) if (cause := symptom(trial, side))}
    return iter(found.items() if len(found) == 1 else ())


def backward(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    failures = [failure for outcome in tally.faulted for failure in outcome.failures.values() if failure.backward]
    if failures:
        summary = "has the same outputs as the other side, and no gradients where that has them"
        fix = "remove any detach(), no_grad() or stop_gradient on the way, and mend its backward pass"
        fix += "; if it only serves, add --allow backward-only"
        yield Suspect(cause_of(trial, 1, "backward-only", summary=summary, fix=fix), ModelTrial.forward, shown=True)
        return
    names = [name.removeprefix("d_") for name in tally.widest]
    if trial.judged.gradients and names and all(isinstance(name, Gradient) for name in tally.widest):
        more = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
        summary = f"has the same outputs as the other side, and other gradients of {', '.join(names[:_NAMED])}{more}"
        yield Suspect(cause_of(trial, 1, "backward-only", summary=summary), ModelTrial.forward)


def randomness(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    # Two sides that both sample, and that one seed makes repeatable, should have drawn the same numbers.
    is_meant = all(samples(trial, side) and repeats_itself(trial, side) for side in (1, 0))
    is_meant = is_meant and len({side.description.framework for side in trial.sides}) == 1
    for side in () if is_meant else (1, 0):
        if cause := symptoms.varies(trial, side):
            noisy = None if cause.id == "state-leaks-between-calls" else side
            yield Suspect(cause, operator.methodcaller("judging", noisy=noisy, wide=False, gradients=False), shown=True)


def leftover_state(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    for _, cause in _alone(trial, symptoms.keeps_state):
        yield Suspect(cause, lambda one: one.limited(called_once=True), shown=True)


def misordered(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    if trial.judged.misordered:
        summary = "; ".join(f"returns {name} {order}" for name, order in trial.judged.misordered.items())
        cause = cause_of(trial, 1, "axes-swapped", value="swapped:output", summary=summary, fix="transpose that output")
        yield Suspect(cause, lambda one: one.judging(misordered={}), shown=True)


def exchanged_axes(others: Callable[[], list[ModelTrial]], trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    """`others` are the same models, with the steps and the batch exchanged for one."""
    # Across frames, an exchange of the axes only makes a side forget each step.
    if trial.callings[1].frame == 1:
        return
    for other in (one for one in others() if not any(calling.frame for calling in one.callings)):
        summary = "takes its steps and its batch in the other order: it agrees once those axes are exchanged"
        cause = cause_of(trial, 1, "axes-swapped", value="swapped", summary=summary)
        yield Suspect(cause, functools.partial(_called_as, other))


def _called_as(other: ModelTrial, trial: ModelTrial) -> ModelTrial:
    callings = tuple(replace(new, variant=old.variant) for new, old in zip(other.callings, trial.callings))
    judged = replace(trial.judged, misordered=other.judged.misordered, gradients=False)
    limits = replace(other.limits, called_once=trial.limits.called_once)
    return replace(trial, space=other.space, callings=callings, judged=judged, limits=limits, leading=other.leading)


def rows(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    for _, cause in _alone(trial, symptoms.mixes_rows):
        pins = {"batch": 1, "steps": 1} if cause.id == "axes-swapped" else {"batch": 1}
        free = {name: size for name, size in pins.items() if name not in trial.space.pins}
        yield Suspect(cause, operator.methodcaller("pinned", **free), shown=True)


def padded_outputs(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    summary = "returns other values at padded steps than the other side does, and the same at real ones"
    fix = "put the same values at padded steps (zero_output_for_mask=True in Keras); harmless if nothing reads them"
    if trial.space.support.lengths and any(reading.axes.time is not None for reading in trial.callings[0].readings):
        cause = cause_of(trial, 1, "padding-output", summary=summary, fix=fix)
        yield Suspect(cause, lambda one: one.judging(valid_steps_only=True))


def padding(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    def unpadded(one: ModelTrial) -> ModelTrial:
        return replace(one.unpadded().limited(holes=False, drawn_only=True), leading=())

    if not (holds(trial, PADDED) is False and holds(trial)):
        return
    declared = [side.description.padding_value for side in trial.sides]
    if declared[0] not in (None, declared[1]) and symptoms.reads_blank_steps(trial, 1):
        summary = f"treats as data the steps that the original masks, which hold only {declared[0]:g}"
        fix = (
            "give it the mask that the original's Masking or mask_zero computes: export the lengths as an input, "
            "or cut the padding off before calling it"
        )
        words = {"fix": fix} if trial.sides[1].description.exported else {}
        yield Suspect(cause_of(trial, 1, "lengths-ignored", summary=summary, **words), unpadded, shown=True)
    yield from (Suspect(cause, unpadded, shown=True) for _, cause in _alone(trial, symptoms.reads_padding))


def state(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    for side in (1, 0):
        for cause, crossed in symptoms.crossed_states(trial, side):
            yield Suspect(cause, crossed)
    for side, cause in _alone(trial, symptoms.ignores_state):
        calling = trial.callings[side]
        yield Suspect(cause, functools.partial(_forgetful, side), shown=bool(calling.state or calling.form))


def _forgetful(side: int, trial: ModelTrial) -> ModelTrial:
    """Every call starts afresh on both sides."""
    recipe = trial.recipe
    states = [one.name for one in recipe.inputs if one.role == "state"]
    inputs = tuple(replace(one, starts_at_zero=True) for one in recipe.inputs)
    data = {name: array for name, array in recipe.data.items() if name not in states}
    trial = replace(trial, recipe=replace(recipe, inputs=inputs, data=data))
    own, other = trial.callings[side], trial.callings[1 - side]
    last = {reading.label for reading in own.readings if reading.last_only}
    readings = tuple(
        replace(reading, last_only=reading.last_only or reading.label in last) for reading in other.readings
    )
    for k in (0, 1):
        trial = trial.calling(k, frame=own.frame, state=(), forgets=True)
    return trial.calling(1 - side, readings=readings).forward()


def size(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    if found := symptoms.only_size(trial, 1):
        yield Suspect(found[0], operator.methodcaller("pinned", **found[1]))
