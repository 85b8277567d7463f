"""Labelled ragged sequences: the generated ones, and the split into training and held-out."""

from dataclasses import dataclass, replace

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....cases.layouts import length_mask

SEQUENCES, STEPS, FEATURES = 15_337, 20, 4
_DECAY = 0.7
_MAX_VALUES = 4000  # in one generated sequence, which makes half a gigabyte in all
_HELD_OUT_SHARE = 0.2
_MAX_HELD_OUT = 20_000


@dataclass(frozen=True)
class Dataset:
    x: Array  # [N, T, I]
    lengths: Array  # [N], from 1 to T
    labels: Array  # [N], true for the positive class
    notes: tuple[str, ...] = ()  # how the user's files were read

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array) -> "Dataset":
        return Dataset(self.x[rows], self.lengths[rows], self.labels[rows])

    @property
    def real(self) -> Array:
        """[N, T], false in the padding."""
        return length_mask(self.lengths, self.x.shape[1]).T


def synthetic(stream: np.random.RandomState, steps: int = STEPS, features: int = FEATURES) -> Dataset:
    """Noisy labels that depend on the last step, which needs no memory, and on a decaying history, which does."""
    if steps * features > _MAX_VALUES:
        raise UsageError(
            f"{SEQUENCES:,} generated sequences of {steps:,} steps and {features:,} features would take too much "
            f"memory. Pin sizes whose product is at most {_MAX_VALUES:,}, or give fewer sequences with --data."
        )
    lengths = stream.randint(min(2, steps), steps + 1, SEQUENCES)
    age = lengths[:, None] - 1 - np.arange(steps)
    x = stream.standard_normal((SEQUENCES, steps, features)) * (age >= 0)[..., None]
    last = (x[..., 0] * (age == 0)).sum(axis=1)
    history = (x[..., -1] * (age > 0) * _DECAY ** np.abs(age)).sum(axis=1)
    return Dataset(x, lengths, 0.8 * last + 0.7 * history > stream.logistic(size=SEQUENCES))


def split(data: Dataset, stream: np.random.RandomState) -> tuple[Dataset, Dataset]:
    """The training and the held-out part: shuffled, standardised, zero-padded, and each with both classes."""
    order, share = stream.permutation(len(data)), min(_HELD_OUT_SHARE, _MAX_HELD_OUT / len(data))
    held = np.zeros(len(data), bool)
    for members in (order[data.labels[order]], order[~data.labels[order]]):
        held[members[: max(2, round(share * len(members)))]] = True
    seen = data.x[data.real & ~held[:, None]]
    spread = np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), 1.0)
    data = replace(data, x=np.where(data.real[..., None], (data.x - seen.mean(axis=0)) / spread, 0.0))
    return data[order[~held[order]]], data[order[held[order]]]
