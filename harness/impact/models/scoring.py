"""Run the models over the examples, and keep a few numbers for each example."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ....cases.dtypes import Array
from ....cases.errors import Unavailable, UsageError
from ....cases.layouts import length_mask
from ....cases.problem import Outputs
from ....implementations.programs.calling import Calling, Request
from ...binding.binding import Binding
from ...sides.side import Side
from .examples import DataFile
from .metrics import Head, Task, task_for

_BATCH, _VALUES_AT_ONCE = 256, 1_000_000
_MAX_CLASSES = 1_000_000


@dataclass
class Scores:
    """Of one model. Each list has an array for each batch."""

    score: list[Array] = field(default_factory=list)
    flips: list[Array] = field(default_factory=list)  # predictions that are not A's
    move: list[Array] = field(default_factory=list)  # the largest distance of a value from A's
    values: list[Array] = field(default_factory=list)  # [examples, 2]: that value in A, and here
    broken: int = 0  # examples with NaN or infinity


@dataclass
class Scored:
    head: Head
    task: Task | None
    batch: int
    models: list[Scores]
    counts: list[Array] = field(default_factory=list)  # predictions in each example
    positives: list[Array] = field(default_factory=list)


def score_all(
    data: DataFile,
    binding: Binding,
    models: Sequence[tuple[Side, Calling]],
    metric: str | None,
    progress: Callable[[str, int, int], None],
) -> Scored:
    per_example = int(np.prod(data.main_shape)) // len(data)
    fixed = binding.trial.space.pins.get("batch")
    size = fixed or min(
        int(np.clip(_VALUES_AT_ONCE // per_example, 1, _BATCH)), binding.trial.limits.largest.get("batch", _BATCH)
    )
    scored: Scored | None = None
    for rows in _batches(len(data), size):
        progress("scoring", int(rows[0]), len(data))
        # A fixed batch size is filled up with the first examples.
        outputs, lengths = _run(data, binding, models, np.resize(rows, fixed or max(len(rows), min(size, 2))))
        outputs = [{name: array[: len(rows)] for name, array in one.items()} for one in outputs]
        if scored is None:
            heads = [Head.of(name, array) for name, array in outputs[0].items()]
            task = _task(data, heads, size, metric) if data.labels else None
            scored = Scored(task.head if task else heads[0], task, size, [Scores() for _ in models])
        _add(scored, [one[scored.head.name] for one in outputs], lengths[: len(rows)], data, rows)
    assert scored is not None
    return scored


def _batches(count: int, size: int) -> Iterator[Array]:
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def _run(
    data: DataFile, binding: Binding, models: Sequence[tuple[Side, Calling]], rows: Array
) -> tuple[list[Outputs], Array]:
    """Each model's outputs as [examples, steps, features], and the real steps of each example."""
    problem = data.problem(binding, rows)
    order = np.argsort(-problem.lengths, kind="stable") if binding.trial.recipe.sorted_lengths else np.arange(len(rows))
    for side, calling in models:
        side.runner.submit(
            Request("run", calling, problem.part(rows=order) if binding.trial.recipe.sorted_lengths else problem)
        )
    replies = [side.runner.take() for side, _ in models]
    every = []
    for (side, _), reply in zip(models, replies):
        if reply.failure:
            raise Unavailable(f"{side.label} {reply.failure.text.rstrip('.')}, on examples {rows[0]} to {rows.max()}.")
        outputs = {}
        for name, array in reply.outputs.items():
            if 1 < len(array) == problem.lengths.max():
                # torch leaves out the steps that are padding in every row.
                array = np.pad(array, ((0, problem.steps - len(array)), (0, 0), (0, 0)))
            if array.shape[1] == len(rows):
                outputs[name] = array.swapaxes(0, 1)[np.argsort(order)]
        if not outputs:
            raise UsageError(f"{side.label} returns nothing for each example. Is --layout right for {data.path}?")
        every.append(outputs)
    given = data.lengths(rows)
    return every, problem.lengths if given is None else given


def _task(data: DataFile, heads: list[Head], size: int, metric: str | None) -> Task:
    name, shape, axis = data.labels, data.shapes[data.labels], data.axis_of(data.labels)
    if axis is None:
        raise UsageError(
            f"{name} has shape {shape}, and the inputs hold {len(data):,} examples. Save one label for each."
        )
    values = np.empty(0)
    for rows in _batches(len(data), 16 * size):
        labels = data.read(name, rows, axis)
        if len(values) < _MAX_CLASSES and not (values % 1).any():
            values = np.union1d(values, labels)
    return task_for(heads, name, shape[:axis] + shape[axis + 1 :], values, metric)


def _add(scored: Scored, outputs: list[Array], lengths: Array, data: DataFile, rows: Array) -> None:
    head, task, first = scored.head, scored.task, outputs[0]
    if wrong := [one.shape[1:] for one in outputs if one.shape != first.shape]:
        raise UsageError(
            f"{head.name} is {first.shape[1:]} for each example in A, and {wrong[0]} in B. Compare them first."
        )
    timed = head.steps > 1 and head.steps in data.main_shape
    real = length_mask(lengths, head.steps, data.padding).T if timed else np.ones(first.shape[:2], bool)
    if task:
        axis = data.axis_of(data.labels) or 0
        labels = np.moveaxis(data.read(data.labels, rows, axis), axis, 0).reshape(len(rows), head.steps, -1)
        if task.metric == "accuracy":
            real &= task.classes(labels) >= 0
        scored.positives.append(task.classes(labels)[:, 0] == 1 if task.metric == "auc" else np.zeros(len(rows), bool))
    scored.counts.append(real.sum(axis=1))
    for scores, output in zip(scored.models, outputs):
        if task:
            scores.score.append(task.scores(output, labels, real))
        scores.flips.append((real & (head.classes(output) != head.classes(first))).sum(axis=1))
        moves = np.where(real[..., None], np.abs(output.astype(float) - first), 0).reshape(len(rows), -1)
        at = np.arange(len(rows)), np.nan_to_num(moves, nan=np.inf).argmax(axis=1)
        scores.move.append(moves[at])
        scores.values.append(np.stack([one.reshape(len(rows), -1)[at] for one in (first, output)], axis=1))
        scores.broken += int((real[..., None] & ~np.isfinite(output)).any(axis=(1, 2)).sum())
