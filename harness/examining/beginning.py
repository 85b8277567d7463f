"""Where a gap begins in the user's own data."""

import numpy as np

from ...cases.case import GIVEN
from ...cases.models.problem import ModelProblem
from ...reports.result import Beginning, number
from ..explaining.models.recorded import first_wrong
from ..judging.outcome import Outcome
from ..running.models.recorded import Piece
from ..running.models.trial import ModelTrial

_BEFORE, _AFTER = 20, 60  # steps that the page draws


def beginning_in(trial: ModelTrial, outcome: Outcome, piece: Piece | None = None) -> Beginning | None:
    """Nothing if the case is not of the user's data, or if only gradients differ."""
    rows = trial.recipe.rows
    if outcome.case.regime != GIVEN or outcome.status != "differed":
        return None
    name, step, row = first_wrong(outcome)
    if type(name) is not str:
        return None
    assert isinstance(outcome.problem, ModelProblem)
    if piece and piece.rows:
        example, start = int(piece.rows[row]), piece.start
    elif rows:
        place = outcome.case.seed + (
            int(trial.recipe.given(outcome.case)[1][row]) if trial.recipe.sorted_lengths else row
        )
        example, start = rows.origin_of(place)
    else:
        example, start = outcome.case.seed + row, 0
    a, b = outcome.got[name], outcome.wanted[name]
    column = int(outcome.in_envelopes(name)[step, row].argmax())
    before = start * len(a) // outcome.problem.steps
    drawn = slice(max(step - _BEFORE, 0), step + _AFTER)
    has_steps = len(a) > 1 or outcome.problem.steps == 1
    seconds = rows.seconds_in_a_step if rows and has_steps else 0.0
    # The numbers that stand for tokens say nothing. The report shows the tokens themselves.
    shown = () if a.dtype.kind in "iu" and b.dtype.kind in "iu" and not piece else (a, b)
    return Beginning(
        tensor=name,
        row=example,
        step=before + step if has_steps else None,
        column=column if a.shape[-1] > 1 else None,
        second=round(seconds * (start + step * outcome.problem.steps / len(a)), 6) if seconds else None,
        first_drawn=before + drawn.start,
        values=[list(map(number, np.asarray(side[drawn, row, column], float))) for side in shown],
        sides=list(outcome.whose),
    )
