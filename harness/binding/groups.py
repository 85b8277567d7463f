"""The sizes: an axis is free if A still runs when it changes. Axes that must change together form a group."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ...cases.dtypes import Array
from ...cases.thresholds import SHORT_TRIAL
from .example import Example
from .probe import is_costly
from .shapes import declared_shape

Axis: TypeAlias = tuple[str, int]  # of an input
Group: TypeAlias = tuple[Axis, ...]
_MOST_TRIES = 120  # for the axes of one size


def resized(example: Example, group: Group, size: int) -> dict[str, Array]:
    """The example's values with that size. The last place is repeated, so sorted lengths stay sorted."""
    values = dict(example.values)
    name, axis = group[0]
    old = values[name].shape[axis]
    for name, axis in group:
        values[name] = np.take(values[name], np.arange(size), axis, mode="clip")
    for slot in example.own:
        array = values[slot.name]
        tells_lengths = slot.hint == "lengths" or (array.dtype.kind in "iu" and not slot.vocabulary and array.ndim == 1)
        if tells_lengths and slot.name not in dict(group) and array.max() == old:
            values[slot.name] = np.where(array == old, size, np.minimum(array, size))
    return values


def size_of(group: Group, values: Mapping[str, Array]) -> int:
    name, axis = group[0]
    return int(values[name].shape[axis])


def find_groups(example: Example) -> list[Group]:
    groups = []
    for size, axes in _of_one_size(example):
        tried = 0
        while axes and tried < _MOST_TRIES:
            for group in itertools.islice(_candidates(axes), _MOST_TRIES - tried):
                tried += 1
                if any(example.probe.outputs(resized(example, group, other)) for other in _other_sizes(size)):
                    groups.append(group)
                    axes = [axis for axis in axes if axis not in group]
                    break
            else:
                break
    return groups


def cut_short(example: Example, groups: list[Group]) -> Example:
    """Return a costly example with its long axes cut, as far as A takes that. It still shows their roles."""
    for group in groups:
        places = math.prod(size_of(other, example.values) for other in groups)
        if size_of(group, example.values) <= SHORT_TRIAL or not is_costly([example.probe.side], places):
            continue
        values = resized(example, group, SHORT_TRIAL)
        outputs = example.probe.outputs(values)
        if outputs and all(array.size for array in outputs.values()):
            example = replace(example, values=values, outputs=outputs)
    return example


def _other_sizes(size: int) -> list[int]:
    """A model may take only multiples of some size, or none larger than this."""
    return list(dict.fromkeys((size + 1, 2 * size, max(size - 1, 2)))) if size != 2 else [3, 4]


def _of_one_size(example: Example) -> Iterator[tuple[int, list[Axis]]]:
    """The axes that A does not declare fixed. Two lengths of one size stay apart if a signature names them so."""
    classes: dict[tuple[int, str], list[Axis]] = {}
    for slot in example.own:
        shape, spec = example.values[slot.name].shape, slot.specs[0]
        declared = declared_shape(slot)
        for axis, size in enumerate(shape):
            if spec and spec.shape is not None and (len(spec.shape) != len(shape) or isinstance(spec.shape[axis], int)):
                continue
            name = declared[axis] if declared and len(declared) == len(shape) else ""
            classes.setdefault((size, name if "len" in str(name) else ""), []).append((slot.name, axis))  # type: ignore[arg-type]
    for size in dict.fromkeys(size for size, _ in classes):
        named = [axes for (own, name), axes in classes.items() if own == size and name]
        every = [axis for (own, _), axes in classes.items() if own == size for axis in axes]
        if len(named) > 1 and all(example.probe.outputs(resized(example, tuple(one), size + 1)) for one in named):
            yield from ((size, axes) for axes in named)
            every = [axis for axis in every if not any(axis in axes for axes in named)]
        yield size, every


def _candidates(axes: list[Axis]) -> Iterator[Group]:
    """With at most one axis of each input, the largest first; and last, all of them, as in a square mask."""
    by_input: dict[str, list[Axis | None]] = {}
    for axis in axes:
        by_input.setdefault(axis[0], []).append(axis)
    choices = itertools.islice(itertools.product(*([*own, None] for own in by_input.values())), 50_000)
    groups = [tuple(axis for axis in choice if axis) for choice in choices]
    # Inputs that belong together mostly have an axis in the same place.
    groups.sort(
        key=lambda group: (len({place for _, place in group}) > 2, -len(group), len({place for _, place in group}))
    )
    likeliest = [group for group in groups if group][: _MOST_TRIES // 2]
    for place in dict.fromkeys(place for _, place in axes):
        likeliest.append(tuple(axis for axis in axes if axis[1] == place))
    yield from dict.fromkeys([*likeliest, tuple(axes)])
