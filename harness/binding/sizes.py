"""The steps and batch sizes that whole models take, and the cases that hold the user's data."""

from dataclasses import replace

import numpy as np

from ...cases.case import GIVEN, MODEL, Case
from ...cases.errors import UsageError
from ...implementations.programs.program import NotWhole
from ..judging.models.trial import ModelTrial
from .examples import Examples

_VALUES_AT_ONCE = 1_000_000
_ROWS_AT_ONCE = 256


def with_sizes(trial: ModelTrial, examples: Examples, sizes: tuple[int, int]) -> ModelTrial:
    """An axis is pinned if a signature fixes it, or if the original refuses every other size."""
    (steps, batch), arrangement, frame = sizes, examples.arrangement, trial.recipe.frame
    whole = [k for k, calling in enumerate(trial.callings) if not calling.frame]
    fixed_steps = {arrangement.fixed_steps[k] for k in whole} - {0}
    if len(fixed_steps) > 1:
        raise NotWhole(f"The sides take {' and '.join(map(str, fixed_steps))} steps, and no others. Export both alike.")

    def refused(*others: tuple[int, int]) -> bool:
        return all(
            tuple(k for k in range(len(trial.sides)) if not examples.outputs(k, *one)) in excused for one in others
        )

    excused = {*trial.may_refuse} if len(trial.sides) == 2 else {(0,)}
    pins, smallest = {}, {}
    if arrangement.fixed_batch or refused((steps, batch + 1), (steps, 2 * batch + 1)):
        pins["batch"] = batch
    elif refused((steps, 1)):
        smallest["batch"] = 2
    if fixed_steps or (whole and refused((steps + 1, batch), (2 * steps, batch))):
        pins["steps"] = max(fixed_steps, default=steps) // frame
    elif whole and frame == 1:
        smallest["steps"] = next(
            n for n in (*(2**k for k in range(steps.bit_length())), steps) if n == steps or not refused((n, batch))
        )
    for name, size in pins.items():
        if trial.space.pins.get(name, size) != size:
            raise UsageError(
                f"--pin {name}={trial.space.pins[name]} cannot be: a side takes only {size}. Drop the pin."
            )

    largest: dict[str, int] = {}
    for side, calling in zip(trial.sides, trial.callings):
        feed = calling.feeds[0]
        shape = next((spec.shape for spec in side.description.inputs if spec.name == feed.name), None)
        for name, axis in (("steps", feed.axes.time), ("batch", feed.axes.batch)):
            if shape and axis is not None and (limits := side.description.limits.get(str(shape[axis]))):
                smallest[name], largest[name] = (
                    max(limits[0], smallest.get(name, 1)),
                    min(limits[1], largest.get(name, 2**31)),
                )
    example = {"steps": max(steps // frame, 1 if whole else 5), "batch": batch} | pins
    trial = replace(trial.pinned(**pins), example=example, smallest=smallest, largest=largest)
    return replace(trial, leading=_on_data(trial))


def _on_data(trial: ModelTrial) -> tuple[Case, ...]:
    recipe, pins = trial.recipe, trial.space.pins
    if (data := recipe.data.get(recipe.inputs[0].name)) is None:
        return ()
    steps, rows = len(data) // recipe.frame, data.shape[1]
    if len(data) % recipe.frame or (pins.get("steps") == trial.example["steps"] != steps):
        wanted = f"a multiple of {recipe.frame}" if len(data) % recipe.frame else pins["steps"] * recipe.frame
        raise UsageError(
            f"The data for {recipe.inputs[0].name} has {len(data)} steps, and a side takes only {wanted}. Cut it."
        )
    size = pins.get("batch") or int(np.clip(_VALUES_AT_ONCE // data[:, 0].size, 1, _ROWS_AT_ONCE))
    batches = ((start, pins.get("batch") or min(size, rows - start)) for start in range(0, rows, size))
    return tuple(
        Case(MODEL, steps, batch, regime=GIVEN, dtype=trial.space.dtype, seed=start) for start, batch in batches
    )
