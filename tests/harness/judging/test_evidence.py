"""The judge of whole models on evidence that is written down here, and the verdict on ledgers. No model runs."""

import pickle

import numpy as np
import pytest

from rnnparity.cases.case import MODEL, Case
from rnnparity.cases.models.problem import ModelProblem
from rnnparity.harness.judging.failure import Failure
from rnnparity.harness.judging.ledger import DATA, GRADIENTS, OUTPUTS, rows_of
from rnnparity.harness.judging.models.columns import column_sizes
from rnnparity.harness.judging.models.evidence import Call, Evidence, Extremes, Results, Terms, Wanted
from rnnparity.harness.judging.models.judge import judge
from rnnparity.harness.judging.verdict import verdict_of
from rnnparity.reports.result import Row

Y = np.random.RandomState(0).uniform(0.5, 1, (4, 3, 3)).astype("f")


def evidence_of(a, b, **terms):
    """Each side is its one output, or a failure."""
    results = Results({Call(k): side if isinstance(side, Failure) else {"y": side} for k, side in enumerate((a, b))})
    usual = {} if isinstance(a, Failure) else {"y": column_sizes(a)}
    problem = ModelProblem((), {}, np.full(3, 4), 4)
    return Evidence(Case(MODEL, 4, 3), problem, Terms(usual=usual, **terms), results, Extremes({}, {}))


def judged(evidence):
    """Every further call that the judge asks for gives what the side's plain call gave."""
    while True:
        try:
            return judge(evidence)
        except Wanted as wanted:
            evidence.results.update({call: evidence.results[Call(call.side)] for call in wanted.calls})


def test_equal_outputs_need_no_further_call_and_a_gap_asks_for_twins():
    assert judge(evidence_of(Y, Y.copy())).status == "agreed"
    with pytest.raises(Wanted) as wanted:
        judge(evidence_of(Y, Y + 0.01))
    assert all(call.shake for call in wanted.value.calls)


def test_stored_evidence_is_judged_alike():
    evidence = evidence_of(Y, Y + 0.01)
    outcome = judged(evidence)
    assert outcome.status == "differed"
    assert judge(pickle.loads(pickle.dumps(evidence))).gaps == outcome.gaps


@pytest.mark.parametrize("large", [[-1e9, 0, 0], [5e5, 5e5, 0]])
def test_a_large_column_widens_no_other(large):
    a = Y + np.float32(large)
    assert judged(evidence_of(a, a + np.float32([0, 0, 1e-4]))).status == "differed"
    assert judged(evidence_of(a, np.nextafter(a, np.inf))).status == "agreed"


def test_a_mask_that_fills_some_places_widens_no_other():
    a = np.where(np.random.RandomState(1).rand(*Y.shape) < 0.7, np.float32(-1e9), Y)
    assert judged(evidence_of(a, a + np.float32(1e-4))).status == "differed"


RAISED = Failure("raised", "raised ValueError", "ValueError")
DECLARED = Failure("raised", "raised AssertionError", "AssertionError", declared=True)


@pytest.mark.parametrize(
    ("a", "b", "b_is_code", "status"),
    [
        (Y, RAISED, True, "differed"),
        (Y, Failure("crashed", "crashed"), True, "differed"),
        (Y, Failure("hung", "hung"), True, "failed"),
        (Y, DECLARED, True, "unjudged"),
        (Y, DECLARED, False, "differed"),
        (RAISED, Y, True, "unjudged"),
        (Y * np.inf, Y, True, "unjudged"),
        (Y, Y * np.nan, True, "differed"),
    ],
)
def test_what_follows_from_a_failure(a, b, b_is_code, status):
    outcome = judged(evidence_of(a, b, b_is_code=b_is_code))
    assert [row.status for row in rows_of(outcome, blames_failures=True)] == [status]


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ([], "inconclusive"),
        ([(OUTPUTS, "agreed", 1)], "equivalent"),
        ([(OUTPUTS, "agreed", 1), (OUTPUTS, "unjudged", 99)], "inconclusive"),
        ([(OUTPUTS, "agreed", 4), (OUTPUTS, "unjudged", 1)], "inconclusive"),
        ([(OUTPUTS, "agreed", 50), (OUTPUTS, "unjudged", 50)], "equivalent"),
        ([(OUTPUTS, "agreed", 100), (DATA, "unjudged", 1)], "inconclusive"),
        ([(OUTPUTS, "agreed", 100), (GRADIENTS, "differed", 1)], "different"),
        ([(OUTPUTS, "agreed", 100), (GRADIENTS, "excused", 1)], "equivalent"),
        ([(OUTPUTS, "agreed", 100), ("control: changed", "open", 1)], "inconclusive"),
        ([(OUTPUTS, "failed", 1), ("control: changed", "open", 1)], "error"),
        ([(OUTPUTS, "failed", 1), ("weights", "differed", 1)], "different"),
    ],
)
def test_the_verdict_of_a_ledger(rows, verdict):
    assert verdict_of([Row(check=check, status=status, count=count) for check, status, count in rows]) == verdict
