"""The roles of axes. The batch is the one whose rows can be reordered; along the steps, one moves its neighbours."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.models.inputs import BATCH, STEPS, Axes
from ...cases.problem import Outputs
from ...implementations.names import axis_hint
from .example import Example
from .groups import Group, resized, size_of
from .placement import takes_rows_as_steps
from .shapes import Shape
from .slots import Slot


@dataclass(frozen=True)
class Layout:
    main: Slot  # the input that holds the sequences
    axes: Axes  # its own
    told: bool  # by an option or by the names of its axes


def find_layout(example: Example, groups: list[Group], states: Collection[str], layout: str | None) -> Layout:
    main = _main(example, groups, states)
    shape = example.values[main.name].shape
    named = _named_axes(main, len(shape))
    free = sorted({axis for group in groups for name, axis in group if name == main.name} | _declared_free(main, shape))
    if len(shape) < 2:
        is_batch = bool(shape) and (BATCH in named or (bool(states) and _is_batch(example, groups, main, 0, True)))
        return Layout(main, Axes(batch=0) if is_batch else Axes(0 if shape else None), True)
    if states and not layout and BATCH in named and takes_rows_as_steps(main.present[-1].shape, named[BATCH]):
        return Layout(main, Axes(batch=named[BATCH]), True)
    if layout:
        batch: int | None = int(layout == "time-major")
    elif BATCH in named:
        batch = named[BATCH]
    elif STEPS in named:
        batch = 0 if named[STEPS] else 1 if len(shape) > 2 or 1 in free else None
    else:
        batch = _batch_by_trying(example, groups, main, free)
    others = [axis for axis in free if axis != batch]
    if len(others) > 1:
        # Heads or channels may come before the steps.
        others = [axis for axis in others if _moves_neighbours(example, groups, main, axis)] or others
    if layout == "time-major":
        time: int | None = 0
    elif STEPS in named and named[STEPS] != batch:
        time = named[STEPS]
    elif others:
        time = next((axis for axis in others if shape[axis] > 1 or axis < 2 < len(shape) < 4), others[0])
    else:
        time = _fixed_time_axis(example, main, batch, states)
    return Layout(main, Axes(time, batch), bool(layout or STEPS in named or (BATCH in named and time is None)))


def _main(example: Example, groups: list[Group], states: Collection[str]) -> Slot:
    def merit(slot: Slot) -> tuple[object, ...]:
        array = example.values[slot.name]
        free = sum(name == slot.name for group in groups for name, _ in group)
        holds_sequences = array.ndim > 2 or (array.ndim == 2 and array.dtype.kind != "f")
        return (
            slot.name not in states,
            None not in slot.specs,
            not slot.hint,
            min(free, 2),
            holds_sequences,
            array.ndim > 0,
        )

    return max(example.own, key=merit)


def _named_axes(main: Slot, rank: int) -> dict[str, int]:
    """The data is laid out for A, so B's names count only where there is none."""
    found: dict[str, int] = {}
    for spec in main.present:
        if spec.shape and len(spec.shape) == rank and (spec is main.specs[0] or main.data is None):
            for axis, size in enumerate(spec.shape):
                if role := axis_hint(size):
                    found.setdefault(role, axis)
    return found


def _declared_free(main: Slot, shape: tuple[int, ...]) -> set[int]:
    """The axes that A's signature leaves free, and those that B fixes at another size, as a frame does its steps."""
    own = main.specs[0].shape if main.specs[0] else None
    if own is None or len(own) != len(shape):
        return set()
    free = {axis for axis, size in enumerate(own) if isinstance(size, str)}
    for spec in main.present[1:]:
        if spec.shape and len(spec.shape) == len(own):
            other = {axis for axis, size in enumerate(spec.shape) if size != own[axis]}
            free |= other if len(other) == 1 or all(isinstance(spec.shape[axis], str) for axis in other) else set()
    return free


def _batch_by_trying(example: Example, groups: list[Group], main: Slot, free: list[int]) -> int | None:
    array = example.values[main.name]
    has_features = array.ndim == 2 and array.dtype.kind == "f" and 1 not in free
    axes = (0,) if has_features else (0, 1)
    for strictly in (True, False):
        for axis in axes:
            if _is_batch(example, groups, main, axis, strictly):
                return axis
    return None if has_features and 0 in free else 0


def _is_batch(example: Example, groups: list[Group], main: Slot, axis: int, strictly: bool) -> bool:
    """Whether a change to one row moves only that row; or, not `strictly`, whether the rows can be reordered."""
    group = next((group for group in groups if (main.name, axis) in group), None)
    values = example.values
    if group and size_of(group, values) < 3 and example.probe.outputs(resized(example, group, 3)):
        values = resized(example, group, 3)
    rows = values[main.name].shape[axis]
    if rows == 1:
        return True
    values = values | {main.name: varied(values[main.name], 1)}
    before = example.probe.outputs(values)
    if strictly:
        changed = np.where(_first(values[main.name], axis), varied(values[main.name], 2), values[main.name])
        moved = moved_values(before, example.probe.outputs(values | {main.name: changed}))
        return bool(moved) and all(_only_first_row(one, rows) for one in moved)
    turned = values | {name: np.flip(values[name], place) for name, place in group or [(main.name, axis)]}
    after = example.probe.outputs(turned)
    return bool(moved_values(before, after)) and all(_is_turned(before[name], after[name]) for name in after)


def _moves_neighbours(example: Example, groups: list[Group], main: Slot, axis: int) -> bool:
    """Whether a change at the start of that axis, in every input that has it, moves outputs further along."""
    values = dict(example.values)
    size = values[main.name].shape[axis]
    for name, place in next((group for group in groups if (main.name, axis) in group), [(main.name, axis)]):
        values[name] = np.where(_first(values[name], place), varied(values[name], 2), values[name])
    moved = moved_values(example.outputs, example.probe.outputs(values))
    return size > 1 and not all(_only_first_row(one, size) for one in moved)


def _first(array: Array, axis: int) -> Array:
    return np.asarray(np.indices(array.shape, sparse=True)[axis] == 0)


def _only_first_row(moved: Array, rows: int) -> bool:
    return any(size == rows and not np.delete(moved, 0, axis).any() for axis, size in enumerate(moved.shape))


def _is_turned(before: Array, after: Array) -> bool:
    return not moved_values({"": before}, {"": after}) or any(
        not moved_values({"": before}, {"": np.flip(after, axis)}) for axis in range(after.ndim)
    )


def varied(array: Array, seed: int) -> Array:
    """Other values of the same kind, even where the example is all zeros."""
    stream = np.random.RandomState(seed)
    if array.min() != array.max():
        return np.asarray(stream.choice(array.ravel(), array.shape))
    if array.dtype.kind in "iub":
        return stream.randint(0, max(int(array.max()), 1) + 1, array.shape).astype(array.dtype)
    return stream.uniform(0.1, 1, array.shape).astype(array.dtype)


def moved_values(before: Outputs, after: Outputs) -> list[Array]:
    """For each output that has moved by more than rounding: where."""
    moved = []
    for name in before.keys() & after.keys():
        if before[name].shape == after[name].shape:
            a, b = before[name].astype(float), after[name].astype(float)
            moved.append(~np.isclose(a, b, 1e-4, 1e-5 * np.abs(a[np.isfinite(a)]).max(initial=0), True))
    return [one for one in moved if one.any()]


def _fixed_time_axis(example: Example, main: Slot, batch: int | None, states: Collection[str]) -> int | None:
    """No experiment tells a fixed axis of steps from one of features. A model of one step has none."""
    array = example.values[main.name]
    axis = 1 if batch == 0 else 0
    if array.ndim == 2 and array.dtype.kind == "f":
        return None
    size = array.shape[axis]
    follows = any(output.ndim > 2 and output.shape[axis] == size for output in example.outputs.values())
    return axis if size == 1 or follows or not states else None


def named_shapes(example: Example, groups: list[Group], layout: Layout, states: Collection[str]) -> dict[str, Shape]:
    """Each of A's inputs, with the name of its group for each axis that has one."""
    shapes: dict[str, list[int | str]] = {name: list(array.shape) for name, array in example.values.items()}
    roles = {(layout.main.name, layout.axes.time): STEPS, (layout.main.name, layout.axes.batch): BATCH}
    named = set()
    for group in groups:
        role = next((roles[axis] for axis in group if axis in roles), "")
        if role == BATCH and len(dict(group)) < len(group):
            continue  # rows that must be as many as the places of another axis cannot be chosen freely
        named.add(role)
        # A free axis of size 1 is mostly one that broadcasts, unless the main input has it.
        counts = role or size_of(group, example.values) > 1 or layout.main.name in dict(group)
        for name, axis in group if counts else ():
            shapes[name][axis] = role or f"axis {group[0][1]} of {group[0][0]}"
    lead = example.values[layout.main.name].shape
    for slot in example.own:
        is_state = slot.name in states or slot.named_as_state
        own = (
            layout.axes
            if slot is layout.main
            else axes_beside(example.values[slot.name].shape, lead, layout.axes, is_state)
        )
        for role, place in ((STEPS, own.time), (BATCH, own.batch)):
            if place is not None and role not in named and isinstance(shapes[slot.name][place], int):
                shapes[slot.name][place] = role
    return {name: tuple(shape) for name, shape in shapes.items()}


def axes_beside(shape: Sequence[int | str], lead: Sequence[int | str], axes: Axes, is_state: bool) -> Axes:
    """Where a further input has the steps and the batch of the main one, as far as their sizes tell."""

    def same(own: int, axis: int | None) -> bool:
        if axis is None or own >= len(shape):
            return False
        return shape[own] == lead[axis] or (isinstance(shape[own], str) and isinstance(lead[axis], str))

    has_both = (
        axes.time is not None and same(axes.time, axes.time) and (axes.batch is None or same(axes.batch, axes.batch))
    )
    if has_both and not is_state:
        return axes
    if not is_state and same(0, axes.batch) and same(1, axes.time):
        return Axes(1, 0)
    fitting = [axis for axis in range(len(shape)) if same(axis, axes.batch)]
    fitting = fitting or [axis for axis, size in enumerate(shape) if isinstance(size, str) and axes.batch is not None]
    # torch and ONNX hold a state as [layers, batch, units].
    if 1 in fitting and len(shape) == 3 and is_state:
        return Axes(batch=1)
    return Axes(batch=next((axis for axis in fitting if is_state or axis == 0), None))


def sizes_of(shapes: Mapping[str, Shape], values: Mapping[str, Array]) -> dict[str, int]:
    """Of each group, in the first of those arrays that has it."""
    sizes: dict[str, int] = {}
    for name, array in values.items():
        for group, size in zip(shapes[name], array.shape):
            if isinstance(group, str):
                sizes.setdefault(group, size)
    return sizes
