"""Whole sequences as the data of a model that takes one step in each call, and is given its state back."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...cases.errors import UsageError
from ...cases.models.inputs import BATCH, STEPS
from ...implementations.programs.calling import Feed
from ..opening.side import Side
from .arrangement import Arrangement
from .data import Sample
from .domains import domain_of
from .example import Given
from .probe import Obstacle
from .views import declared_for


def has_an_axis_of_calls(sample: Sample, sides: Sequence[Side]) -> bool:
    """Tell whether the data has one axis more than A takes, and A has a further input that may be its state."""
    declared = declared_for(sample.view.main, [sides[0].description])
    if declared is None or len(sides[0].description.inputs) < 2:
        return False
    return sample.arrays[sample.view.main].ndim == len(declared[1].shape or ()) + 1 > 2


def on_sequences(
    arrange: Callable[[Given], Arrangement | Obstacle], given: Given, name: str, layout: str | None
) -> Arrangement | Obstacle | None:
    """Bind the models on the first step of the data, and then give them all of it. Nothing if they have no state."""
    sequences, time = given.arrays[name], 0 if layout == "time-major" else 1
    try:
        found = arrange(replace(given, arrays=given.arrays | {name: sequences.take(0, time)}))
    except UsageError:
        return None  # the data is then refused in the shape that it has
    if isinstance(found, Obstacle):
        return found
    main, *others = found.recipe.inputs
    if found.slots[0].source != name or main.shape[:2] != (BATCH, STEPS) or len(main.shape) != sequences.ndim:
        return None
    callings = found.callings
    if time == 0:
        main = replace(main, shape=(STEPS, BATCH, *main.shape[2:]))
        callings = tuple(replace(one, feeds=(_time_major(one.feeds[0]), *one.feeds[1:])) for one in callings)
    main = replace(main, domain=replace(domain_of(sequences, main), bounds=main.domain.bounds))
    data = found.recipe.data | {main.name: sequences.astype(found.recipe.data[main.name].dtype)}
    return replace(found, recipe=replace(found.recipe, inputs=(main, *others), data=data), callings=callings)


def _time_major(feed: Feed) -> Feed:
    exchanged = {0: 1, 1: 0}
    return replace(feed, order=tuple(exchanged.get(axis, axis) for axis in feed.order or ()))
