"""From what was learnt of A to the inputs of both sides: how each is made, and how each side takes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...cases.case import GIVEN, MODEL, Case
from ...cases.errors import UsageError
from ...cases.models.inputs import BATCH, STEPS, Axes, ModelInput, Role
from ...cases.models.problem import ModelProblem
from ...cases.models.recipe import Recipe
from ...cases.problem import Outputs
from ...implementations.programs.calling import Calling
from ...implementations.programs.program import TensorSpec
from ..opening.side import Side
from ..opening.workers.runner import Reply
from .domains import as_text, described
from .example import Example, Given, probe_of
from .groups import cut_short, find_groups
from .outputs import find_state
from .placement import fixed_sizes, order_for
from .probe import GIVE_DATA, Obstacle, Probe, Replies
from .roles import Layout, axes_beside, find_layout, named_shapes, sizes_of
from .shapes import Shape
from .slots import Slot
from .views import shown

_USUAL_SHAPES = {"lengths": (BATCH,), "mask": (BATCH, STEPS)}


@dataclass(frozen=True)
class Arrangement:
    sides: Sequence[Side]
    slots: list[Slot]  # in the order of the recipe's inputs
    recipe: Recipe
    callings: tuple[Calling, ...]
    sizes: dict[str, int]  # of each group of axes, in the example
    fixed: tuple[dict[str, int], ...]  # for each side: the groups whose size it fixes
    layout: Axes  # of the main input, as A takes it
    layout_told: bool
    notes: tuple[str, ...] = ()
    by_calls: bool = False  # every side is called once for each frame of a recording
    replies: Replies = field(default_factory=dict, compare=False)

    def fixed_steps(self, side: int) -> int:
        return self.fixed[side].get(STEPS, 0)

    @property
    def has_fixed_steps(self) -> bool:
        return any(STEPS in fixed for fixed in self.fixed)

    @property
    def fixed_batch(self) -> int:
        return max(fixed.get(BATCH, 0) for fixed in self.fixed)

    def problem(self, side: int, steps: int, batch: int) -> ModelProblem:
        """At those sizes, as far as the side leaves them free, and without padding."""
        steps, batch = self.fixed_steps(side) or steps, self.fixed_batch or batch
        problem = self.recipe.build(Case(MODEL, steps, batch, regime=GIVEN if self.recipe.data else "typical"))
        return problem.with_lengths(np.full(batch, steps))

    def probe(self, side: int) -> Probe:
        return Probe(self.sides[side], self.callings[side], self.replies)

    def reply(self, side: int, steps: int, batch: int) -> Reply:
        return self.probe(side).reply(self.problem(side, steps, batch).values)

    def is_too_short(self, side: int, steps: int, batch: int) -> bool:
        """Whether the side runs, and has not enough steps to make a single value of."""
        outputs = self.outputs(side, steps, batch)
        return bool(outputs) and not any(array.size for array in outputs.values())

    def outputs(self, side: int, steps: int, batch: int) -> Outputs:
        """Nothing if the side does not take those sizes."""
        return self.reply(side, steps, batch).outputs


def arrange(sides: Sequence[Side], example: Example, given: Given, layout_option: str | None) -> Arrangement | Obstacle:
    groups = find_groups(example)
    floats = {name: array for name, array in example.values.items() if array.dtype.kind == "f"}
    first = min(example.own, key=lambda slot: slot.named_as_state).name
    # A sequence fits an output of its own shape, and is no state for that.
    free = {name: sum(own == name for group in groups for own, _ in group) for name in floats}
    named = {slot.name for slot in example.own if slot.named_as_state}
    candidates = {
        n: a for n, a in floats.items() if n != first and (n in named or free[n] < max(free.get(first, 0), 2))
    }
    states = find_state(candidates, example.outputs, given.told.state)
    layout = find_layout(cut_short(example, groups), groups, states, layout_option)
    if given.by_calls:
        main, rank = layout.main.name, example.values[layout.main.name].ndim
        groups = [group for group in groups if all(name != main or axis == 0 < rank - 1 for name, axis in group)]
        layout = Layout(layout.main, Axes(batch=0 if rank > 1 else None), True)
    shapes = named_shapes(example, groups, layout, states)
    for slot in example.slots:
        if slot.name not in shapes and (shape := _only_in_b(slot, layout)) is None:
            return Obstacle(
                f"Only {sides[1].label} has the input {slot.present[0].name}, of an unknown shape. {GIVE_DATA}"
            )
        shapes[slot.name] = shapes.get(slot.name) or (() if slot.name in shapes else shape or ())

    slots = [layout.main, *(slot for slot in example.slots if slot is not layout.main)]
    tables = sides[0].description.tables or sides[-1].description.tables
    inputs = [described(slot, shapes, example, tables, _told_role(slot, given)) for slot in slots]
    inputs = [as_text(one, given.structure.spellings.get(slot.source)) for one, slot in zip(inputs, slots)]
    if unknown := [one.name for one, slot in zip(inputs, slots) if one.role == "constant" and slot.data is None]:
        return Obstacle(
            f"{unknown[0]} is a constant, such as a sample rate, and nothing says which. "
            f"Add --bind {unknown[0].removesuffix(' of B')}=VALUE, or give it in --data F.npz (data= in Python)."
        )
    data = {slot.name: slot.data for slot in slots if slot.data is not None}
    sizes = {STEPS: 1, BATCH: 1} | sizes_of(shapes, example.values)
    others = _further_axes(sizes)
    declared = [side.description.padding_value for side in sides if side.description.padding_value is not None]
    recipe = Recipe(tuple(inputs), data, others, padding_value=next(iter(declared), 0.0))
    callings = tuple(probe_of(sides, k, slots, example.values, given).calling for k in range(len(sides)))
    arrangement = Arrangement(
        sides, slots, recipe, callings, sizes, (), layout.axes, layout.told, (), given.by_calls, given.replies
    )
    if not layout_option and not layout.told:
        arrangement = _around_its_padding(arrangement)
    if arrangement.layout.time is None and (
        states or given.by_calls or _has_one_axis_more(arrangement.slots[0], shapes)
    ):
        arrangement = _with_calls_as_steps(arrangement, states)
    _check_data(arrangement.recipe)
    return _placed(_with_zeros_where_padded(arrangement, bool(declared)))


def _further_axes(sizes: dict[str, int]) -> dict[str, tuple[int, ...]]:
    """Those of size 1 come last. Stored case ids depend on the order in which the others draw their sizes."""
    groups = sorted((group for group in sizes if group not in (STEPS, BATCH)), key=lambda group: sizes[group] == 1)
    return {group: (sizes[group],) for group in groups}


def _told_role(slot: Slot, given: Given) -> Role | None:
    if any(spec.name in given.told.values for spec in slot.present):
        return "constant"
    return next((given.told.roles[spec.name] for spec in slot.present if spec.name in given.told.roles), None)


def _only_in_b(slot: Slot, layout: Layout) -> Shape | None:
    spec, lead = slot.present[0], layout.main.present[-1].shape
    shape = spec.shape if spec.shape is not None else None if slot.data is None else slot.data.shape
    if shape is None:
        usual = _USUAL_SHAPES.get(slot.hint)
        return usual[::-1] if usual and layout.axes.time == 0 else usual
    if lead is None or spec.shape is None:
        lead = layout.main.data.shape if layout.main.data is not None else ("", "", "", "", "")
    axes = layout.axes
    if len(lead) == len(layout.main.present[0].shape or lead) - 1 or len(lead) <= max(axes.time or 0, axes.batch or 0):
        axes = Axes(batch=None if axes.batch is None else 0)  # it takes frames without a time axis
    own = axes_beside(shape, lead, axes, slot.named_as_state or (not slot.hint and len(shape) > 2))
    roles = {own.time: STEPS, own.batch: BATCH}
    return tuple(roles.get(axis) or (size if isinstance(size, int) else 1) for axis, size in enumerate(shape))


def _around_its_padding(arrangement: Arrangement) -> Arrangement:
    """Of several time axes, the one that has lengths or a mask counts as the steps."""
    recipe = arrangement.recipe
    told = [one.along for one in recipe.inputs if one.role in ("lengths", "mask")]
    if not told or STEPS in told or arrangement.layout.time is None:
        return arrangement
    names = {told[0]: STEPS, STEPS: f"axis {arrangement.layout.time} of {recipe.inputs[0].name}"}

    def renamed(one: ModelInput) -> ModelInput:
        shape = tuple(names.get(size, size) if isinstance(size, str) else size for size in one.shape)
        return replace(one, shape=shape, along=STEPS if one.along == told[0] else one.along)

    inputs = [renamed(one) for one in recipe.inputs]
    order = sorted(range(len(inputs)), key=lambda k: STEPS not in inputs[k].shape or inputs[k].role == "mask")
    sizes = {names.get(group, group): size for group, size in arrangement.sizes.items()}
    others = _further_axes(sizes)
    recipe = replace(recipe, inputs=tuple(inputs[k] for k in order), other_sizes=others)
    slots = [arrangement.slots[k] for k in order]
    return replace(arrangement, slots=slots, recipe=recipe, sizes=sizes, layout=recipe.inputs[0].axes)


def _has_one_axis_more(main: Slot, shapes: dict[str, Shape]) -> bool:
    """Whether B takes a sequence of what A takes one at a time."""
    return any(len(spec.shape or ()) == len(shapes[main.name]) + 1 for spec in main.present[1:])


def _with_calls_as_steps(arrangement: Arrangement, states: dict[str, str]) -> Arrangement:
    """A model of one step has no time axis. Its inputs get one here, and each call takes one place of it."""
    recipe, inputs, data = arrangement.recipe, [], dict(arrangement.recipe.data)
    for index, (slot, one) in enumerate(zip(arrangement.slots, recipe.inputs)):
        follows_the_calls = index == 0 or (BATCH in one.shape and slot.specs[0] and one.name not in states)
        if follows_the_calls and one.role in ("values", "tokens", "flags"):
            place = int(one.shape[:1] == (BATCH,))
            one = replace(one, shape=(*one.shape[:place], STEPS, *one.shape[place:]))
            if one.name in data:
                data[one.name] = np.expand_dims(data[one.name], place)
        inputs.append(one)
    callings = []
    for calling in arrangement.callings:
        orders = {new.name: _without_steps(new) for new, old in zip(inputs, recipe.inputs) if new is not old}
        callings.append(replace(calling, feeds=tuple(replace(f, order=orders.get(f.source)) for f in calling.feeds)))
    return replace(arrangement, recipe=replace(recipe, inputs=tuple(inputs), data=data), callings=tuple(callings))


def _without_steps(one: ModelInput) -> tuple[int, ...]:
    return tuple(axis for axis, size in enumerate(one.shape) if size != STEPS)


def _check_data(recipe: Recipe) -> None:
    words = {STEPS: "steps", BATCH: "sequences"}
    for one in (one for one in recipe.inputs if one.name in recipe.data):
        data = recipe.data[one.name]
        for group, size in zip(one.shape, data.shape):
            if group in words and size != (wanted := recipe.data_size(str(group))):
                raise UsageError(
                    f"The data for {one.name} has {size} {words[str(group)]}, and the main input {wanted}. "
                    "Give as many."
                )
        longest = recipe.data_size(one.along)
        if one.role == "lengths" and (wrong := data[(data < 1) | (data > longest)]).size:
            raise UsageError(f"The data for {one.name} holds {wrong[0]}. Lengths run from 1 to {longest} (the steps).")


def _with_zeros_where_padded(arrangement: Arrangement, declared: bool) -> Arrangement:
    """A model that knows of padding is given it, even if its example has none."""
    recipe = arrangement.recipe
    if not (declared or recipe.has("lengths", "mask")):
        return arrangement
    inputs = tuple(replace(one, domain=replace(one.domain, zeros=True)) for one in recipe.inputs)
    return replace(arrangement, recipe=replace(recipe, inputs=inputs))


def _placed(arrangement: Arrangement) -> Arrangement | Obstacle:
    """With each side's own order of axes, and the sizes that it fixes."""
    recipe, callings, fixed, notes = arrangement.recipe, [], [], []
    inputs = {one.name: (slot, one) for slot, one in zip(arrangement.slots, recipe.inputs)}
    main = recipe.inputs[0]
    for k, (side, calling) in enumerate(zip(arrangement.sides, arrangement.callings)):
        feeds, own = [], {group: 1 for group in (STEPS, BATCH) if group not in main.shape}
        for feed in calling.feeds:
            slot, one = inputs[feed.source]
            spec = slot.specs[k]
            assert spec is not None
            if spec.shape is None or (not spec.shape and np.prod(one.sized(arrangement.sizes)) == 1):
                own |= {STEPS: 1} if feed.order is not None else {}
                feeds.append(feed if spec.shape is None else replace(feed, order=()))
                continue
            if (order := order_for(spec.shape, one, arrangement.sizes)) is None:
                return _misfit(side, spec, slot, one.sized(arrangement.sizes))
            if list(order) != sorted(order):
                notes.append(f"{side.label} takes {spec.name} with its axes in another order, as its fixed sizes say.")
            own = fixed_sizes(spec.shape, one, order) | own
            feeds.append(replace(feed, order=None if order == tuple(range(len(one.shape))) else order))
        callings.append(replace(calling, feeds=tuple(feeds)))
        fixed.append(own)
    batches = {own[BATCH] for own in fixed if BATCH in own}
    if len(batches) > 1:
        return Obstacle(
            f"The sides have fixed batch sizes of {' and '.join(map(str, batches))}. Export both with one size."
        )
    return replace(arrangement, callings=tuple(callings), fixed=tuple(fixed), notes=tuple(notes))


def _misfit(side: Side, spec: TensorSpec, slot: Slot, shape: tuple[int, ...]) -> Obstacle:
    wanted = f"{side.label} takes {spec.name} as {shown(spec)}"
    if slot.data is not None:
        raise UsageError(
            f"The data for {slot.name} has shape {slot.data.shape}, and {wanted}. Reshape it, or name its arrays."
        )
    return Obstacle(
        f"{wanted}, and the other side as {list(shape)}. If others belong together, add --bind A_NAME=B_NAME."
    )
