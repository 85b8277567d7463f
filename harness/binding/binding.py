"""From whole models to the trial that calls them as their users do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cases.case import MODEL
from ...cases.errors import Unavailable, UsageError, unknown
from ...cases.models import Axes
from ...cases.problem import Outputs
from ...cases.space import Space, Support
from ...implementations.programs.calling import Calling, Reading, Request
from ...implementations.programs.program import STEPS, NotWhole
from ...reports.result import Link
from ..judging.models.properties import EXPERIMENTS, PADDED, against_itself, holds, is_told_lengths
from ..judging.models.trial import ModelTrial
from ..settings import Settings
from ..sides.side import Side
from .arrangement import arrange, main_first, told_layout
from .examples import Examples, find_layout
from .outputs import Output, find_state, pair_outputs
from .sizes import with_sizes
from .slots import Slot, key, pair_inputs, read_data, with_data
from .streaming import with_streaming


@dataclass(frozen=True)
class Binding:
    trial: ModelTrial  # for one model, it has only that side
    links: list[Link]
    layout: Axes
    layout_told: bool
    sources: dict[str, str]  # for each input that the data fills, the name of its array
    unused: list[str]  # the data's other arrays


def bind(sides: Sequence[Side], settings: Settings) -> Binding:
    """Raises `NotWhole` where something cannot be told, with the option that would tell it."""
    slots = pair_inputs([side.description for side in sides], settings.pairs("bind"))
    slots, ignored = with_data(slots, {} if settings.data is None else read_data(settings.data))
    slots = main_first(slots, sides)
    if settings.data is not None and slots[0].data is None:
        raise UsageError(f"The data has no array for {slots[0].name}. Give it that name, or put it first.")
    told = told_layout(slots[0], settings.layout)
    layout = find_layout(slots, sides, told)
    trial, links = _bound(slots, sides, layout, None, settings)

    def transposed() -> list[ModelTrial]:
        found = []
        for side in (1, 0) if layout.batch is not None else ():
            try:
                found.append(_bound(slots, sides, layout, side, settings)[0])
            except (NotWhole, UsageError, Unavailable):
                continue
        return found

    notes = (*trial.notes, *([f"Not an input, so ignored in the data: {', '.join(ignored)}."] if ignored else []))
    sources = {slot.name: slot.source for slot in slots if slot.source}
    trial = replace(trial, transposed=transposed, notes=notes)
    return Binding(trial, links, layout, told is not None, sources, ignored)


def _bound(
    slots: list[Slot], sides: Sequence[Side], layout: Axes, swap: int | None, settings: Settings
) -> tuple[ModelTrial, list[Link]]:
    batch = settings.pins.get("batch", 0)
    examples = Examples(sides, arrange(slots, sides, layout, (), swap, batch))
    sizes = examples.sizes_for_all() if swap is None else _quickly(examples)
    returned = [examples.outputs(k, *sizes) for k in range(len(sides))]
    state = [_state(examples, k, sizes, returned[k], settings) for k in range(len(sides))]
    _check_names(sides, returned, settings, state)
    states, notes = _state_slots(slots, examples, state)
    arrangement = arrange(slots, sides, layout, states, swap, batch)
    if not arrangement.recipe.data and not all(np.isfinite(array).all() for array in returned[0].values()):
        # It may take magnitudes, and their logarithm.
        positive = tuple(replace(one, signed=False) for one in arrangement.recipe.inputs)
        arrangement = replace(arrangement, recipe=replace(arrangement.recipe, inputs=positive))
        notes.append(f"{sides[0].label} returns NaN for negative inputs, so it was given none.")
    examples = Examples(sides, arrangement)

    axes = [examples.output_axes(k, *sizes) for k in range(len(sides))]
    outputs = [[Output(name, axes[k][name], a.shape) for name, a in returned[k].items()] for k in range(len(sides))]
    pairs, doubt = _pairs(slots, sides, outputs, state, settings, notes)
    callings = tuple(
        Calling(
            feeds,
            tuple(Reading(pair[k].name, pair[0].name, pair[k].axes) for pair in pairs),
            tuple((out, given) for given, out in state[k].items()),
        )
        for k, feeds in enumerate(arrangement.feeds)
    )
    dtypes = [
        [feed.dtype for feed in c.feeds] + [returned[k][r.name].dtype.name for r in c.readings]
        for k, c in enumerate(callings)
    ]
    precisions = tuple(
        side.description.precision or ("float16" if "float16" in own else "") for side, own in zip(sides, dtypes)
    )
    dtype = "float64" if all("float32" not in own and "float64" in own for own in dtypes) else "float32"
    notes += [f"{side.label} {note}." for side in sides for note in side.description.notes]
    trial = ModelTrial(
        "whole model",
        Space(MODEL, dtype, Support(stacked=False, bidirectional=False, gradients=False), settings.pins),
        tuple(sides),
        recipe=arrangement.recipe,
        callings=callings,
        precisions=precisions,
        holds_state=tuple(side.description.holds_state for side in sides),
        may_refuse=((0, 1), (0,)) if sides[0].description.inputs[0].shape is None else ((0, 1),),
        doubt=doubt,
        notes=(*arrangement.notes, *notes),
    )
    if len(sides) == 2 and all(precisions):
        coarser = max(precisions, key=STEPS.__getitem__)
        trial = replace(
            trial,
            precision=coarser,
            notes=(*trial.notes, f"Neither side is in float32, so both were judged as {coarser}."),
        )
    trial = _with_padding(with_sizes(with_streaming(trial, examples, sizes), examples, sizes))
    if len(sides) == 2 and not any(calling.frame for calling in trial.callings):
        trial = _with_gradients(_in_order(trial, pairs, examples))
    return trial, _links(trial, slots, pairs)


def _quickly(examples: Examples) -> tuple[int, int]:
    for sizes in examples.likely_sizes():
        if all(examples.outputs(side, *sizes) for side in range(len(examples.sides))):
            return sizes[0], examples.arrangement.fixed_batch or sizes[1]
    raise NotWhole


def _state(
    examples: Examples, side: int, sizes: tuple[int, int], outputs: Outputs, settings: Settings
) -> dict[str, str]:
    """One input is always data: a denoiser's output fits that too."""
    problem, arrangement = examples.problem(side, *sizes), examples.arrangement
    inputs, told = {one.name: one for one in problem.inputs}, [given for _, given in settings.pairs("state")]
    candidates = {
        feed.name: feed.axes.from_front(problem.values[feed.source])
        for feed in arrangement.feeds[side][1:]
        if feed.name in told or inputs[feed.source].role in ("values", "constant")
        if feed.name in told or feed.axes.time is None or arrangement.fixed_steps[side]
    }
    return find_state(candidates, outputs, settings.pairs("state"))


def _check_names(
    sides: Sequence[Side], returned: list[Outputs], settings: Settings, state: list[dict[str, str]]
) -> None:
    names = [[*(spec.name for spec in side.description.inputs), *outputs] for side, outputs in zip(sides, returned)]
    for pair in settings.pairs("bind"):
        for side, name, known in zip(sides, pair, names):
            if name not in known:
                raise UsageError(f"--bind {'='.join(pair)}: {unknown(f'name in {side.label}', name, known)}")
    for out, given in settings.pairs("state"):
        if not any(own.get(given) == out for own in state):
            listed = "; ".join(f"{side.label} has {', '.join(known)}" for side, known in zip(sides, names))
            raise UsageError(f"--state {out}={given} is no output and further input of one side: {listed}.")


def _state_slots(slots: list[Slot], examples: Examples, state: list[dict[str, str]]) -> tuple[list[str], list[str]]:
    """The inputs that start from zeros, and notes. Any other that only one side has must be understood."""
    names, notes = [], []
    for slot, one in zip(slots, examples.arrangement.recipe.inputs):
        owners = [side.label for side, spec in zip(examples.sides, slot.specs) if spec]
        if any(spec and spec.name in own for spec, own in zip(slot.specs, state)):
            names.append(slot.name)
        elif None not in slot.specs or one.role in ("lengths", "mask", "constant"):
            continue
        elif slot.named_as_state:
            names.append(slot.name)
            notes.append(
                f"Only {owners[0]} takes {slot.present[0].name}, and returns nothing that fits it. It was zeros."
            )
        else:
            raise NotWhole(
                f"Only {owners[0]} has the input {slot.present[0].name}. Pair it with --bind A_NAME=B_NAME, "
                "or feed it back with --state OUTPUT=INPUT."
            )
    return names, notes


def _pairs(
    slots: list[Slot],
    sides: Sequence[Side],
    outputs: list[list[Output]],
    state: list[dict[str, str]],
    settings: Settings,
    notes: list[str],
) -> tuple[Sequence[tuple[Output, ...]], str]:
    """The outputs that are compared, and a doubt if each side has some that the other lacks."""
    left = [[one for one in own if one.name not in fed.values()] or list(own) for own, fed in zip(outputs, state)]
    if len(sides) == 1:
        return [(one,) for one in left[0]], ""
    pairs = pair_outputs(left, settings.pairs("bind"))
    if not pairs:
        shapes = [", ".join(f"{one.name} {one.shape}" for one in own) for own in left]
        if not all(side.description.weight_bytes or side.description.outputs for side in sides):
            raise NotWhole(f"{sides[0].label} returns {shapes[0]}, and {sides[1].label} {shapes[1]}. Return the same.")
        pairs = [(left[0].pop(0), left[1].pop(0))]
    for slot in slots:
        # Under other names, two states may well be laid out differently.
        fed = [own.get(spec.name) if spec else None for spec, own in zip(slot.specs, state)]
        same_name = len({key(spec.name) for spec in slot.present}) == 1
        if all(fed) and (same_name or not slot.named_as_state) and fed[0] not in [a.name for a, _ in pairs]:
            a, b = (next(one for one in own if one.name == name) for own, name in zip(outputs, fed))
            pairs.append((a, b))
    notes += [
        f"Not compared, since only {side.label} returns it: {', '.join(one.name for one in own)}."
        for side, own in zip(sides, left)
        if own
    ]
    return pairs, "each side has an output that the other lacks (see --bind)" if all(left) else ""


def _in_order(trial: ModelTrial, pairs: Sequence[tuple[Output, ...]], examples: Examples) -> ModelTrial:
    """Axes in another order are a fault, unless the inputs have them so too, or fixed sizes leave no choice."""
    arrangement, misordered, notes = examples.arrangement, {}, []
    readings = list(trial.callings[1].readings)
    for k, (a, b) in enumerate(pairs):
        fixed = arrangement.fixed_batch and any(arrangement.fixed_steps)
        if a.shape == b.shape and not arrangement.permuted() and (fixed or set(a.order) != set(b.order)):
            readings[k] = replace(readings[k], axes=a.axes)
        elif a.order != b.order and set(a.order) == set(b.order) and not arrangement.permuted():
            words = f"as [{', '.join(b.order)}], not [{', '.join(a.order)}]"
            if fixed:
                notes.append(f"{trial.sides[1].label} returns {b.name} {words}, as its fixed sizes say.")
            else:
                misordered[a.name] = words
    callings = trial.callings[0], replace(trial.callings[1], readings=tuple(readings))
    return replace(trial, callings=callings, misordered=misordered, notes=(*trial.notes, *notes))


def _with_padding(trial: ModelTrial) -> ModelTrial:
    """A side that is not told the lengths can only know padding by its zeros."""
    told = [is_told_lengths(trial, side) for side in range(len(trial.sides))]
    trial = replace(trial, garbage=all(told), holes=len(set(told)) == 1)
    if any(told) and trial.space.support.lengths and holds(against_itself(trial, 0, "plain"), PADDED) is None:
        # As torch's packing wants by default.
        return replace(trial, recipe=replace(trial.recipe, sorted_lengths=True))
    return trial


def _with_gradients(trial: ModelTrial) -> ModelTrial:
    if not all(side.description.has_gradients for side in trial.sides) or trial.precision:
        return trial
    problem = trial.recipe.build(trial.space.fit(EXPERIMENTS[0], **trial.example))
    replies = [side.run(Request("run", problem, calling, True)) for side, calling in zip(trial.sides, trial.callings)]
    return replace(trial, gradients=all(any(name.startswith("d_") for name in reply.outputs) for reply in replies))


def _shape(axes: Axes, rest: Sequence[int]) -> list[int | str]:
    shape: list[int | str] = list(rest)
    places = {axes.time: "steps", axes.batch: "batch"}
    for axis in sorted(axis for axis in places if axis is not None):
        shape.insert(axis, places[axis])
    return shape


def _links(trial: ModelTrial, slots: list[Slot], pairs: Sequence[tuple[Output, ...]]) -> list[Link]:
    links = []
    for slot, one in zip(slots, trial.recipe.inputs):
        names = [spec.name if spec else "" for spec in slot.specs]
        for k, calling in enumerate(trial.callings):
            names[k] = next((f"{out} → {given}" for out, given in calling.state if given == names[k]), names[k])
        links.append(Link(role=one.role, names=names, shape=_shape(one.axes, one.rest)))
    for pair in pairs:
        shape = _shape(pair[0].axes, pair[0].axes.rest(pair[0].shape))
        links.append(Link(role="output", names=[one.name for one in pair], shape=shape))
    return links
