"""Several models' marks under one task: a few numbers for each example, added a batch at a time."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .closeness import Measure
from .labels import Labels
from .shares import auc_shares
from .task import Task

_MAX_RANKED = 50_000_000
_MAX_CONFUSED = 200  # classes
_AUC_DECIMALS = 14  # beyond these, two equal AUCs differ by the rounding of their shares


@dataclass(frozen=True)
class Standing:
    """A's metric against chance: predictions that know nothing of the example."""

    value: float
    chance: float
    skill: float  # 0 at chance, 1 without an error
    deviations: float  # how many standard errors it lies above chance


class Marks:
    def __init__(self, task: Task, labels: Labels) -> None:
        self.task, self.labels = task, labels
        self.left_out: Counter[str] = Counter()
        self.confusion: Counter[tuple[int, int]] = Counter()  # of a target and A's prediction, where classes are few
        # An entry for each batch:
        self._counts: list[Array] = []  # [examples]: the predictions that are scored
        self._sums: list[Array] = []  # [models, examples]: right predictions, or squared errors
        self._flips: list[Array] = []  # [models, examples]
        self._broken: list[Array] = []  # [examples]: A or B gives NaN where a prediction is due
        self._ranked: list[tuple[Array, Array, Array, Array]] = []  # scores, targets, columns and examples
        self._examples = 0
        self._targets: Counter[int] = Counter()
        self._predicted: Counter[int] = Counter()
        self._spread = np.zeros(3)  # of numbers: how many, their mean, and the sum of their squares about it

    def add(self, outputs: Sequence[Array], labels: Array, real: Array) -> None:
        """A's output first. `real` has its rank, and is false in the padding."""
        task = self.task
        targets, labelled = task.targets(labels, outputs[0], self.labels.name)
        real = np.broadcast_to(task.places(real), targets.shape)
        is_nan = np.stack([task.places(np.isnan(output)) for output in outputs[:2]])
        answered = ~is_nan.all(axis=0)
        scored = real & labelled & answered
        self.left_out["padding"] += int((~real).sum())
        self.left_out["unlabelled"] += int((real & ~labelled).sum())
        self.left_out["nan"] += int((real & labelled & ~answered).sum())
        broken = real & labelled & is_nan.any(axis=0)
        self._broken.append(np.asarray(broken.reshape(len(broken), -1).any(axis=1)))

        def by_example(array: Array) -> Array:
            return np.asarray(np.where(scored, array, 0).reshape(len(scored), -1).sum(axis=1))

        predictions = [task.predictions(output) for output in outputs]
        self._counts.append(by_example(scored))
        if task.kind == "number":
            self._sums.append(np.stack([by_example(np.square(one - targets)) for one in predictions]))
            self._add_spread(targets[scored])
        else:
            self._sums.append(np.stack([by_example(one == targets) for one in predictions]))
            self._flips.append(np.stack([by_example(one != predictions[0]) for one in predictions]))
            self._add_classes(targets[scored], predictions[0][scored])
        if task.metric == "auc":
            self._add_ranked(outputs, targets, scored)
        self._examples += len(scored)

    def _add_spread(self, targets: Array) -> None:
        if targets.size:
            count, mean, squares = self._spread
            total, step = count + targets.size, targets.mean() - mean
            squares += targets.var() * targets.size + step**2 * count * targets.size / total
            self._spread = np.array([total, mean + step * targets.size / total, squares])

    def _add_classes(self, targets: Array, predicted: Array) -> None:
        self._targets.update(_counted(targets))
        self._predicted.update(_counted(predicted))
        if self.labels.high < _MAX_CONFUSED:
            pairs = targets * _MAX_CONFUSED + np.clip(predicted, 0, _MAX_CONFUSED - 1)
            self.confusion.update({divmod(pair, _MAX_CONFUSED): n for pair, n in _counted(pairs).items()})

    def _add_ranked(self, outputs: Sequence[Array], targets: Array, scored: Array) -> None:
        if self._targets.total() > _MAX_RANKED:
            raise UsageError(f"An AUC is for at most {_MAX_RANKED:,} predictions. Use --metric accuracy, or less data.")
        places = np.nonzero(scored)
        scores = np.stack([self.task.scores(output)[scored] for output in outputs])
        columns = places[-1] % self.task.columns
        self._ranked.append((scores, targets[scored] == 1, columns, places[0] + self._examples))

    @property
    def count(self) -> int:
        return int(sum(counts.sum() for counts in self._counts))

    def shares(self) -> tuple[Array, Array]:
        """[models, examples] and [examples]: a model's metric is the sum of its row over the sum of the second."""
        if self.task.metric != "auc":
            return np.concatenate(self._sums, axis=1), np.concatenate(self._counts)
        scores, positive, columns, examples = (np.concatenate(one, axis=-1) for one in zip(*self._ranked))
        shares = [auc_shares(one, positive, columns, examples, self._examples) for one in scores]
        return np.stack(shares), np.ones(self._examples)

    def flips(self) -> Array | None:
        """[models, examples]: the predictions that are not A's."""
        if self.task.kind == "number":
            return None
        return np.concatenate(self._flips, axis=1)

    def drop(self) -> Measure:
        """Return how much worse B's metric is than A's, with each example's part of that."""
        shares, counts = self.shares()
        lost = shares[0] - shares[1]
        if self.task.metric == "mse":
            lost = -lost
        parts = lost / counts.sum()
        if self.task.metric == "auc":
            return self._measure("drop", round(float(parts.sum()), _AUC_DECIMALS), parts)
        return self._measure("drop", float(lost.sum() / counts.sum()), parts)

    def flipped(self) -> list[Measure]:
        """Return the share of B's predictions that are not A's; or nothing, for a regression."""
        flips = self.flips()
        if flips is None:
            return []
        parts = flips[1] / max(self.count, 1)
        return [self._measure("flipped", float(parts.sum()), parts)]

    def _measure(self, name: str, value: float, parts: Array) -> Measure:
        broken = np.concatenate(self._broken) | ~np.isfinite(parts)
        counted = (np.concatenate(self._counts) > 0) | broken
        return Measure(name, self.task.output.name, value, np.where(broken, np.nan, parts), counted)

    def standing(self, value: float) -> Standing:
        if self.task.metric == "mse":
            chance = float(self._spread[2] / self._spread[0])
            skill = 1 - value / max(chance, 1e-300)
            return Standing(value, chance, skill, skill * math.sqrt(self.count))
        if self.task.metric == "auc":
            chance, yes, no = 0.5, self._targets[1], self._targets[0]
            variance = (yes + no + 1) / (12 * yes * no)
        else:
            # As for Cohen's kappa.
            shares = np.array([(count, self._predicted[one]) for one, count in self._targets.items()]) / self.count
            chance = float(shares.prod(axis=1).sum())
            variance = max(chance + chance**2 - shares.prod(axis=1) @ shares.sum(axis=1), 1 / self.count) / self.count
        return Standing(value, chance, (value - chance) / max(1 - chance, 1e-9), (value - chance) / math.sqrt(variance))


def _counted(values: Array) -> dict[int, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist()))
