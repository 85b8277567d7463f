"""Which sides are called frame by frame, and with how many steps in a frame."""

import math
from dataclasses import replace

from ...cases.case import MODEL, Case
from ...implementations.programs.calling import Way
from ...implementations.programs.program import NotWhole
from ..judging.models.properties import against_itself, holds
from ..judging.models.trial import ModelTrial
from .examples import Examples
from .slots import hint


def with_streaming(trial: ModelTrial, examples: Examples, sizes: tuple[int, int]) -> ModelTrial:
    fixed, sides = examples.arrangement.fixed_steps, range(len(trial.sides))
    held = list(trial.holds_state)
    has_state = [bool(trial.callings[k].state) or held[k] for k in sides]
    for k in sides if any(has_state) else ():
        # Beside a streaming model, code that keeps its state in an attribute does so on purpose.
        if not has_state[k] and _holds(trial, k, "again", fixed[k] or sizes[0], sizes[1]) is False:
            held[k] = has_state[k] = _holds(trial, k, "plain", fixed[k] or sizes[0], sizes[1]) is True
    notes = [
        f"{trial.sides[k].label} keeps its state between calls; it was reset before each case."
        for k in sides
        if held[k]
    ]
    trial = replace(trial, holds_state=tuple(held), notes=(*trial.notes, *notes))

    if all(has_state):
        # A model that cannot take a single step is given frames like the example's.
        single = all(fixed[k] or examples.outputs(k, 1, sizes[1]) for k in sides)
        frames = [size or max(fixed) or (1 if single else sizes[0]) for size in fixed]
        if len(frames) == 1 and not fixed[0] and single:
            return trial
    else:
        frames = [(fixed[k] or 1) if _takes_frames(trial, k, has_state[k], examples, sizes) else 0 for k in sides]
    if not any(frames):
        return trial
    frame = math.lcm(*filter(None, frames))
    if any(size % frame for size, own in zip(fixed, frames) if not own):
        raise NotWhole(
            f"One side takes {max(fixed)} steps, and the other frames of {frame}. Export a multiple of that."
        )
    callings = []
    for k, calling in enumerate(trial.callings):
        untimed = [
            all(one.readings[index].axes.time is None for one in trial.callings)
            for index in range(len(calling.readings))
        ]
        last = [untimed[index] and len(set(frames)) > 1 for index in range(len(untimed))]
        callings.append(
            replace(
                calling,
                frame=frames[k],
                readings=tuple(replace(r, last_only=only) for r, only in zip(calling.readings, last)),
            )
        )
    notes = [f"Called frame by frame: {' and '.join(trial.sides[k].label for k in sides if frames[k])}."]
    return replace(
        trial,
        callings=tuple(callings),
        recipe=replace(trial.recipe, frame=frame),
        any_frame=frame == 1 and not any(size for size, own in zip(fixed, frames) if own),
        # The length of a frame is not the model's to know.
        space=replace(trial.space, support=replace(trial.space.support, lengths=not trial.recipe.has("lengths"))),
        notes=(*trial.notes, *notes),
    )


def optional_state(trial: ModelTrial, side: int) -> tuple[tuple[str, str], ...]:
    """For code such as `forward(x, hx=None)`: the outputs that it may take back, each with its argument."""
    calling = trial.callings[side]
    fed = {feed.name for feed in calling.feeds}
    optional = [spec.name for spec in trial.sides[side].description.inputs if spec.optional]
    spare = [name for name in optional if name not in fed and not hint(name)]
    returned = [reading.name for reading in calling.readings[1:] if reading.axes.time is None]
    if len(spare) == 1 and len(returned) > 1:
        spare = [f"{spare[0]}.{index}" for index in range(len(returned))]
    return tuple(zip(returned, spare)) if len(returned) == len(spare) else ()


def with_optional_state(trial: ModelTrial) -> ModelTrial | None:
    """Both sides in chunks, each with its own state fed back, if both can be called so."""
    states, frame = [optional_state(trial, side) for side in (0, 1)], trial.smallest.get("steps", 1)
    if not all(states) or "steps" in trial.space.pins or any(calling.frame for calling in trial.callings):
        return None
    chunks = replace(
        trial,
        name="state fed back",
        space=replace(trial.space, support=replace(trial.space.support, lengths=False)),
        recipe=replace(trial.recipe, frame=frame),
        callings=tuple(replace(one, state=state, frame=frame) for one, state in zip(trial.callings, states)),
        any_frame=frame == 1,
        smallest={name: size for name, size in trial.smallest.items() if name != "steps"},
        leading=(),
        gradients=False,
    )
    return None if holds(chunks) is None else chunks


def _takes_frames(trial: ModelTrial, side: int, has_state: bool, examples: Examples, sizes: tuple[int, int]) -> bool:
    """Whether this side's frames should add up to what the other side makes of the whole sequence."""
    fixed = examples.arrangement.fixed_steps
    if len(fixed) == 1 or fixed[side] == fixed[1 - side] != 0:
        return False
    if fixed[side] == 1:
        return has_state or sizes[0] > 1
    timed = all(reading.axes.time is not None for calling in trial.callings for reading in calling.readings)
    if not (trial.callings[side].state and timed) or any(one.description.bidirectional for one in trial.sides):
        return False
    return bool(fixed[1 - side]) or bool(_holds(trial, 1 - side, "prefix", max(sizes[0], 4), sizes[1]))


def _holds(trial: ModelTrial, side: int, way: Way, steps: int, batch: int) -> bool | None:
    return holds(against_itself(trial, side, way).pinned(steps=steps, batch=batch), [Case(MODEL)])
