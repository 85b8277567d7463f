"""From held-out predictions to the runs of the record."""

from collections.abc import Sequence

import numpy as np

from .....cases.dtypes import Array
from .....reports.impact.cells import Run
from .....reports.impact.scores import Difference
from ..auc import DECIMALS, Ranking, bootstrap, interval
from .attempts import Attempt
from .training import usable


def score(attempts: Sequence[Attempt], labels: Array, stream: np.random.RandomState) -> list[Run]:
    """The first attempt is the baseline. Within a scenario, each has one more fix than the one before."""
    logits = [usable(attempt.model.logits) for attempt in attempts]
    rankings = [Ranking(scores, labels) for scores in logits]
    aucs = [ranking.auc() for ranking in rankings]
    resampled = bootstrap([ranking.auc for ranking in rankings], labels, stream)
    runs: list[Run] = []
    for k, attempt in enumerate(attempts):
        low, high = interval(resampled[k] - resampled[0])
        difference = Difference(value=_short(aucs[k] - aucs[0]), low=low, high=high)
        won_back = share = None
        if attempt.fixes:
            earlier = [j for j in range(k) if attempts[j].scenario == attempt.scenario]
            won_back, loss = aucs[k] - aucs[earlier[-1]], runs[earlier[0]].difference
            share = won_back / (aucs[0] - aucs[earlier[0]]) if loss and loss.lost else None
        low, high = interval(resampled[k])
        runs.append(
            Run(
                name=attempt.name,
                auc=_short(aucs[k]),
                low=low,
                high=high,
                scenario=attempt.scenario,
                trained_on=attempt.trained_on,
                served_with=attempt.served_with,
                fixes=attempt.fixes,
                difference=difference if k else None,
                flipped=_short(np.mean((logits[k] > 0) != (logits[0] > 0))),
                won_back=None if won_back is None else _short(won_back),
                share_won_back=None if share is None else _short(share),
                roc=rankings[k].roc(),
                learning=attempt.model.learning,
            )
        )
    return runs


def _short(value: float | np.floating) -> float:
    return round(float(value), DECIMALS) + 0.0  # never −0.0
