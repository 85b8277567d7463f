"""Whether a side rounds its state to a half type, where noise or an approximate activation would hide that.

Two neighbouring units get nearly the same state, and large weights of opposite signs magnify what is left of the
difference. A side that rounds its state first has nothing left to magnify.
"""

from dataclasses import replace

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import UNIT_ROUNDOFF
from ....implementations.conventions.switches import Allowance
from ....implementations.reference import evaluate
from ....implementations.reference.misreadings import Undefined
from ...running.cells.trial import CellTrial
from .observations import observe

_CASE = Case(input=4, hidden=24)
_VISIBLE = 0.02  # in y: more than any noise that is allowed for


def state_roundoff(trial: CellTrial, allowance: Allowance) -> float:
    """The unit roundoff of the type that the state is rounded to, or 0."""
    problem = trial.arrays(trial.adapted(trial.space.fit(_CASE)))
    if trial.weights or problem.h0 is None or problem.width % 2 or UNIT_ROUNDOFF[problem.dtype] > 2**-24:
        return 0.0
    signs = np.resize([1.0, -1.0], problem.width)
    for unit in (UNIT_ROUNDOFF["bfloat16"], UNIT_ROUNDOFF["float16"]):
        weights = [replace(w, w_hh=0 * w.w_hh + signs * 16 / unit / problem.width) for w in problem.weights]
        level = replace(problem, weights=tuple(weights), h0=0 * problem.h0 + 0.5)
        tilted = replace(level, h0=0.5 + (0 * problem.h0 + signs > 0) * unit / 4)
        first, second = observe(trial, level), observe(trial, tilted)
        try:
            expected = [evaluate(one, allowance.conventions)["y"] for one in (level, tilted)]
        except Undefined:
            return 0.0
        moves = np.abs(expected[0] - expected[1]).max()
        if first and second and moves > _VISIBLE and np.abs(first.y - second.y).max() < moves / 10:
            return unit
    return 0.0
