"""What the listeners notice beside the trace: the script's batches, its settings, and where in its code things are."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from .record import EACH_NORM, GLOBAL_NORM, VALUE, Batch, Batching, Clipping, Named, Noise, Rule, Updating

if TYPE_CHECKING:
    from ...cases.dtypes import Array

_MOST_VALUES = 64_000_000  # of the batches that are kept
_MOST_GAINS = 300


@dataclass
class Epoch:
    """One run through a loader."""

    began: int  # the number of updates before it
    length: int | None = None  # in batches
    examples: int | None = None
    shuffled: bool | None = None
    line: str = ""


@dataclass
class Habits:
    batches: list[Batch] = field(default_factory=list)
    update_of_batch: list[int] = field(default_factory=list)
    first_epoch: Epoch | None = None
    passes: int = 0  # of the first update
    planned_updates: int | None = None
    shuffles_later: bool = False  # it drew an order after its first update
    may_be_time_major: bool = True
    inference_from: int | None = None
    noise: dict[Noise, None] = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=dict)
    rates: dict[int, float] = field(default_factory=dict)
    updating: Updating = field(default_factory=lambda: Updating({}, {}))  # all else about its updates
    stopping: dict[str, object] = field(default_factory=dict)  # the settings of an early stopping that can be read
    lines: dict[str, str] = field(default_factory=dict)
    unseen: dict[str, str] = field(default_factory=dict)
    _values: int = 0

    def keep(self, batch: Batch, update: int) -> None:
        if batch.inputs and self._values < _MOST_VALUES:
            self._values += sum(array.size for array in (*batch.inputs.values(), *batch.labels.values()))
            self.batches.append(batch)
            self.update_of_batch.append(update)

    def note_repeats(self, gain: float) -> None:
        gains = self.updating.gains_of_repeats
        if len(gains) < _MOST_GAINS:
            self.updating = replace(self.updating, gains_of_repeats=(*gains, gain))

    def batching(self, updates: int | None, is_complete: bool, has_drawn: bool) -> Batching:
        """Return the batches, with only the arrays that come with the examples."""
        inputs, labels = self._names_of_data()
        batches, update_of_batch = [], []
        for batch, update in zip(self.batches, self.update_of_batch):
            if batch.inputs.keys() >= set(inputs) and batch.labels.keys() >= set(labels):
                batches.append(Batch(_only(batch.inputs, inputs), _only(batch.labels, labels)))
                update_of_batch.append(update)
        epoch = self.first_epoch or Epoch(0)
        shuffled = epoch.shuffled
        if self.shuffles_later and not shuffled:
            shuffled = True
        return Batching(
            batches,
            complete=is_complete,
            shuffled=shuffled,
            examples=epoch.examples,
            passes=self.passes or 1,
            updates=updates,
            may_be_time_major=self.may_be_time_major,
            has_drawn_order=has_drawn,
            update_of_batch=tuple(update_of_batch),
        )

    def _names_of_data(self) -> tuple[list[str], list[str]]:
        if not self.batches:
            return [], []
        numbers = {name: array for name, array in self.batches[0].inputs.items() if array.dtype.kind in "biuf"}
        states = [name for name, array in numbers.items() if array.dtype.kind == "f" and not array.any()]
        inputs = [name for name, array in numbers.items() if array.ndim and name not in states]
        if not inputs:
            self.batches = []
            return [], []
        return inputs, self._labels_of_each_example([numbers[name].shape for name in inputs])

    def _labels_of_each_example(self, shapes: list[tuple[int, ...]]) -> list[str]:
        """Leave out constants, such as the weights of classes."""
        first = self.batches[0].labels
        sizes = {size for shape in shapes for size in shape[:2] if size}
        large, varying = [], []
        for name, array in first.items():
            if array.ndim and array.dtype.kind in "biuf" and any(array.size % size == 0 for size in sizes):
                large.append(name)
                alike = [batch.labels[name] for batch in self.batches if name in batch.labels]
                if any(other.shape == array.shape and not np.array_equal(other, array) for other in alike):
                    varying.append(name)
        return varying or [name for name in large if first[name].shape[0] in sizes]


def _only(arrays: Named, names: list[str]) -> Named:
    return {name: arrays[name] for name in names}


def clipping_shown_by(given: list[Array], clipped: list[Array]) -> Clipping:
    """Read the clipping off what it made of gradients that were far too large."""
    cut = [after for before, after in zip(given, clipped) if np.linalg.norm(after) < 1e-3 * np.linalg.norm(before)]
    if not cut:
        return Clipping()
    largest = max(float(np.abs(gradient).max()) for gradient in cut)
    norms = [float(np.linalg.norm(gradient)) for gradient in cut]
    if all(np.allclose(np.abs(gradient), largest, rtol=1e-4, atol=0) for gradient in cut):
        kind, limit = VALUE, largest
    elif len(norms) > 1 and np.allclose(norms, norms[0], rtol=1e-4, atol=0):
        kind, limit = EACH_NORM, norms[0]
    else:
        kind, limit = GLOBAL_NORM, float(np.linalg.norm(norms))
    return Clipping(kind, float(f"{limit:.4g}"))
