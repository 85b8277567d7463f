"""The control `changed`, where a file holds a side's outputs: would they have shown a fault in the other side?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....cases.case import Case
from ....cases.problem import Outputs
from ....implementations.programs.calling import Calling, Request
from ...judging.ledger import CHANGED, question
from ...judging.models.sight import Sight
from ...judging.outcome import Outcome
from . import controls
from .calls import run_model
from .properties import EXPERIMENTS
from .recorded import Piece, Printed, judged_piece
from .trial import ModelTrial

_FIRST_STEPS, _MOST_STEPS = 64, 4096  # the beginning of a long piece is mostly enough
_PRINT_MORE = "Print more outputs, with more digits (%.9g), for an input on which they vary."


def changed_control(trial: ModelTrial, live: int, agreeing: Sequence[Piece], sight: Sight) -> controls.Changed:
    trial = trial.forward()
    pieces = sorted(agreeing, key=lambda piece: (piece.problem.steps < 3, piece.case.regime != "typical"))
    by_case = {piece.case: _as_printed_by_a(trial, piece, _MOST_STEPS) for piece in pieces}
    if pieces[0].printed and pieces[0].problem.steps > 2 * _FIRST_STEPS:
        short = replace(pieces[0].case, steps=_FIRST_STEPS, lengths=None)
        by_case = {short: _as_printed_by_a(trial, pieces[0], _FIRST_STEPS), **by_case}
    advice = _PRINT_MORE if pieces[0].printed else "Record it again, with --data on which its answer varies."
    if not sight.sees_anything:
        reason = f"No output varied by more than its last digit or its rounding, so a fault could not show. {advice}"
        return controls.Changed([question(reason, CHANGED)])

    def judged(changed: Calling, case: Case) -> Outcome:
        return judged_piece(trial.calling(live, **vars(changed)), by_case[case])

    control = controls.in_the_recurrence(trial, list(by_case), (live,), judged, advice)
    if control.resolution and control.resolution.share is None and _has_a_recurrence(trial, live):
        reason = f"The outputs cover too few steps to show the recurrence of {trial.sides[live].label}. {advice}"
        return controls.Changed([question(reason, CHANGED)])
    blind = controls.blind_columns(sight, False, trial.judged.precision, advice)
    return replace(control, rows=[*control.rows, *blind])


def _has_a_recurrence(trial: ModelTrial, side: int) -> bool:
    """On drawn inputs, which may be longer than those that were recorded."""
    alone = replace(trial, sides=(trial.sides[side],) * 2, callings=(trial.callings[side],) * 2)
    case = trial.adapted(trial.space.fit(EXPERIMENTS[0]))
    resolution = controls.in_the_recurrence(alone, [case]).resolution
    return run_model(alone, case).status != "agreed" or resolution is None or resolution.share is not None


def _as_printed_by_a(trial: ModelTrial, piece: Piece, most: int) -> Piece:
    """The piece as far as the file covers it, with A's own outputs in place of the printed ones.

    Those may lie a whole step from A's, so a planted fault is sure to show only beyond two steps.
    """
    printed = piece.printed
    if printed is None:
        return piece
    masks = {name: np.ma.getmaskarray(array) for name, array in printed.outputs.items()}
    problem, outputs = piece.problem, piece.own_outputs
    if all(len(mask) == problem.steps for mask in masks.values()) and "steps" not in trial.space.pins:
        covered = np.flatnonzero(~np.all([mask.all(axis=(1, 2)) for mask in masks.values()], axis=0))
        steps = trial.limits.size("steps", min(covered[-1] + 1, covered[0] + most))
        if steps < problem.steps and steps % trial.recipe.frame == 0:
            problem = problem.part(np.arange(steps))
            request = Request("run", replace(trial.callings[0], carried=piece.carried, start=piece.start), problem)
            outputs = trial.sides[0].run(request).outputs or outputs
    values: Outputs = {
        name: np.ma.MaskedArray(outputs[name], mask[: len(outputs[name])]) for name, mask in masks.items()
    }
    steps_of = {name: 2 * step[: len(outputs[name])] for name, step in printed.steps.items()}
    return replace(piece, problem=problem, printed=Printed(values, steps_of, printed.clipped_at), own_outputs={})
