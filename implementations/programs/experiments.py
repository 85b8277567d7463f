"""Other ways to call a program on one problem. Where one says nothing of an output's value, that value is masked."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...cases.dtypes import Array
from ...cases.layouts import length_mask
from ...cases.models.inputs import BATCH, STEPS
from ...cases.models.problem import ModelProblem
from ...cases.problem import Outputs
from .calling import Calling, Experiment
from .planting import changed
from .program import Program
from .streaming import streamed
from .trees import decoded_in

_MOST_ALONE = 8  # rows of a batch, from its first to its last; each costs a call


@dataclass(frozen=True)
class _Bench:
    program: Program
    calling: Calling

    def run(self, *problems: ModelProblem) -> Outputs:
        """From a fresh start: the outputs for the last of them."""
        with contextlib.nullcontext() if self.calling.forgets else self.program.fresh():
            return [streamed(self.program, problem, self.calling) for problem in problems][-1]

    def having(self, axis: str) -> set[str]:
        """The labels of the outputs that have a `time` or a `batch` axis."""
        return {reading.label for reading in self.calling.readings if getattr(reading.axes, axis) is not None}

    def alone(self, problem: ModelProblem, row: int, steps: Array | None = None) -> Outputs:
        """Among copies of itself, so that a fixed batch size still fits, and so does a model that squeezes."""
        return self.run(problem.part(steps, np.full(self.calling.copies or len(problem.lengths), row)))


def carried_out(program: Program, problem: ModelProblem, calling: Calling) -> Outputs:
    return _EXPERIMENTS[calling.experiment](_Bench(program, calling), problem)


def _after_another(bench: _Bench, problem: ModelProblem) -> Outputs:
    rows = np.roll(np.arange(len(problem.lengths)), 1)
    another = problem.part(np.arange(problem.steps)[::-1], rows).with_lengths(problem.lengths)
    return bench.run(another, problem)


def _rows(bench: _Bench, problem: ModelProblem) -> Outputs:
    whole, rows = bench.run(problem), np.arange(len(problem.lengths))
    is_padded = (problem.lengths < problem.steps).any() or any(one.along != STEPS for one in problem.inputs)
    if not is_padded:
        chosen = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ALONE)).astype(int)
        return _own_rows(bench, {int(row): bench.alone(problem, row) for row in chosen}, whole)
    # Only their order changes: alone, a short row would be padded otherwise too.
    moved = bench.run(problem.part(rows=np.roll(rows, 1)))
    return _unknown(whole) | {name: np.roll(moved[name], -1, axis=1) for name in bench.having("batch") & moved.keys()}


def _trimmed(bench: _Bench, problem: ModelProblem) -> Outputs:
    each = {row: bench.alone(problem, row, np.arange(length)) for row, length in enumerate(problem.lengths)}
    return _own_rows(bench, each, bench.run(problem))


def _prefix(bench: _Bench, problem: ModelProblem) -> Outputs:
    outputs, early = _unknown(bench.run(problem)), bench.run(problem.part(np.arange((problem.steps + 1) // 2)))
    for name in bench.having("time") & early.keys() & outputs.keys():
        is_decoded = outputs[name].dtype.kind in "iu" and len(outputs[name]) != problem.steps
        if early[name].shape[1:] == outputs[name].shape[1:] and not is_decoded:
            outputs[name][: len(early[name])] = early[name]
    return outputs


def _unknown(like: Outputs) -> Outputs:
    return {name: np.ma.MaskedArray(array.copy(), np.ones(array.shape, bool)) for name, array in like.items()}


def _own_rows(bench: _Bench, each: dict[int, Outputs], like: Outputs) -> Outputs:
    """One row of each result. An output without a batch axis belongs to no row."""
    outputs, batched = _unknown(like), bench.having("batch")
    for row, result in each.items():
        for name in like.keys() & result.keys():
            array, own = outputs[name], result[name][: len(like[name])]
            if array.dtype.kind in "iu" and len(array) == 1:  # tokens, padded to the longest row of their batch
                array, own = array[..., : own.shape[2]], own[..., : array.shape[2]]
            if (name in batched or len(each) == 1) and own.shape[2] == array.shape[2] and row < array.shape[1]:
                array[: len(own), row] = own[:, min(row, own.shape[1] - 1)]
        for name in decoded_in(like):  # in a list of rows, each row is an output of its own
            if f"{name}.{row}" in like and f"{name}.0" in result:
                outputs[f"{name}.{row}"] = result[f"{name}.0"]
    return outputs


def _moved_in_time(bench: _Bench, problem: ModelProblem, source: Array) -> Outputs:
    """With step t of row b taken from step source[t, b], and the outputs moved back."""
    outputs, rows = bench.run(problem.moved_in_time(source)), np.arange(source.shape[1])
    for name, array in outputs.items():
        if array.shape[:2] == source.shape:
            outputs[name] = array[np.argsort(source, axis=0), rows]
    return outputs


def _shifted(bench: _Bench, problem: ModelProblem) -> Outputs:
    return _moved_in_time(bench, problem, problem.steps_to_the_end())


def _shuffled(bench: _Bench, problem: ModelProblem) -> Outputs:
    """The last step stays last."""
    order = np.roll(np.arange(problem.steps)[::-1], -1)
    return _moved_in_time(bench, problem, order[:, None].repeat(len(problem.lengths), axis=1))


def _refilled(bench: _Bench, problem: ModelProblem) -> Outputs:
    """With each row's first step in place of its padding."""
    real, values = length_mask(problem.lengths, problem.steps), dict(problem.values)
    for one in problem.inputs:
        if one.role in ("values", "tokens") and STEPS in one.shape:
            array = values[one.name]
            first = one.taken(array, STEPS, np.array([0]))
            values[one.name] = np.where(one.spread(real, (STEPS, BATCH), array.shape), array, first)
    return bench.run(replace(problem, values=values))


def _unmasked(bench: _Bench, problem: ModelProblem) -> Outputs:
    return bench.run(problem.with_lengths(np.full(len(problem.lengths), problem.steps)))


def _other_ending(bench: _Bench, problem: ModelProblem) -> Outputs:
    steps = np.arange(problem.steps)
    return bench.run(problem.part(np.where(steps < (problem.steps + 1) // 2, steps, 0)))


def _earlier_steps(bench: _Bench, problem: ModelProblem) -> Outputs:
    """With a fault planted in every step but the last. Only a recurrence carries it to the last output."""
    planted, stream = bench.calling.variant.planted, np.random.default_rng(0)
    assert planted is not None
    is_early = np.arange(problem.steps) < problem.steps - 1
    values = dict(problem.values)
    for one in problem.inputs:
        if one.role in ("values", "tokens") and STEPS in one.shape:
            array = values[one.name]
            other = (
                changed(array, planted.share, stream) if one.is_drawn else _other_tokens(array, planted.share, stream)
            )
            values[one.name] = np.where(one.spread(is_early, (STEPS,), array.shape), other, array)
    outputs = bench.run(replace(problem, values=values))
    for name in bench.having("time") & outputs.keys():
        is_not_last = np.arange(len(outputs[name])) < len(outputs[name]) - 1
        outputs[name] = np.ma.MaskedArray(
            outputs[name], is_not_last[:, None, None] & np.ones(outputs[name].shape, bool)
        )
    return outputs


def _other_tokens(array: Array, share: float, stream: np.random.Generator) -> Array:
    """With that share of the tokens replaced by others of the array."""
    return np.where(stream.random(array.shape) < share, stream.choice(array.ravel(), array.shape), array)


_EXPERIMENTS: dict[Experiment, Callable[[_Bench, ModelProblem], Outputs]] = {
    "plain": lambda bench, problem: bench.run(problem),
    "again": lambda bench, problem: bench.run(problem, problem),
    "after-another": _after_another,
    "rows": _rows,
    "trimmed": _trimmed,
    "shifted": _shifted,
    "refilled": _refilled,
    "unmasked": _unmasked,
    "shuffled": _shuffled,
    "prefix": _prefix,
    "other-ending": _other_ending,
    "earlier-steps": _earlier_steps,
}
