"""The causes of a gap between two whole models: each suspect is tried in turn, until fresh cases agree."""

import functools
from collections.abc import Callable, Iterator

from ....cases.case import GIVEN, Case
from ....cases.problem import Gradient
from ....cases.thresholds import FEWEST_CONFIRMING
from ....implementations.conventions.catalogue import CAUSES
from ....reports.result import Cause
from ...judging.outcome import Outcome
from ...running.calls import outcomes
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from ...running.trial import Diagnosis, Trace
from ..confirming import fresh
from . import chunks, clipping, flips, precision, weights, wiring
from .location import trace
from .planted import Planting, casts_its_input
from .suspect import Suspect

Suspects = Callable[[ModelTrial, Tally], Iterator[Suspect]]
_CONFIRMING = 30
_DATA_CASES = 2


def _search(transposed: Callable[[], list[ModelTrial]], planting: Planting) -> tuple[Suspects, ...]:
    return (
        wiring.backward,
        wiring.randomness,
        wiring.leftover_state,
        clipping.clipped_inputs,
        clipping.saturating_states,
        precision.saturation,
        precision.narrow_sums,
        precision.four_bits,
        precision.narrow_weights,
        wiring.misordered,
        weights.other_values,
        functools.partial(wiring.exchanged_axes, transposed),
        wiring.rows,
        wiring.padded_outputs,
        wiring.padding,
        wiring.state,
        flips.not_flipped_back,
        precision.unstable,
        planting.lost_state,
        chunks.boundary,
        wiring.size,
    )


def explain_models(transposed: Callable[[], list[ModelTrial]], tally: Tally, cases: list[Case]) -> Diagnosis:
    trial = tally.trial
    assert isinstance(trial, ModelTrial)
    # The cases that failed go first, so that a wrong suspect is dismissed at once. The smallest are the cheapest.
    failing = filter(None, (tally.smallest, *tally.differing, *tally.faulted))
    failed = sorted(dict.fromkeys(outcome.case for outcome in failing), key=lambda case: case.activations)
    on_data = [case for case in cases if case.regime == GIVEN][:_DATA_CASES]
    drawn = [case for case in cases if case not in trial.leading]
    cases = [*failed, *on_data, *fresh(drawn[:_CONFIRMING])]
    forward = any(not isinstance(name, Gradient) for name in tally.widest)
    found: list[Suspect] = []
    agreed = 0

    def confirmed(suspects: list[Suspect]) -> int:
        return _confirmed(_granting(trial, suspects), cases, len(failed) + len(on_data))

    planting = Planting()
    for suspects in _search(transposed, planting):
        so_far = _granting(trial, found)
        for suspect in suspects(so_far.forward() if forward else so_far, tally):
            agreed = confirmed([*found, suspect])
            if agreed or suspect.shown or suspect.declared:
                found.append(suspect)
                break
        if agreed:
            break
    if forward and not agreed:
        for together in planting.suspects(_granting(trial, found), tally):
            if agreed := confirmed([*found, *together]):
                found += together
                break
        else:
            found += casts_its_input(trial, tally)
    for suspect in found[:-1] if agreed else ():
        others = [other for other in found if other is not suspect]
        if not suspect.shown and confirmed(others):
            found = others

    fitted = found if agreed else [*found, *planting.if_allowed]

    def accept(_: ModelTrial, causes: list[Cause]) -> ModelTrial:
        return _granting(trial, [suspect for suspect in fitted if suspect.cause in causes])

    standing = [suspect for suspect in found if agreed or suspect.shown]
    return Diagnosis(
        [suspect.cause for suspect in standing],
        agreed,
        fitted=[suspect.cause for suspect in fitted],
        accept=accept,
        trace=functools.partial(_traced, trial, standing),
    )


def _granting(trial: ModelTrial, suspects: list[Suspect]) -> ModelTrial:
    return functools.reduce(lambda one, suspect: suspect.granted(one), suspects, trial)


def _confirmed(trial: ModelTrial, cases: list[Case], old: int) -> int:
    """How many of the cases agree, not counting the first `old` ones; or 0 if any differs."""
    agreed = 0
    for index, outcome in enumerate(outcomes((trial, trial.space.fit(case)) for case in cases)):
        if outcome.status in ("differed", "faulted"):
            return 0
        if outcome.status == "agreed" and index >= old:
            agreed += 1
    return agreed if agreed >= FEWEST_CONFIRMING else 0


def _traced(trial: ModelTrial, standing: list[Suspect], shown: Outcome) -> Trace:
    if any(suspect.cause.id == "reduced-precision" for suspect in standing):
        return Trace()
    traced = trace(trial, shown)
    for suspect in standing:
        if suspect.location:
            return Trace(suspect.location, traced.stages, traced.side)
        if CAUSES[suspect.cause.id].shows_with and traced.location and traced.location.where != "inside":
            # A layer that runs on over the padding has passed through the right values too.
            return Trace(None, traced.stages, traced.side)
    return traced


def explain_by(symptom: Callable[[], Cause | None], tally: Tally, cases: list[Case]) -> Diagnosis:
    """A model that disagrees with itself has shown its cause, and no second model could confirm it."""
    trial, cause = tally.trial, symptom()
    assert isinstance(trial, ModelTrial)
    in_pieces = trial.callings[0].frame != trial.callings[1].frame
    return Diagnosis(
        [cause] if cause else [],
        complete=True,
        trace=functools.partial(trace, trial) if in_pieces else lambda _: Trace(),
    )
