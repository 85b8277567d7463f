"""The replies of a cell's sides, held against the reference and each other."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import Array
from ....cases.problem import Outputs, Problem
from ....cases.thresholds import THRESHOLD
from ....implementations.conventions.switches import Allowance
from ....reports.result import Row
from ..diff import HUGE, gaps
from ..envelope import Expectation
from ..failure import Failure
from ..ledger import GRADIENTS
from ..outcome import Outcome
from .allowances import masked


@dataclass(frozen=True)
class CellEvidence:
    """One call of one or two sides on a case. The lists have an entry for each side."""

    case: Case
    problem: Problem
    labels: list[str]
    allowances: tuple[Allowance, ...]
    compared: list[str]  # the outputs and gradients that every side must return
    results: list[Outputs | Failure | None]  # nothing, where a recorded side was never given this problem
    expected: list[Expectation]  # the reference's; none if the problem has no meaning under the allowances


def judge(evidence: CellEvidence) -> Outcome:
    case, problem, expected = evidence.case, evidence.problem, evidence.expected
    if any(result is None for result in evidence.results):
        return Outcome(case, problem, "unrecorded")
    if not expected:
        return Outcome(case, problem, "undefined")
    if failures := {k: result for k, result in enumerate(evidence.results) if isinstance(result, Failure)}:
        return Outcome(case, problem, "faulted", failures=failures)
    names = [name for name in evidence.compared if name in expected[0].values]
    returned = [result for result in evidence.results if isinstance(result, dict)]
    wrong = [_wrong_shape(outputs, expectation.values, names) for outputs, expectation in zip(returned, expected)]
    if failures := {k: Failure("misshapen", text) for k, text in enumerate(wrong) if text}:
        return Outcome(case, problem, "faulted", failures=failures)
    if any(expectation.chaotic for expectation in expected):
        return Outcome(case, problem, "chaotic")

    results = [{name: _widened(outputs[name]) for name in names} for outputs in returned]
    results = [
        masked(allowance, one, problem, e.values) for one, allowance, e in zip(results, evidence.allowances, expected)
    ]
    own = [gaps(result, expectation) for result, expectation in zip(results, expected)]
    found, alike = own[0], False
    if len(results) == 2:
        # Two sides agree if both are within the envelope of their references, or of each other.
        alike = evidence.allowances[0].conventions == evidence.allowances[1].conventions
        between = gaps(results[0], expected[0], results[1]) if alike else {}
        found = {n: min(max(own[0][n], own[1][n]), between.get(n, HUGE)) for n in own[0] if n in own[1]}
    departs = tuple(k for k, side in enumerate(own) if max(side.values()) > THRESHOLD)
    status: Literal["differed", "agreed"] = "differed" if max(found.values()) > THRESHOLD else "agreed"
    k = 0 if alike or not departs else departs[0]
    wanted, other = (results[1], evidence.labels[1]) if alike else (expected[k].values, "reference")
    whose = evidence.labels[k], other
    outcome = Outcome(
        case, problem, status, found, departs, whose=whose, got=results[k], wanted=wanted, expectation=expected[k]
    )
    if expected[k].gradients_count or "d_x" not in expected[k].values:
        return outcome
    remark = Row(check=GRADIENTS, status="unjudged", reason="the case is too near a kink, or the gradients overflow")
    return replace(outcome, remarks=(remark,))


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
