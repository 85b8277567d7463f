"""The judge of one case of two whole models. It is a function of the evidence alone."""

from dataclasses import replace

import numpy as np

from ....cases.case import GIVEN, Case
from ....cases.models.drawing import STRETCH
from ....cases.problem import Gradient, Outputs
from ....cases.thresholds import CONSTANTS_IN_FLOAT32, SAME_WEIGHTS, THRESHOLD
from ....implementations.programs.precision import HALF_TYPES, STEPS
from ....implementations.programs.program import NotDifferentiable
from ....reports.result import Row, RowStatus
from ..diff import difference, gaps
from ..envelope import Expectation
from ..failure import Failure
from ..ledger import GRADIENTS, VALUES
from ..outcome import Outcome, Status
from .evidence import Call, Evidence
from .kinks import is_at_a_kink
from .losses import expected, share_of
from .sequences import equally_long
from .shaking import Pair, Shaking, expect_whole

_SHORT = 40  # steps; of the longer cases, only a few have their gradients compared
_FAR_STEPS, _FAR_EXTENT = 1024, 65


def judge(evidence: Evidence) -> Outcome:
    """Raises `Wanted` if the evidence does not yet hold every call that the answer needs."""
    judged, case = evidence.terms.judged, evidence.case
    if _is_far(case) and judged.narrow:
        outcome = _judged(evidence, gradients=False, wide=False)
    else:
        outcome = _judged(evidence, judged.gradients and is_for_gradients(case), judged.wide)
    sums_in_half_type = judged.precision in HALF_TYPES and judged.rounded_weights is None
    if outcome.status == "differed" and case.regime == "spiky" and sums_in_half_type:
        # At a hundred times the usual inputs, float16 overflows, and a half-precision exponent has no decimals.
        return _unjudged(evidence, "chaotic")
    return outcome


def _is_far(case: Case) -> bool:
    """A very long generated case is there for faults of length, which the outputs show in their own precision."""
    return case.regime != GIVEN and (case.steps > _FAR_STEPS or case.extent > _FAR_EXTENT)


def is_for_gradients(case: Case) -> bool:
    """Of the long cases, those that end just past a chunk."""
    is_worth_it = case.longest <= _SHORT or (case.longest - 1).bit_count() == 1 or case.regime == GIVEN
    return is_worth_it and case.regime in ("typical", GIVEN) and not case.ragged


def _judged(evidence: Evidence, gradients: bool, wide: bool) -> Outcome:
    # Gradients are judged in float64 wherever they can be.
    calls = [Call(side, gradients=gradients and not wide) for side in (0, 1)]
    failures = _failures(evidence, calls)
    if failures and calls[0].gradients:
        return _without_gradients(evidence, failures)
    if failures:
        return _failed(evidence, failures)
    outputs = _comparable(evidence, calls)
    if _overflows(evidence, outputs[0]):
        return _unjudged(evidence, "not finite")
    if misshapen := _misshapen(evidence, *outputs):
        return Outcome(evidence.case, evidence.problem, "faulted", failures={1: Failure("misshapen", misshapen)})
    shaking = _shaking(evidence, calls)
    if not wide:
        return _outcome(evidence, shaking, outputs, expected(evidence, shaking, outputs))
    wide_calls = [Call(side, wide=True, gradients=gradients) for side in (0, 1)]
    exact = _comparable(evidence, wide_calls)
    has_run_alike = _shapes(exact[0]) == _shapes(exact[1]) and _shapes(outputs[0]).items() <= _shapes(exact[0]).items()
    if _failures(evidence, wide_calls) or not has_run_alike:
        return _judged(evidence, gradients, wide=False)
    return _in_both_precisions(evidence, outputs, exact, shaking, _shaking(evidence, wide_calls))


def _unjudged(evidence: Evidence, status: Status) -> Outcome:
    return Outcome(evidence.case, evidence.problem, status)


def _remarked(outcome: Outcome, check: str, status: RowStatus, reason: str) -> Outcome:
    return replace(outcome, remarks=(*outcome.remarks, Row(check=check, status=status, reason=reason)))


def _failures(evidence: Evidence, calls: list[Call]) -> dict[int, Failure]:
    """By side. Returning no gradient at all, where A returns some, is a failure too."""
    a, b = evidence.results.of(calls)
    if not isinstance(a, Failure) and not isinstance(b, Failure) and _has_gradients(a) and not _has_gradients(b):
        return {1: Failure("misbehaved", "returned outputs that no gradient passes through")}
    return {side: result for side, result in enumerate((a, b)) if isinstance(result, Failure)}


def _has_gradients(outputs: Outputs) -> bool:
    return any(isinstance(name, Gradient) for name in outputs)


def _without_gradients(evidence: Evidence, failures: dict[int, Failure]) -> Outcome:
    """A call with gradients has failed. Whether it was the backward pass shows once the outputs are judged alone."""
    forward = _judged(evidence, gradients=False, wide=evidence.terms.judged.wide)
    if forward.status != "agreed":
        return forward
    if 0 in failures:
        return _remarked(forward, GRADIENTS, "unjudged", "the backward pass of A fails")
    failure = failures[1]
    if failure.exception == NotDifferentiable.__name__:
        return _remarked(forward, GRADIENTS, "unjudged", "B cannot be differentiated")
    text = f"{failure.text}, in its backward pass" if failure.kind == "raised" else failure.text
    failure = replace(failure, text=text, backward=True)
    return Outcome(evidence.case, evidence.problem, "faulted", failures={1: failure})


def _failed(evidence: Evidence, failures: dict[int, Failure]) -> Outcome:
    if _is_no_case(evidence, failures):
        return _unjudged(evidence, "refused")
    return Outcome(evidence.case, evidence.problem, "faulted", failures=failures)


def _is_no_case(evidence: Evidence, failures: dict[int, Failure]) -> bool:
    """Whether A rejects a generated case, or B's own source declares that it does not take those sizes."""
    terms = evidence.terms
    if any(failure.kind != "raised" for failure in failures.values()):
        return False
    if evidence.case.regime == GIVEN and not terms.is_alone:
        return False
    if any(side in failures for side in terms.may_refuse):
        return True
    if not (terms.may_refuse and terms.b_is_code and failures[1].declared):
        return False
    # It must be the sizes that it rejects, and not the values.
    (on_usual_values,) = evidence.results.of([Call(1, usual_values=True)])
    return isinstance(on_usual_values, Failure)


def _overflows(evidence: Evidence, outputs: Outputs) -> bool:
    """Whether A is not finite on a generated case, in an output that is finite on a typical one."""
    if evidence.case.regime == GIVEN:
        return False
    for name, array in outputs.items():
        if isinstance(name, Gradient) or name in evidence.terms.never_finite:
            continue
        # A model may fill the padding with -inf, and the typical case has no padding.
        is_wrong = (
            np.isnan(array) if evidence.case.ragged and evidence.case.regime not in STRETCH else ~np.isfinite(array)
        )
        if is_wrong.any():
            return True
    return False


def _shapes(outputs: Outputs) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in outputs.items()}


def _comparable(evidence: Evidence, calls: list[Call]) -> Pair:
    """The outputs of both sides, with those of A wherever B's are not looked at."""
    a, b = (dict(outputs) for outputs in evidence.results.outputs(calls))
    problem = evidence.problem
    for name in [*a, *b]:
        # A frozen weight has no gradient, and one that A cannot compute is nothing to hold B to.
        if isinstance(name, Gradient) and not (name in a and name in b and np.isfinite(a[name]).all()):
            a.pop(name, None)
            b.pop(name, None)
    real, longest = problem.real[..., None], problem.lengths.max()
    for name in a.keys() & b.keys():
        if {len(a[name]), len(b[name])} == {problem.steps, longest} and problem.padded == "right":
            # torch leaves out the steps that are padding in every row.
            a[name], b[name] = a[name][:longest], b[name][:longest]
        a[name], b[name] = equally_long(a[name], b[name])
        if a[name].shape != b[name].shape:
            continue
        if np.ma.isMaskedArray(a[name]) or np.ma.isMaskedArray(b[name]):
            is_unknown = np.ma.getmaskarray(a[name]) | np.ma.getmaskarray(b[name])
            b[name] = np.where(is_unknown, np.ma.getdata(a[name]), np.ma.getdata(b[name]))
            a[name] = np.ma.getdata(a[name])
        if evidence.terms.judged.valid_steps_only and a[name].shape[:2] == real.shape[:2]:
            b[name] = np.where(real, b[name], a[name])
    return a, b


def _misshapen(evidence: Evidence, a: Outputs, b: Outputs) -> str:
    """What is wrong with the form of B's outputs, as a phrase that follows its name."""
    misordered = evidence.terms.judged.misordered
    for name in a | b:
        if name in misordered:
            return f"returned {name} {misordered[name]}"
        if name not in a:
            return f"returned {name}, for which the other side has no value"
        if name not in b or (a[name].size and not b[name].size):
            return f"returned no value for {name}"
        if a[name].shape != b[name].shape:
            return f"returned {name} with {b[name].size:,} values in another shape than the {a[name].size:,} expected"
    return ""


def _shaking(evidence: Evidence, calls: list[Call]) -> Shaking:
    terms = evidence.terms
    return Shaking(
        evidence.results,
        calls[terms.shaken],
        terms.dtype,
        evidence.case.longest,
        terms.judged.precision,
        terms.judged.rounded_weights,
        rows=evidence.case.batch,
        causal=terms.causal and not evidence.case.along,
        has_weights=terms.has_weights,
        has_values=terms.has_values,
        calibrated=terms.calibrated,
        noisy=terms.shaken == terms.judged.noisy,
        sizes=terms.usual,
    )


def _in_both_precisions(evidence: Evidence, narrow: Pair, exact: Pair, shaking: Shaking, wide: Shaking) -> Outcome:
    """The formulas are judged in float64. In its own precision, each side may then lose what a sound one loses."""
    terms = evidence.terms
    if terms.dtype != "float64":
        weights = SAME_WEIGHTS if terms.judged.same_weights else STEPS["float32"]
        wide = replace(wide, precision="", only=None, stored=(CONSTANTS_IN_FLOAT32, weights))
    formulas = _outcome(evidence, wide, exact, expect_whole(wide, exact))
    if formulas.status == "differed" or not terms.judged.narrow:
        return formulas
    losses = [_differences(narrow[side], exact[side], narrow[side]) for side in (0, 1)]
    outcome = _outcome(evidence, shaking, narrow, expected(evidence, shaking, narrow, losses))
    errors = _differences(exact[0], exact[1], narrow[0]), *losses
    shares = tuple(share_of(error, exact[0], terms.usual) for error in errors)
    if outcome.status != "differed":
        return replace(formulas, losses=shares)
    if evidence.case.regime in STRETCH and shares[1] > THRESHOLD * shares[2]:
        # Far from its usual inputs, it is A that has lost its digits.
        return _unjudged(evidence, "not finite")
    return replace(outcome, losses=shares)


def _differences(a: Outputs, b: Outputs, names: Outputs) -> Outputs:
    return {name: difference(a[name], b[name]) for name in names}


def _outcome(evidence: Evidence, shaking: Shaking, outputs: Pair, expectation: Expectation) -> Outcome:
    found = {}
    for name, gap in gaps(outputs[1], expectation).items():
        if gap > THRESHOLD or name not in expectation.unjudged:
            found[name] = gap
    outcome = Outcome(
        evidence.case,
        evidence.problem,
        "agreed",
        found,
        whose=evidence.terms.whose,
        got=outputs[0],
        wanted=outputs[1],
        expectation=expectation,
    )
    differing = outcome.differing
    if (
        differing
        and all(isinstance(name, Gradient) for name in differing)
        and is_at_a_kink(shaking, outputs, differing)
    ):
        outcome = replace(outcome, gaps={name: gap for name, gap in found.items() if not isinstance(name, Gradient)})
        outcome = _remarked(outcome, GRADIENTS, "excused", "the case lies on a kink, where A's own gradient jumps")
    if outcome.differing:
        return replace(outcome, status="differed")
    if expectation.chaotic:
        return _unjudged(evidence, "chaotic")
    for name in expectation.chaotic_values:
        outcome = _remarked(outcome, VALUES, "unjudged", f"rounding decides some values of {name}")
    if expectation.own_noise:
        outcome = _remarked(outcome, VALUES, "excused", "the gap is within the noise that the sides were seen to have")
    return outcome
