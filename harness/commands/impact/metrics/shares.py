"""Each metric as a sum of the examples' shares, so that one bootstrap serves them all and costs little."""

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from ..auc import RESAMPLES

_GROUPS = 2000


def auc_shares(scores: Array, positive: Array, columns: Array, examples: Array, count: int) -> Array:
    """[count]: their mean is the AUC, averaged over the columns that have both classes.

    They are DeLong's: a prediction's share follows from how many of the other class it is ranked rightly against.
    """
    aucs, shares = [], np.zeros(count)
    order = np.argsort(columns, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1):
        yes = positive[members]
        if yes.all() or not yes.any():
            continue
        ranks = np.unique(scores[members], return_inverse=True)[1]
        negatives, positives = (np.bincount(ranks, one) / one.sum() for one in (~yes, yes))
        # A tie counts as half.
        below, above = negatives.cumsum() - negatives / 2, 1 - positives.cumsum() + positives / 2
        right = np.where(yes, below[ranks], above[ranks])
        aucs.append(right[yes].mean())
        shares += np.bincount(examples[members], (right - aucs[-1]) / np.where(yes, yes.sum(), (~yes).sum()), count)
    if not aucs:
        raise UsageError("The labels that are scored have one class only. Give examples of both.")
    return np.asarray(np.mean(aucs) + count * shares / len(aucs))


def resampled(shares: Array, counts: Array, seed: int) -> Array:
    """[models, RESAMPLES]. All models see the same resamples. Many examples are drawn in random groups."""
    stream = np.random.RandomState(seed)
    size = min(len(counts), _GROUPS)
    groups = stream.permutation(len(counts)) % size
    sums = np.stack([np.bincount(groups, row, size) for row in (counts, *shares)])
    values = np.empty((len(sums), RESAMPLES))
    for k in range(RESAMPLES):
        values[:, k] = sums[:, stream.randint(size, size=size)].sum(axis=1)
    values = values[:, values[0] > 0]
    return np.asarray(values[1:] / values[0])
