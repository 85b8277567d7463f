"""Calls two whole models on one case, until the judge has all the evidence that it needs."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ....cases.case import GIVEN, Case
from ....cases.models.problem import ModelProblem
from ....implementations.programs.calling import Request
from ....reports.result import Row
from ...judging.ledger import VALUES
from ...judging.models.evidence import Call, Evidence, Wanted
from ...judging.models.judge import judge
from ...judging.outcome import Outcome
from ...opening.workers.runner import Reply
from ..gathering import gathered, result_of
from .trial import ModelTrial

Item = TypeVar("Item")
_PIECES = 4  # chaotic data is cut into so many, again and again


@dataclass(frozen=True)
class _Started:
    """A case whose first calls have been sent."""

    trial: ModelTrial
    evidence: Evidence
    replies: dict[Call, Callable[[], Reply]]


def run_model(trial: ModelTrial, wanted: Case) -> Outcome:
    return _finished(_started(trial, wanted))


def run_models(jobs: Iterable[tuple[ModelTrial, Case]]) -> Iterator[Outcome]:
    """The sides work on the next case while one is judged."""
    return map(_finished, one_ahead(itertools.starmap(_started, jobs)))


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items. Each is given only once the next one has been made."""
    made: deque[Item] = deque()
    for item in items:
        made.append(item)
        if len(made) > 1:
            yield made.popleft()
    yield from made


def _started(trial: ModelTrial, wanted: Case) -> _Started:
    case = trial.adapted(wanted)
    evidence = evidence_for(trial, case, trial.recipe.build(case))
    replies = {}
    try:
        judge(evidence)
    except Wanted as first:
        replies = {call: trial.sides[call.side].run_ahead(_request(trial, evidence, call)) for call in first.calls}
    return _Started(trial, evidence, replies)


def _finished(started: _Started) -> Outcome:
    trial, evidence, case = started.trial, started.evidence, started.evidence.case
    for call, reply in started.replies.items():
        evidence.results[call] = result_of(reply())
    outcome = _judged(trial, evidence)
    if outcome.status == "chaotic" and case.regime == GIVEN:
        return _in_pieces(trial, case) or outcome
    if outcome.misshapen:
        return _with_own_shapes(trial, outcome)
    return outcome


def judged_on(trial: ModelTrial, case: Case, problem: ModelProblem, replies: Sequence[Reply] = ()) -> Outcome:
    """With `replies`, both sides have already run the problem."""
    return _judged(trial, evidence_for(trial, case, problem, replies))


def _judged(trial: ModelTrial, evidence: Evidence) -> Outcome:
    return gathered(lambda: judge(evidence), lambda wanted: supply(trial, evidence, wanted))


def evidence_for(trial: ModelTrial, case: Case, problem: ModelProblem, replies: Sequence[Reply] = ()) -> Evidence:
    evidence = Evidence(case, problem, trial.terms())
    for side, reply in enumerate(replies):
        evidence.results[Call(side)] = result_of(reply)
    return evidence


def supply(trial: ModelTrial, evidence: Evidence, wanted: Wanted) -> None:
    """Add what the judge asked for. All calls are sent first, so that the two sides work at the same time."""
    if not wanted.calls:
        evidence.extremes = trial.scales.extremes()
    for call in wanted.calls:
        trial.sides[call.side].runner.submit(_request(trial, evidence, call))
    for call in wanted.calls:
        evidence.results[call] = result_of(trial.sides[call.side].runner.take())


def _request(trial: ModelTrial, evidence: Evidence, call: Call) -> Request:
    calling, problem = trial.callings_for(evidence.case)[call.side], evidence.problem
    if call.wide:
        calling = replace(calling, variant=replace(calling.variant, wide=True))
    # A twin is a plain call. But a planted fault must stay, or its absence would pass for the side's own noise.
    if (call.shake or call.draw) and not calling.variant.planted:
        calling = replace(calling, experiment="plain", seed=call.draw or calling.seed)
    if call.usual_values:
        problem = trial.recipe.build(replace(evidence.case, regime="typical", lengths=None))
    picks = trial.judged.picks[call.side]
    return Request("run", calling, problem, gradients=call.gradients, picks=picks, shake=call.shake)


def _in_pieces(trial: ModelTrial, case: Case) -> Outcome | None:
    """The user's data is chaotic at its full length. Pieces of it, each from the same first state, may not be."""
    # Where a narrow type's rounding decides the user's data, that is the finding, and shorter pieces would hide it.
    if "steps" in trial.space.pins or trial.judged.precision:
        return None
    steps = case.steps
    while (shorter := trial.limits.size("steps", max(steps // _PIECES, 1))) < steps:
        steps = shorter
        whole = replace(case, steps=case.steps - case.steps % steps)
        problem = trial.recipe.build(whole)
        can_be_cut = (problem.lengths == problem.steps).all() and not trial.whose
        if can_be_cut and not any(calling.frame for calling in trial.callings):
            pieces, what = trial.forward(), f"in pieces of {steps:,} steps"
            for side in (0, 1):
                pieces = pieces.calling(side, frame=steps * trial.recipe.frame, state=(), forgets=True)
            outcome = judged_on(pieces.limited(any_frame=False), replace(whole, steps=steps), problem)
        else:
            beginning, what = replace(case, steps=steps), f"on its first {steps:,} steps"
            outcome = judged_on(trial, beginning, trial.recipe.build(beginning))
        if outcome.status != "chaotic":
            reason = f"rounding decides your data at its full length, so it was judged {what}"
            remark = Row(check=VALUES, status="unjudged", reason=reason)
            return replace(outcome, case=case, remarks=(*outcome.remarks, remark))
    return None


def _with_own_shapes(trial: ModelTrial, outcome: Outcome) -> Outcome:
    """The judge sees each output as [steps, batch, columns]. The report gives the shapes that the models return."""
    callings, problem = trial.callings_for(outcome.case), outcome.problem
    assert isinstance(problem, ModelProblem)
    if trial.judged.misordered or any(calling.frame for calling in callings):
        return outcome
    a, b = (side.run(Request("call", calling, values=problem.values)) for side, calling in zip(trial.sides, callings))
    for in_a, in_b in zip(*(calling.readings for calling in callings)):
        if in_a.name not in a.outputs or in_b.name not in b.outputs:
            continue
        wanted, got = a.outputs[in_a.name], b.outputs[in_b.name]
        if got.size and in_a.read(wanted).shape != in_b.read(got).shape:
            text = f"returned {in_b.name} with the shape {list(np.shape(got))}, not {list(np.shape(wanted))}"
            return replace(outcome, failures={1: replace(outcome.failures[1], text=text)})
    return outcome
