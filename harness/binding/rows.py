"""The user's examples, numbered from the first part of the data to the last, and read a batch at a time."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from ...cases.models.inputs import BATCH, STEPS, ModelInput
from ...cases.models.recipe import Run
from ...cases.padding import without_nan_padding
from ...implementations.data.parts import Part
from ...implementations.data.stored import Stored
from .data import Sample


@dataclass(frozen=True)
class _Group:
    """One part; or several that are one example each and have the same shapes, so that they can share a batch."""

    run: Run
    parts: Sequence[Part]


class DataRows:
    def __init__(self, sample: Sample, inputs: Mapping[str, ModelInput]) -> None:
        """`inputs` has the input that each array fills, the main one first."""
        self.data, self._view, self._example, self._inputs = sample.data, sample.view, sample.part, inputs
        self._starts = sample.starts if any(sample.starts) else ()
        rate = sample.part.arrays[sample.view.main].rate
        self.seconds_in_a_step = sample.hop / rate if rate else 0.0
        self._source, self._main = next(iter(inputs.items()))
        self._axes = {name: self._axes_of(name) for name in inputs}
        self._groups: list[_Group] = []
        start = 0
        for (_, sizes), alike in itertools.groupby(self.data.parts, self._likeness):
            parts, (count, steps) = list(alike), sizes
            self._groups.append(_Group(Run(start, count * len(parts), steps, parts[0].name), parts))
            start += count * len(parts)
        self.count = start
        self.runs = [group.run for group in self._groups]

    def _likeness(self, part: Part) -> tuple[object, tuple[int, int]]:
        sizes = self._sizes(part)
        count, steps = sizes.get(BATCH, 1), sizes.get(STEPS, 1)
        if count > 1 or self._starts or not all(BATCH in axes for axes in self._axes.values()):
            return id(part), (count, steps)
        return [stored.shape for stored in part.arrays.values()], (count, steps)

    def _sizes(self, part: Part) -> dict[str, int]:
        """Of each group of axes. On its other axes, every part has to be like the sample."""
        sizes: dict[str, int] = {}
        for name, axes in self._axes.items():
            shape = self._view.of(part, name).shape
            sizes = {group: size for group, size in zip(axes, shape) if isinstance(group, str)} | sizes
            wanted = tuple(sizes.get(group, 0) if isinstance(group, str) else group for group in axes)
            if shape != wanted or not all(shape):
                taken = ", ".join(map(str, axes if name == self._source else wanted))
                raise UsageError(
                    f"{name} in {part.name} has shape {part.arrays[name].shape}, and the model takes "
                    f"{self._inputs[name].name} as [{taken}]. Save it so, or leave it out."
                )
        return sizes

    def _axes_of(self, name: str) -> tuple[int | str, ...]:
        shape, axes = self._view.of(self._example, name).shape, self._inputs[name].shape
        if len(axes) > len(shape):  # a model of one step has been given an axis of steps
            axes = tuple(size for size in axes if size != STEPS)
        if len(axes) != len(shape):
            return shape
        return tuple(group if isinstance(group, str) else size for group, size in zip(axes, shape))

    def take(self, start: int, count: int) -> dict[str, Array]:
        """For each input. Past the end of a run, its first examples come again."""
        values = {}
        for name, one in self._inputs.items():
            axes = self._axes[name]
            if BATCH in axes:
                values[one.name] = self._read(name, start, count, axes.index(BATCH))
            else:
                values[one.name] = self._view.of(self._group_at(start).parts[0], name).read()
            if one.role == "lengths" and one.along == STEPS:
                self._check_lengths(name, values[one.name], start)
            if STEPS in one.shape and STEPS not in axes:
                values[one.name] = np.expand_dims(values[one.name], one.shape.index(STEPS))
        lengths = [values[one.name] for one in self._inputs.values() if one.role == "lengths"]
        return {
            name: without_nan_padding(array, lengths[0].ravel() if lengths else None) for name, array in values.items()
        }

    def beside(self, name: str, start: int, count: int) -> Array:
        """Any array with something for each example, such as the labels, as [examples, …]."""
        group = self._group_at(start)
        shape, size = group.parts[0].arrays[name].shape, group.run.count // len(group.parts)
        if name in self._inputs and BATCH in self._axes[name]:
            axis: int | None = self._axes[name].index(BATCH)
        else:
            axis = self._axis_of(self._view.of(group.parts[0], name).shape, size)
        if axis is None and size > 1:
            raise UsageError(
                f"{name} in {group.run.name} has shape {shape}, and {self._source} holds {size:,} examples. "
                "Save one for each."
            )
        return np.moveaxis(self._read(name, start, count, axis), axis or 0, 0)

    def _axis_of(self, shape: tuple[int, ...], examples: int) -> int | None:
        fitting = [axis for axis, size in enumerate(shape[:2]) if size == examples]
        if self._main.axes.batch in fitting:
            return self._main.axes.batch
        return next(iter(fitting), None)

    def origin_of(self, row: int) -> tuple[int, int]:
        """The example that a row is, or is a piece of; and the number that its first step has there."""
        row %= self.count
        if not self._starts:
            return row, 0
        part = bisect.bisect(self.runs, row, key=lambda run: run.start) - 1
        later_pieces = part + 1 - self._starts[: part + 1].count(0)  # each is a single row
        return row - later_pieces, self._starts[part]

    @property
    def has_pieces(self) -> bool:
        """Whether a long recording was cut, so that several rows make one example."""
        return bool(self._starts)

    def name_of(self, row: int) -> str:
        """The file that holds this example alone, if there is one."""
        group = self._group_at(row)
        if len(self.data.parts) == 1 or self.data.in_batches or group.run.count > len(group.parts):
            return ""
        return group.parts[row - group.run.start].name

    def _group_at(self, row: int) -> _Group:
        return self._groups[bisect.bisect(self.runs, row % self.count, key=lambda run: run.start) - 1]

    def _read(self, name: str, start: int, count: int, axis: int | None) -> Array:
        """Without an `axis`, each part is one example, and they are stacked."""
        group = self._group_at(start)
        rows = (start % self.count - group.run.start + np.arange(count)) % group.run.count
        if axis is None:
            return np.stack([self._view.of(group.parts[row], name).read() for row in rows.tolist()])
        if len(group.parts) > 1:
            return np.concatenate([self._view.of(group.parts[row], name).read() for row in rows.tolist()], axis)
        return _rows_of(self._view.of(group.parts[0], name), rows, axis)

    def _check_lengths(self, name: str, lengths: Array, start: int) -> None:
        run = self._group_at(start).run
        if (wrong := lengths[~((lengths >= 1) & (lengths <= run.steps))]).size:
            raise UsageError(f"{name} in {run.name} holds {wrong[0]}. Lengths run from 1 to {run.steps} (the steps).")


def _rows_of(stored: Stored, rows: Array, axis: int) -> Array:
    stretches = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
    blocks = [stored.read(slice(int(one[0]), int(one[-1]) + 1), axis) for one in stretches]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis)
