"""Each property as a trial of the model against itself, or as the reason why it does not apply."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from ....implementations.conventions.behaviour import IF_INTENDED
from ....implementations.programs.calling import StepForm
from ....reports.result import Cause, Row
from ...binding.streaming import step_forms
from ...explaining.models import symptoms
from ...explaining.models.explain import explain_by
from ...explaining.models.suspect import cause_of
from ...judging.ledger import question
from ...running.models.properties import against_itself, holds, is_told_lengths, reseeded, without_padding
from ...running.models.trial import ModelTrial
from .sizes import at_any_size
from .streaming import in_chunks, why_chunks_differ


@dataclass(frozen=True)
class Subject:
    trial: ModelTrial  # with the model as its only side
    free: list[str]  # of steps and batch
    baked: dict[str, int]
    padded: bool  # the user's data has lengths, whether or not the model takes them
    step: str = ""  # the method that the user has named for one step


# Trials; a fault that needs none; a question that is open; or why the property does not apply.
Test = list[ModelTrial] | Cause | Row | str


def _by(own: ModelTrial, symptom: Callable[[], Cause | None]) -> ModelTrial:
    return replace(own, explain=functools.partial(explain_by, symptom))


def _named(own: ModelTrial, symptom: Callable[[], Cause | None]) -> list[ModelTrial]:
    """int8 scales are taken over a whole call, so they change with its other rows and steps."""

    def cause() -> Cause | None:
        coarse = own.precision_of(0) == "int8" != own.judged.precision and own.callings[0] != own.callings[1]
        if coarse and holds(own) is False and holds(own.judging(precision="int8")):
            summary = "quantises a call with one scale, so a value's rounding depends on the rest of the call"
            return cause_of(own, 0, "reduced-precision", value="int8", summary=summary, fix=IF_INTENDED)
        return symptom()

    return [_by(own, cause)]


def _repeatable(subject: Subject) -> Test:
    trial = subject.trial
    # Dropout may well spare a few outputs, and such a case would not replay.
    enough = {name: max(3, trial.limits.smallest.get(name, 1)) for name in ("steps", "batch")}
    # This property is the control `same`, and the control `changed` runs beside it.
    own = replace(reseeded(trial, 0).limited(smallest={**trial.limits.smallest, **enough}), has_controls=True)
    return _named(own, lambda: symptoms.varies(trial, 0) or cause_of(trial, 0, "nondeterministic"))


def _stateless(subject: Subject) -> Test:
    trial = subject.trial
    if trial.sides[0].description.streams or (trial.sides[0].description.holds_state and trial.callings[0].frame == 1):
        return "it streams, and keeps its state inside: reset that before each sequence"
    cause = cause_of(trial, 0, "state-leaks-between-calls")
    if trial.sides[0].description.holds_state:
        fix = "reset its state before each sequence; if it is meant to stream, add --allow state-leaks-between-calls"
        cause = cause_of(trial, 0, cause.id, fix=fix)
    return [_by(against_itself(trial, 0, "after-another"), lambda: cause)]


def _batch_independent(subject: Subject) -> Test:
    trial = subject.trial
    if trial.space.pins.get("batch") == 1:
        return "it takes one sequence at a time"
    own = against_itself(trial, 0, "rows")
    return _named(own, lambda: symptoms.mixes_rows(trial, 0) or cause_of(trial, 0, "batch-leak"))


def _padding_independent(subject: Subject) -> Test:
    trial = subject.trial
    knows = is_told_lengths(trial, 0) or trial.sides[0].description.padding_value is not None
    if not (knows or subject.padded):
        return "it takes no lengths or mask; if you pad your batches, add an array `lengths` to the data"
    if trial.callings[0].frame or trial.recipe.inputs[0].axes.time is None:
        return "it is called frame by frame"
    # The data may have no zeros of its own, but its padding would be zeros.
    inputs = tuple(replace(one, domain=replace(one.domain, zeros=True)) for one in trial.recipe.inputs)
    space = replace(trial.space, support=replace(trial.space.support, lengths=True))
    trial = replace(trial, space=space, recipe=replace(trial.recipe, inputs=inputs))
    own = without_padding(trial, 0)
    # People pad with zeros, and a convolution may rely on that.
    return _named(own.limited(garbage=False, holes=False), lambda: symptoms.reads_padding(trial, 0))


def _streams(subject: Subject) -> Test:
    trial, description = subject.trial, subject.trial.sides[0].description
    calling = trial.callings[0]
    if calling.frame or (calling.state and "steps" in trial.space.pins):
        ignored = symptoms.ignores_state(trial, 0) if calling.frame else None
        return ignored or "it takes frames of one size, so there is no whole to hold them against"
    forms: list[StepForm | None] = [None] if calling.state or description.holds_state else []
    if subject.step or not description.bidirectional:
        stepping = step_forms(trial, 0, subject.step)
        forms += stepping.forms
        for method, reason in stepping.failures.items():
            return question(
                f"{trial.sides[0].label} has the method {method}, which could not be called a step at a time: "
                f"{reason}. If another method takes the steps, name it with --step NAME; if none does, add --step none."
            )
    each = [in_chunks(trial, form) for form in forms if "steps" not in trial.space.pins]
    # A method that is there for steps must be judged, while a call with a state may be there for something else.
    each = [chunks for chunks in each if _has_a_method(chunks) or holds(chunks) is not None]
    trials = [one for chunks in each for one in _named(chunks, functools.partial(why_chunks_differ, chunks))]
    return trials or "it returns no state that it could be given back, and has no `step` that could be called"


def _has_a_method(chunks: ModelTrial) -> bool:
    form = chunks.callings[1].form
    return bool(form and form.method and not form.prefix)


def _any_size(subject: Subject) -> Test:
    trial = subject.trial
    if subject.baked:
        return [_by(at_any_size(trial, subject.free), lambda: symptoms.fixed_size(trial, 0, subject.baked))]
    if not subject.free:
        return "its sizes are fixed"
    causal = "steps" in subject.free and symptoms.is_causal(trial, 0)
    own = against_itself(trial, 0, "prefix" if causal else "plain").unpadded()
    summary = "has early outputs that depend on the length of the sequence, though on none of its later steps"
    return _named(own, lambda: cause_of(trial, 0, "fixed-size", summary=summary))


PROPERTIES: dict[str, Callable[[Subject], Test]] = {
    "repeatable": _repeatable,
    "stateless": _stateless,
    "batch-independent": _batch_independent,
    "padding-independent": _padding_independent,
    "streams": _streams,
    "any-size": _any_size,
}
