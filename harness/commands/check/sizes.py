"""Sizes that an export leaves free, and that tracing has baked in all the same."""

from dataclasses import replace

from ...running.calls import judge
from ...running.models.properties import EXPERIMENTS, against_itself, holds
from ...running.models.trial import ModelTrial

_LONGEST = 128


def free_axes(trial: ModelTrial) -> list[str]:
    """Those that the signature leaves free. Code without one leaves free whatever it does not refuse."""
    calling = trial.callings[0]
    feed = calling.feeds[0]
    shape = next((spec.shape for spec in trial.sides[0].description.inputs if spec.name == feed.name), None)
    own = feed.own(trial.recipe.inputs[0].axes)
    axes = {"steps": None if calling.frame else own.time, "batch": own.batch}
    return [
        name
        for name, axis in axes.items()
        if axis is not None and (isinstance(shape[axis], str) if shape else name not in trial.space.pins)
    ]


def at_any_size(trial: ModelTrial, free: list[str]) -> ModelTrial:
    """The model against itself, with no excuse for refusing a size."""
    pins = {name: size for name, size in trial.space.pins.items() if name not in free}
    own = against_itself(trial, 0, "plain")
    return replace(own.limited(smallest={}, multiple={}), space=replace(own.space, pins=pins), may_refuse=())


def baked_sizes(trial: ModelTrial, free: list[str]) -> dict[str, int]:
    """A model may need some least size, or a multiple of one. That is no fault, and is not found here."""
    own = at_any_size(trial, free)
    batched = [reading.label for reading in own.callings[0].readings if reading.axes.batch is not None]

    def runs(**sizes: int) -> bool:
        outcome = judge(own, own.space.fit(EXPERIMENTS[0], **{**trial.limits.example, **sizes}))
        return not outcome.failures and all(
            outcome.got[name].shape[1] == outcome.case.batch for name in batched if outcome.got
        )

    def shapes(steps: int, batch: int) -> list[tuple[int, ...]]:
        outcome = judge(own, own.space.fit(EXPERIMENTS[0], steps=steps, batch=batch))
        return [array.shape for array in outcome.got.values()]

    baked = {}
    for name in free:
        size = trial.limits.example[name]
        if not any(runs(**{name: other}) for other in (size + 1, 2 * size, 2 * size + 1)):
            baked[name] = size
    if "steps" in free and "steps" not in baked and trial.sides[0].description.exported:
        # An unrolled loop fails on fewer steps than it was traced with, and never reads any more.
        least = next((steps for steps in range(1, _LONGEST + 1) if runs(steps=steps)), 1)
        longer = against_itself(own, 0, "other-ending").pinned(steps=2 * least, batch=trial.limits.example["batch"])
        if least > 1 and holds(longer) and holds(longer.pinned(steps=least)) is False:
            baked["steps"] = least
        # A reshape to (-1, steps, …) takes a sequence of twice that length for two sequences.
        least = next((steps for steps in range(1, _LONGEST + 1) if shapes(steps, 1)), 1) if "batch" in free else 1
        if least > 1 and not shapes(least + 1, 1) and shapes(least, 1) != shapes(2 * least, 1) == shapes(least, 2):
            baked["steps"] = least
    return baked
