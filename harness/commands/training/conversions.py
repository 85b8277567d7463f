"""The ways in which two right scripts may hold the same examples. All arrays have their examples first."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from ....cases.dtypes import Array

Conversion: TypeAlias = Callable[[Array], Array]
_MOST_AXES = 4  # that are tried in every order


def rearrangements(source: tuple[int, ...], target: tuple[int, ...], any_length: bool) -> Iterator[Conversion]:
    """From one shape of an example to another, the plainest first. With `any_length`, one axis may differ."""
    orders = list(itertools.permutations(range(len(source)))) if len(source) <= _MOST_AXES else []
    for order in orders:
        if _long([source[axis] for axis in order]) == _long(target):
            yield functools.partial(_rearranged, order, target)
    if np.prod(source) == np.prod(target) and sorted(_long(source)) != sorted(_long(target)):
        yield functools.partial(_rearranged, tuple(range(len(source))), target)
    for order in orders if any_length and len(source) == len(target) else ():
        if sum(source[axis] != size for axis, size in zip(order, target)) == 1:
            yield functools.partial(_rearranged, order, None)


def _long(shape: tuple[int, ...] | list[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _rearranged(order: tuple[int, ...], shape: tuple[int, ...] | None, rows: Array) -> Array:
    moved = rows.transpose(0, *(axis + 1 for axis in order))
    if shape is None or moved[0].size != np.prod(shape):
        return moved
    return moved.reshape(len(rows), *shape)


def conversions(source: Array, target: Array) -> Iterator[Conversion]:
    """All that fit the shapes of these two batches."""
    yield from rearrangements(source.shape[1:], target.shape[1:], any_length=False)
    if _is_whole(source) and _is_one_hot(target) and target.ndim - source.ndim in (0, 1):
        yield functools.partial(_one_hot, target.shape[-1], target.ndim)
    if _is_one_hot(source) and _is_whole(target) and source.ndim - target.ndim in (0, 1):
        yield lambda rows: rows.argmax(-1, keepdims=source.ndim == target.ndim)
    if _is_mask(source) and source.ndim == 2 and target[0].size == 1 and _is_whole(target):
        yield lambda rows: rows.sum(1).reshape(-1, *target.shape[1:])
    if _is_mask(target) and target.ndim == 2 and source[0].size == 1 and _is_whole(source):
        yield lambda rows: np.arange(target.shape[1]) < rows.reshape(-1, 1)
    if _is_mask(source) and source.shape[1:] == target.shape[1:] and source.ndim > 1 and target.dtype == bool:
        yield np.logical_not
    yield from rearrangements(source.shape[1:], target.shape[1:], any_length=source.ndim > 1)


def derivations(source: Array, target: Array) -> Iterator[Conversion]:
    """Those that make a side's own `target` of its own `source`: lengths and masks, from the zeros of the padding."""
    if source.ndim < 2:
        return
    makers: list[Conversion] = [real_steps, lambda rows: ~real_steps(rows), lambda rows: real_steps(rows).sum(1)]
    for make in makers:
        made = make(source)
        if made.size == target.size and np.array_equal(made.ravel(), target.ravel()):
            yield functools.partial(_derived, make, target.ndim)


def _derived(make: Conversion, rank: int, rows: Array) -> Array:
    made = make(rows)
    return made.reshape(*made.shape, *[1] * (rank - made.ndim))


def real_steps(rows: Array) -> Array:
    """[examples, steps]: those that hold anything but zeros."""
    return np.asarray(rows.reshape(*rows.shape[:2], -1).any(axis=2))


def _one_hot(classes: int, rank: int, rows: Array) -> Array:
    return np.asarray(rows.reshape(*rows.shape[: rank - 1], 1) == np.arange(classes))


def _is_whole(rows: Array) -> bool:
    return rows.dtype.kind != "f" or not (rows % 1).any()


def _is_mask(rows: Array) -> bool:
    return bool(np.isin(rows, (0, 1)).all())


def _is_one_hot(rows: Array) -> bool:
    return rows.ndim > 1 and rows.shape[-1] > 1 and bool(rows.min() >= 0 and np.allclose(rows.sum(-1), 1))
