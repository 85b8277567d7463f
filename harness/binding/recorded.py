"""Binds a whole model, or another recording, to a recording."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from ...cases.case import GIVEN, Case, parse_id
from ...cases.errors import UsageError
from ...cases.models.inputs import STEPS
from ...cases.models.problem import ModelProblem
from ...cases.problem import Outputs
from ..judging.models.evidence import Extremes
from ..opening.recording import EXAMPLE, GRADIENT, INPUT, LENGTHS, OUTPUT, SCALES
from ..opening.replaying import ReplayedModel
from ..opening.side import Side
from ..running.models.recorded import Piece
from ..running.models.trial import ModelTrial, Scales
from ..settings import Settings
from .binding import Binding, bind
from .probe import Obstacle
from .views import declared_for


def bind_to_recording(sides: Sequence[Side], replayed: Sequence[ReplayedModel | None], settings: Settings) -> Binding:
    """`replayed` has the adapter of each side that is a recording. The first of those lays out the inputs."""
    lead = 0 if replayed[0] else 1
    first = replayed[lead]
    assert first is not None
    recording, model = first.recording, first.model
    chosen = replace(settings, layout=settings.layout or model.layout)
    if settings.data is None:
        chosen = replace(chosen, data=_example_for(first, sides[1 - lead]), hop=model.frame or None, frame=None)
    binding = bind([sides[lead], sides[1 - lead]], chosen)
    if isinstance(binding, Obstacle):
        raise UsageError(binding.reason)
    trial = binding.trial
    for adapter in filter(None, replayed):
        adapter.is_bound = True
    labels = {reading.name: reading.label for reading in trial.callings[0].readings}
    usual, ranges, saturated = (
        {labels[name]: sizes for name, sizes in recording.arrays(SCALES, f"{kind}/").items() if name in labels}
        for kind in ("usual", "ranges", "saturated")
    )
    scales = Scales(usual, frozenset(model.never_finite), functools.partial(Extremes, ranges, saturated))
    has_gradients = [_has_gradients(side, adapter) for side, adapter in zip(sides, replayed)]
    is_streamed = any(calling.frame for calling in trial.callings)
    trial = _without_what_it_lacks(replace(trial, scales=scales, may_refuse=()), first)
    trial = trial.judging(wide=False, gradients=all(has_gradients) and not is_streamed, picks=((), ()))
    if settings.data is None:
        trial = replace(trial, recipe=replace(trial.recipe, rows=None))
    if lead == 0:
        return replace(binding, trial=trial)
    links = [structs.replace(link, names=link.names[::-1]) for link in binding.links]
    return replace(binding, trial=replace(trial, sides=trial.sides[::-1], callings=trial.callings[::-1]), links=links)


def _example_for(adapter: ReplayedModel, other: Side) -> Outputs:
    """The recorded example, at the sizes that the other side fixes."""
    arrays, main = adapter.recording.arrays(EXAMPLE, INPUT), adapter.model.inputs[0]
    declared = declared_for(main.name, [other.description])
    shape = (declared[1].shape or ()) if declared else ()
    sizes = dict(zip(main.shape, shape)) if len(shape) == len(main.shape) else {}
    for tensor in adapter.model.inputs:
        for axis, name in enumerate(tensor.shape):
            if name == STEPS and isinstance(size := sizes.get(name), int) and size > 1:
                arrays[tensor.name] = arrays[tensor.name].take(np.arange(size), axis, mode="wrap")
    return arrays


def _has_gradients(side: Side, adapter: ReplayedModel | None) -> bool:
    if adapter is None:
        return side.described_again().description.has_gradients
    return any(adapter.recording.arrays(case, GRADIENT) for case in adapter.model.cases)


def _without_what_it_lacks(trial: ModelTrial, adapter: ReplayedModel) -> ModelTrial:
    """A state that was fed back shows in the outputs that follow from it, and may not have been recorded itself."""
    recorded = adapter.recording.arrays(adapter.model.cases[0], OUTPUT)
    pairs = [pair for pair in zip(*(calling.readings for calling in trial.callings)) if pair[0].name in recorded]
    for side, readings in enumerate(zip(*pairs)):
        trial = trial.calling(side, readings=readings)
    return trial


def recorded_pieces(adapter: ReplayedModel, side: int, trial: ModelTrial) -> Iterator[Piece]:
    """The recorded cases, cut to the sizes that the other side takes. `side` is the recording's."""
    recording, recipe = adapter.recording, trial.recipe
    sources = {feed.name: feed.source for feed in trial.callings[side].feeds}
    for case in map(parse_id, adapter.model.cases):
        recorded = recording.arrays(case.id, INPUT)
        (steps, rows), (lengths,) = adapter.sizes_of(recorded), recording.arrays(case.id, LENGTHS).values()
        sized = replace(case, steps=-(-steps // recipe.frame), regime="typical", lengths=None, padded="right")
        drawn = replace(recipe, frame=1).build(replace(sized, steps=steps)).with_lengths(lengths)
        values = drawn.values | {sources[name]: array for name, array in recorded.items()}
        if any(values[given.name].ndim != len(given.shape) for given in recipe.inputs):
            raise UsageError(f"The inputs of {recording.path} cannot be laid out for {trial.sides[1 - side].label}.")
        problem = replace(drawn, values=values, padded=case.padded)
        if not (kept := _steps_to_keep(trial, adapter, case, problem)):
            continue
        problem = problem if kept == steps else problem.part(np.arange(kept))
        size = trial.space.pins.get("batch") or trial.limits.size("batch", rows)
        for start in range(0, rows, size):
            chosen = np.arange(start, start + size) % rows
            part = problem if size == rows else problem.part(rows=chosen)
            told = None if case.lengths is None else tuple(int(n) // recipe.frame for n in part.lengths)
            seed = case.seed + start * (case.regime == GIVEN or size != rows)
            yield Piece(replace(case, steps=kept // recipe.frame, batch=size, lengths=told, seed=seed), part)


def _steps_to_keep(trial: ModelTrial, adapter: ReplayedModel, case: Case, problem: ModelProblem) -> int:
    """All, or as many of the first as the other side takes; or 0 if fewer steps would have had other outputs."""
    frame = trial.recipe.frame
    wanted = (trial.space.pins.get("steps") or trial.limits.size("steps", max(problem.steps // frame, 1))) * frame
    if wanted >= problem.steps:
        return problem.steps * (wanted == problem.steps)
    outputs = adapter.recording.arrays(case.id, OUTPUT).values()
    has_steps = all(len(array) == problem.steps for array in outputs)
    is_plain = not case.ragged and STEPS in problem.inputs[0].shape and not adapter.model.bidirectional
    return wanted * (has_steps and is_plain and adapter.model.causal)
