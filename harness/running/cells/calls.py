"""Sending cases to the sides of their trials, and collecting what they showed."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ....cases.case import Case
from ....cases.problem import Gradient, Problem
from ....cases.thresholds import CLOSE_CALL, RUNS, SURELY_NO_ROUNDING, SURELY_ROUNDING
from ....implementations.reference.misreadings import Undefined
from ...judging.cells.expectation import is_large
from ...judging.cells.judge import CellEvidence, judge
from ...judging.diff import HUGE
from ...judging.envelope import Expectation
from ...judging.outcome import Outcome
from ...opening.workers.runner import Reply
from ..gathering import result_of
from .flushing import flush
from .other_cells import expect_of_another_cell
from .trial import CellTrial

_VALUES_IN_FLIGHT = 1_500_000
_CASES_IN_FLIGHT = 400


@dataclass(frozen=True)
class _Sent:
    trial: CellTrial
    case: Case
    problem: Problem
    calls: int
    expected: list[Expectation]  # none if the problem has no meaning under the allowances

    _replies: list[list[Reply]] = field(default_factory=list)

    def take_replies(self) -> list[list[Reply]]:
        """For each call, those of the sides. They must be taken in the order of sending."""
        while len(self._replies) < self.calls:
            self._replies.append([side.runner.take() for side in self.trial.sides])
        return self._replies

    @property
    def size(self) -> int:
        problem = self.problem
        given = problem.x.size if self.trial.weights else sum(a.size for _, a in problem.arrays())  # those are shared
        return given + 2 * (problem.steps + len(problem.weights)) * problem.batch * problem.width


def run_cells(jobs: Iterable[tuple[CellTrial, Case]]) -> Iterator[Outcome]:
    """Judge cases in order. The reference works ahead while workers import and compute. Consume it whole."""
    waiting: deque[_Sent] = deque()
    in_flight = 0
    for trial, case in jobs:
        waiting.append(_send(trial, trial.adapted(case)))
        in_flight += waiting[-1].size
        while waiting and (
            trial.allows("flush")
            or (in_flight > _VALUES_IN_FLIGHT and len(waiting) > 1)
            or len(waiting) > _CASES_IN_FLIGHT
            or all(side.runner.ready() for side in waiting[0].trial.sides)
        ):
            in_flight -= waiting[0].size
            yield _collect(waiting.popleft(), waiting)
    while waiting:
        yield _collect(waiting.popleft(), waiting)


def _send(trial: CellTrial, case: Case) -> _Sent:
    problem = trial.problem(case)
    calls = 2 if case.twice and not trial.allows("flush") else 1
    for side, allowance in zip(trial.sides, trial.allowances):
        if allowance.flush:
            flush(side, problem)
        for _ in range(calls):
            side.runner.submit(problem)
    try:
        return _Sent(trial, case, problem, calls, trial.expectations(problem, 1 if is_large(problem) else RUNS))
    except Undefined:
        return _Sent(trial, case, problem, calls, [])


def _is_settled(outcome: Outcome) -> bool:
    """By one rough run, which may overflow, or miss that a gradient is near a kink."""
    if outcome.status != "differed":
        return outcome.status != "chaotic" and outcome.gap <= SURELY_ROUNDING
    return any(SURELY_NO_ROUNDING <= gap < HUGE for name, gap in outcome.gaps.items() if not isinstance(name, Gradient))


def _evidence(sent: _Sent, replies: list[Reply], expected: list[Expectation]) -> CellEvidence:
    trial = sent.trial
    return CellEvidence(
        sent.case,
        sent.problem,
        labels=[side.label for side in trial.sides],
        allowances=trial.allowances,
        compared=trial.compared(sent.problem),
        results=[None if reply.absent else result_of(reply) for reply in replies],
        expected=expected,
    )


def _collect(sent: _Sent, later: Iterable[_Sent]) -> Outcome:
    trial, calls = sent.trial, sent.take_replies()

    def worst(expected: list[Expectation]) -> Outcome:
        each = [judge(_evidence(sent, replies, expected)) for replies in calls]
        return max(each, key=lambda outcome: (outcome.status == "faulted", outcome.gap))

    outcome = worst(sent.expected)
    if is_large(sent.problem) and not _is_settled(outcome):
        outcome = worst(trial.expectations(sent.problem))
    if outcome.status == "differed" and outcome.gap < CLOSE_CALL:
        # Eight runs now and then underestimate the spread threefold; a close call deserves a better estimate.
        outcome = worst(trial.expectations(sent.problem, 8 * RUNS))
    if outcome.status == "differed" and len(outcome.departs) == 2 and trial.can_be_shaken:
        # The reference says nothing of how another cell rounds, such as one with a layer norm.
        for other in later:
            other.take_replies()  # now, since the twins' replies come after them
        outcome = worst([expect_of_another_cell(trial.sides[0], sent.problem, outcome)] * 2)
        outcome = replace(outcome, departs=(0, 1))
    printed = {k: reply.printed for k, reply in enumerate(calls[0]) if reply.printed and trial.sides[k].user_code}
    return replace(outcome, printed=printed)
