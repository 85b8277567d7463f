"""Sending cases to the sides of their trials, and collecting what they showed."""

import functools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ....cases.case import Case
from ....cases.problem import Problem
from ....implementations.reference.misreadings import Undefined
from ...judging.cells.allowances import flush
from ...judging.cells.expectation import is_large
from ...judging.cells.judge import judged
from ...judging.diff import HUGE
from ...judging.envelope import RUNS, THRESHOLD, Expectation
from ...judging.outcome import Outcome
from ...opening.workers.runner import Reply
from .other_cells import expect_of_another_cell
from .trial import CellTrial

_VALUES_IN_FLIGHT = 1_500_000
_CASES_IN_FLIGHT = 400
_CLOSE_CALL = 4 * THRESHOLD
# Gaps that one noisy run settles, in its own envelopes.
_SURELY_ROUNDING, _SURELY_NOT = THRESHOLD / 4, 32 * THRESHOLD


@dataclass(frozen=True)
class _Sent:
    trial: CellTrial
    case: Case
    problem: Problem
    calls: int
    expected: list[Expectation]  # none if the problem has no meaning under the allowances

    @functools.cached_property
    def replies(self) -> list[list[Reply]]:
        """For each call, those of the sides. They must be taken in the order of sending."""
        return [[side.runner.take() for side in self.trial.sides] for _ in range(self.calls)]

    @property
    def size(self) -> int:
        problem = self.problem
        given = problem.x.size if self.trial.weights else sum(a.size for _, a in problem.arrays())  # those are shared
        return given + 2 * (problem.steps + len(problem.weights)) * problem.batch * problem.width


def judge_cells(jobs: Iterable[tuple[CellTrial, Case]]) -> Iterator[Outcome]:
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
        return outcome.status != "chaotic" and outcome.gap <= _SURELY_ROUNDING
    return any(_SURELY_NOT <= gap < HUGE for name, gap in outcome.gaps.items() if not name.startswith("d_"))


def _collect(sent: _Sent, later: Iterable[_Sent]) -> Outcome:
    trial, calls = sent.trial, sent.replies

    def worst(expected: list[Expectation]) -> Outcome:
        each = [judged(trial, sent.case, sent.problem, replies, expected) for replies in calls]
        return max(each, key=lambda outcome: (outcome.status == "faulted", outcome.gap))

    outcome = worst(sent.expected)
    if is_large(sent.problem) and not _is_settled(outcome):
        outcome = worst(trial.expectations(sent.problem))
    if outcome.status == "differed" and outcome.gap < _CLOSE_CALL:
        # Eight runs now and then underestimate the spread threefold; a close call deserves a better estimate.
        outcome = worst(trial.expectations(sent.problem, 8 * RUNS))
    if outcome.status == "differed" and len(outcome.departs) == 2 and trial.can_be_shaken:
        # The reference says nothing of how another cell rounds, such as one with a layer norm.
        for other in later:
            other.replies  # noqa: B018 - taken now, since the twins' replies come after them
        outcome = worst([expect_of_another_cell(trial.sides[0], sent.problem, outcome)] * 2)
        outcome = replace(outcome, departs=(0, 1))
    printed = {k: reply.printed for k, reply in enumerate(calls[0]) if reply.printed and trial.sides[k].user_code}
    return replace(outcome, printed=printed)
