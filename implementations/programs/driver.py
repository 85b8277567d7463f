"""The adapter that answers requests with a program. Streaming happens here, so a frame costs no message."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...cases.dtypes import DTYPES, Array
from ...cases.layouts import length_mask
from ...cases.models import ModelProblem
from ...cases.problem import Outputs
from ..adapter import Misbehaved
from ..layers.tensors import Found
from .calling import Calling, Feed, Request
from .program import Program, Shake, Tap

_TWIN_BYTES = 250_000_000  # past this, fewer twins are kept, and each meets several shakes of the inputs


class Driver:
    def __init__(self, program: Program) -> None:
        self.program, self.description = program, program.describe()
        self._twins: dict[int, Program] = {}
        self._twin_precision = ""

    def about(self) -> dict[str, str]:
        return self.program.about()

    def run(self, request: Request) -> Outputs | list[Tap] | Found:
        problem, calling = request.problem, request.calling
        if problem is None:
            return self.program.find_layers() or Found()
        program = self.program
        if request.shake:
            program, problem = self._twin(request.shake), _shaken(problem, request.shake)
        if request.verb == "first-call":
            with program.fresh():
                return program.run(_fed(problem.part(np.arange(calling.frame or problem.steps)), calling))
        if request.verb == "tap":
            return _taps(program, problem, calling)
        outputs = _in_its_way(program, problem, calling)
        return outputs | _gradients(program, problem, calling) if request.gradients else outputs

    def _twin(self, shake: Shake) -> Program:
        if shake.inputs_only:
            return self.program
        if shake.precision != self._twin_precision:
            self._twins, self._twin_precision = {}, shake.precision
        key = shake.seed % max(2, _TWIN_BYTES // max(self.description.weight_bytes, 1))
        if key not in self._twins:
            self._twins[key] = self.program.twin(shake, np.random.default_rng(key))
        return self._twins[key]


def _shaken(problem: ModelProblem, shake: Shake) -> ModelProblem:
    stream = np.random.default_rng((1, shake.seed))
    moved = {one.name: shake(problem.values[one.name], stream) for one in problem.inputs if one.role == "values"}
    return replace(problem, values=problem.values | moved)


def _placed(array: Array, feed: Feed) -> Array:
    if feed.order:
        array = array.transpose(0, 1, *(2 + axis for axis in feed.order))
    return feed.axes.from_front(array)


def _fed(problem: ModelProblem, calling: Calling) -> Outputs:
    return {
        feed.name: np.array(_placed(problem.values[feed.source], feed), DTYPES.get(feed.dtype, feed.dtype), order="C")
        for feed in calling.feeds
    }


def _stream(run: Callable[[Outputs], Outputs], problem: ModelProblem, calling: Calling) -> Outputs:
    """All the calls for one problem, with the state fed back. Each output is [T, B, everything else]."""
    frame, state = calling.frame or problem.steps, Outputs()
    parts: dict[str, list[Array]] = {reading.label: [] for reading in calling.readings}
    for start in range(0, problem.steps, frame):
        piece = problem.part(np.arange(start, min(start + frame, problem.steps))) if calling.frame else problem
        outputs = run(_fed(piece, calling) | state)
        if missing := [reading.name for reading in calling.readings if reading.name not in outputs]:
            raise Misbehaved(f"returned no {missing[0]}, which it did at first")
        state = {given: outputs[returned] for returned, given in calling.state}
        for reading in calling.readings:
            parts[reading.label].append(reading.read(outputs[reading.name]))
    return {r.label: parts[r.label][-1] if r.last_only else np.concatenate(parts[r.label]) for r in calling.readings}


def _in_its_way(program: Program, problem: ModelProblem, calling: Calling) -> Outputs:
    """NaN stands where a way of calling says nothing of an output."""

    def forgetful(inputs: Outputs) -> Outputs:
        with program.fresh():
            return program.run(inputs)

    def afresh(*problems: ModelProblem) -> Outputs:
        """The outputs for the last of them."""
        with contextlib.nullcontext() if calling.forgets else program.fresh():
            return [_stream(forgetful if calling.forgets else program.run, one, calling) for one in problems][-1]

    steps, batch = np.arange(problem.steps), len(problem.lengths)
    copies = calling.copies or batch
    match calling.way:
        case "again":
            return afresh(problem, problem)
        case "after-another":
            another = problem.part(steps[::-1], np.roll(np.arange(batch), 1)).with_lengths(problem.lengths)
            return afresh(another, problem)
        case "rows" if (problem.lengths < problem.steps).any():
            # Only their order changes: alone, a short row would be padded otherwise too.
            outputs = afresh(problem.part(rows=np.roll(np.arange(batch), 1)))
            return {name: np.roll(array, -1, axis=1) for name, array in outputs.items()}
        case "rows":
            # Among copies of itself, so that a fixed batch size still fits, and so does a model that squeezes.
            return _own_rows([afresh(problem.part(rows=np.full(copies, row))) for row in range(batch)], calling)
        case "trimmed":
            whole = afresh(problem)
            each = [afresh(problem.part(steps[:n], np.full(copies, row))) for row, n in enumerate(problem.lengths)]
            return _own_rows([_lengthened(one, whole) for one in each], calling)
        case "shifted":
            shifts = problem.steps - problem.lengths
            return _moved_in_time(afresh, problem, calling, (steps[:, None] - shifts) % problem.steps)
        case "shuffled":
            return _moved_in_time(
                afresh, problem, calling, np.append(steps[-2::-1], steps[-1])[:, None].repeat(batch, 1)
            )
        case "refilled":
            return afresh(_refilled(problem))
        case "unmasked":
            return afresh(problem.with_lengths(np.full(batch, problem.steps)))
        case "other-ending":
            return afresh(problem.part(np.where(steps < (problem.steps + 1) // 2, steps, 0)))
        case "prefix":
            whole, early = afresh(problem), afresh(problem.part(steps[: (problem.steps + 1) // 2]))
            timed = {reading.label for reading in calling.readings if reading.axes.time is not None}
            return whole | _lengthened({name: early[name] for name in timed}, whole)
    return afresh(problem)


def _own_rows(each: list[Outputs], calling: Calling) -> Outputs:
    """One row of each result. An output without a batch axis belongs to no row."""
    outputs = {}
    for reading in calling.readings:
        results = [one[reading.label] for one in each]
        if reading.axes.batch is None:
            outputs[reading.label] = np.full(results[0].shape, np.nan)
        else:
            rows = [result[:, min(row, result.shape[1] - 1)] for row, result in enumerate(results)]
            outputs[reading.label] = np.stack(rows, axis=1)
    return outputs


def _lengthened(short: Outputs, like: Outputs) -> Outputs:
    longer = {name: np.full((len(like[name]), *array.shape[1:]), np.nan) for name, array in short.items()}
    for name, array in short.items():
        longer[name][: len(array)] = array
    return longer


def _moved_in_time(
    run: Callable[[ModelProblem], Outputs], problem: ModelProblem, calling: Calling, source: Array
) -> Outputs:
    """With step t of row b taken from step source[t, b], and the outputs moved back."""
    rows = np.arange(source.shape[1])
    timed = [one.name for one in problem.inputs if None not in (one.axes.time, one.axes.batch)]
    outputs = run(
        replace(problem, values=problem.values | {name: problem.values[name][source, rows] for name in timed})
    )
    back = np.argsort(source, axis=0)
    return {name: a[back, rows] if a.shape[:2] == source.shape else a for name, a in outputs.items()}


def _refilled(problem: ModelProblem) -> ModelProblem:
    """With each row's first step in place of its padding."""
    real, values = length_mask(problem.lengths, problem.steps), dict(problem.values)
    for one in problem.inputs:
        if one.role in ("values", "tokens") and values[one.name].shape[:2] == real.shape:
            values[one.name] = np.where(real.T, values[one.name].T, values[one.name][:1].T).T
    return replace(problem, values=values)


def _taps(program: Program, problem: ModelProblem, calling: Calling) -> list[Tap]:
    taps: list[Tap] = []

    def run(inputs: Outputs) -> Outputs:
        outputs, inner = program.tap(inputs)
        taps.extend(inner)
        taps.extend(Tap("", array) for array in (*inputs.values(), *outputs.values()) if inner)
        return outputs

    with program.fresh():
        _stream(run, problem, calling)
    return taps


def _gradients(program: Program, problem: ModelProblem, calling: Calling) -> Outputs:
    """Of a fixed random sum of the outputs, which is the same on both sides whatever their layouts."""
    inputs, stream, cotangents = _fed(problem, calling), np.random.RandomState(0), {}
    with program.fresh():
        outputs = program.run(inputs)
    for reading in calling.readings:
        front = reading.axes.to_front(outputs[reading.name])
        if front.dtype.kind == "f":
            cotangents[reading.name] = reading.axes.from_front(stream.uniform(-1, 1, front.shape))
    sources = {one.name for one in problem.inputs if one.role == "values"}
    feeds = [feed for feed in calling.feeds if feed.source in sources and not feed.order]
    with program.fresh():
        found = program.gradients(inputs, [feed.name for feed in feeds], cotangents) if feeds and cotangents else {}
    fronts = {f"d_{feed.source}": feed.axes.to_front(found[feed.name]) for feed in feeds if feed.name in found}
    return {name: front.reshape(*front.shape[:2], -1) for name, front in fronts.items()}
