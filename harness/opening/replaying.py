"""The adapters that answer from a recording."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...cases.case import parse_id
from ...cases.dtypes import Array
from ...cases.models.inputs import Axes
from ...cases.models.problem import ModelProblem
from ...cases.problem import Gradient, Outputs, Problem
from ...cases.values import build
from ...implementations.adapter import Misbehaved
from ...implementations.programs.calling import Calling, Request
from ...implementations.programs.driver import Driver
from ...implementations.programs.precision import HALF_TYPES, Shake
from ...implementations.programs.program import Description, Program, TensorSpec
from ...implementations.programs.trees import Inputs
from .recording import EXAMPLE, GRADIENT, INPUT, OUTPUT, TWINS, RecordedModel, RecordedShake, RecordedTensor, Recording
from .workers.runner import NotRecorded


def _digest(arrays: Iterable[Array]) -> bytes:
    """Of their values in float32, whatever their own types."""
    digest = hashlib.blake2b(digest_size=16)
    for array in arrays:
        digest.update(np.ascontiguousarray(array, np.complex64 if array.dtype.kind == "c" else np.float32).data)
    return digest.digest()


class ReplayedCells:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._cases = {self._key(build(parse_id(case))): case for case in recording.cases}

    def _key(self, problem: Problem) -> tuple[str, bytes]:
        return problem.cell, _digest(array for _, array in problem.arrays() if array is not None)

    def run(self, problem: Problem) -> Outputs:
        if (case := self._cases.get(self._key(replace(problem, cotangents=None)))) is None:
            raise NotRecorded
        arrays = self._recording.arrays(case)
        outputs: Outputs = {name: array for name, array in arrays.items() if not name.startswith("d_")}
        if problem.cotangents is not None:
            outputs |= {Gradient(name): array for name, array in arrays.items() if name not in outputs}
        return outputs

    def about(self) -> dict[str, str]:
        return self._recording.versions


class _Outline(Program):
    """It has the recorded model's inputs and outputs, so that the other side can be bound to those.

    At any size it returns the example's values, over and over.
    """

    def __init__(self, recording: Recording, model: RecordedModel) -> None:
        self._recording, self._model = recording, model
        self._given = recording.arrays(EXAMPLE, INPUT)[model.inputs[0].name]
        self._returned = recording.arrays(EXAMPLE, OUTPUT)

    def describe(self) -> Description:
        def specs(tensors: list[RecordedTensor]) -> tuple[TensorSpec, ...]:
            return tuple(TensorSpec(tensor.name, tensor.dtype, tuple(tensor.shape)) for tensor in tensors)

        model = self._model
        return Description(
            specs(model.inputs),
            specs(model.outputs),
            exported=True,
            ordered=model.ordered,
            holds_state=model.holds_state,
            precision=model.precision,
            calibrated=model.calibrated,
            bidirectional=model.bidirectional,
            weight_bytes=model.weight_bytes,
        )

    def run(self, inputs: Inputs) -> Outputs:
        main = self._model.inputs[0]
        sizes = zip(main.shape, np.shape(inputs[main.name]), self._given.shape)
        factors = {name: size / before for name, size, before in sizes if isinstance(name, str)}
        outputs = {}
        for tensor in self._model.outputs:
            array = self._returned[tensor.name]
            for axis, name in enumerate(tensor.shape):
                if isinstance(name, str) and array.shape[axis]:
                    size = max(round(array.shape[axis] * factors.get(name, 1)), 1)
                    array = array.take(np.arange(size), axis, mode="wrap")
            outputs[tensor.name] = array
        return outputs

    def about(self) -> dict[str, str]:
        return self._recording.versions


class ReplayedModel(Driver):
    """It looks each row of a problem up by its inputs, so rows may come in any batch."""

    def __init__(self, recording: Recording, model: RecordedModel) -> None:
        super().__init__(_Outline(recording, model))
        self.recording, self.model = recording, model
        self.is_bound = False  # from then on, it answers only with what was recorded
        self._axes = {tensor.name: Axes(tensor.time, tensor.batch) for tensor in model.inputs}
        self._rows: dict[int, dict[bytes, tuple[str, int]]] = {}  # by the number of steps
        self._arrays = functools.lru_cache(maxsize=8)(recording.arrays)

    def run(self, request: Request) -> object:
        if not self.is_bound or request.verb != "run":
            return super().run(request)
        problem, calling = request.problem, request.calling
        assert problem is not None
        values = {feed.name: problem.values[feed.source] for feed in calling.feeds}
        known = self._rows_of(problem.steps)
        places = [known.get(self._row(values, row, problem.steps)) for row in range(len(problem.lengths))]
        if None in places:
            raise Misbehaved("was not recorded on these inputs. Record it with the same --data")
        return self._looked_up(request, problem, [place for place in places if place])

    def _row(self, values: Mapping[str, Array], row: int, steps: int) -> bytes:
        fronts = [axes.to_front(values[name]) for name, axes in self._axes.items()]
        return _digest(front[:steps, min(row, front.shape[1] - 1)] for front in fronts)

    def _rows_of(self, steps: int) -> dict[bytes, tuple[str, int]]:
        """Each row that has at least so many steps, by the digest of its first ones."""
        if steps not in self._rows:
            rows = self._rows[steps] = {}
            for case in self.model.cases:
                values = self.recording.arrays(case, INPUT)
                recorded_steps, count = self.sizes_of(values)
                for row in range(count) if recorded_steps >= steps else ():
                    key = self._row(values, row, steps)
                    if key not in rows or recorded_steps == steps:
                        rows[key] = case, row
        return self._rows[steps]

    def sizes_of(self, values: Mapping[str, Array]) -> tuple[int, int]:
        """The steps and the rows of a case's inputs."""
        main = self.model.inputs[0].name
        steps, rows = self._axes[main].to_front(values[main]).shape[:2]
        return steps, rows

    def _looked_up(self, request: Request, problem: ModelProblem, places: list[tuple[str, int]]) -> Outputs:
        case = places[0][0]
        steps, rows = self.sizes_of(self._arrays(case, INPUT))
        if places == [(case, row) for row in range(rows)] and steps == problem.steps:
            return _labelled(self._results(case, request.shake), request.calling, request.gradients)
        parts: dict[str, list[Array]] = {}
        results = {case: self._results(case, request.shake) for case in {case for case, _ in places}}
        for case, row in places:
            is_whole = self.sizes_of(self._arrays(case, INPUT))[0] == problem.steps
            for name, array in results[case].items():
                kept = array if is_whole else array[: problem.steps]
                parts.setdefault(name, []).append(kept[:, min(row, array.shape[1] - 1)])
        outputs = {name: np.stack(arrays, axis=1) for name, arrays in parts.items() if name.startswith(OUTPUT)}
        return _labelled(outputs, request.calling, gradients=False)

    def _results(self, case: str, shake: Shake | None) -> Outputs:
        """Those of a twin are stored as their moves. A half type moves them in proportion."""
        arrays = self._arrays(case, "")
        results = {name: array for name, array in arrays.items() if name.startswith((OUTPUT, GRADIENT))}
        if shake is None:
            return results
        factor = 1.0
        if shake.precision in HALF_TYPES and shake.weights is None:
            factor, shake = shake.size / replace(shake, precision="").size, replace(shake, precision="")
        wanted = as_recorded(replace(shake, seed=0))
        alike = [k for k, each in enumerate(self.model.shakes) if as_recorded(as_shake(each, seed=0)) == wanted]
        if not alike:
            return {}
        place = alike[shake.seed % len(alike)]
        moved = {name: array for name, array in results.items() if TWINS + name in arrays}
        return {
            name: (array + factor * arrays[TWINS + name][place]).astype(array.dtype) for name, array in moved.items()
        }


def _labelled(results: Outputs, calling: Calling, gradients: bool) -> Outputs:
    outputs = {}
    for reading in calling.readings:
        if (array := results.get(OUTPUT + reading.name)) is not None:
            outputs[reading.label] = array[-1:] if reading.last_only else array
    for feed in calling.feeds if gradients else ():
        if GRADIENT + feed.name in results:
            outputs[Gradient.of(feed.source)] = results[GRADIENT + feed.name]
    return outputs


def as_recorded(shake: Shake) -> RecordedShake:
    fields: dict[str, Any] = vars(shake) | {"weights": shake.weights != frozenset()}
    return RecordedShake(**fields)


def as_shake(recorded: RecordedShake, seed: int) -> Shake:
    weights = None if recorded.weights else frozenset[str]()
    return Shake(seed, recorded.precision, recorded.inputs, weights, recorded.times, recorded.offset)
