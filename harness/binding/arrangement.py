"""For one guess at where the steps and the batch lie: what each input is for, and how each side takes it."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from ...cases.layouts import length_mask
from ...cases.models import Axes, ModelInput, Recipe, Role
from ...implementations.programs.calling import Feed
from ...implementations.programs.program import NotWhole, TensorSpec
from ..sides.side import Side
from .slots import Slot

GIVE_DATA = "Give an example of the inputs with --data F.npz (data= in Python)."
_AXIS_NAMES = {"batch": r"b|n|bs|.*batch.*", "time": r"t|l|s|.*(time|seq|step|frame|len).*"}


@dataclass(frozen=True)
class Arrangement:
    layout: Axes  # of the main input, which comes first
    recipe: Recipe
    feeds: tuple[tuple[Feed, ...], ...]  # for each side
    fixed_steps: tuple[int, ...]  # for each side, or 0 if it is free
    fixed_batch: int
    notes: tuple[str, ...]

    def permuted(self) -> bool:
        return len({feeds[0].axes for feeds in self.feeds}) > 1


def main_first(slots: list[Slot], sides: Sequence[Side]) -> list[Slot]:
    """The input that holds the sequences goes first."""
    shared = [slot for slot in slots if None not in slot.specs]
    if not shared:
        raise NotWhole(
            f"No input of {sides[0].label} fits one of {sides[1].label}. Pair them with --bind A_NAME=B_NAME."
        )
    main = max(shared, key=lambda slot: (not slot.named_as_state, not slot.hint, len(slot.shape or ()) > 1))
    if not main.shape:
        raise NotWhole(f"Nothing says what shape {main.name} has. {GIVE_DATA}")
    return [main, *(slot for slot in slots if slot is not main)]


def told_layout(main: Slot, layout: str | None) -> Axes | None:
    """From `--layout`, or from the names of the axes."""
    assert main.shape is not None
    if len(main.shape) == 1:
        return Axes(0)
    if layout:
        return Axes(1, 0) if layout == "batch-major" else Axes(0, 1)
    for spec in main.present:
        if (
            spec.shape is not None
            and len(spec.shape) == len(main.shape)
            and (spec is main.specs[0] or main.data is None)
        ):
            names = [size.lower() if isinstance(size, str) else "" for size in spec.shape]
            batch, time = ([k for k, name in enumerate(names) if re.fullmatch(p, name)] for p in _AXIS_NAMES.values())
            if time := [k for k in time if k not in batch]:
                return Axes(time[0], batch[0] if batch else 0 if time[0] else 1 if len(names) > 2 else None)
    return None


def likely_layouts(main: Slot) -> list[Axes]:
    rank = len(main.shape or ())
    return [Axes(1, 0), Axes(0, 1), *(Axes(k, 0) for k in range(2, rank)), Axes(0)]


def arrange(
    slots: list[Slot], sides: Sequence[Side], layout: Axes, states: Collection[str], swap: int | None, batch: int = 0
) -> Arrangement:
    """The side `swap` is given its steps and its batch in the other order. `batch` is a pinned size."""
    inputs, data, notes = [], {}, []
    feeds: list[list[Feed]] = [[] for _ in sides]
    for slot in slots:
        if slot.shape is None:
            raise NotWhole(f"Nothing says what shape {slot.name} has. {GIVE_DATA}")
        axes = layout if slot is slots[0] else _axes_beside(slot, slots[0], layout, slot.name in states)
        placings = {k: _placing(spec, slot, axes, k, sides[k]) for k, spec in enumerate(slot.specs) if spec}
        one = _described(slot, axes, _rest(slot, axes, placings), slots[0], sides, slot.name in states)
        inputs.append(one)
        if slot.data is not None:
            data[one.name] = axes.to_front(slot.data)
            _check_sizes(one, data[one.name], data.get(slots[0].name, data[one.name]))
        for k, (own, order) in placings.items():
            spec = slot.specs[k]
            assert spec is not None
            if own.time is not None and (own != axes or order):
                notes.append(
                    f"{sides[k].label} takes {spec.name} with its axes in another order, as its fixed sizes say."
                )
            if k == swap and None not in (own.time, own.batch):
                own = Axes(own.batch, own.time)
            feeds[k].append(Feed(spec.name, one.name, spec.dtype or _dtype(slot, one.role), own, order))
    fixed = [_fixed(spec, own[0].axes) for spec, own in zip(slots[0].specs, feeds)]
    batches = {batch for _, batch in fixed if batch}
    if len(batches) > 1:
        raise NotWhole(
            f"The sides have fixed batch sizes of {' and '.join(map(str, batches))}. Export both with one size."
        )
    recipe = Recipe(tuple(inputs), data)
    recipe = replace(recipe, inputs=tuple(_with_range(one, recipe) for one in inputs))
    steps = tuple(steps for steps, _ in fixed)
    return Arrangement(layout, recipe, tuple(map(tuple, feeds)), steps, max(batches, default=batch), tuple(notes))


def _check_sizes(one: ModelInput, own: Array, main: Array) -> None:
    for what, axis, size, wanted in zip(("steps", "sequences"), (one.axes.time, one.axes.batch), own.shape, main.shape):
        if axis is not None and size != wanted:
            raise UsageError(f"The data for {one.name} has {size} {what}, and the main input {wanted}. Give as many.")
    if one.role == "lengths" and (wrong := own[(own < 1) | (own > len(main))]).size:
        raise UsageError(f"The data for {one.name} holds {wrong[0]}. Lengths run from 1 to {len(main)} (the steps).")


def _fixed(spec: TensorSpec | None, axes: Axes) -> tuple[int, int]:
    """Its steps and its batch size, or 0 for one that is free."""
    shape = spec.shape if spec else None
    sizes = (1 if axis is None else shape[axis] if shape else 0 for axis in (axes.time, axes.batch))
    steps, batch = (size if isinstance(size, int) else 0 for size in sizes)
    return steps, batch


def _axes_beside(slot: Slot, main: Slot, layout: Axes, is_state: bool) -> Axes:
    """Where a further input has its steps and its batch. A signature tells more than the sizes of data do."""
    declared = [(a.shape, b.shape) for a, b in zip(slot.specs, main.specs) if a and b and a.shape and b.shape]
    shape, lead = declared[0] if declared and len(declared[0][1]) == len(main.shape or ()) else (slot.shape, main.shape)
    assert shape is not None and lead is not None and layout.time is not None
    free = [k for k, size in enumerate(shape) if isinstance(size, str)]
    stately = is_state or slot.named_as_state

    def same(axis: int | None) -> bool:
        return axis is None or (
            axis < len(shape) and (shape[axis] == lead[axis] or (axis in free and isinstance(lead[axis], str)))
        )

    if slot.hint and slot.data is None and all(spec.shape is None for spec in slot.present):
        return Axes(batch=0) if slot.hint == "lengths" else Axes(0, 1) if layout.time == 0 else Axes(1, 0)
    if not stately and slot.hint != "lengths" and same(layout.time) and same(layout.batch):
        return layout
    if (
        not stately
        and len(shape) > 1
        and layout.batch is not None
        and shape[:2] == (lead[layout.batch], lead[layout.time])
    ):
        return Axes(1, 0)
    if layout.batch is None:
        return Axes()
    if free and (isinstance(lead[layout.batch], str) or stately):
        return Axes(batch=free[0])
    sized = [k for k, size in enumerate(shape) if size == lead[layout.batch]]
    # torch and ONNX hold a state as [layers, batch, units].
    return Axes(batch=1 if 1 in sized and len(shape) == 3 else next(iter(sized), None))


def _placing(spec: TensorSpec, slot: Slot, axes: Axes, k: int, side: Side) -> tuple[Axes, tuple[int, ...]]:
    """Where the side has the steps and the batch, and the order of its other axes if that differs."""
    like, shape = slot.shape, spec.shape
    assert like is not None
    if shape is None:
        return axes, ()
    sources = list(range(len(like)))
    if len(shape) == len(like) - 1 and axes.time is not None:
        sources.remove(axes.time)  # a single frame

    def score(order: tuple[int, ...]) -> int:
        fixed = [
            (size, source)
            for size, source in zip(shape, order)
            if isinstance(size, int) and isinstance(like[source], int)
        ]
        # A frame or a batch may be smaller than the other's, but that is no reason to move an axis.
        loose = (axes.time, axes.batch) if list(order) == sources else (axes.batch,)
        fits = all(size in (like[source], 1 if source == axes.time else 0) or source in loose for size, source in fixed)
        return sum(size == like[source] for size, source in fixed) if fits else -1

    # The data is laid out for A, so only B's axes may lie otherwise.
    orders = list(itertools.permutations(sources)) if k and len(sources) <= 5 else [tuple(sources)]
    best = max(orders, key=score)
    if len(shape) != len(sources) or score(best) < 0:
        wanted = f"{side.label} takes {spec.name} as [{', '.join(str(size or '?') for size in shape)}]"
        if slot.data is not None:
            raise UsageError(
                f"The data for {slot.name} has shape {like}, and {wanted}. Reshape it, or name its arrays."
            )
        raise NotWhole(
            f"{wanted}, and the other side as {list(like)}. If others belong together, add --bind A_NAME=B_NAME."
        )
    own = Axes(*(best.index(axis) if axis in best else None for axis in (axes.time, axes.batch)))
    rest = [source for source in best if source not in (axes.time, axes.batch)]
    return own, () if rest == sorted(rest) else tuple(sorted(rest).index(source) for source in rest)


def _rest(slot: Slot, axes: Axes, placings: dict[int, tuple[Axes, tuple[int, ...]]]) -> tuple[int, ...]:
    options = [axes.rest(slot.shape or ())]
    for k, (own, order) in placings.items():
        if (spec := slot.specs[k]) and spec.shape and not order:
            options.append(own.rest(spec.shape))
    rest = tuple(next((size for size in sizes if isinstance(size, int)), 0) for sizes in zip(*options))
    if 0 in rest:
        raise NotWhole(f"{slot.name} has a free axis that is neither its steps nor its batch. {GIVE_DATA}")
    return rest


def _described(
    slot: Slot, axes: Axes, rest: tuple[int, ...], main: Slot, sides: Sequence[Side], is_state: bool
) -> ModelInput:
    whole_numbers = slot.kind != "f" or any(spec.vocabulary for spec in slot.present)
    if whole_numbers and slot.data is not None and (slot.data % 1).any():
        raise UsageError(f"The data for {slot.name} holds fractions, and the model takes whole numbers. Check it.")
    one = ModelInput(slot.name, "state" if is_state else _role(slot, axes, rest, slot is main), axes, rest)
    if one.role == "mask":
        first = None if slot.data is None else axes.to_front(slot.data)[0]
        return replace(one, true_at_padding="pad" in slot.name.lower() if first is None else not first.any())
    if one.role != "tokens":
        return one
    own = [spec.vocabulary for spec in slot.present if spec.vocabulary]
    tables = own or [side.description.vocabulary for side in sides if side.description.vocabulary]
    seen = 0 if slot.data is None else int(slot.data.max())
    if own and slot.data is not None and seen >= min(own):
        raise UsageError(
            f"The data for {slot.name} holds the id {seen}, and the model's table has {min(own)} rows. Check it."
        )
    if not tables and slot.data is None:
        raise NotWhole(f"{slot.name} takes whole numbers, and nothing says which. {GIVE_DATA}")
    return replace(one, high=max(seen, min(tables, default=1) - 1))


def _role(slot: Slot, axes: Axes, rest: tuple[int, ...], is_main: bool) -> Role:
    indexes = any(spec.vocabulary for spec in slot.present)
    one_a_row = axes.time is None and np.prod(rest) == 1
    if slot.hint == "lengths" and one_a_row:
        return "lengths"
    if not is_main and axes.time is not None and (slot.hint == "mask" or slot.kind == "b"):
        return "mask"
    if axes == Axes() and slot.data is not None:
        return "constant"
    if slot.kind == "f" and not indexes:
        return "values"
    if axes == Axes():
        raise NotWhole(f"{slot.name} is a whole number, such as a sample rate, and nothing says which. {GIVE_DATA}")
    return "lengths" if one_a_row and not indexes and (slot.data is None or slot.data.min() > 0) else "tokens"


def _dtype(slot: Slot, role: Role) -> str:
    """For code without a signature."""
    if role in ("tokens", "lengths"):
        return "int64"
    if slot.kind != "f":
        return "bool" if slot.kind == "b" else "int64"
    return "float32"


def _with_range(one: ModelInput, recipe: Recipe) -> ModelInput:
    """The data teaches the range and the sign of each feature, unless it is only a placeholder."""
    data: Array | None = recipe.data.get(one.name)
    if one.role != "values" or data is None:
        return one
    lengths = next((recipe.data.get(other.name) for other in recipe.inputs if other.role == "lengths"), None)
    real = data.reshape(-1, *one.rest)
    if lengths is not None and one.axes.time is not None and lengths.size == data.shape[1]:
        real = data[length_mask(lengths.ravel(), len(data))]
    if not real.size or real.min() == real.max():
        return one
    axis = 0 if len(real) >= 16 else None
    low, high = (np.asarray(bound, np.float64) for bound in (real.min(axis=axis), real.max(axis=axis)))
    return replace(one, low=low, high=high, signed=bool(real.min() < 0))
