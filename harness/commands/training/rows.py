"""A side's batches with the examples along the first axis, wherever the side itself has them."""

import functools
from dataclasses import dataclass

import numpy as np

from ....cases.dtypes import Array
from ....implementations.training.record import Batch, Batching, Named

_NEIGHBOURS = 4
_CLOSE = 1e-4  # of a fingerprint's size


@dataclass(frozen=True)
class Placing:
    """Where one array has its examples."""

    axis: int | None  # None if it has none
    merged: bool = False  # its first axis is examples and steps in one, as `labels.view(-1)` makes it

    @classmethod
    def of(cls, shape: tuple[int, ...], size: int, usual: int) -> "Placing":
        if shape[usual : usual + 1] == (size,):
            return cls(usual)
        if size in shape[:2]:
            return cls(shape.index(size))
        if shape and shape[0] % size == 0:
            return cls(usual, merged=True)
        return cls(None)

    def rows(self, array: Array, size: int) -> Array:
        if self.axis is None:
            return np.broadcast_to(array, (size, *array.shape))
        if self.merged:
            array = array.reshape(*((-1, size) if self.axis else (size, -1)), *array.shape[1:])
        return np.moveaxis(array, self.axis, 0)

    def back(self, rows: Array) -> Array:
        if self.axis is None:
            return np.asarray(rows[0])
        array = np.moveaxis(rows, 0, self.axis)
        return array.reshape(-1, *array.shape[2:]) if self.merged else array


class Examples:
    def __init__(self, batching: Batching, axis: int) -> None:
        self.batching, self.axis = batching, axis
        first = batching.batches[0]
        self.inputs, self.labels = list(first.inputs), list(first.labels)
        self.main = main_input(first)
        self.size: int = first.inputs[self.main].shape[axis]
        self._placings = {name: Placing.of(array.shape, self.size, axis) for name, array in _all(first).items()}

    @functools.cached_property
    def batches(self) -> list[Named]:
        """Inputs and labels together."""
        return [self._as_rows(batch) for batch in self.batching.batches]

    @functools.cached_property
    def first(self) -> Named:
        return self._as_rows(self.batching.batches[0])

    @functools.cached_property
    def places(self) -> list[tuple[int, int]]:
        """Of each example that was seen: its batch, and its row in that."""
        return [(k, row) for k, batch in enumerate(self.batches) for row in range(len(batch[self.main]))]

    def indices_in(self, update: int) -> list[int]:
        """Return the indices of the examples that one update of a script met."""
        updates = self.batching.update_of_batch
        return [index for index, (batch, _) in enumerate(self.places) if updates[batch] == update]

    def example(self, index: int, name: str) -> Array:
        """As a batch of one."""
        batch, row = self.places[index]
        return self.batches[batch][name][row : row + 1]

    @functools.cached_property
    def of_any_length(self) -> set[str]:
        """The arrays that are padded to the longest example of each batch."""
        return {name for name in self.first if len({batch[name].shape[1:] for batch in self.batches}) > 1}

    def as_batch(self, rows: Named) -> Batch:
        own = _all(self.batching.batches[0])
        arrays = {name: self._placings[name].back(array).astype(own[name].dtype) for name, array in rows.items()}
        inputs = {name: arrays[name] for name in self.inputs}
        return Batch(inputs, {name: arrays[name] for name in self.labels if name in arrays})

    def _as_rows(self, batch: Batch) -> Named:
        size = batch.inputs[self.main].shape[self.axis]
        return {name: self._placings[name].rows(array, size) for name, array in _all(batch).items()}


def _all(batch: Batch) -> Named:
    return batch.inputs | batch.labels


def main_input(batch: Batch) -> str:
    """The largest; and of two alike, the one that is no mask."""
    return max(batch.inputs, key=lambda name: (batch.inputs[name].size, len(np.unique(batch.inputs[name])) > 2))


def likely_axes(batching: Batching) -> list[int]:
    """Those of the main input that may hold the examples, the likeliest first."""
    first = batching.batches[0]
    shape = first.inputs[main_input(first)].shape
    if len(shape) < 2 or not batching.may_be_time_major:
        return [0]
    sizes = [label.shape[0] for label in first.labels.values()]
    if shape[1] in sizes and shape[0] not in sizes:
        return [1, 0]
    return [0, 1]


def fingerprints(batches: list[Array]) -> Array:
    """Four numbers for each example: three random sums, and its size. Zeros at its end change none of them."""
    widest = max(batch[0].size for batch in batches)
    weights = np.random.default_rng(0).normal(size=(widest, 3))
    prints = []
    for batch in batches:
        flat = np.nan_to_num(batch.reshape(len(batch), -1).astype(float))
        prints.append(np.column_stack([flat @ weights[: flat.shape[1]], np.linalg.norm(flat, axis=1)]))
    return np.concatenate(prints)


def find(prints: Array, among: Array) -> Array:
    """For each fingerprint, the index of one that is the same up to rounding, or -1. The same one for equal ones."""
    _, order = np.unique(among[:, :2].astype(np.float32), axis=0, return_index=True)
    nearest = np.searchsorted(among[order, 0], prints[:, 0])
    found = np.full(len(prints), -1)
    for offset in range(-_NEIGHBOURS, _NEIGHBOURS):
        candidates = order[np.clip(nearest + offset, 0, len(order) - 1)]
        is_same = np.abs(prints - among[candidates]).max(axis=1) <= _CLOSE * prints[:, 3]
        found = np.where(is_same & (found < 0), candidates, found)
    return found


def resized(array: Array, shape: tuple[int, ...], fill: float = 0) -> Array:
    """Cut or padded at the end of each axis."""
    cut = array[tuple(slice(size) for size in shape)]
    return np.pad(cut, [(0, size - has) for size, has in zip(shape, cut.shape)], constant_values=fill)
