"""The user's examples for scoring: which arrays are the labels, and which steps count."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....cases.layouts import length_mask
from .....cases.models.inputs import STEPS
from .....implementations.data.names import called, meaning_of
from .....implementations.names import hint
from .....implementations.programs.trees import as_numbers
from ....binding.binding import Binding
from ....binding.rows import DataRows

_LABELS_AT_ONCE = 4096  # examples


@dataclass(frozen=True)
class Examples:
    rows: DataRows
    inputs: list[str]
    labels: str  # none if empty
    lengths: str
    masks: dict[str, bool]  # whether each is true at the padding
    padding: str | None

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (*self.inputs, self.labels, self.lengths, *self.masks))))

    @property
    def labels_are_folders(self) -> bool:
        """Whether the labels are only the names of the folders that the examples lie in."""
        part = self.rows.data.parts[0]
        labels = part.arrays.get(self.labels)
        return labels is not None and labels.shape == () and str(labels.read()) == Path(part.name).parent.name

    def labels_at(self, start: int, count: int) -> Array:
        labels = self.rows.beside(self.labels, start, count)
        if labels.dtype.kind == "c":
            return np.asarray(as_numbers(labels))
        return labels

    def all_labels(self) -> Iterator[Array]:
        for run in self.rows.runs:
            size = max(1, min(_LABELS_AT_ONCE, 2**20 // self.labels_at(run.start, 1).size))
            for start in range(run.start, run.start + run.count, size):
                yield self.labels_at(start, min(size, run.start + run.count - start))

    def real(self, start: int, count: int, steps: int) -> Array | None:
        """[examples, steps], or as the mask was saved. Nothing if the data does not say."""
        masks = [self._mask(name, start, count) for name in self.masks]
        if self.lengths:
            masks.append(length_mask(self._lengths(start, count, steps), steps, self.padding or "right").T)
        if not masks:
            return None
        return np.asarray(np.logical_and.reduce([mask for mask in masks if mask.shape == masks[0].shape]))

    def _lengths(self, start: int, count: int, steps: int) -> Array:
        lengths = self.rows.beside(self.lengths, start, count).ravel()
        if len(lengths) != count or not np.isin(lengths, np.arange(steps + 1)).all():
            raise UsageError(
                f"{self.lengths} in {self.rows.data.name} is not one whole number up to {steps} (the steps) for each "
                "example. Save it so, or give it another name."
            )
        return lengths

    def _mask(self, name: str, start: int, count: int) -> Array:
        mask = self.rows.beside(name, start, count)
        while mask.ndim > 2 and 1 in mask.shape[1:]:
            mask = mask.squeeze(mask.shape.index(1, 1))
        if not np.isin(mask, (0, 1)).all():
            raise UsageError(f"{name} holds other values than 0 and 1. Save a mask that is 1 for what is to be scored.")
        return np.asarray(mask.astype(bool) != self.masks[name])


def examples_of(binding: Binding, padding: str | None) -> Examples:
    rows, recipe = binding.rows, binding.trial.recipe
    assert rows is not None
    data, sources = rows.data, binding.sources
    if unfilled := [one.name for one in recipe.inputs if one.role != "state" and one.name not in sources]:
        raise UsageError(f"{data.name} has no array for the input {unfilled[0]}. Add --data {unfilled[0]}=FILE.")
    inputs = [name for name in sources.values() if name in data.arrays]
    others = [name for name in data.arrays if name not in inputs]
    if meaning_of(inputs[0]) == "x" and inputs[0] not in sources and called("x", others):
        raise _which(data.name, "x", [inputs[0], *called("x", others)])
    told = {sources[one.name]: one for one in recipe.inputs if one.along == STEPS and sources.get(one.name) in inputs}
    lengths = [name for name, one in told.items() if one.role == "lengths"] or called("lengths", others)
    masks: dict[str, bool] = {}
    for name in others:
        if hint(name) == "mask" and data.arrays[name].holds_numbers:
            masks[name] = _true_at_padding(rows, name)
    masks |= {name: one.true_at_padding for name, one in told.items() if one.role == "mask" and len(one.shape) <= 3}
    lengths = lengths or [name for name in others if hint(name) == "lengths"]
    labels = called("labels", others) or [name for name in others[-1:] if name[0] == "#" and "." not in name]
    for meaning, names in (("labels", labels), ("lengths", lengths)):
        if len(names) > 1:
            raise _which(data.name, meaning, names)
    return Examples(rows, inputs, "".join(labels), "".join(lengths), masks, padding)


def _which(source: str, meaning: str, names: list[str]) -> UsageError:
    return UsageError(
        f"{source} holds {' and '.join(names)}. Name each array that is meant, as in --data {meaning}=FILE:{names[-1]}."
    )


def _true_at_padding(rows: DataRows, name: str) -> bool:
    """torch's masks are true at the padding, and most others at the real steps."""
    run = rows.runs[0]
    mask = rows.beside(name, 0, min(run.count, _LABELS_AT_ONCE)).astype(bool)
    if mask.ndim == 1:
        return False
    mask = np.asarray(mask.reshape(*mask.shape[:2], -1).any(axis=2))
    rises = (np.diff(mask.astype(int), axis=1) >= 0).all()
    if mask[:, 0].any() or not rises:
        return False
    if "pad" in name.lower():
        return True
    if mask[:, -1].all():
        return False
    raise UsageError(
        f"{name} is false at the start of every sequence, and all through some. Does it mark the padding? "
        "Then save it as padding_mask, or save its opposite."
    )
