"""Which sides are called frame by frame, and with how many steps in a frame."""

import math
from dataclasses import replace

from ...cases.case import MODEL, Case
from ...cases.errors import UsageError, unknown
from ...implementations.programs.calling import Experiment, Request
from ...implementations.programs.stepping import NO_METHOD, Stepping
from ..running.models.properties import EXPERIMENTS, against_itself, holds
from ..running.models.trial import ModelTrial
from .arrangement import Arrangement
from .first_call import Sizes
from .probe import Obstacle


def with_streaming(trial: ModelTrial, arrangement: Arrangement, sizes: Sizes) -> ModelTrial | Obstacle:
    sides = range(len(trial.sides))
    fixed = [arrangement.fixed_steps(k) for k in sides]
    trial = _with_hidden_state(trial, fixed, sizes)
    held = [side.description.holds_state for side in trial.sides]
    has_state = [bool(trial.callings[k].state) or held[k] for k in sides]
    if trial.recipe.inputs[0].axes.time is None:
        frames = [0 for _ in sides]
    elif arrangement.by_calls:
        frames = [1 for _ in sides]
    elif all(has_state):
        # A model that cannot take a single step is given frames like the example's.
        single = all(fixed[k] or arrangement.outputs(k, 1, sizes[1]) for k in sides)
        frames = [size or max(fixed) or (1 if single else sizes[0]) for size in fixed]
        if not any(fixed) and (not any(held) if len(frames) == 2 else single):
            return trial  # it takes whole sequences, and is given its state back in a trial of its own
    else:
        frames = [(fixed[k] or 1) * _takes_frames(trial, k, has_state[k], fixed, sizes) for k in sides]
    frame = math.lcm(*filter(None, frames))
    whole = {size for size, own in zip(fixed, frames) if size and not own}
    if len(whole) > 1:
        return Obstacle(f"The sides take {' and '.join(map(str, whole))} steps, and no others. Export both alike.")
    if any(size % frame for size in whole):
        return Obstacle(
            f"One side takes {max(fixed)} steps, and the other frames of {frame}. Export a multiple of that."
        )
    if not any(frames):
        return trial
    for k in sides:
        readings = []
        for own in zip(*(one.readings for one in trial.callings)):
            untimed = all(reading.axes.time is None for reading in own)
            readings.append(replace(own[k], last_only=own[k].last_only or (untimed and len(set(frames)) > 1)))
        trial = trial.calling(k, frame=frames[k], readings=tuple(readings))
    note = f"Called frame by frame: {' and '.join(trial.sides[k].label for k in sides if frames[k])}."
    trial = trial.limited(any_frame=frame == 1 and not any(size for size, own in zip(fixed, frames) if own))
    trial = replace(trial, recipe=replace(trial.recipe, frame=frame), notes=(*trial.notes, note))
    # The length of a frame is not the model's to know.
    return trial.unpadded() if trial.recipe.has("lengths") else trial


def _with_hidden_state(trial: ModelTrial, fixed: list[int], sizes: Sizes) -> ModelTrial:
    """Beside a streaming model, code that keeps its state in an attribute does so on purpose."""
    has_state = [bool(one.state) or side.description.holds_state for side, one in zip(trial.sides, trial.callings)]
    sides, notes = list(trial.sides), []
    for k, side in enumerate(sides):
        steps = fixed[k] or sizes[0]
        may_hide_one = any(has_state) and not has_state[k]
        if (
            may_hide_one
            and _holds(trial, k, "again", steps, sizes[1]) is False
            and _holds(trial, k, "plain", steps, sizes[1])
        ):
            sides[k] = side.described_as(holds_state=True)
        if sides[k].description.holds_state:
            notes.append(f"{side.label} keeps its state between calls; it was reset before each case.")
    return replace(trial, sides=tuple(sides), notes=(*trial.notes, *notes))


def _takes_frames(trial: ModelTrial, side: int, has_state: bool, fixed: list[int], sizes: Sizes) -> bool:
    """Whether this side's frames should add up to what the other side makes of the whole sequence."""
    if len(fixed) == 1 or fixed[side] == fixed[1 - side] != 0:
        return False
    if fixed[side] == 1:
        return has_state or sizes[0] > 1
    readings = [reading for calling in trial.callings for reading in calling.readings]
    timed = all(reading.axes.time is not None or reading.last_only for reading in readings)
    if not (trial.callings[side].state and timed) or any(one.description.bidirectional for one in trial.sides):
        return False
    return bool(fixed[1 - side]) or bool(_holds(trial, 1 - side, "prefix", max(sizes[0], 4), sizes[1]))


def _holds(trial: ModelTrial, side: int, experiment: Experiment, steps: int, batch: int) -> bool | None:
    return holds(against_itself(trial, side, experiment).pinned(steps=steps, batch=batch), [Case(MODEL)])


def step_forms(trial: ModelTrial, side: int, method: str = "") -> Stepping:
    """The ways in which code runs a piece at a time with a state of its own. The user may have named the `method`."""
    calling, piece = trial.callings[side], trial.limits.size("steps", 1)
    if calling.frame or "steps" in trial.space.pins or trial.sides[side].description.exported:
        if method not in ("", NO_METHOD):
            raise UsageError(f"--step {method} is for Python code that takes sequences of any length. Drop it.")
        return Stepping()
    case = replace(trial.adapted(trial.space.fit(EXPERIMENTS[0])), steps=2 * piece)
    request = Request("step-forms", replace(calling, frame=piece), trial.recipe.build(case), step=method)
    found = trial.sides[side].run(request).found
    stepping = found if isinstance(found, Stepping) else Stepping()
    if method not in ("", NO_METHOD, *stepping.methods):
        raise unknown("method for --step", method, stepping.methods)
    return stepping


def in_pieces(trial: ModelTrial) -> ModelTrial:
    """With cases that count in the smallest pieces that the models take. No side is called so yet."""
    piece = trial.limits.size("steps", 1)
    others = {name: {"batch": getattr(trial.limits, name).get("batch", 1)} for name in ("smallest", "multiple")}
    largest = {name: size // piece if name == "steps" else size for name, size in trial.limits.largest.items()}
    trial = trial.unpadded().limited(any_frame=piece == 1, largest=largest, **others)
    return replace(trial, recipe=replace(trial.recipe, frame=piece), leading=trial.leading if piece == 1 else ())


def with_state_fed_back(trial: ModelTrial) -> ModelTrial | None:
    """Both sides in chunks, each with its own state fed back, if both can be called so."""
    if "steps" in trial.space.pins or any(calling.frame for calling in trial.callings):
        return None
    chunks = replace(
        in_pieces(trial).forward(),
        name="state fed back",
        leading=(),
        notes=(),
        doubt="",
        is_sequel=True,
        has_controls=False,
    )
    for side, calling in enumerate(trial.callings):
        forms = [] if calling.state else step_forms(trial, side).forms
        if not (calling.state or forms):
            return None
        chunks = chunks.calling(side, frame=chunks.recipe.frame, form=next(iter(forms), None))
    if any(calling.form for calling in chunks.callings):
        for side, calling in enumerate(chunks.callings):
            chunks = chunks.calling(side, readings=calling.readings[:1])
        chunks = chunks.limited(
            any_frame=chunks.limits.any_frame and not any(one.form and one.form.method for one in chunks.callings)
        )
    # Two sides that start from the same state have had their formulas compared in the whole call.
    chunks = chunks.judging(wide=False)
    return None if holds(chunks) is None else chunks
