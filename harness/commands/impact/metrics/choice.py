"""Which task is meant: the one at which A is good. Where that does not tell, the user is asked."""

from collections.abc import Sequence

from .....cases.errors import UsageError
from .marks import Marks, Standing
from .task import Asked

_CLEAR = 3  # standard errors
_TITLES = {"auc": "an AUC", "accuracy": "an accuracy", "mse": "a squared error"}


def above_chance(standing: Standing) -> bool:
    return standing.deviations > _CLEAR and standing.skill > 0.05


def choose(candidates: Sequence[tuple[Marks, Standing]], asked: Asked) -> tuple[Marks, Standing]:
    ranked = sorted(candidates, key=lambda one: -one[1].skill)
    chosen = ranked[0]
    rivals = [one for one in ranked[1:] if 2 * one[1].skill > chosen[1].skill]
    if not above_chance(chosen[1]):
        rivals = [one for one in ranked if not one[0].task.doubt]
        if not rivals:
            raise _question(chosen, "which is not clearly better", chosen[0].task.doubt)
        chosen = rivals.pop(0)
    if rivals:
        raise _tie([chosen, *rivals])
    if chosen[0].task.question:
        raise UsageError(chosen[0].task.question)
    _check_not_misread(chosen, asked)
    return chosen


def _tie(tied: Sequence[tuple[Marks, Standing]]) -> UsageError:
    name = tied[0][0].labels.name
    outputs = list(dict.fromkeys(marks.task.output.name for marks, _ in tied))
    if len(outputs) > 1:
        return UsageError(
            f"{name} fits {' and '.join(outputs)} alike. Say which to score, as in --output {outputs[0]}."
        )
    firsts = sorted({marks.task.first for marks, _ in tied})
    if len(firsts) > 1:
        options = " or ".join(f"--first-class {first}" for first in firsts)
        return UsageError(f"Which label in {name} does the first class of {outputs[0]} have? Add {options}.")
    return UsageError(f"{name} fits two axes of {outputs[0]} alike. Which holds the classes? Save one-hot rows.")


def _check_not_misread(chosen: tuple[Marks, Standing], asked: Asked) -> None:
    marks, standing = chosen
    if marks.task.metric == "mse":
        if standing.value > 10 * standing.chance and not asked.metric:
            step = "Are they on the scale of the model's output? If they are, add --metric mse."
            raise _question(chosen, "which is far worse than their mean would score", step)
        return
    step = "Are the classes numbered as the model's, and in the order of the examples? Correct them, or add --output."
    if standing.deviations < -_CLEAR and standing.value < 0.7 * standing.chance:
        raise _question(chosen, "which is far below chance", step)
    if marks.task.metric == "accuracy" and (swap := _renumbering(marks, standing)):
        raise _question(chosen, swap, step)


def _renumbering(marks: Marks, standing: Standing) -> str:
    """Whether A tells the classes apart far better than it scores, under other numbers."""
    usual: dict[int, int] = {}
    for (target, predicted), _ in marks.confusion.most_common():
        usual.setdefault(target, predicted)
    moved = {target: predicted for target, predicted in usual.items() if target != predicted}
    if not moved or len(set(usual.values())) < len(usual):
        return ""
    won = sum(marks.confusion[pair] for pair in moved.items())
    lost = sum(marks.confusion[target, target] for target in moved)
    if won < 4 * lost + 5 * len(moved) or standing.value + (won - lost) / marks.count < 0.5:
        return ""
    target, predicted = next(iter(moved.items()))
    label = marks.labels.texts[target] if marks.labels.texts else target + marks.task.first
    return f"and where the label is {label} it nearly always predicts its class {predicted}"


def _question(chosen: tuple[Marks, Standing], finding: str, step: str) -> UsageError:
    marks, standing = chosen
    task = marks.task
    return UsageError(
        f"With {marks.labels.name} read as {task.reading(marks.labels)}, A's {task.output.name} has "
        f"{_TITLES[task.metric]} of {standing.value:.3g} (chance: {standing.chance:.3g}), {finding}. "
        f"So the labels may have been misread, and no drop is shown. {step}"
    )
