"""Scoring several models' outputs, of which the first is A's, whole or a batch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import structs

from .....cases.dtypes import Array
from .....cases.errors import UsageError, one_of
from .....reports import words
from .....reports.impact.decoding import Decoding
from .....reports.impact.models import Moved, Shift
from .....reports.impact.scores import TITLES, Difference, Scoring
from .....reports.result import number
from .candidates import possible_tasks
from .choice import above_chance, choose
from .closeness import Closeness, Measure
from .labels import Labels, survey
from .marks import Marks, Standing
from .shares import resampled
from .shifts import Shifts
from .task import Asked, Output, Task

Outputs = Mapping[str, Array]  # each is [examples, …]


@dataclass(frozen=True)
class Scored:
    output: str
    runs: list[Scoring]  # for each model
    moved: list[Moved]  # in the second model
    shifts: list[Shift]  # of the second model, for each output that was looked at
    task: Task | None = None  # none without labels
    reading: str = ""  # the output, the labels, the metric, and what was left out
    notes: list[str] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)  # of the second model: all that fit its outputs
    decoding: Decoding | None = None  # if the output holds decoded sequences


def score(
    models: Mapping[str, Outputs],
    labels: Array | None,
    real: Array | None = None,
    asked: Asked | None = None,
    seed: int = 0,
) -> Scored:
    """Each model's metric, with its interval and its difference from the first; or a `UsageError` with a question.

    `models` has each model's outputs under its name. `real` is false for padding: [examples, steps], or [examples].
    """
    asked = asked or Asked()
    surveyed = None if labels is None else survey("labels", [labels], asked.ignore)
    scorer = Scorer(list(models), surveyed, asked)
    scorer.add(list(models.values()), labels, real)
    return scorer.finish(seed)


@dataclass
class _Watched:
    """One output."""

    output: Output
    shifts: list[Shifts]  # for each model after A
    marks: list[Marks]
    probability: bool = True  # so far, all of A's values lie between 0 and 1
    whole: bool = True
    unmasked: bool = False  # there is padding, and it has other steps than the mask


class Scorer:
    """It follows every task that the shapes allow, and chooses once it has seen all the data."""

    def __init__(
        self, names: Sequence[str], labels: Labels | None, asked: Asked, time: Mapping[str, int] | None = None
    ) -> None:
        """`time` has the axis of steps of each output that has one. Without it, that is guessed from the shapes."""
        self._names, self._labels, self._asked, self._time = names, labels, asked, time
        self._watched: list[_Watched] = []
        self._closeness: dict[str, Closeness] = {}  # of every output, whether or not the labels fit it

    @np.errstate(all="ignore")
    def add(self, models: Sequence[Outputs], labels: Array | None, real: Array | None) -> None:
        if not self._watched:
            self._watched = self._watch(models[0], labels, real)
        if len(models) > 1:
            self._add_closeness(models[0], models[1], real)
        if self._labels and labels is not None:
            labels = self._labels.numbers(labels)
        for watched in self._watched:
            outputs = self._outputs(models, watched.output.name)
            mask = _aligned(real, outputs[0].shape, watched.output.time)
            if real is not None and watched.output.time is not None:
                watched.unmasked |= bool(mask.all() and not real.all())
            for shifts, other in zip(watched.shifts, outputs[1:]):
                shifts.add(outputs[0], other, mask)
            watched.probability = watched.probability and not (((outputs[0] < 0) | (outputs[0] > 1)) & mask).any()
            watched.whole = watched.whole and not (outputs[0] % 1 > 0).any()
            if not watched.whole:
                watched.marks = [marks for marks in watched.marks if marks.task.kind != "class"]
            if not watched.probability:
                watched.marks = [marks for marks in watched.marks if not marks.task.cut]
            for marks in watched.marks:
                marks.add(outputs, marks.task.stand_in(outputs[0]) if labels is None else labels, mask)

    def _add_closeness(self, first: Outputs, other: Outputs, real: Array | None) -> None:
        for name in self._chosen(first):
            shape = first[name].shape
            time = self._time_of(name, shape, real)
            closeness = self._closeness.setdefault(name, Closeness(name, has_steps=time is not None))
            closeness.add(first[name], other.get(name), _aligned(real, shape, time))

    def _chosen(self, outputs: Outputs) -> list[str]:
        if self._asked.output:
            return [one_of("output", self._asked.output, outputs)]
        return list(outputs)

    def _watch(self, first: Outputs, labels: Array | None, real: Array | None) -> list[_Watched]:
        names = self._chosen(first)
        outputs = [Output(name, first[name].shape, self._time_of(name, first[name].shape, real)) for name in names]
        if self._labels is None or labels is None:
            tasks, surveyed = [task for output in outputs for task in _flipping(output)], Labels("")
        else:
            tasks, surveyed = possible_tasks(outputs, self._labels, labels.shape, self._asked), self._labels
        watched = []
        for output in outputs:
            if marks := [Marks(task, surveyed) for task in tasks if task.output == output]:
                watched.append(_Watched(output, [Shifts() for _ in self._names[1:]], marks))
        return watched

    def _time_of(self, name: str, shape: tuple[int, ...], real: Array | None) -> int | None:
        if self._time is not None:
            return self._time.get(name)
        if real is not None and real.ndim == 2 and real.shape[1] in shape[1:]:
            return shape.index(real.shape[1], 1)
        if len(shape) == 3 and shape[1] > 1 == shape[2]:
            return 1
        return None

    def _outputs(self, models: Sequence[Outputs], name: str) -> list[Array]:
        first = models[0][name]
        for model, outputs in zip(self._names, models):
            if name not in outputs or outputs[name].shape != first.shape:
                found = f"shape {outputs[name].shape}" if name in outputs else "no value"
                raise UsageError(f"{name} has shape {first.shape} in A, and {found} in {model}. Compare them first.")
        return [outputs[name] for outputs in models]

    @np.errstate(all="ignore")
    def finish(self, seed: int = 0) -> Scored:
        if self._labels is None:
            watched = max(self._watched, key=lambda one: one.shifts[0].relative)
            marks = _holding(watched)[0]
            runs = [Scoring(name=name, flipped=flipped) for name, flipped in zip(self._names, _flipped(marks))]
            return self._scored(watched, marks, runs)
        candidates = []
        for marks in (marks for watched in self._watched for marks in _holding(watched)):
            if marks.count:
                shares, counts = marks.shares()
                candidates.append((marks, marks.standing(float(shares[0].sum() / counts.sum()))))
        if not candidates:
            raise self._nothing_to_score()
        marks, standing = choose(candidates, self._asked)
        watched = next(one for one in self._watched if marks in one.marks)
        if watched.unmasked and not marks.left_out["unlabelled"] and self._asked.ignore is None:
            raise UsageError(
                f"{watched.output.name} has another number of steps than the lengths or the mask count, so its padding "
                f"is not known. Save {self._labels.name} with -100 there; or, to score every step, add --ignore none."
            )
        scored = self._scored(watched, marks, self._runs(marks, seed))
        return replace(scored, reading=_reading(marks), notes=[*_weak(standing), *scored.notes])

    def _nothing_to_score(self) -> UsageError:
        assert self._labels
        name, outputs = self._labels.name, " or ".join(one.output.name for one in self._watched)
        if any(marks.count == 0 for one in self._watched for marks in one.marks):
            return UsageError(f"Nothing is left to score: all of {outputs} is padding, NaN, or without a label.")
        return UsageError(f"{name} has over two classes, and {outputs} one score. For quantities, use --metric mse.")

    def _runs(self, marks: Marks, seed: int) -> list[Scoring]:
        shares, counts = marks.shares()
        return scorings(self._names, marks.task.metric, shares, counts, _flipped(marks), seed)

    def _scored(self, watched: _Watched, marks: Marks, runs: list[Scoring]) -> Scored:
        flips, moved, shifts, notes = marks.flips(), [], [], []
        for _, example, a, b in watched.shifts[0].moved if watched.shifts else ():
            flipped = flips is not None and bool(flips[1, example])
            moved.append(Moved(example=example, a=number(a), b=number(b), flipped=flipped))
        for one in [watched] if self._labels else self._watched:
            shifts += [self._shift(one.output.name, other, marks.task) for other in one.shifts[:1]]
        broken = [one.broken[0] for one in watched.shifts[:1]] + [one.broken[1] for one in watched.shifts]
        for name, count in zip(self._names, broken):
            if count:
                notes.append(f"{name} returned NaN or infinity for {count:,} examples.")
        return Scored(watched.output.name, runs, moved, shifts, marks.task, notes=notes, measures=self._measures(marks))

    def _shift(self, name: str, shifts: Shifts, task: Task) -> Shift:
        mean, largest = number(shifts.mean), number(shifts.largest)
        shift = Shift(output=name, mean=mean, largest=largest, correlation=shifts.correlation)
        measure = self._closeness[name].usual_measure()
        if measure is None or (self._labels and task.kind != "number"):  # the labels show that these are classes
            return shift
        median = float(np.median(measure.by_example[measure.counted]))
        return structs.replace(shift, measure=measure.name, median=number(median), lowest=number(measure.value))

    def _measures(self, marks: Marks) -> list[Measure]:
        if len(self._names) == 1:
            return []
        measures = []
        if self._labels:
            measures += [marks.drop(), *marks.flipped()]
        else:
            for watched in self._watched:
                measures += _holding(watched)[0].flipped()
        for closeness in self._closeness.values():
            measures += closeness.measures()
        return measures


def scorings(
    names: Sequence[str], metric: str, shares: Array, counts: Array, flips: Sequence[float | None], seed: int
) -> list[Scoring]:
    """Each model's metric is the sum of its row of `shares`, over the sum of `counts`."""
    values, drawn = shares.sum(axis=1) / counts.sum(), resampled(shares, counts, seed)
    if metric == "auc":
        drawn = drawn.clip(0, 1)
    runs = []
    for k, (name, flipped) in enumerate(zip(names, flips)):
        low, high = map(number, np.percentile(drawn[k], (2.5, 97.5)))
        least, most = map(number, np.percentile(drawn[k] - drawn[0], (2.5, 97.5)))
        change = Difference(value=number(values[k] - values[0]), low=least, high=most) if k else None
        value = number(values[k])
        runs.append(
            Scoring(name=name, metric=metric, value=value, low=low, high=high, difference=change, flipped=flipped)
        )
    return runs


def _aligned(real: Array | None, shape: tuple[int, ...], time: int | None) -> Array:
    """The mask, with the rank of an output."""
    sizes = [1] * len(shape)
    if real is None:
        return np.ones(sizes, bool)
    if real.ndim > 2 and real.size == np.prod(shape):
        return real.reshape(shape)
    sizes[0] = len(real)
    if real.size == len(real):
        return real.reshape(sizes)
    if time is None:
        return np.asarray(real.reshape(len(real), -1).any(axis=1)).reshape(sizes)
    sizes[time] = shape[time]
    if real.size != np.prod(sizes):
        return np.ones([1] * len(shape), bool)
    return real.reshape(sizes)


def _flipping(output: Output) -> list[Task]:
    """Without labels, the tasks that say when a prediction flips."""
    wide = [axis for axis in range(1, len(output.shape)) if output.shape[axis] > 1 and axis != output.time]
    if wide:
        return [Task(output, "largest", "accuracy", axis=wide[-1])]
    return [Task(output, "class", "accuracy"), *(Task(output, "yes-no", "accuracy", cut=cut) for cut in (0, 0.5))]


def _holding(watched: _Watched) -> list[Marks]:
    """The tasks that fit A's values, now that all are known: classes, probabilities or neither."""
    classes = [marks for marks in watched.marks if marks.task.kind == "class"]
    probabilities = [marks for marks in watched.marks if marks.task.cut]
    return classes or probabilities or watched.marks


def _flipped(marks: Marks) -> list[float | None]:
    flips = marks.flips()
    if flips is None:
        return [None] * len(marks.shares()[0])
    return list((flips.sum(axis=1) / max(marks.count, 1)).tolist())


def _reading(marks: Marks) -> str:
    task, labels = marks.task, marks.labels
    metric = TITLES[task.metric]
    if task.columns > 1 and task.metric == "auc":
        metric = "AUC, averaged over the answers that have both classes,"
    text = f"The {metric} is that of {words.output(task.output.name)} against {labels.name}, "
    text += f"read as {task.reading(labels)}."
    marked = " or ".join(f"{mark:g}" for mark in task.ignored) or "NaN"
    reasons = {
        "padding": "outside the lengths or the mask",
        "unlabelled": "whose row has no class" if task.one_hot else f"whose label is {marked}",
        "nan": "for which A and B both give NaN",
    }
    left = [f"{count:,} {reasons[reason]}" for reason, count in marks.left_out.items() if count]
    return f"{text} Scored: {marks.count:,} predictions." + (f" Left out: {'; '.join(left)}." if left else "")


def _weak(standing: Standing) -> list[str]:
    if above_chance(standing):
        return []
    return [f"A is not clearly better than chance ({standing.chance:.3g}), so there is little for B to lose."]
