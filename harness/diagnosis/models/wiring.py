"""The causes of a gap between two whole models: each suspect is tried in turn, until fresh cases agree."""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ....cases.case import Case
from ....implementations.conventions.behaviour import IF_INTENDED
from ....reports.result import Cause
from ...judging.calls import outcomes
from ...judging.models.properties import PADDED, holds
from ...judging.models.trial import ModelTrial
from ...judging.tally import Tally
from ...judging.trial import Trial
from ..cells.explain import MIN_CONFIRMED, Diagnosis, fresh
from . import symptoms
from .symptoms import cause_of

_CONFIRMING = 30


@dataclass(frozen=True)
class Suspect:
    cause: Cause
    granted: Callable[[ModelTrial], ModelTrial]  # the trial with that cause taken as given
    shown: bool = False  # directly, so it stands even if something else is left unexplained
    declared: bool = False  # by the model itself, so the search goes on with it granted


def diagnose_whole(trial: ModelTrial, tally: Tally, cases: list[Case]) -> Diagnosis:
    # The cases that failed go first, so that a wrong suspect is dismissed at once.
    failed = [outcome.case for outcome in (*tally.differing, *tally.faulted)]
    cases = [*failed, *fresh(cases[:_CONFIRMING])]
    found: list[Suspect] = []
    agreed = 0

    def confirmed(suspects: list[Suspect]) -> int:
        return _confirmed(_granting(trial, suspects), cases, len(failed))

    for suspects in _SEARCH:
        for suspect in suspects(_granting(trial, found)):
            agreed = confirmed([*found, suspect])
            if agreed or suspect.shown or suspect.declared:
                found.append(suspect)
                break
        if agreed:
            break
    for suspect in found[:-1] if agreed else ():
        others = [other for other in found if other is not suspect]
        if not suspect.shown and confirmed(others):
            found = others

    def accept(given: Trial, causes: list[Cause]) -> Trial:
        return _granting(trial, [suspect for suspect in found if suspect.cause in causes])

    causes = [suspect.cause for suspect in found if agreed or suspect.shown]
    return Diagnosis(causes, agreed, fitted=[suspect.cause for suspect in found], accept=accept)


def _granting(trial: ModelTrial, suspects: list[Suspect]) -> ModelTrial:
    return functools.reduce(lambda one, suspect: suspect.granted(one), suspects, trial)


def _confirmed(trial: ModelTrial, cases: list[Case], old: int) -> int:
    """How many of the cases agree, not counting the first `old` ones; or 0 if any differs."""
    agreed = 0
    for index, outcome in enumerate(outcomes((trial, trial.space.fit(case)) for case in cases)):
        if outcome.status in ("differed", "faulted"):
            return 0
        if outcome.status == "agreed" and index >= old:
            agreed += 1
    return agreed if agreed >= MIN_CONFIRMED else 0


def _alone(trial: ModelTrial, symptom: Callable[[ModelTrial, int], Cause | None]) -> Iterator[tuple[int, Cause]]:
    """The side that has the symptom, if only one has."""
    found = {side: cause for side in (1, 0) if (cause := symptom(trial, side))}
    return iter(found.items() if len(found) == 1 else ())


def _randomness(trial: ModelTrial) -> Iterator[Suspect]:
    for side in (1, 0):
        if cause := symptoms.varies(trial, side):
            leaks = cause.id == "state-leaks-between-calls"
            yield Suspect(cause, functools.partial(replace, noisy=None if leaks else side), shown=True)


def _leftover_state(trial: ModelTrial) -> Iterator[Suspect]:
    for _, cause in _alone(trial, symptoms.keeps_state):
        yield Suspect(cause, lambda one: replace(one, called_once=True), shown=True)


def _precision(trial: ModelTrial) -> Iterator[Suspect]:
    for side in (1, 0):
        if (precision := trial.precisions[side]) and precision != trial.precision:
            summary = f"has weights or sums in {precision}, and differs by as much as that rounds"
            cause = cause_of(trial, side, "reduced-precision", value=precision, summary=summary, fix=IF_INTENDED)
            yield Suspect(cause, functools.partial(replace, precision=precision, gradients=False), declared=True)


def _transposed(trial: ModelTrial) -> Iterator[Suspect]:
    if trial.misordered:
        summary = "; ".join(f"returns {name} {order}" for name, order in trial.misordered.items())
        cause = cause_of(trial, 1, "axes-swapped", value="swapped:output", summary=summary, fix="transpose that output")
        yield Suspect(cause, lambda one: replace(one, misordered={}), shown=True)
    # Across frames, an exchange of the axes only makes a side forget each step.
    for other in (one for one in trial.transposed() if not any(calling.frame for calling in one.callings)):
        summary = "takes its steps and its batch in the other order: it agrees once those axes are exchanged"
        yield Suspect(
            cause_of(trial, 1, "axes-swapped", value="swapped", summary=summary), functools.partial(_as, other)
        )


def _as(other: ModelTrial, trial: ModelTrial) -> ModelTrial:
    return replace(
        other, precision=trial.precision, noisy=trial.noisy, called_once=trial.called_once, replay=trial.replay
    )


def _rows(trial: ModelTrial) -> Iterator[Suspect]:
    for _, cause in _alone(trial, symptoms.mixes_rows):
        pins = {"batch": 1, "steps": 1} if cause.id == "axes-swapped" else {"batch": 1}
        free = {name: size for name, size in pins.items() if name not in trial.space.pins}
        yield Suspect(cause, operator.methodcaller("pinned", **free), shown=True)


def _padded_outputs(trial: ModelTrial) -> Iterator[Suspect]:
    summary = "returns other values at padded steps than the other side does, and the same at real ones"
    fix = "put the same values at padded steps (zero_output_for_mask=True in Keras); harmless if nothing reads them"
    if trial.space.support.lengths and any(reading.axes.time is not None for reading in trial.callings[0].readings):
        cause = cause_of(trial, 1, "padding-output", summary=summary, fix=fix)
        yield Suspect(cause, lambda one: replace(one, valid_steps_only=True))


def _padding(trial: ModelTrial) -> Iterator[Suspect]:
    def unpadded(one: ModelTrial) -> ModelTrial:
        space = replace(one.space, support=replace(one.space.support, lengths=False))
        return replace(one, space=space, holes=False, leading=(), drawn_only=True)

    if holds(trial, PADDED) is False and holds(trial):
        yield from (Suspect(cause, unpadded, shown=True) for _, cause in _alone(trial, symptoms.reads_padding))


def _state(trial: ModelTrial) -> Iterator[Suspect]:
    for side in (1, 0):
        for cause, state in symptoms.crossed_states(trial, side):
            yield Suspect(cause, functools.partial(_fed_back, side, state))
    for side, cause in _alone(trial, symptoms.ignores_state):
        yield Suspect(cause, functools.partial(_forgetful, side), shown=bool(trial.callings[side].state))


def _fed_back(side: int, state: tuple[tuple[str, str], ...], trial: ModelTrial) -> ModelTrial:
    callings = list(trial.callings)
    # What is compared as a state moves with it.
    moved = {old: new for old, given in callings[side].state for new, same in state if same == given}
    readings = tuple(replace(r, name=moved.get(r.name, r.name)) for r in callings[side].readings)
    callings[side] = replace(callings[side], state=state, readings=readings)
    return replace(trial, callings=tuple(callings))


def _forgetful(side: int, trial: ModelTrial) -> ModelTrial:
    """Every frame starts afresh on both sides."""
    own, other = trial.callings[side], trial.callings[1 - side]
    last = {reading.label for reading in own.readings if reading.last_only}
    other = replace(other, readings=tuple(replace(r, last_only=r.last_only or r.label in last) for r in other.readings))
    both = [replace(calling, frame=own.frame, state=(), forgets=True) for calling in (own, other)]
    return replace(trial, callings=tuple(both[::-1] if side else both))


def _size(trial: ModelTrial) -> Iterator[Suspect]:
    if found := symptoms.only_size(trial, 1):
        yield Suspect(found[0], operator.methodcaller("pinned", **found[1]))


def _backward(trial: ModelTrial) -> Iterator[Suspect]:
    if trial.gradients:
        summary = "has other gradients of its inputs than the other side, and the same outputs"
        yield Suspect(cause_of(trial, 1, "backward-only", summary=summary), ModelTrial.forward)


_SEARCH = (
    _backward,
    _randomness,
    _leftover_state,
    _precision,
    _transposed,
    _rows,
    _padded_outputs,
    _padding,
    _state,
    _size,
)
