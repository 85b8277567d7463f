"""All the calls for one problem, with the state fed back. This happens in the worker, so a frame costs no message."""

import contextlib
import itertools

import numpy as np

from ...cases.dtypes import Array
from ...cases.models.problem import ModelProblem
from ...cases.problem import Outputs
from ..adapter import Misbehaved
from .calling import CARRIED, FURTHER, Calling
from .chance import seeded
from .decoded import with_decoded
from .program import Program, Tap
from .stepping import Stepper
from .trees import Inputs, decoded_in, flattened


def streamed(program: Program, problem: ModelProblem, calling: Calling, taps: list[Tap] | None = None) -> Outputs:
    """Each output as [T, B, everything else]. The inner tensors are added to `taps`."""
    with seeded(calling.seed):
        return _streamed(program, problem, calling, taps)


def _streamed(program: Program, problem: ModelProblem, calling: Calling, taps: list[Tap] | None) -> Outputs:
    stepper = Stepper(program, problem, calling) if calling.form else program
    state: Outputs = dict(calling.carried or {})
    parts: dict[str, list[Array]] = {}
    decoded = []
    for piece in pieces(problem, calling):
        with program.fresh() if calling.forgets else contextlib.nullcontext():
            outputs = _called(stepper, calling.fed(piece.values, state), taps)
        if missing := [returned for returned, _ in calling.state if returned not in outputs]:
            raise Misbehaved(f"returned no {missing[0]}, which it did at first")
        decoded.append(decoded_in(outputs))
        state = {given: outputs[returned] for returned, given in calling.state}
        last = {reading.label for reading in calling.readings if reading.last_only}
        for label, array in read(outputs, calling).items():
            if label in last:
                parts.pop(label, None)
            parts.setdefault(label, []).append(array)
    joined = {label: _joined(arrays) for label, arrays in parts.items()}
    if calling.carried is not None:
        joined |= {CARRIED + name: array for name, array in state.items()}
    return with_decoded(joined, decoded, calling, len(problem.lengths))


def read(outputs: Outputs, calling: Calling) -> Outputs:
    """Those of one call, by their labels."""
    found = {one.label: one.read(outputs[one.name]) for one in calling.readings if one.name in outputs}
    further = [array.ravel() for name, array in outputs.items() if name not in calling.known and array.size]
    if further and not calling.form:
        found[FURTHER] = np.concatenate(further)[None, None]
    return found


def pieces(problem: ModelProblem, calling: Calling) -> list[ModelProblem]:
    if not calling.frame:
        return [problem]
    first = min(calling.first_frame or calling.frame, problem.steps)
    cuts = [0, *range(first, problem.steps, calling.frame), problem.steps]
    return [problem.part(np.arange(start, stop)) for start, stop in itertools.pairwise(cuts)]


def _called(program: Program, inputs: Inputs, taps: list[Tap] | None) -> Outputs:
    if taps is None:
        return program.run(inputs)
    outputs, inner = program.tap(inputs)
    if inner:
        given = [leaf for _, leaf in flattened(inputs) if isinstance(leaf, np.ndarray)]
        taps += [*inner, *(Tap("", array) for array in (*given, *outputs.values()))]
    return outputs


def _joined(arrays: list[Array]) -> Array:
    """Along the steps; or in one row, if each call returns another size, as a growing cache does."""
    if len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    return np.concatenate([array.ravel() for array in arrays])[None, None]
