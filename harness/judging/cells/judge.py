"""The replies of a cell's sides, held against the reference and each other."""

from typing import Literal

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import Array
from ....cases.problem import Outputs, Problem
from ...opening.workers.runner import Failure, Reply
from ...running.cells.trial import CellTrial
from ..diff import HUGE, gaps
from ..envelope import THRESHOLD, Expectation
from ..outcome import Outcome
from .allowances import masked


def judged(
    trial: CellTrial, case: Case, problem: Problem, replies: list[Reply], expected: list[Expectation]
) -> Outcome:
    if any(reply.absent for reply in replies):
        return Outcome(case, problem, "unrecorded")
    if not expected:
        return Outcome(case, problem, "undefined")
    names = [name for name in trial.compared(problem) if name in expected[0].values]
    if failures := {k: reply.failure for k, reply in enumerate(replies) if reply.failure}:
        return Outcome(case, problem, "faulted", failures=failures)
    wrong = [_wrong_shape(reply.outputs, expectation.values, names) for reply, expectation in zip(replies, expected)]
    if failures := {k: Failure("misshapen", text) for k, text in enumerate(wrong) if text}:
        return Outcome(case, problem, "faulted", failures=failures)
    if any(expectation.chaotic for expectation in expected):
        return Outcome(case, problem, "chaotic")

    results = [{name: _widened(reply.outputs[name]) for name in names} for reply in replies]
    results = [
        masked(allowance, one, problem, e.values) for one, allowance, e in zip(results, trial.allowances, expected)
    ]
    own = [gaps(result, expectation) for result, expectation in zip(results, expected)]
    found, alike = own[0], False
    if len(results) == 2:
        # Two sides agree if both are within the envelope of their references, or of each other.
        alike = trial.allowances[0].conventions == trial.allowances[1].conventions
        between = gaps(results[0], expected[0], results[1]) if alike else {}
        found = {n: min(max(own[0][n], own[1][n]), between.get(n, HUGE)) for n in own[0] if n in own[1]}
    departs = tuple(k for k, side in enumerate(own) if max(side.values()) > THRESHOLD)
    status: Literal["differed", "agreed"] = "differed" if max(found.values()) > THRESHOLD else "agreed"
    k = 0 if alike or not departs else departs[0]
    wanted, other = (results[1], trial.sides[1].label) if alike else (expected[k].values, "reference")
    whose = trial.sides[k].label, other
    return Outcome(
        case, problem, status, found, departs, whose=whose, got=results[k], wanted=wanted, expectation=expected[k]
    )


def _widened(array: Array) -> Array:
    """Except the gradient of a matrix in float32, which may be large, and is only subtracted from."""
    return array if array.ndim == 2 and array.dtype == np.float32 else np.asarray(array, np.float64)


def _wrong_shape(outputs: Outputs, expected: Outputs, names: list[str]) -> str:
    for name in names:
        if name not in outputs:
            return f"returned no {name}"
        if (shape := outputs[name].shape) != (wanted := expected[name].shape):
            return f"returned {name} of shape {shape}, not {wanted}{_hint(shape, wanted) if name == 'y' else ''}"
    return ""


def _hint(shape: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    steps, batch, width = wanted
    likely = {
        "is it --layout batch-major?": shape == (batch, steps, width),
        "return every step, not the last alone": shape == (batch, width),
        "keep the padded steps, as total_length does in torch": shape[1:] == (batch, width) and shape[0] < steps,
    }
    return next((f" ({hint})" for hint, fits in likely.items() if fits), "")
