"""The control `changed` for a cell or a layer. The fault is planted in the reference, which gives the envelope."""

from dataclasses import replace

import numpy as np

from ....cases.problem import Problem
from ....cases.thresholds import CLOSE_CALL, PLANTED, THRESHOLD
from ....implementations.programs.planting import changed
from ....implementations.reference import evaluate
from ....reports.result import Resolution
from ...judging.diff import HUGE, largest_gap
from ...judging.outcome import Outcome
from ..models.controls import rounded_up
from .trial import CellTrial


def resolution_of(trial: CellTrial, agreed: Outcome) -> Resolution | None:
    """The change of the recurrent weights that this case would have shown. Nothing if it takes no second step."""
    problem, expectation = agreed.problem, agreed.expectation
    assert isinstance(problem, Problem) and expectation is not None
    forward = replace(problem, cotangents=None)

    def gap_with(share: float) -> float:
        stream = np.random.default_rng(0)
        weights = tuple(replace(layer, w_hh=changed(layer.w_hh, share, stream)) for layer in forward.weights)
        outputs = evaluate(replace(forward, weights=weights), trial.allowances[0].conventions)
        return largest_gap({name: outputs[name] for name in outputs if name in agreed.gaps}, expectation)

    gap = gap_with(PLANTED[0])
    if not 0 < gap < HUGE:
        return None
    share = rounded_up(PLANTED[0] * CLOSE_CALL / gap)
    if share < 1 and gap_with(share) > THRESHOLD:
        return Resolution(planted_in="recurrent weights", share=share)
    return None
