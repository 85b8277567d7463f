"""From the sides to their arrangement. The data may be read in several ways, and A's calls choose among them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from ...cases.errors import UsageError
from ...implementations.data.names import meaning_of
from ...implementations.data.parts import Data, some
from ...implementations.data.reading import open_data
from ..opening.side import Side
from ..settings import Settings
from .arrangement import Arrangement, arrange
from .data import Sample, samples
from .domains import domain_of
from .example import Given, find_example
from .first_look import take_a_first_look
from .frames import Framing, framing_of, has_state
from .optional_state import are_the_same, unfed_states, zero_states
from .probe import Obstacle
from .rows import DataRows
from .told import Told
from .views import declared_for, misfit, shown

_SAMPLE_STEPS = 4096


def arranged(sides: Sequence[Side], given: Given, layout: str | None) -> Arrangement | Obstacle:
    example = find_example(sides, given)
    if isinstance(example, Obstacle):
        return example
    take_a_first_look(sides, example, given)
    # A's first call has shown whose arrays it takes, and what types its operators use.
    sides = [sides[0].described_again(given.entry_points[0]), *sides[1:]]
    return arrange(sides, example, given, layout)


def on_the_data(
    sides: Sequence[Side], settings: Settings, told: Told, entry_points: tuple[str, ...]
) -> tuple[Arrangement | Obstacle, Sample]:
    """The arrangement with all the user's data. A long recording is bound on its beginning, and read in pieces."""
    data = open_data(settings.data)
    framing = framing_of(data, [side.description for side in sides], settings.hop, settings.frame, settings.layout)
    if framing is None:
        return _as_it_fits(sides, data, settings.layout, Given({}, data.structure, told, entry_points))
    given = Given({}, data.structure, told, entry_points, framing.by_calls)
    framing, found, sample = _on_the_beginning(sides, framing, None if framing.by_calls else settings.layout, given)
    if isinstance(found, Obstacle):
        return found, sample
    recipe, main = found.recipe, found.recipe.inputs[0]
    if main.axes.time is None or recipe.data[main.name].shape[main.axes.time] not in (1, framing.first.shape[0]):
        raise UsageError(f"{sides[0].label} takes one step, and nothing shows how to feed it more. Add --hop 1.")
    sample = framing.in_pieces(sample, main, main.axes.rest(recipe.data[main.name].shape))
    first_steps = sample.part.arrays[framing.main].read(slice(_SAMPLE_STEPS), main.axes.time)
    recipe = replace(recipe, data=recipe.data | {main.name: first_steps}, context=framing.context)
    inputs = (
        (replace(main, domain=domain_of(first_steps, main)), *recipe.inputs[1:]) if main.is_drawn else recipe.inputs
    )
    return _with_all_rows(replace(found, recipe=replace(recipe, inputs=inputs)), sample), sample


def _on_the_beginning(
    sides: Sequence[Side], framing: Framing, layout: str | None, given: Given
) -> tuple[Framing, Arrangement | Obstacle, Sample]:
    """If A's state is optional, the framing that is returned has a first state among its data."""
    found, sample = _as_it_fits(sides, framing.beginning, layout, given)
    if isinstance(found, Obstacle) or not framing.by_calls:
        return framing, found, sample
    arguments, outputs = unfed_states(found), found.outputs(0, 1, 1)
    if not arguments:
        return framing, found, sample
    for zeros in zero_states(arguments, outputs):
        with contextlib.suppress(UsageError):
            with_zeros = framing.with_arrays(zeros)
            other, sample = _as_it_fits(sides, with_zeros.beginning, layout, given)
            if isinstance(other, Obstacle):
                return with_zeros, other, sample
            if not unfed_states(other) and are_the_same(outputs, other.outputs(0, 1, 1)):
                return with_zeros, other, sample
    raise UsageError(
        f"{sides[0].label} takes {arguments[0]}, which has to be fed back from frame to frame. Zeros in the shape of "
        f"what it returns do not start it as its default does. Give the first {arguments[0]} in --data F.npz."
    )


def _as_it_fits(
    sides: Sequence[Side], data: Data, layout: str | None, given: Given
) -> tuple[Arrangement | Obstacle, Sample]:
    """The first way in which A runs, and in which an axis that was added as the batch is its batch."""
    ran: list[tuple[Arrangement, Sample]] = []
    refusals = []
    for sample in samples(data, [side.description for side in sides], layout):
        if ran and sample.data is not ran[0][1].data:
            break
        of_sample = replace(given, arrays=sample.arrays, structure=sample.data.structure)
        try:
            found = arranged(sides, of_sample, layout)
        except UsageError as refusal:
            refusals.append(_worded(refusal, sample, sides))
            continue
        if isinstance(found, Obstacle):
            return found, sample
        if _has_its_batch(found, sample):
            return _with_all_rows(found, sample), sample
        main = sample.data.arrays[sample.view.main]
        if main.one_sequence and len(main.shape) > 1:
            refusals.append(misfit(sample.data, sample.view.main, f"{sides[0].label} takes no such channels"))
        else:
            ran.append((found, sample))
    if not ran:
        raise refusals[0]
    return _with_all_rows(*ran[0]), ran[0][1]


def _has_its_batch(arrangement: Arrangement, sample: Sample) -> bool:
    view, layout = sample.view, arrangement.layout
    if view.batch is not None:
        return layout.batch == view.batch
    return layout.batch not in view.added and layout.time not in view.added


def _with_all_rows(arrangement: Arrangement, sample: Sample) -> Arrangement:
    pairs = zip(arrangement.slots, arrangement.recipe.inputs)
    inputs = {slot.source: one for slot, one in pairs if slot.source in sample.arrays}
    if not inputs:
        raise UsageError(f"{sample.data.name} has no array for {arrangement.slots[0].name}. Give it that name.")
    return replace(arrangement, recipe=replace(arrangement.recipe, rows=DataRows(sample, inputs)))


def _worded(refusal: UsageError, sample: Sample, sides: Sequence[Side]) -> UsageError:
    """In the file's own shapes, which the sample may not have."""
    name, data = sample.view.main, sample.data
    stored, shape = sample.part.arrays[name], sample.arrays[name].shape
    if meaning_of(name) == "labels":
        return refusal
    if stored.rate and len(stored.shape) == 1 and has_state(sides[0].description):
        return UsageError(
            f"{sides[0].label} does not take all {stored.size:,} samples of {sample.part.name} at once. "
            "If it takes one frame at a time, add --hop with the new samples in each, and --frame with all of them. "
            "For Silero that is --hop 512 --frame 576."
        )
    declared = declared_for(name, [side.description for side in sides])
    if declared and (data.arguments or shape != stored.shape):
        side, spec = sides[declared[0]], declared[1]
        wanted = spec.shape or ()
        fixed = [
            (size, own)
            for size, own in zip(wanted[2:] or wanted[-1:], shape[2:] or shape[-1:])
            if isinstance(size, int)
        ]
        if len(side.description.inputs) == 1 and (len(shape) != len(wanted) or any(a != b for a, b in fixed)):
            return misfit(data, name, f"{side.label} takes {spec.name} as {shown(spec)}")
    if fault := _out_of_range(sample, sides[0].description.tables):
        return UsageError(fault)
    if shape == stored.shape and not stored.remark:
        return refusal
    what = f" ({stored.remark})" if stored.remark else ""
    return UsageError(f"{name} in {sample.part.name} has shape {stored.shape}{what}. {refusal}")


def _out_of_range(sample: Sample, tables: Sequence[int]) -> str:
    """The usual reasons for which A rejects data of the right shape."""
    name, where = sample.view.main, sample.part.name
    main = sample.arrays[name]
    if tables and main.dtype.kind in "iu" and main.max() >= max(tables):
        return f"{name} in {where} holds the id {main.max()}, and the model's table has {max(tables)} rows. Check it."
    for other, lengths in sample.arrays.items():
        if meaning_of(other) == "lengths" and main.ndim > 1 and lengths.shape in (main.shape[:1], main.shape[1:2]):
            steps = main.shape[1] if len(lengths) == len(main) else len(main)
            if (wrong := lengths[(lengths < 1) | (lengths > steps)]).size:
                return f"{other} in {where} holds {wrong[0]}. Lengths run from 1 to {steps} (the steps)."
    return ""


def notes_on(sample: Sample, unused: list[str]) -> list[str]:
    notes, view = list(sample.data.notes), sample.view
    if view.added or view.transposed:
        shapes = sample.part.arrays[view.main].shape, view.of(sample.part, view.main).shape
        notes.append(f"{view.main} in {sample.part.name} has shape {shapes[0]}, and was run as {shapes[1]}.")
    if others := [name for name in unused if meaning_of(name) != "labels"]:
        notes.append(f"Not an input, so ignored in the data: {some(others)}.")
    return notes
