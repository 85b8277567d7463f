"""Padding that would be scored as if it were data. The inputs show it, as steps of nothing but zeros."""

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .examples import Examples


def check_padding(x: Array, labels: Array, real: Array | None, examples: Examples, is_marked: bool) -> None:
    """For labels at each step. `x` is [examples, steps, …]; `is_marked`, the labels say themselves what is scored."""
    filled = np.asarray(np.nan_to_num(x).reshape(*x.shape[:2], -1).any(axis=2))
    if real is not None:
        is_by_lengths = examples.lengths and not examples.masks and examples.padding is None
        if is_by_lengths and filled[~real].any() and not filled[~real[:, ::-1]].any():
            raise UsageError(
                "The inputs are empty before each short sequence and have values after its length, so they look "
                "padded on the left. If so, add --padding left; if not, --padding right."
            )
        return
    blank = ~(np.logical_or.accumulate(filled, axis=1) & np.logical_or.accumulate(filled[:, ::-1], axis=1)[:, ::-1])
    if is_marked or labels.shape[:2] != blank.shape or blank.any(axis=1).mean() < 0.2:
        return
    there = np.unique(labels[blank], axis=0)
    is_empty_row = there.ndim == 2 and not there.any() and (labels[~blank].sum(axis=-1) == 1).all()
    if len(there) == 1 and not is_empty_row:
        raise UsageError(
            f"Many sequences start or end with steps of zeros, and {examples.labels} is always the same there. "
            "If that is padding, add lengths or a mask to the data, or name its label, as in --ignore 0. "
            "If it is to be scored, add --ignore none."
        )
