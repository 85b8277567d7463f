"""A task: one way to hold an output against the labels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError, one_of
from .....reports import words
from .....reports.impact.scores import ERROR_RATES
from .labels import Labels

METRICS = ("auc", "accuracy", "mse", *ERROR_RATES)
NO_CLASS = -(2**40)  # what NaN predicts


@dataclass(frozen=True)
class Asked:
    """What the user has said, so that it need not be read from the data."""

    metric: str | None = None
    output: str | None = None
    first_class: int | None = None
    ignore: tuple[float, ...] | None = None  # the labels that are not scored

    def __post_init__(self) -> None:
        if self.metric:
            object.__setattr__(self, "metric", one_of("metric", self.metric.lower(), METRICS))

    @property
    def needs_labels(self) -> bool:
        """Without labels, an error rate is taken against A."""
        return self.metric not in ERROR_RATES and self != Asked(output=self.output)


def ignored_labels(texts: list[str] | None) -> tuple[float, ...] | None:
    """From the values of --ignore."""
    if not texts:
        return None
    try:
        return tuple(float(text) for text in texts if text.lower() != "none")
    except ValueError:
        raise UsageError(f"--ignore {' '.join(texts)} is no number. Give a label such as 0 or 255, or none.") from None


@dataclass(frozen=True)
class Output:
    name: str
    shape: tuple[int, ...]  # of one batch: the examples first
    time: int | None = None  # its axis of steps


@dataclass(frozen=True)
class Task:
    output: Output
    # The largest of several values is the class; each value is yes or no; each is a class; each is a number.
    kind: Literal["largest", "yes-no", "class", "number"]
    metric: str
    ignored: tuple[float, ...] = ()
    axis: int = -1  # of the classes, for "largest"
    one_hot: bool = False
    first: int = 0  # the label of the first class
    yes: float | None = None  # the label of the positive class, where there are two
    cut: float = 0.0  # for "yes-no": 0.5 for a probability, and 0 for a logit
    doubt: str = ""  # the question to ask, unless A scores clearly above chance
    question: str = ""  # the one to ask if this task is chosen

    @property
    def columns(self) -> int:
        """How many questions of yes or no each example or step answers."""
        shape = self.output.shape
        if self.kind != "yes-no" or len(shape) == 1 or self.output.time == len(shape) - 1:
            return 1
        return shape[-1]

    def places(self, array: Array) -> Array:
        """From a mask of the output's rank to one with an entry for each prediction."""
        if self.kind == "largest":
            return np.asarray(array.any(axis=self.axis))
        return array

    def predictions(self, output: Array) -> Array:
        if self.kind == "number":
            return output.astype(float)
        if self.kind == "largest":
            predicted = output.argmax(axis=self.axis)
        elif self.kind == "yes-no":
            predicted = output > self.cut
        else:
            predicted = output
        return np.where(self.places(np.isnan(output)), NO_CLASS, predicted).astype(np.int64)

    def scores(self, output: Array) -> Array:
        """For a ranking: the higher, the more positive. NaN stands where a class is cut from the other."""
        scores = output.astype(float)
        if self.kind == "largest":
            scores = scores.take(1, self.axis) - scores.take(0, self.axis)
        return np.asarray(np.nan_to_num(scores, nan=self.cut))

    def targets(self, labels: Array, output: Array, name: str) -> tuple[Array, Array]:
        """In the shape of the predictions; and which of them are scored."""
        shape = output.shape
        if self.kind == "largest" and not self.one_hot:
            shape = tuple(np.delete(shape, self.axis))
        if sizes(labels.shape) != sizes(shape):
            raise misfit(name, labels.shape, [Output(self.output.name, output.shape)])
        labels = labels.reshape(shape)
        scored = np.isfinite(labels) & ~np.isin(labels, self.ignored)
        labels = np.where(scored, labels, 0)
        if self.one_hot:
            return labels.argmax(axis=self.axis), labels.max(axis=self.axis) > 0
        if self.kind == "number":
            return labels, scored
        if self.yes is not None:
            return (labels == self.yes).astype(np.int64), scored
        return labels.astype(np.int64) - self.first, scored

    def stand_in(self, output: Array) -> Array:
        """Labels for data that has none, by which the flips can be counted."""
        return np.zeros(self.places(output).shape)

    def flip_rule(self) -> str:
        name = words.output(self.output.name)
        if self.kind == "largest":
            return f"the largest of the {self.output.shape[self.axis]:,} values of {name} changes its place"
        return {"yes-no": f"{name} crosses {self.cut:g}", "class": f"{name} changes", "number": ""}[self.kind]

    def reading(self, labels: Labels) -> str:
        """What the labels were taken for, as it follows "read as"."""
        if self.kind == "number":
            return "a target for each value"
        unit = "example" if self.output.time is None or self.output.shape[self.output.time] == 1 else "step"
        if self.one_hot:
            return f"a row of {self.output.shape[self.axis]:,} classes for each {unit}, whose largest is the class"
        if self.yes is None:
            return f"a class for each {unit}, numbered {self._numbering(labels)}"
        yes = labels.texts[-1] if labels.texts else f"{self.yes:g}"
        if self.columns > 1:
            return f"{self.columns:,} answers of yes ({yes}) or no for each {unit}"
        return f"yes ({yes}) or no for each {unit}"

    def _numbering(self, labels: Labels) -> str:
        if not labels.texts:
            return f"from {self.first}"
        listed = ", ".join(f"{text} = {k}" for k, text in enumerate(labels.texts[:5]))
        return f"in sorted order ({listed})"


def sizes(shape: tuple[int, ...]) -> list[int]:
    """Of one example, without axes of size one."""
    return [size for size in shape[1:] if size != 1]


def misfit(name: str, shape: tuple[int, ...], outputs: list[Output]) -> UsageError:
    returned = " and ".join(f"{one.name} has {_values(one.shape)}" for one in outputs)
    return UsageError(
        f"{name} has {_values(shape)} for each example, and {returned}. Save one label for each example or step "
        "that the model predicts, or one target for each value."
    )


def _values(shape: tuple[int, ...]) -> str:
    if not sizes(shape):
        return "one value"
    return " × ".join(f"{size:,}" for size in sizes(shape)) + " values"
