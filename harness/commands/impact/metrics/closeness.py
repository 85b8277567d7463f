"""The cosine and the signal-to-noise ratio between A's and B's output, for each example. They need no labels."""

import math
from dataclasses import dataclass

import numpy as np

from .....cases.dtypes import Array

# These choose only which measure a report shows unasked. No limit depends on them.
_EMBEDDING_SIZES = range(16, 4097)
_LEAST_SAMPLES = 512
_MOST_CHANNELS = 2


@dataclass(frozen=True)
class Measure:
    """One way to say how far B is from A, on one output."""

    name: str  # drop, flipped, cosine or snr
    output: str
    value: float  # over all the data: the drop, the share that flips, or the lowest cosine or SNR
    by_example: Array  # NaN where A or B gives no number
    counted: Array  # false for an example of which nothing is left, such as one that is all padding


class Closeness:
    """Sums over the values of each example of one output, added a batch at a time."""

    def __init__(self, output: str, has_steps: bool) -> None:
        self._output, self._has_steps = output, has_steps
        self._sums: list[Array] = []  # [4, examples]: of a², b², a·b and (b − a)²
        self._counted: list[Array] = []
        self._largest_shape: tuple[int, ...] = ()  # of an example
        self._has_negatives = False
        self._has_fractions = False

    def add(self, first: Array, other: Array | None, real: Array) -> None:
        """Add a batch of A and of B, each [examples, …]. `real` has their rank, and is false in the padding."""
        if other is None or other.shape != first.shape:
            other = np.full(first.shape, np.nan)
        self._largest_shape = max(self._largest_shape or first.shape[1:], first.shape[1:], key=math.prod)
        real = np.broadcast_to(real, first.shape)
        a = np.where(real, first, 0).reshape(len(first), -1).astype(float)
        b = np.where(real, other, 0).reshape(len(first), -1).astype(float)
        noise = b - a
        self._sums.append(np.stack([_dot(a, a), _dot(b, b), _dot(a, b), _dot(noise, noise)]))
        self._counted.append(np.asarray(real.reshape(len(real), -1).any(axis=1)))
        self._has_negatives = self._has_negatives or bool((a < 0).any())
        self._has_fractions = self._has_fractions or bool((a % 1 != 0).any())

    def measures(self) -> list[Measure]:
        """Return those that fit the output. Ids have neither, and a single number has no cosine."""
        if not (self._has_negatives or self._has_fractions):
            return []
        sums = np.concatenate(self._sums, axis=1)
        signal, other, product, noise = np.where(np.isfinite(sums).all(axis=0), sums, np.nan)
        # Two equal outputs agree even if both are zero. Zero beside anything else has nothing in common with it.
        lengths = np.sqrt(signal) * np.sqrt(other)
        cosine = np.where(lengths == 0, 0, product / lengths).clip(-1, 1)
        snr = self._measure("snr", np.where(noise == 0, np.inf, 10 * np.log10(signal / noise)))
        if math.prod(self._largest_shape) == 1:
            return [snr]
        return [self._measure("cosine", np.where(noise == 0, 1, cosine)), snr]

    def usual_measure(self) -> Measure | None:
        """Return the SNR if the output looks like sound, and the cosine if it looks like an embedding."""
        measures = {measure.name: measure for measure in self.measures()}
        size, longest = math.prod(self._largest_shape), max(self._largest_shape, default=1)
        if not self._has_steps and size == longest and size in _EMBEDDING_SIZES:
            return measures.get("cosine")
        if self._has_negatives and longest >= _LEAST_SAMPLES and size <= _MOST_CHANNELS * longest:
            return measures.get("snr")
        return None

    def _measure(self, name: str, by_example: Array) -> Measure:
        counted = np.concatenate(self._counted)
        return Measure(name, self._output, float(by_example[counted].min(initial=np.inf)), by_example, counted)


def _dot(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", left, right))
