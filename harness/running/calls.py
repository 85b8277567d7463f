"""Cases are run and judged in the way that their kind of trial needs."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ...cases.case import MODEL, Case
from ..judging.outcome import Outcome
from .cells.calls import run_cells
from .models.calls import run_models
from .trial import Trial


def judge(trial: Trial, case: Case) -> Outcome:
    return next(outcomes([(trial, case)]))


def outcomes(jobs: Iterable[tuple[Any, Case]]) -> Iterator[Outcome]:
    """Run and judge cases in order. The sides work ahead, so consume the result whole."""
    for is_model, alike in itertools.groupby(jobs, lambda job: job[0].space.cell == MODEL):
        if is_model:
            yield from run_models(alike)
        else:
            yield from run_cells(alike)
