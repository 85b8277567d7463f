"""Every task that the shapes and the labels' values allow. A's scores then choose among them."""

from collections.abc import Sequence
from dataclasses import replace

from .....cases.errors import UsageError
from .labels import Labels
from .task import Asked, Output, Task, misfit, sizes

_MAX_CLASSES = 1_000_000


def possible_tasks(outputs: Sequence[Output], labels: Labels, shape: tuple[int, ...], asked: Asked) -> list[Task]:
    """`shape` is that of one batch of labels."""
    tasks, refusals = [], []
    for output in outputs:
        try:
            if sizes(shape) == sizes(output.shape):
                tasks += _label_for_each_value(output, labels, shape, asked)
            else:
                tasks += _label_for_each_row(output, labels, shape, asked)
        except UsageError as refusal:
            refusals.append(refusal)
    if not tasks:
        raise refusals[0] if refusals else misfit(labels.name, shape, list(outputs))
    if asked.metric:
        tasks = [replace(task, metric=asked.metric) for task in tasks if asked.metric != "auc" or _ranks(task)]
    if not tasks:
        raise UsageError(f"An AUC needs two classes, and {labels.name} or the model has more. Use --metric accuracy.")
    return tasks


def _ranks(task: Task) -> bool:
    return task.kind == "yes-no" or (task.kind == "largest" and task.output.shape[task.axis] == 2)


def _label_for_each_row(output: Output, labels: Labels, shape: tuple[int, ...], asked: Asked) -> list[Task]:
    tasks = []
    for axis in reversed(range(1, len(output.shape))):
        others = output.shape[:axis] + output.shape[axis + 1 :]
        if output.shape[axis] > 1 and axis != output.time and sizes(others) == sizes(shape):
            tasks += _classes(Task(output, "largest", "accuracy", tuple(labels.marks), axis), labels, asked)
    return tasks


def _classes(task: Task, labels: Labels, asked: Asked) -> list[Task]:
    name, count = task.output.name, task.output.shape[task.axis]
    if asked.metric == "mse" or not (labels.whole or (count == 2 and labels.two_values())):
        raise UsageError(
            f"{labels.name} has one number where {name} has {count:,}, so there is no squared error. "
            "Save classes as whole numbers, or a target for each value."
        )
    if labels.texts and len(labels.texts) != count:
        raise UsageError(
            f"{labels.name} has {len(labels.texts):,} different texts, and {name} has {count:,} classes, so their "
            "order cannot be told. Save the number that the model gives each class."
        )
    if len(labels.few) == 1 and not labels.two_values() and asked.metric != "accuracy":
        raise _one_class(labels)
    if task.axis != len(task.output.shape) - 1 or 2 * (labels.high + 1) <= count:
        task = _doubted(task, asked, f"If the {count:,} values of {name} are classes, add --metric accuracy.")
    task = _text_doubted(task, labels, asked)
    if count == 2 and labels.two_values() and asked.first_class is None:
        return [_binary(task, labels)]
    return _numberings(task, labels, count, asked)


def _numberings(task: Task, labels: Labels, count: int, asked: Asked) -> list[Task]:
    firsts = (0, 1) if asked.first_class is None else (asked.first_class,)
    fitting = [first for first in firsts if first <= labels.low and labels.high < first + count]
    tasks = [replace(task, first=first) for first in fitting]
    if not tasks:
        raise UsageError(
            f"{labels.name} runs from {labels.low:g} to {labels.high:g}, and {task.output.name} has {count:,} classes. "
            "Number them from 0, or name a label that is not scored with --ignore."
        )
    if asked.first_class is not None:
        return [replace(one, ignored=tuple(mark for mark in one.ignored if mark < one.first)) for one in tasks]
    question = "Say which label the model's first class has: --first-class 0 or --first-class 1."
    if 1 in fitting:
        tasks = [replace(one, doubt=question) for one in tasks]
    if labels.marks[-1] and labels.high + 2 == count and asked.ignore is None:
        ignored = tuple(mark for mark in task.ignored if mark != -1)
        tasks.append(replace(task, first=-1, ignored=ignored, doubt="If −1 is a class, add --first-class -1."))
    return tasks


def _label_for_each_value(output: Output, labels: Labels, shape: tuple[int, ...], asked: Asked) -> list[Task]:
    if asked.metric == "mse":
        return [_numbers(output, labels, asked)]
    if one_hot := _one_hot(output, labels, shape, asked):
        return [one_hot]
    tasks = []
    if labels.two_values():
        task = _text_doubted(_binary(Task(output, "yes-no", "accuracy", tuple(labels.marks)), labels), labels, asked)
        tasks += [task, replace(task, cut=0.5)]
    elif len(labels.few) == 1:
        raise _one_class(labels)
    elif not asked.metric and not labels.texts:
        tasks.append(_numbers(output, labels, asked, or_classes=labels.whole))
    if labels.whole and 0 <= labels.low <= labels.high < _MAX_CLASSES and labels.two_values() != (-1, 1):
        task = _text_doubted(Task(output, "class", "accuracy", tuple(labels.marks)), labels, asked)
        tasks += _numberings(task, labels, _MAX_CLASSES, asked)
    if not tasks:
        raise UsageError(
            f"{labels.name} holds {labels.high:g} among other values, which are no classes of {output.name}. "
            "Use --metric mse."
        )
    return tasks


def _one_hot(output: Output, labels: Labels, shape: tuple[int, ...], asked: Asked) -> Task | None:
    for own in (-1, 1) if len(shape) > 1 else ():
        if shape[own] == 1 or not labels.is_one_hot(own):
            continue
        wide = [axis for axis in range(1, len(output.shape)) if output.shape[axis] > 1]
        axis = wide[-1] if own == -1 else wide[0]
        if axis == output.time or (asked.ignore == () and own in labels.with_empty_rows):
            continue
        task = Task(output, "largest", "accuracy", tuple(labels.marks), axis, one_hot=True)
        if sizes(output.shape) == [2]:
            return replace(task, metric="auc")
        return task
    return None


def _binary(task: Task, labels: Labels) -> Task:
    """An AUC where each example has one prediction. Several would all have to be kept, so theirs is on request."""
    values = labels.two_values()
    assert values
    task = replace(task, yes=values[1], ignored=tuple(mark for mark in task.ignored if mark not in values))
    if task.output.time is None and sizes(task.output.shape) == ([2] if task.kind == "largest" else []):
        return replace(task, metric="auc")
    return task


def _numbers(output: Output, labels: Labels, asked: Asked, or_classes: bool = False) -> Task:
    if labels.texts:
        raise UsageError(f"{labels.name} is text, so there is no squared error. Drop --metric mse.")
    task = Task(output, "number", "mse", tuple(labels.marks))
    if or_classes:
        task = _doubted(task, asked, "If they are quantities, add --metric mse; --ignore names one that is not scored.")
    if asked.ignore is not None:
        return task
    ignored = []
    for mark, count in labels.marks.items():
        apart = mark / 2 < labels.low and not (labels.whole and mark == -1)
        if apart:
            ignored.append(mark)
        elif count > max(2, labels.count / 100) and (labels.low >= 0 or not labels.whole):
            question = (
                f"{labels.name} holds {mark:g} {count:,} times. Is that a target, or does it mean 'not scored'? "
                f"Add --ignore none or --ignore {mark:g}."
            )
            return replace(task, question=question)
    return replace(task, ignored=tuple(ignored))


def _doubted(task: Task, asked: Asked, doubt: str) -> Task:
    if asked.metric:
        return task
    return replace(task, doubt=doubt)


def _text_doubted(task: Task, labels: Labels, asked: Asked) -> Task:
    if not labels.texts:
        return task
    return _doubted(task, asked, "Save the number that the model gives each class, in place of its text.")


def _one_class(labels: Labels) -> UsageError:
    only = labels.texts[0] if labels.texts else f"{labels.low:g}"
    return UsageError(f"{labels.name} has one class only: all are {only}. Give examples of at least two.")
