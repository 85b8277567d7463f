"""From a model's outputs and the labels to one score for each example, and from those to the metric."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ....cases.dtypes import Array
from ....cases.errors import UsageError
from ..auc import Ranking

METRICS = ("auc", "accuracy", "mse")


@dataclass(frozen=True)
class Head:
    """How an output, held as [examples, steps, features], is read as predictions."""

    name: str
    steps: int
    width: int
    whole_numbers: bool  # it holds the classes themselves
    threshold: float  # for a single score: 0.5 for a probability, and 0 for a logit

    @classmethod
    def of(cls, name: str, output: Array) -> "Head":
        probability = bool(((output >= 0) & (output <= 1)).all())
        return cls(name, *output.shape[1:], output.dtype.kind != "f", 0.5 if probability else 0.0)  # type: ignore[call-arg]

    def classes(self, output: Array) -> Array:
        if self.width > 1:
            return np.asarray(output.argmax(axis=-1))
        return output[..., 0] if self.whole_numbers else (output[..., 0] > self.threshold).astype(int)

    def rule(self) -> str:
        """What flips a prediction."""
        if self.width > 1:
            return f"the largest of the {self.width:,} values of {self.name} changes its place"
        return f"{self.name} changes" if self.whole_numbers else f"{self.name} crosses {self.threshold:g}"

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether an example's labels, of this shape, are one for each step or one for each value."""
        sizes = [size for size in shape if size > 1]
        return sizes in ([n for n in (self.steps,) if n > 1], [n for n in (self.steps, self.width) if n > 1])


@dataclass(frozen=True)
class Task:
    metric: str
    head: Head
    positive: float = 1  # of two label values, the larger

    def classes(self, labels: Array) -> Array:
        if labels.shape[-1] > 1:
            return np.asarray(labels.argmax(axis=-1))
        binary = self.metric == "auc" or (self.head.width == 1 and not self.head.whole_numbers)
        return (labels[..., 0] == self.positive).astype(int) if binary else labels[..., 0]

    def scores(self, output: Array, labels: Array, real: Array) -> Array:
        """For each example: its score for a ranking; or else its sum over the steps that are `real`."""
        if self.metric == "auc":
            scores = output[:, 0].astype(float)
            return np.asarray(np.nan_to_num(scores[:, 1] - scores[:, 0] if self.head.width == 2 else scores[:, 0]))
        if self.metric == "accuracy":
            each = self.head.classes(output) == self.classes(labels)
        else:
            each = np.square(output.astype(float) - labels).mean(axis=-1)
        return np.asarray(np.where(real, each, 0).sum(axis=1))

    def weighted(self, scores: Array, counts: Array, positives: Array) -> Callable[[Array], float]:
        """The metric, for weights of the examples."""
        if self.metric == "auc":
            return Ranking(scores, positives).auc
        return lambda weights: float(weights @ scores / max(weights @ counts, 1))


def task_for(heads: list[Head], name: str, shape: tuple[int, ...], values: Array, metric: str | None) -> Task:
    """`shape` is that of one example's labels. `values` are their distinct ones, or else a fraction among them."""
    head = next((head for head in heads if head.fits(shape)), None)
    if head is None:
        returned = " and ".join(f"{one.name} has {_sizes(one.steps, one.width)}" for one in heads)
        raise UsageError(
            f"{name} has {_sizes(*shape)} for each example, and {returned}. Save one label for each example or step, "
            "or one target for each value."
        )
    one_each = int(np.prod(shape)) == head.steps
    whole = not (values % 1).any()
    # Per-step labels mark their padding with a negative number.
    classes = values[values >= 0] if head.steps > 1 and one_each and head.width > 1 else values
    categorical = whole and (head.whole_numbers or len(classes) <= 2 or (one_each and head.width > 1))
    rankable = categorical and head.steps == 1 and head.width <= 2 and not head.whole_numbers
    metric = metric or ("auc" if rankable and len(classes) <= 2 else "accuracy" if categorical else "mse")
    if metric == "mse":
        if one_each and head.width > 1:
            raise UsageError(
                f"{name} has one number where {head.name} has {head.width}, so there is no squared error. "
                "Save classes, or a target for each value."
            )
        return Task(metric, head)
    if not categorical:
        raise UsageError(
            f"{name} holds {values[-1]:g} among other values, which are no classes of {head.name}. Use --metric mse."
        )
    if len(classes) == 1:
        raise UsageError(f"{name} has one class only: all are {classes[0]:g}. Give examples of at least two.")
    if metric == "auc" and not (rankable and len(classes) == 2):
        raise UsageError(
            f"An AUC needs two classes and a score for each example; {name} has {len(classes):,} classes, "
            f"and {head.name} {_sizes(head.steps, head.width)}. Use --metric accuracy."
        )
    if metric == "accuracy" and one_each and head.width > 1 and not 0 <= classes[0] <= classes[-1] < head.width:
        raise UsageError(
            f"{name} runs from {classes[0]:g} to {classes[-1]:g}, "
            f"and {head.name} has the classes 0 to {head.width - 1}. Number them from 0."
        )
    return Task(metric, head, classes[-1])


def _sizes(*sizes: int) -> str:
    kept = [f"{size:,}" for size in sizes if size > 1]
    return f"{' × '.join(kept)} values" if kept else "one value"
