"""A few numbers that say whether a discrepancy is still the same one, where no switch reproduces it."""

from dataclasses import replace

import numpy as np

from ....cases.case import Case
from ....cases.generator import MIN_CASES, generate
from ....cases.problem import Gradient
from ....cases.thresholds import THRESHOLD
from ...judging.cells.allowances import noise
from ...judging.cells.expectation import expect
from ...running.calls import outcomes
from ...running.cells.flushing import flush
from ...running.cells.trial import CellTrial


def fixed_cases(trial: CellTrial) -> list[Case]:
    return list(generate(trial.space, MIN_CASES, 0))


def signed_sums(trial: CellTrial, case: Case) -> list[tuple[float, float]]:
    """For the outputs, and for the gradients: a sum under fixed random signs, and how far rounding may move it."""
    (side,), (allowance,) = trial.sides, trial.allowances
    problem = trial.arrays(case, trial.space.support.gradients)
    if allowance.flush:
        flush(side, problem)
    outputs = side.run(problem).outputs
    expected = expect(
        problem, replace(allowance.conventions, axes=""), allowance.roundoff, jitter=noise(allowance, case.dtype)
    )
    present = sorted(name for name in trial.compared(problem) if name in outputs and name in expected.envelopes)
    sums = []
    for gradients in (False, True):
        if names := [name for name in present if isinstance(name, Gradient) == gradients]:
            values = np.concatenate([np.ravel(outputs[name]) for name in names]).astype(np.float64)
            signs = np.where(np.random.RandomState(0).random_sample(values.size) < 0.5, -1.0, 1.0)
            total = signs @ np.nan_to_num(values, nan=1e3, posinf=1e3, neginf=1e3)
            spread = sum(np.mean(expected.envelopes[name] ** 2) * outputs[name].size for name in names) ** 0.5
            counts = not expected.chaotic and (expected.gradients_count or not gradients)
            sums.append((float(total), 2 * THRESHOLD * spread if counts else np.inf))
    return sums


def noise_level(trial: CellTrial) -> float:
    """The typical gap in y, for a side that is accepted as coarse or noisy."""
    judged = [outcome for outcome in outcomes((trial, case) for case in fixed_cases(trial)) if outcome.gaps]
    return float(f"{np.median([np.abs(o.got['y'] - o.wanted['y']).mean() for o in judged] or [0]):.2g}")
