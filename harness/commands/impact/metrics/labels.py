"""What the labels are like, from one pass over all of them."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError

MARKS = (-1.0, -100.0, -999.0, -9999.0)  # what people write for "not scored"
_FEW = 4
_ROW_AXES = (-1, 1)  # where the classes of a one-hot row may lie


@dataclass
class Labels:
    name: str
    marks: Counter[float] = field(default_factory=Counter)  # how often each occurs
    count: int = 0
    texts: list[str] = field(default_factory=list)  # of the classes, in sorted order, if the labels are text
    # Of the values other than marks and NaN:
    low: float = math.inf
    high: float = -math.inf
    whole: bool = True
    few: list[float] = field(default_factory=list)  # the distinct ones, as far as there are only a few
    # The axes along which each row is empty, or else:
    sum_to_one: set[int] = field(default_factory=lambda: set(_ROW_AXES))
    one_high: set[int] = field(default_factory=lambda: set(_ROW_AXES))
    with_empty_rows: set[int] = field(default_factory=set)

    def numbers(self, labels: Array) -> Array:
        if self.texts:
            return np.searchsorted(self.texts, labels.astype(str)).astype(float)
        return labels.astype(float)

    def is_one_hot(self, axis: int) -> bool:
        """Smoothed rows and probabilities too."""
        if self.low < 0 or self.high > 1:
            return False
        return axis in self.sum_to_one or (axis in self.one_high and len(self.few) < _FEW)

    def two_values(self) -> tuple[float, float] | None:
        """No and yes. Beside a single other class, −1 is a class too."""
        if len(self.few) == 2:
            return self.few[0], self.few[1]
        if self.few == [1] and self.marks[-1]:
            return -1, 1
        return None


def survey(name: str, batches: Iterable[Array], ignore: tuple[float, ...] | None = None) -> Labels:
    """Each batch is [examples, …]. `ignore` are the marks, if the user has named them."""
    labels = Labels(name)
    texts: set[str] = set()
    for batch in batches:
        if batch.dtype.kind in "US":
            texts.update(np.unique(batch).astype(str).tolist())
        else:
            _add(labels, batch.astype(float), MARKS if ignore is None else ignore)
    if texts:
        _add_texts(labels, sorted(texts), MARKS if ignore is None else ignore)
    if not labels.few:
        raise UsageError(f"{name} holds only NaN and marks for 'not scored'. If those are values, add --ignore none.")
    return labels


def _add_texts(labels: Labels, texts: list[str], marks: tuple[float, ...]) -> None:
    try:
        numbers = np.array(texts).astype(float)
    except ValueError:
        if not texts[0].strip():
            raise UsageError(f"{labels.name} is empty for some examples. Remove those, or label them.") from None
        labels.texts, numbers = texts, np.arange(len(texts), dtype=float)
    _add(labels, numbers, marks)


def _add(labels: Labels, batch: Array, marks: tuple[float, ...]) -> None:
    labels.count += batch.size
    plain = np.isfinite(batch)
    for mark in marks:
        if found := np.count_nonzero(batch == mark):
            labels.marks[mark] += int(found)
            plain &= batch != mark
    values = batch[plain]
    if not values.size:
        return
    labels.low, labels.high = min(labels.low, values.min()), max(labels.high, values.max())
    labels.whole = labels.whole and not (values % 1).any()
    if len(labels.few) < _FEW:
        labels.few = np.union1d(labels.few, values)[:_FEW].tolist()
    if batch.ndim == 1 or labels.low < 0 or labels.high > 1:
        labels.sum_to_one.clear()
        labels.one_high.clear()
        return
    rows = np.where(plain, batch, 0)
    for axis in _ROW_AXES:
        sums = rows.sum(axis=axis)
        if (sums == 0).any():
            labels.with_empty_rows.add(axis)
        if not ((sums == 0) | (np.abs(sums - 1) < 0.005)).all():
            labels.sum_to_one.discard(axis)
        if not ((sums == 0) | ((rows > 0.5).sum(axis=axis) == 1)).all():
            labels.one_high.discard(axis)
