"""A side that cannot be called: a file holds its outputs for some problems, and there are no others."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import Array
from ....cases.models.problem import ModelProblem
from ....cases.problem import Outputs
from ....cases.thresholds import THRESHOLD
from ....implementations.programs.calling import CARRIED
from ...judging.failure import Failure
from ...judging.models.evidence import Call, Wanted
from ...judging.models.judge import judge
from ...judging.outcome import Outcome
from ..gathering import gathered
from .calls import evidence_for, judged_on, supply
from .trial import ModelTrial


@dataclass(frozen=True)
class Printed:
    """What B printed for one problem. Each output is [T, B, columns], and is masked where B gave no value."""

    outputs: Outputs
    steps: Outputs  # how far off each value may be, by how it was written down
    clipped_at: float = np.inf

    def nearest_to(self, name: str, values: Array) -> Array:
        """Of all the values that would have been printed so, those that are nearest to these."""
        given, step = np.ma.getdata(self.outputs[name]), self.steps[name]
        low = np.where(given <= -self.clipped_at, -np.inf, given - step)
        high = np.where(given >= self.clipped_at, np.inf, given + step)
        nearest = np.where(np.isfinite(values), np.clip(np.ma.getdata(values), low, high), given)
        return np.ma.MaskedArray(nearest, np.ma.getmaskarray(self.outputs[name]))


@dataclass(frozen=True)
class Piece:
    """One problem for which the outputs are known."""

    case: Case
    problem: ModelProblem
    printed: Printed | None = None  # a recording answers for itself
    carried: Mapping[str, Array] | None = None  # the state that A starts from, in a long stream
    rows: tuple[int, ...] = ()  # the number that each row has in the user's data
    start: int = 0  # the number of its first step there
    own_outputs: Outputs = field(default_factory=dict)  # A's, if it has run already


def judged_piece(trial: ModelTrial, piece: Piece) -> Outcome:
    """With printed outputs, the envelopes include the last digit's step, and B's values are as they were printed."""
    printed = piece.printed
    if printed is None:
        return judged_on(trial, piece.case, piece.problem)
    trial = trial.calling(0, carried=piece.carried, start=piece.start)
    evidence = evidence_for(trial, piece.case, piece.problem)

    def supplied(wanted: Wanted) -> None:
        evidence.results.update({call: {} for call in wanted.calls if call.side == 1})
        if not (calls := [call for call in wanted.calls if call.side == 0]) and wanted.calls:
            return
        supply(trial, evidence, Wanted(calls))
        for call in calls:
            if not isinstance(outputs := evidence.results[call], Failure):
                evidence.results[call] = without_state(outputs)

    if piece.own_outputs:
        evidence.results[Call(0)] = piece.own_outputs
    else:
        supplied(Wanted([Call(0)]))
    (a,) = evidence.results.outputs([Call(0)])
    alike = [name for name, array in printed.outputs.items() if name in a and a[name].shape == array.shape]
    evidence.results[Call(1)] = {name: printed.nearest_to(name, a[name]) for name in alike}
    outcome = gathered(lambda: judge(evidence), supplied)
    if outcome.expectation is None:
        return outcome
    envelopes, wanted = dict(outcome.expectation.envelopes), dict(outcome.wanted)
    for name in alike:
        given = printed.outputs[name]
        is_unknown = np.ma.getmaskarray(given) | np.ma.getmaskarray(a[name])
        is_unknown |= (np.abs(np.ma.getdata(given)) >= printed.clipped_at) & (wanted[name] == outcome.got[name])
        envelopes[name] = np.where(is_unknown, np.inf, envelopes[name] + printed.steps[name] / THRESHOLD)
        wanted[name] = np.where(is_unknown, outcome.got[name], np.ma.getdata(given))
    return replace(outcome, wanted=wanted, expectation=replace(outcome.expectation, envelopes=envelopes))


def without_state(outputs: Outputs) -> Outputs:
    return {name: array for name, array in outputs.items() if not name.startswith(CARRIED)}


def state_in(outputs: Outputs) -> Outputs:
    return {name.removeprefix(CARRIED): array for name, array in outputs.items() if name.startswith(CARRIED)}
