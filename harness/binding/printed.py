"""Lays the numbers of `outputs:FILE` over what A returns for the user's data."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...cases.case import GIVEN, Case
from ...cases.dtypes import Array
from ...cases.errors import Unavailable
from ...cases.models.inputs import BATCH, STEPS
from ...cases.models.problem import ModelProblem
from ...cases.problem import Outputs
from ...cases.thresholds import SEARCH_MARGIN
from ...implementations.data.logs.reading import Expected, Numbers, Unclear, read_numbers
from ...implementations.data.stored import Stored
from ...implementations.names import key
from ...implementations.programs.calling import Request
from ...reports.words import counted
from ..running.models.recorded import Piece, Printed, state_in, without_state
from ..running.models.trial import ModelTrial
from .binding import Binding

_ABSENT = np.finfo(np.float64).min  # in place of a value that the file does not hold
_WARM_UP = 16_384  # steps of the piece before, for a model that cannot be given its state


class Forgotten(Exception):
    """A long recording cannot be followed from one piece to the next. The message says how far it was."""


@dataclass(frozen=True)
class _Batch:
    case: Case
    count: int  # of its rows that are not repeats
    example: int  # the number of its first row's example in the user's data
    start: int  # the number of its first step there


class PrintedOutputs:
    """The numbers follow each other example by example, and in an example step by step."""

    def __init__(self, binding: Binding, path: Path, choice: str) -> None:
        self._binding, self._path = binding, path
        self._batches = list(_batches_of(binding))
        trial, first = binding.trial, self._batches[0]
        problem = trial.recipe.build(first.case)
        self._first = _run(trial, problem, {} if self._is_carried(trial) else None)
        outputs = without_state(self._first)
        self._widths = {name: array.shape[-1] for name, array in outputs.items()}
        for_a_step = sum(len(array) * array.shape[-1] for array in outputs.values()) / problem.steps
        steps = sum(batch.count * batch.case.steps * trial.recipe.frame for batch in self._batches)
        self.expected = round(for_a_step * steps)
        specs = {spec.name: spec for spec in trial.sides[0].description.outputs}
        self._scales = {name: specs[name].quantised for name in outputs if name in specs}
        self._whole = {name for name, array in outputs.items() if array.dtype.kind != "f"}
        is_whole = bool(self._whole) or any(self._scales.values())
        self.numbers = read_numbers(path, choice, Expected(self.expected, sum(self._widths.values()), is_whole))
        self._sources = self._paired(self.numbers, outputs)
        self.count = sum(stored.size for stored in self._sources.values())
        if self.count >= 2 * self.expected:
            raise Unclear(
                f"{path} has {self.count:,} numbers, and {trial.sides[0].label} gives {self.expected:,} for the data. "
                "Give the data that the device was given, and keep only the outputs of one run."
            )

    def _is_carried(self, trial: ModelTrial) -> bool:
        return bool(trial.callings[0].state) and any(batch.start for batch in self._batches)

    def _paired(self, numbers: Numbers, outputs: Outputs) -> dict[tuple[str, ...], Stored]:
        """For each array of the file, the outputs that lie side by side in each of its steps."""
        by_name = {key(name): stored for name, stored in numbers.arrays.items()}
        if all(key(name) in by_name for name in outputs):
            return {(name,): by_name[key(name)] for name in outputs}
        if len(numbers.arrays) == len(outputs):
            return {(name,): stored for name, stored in zip(outputs, numbers.arrays.values())}
        if len(numbers.arrays) > 1:
            listed = " or ".join(f"outputs:{self._path}:{name}" for name in list(numbers.arrays)[:6])
            raise Unclear(f"{self._path} holds {len(numbers.arrays)} arrays. Say which is the output: write {listed}.")
        (stored,) = numbers.arrays.values()
        if stored.size != self.expected or len({len(array) for array in outputs.values()}) > 1:
            raise Unclear(
                f"The model returns {', '.join(outputs)}, and {self._path} has one series of numbers. "
                f"Leave out each output that it lacks, as with --bind {list(outputs)[-1]}=ignored."
            )
        return {tuple(outputs): stored}

    def notes(self) -> list[str]:
        notes = [f"From {self._path}: {counted(self.count, 'value')}, {self.numbers.words}."]
        if self.numbers.is_whole:
            for name, (scale, zero) in ((name, each) for name, each in self._scales.items() if each):
                notes.append(f"They were read as {scale:.6g} × (value − {zero}), which is how {name} is quantised.")
        if self.count < self.expected:
            notes.append(f"They cover the first {self.count:,} of the {self.expected:,} values for the data.")
        elif self.count > self.expected:
            notes.append(f"The data gives {self.expected:,} values, so those after them were not compared.")
        return notes

    def pieces(self, trial: ModelTrial) -> Iterator[Piece]:
        """With A's outputs, since each piece of a long recording starts from the state of the one before."""
        done = dict.fromkeys(self._sources, 0)  # values in the examples before this batch
        before: Piece | None = None
        state: Outputs | None = None
        offsets: dict[str, int] = {}  # of each output: its steps in the pieces before
        for batch in self._batches:
            problem, order = trial.recipe.given(batch.case)
            if not batch.start:
                state, offsets, before = {} if self._is_carried(trial) else None, {}, None
            piece = Piece(batch.case, problem, None, state, tuple(batch.example + order), batch.start)
            if before and state is None:
                piece = _with_lead(piece, before, _WARM_UP)
            is_first = batch is self._batches[0] and trial.callings[0] == self._binding.trial.callings[0]
            outputs = self._first if is_first else _run(trial, piece.problem, piece.carried, piece.start)
            state, outputs = None if state is None else state_in(outputs), without_state(outputs)
            skipped = {name: len(a) * (batch.start - piece.start) // piece.problem.steps for name, a in outputs.items()}
            if before and piece.carried is None:
                _check_it_continues(before, outputs, skipped, batch.start, batch.start - piece.start)
            printed = self._printed(outputs, skipped, offsets, done, batch, order)
            if all(np.ma.getmaskarray(array).all() for array in printed.outputs.values()):
                return
            before = replace(piece, printed=printed, own_outputs=outputs)
            yield before

    def _printed(
        self,
        outputs: Outputs,
        skipped: dict[str, int],
        offsets: dict[str, int],
        done: dict[tuple[str, ...], int],
        batch: _Batch,
        order: Array,
    ) -> Printed:
        """The file's values for one batch. `offsets` and `done` move on past them."""
        values: Outputs = {}
        for names, stored in self._sources.items():
            lead, widths = skipped[names[0]], [outputs[name].shape[-1] for name in names]
            steps, width, offset = len(outputs[names[0]]) - lead, sum(widths), offsets.get(names[0], 0)
            in_all = self._steps_of(batch, offset + steps)
            joined = np.full((lead + steps, len(order), width), _ABSENT)
            for place, row in enumerate(order):
                if row < batch.count:
                    start = done[names] + (row * in_all + offset) * width
                    joined[lead:, place] = self._read(names, stored, start, steps, width)
            offsets[names[0]] = offset + steps
            done[names] += batch.count * in_all * width * (offset + steps == in_all)
            values |= zip(names, np.split(joined, np.cumsum(widths)[:-1], axis=-1))
        last_digits: Outputs = {}
        for name, array in values.items():
            is_absent = array == _ABSENT
            array = np.where(is_absent, 0.0, array)
            scale, zero = (self.numbers.is_whole and self._scales.get(name)) or (1.0, 0)
            last_digits[name] = scale * self.numbers.steps(array) * (name not in self._whole)
            values[name] = np.ma.MaskedArray(scale * (array - zero), is_absent)
        return Printed(values, last_digits, self.numbers.clipped_at)

    def _steps_of(self, batch: _Batch, so_far: int) -> int:
        """How many steps of output the batch's examples have in all, where those so far are known."""
        pieces = [other for other in self._batches if other.example == batch.example]
        if pieces[-1] is batch:
            return so_far
        frame = self._binding.trial.recipe.frame
        return so_far * (pieces[-1].start + pieces[-1].case.steps * frame) // (batch.start + batch.case.steps * frame)

    def _read(self, names: tuple[str, ...], stored: Stored, start: int, steps: int, width: int) -> Array:
        """As [steps, width], of which the file may hold only the beginning."""
        shape = next(link.shape for link in self._binding.links if link.role == "output" and link.names[0] == names[0])
        values = np.full(steps * width, _ABSENT)
        if len(stored.shape) == len(shape) and BATCH in shape[1:] and not stored.rate:
            given = np.moveaxis(stored.read(), shape.index(BATCH), 0).ravel()[start : start + values.size]
        else:
            in_a_row = math.prod(stored.shape[1:])
            first = start // in_a_row
            given = stored.read(slice(first, (start + values.size) // in_a_row + 1)).ravel()
            given = given[start - first * in_a_row :][: values.size]
        values[: given.size] = given
        rest = [size for size in shape if size != BATCH]
        if STEPS in rest and len(names) == 1 and not self._binding.trial.callings[0].frame and not stored.rate:
            # Channels may come before the steps, as the model has them.
            channels = math.prod(int(size) for size in rest[: rest.index(STEPS)])
            if given.size == values.size and width % channels == 0:
                return values.reshape(channels, steps, -1).swapaxes(0, 1).reshape(steps, width)
        return values.reshape(steps, width)


def _batches_of(binding: Binding) -> Iterator[_Batch]:
    rows = binding.rows
    assert rows
    cases = [case for case in binding.trial.leading if case.regime == GIVEN]
    for case, stop in zip(cases, [*(case.seed for case in cases[1:]), rows.count]):
        yield _Batch(case, stop - case.seed, *rows.origin_of(case.seed))


def _run(trial: ModelTrial, problem: ModelProblem, carried: Mapping[str, Array] | None, start: int = 0) -> Outputs:
    reply = trial.sides[0].run(Request("run", replace(trial.callings[0], carried=carried, start=start), problem))
    if reply.failure:
        raise Unavailable(f"{trial.sides[0].label} {reply.failure.text.rstrip('.')}, on your data.")
    return reply.outputs


def _with_lead(piece: Piece, before: Piece, lead: int) -> Piece:
    """With the last steps of the piece before in front of its own."""
    earlier = before.problem.part(np.arange(max(before.problem.steps - lead, 0), before.problem.steps))
    values = dict(piece.problem.values)
    for given in (given for given in piece.problem.inputs if STEPS in given.shape):
        values[given.name] = np.concatenate([earlier.values[given.name], values[given.name]], given.axes.time)
    steps = piece.problem.steps + earlier.steps
    problem = replace(piece.problem, values=values, steps=steps, lengths=piece.problem.lengths + earlier.steps)
    return replace(piece, problem=problem, start=piece.start - earlier.steps)


def _check_it_continues(before: Piece, outputs: Outputs, skipped: dict[str, int], start: int, lead: int) -> None:
    """The model must have forgotten its first state by the end of the steps that run twice."""
    for name, count in skipped.items():
        again, first = outputs[name][count - count // 4 : count], before.own_outputs[name][-(count // 4) :]
        if not count // 4 or not np.allclose(again, first, 0, SEARCH_MARGIN / 10 * np.abs(first).max()):
            raise Forgotten(
                f"Only the first {start:,} steps were compared. The model does not take its state as an input, and "
                f"still remembers it after {lead:,} steps. Export it with its state, or give a shorter recording."
            )
