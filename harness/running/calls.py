"""Cases go to the judge that their trial brings."""

import itertools
from collections.abc import Iterable, Iterator

from ...cases.case import Case
from ..judging.outcome import Outcome
from .trial import Trial


def judge(trial: Trial, case: Case) -> Outcome:
    return next(outcomes([(trial, case)]))


def outcomes(jobs: Iterable[tuple[Trial, Case]]) -> Iterator[Outcome]:
    """Judge cases in order. A judge may work ahead, so consume it whole."""
    for judge_all, own in itertools.groupby(jobs, lambda job: job[0].judge):
        yield from judge_all(own)
