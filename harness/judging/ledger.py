"""The ledger: a row for everything that was checked, failed or left out. Equal rows are counted, and kept once."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from ...cases.case import GIVEN, MODEL, Case
from ...cases.problem import Gradient
from ...reports.result import Row
from .outcome import Outcome

# The checks. Each case has one row of the first two, and a pass needs enough of those.
OUTPUTS = "outputs"
DATA = "outputs on your data"
GRADIENTS = "gradients"
VALUES = "single values"
WEIGHTS = "weights"
CAUSE = "cause"
SAME = "control: same"
CHANGED = "control: changed"
COVERAGE = "coverage"

UNJUDGED = {
    "chaotic": "rounding decides the outputs",
    "refused": "a model rejects the sizes or values",
    "not finite": "the original overflows or gives NaN",
    "undefined": "the case has no meaning under the accepted conventions",
    "unrecorded": "the probes hold no such call",
}


class Ledger:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str], Row] = {}

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            key = row.check, row.status, row.reason
            if before := self._rows.get(key):
                row = structs.replace(before, count=before.count + row.count)
            self._rows[key] = row

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.values())


def question(reason: str, check: str = COVERAGE) -> Row:
    """A row that keeps a run from passing, and blames nobody. The reason is a sentence with the next step."""
    return Row(check=check, status="open", reason=reason)


def check_of(case: Case) -> str:
    return DATA if case.regime == GIVEN else OUTPUTS


def rows_of(outcome: Outcome, blames_failures: bool) -> Iterator[Row]:
    """The rows of one case. With `blames_failures`, the sides are A and B, and not two calls of one model."""
    for row in (*_judged(outcome, blames_failures), *outcome.remarks):
        yield structs.replace(row, case=outcome.case.id)


def _judged(outcome: Outcome, blames_failures: bool) -> Iterator[Row]:
    check = check_of(outcome.case)
    if outcome.status in UNJUDGED:
        yield Row(check=check, status="unjudged", reason=UNJUDGED[outcome.status])
        return
    if any(failure.backward for failure in outcome.failures.values()):
        yield Row(check=check, status="agreed")
        yield Row(check=GRADIENTS, status="differed", reason="B has none where A has")
        return
    if outcome.failures:
        yield _failure_row(outcome, check, blames_failures)
        return
    outputs = [name for name in outcome.gaps if not isinstance(name, Gradient)]
    gradients = [name for name in outcome.gaps if isinstance(name, Gradient)]
    for name, compared in ((check, outputs), (GRADIENTS, gradients)):
        if set(compared) & set(outcome.differing):
            yield Row(check=name, status="differed")
        elif compared or name == check:
            yield Row(check=name, status="agreed")


def _failure_row(outcome: Outcome, check: str, blames_failures: bool) -> Row:
    """A cell that fails has broken the rules of its call. A whole model's failures and shapes are its results."""
    is_model = outcome.case.cell == MODEL
    if is_model and outcome.misshapen:
        return Row(check=check, status="differed", reason="the outputs have other shapes")
    # A time limit is no evidence, since another machine may be faster.
    only_b_fails = set(outcome.failures) == {1} and outcome.failures[1].kind not in ("hung", "given-up")
    if is_model and blames_failures and only_b_fails:
        return Row(check=check, status="differed", reason="B fails where A runs")
    return Row(check=check, status="failed", reason="a side could not run")
