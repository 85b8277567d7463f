"""What a side returned on some probes, and how well the reference under an allowance reproduces it."""

from dataclasses import dataclass

import numpy as np

from ....cases.dtypes import UNIT_ROUNDOFF, Array
from ....cases.problem import Outputs, Problem
from ....cases.thresholds import THRESHOLD
from ....implementations.conventions.switches import Allowance
from ....implementations.reference import evaluate
from ....implementations.reference.misreadings import Undefined
from ...judging.cells.allowances import masked, noise
from ...judging.cells.expectation import expect
from ...judging.diff import gaps
from ...running.cells.flushing import flush
from ...running.cells.trial import CellTrial

TYPICAL = 1.5  # envelopes: a gap that leaves nothing to explain
_MISFIT = 10.0  # the residual of an element that is no number, or of an output of another shape


@dataclass(frozen=True)
class Observation:
    problem: Problem
    outputs: Outputs

    @property
    def y(self) -> Array:
        """Or the last step of it, from a side that returns no more."""
        return self.outputs["y" if "y" in self.outputs else "h"]

    def residual(self, allowance: Allowance) -> Array:
        try:
            expected = evaluate(self.problem, allowance.conventions)
        except Undefined:
            expected = {}
        with np.errstate(all="ignore"):
            parts = [
                ((got - expected[name]) / (1 + np.abs(got))).ravel()
                if name in expected and got.shape == expected[name].shape
                else np.full(got.size, _MISFIT)
                for name, got in masked(allowance, self.outputs, self.problem, expected).items()
            ]
        return np.fmax(np.fmin(np.concatenate(parts), _MISFIT), -_MISFIT)  # type: ignore[no-any-return]

    def matches(self, allowance: Allowance, envelopes: float) -> bool:
        try:
            expected = expect(
                self.problem, allowance.conventions, allowance.roundoff, jitter=noise(allowance, self.problem.dtype)
            )
        except Undefined:
            return False
        return max(gaps(masked(allowance, self.outputs, self.problem, expected.values), expected).values()) <= envelopes


def observe(trial: CellTrial, problem: Problem) -> Observation | None:
    """Call the trial's one side. Nothing if the call fails."""
    (side,), (allowance,) = trial.sides, trial.allowances
    if allowance.flush:
        flush(side, problem)
        problem = trial.after_flush(problem)
    outputs, names = side.run(problem).outputs, trial.compared(problem)
    if not outputs.keys() >= set(names) or not all(outputs[name].size for name in names):
        return None
    return Observation(problem, {name: np.asarray(outputs[name], np.float64) for name in names})


def residual(observations: list[Observation], allowance: Allowance) -> Array:
    return np.concatenate([observation.residual(allowance) for observation in observations])


def loss(observations: list[Observation], allowance: Allowance) -> float:
    """Concave, so that getting some elements exactly right counts for more than getting all of them nearer."""
    return float(np.sqrt(np.abs(residual(observations, allowance))).mean())


def unit(observations: list[Observation], allowance: Allowance) -> float:
    return max(allowance.roundoff, allowance.scatter, UNIT_ROUNDOFF[observations[0].problem.dtype])


def matches(observations: list[Observation], allowance: Allowance, envelopes: float = THRESHOLD) -> bool:
    return all(observation.matches(allowance, envelopes) for observation in observations)
