"""Run the models over all the examples. Each batch is scored, and judged as a case."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .....cases.case import GIVEN, Case
from .....cases.dtypes import Array
from .....cases.errors import Unavailable, UsageError
from .....cases.models.inputs import BATCH, STEPS
from .....cases.models.problem import ModelProblem
from .....cases.problem import Outputs
from .....implementations.data.parts import some
from .....implementations.data.stored import Arrays, Scratch
from .....implementations.programs.calling import Calling, Request
from .....implementations.programs.trees import decoded_in
from ....binding.binding import Binding
from ....examining.examination import Progress
from ....opening.side import Side
from ....opening.workers.runner import Reply
from ....running.calls import judge
from ....running.models.calls import judged_on, one_ahead
from ....running.models.recorded import state_in
from ....running.models.trial import ModelTrial
from ..metrics.folder_names import FolderScorer
from ..metrics.labels import Labels, survey
from ..metrics.scorer import Scored, Scorer
from ..metrics.task import Asked
from .decoding import Batch, decoded_outputs, score_decoders
from .examples import Examples
from .padding import check_padding

_ENOUGH, _ENOUGH_STEPS = 3, 100_000  # batches that differ, or steps in them
_MOST_KEPT = 2**30  # bytes
_BATCHES_AT_ONCE, _VALUES_AT_ONCE = 32, 1000


@dataclass
class Screening:
    """What judging the batches has found. It stops once there is enough to explain."""

    trial: ModelTrial
    failing: list[Case] = field(default_factory=list)
    agreed: int = 0
    unjudged: int = 0
    # Once they differ, A's outputs are kept on disk, since a repaired B may be scored against them.
    outputs_of_a: dict[Case, Arrays] = field(default_factory=dict)
    _scratch: Scratch = field(default_factory=Scratch)
    _next_example: int = 0

    def add(self, case: Case, problem: ModelProblem, replies: list[Reply]) -> None:
        if case.seed < self._next_example:  # scoring has started again
            return
        self._next_example = case.seed + 1
        if replies and self.failing and self._scratch.size < _MOST_KEPT and not decoded_in(replies[0].outputs):
            self.outputs_of_a[case] = {name: self._scratch.keep(array) for name, array in replies[0].outputs.items()}
        if len(self.failing) == _ENOUGH or sum(one.steps * one.batch for one in self.failing) > _ENOUGH_STEPS:
            return
        status = judged_on(self.trial.forward().judging(wide=False), case, problem, replies).status
        if status == "chaotic" or (status != "agreed" and self.trial.judged.wide):
            status = judge(self.trial.forward(), case).status
        if status in ("differed", "faulted"):
            self.failing.append(case)
        elif status == "agreed":
            self.agreed += 1
        else:
            self.unjudged += 1


@dataclass(frozen=True)
class Model:
    name: str
    side: Side
    calling: Calling
    known: Mapping[Case, Arrays] = field(default_factory=dict)  # its outputs, where it has run before


def score_all(
    examples: Examples,
    binding: Binding,
    models: Sequence[Model],
    asked: Asked,
    seed: int,
    progress: Progress,
    screening: Screening | None = None,
) -> Scored:
    def batches() -> Iterator[Batch]:
        return _batches(binding.trial, examples, models, progress, screening)

    names, shapes = [model.name for model in models], _shapes(binding, examples, None, asked)
    remaining = batches()
    first = next(remaining)
    remaining = itertools.chain([first], remaining)
    decoded = decoded_outputs(first, shapes, examples, asked)
    if not decoded:
        scored = _score_arrays(remaining, examples, binding, names, asked, seed)
        if isinstance(scored, Scored):
            return scored
        decoded, remaining = scored, batches()
    return score_decoders(remaining, decoded, names, examples, asked, shapes, binding.trial, seed)


def _batches(
    trial: ModelTrial, examples: Examples, models: Sequence[Model], progress: Progress, screening: Screening | None
) -> Iterator[Batch]:
    cases, count = [case for case in trial.leading if case.regime == GIVEN], examples.rows.count
    stops = dict(zip(cases, [*(case.seed for case in cases[1:]), count]))
    if examples.rows.has_pieces and any(model.calling.state for model in models):
        yield from _pieces(trial, examples, cases, models, progress, screening)
        return
    groups = ([_sent(trial, models, case) for case in group] for group in _sent_together(trial, cases))
    for group in one_ahead(groups):
        progress("scoring", group[0].case.seed, count)
        for case, problem, order, awaited in group:
            replies = [reply() for reply in awaited]
            _check_all_ran(models, case, replies)
            if screening:
                screening.add(case, problem, replies[:2])
            # A fixed batch size has been filled up with other examples.
            rows = np.argsort(order)[: stops[case] - case.seed]
            yield Batch(case, problem, rows, [reply.outputs for reply in replies])
    progress("resampling", 0, 0)


def _pieces(
    trial: ModelTrial,
    examples: Examples,
    cases: list[Case],
    models: Sequence[Model],
    progress: Progress,
    screening: Screening | None,
) -> Iterator[Batch]:
    """Each piece of a long recording starts from the model's own state after the one before, so that errors pile up."""
    states: list[Outputs] = []
    for case, stop in zip(cases, [*(case.seed for case in cases[1:]), examples.rows.count]):
        progress("scoring", case.seed, examples.rows.count)
        if not examples.rows.origin_of(case.seed)[1]:
            states = [{} for _ in models]
        going_on = [
            Model(model.name, model.side, replace(model.calling, carried=state)) for model, state in zip(models, states)
        ]
        _, problem, order, awaited = _sent(trial, going_on, case)
        replies = [reply() for reply in awaited]
        _check_all_ran(models, case, replies)
        states = [state_in(reply.outputs) for reply in replies]
        if screening:
            screening.add(case, problem, [])  # a case starts afresh, as its replay does
        yield Batch(case, problem, np.argsort(order)[: stop - case.seed], [reply.outputs for reply in replies])
    progress("resampling", 0, 0)


def _score_arrays(
    batches: Iterable[Batch], examples: Examples, binding: Binding, names: list[str], asked: Asked, seed: int
) -> Scored | list[str]:
    """Return the scores; or the names of decoded outputs, as soon as a batch shows that their lengths vary."""
    trial, data = binding.trial, examples.rows.data
    if asked.needs_labels and not examples.labels:
        held = some(list(data.arrays))
        raise UsageError(f"A metric needs an array named labels; {data.name} has {held}. Add --data labels=FILE.")
    labels = survey(examples.labels, examples.all_labels(), asked.ignore) if examples.labels else None
    shapes = _shapes(binding, examples, labels, asked)
    time = {name: shape.index(STEPS) + 1 for name, shape in shapes.items() if STEPS in shape}
    scorer = _scorer(names, examples, labels, asked, time)
    for batch in batches:
        if decoded := decoded_outputs(batch, shapes, examples, asked):
            return decoded
        start, count = batch.case.seed, len(batch.rows)
        outputs = [_by_example(own, shapes, batch.problem, batch.rows) for own in batch.outputs]
        if not outputs[0]:
            raise UsageError(f"{names[0]} returns nothing for each example. Is --layout right for the data?")
        wanted = examples.labels_at(start, count) if labels else None
        scorer.add(outputs, wanted, examples.real(start, count, batch.problem.steps))
    scored = scorer.finish(seed)
    if labels and scored.runs[0].metric and scored.task and scored.task.output.time is not None:
        _check_padding(examples, trial, next(case for case in trial.leading if case.regime == GIVEN), labels, asked)
    return scored


def _scorer(
    names: list[str], examples: Examples, labels: Labels | None, asked: Asked, time: dict[str, int]
) -> Scorer | FolderScorer:
    scorer = Scorer(names, labels, asked, time)
    if examples.labels_are_folders and not asked.needs_labels:
        return FolderScorer(scorer, Scorer(names, None, asked, time))
    return scorer


def _check_padding(examples: Examples, trial: ModelTrial, case: Case, labels: Labels, asked: Asked) -> None:
    problem, order = trial.recipe.given(case)
    count = min(case.batch, examples.rows.runs[0].count)
    main = problem.inputs[0]
    x = main.axes.to_front(problem.values[main.name]).swapaxes(0, 1)[np.argsort(order)[:count]]
    is_marked = bool(labels.marks) or asked.ignore is not None
    check_padding(x, examples.labels_at(0, count), examples.real(0, count, problem.steps), examples, is_marked)


def _sent_together(trial: ModelTrial, cases: list[Case]) -> Iterator[list[Case]]:
    """Group small batches, such as single texts, so that no side waits for a message after each."""
    group: list[Case] = []
    values = 0
    for case in cases:
        group.append(case)
        values += trial.recipe.values_in(case)
        if values > _VALUES_AT_ONCE or len(group) == _BATCHES_AT_ONCE or case is cases[-1]:
            yield group
            group, values = [], 0


class _Sent(NamedTuple):
    case: Case
    problem: ModelProblem
    order: Array  # for each row, its place in the data
    replies: list[Callable[[], Reply]]


def _sent(trial: ModelTrial, models: Sequence[Model], case: Case) -> _Sent:
    problem, order = trial.recipe.given(case)
    return _Sent(case, problem, order, [_reply_of(model, case, problem) for model in models])


def _reply_of(model: Model, case: Case, problem: ModelProblem) -> Callable[[], Reply]:
    if case in model.known:
        return lambda: Reply({name: stored.read() for name, stored in model.known[case].items()})
    return model.side.run_ahead(Request("run", model.calling, problem))


def _check_all_ran(models: Sequence[Model], case: Case, replies: list[Reply]) -> None:
    for model, reply in zip(models, replies):
        if reply.failure:
            last = case.seed + case.batch - 1
            raise Unavailable(f"{model.name} {reply.failure.text.rstrip('.')}, on examples {case.seed} to {last}.")


def _shapes(binding: Binding, examples: Examples, labels: Labels | None, asked: Asked) -> dict[str, list[int | str]]:
    """Of each output, for one example. A state that is fed back counts only if it is named, or if all are states."""
    shapes = {}
    for link in binding.links:
        if link.role == "output":
            shapes[link.names[0]] = [size for size in link.shape if size != BATCH]
    for reading in binding.trial.callings[0].readings:
        shape = shapes.get(reading.name, [])
        if binding.trial.callings[0].frame and not reading.last_only and STEPS not in shape:
            shape.insert(0, STEPS)  # its calls are its steps
        steps = binding.trial.space.pins.get("steps")
        if steps and shape == [STEPS] and not _is_for_each_step(examples, labels):
            shape[0] = steps
    calling = binding.trial.callings[0]
    states = {returned for returned, _ in calling.state} if calling.frame and not asked.output else set()
    return {name: shape for name, shape in shapes.items() if name not in states} or shapes


def _is_for_each_step(examples: Examples, labels: Labels | None) -> bool:
    """Where the steps are fixed, an output of as many classes passes for steps too. It matters only for padding."""
    if labels and (examples.labels_at(0, 1).size == 1 or labels.is_one_hot(-1)):
        return False
    return bool(examples.lengths or examples.masks)


def _by_example(outputs: Outputs, shapes: dict[str, list[int | str]], problem: ModelProblem, rows: Array) -> Outputs:
    """From [steps, examples, everything else] to [examples, …], with the other axes as the model has them."""
    found = {}
    for name, array in outputs.items():
        if name not in shapes or array.shape[1] != len(problem.lengths) or not array.size:
            continue
        shape = shapes[name]
        if STEPS in shape and len(array) == problem.lengths.max() < problem.steps:
            # torch leaves out the steps that are padding in every row.
            array = np.pad(array, ((0, problem.steps - len(array)), (0, 0), (0, 0)))
        array = array.swapaxes(0, 1)[rows]
        rest = [int(size) for size in shape if size != STEPS]
        if STEPS not in shape:
            array = array.reshape(len(array), 1, -1)
        if math.prod(rest) != array.shape[2]:  # it has another free axis
            rest = [*[1] * (len(rest) - 1), -1]
        array = array.reshape(*array.shape[:2], *rest)
        found[name] = np.moveaxis(array, 1, shape.index(STEPS) + 1) if STEPS in shape else array[:, 0]
    return found
