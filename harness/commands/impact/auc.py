"""The ROC curve, the area under it, and the paired bootstrap."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ....cases.dtypes import Array

RESAMPLES = 1000
DECIMALS = 4
_ROC_POINTS = 200


class Ranking:
    """Scores sorted once, so that each resample costs only a count."""

    def __init__(self, scores: Array, labels: Array) -> None:
        self._ranks, self._labels = np.unique(scores, return_inverse=True)[1], labels

    def _counts(self, weights: Array | float) -> tuple[Array, Array]:
        """How many negatives and positives have each distinct score, from the lowest."""
        return np.bincount(self._ranks, weights * ~self._labels), np.bincount(self._ranks, weights * self._labels)

    def auc(self, weights: Array | float = 1.0) -> float:
        """The chance that a positive scores above a negative, with a tie as half."""
        negatives, positives = self._counts(weights)
        return float(positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum()))

    def roc(self) -> list[tuple[float, float]]:
        rates = np.stack([np.append(0, n[::-1].cumsum() / n.sum()) for n in self._counts(1.0)], axis=1)
        kept = np.unique(np.linspace(0, len(rates) - 1, _ROC_POINTS).round().astype(int))
        return [(false, true) for false, true in rates[kept].round(DECIMALS).tolist()]


def bootstrap(metrics: Sequence[Callable[[Array], float]], labels: Array, stream: np.random.RandomState) -> Array:
    """[metrics, RESAMPLES]. All see the same resamples, as weights, each with as many of each class as the data."""
    classes = [members for members in (np.flatnonzero(labels), np.flatnonzero(~labels)) if members.size]
    values = np.empty((len(metrics), RESAMPLES))
    for k in range(RESAMPLES):
        drawn = np.concatenate([stream.choice(members, len(members)) for members in classes])
        weights = np.bincount(drawn, minlength=len(labels))
        values[:, k] = [metric(weights) for metric in metrics]
    return values


def interval(resampled: Array) -> tuple[float, float]:
    """The central 95%, rounded outwards: a few pairs that rounding has swapped must not exclude zero."""
    low, high = np.percentile(resampled, (2.5, 97.5)) * 10**DECIMALS
    return math.floor(low) / 10**DECIMALS, math.ceil(high) / 10**DECIMALS
