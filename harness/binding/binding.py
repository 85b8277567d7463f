"""From whole models to the trial that calls them as their users do."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cases.case import MODEL
from ...cases.errors import Unavailable, UsageError
from ...cases.models.inputs import BATCH, STEPS, Axes
from ...cases.space import Space, Support
from ...implementations.data.trees import Structure
from ...implementations.programs.calling import Feed
from ...implementations.programs.precision import HALF_TYPES
from ...implementations.programs.precision import STEPS as ROUNDOFFS
from ...reports.result import Link
from ..opening.side import Side
from ..running.models.properties import PADDED, against_itself, holds, is_told_lengths
from ..running.models.trial import ModelTrial
from ..settings import Settings
from .abilities import with_every_id, with_gradients_and_float64, with_scales
from .arrangement import Arrangement
from .cost import with_cost
from .data import Sample
from .example import Given
from .far import with_far_cases
from .first_call import Sizes, sizes_for_all, sizes_for_trials
from .fitting import arranged, notes_on, on_the_data
from .limits import with_limits
from .links import guesses_of, links_of, order_notes
from .probe import Obstacle
from .readings import States, doubt_of, in_order, names_of, outputs_of, paired, states_of, with_readings
from .rows import DataRows
from .streaming import with_streaming
from .told import Told, check_names, read_told

_MOST_PERMUTED = 4  # inputs that only their order pairs


@dataclass(frozen=True)
class Binding:
    trial: ModelTrial  # for one model, it has only that side
    links: list[Link]
    arrangement: Arrangement
    told: Told
    unused: list[str]  # the data's arrays that are no inputs
    sample: Sample | None = None

    @property
    def rows(self) -> DataRows | None:
        rows = self.trial.recipe.rows
        return rows if isinstance(rows, DataRows) else None

    @property
    def sources(self) -> dict[str, str]:
        """For each input that the data fills, the name of its array."""
        return {slot.name: slot.source for slot in self.arrangement.slots if slot.source}


def bind(sides: Sequence[Side], settings: Settings, entry_points: tuple[str, ...] = ("", "")) -> Binding | Obstacle:
    told, sample = read_told(settings, sides), None
    if settings.data is None:
        given = Given({}, Structure(), told, entry_points)
        arrangement = arranged(sides, given, settings.layout)
    else:
        arrangement, sample = on_the_data(sides, settings, told, entry_points)
    if isinstance(arrangement, Obstacle):
        return arrangement
    if BATCH in settings.pins and not arrangement.fixed_batch:
        arrangement = replace(
            arrangement, fixed=tuple(own | {BATCH: settings.pins[BATCH]} for own in arrangement.fixed)
        )
    binding = _bound(arrangement, told, settings, sizes_for_all(arrangement))
    if isinstance(binding, Obstacle):
        return binding
    binding = _with_inputs_in_the_right_order(binding, settings)
    trial = with_cost(binding.trial)
    if len(sides) == 2:
        trial = with_every_id(with_gradients_and_float64(trial))
        trial = replace(trial, guesses=guesses_of(binding.arrangement))
        if not settings.only_data:
            trial = with_far_cases(trial)
    if sample is None:
        return replace(binding, trial=trial)
    used = [name for name in binding.sources.values() if name in sample.data.arrays]
    unused = [name for name in sample.data.arrays if name not in used]
    trial = replace(trial, notes=(*trial.notes, *notes_on(sample, unused)))
    return replace(binding, trial=trial, unused=unused, sample=sample)


def _bound(arrangement: Arrangement, told: Told, settings: Settings, example: Sizes) -> Binding | Obstacle:
    sizes = sizes_for_trials(arrangement, example)
    every = range(len(arrangement.sides))
    check_names(told, arrangement.sides, [names_of(arrangement, side, sizes) for side in every])
    states = states_of(arrangement, sizes, told)
    with_state = _with_state(arrangement, states)
    if isinstance(with_state, Obstacle):
        return with_state
    arrangement = _with_positive_values(with_state, sizes)
    outputs = [outputs_of(arrangement, side, sizes) for side in every]
    pairing = paired(arrangement, outputs, states, told)
    if not pairing.pairs:
        return Obstacle(f"No output could be paired: {doubt_of(arrangement, pairing)}.")
    callings = with_readings(arrangement, outputs, pairing, states)
    dtypes = [
        {feed.dtype for feed in one.feeds} | {own.values.dtype.name for own in outputs[k] if own.values.size}
        for k, one in enumerate(callings)
    ]
    sides = tuple(
        _as_it_ran(side, one.variant.entry_point, own) for side, one, own in zip(arrangement.sides, callings, dtypes)
    )
    is_double = all("float64" in {one.values.dtype.name for one in own} for own in outputs) and not any(
        "float32" in own for own in dtypes
    )
    main = arrangement.recipe.inputs[0]
    support = Support(
        stacked=False,
        bidirectional=False,
        gradients=False,
        lengths=STEPS in main.shape and main.domain.zeros,
        any_shape=not any(side.description.compiles for side in sides),
    )
    notes = [*arrangement.notes, *(f"{side.label} {note}." for side in sides for note in side.description.notes)]
    trial = ModelTrial(
        "whole model",
        Space(MODEL, "float64" if is_double else "float32", support, settings.pins),
        sides,
        recipe=arrangement.recipe,
        callings=tuple(callings),
        doubt=doubt_of(arrangement, pairing),
        notes=(*notes, *order_notes(arrangement, pairing)),
    )
    streaming = with_streaming(_in_the_coarser_type(trial), arrangement, example)
    if isinstance(streaming, Obstacle):
        return streaming
    trial = with_scales(with_limits(streaming, arrangement, example, sizes))
    if len(sides) == 2 and not any(calling.frame for calling in trial.callings):
        axes, misordered, notes = in_order(arrangement, pairing)
        readings = tuple(replace(reading, axes=own) for reading, own in zip(trial.callings[1].readings, axes))
        trial = replace(
            trial.calling(1, readings=readings).judging(misordered=misordered), notes=(*trial.notes, *notes)
        )
    trial = _with_padding(trial)
    return Binding(trial, links_of(trial, arrangement, pairing), arrangement, told, [])


def _as_it_ran(side: Side, entry_point: str, dtypes: set[str]) -> Side:
    side = side.described_again(entry_point)
    halves = [dtype for dtype in HALF_TYPES if dtype in dtypes]
    return side.described_as(precision=halves[-1]) if halves and not side.description.precision else side


def _with_state(arrangement: Arrangement, states: States) -> Arrangement | Obstacle:
    """An input that only B has must be understood: a state starts from zeros, as A's does inside."""
    inputs, data, notes = [], dict(arrangement.recipe.data), []
    for slot, one in zip(arrangement.slots, arrangement.recipe.inputs):
        is_fed_back = any(spec and spec.name in own for spec, own in zip(slot.specs, states))
        owner = arrangement.sides[0 if slot.specs[0] else 1].label
        is_one_sided = None in slot.specs and one.role not in ("lengths", "mask", "constant")
        if is_fed_back or one.role == "state" or (is_one_sided and slot.named_as_state):
            one = replace(
                one, role="state", starts_at_zero=one.starts_at_zero or not slot.specs[0] or slot.data is None
            )
            if not slot.specs[0]:
                data.pop(one.name, None)
            if is_one_sided and not is_fed_back:
                notes.append(f"Only {owner} takes {slot.present[0].name}, and returns nothing that fits it.")
        elif is_one_sided and not slot.specs[0] and slot.data is None:
            return Obstacle(
                f"Only {owner} has the input {slot.present[0].name}. Pair it with --bind A_NAME=B_NAME, "
                "or feed it back with --state OUTPUT=INPUT."
            )
        elif is_one_sided:
            notes.append(f"Only {owner} takes {slot.present[0].name}.")
        inputs.append(one)
    recipe = replace(arrangement.recipe, inputs=tuple(inputs), data=data)
    return replace(arrangement, recipe=recipe, notes=(*arrangement.notes, *notes))


def _with_positive_values(arrangement: Arrangement, sizes: Sizes) -> Arrangement:
    """A may take magnitudes, and their logarithm."""

    def has_nan(one: Arrangement) -> bool:
        outputs = one.outputs(0, *sizes)
        return not outputs or any(np.isnan(array).any() for array in outputs.values())

    if arrangement.recipe.data or not has_nan(arrangement):
        return arrangement
    inputs = tuple(replace(one, domain=replace(one.domain, sign=1)) for one in arrangement.recipe.inputs)
    note = f"{arrangement.sides[0].label} returns NaN for negative inputs, so it was given none."
    positive = replace(arrangement, recipe=replace(arrangement.recipe, inputs=inputs), notes=(*arrangement.notes, note))
    return arrangement if has_nan(positive) else positive


def _in_the_coarser_type(trial: ModelTrial) -> ModelTrial:
    precisions = [side.description.precision for side in trial.sides]
    if len(precisions) == 1 or not all(precisions):
        return trial
    coarser = max(precisions, key=ROUNDOFFS.__getitem__)
    note = f"Neither side is in float32, so both were judged as {coarser}."
    return replace(trial.judging(precision=coarser), notes=(*trial.notes, note))


def _with_padding(trial: ModelTrial) -> ModelTrial:
    """A side that is not told the lengths can only know padding by its values."""
    told = [is_told_lengths(trial, side) for side in range(len(trial.sides))]
    calibrated = any(side.description.calibrated for side in trial.sides)
    trial = trial.limited(garbage=all(told), holes=len(set(told)) == 1, usual_values=calibrated)
    if all(told) and trial.recipe.has("mask") and not trial.recipe.has("lengths"):
        support = replace(trial.space.support, padded=("right", "left"))
        trial = replace(trial, space=replace(trial.space, support=support))
    for side in (side for side, is_told in enumerate(told) if is_told and trial.space.support.lengths):
        may_insist = side == 0 or not trial.sides[side].description.exported
        if may_insist and holds(against_itself(trial, side, "plain"), PADDED) is None:
            # As torch's packing wants by default.
            return replace(trial, recipe=replace(trial.recipe, sorted_lengths=True))
    return trial


def _with_inputs_in_the_right_order(binding: Binding, settings: Settings) -> Binding:
    """Where a side's order means nothing and no name tells, it is the pairing of inputs on which the two agree."""
    arrangement = binding.arrangement
    if all(side.description.ordered for side in arrangement.sides):
        return binding
    inputs = arrangement.recipe.inputs
    loose = [k for k, slot in enumerate(arrangement.slots) if slot.by_order]
    if not 1 < len(loose) <= _MOST_PERMUTED or holds(binding.trial) is not False:
        return binding
    feeds = {feed.source: feed for feed in arrangement.callings[1].feeds}
    for order in itertools.islice(itertools.permutations(loose), 1, None):
        if any(
            (inputs[k].shape, feeds[inputs[k].name].dtype) != (inputs[j].shape, feeds[inputs[j].name].dtype)
            for k, j in zip(loose, order)
        ):
            continue
        slots, moved = list(arrangement.slots), dict(feeds)
        for k, j in zip(loose, order):
            slots[k] = replace(slots[k], specs=(slots[k].specs[0], arrangement.slots[j].specs[1]))
            moved[inputs[k].name] = replace(feeds[inputs[j].name], source=inputs[k].name)
        callings = arrangement.callings[0], replace(arrangement.callings[1], feeds=tuple(moved.values()))
        other = rebound(binding, replace(arrangement, slots=slots, callings=callings), settings)
        if other and holds(replace(other.trial, judged=replace(other.trial.judged, precision=_coarsest(other.trial)))):
            return other
    return binding


def _coarsest(trial: ModelTrial) -> str:
    return max((side.description.precision or "float16" for side in trial.sides), key=ROUNDOFFS.__getitem__)


def rebound(binding: Binding, arrangement: Arrangement, settings: Settings) -> Binding | None:
    """The same models, called otherwise; nothing if they do not run so."""
    try:
        other = _bound(arrangement, binding.told, settings, sizes_for_all(arrangement, search=False))
    except (Unavailable, UsageError):
        return None
    return None if isinstance(other, Obstacle) else other


def transposed(binding: Binding, settings: Settings) -> list[ModelTrial]:
    """The same models, with the steps and the batch exchanged for one of them."""
    arrangement, found = binding.arrangement, []
    inputs = {one.name: one for one in arrangement.recipe.inputs}
    for side in (1, 0) if None not in (arrangement.layout.time, arrangement.layout.batch) else ():
        feeds = [
            _exchanged(feed, inputs[feed.source].axes, len(inputs[feed.source].shape))
            for feed in arrangement.callings[side].feeds
        ]
        callings, fixed = list(arrangement.callings), list(arrangement.fixed)
        callings[side] = replace(callings[side], feeds=tuple(feeds))
        fixed[side] = {{STEPS: BATCH, BATCH: STEPS}.get(group, group): size for group, size in fixed[side].items()}
        if other := rebound(binding, replace(arrangement, callings=tuple(callings), fixed=tuple(fixed)), settings):
            found.append(other.trial)
    return found


def _exchanged(feed: Feed, axes: Axes, rank: int) -> Feed:
    if axes.time is None or axes.batch is None:
        return feed
    other = {axes.time: axes.batch, axes.batch: axes.time}
    return replace(feed, order=tuple(other.get(axis, axis) for axis in feed.order or range(rank)))
