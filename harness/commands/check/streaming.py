"""A model that takes a state: the sequence whole against the same in pieces."""

from dataclasses import replace

from ....cases.models.inputs import Axes
from ....implementations.programs.calling import Reading, StepForm
from ....reports.result import Cause
from ...binding.abilities import can_be_widened
from ...binding.streaming import in_pieces
from ...explaining.models import symptoms
from ...explaining.models.suspect import cause_of
from ...running.models.properties import against_itself, holds
from ...running.models.trial import ModelTrial


def in_chunks(trial: ModelTrial, form: StepForm | None) -> ModelTrial:
    """By the state that its signature has, or in that `form`."""
    whole = replace(trial.callings[0], readings=_streamed_outputs(trial, form))
    chunks = in_pieces(against_itself(trial, 0, "plain"))
    pieces = replace(whole, frame=chunks.recipe.frame, form=form)
    words = "its chunks"
    if form and form.method:
        words = f"a prefix and then {form.method}" if form.prefix else form.method
        chunks = chunks.limited(any_frame=False)
    chunks = replace(chunks, callings=(whole, pieces), whose=("the whole sequence", words))
    return chunks.judging(wide=not chunks.judged.precision and all(can_be_widened(chunks, side) for side in (0, 1)))


def _streamed_outputs(trial: ModelTrial, form: StepForm | None) -> tuple[Reading, ...]:
    """An output without steps may sum up its own call, so then the final state is compared in its place."""
    calling = trial.callings[0]
    # Beside a state of its own, further outputs need not stream at all: weights of attention, for example.
    offered = calling.readings[:1] if form else calling.readings
    if timed := [reading for reading in offered if reading.axes.time is not None]:
        return tuple(timed)
    if calling.state:
        return tuple(Reading(name, name, Axes(), last_only=True) for name, _ in calling.state)
    if form and not form.method and calling.readings[1:]:
        offered = calling.readings[1:]
    return tuple(replace(reading, last_only=True) for reading in offered)


def why_chunks_differ(chunks: ModelTrial) -> Cause | None:
    if cause := symptoms.ignores_state(chunks, 1):
        return cause
    for cause, crossed in symptoms.crossed_states(chunks, 1):
        if holds(crossed(chunks).limited(any_frame=False)):
            return cause
    if chunks.sides[0].description.bidirectional or symptoms.is_causal(chunks, 0) is False:
        return cause_of(chunks, 0, "looks-ahead")
    return None
