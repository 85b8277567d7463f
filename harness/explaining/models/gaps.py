"""The plain size of a gap, by which two ways to run the same pair can be ranked."""

import numpy as np

from ....cases.dtypes import Array
from ....cases.models.problem import ModelProblem
from ....cases.problem import Outputs
from ....implementations.programs.calling import Request
from ...judging.models.columns import magnitudes, without_fills
from ...running.models.trial import ModelTrial


def outputs_of(trial: ModelTrial, side: int, problem: ModelProblem) -> Outputs:
    return trial.sides[side].run(Request("run", trial.callings[side], problem)).outputs


def row_gaps(trial: ModelTrial, problem: ModelProblem) -> Array:
    """Return the gap of each sequence: a root mean square, in units of the typical size of each output of B."""
    a, b = (outputs_of(trial, side, problem) for side in (0, 1))
    squares = np.zeros(len(problem.lengths))
    for name in a.keys() & b.keys():
        if a[name].shape == b[name].shape and a[name].size and a[name].shape[1] in (1, len(squares)):
            size = np.mean(without_fills(magnitudes(b[name])) ** 2) or 1.0
            squares += np.mean(magnitudes(np.subtract(a[name], b[name], dtype=np.float64)) ** 2, axis=(0, 2)) / size
    return np.sqrt(squares)
