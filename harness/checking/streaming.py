"""A model that takes a state: the sequence whole against the same in chunks."""

from dataclasses import replace

from ...cases.models import Axes
from ...implementations.programs.calling import Calling, Reading
from ...reports.result import Cause
from ..diagnosis.models import symptoms
from ..judging.models.properties import against_itself, holds
from ..judging.models.trial import ModelTrial


def in_chunks(trial: ModelTrial, state: tuple[tuple[str, str], ...]) -> ModelTrial:
    """An output without steps may sum up its own call, so then the final state is compared in its place."""
    calling, least = trial.callings[0], trial.smallest.get("steps", 1)
    # Beside an optional state, further outputs need not stream at all: weights of attention, for example.
    offered = calling.readings if calling.state or not state else calling.readings[:1]
    readings = [reading for reading in offered if reading.axes.time is not None]
    readings = readings or [Reading(name, name, Axes(), last_only=True) for name, _ in state]
    readings = readings or [replace(reading, last_only=True) for reading in offered]
    whole = replace(calling, state=state, readings=tuple(readings))
    return replace(
        against_itself(trial, 0, "plain"),
        space=replace(trial.space, support=replace(trial.space.support, lengths=False)),
        recipe=replace(trial.recipe, frame=least),
        callings=(whole, replace(whole, frame=least)),
        any_frame=least == 1,
        smallest={name: size for name, size in trial.smallest.items() if name != "steps"},
        leading=trial.leading if least == 1 else (),
        whose=("the whole sequence", "its chunks"),
    )


def why_chunks_differ(chunks: ModelTrial) -> Cause | None:
    if cause := symptoms.ignores_state(chunks, 1):
        return cause
    for cause, state in symptoms.crossed_states(chunks, 1):
        crossed: Calling = replace(chunks.callings[1], state=state)
        if holds(replace(chunks, callings=(chunks.callings[0], crossed), any_frame=False)):
            return cause
    if chunks.sides[0].description.bidirectional or symptoms.is_causal(chunks, 0) is False:
        return symptoms.cause_of(chunks, 0, "looks-ahead")
    return None
