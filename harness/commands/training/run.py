"""`training`: open both sides, compare each stage in turn, and rank what was found."""

import contextlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from ....cases.errors import Unavailable, UsageError
from ....implementations.conventions.catalogue import CAUSES, is_allowed
from ....implementations.data.reading import open_data
from ....implementations.weights.listing import side_by_side
from ....reports.result import FORMAT, Cause, SideInfo, Verdict, number, worst
from ....reports.training import StageResult, TensorPair, Training
from ...examining.examination import Progress, silent
from ...examining.so_far import SoFar
from ...settings import Settings
from .findings import Finding, Outcome
from .given_data import batches_of
from .learners import Failed, Learner, label_of, open_learners, script_words
from .orders import in_the_best_order
from .pair import Pair
from .stages import data, forward, gradients, loss, noise, parameters, start, update

DEFAULT_STEPS, MOST_STEPS = 5, 1000
STAGES: dict[str, Callable[[Pair, Outcome], None]] = {
    "data": data.compare,
    "parameters": parameters.compare,
    "start": start.compare,
    "forward": forward.compare,
    "noise": noise.compare,
    "loss": loss.compare,
    "gradients": gradients.compare,
    "update": update.compare,
}


@dataclass(frozen=True)
class Examined:
    record: Training
    pair: Pair
    findings: list[Finding]  # ranked


def run_training(
    a: object,
    b: object,
    settings: Settings,
    steps: int = DEFAULT_STEPS,
    progress: Progress = silent,
    so_far: SoFar | None = None,
) -> Training:
    """Raises `UsageError`. A side that cannot run here gives the verdict `error`."""
    try:
        with ExitStack() as opened:
            return examine(a, b, settings, steps, progress, so_far or SoFar(), opened).record
    except Unavailable as error:
        sides = [SideInfo(name=label_of(spec)) for spec in (a, b)]
        return Training(format=FORMAT, verdict="error", sides=sides, error=str(error))


def examine(
    a: object, b: object, settings: Settings, steps: int, progress: Progress, so_far: SoFar, opened: ExitStack
) -> Examined:
    if not isinstance(steps, int) or not 1 <= steps <= MOST_STEPS:
        raise UsageError(f"steps={steps!r} is out of range: use a whole number from 1 to {MOST_STEPS:,}.")
    given, notes_on_data = None, list[str]()
    if settings.data is not None:
        if script_words(a) and script_words(b):
            raise UsageError("Two scripts bring their own data. Leave out --data; or, to score them on it, use impact.")
        data = open_data(settings.data)
        given, notes_on_data = batches_of(data), list(data.notes)
    progress("starting both sides", 0, 0)
    original, port = open_learners((a, b), settings, steps, given, opened)
    pair = in_the_best_order(Pair(original, port, steps, settings))
    with contextlib.suppress(Failed):
        pair.first_updates  # noqa: B018 - before a stage undoes anything
    outcomes = {name: Outcome(not_compared="not reached") for name in STAGES}
    for k, name in enumerate(STAGES):
        progress(name, k, len(STAGES))
        outcomes[name] = _outcome_of(name, pair)
        so_far.knows(_record(pair, outcomes))
        so_far.tell_if_different()
    # It takes the loss to show this one, and the fault lies in the model.
    for finding in [one for one in outcomes["loss"].findings if one.cause == "activation-twice"]:
        outcomes["loss"].findings.remove(finding)
        outcomes["loss"].evidence = "the same, once it is given logits"
        outcomes["forward"].findings.append(finding)
    outcomes["data"].notes.extend(notes_on_data)
    losses, tensors = _figures(pair)
    record = structs.replace(_record(pair, outcomes), losses=losses, tensors=tensors)
    return Examined(record, pair, [finding for _, finding in _ranked(outcomes)])


def _ranked(outcomes: dict[str, Outcome]) -> list[tuple[str, Finding]]:
    """Each finding with its stage, and the faults first."""
    found = [(name, finding) for name, outcome in outcomes.items() for finding in outcome.findings]
    return sorted(found, key=lambda one: not one[1].is_fault)


def _outcome_of(stage: str, pair: Pair) -> Outcome:
    outcome = Outcome()
    try:
        with np.errstate(all="ignore"):
            STAGES[stage](pair, outcome)
    except Failed as failure:
        outcome.not_compared = str(failure)
    for learner in pair.learners:
        if reason := learner.setup.unseen.get(stage):
            outcome.not_compared = f"{learner.label} {reason}."
    return outcome


def _record(pair: Pair, outcomes: dict[str, Outcome]) -> Training:
    allow, found = pair.settings.allow, _ranked(outcomes)
    causes = _causes(pair.b.label, found)
    stages = [_stage(name, outcome, allow) for name, outcome in outcomes.items()]
    notes = [f"{learner.label} {note}." for learner in pair.learners for note in learner.setup.notes]
    return Training(
        format=FORMAT,
        verdict=worst([stage.verdict for stage in stages]),
        sides=[_info(learner) for learner in pair.learners],
        causes=[cause for cause in causes if not is_allowed(cause.id, allow)],
        allowed=[cause for cause in causes if is_allowed(cause.id, allow)],
        notes=notes + [note for outcome in outcomes.values() for note in outcome.notes],
        scope="whole",
        stages=stages,
        faults=list(dict.fromkeys(finding.cause for _, finding in found if finding.is_fault)),
        layers=[] if pair.mapping.complete else side_by_side(pair.mapping),
    )


def _info(learner: Learner) -> SideInfo:
    about = dict(learner.setup.about)
    return SideInfo(name=learner.label, device=about.pop("device", ""), versions=about)


def _causes(side: str, found: list[tuple[str, Finding]]) -> list[Cause]:
    """One for each id, in the order of the findings."""
    causes = []
    for key in dict.fromkeys(finding.cause for _, finding in found):
        stages, findings = zip(*(one for one in found if one[1].cause == key))
        summary = "; and ".join(dict.fromkeys(finding.summary for finding in findings))
        fix = "; ".join(dict.fromkeys(finding.fix for finding in findings))
        value = findings[0].value
        value = list(value) if isinstance(value, tuple) else value
        sections, origin = list(dict.fromkeys(stages)), CAUSES[key].origin
        causes.append(Cause(id=key, side=side, value=value, summary=summary, origin=origin, fix=fix, sections=sections))
    return causes


def _stage(name: str, outcome: Outcome, allow: tuple[str, ...]) -> StageResult:
    ids = list(dict.fromkeys(finding.cause for finding in outcome.findings))
    causes = [key for key in ids if not is_allowed(key, allow)]
    verdict: Verdict = "equivalent"
    if causes or outcome.unexplained:
        verdict = "different"
    elif outcome.not_compared:
        verdict = "inconclusive"
    return StageResult(
        name=name,
        verdict=verdict,
        causes=causes,
        allowed=[key for key in ids if key not in causes],
        evidence=outcome.evidence,
        unexplained=outcome.unexplained,
        not_compared=outcome.not_compared,
        not_covered=outcome.not_covered,
    )


def _figures(pair: Pair) -> tuple[list[list[float | str]], list[TensorPair]]:
    starts = list(start.samples(pair))
    losses, updates = [], [[] for _ in starts]  # type: list[list[float | str]], list[list[float | str]]
    with contextlib.suppress(Failed):
        a, b = pair.first_updates.courses
        losses = [[number(value) for value in course.losses] for course in (a, b)]
        changes = start.samples(pair, (a.change, b.change))
        updates = [[number(np.sqrt(np.mean(np.square(one.values)))) for one in both] for both in changes]
    tensors = []
    for both, moved in zip(starts, updates):
        names, spreads = [" + ".join(one.names) for one in both], [number(one.spread) for one in both]
        tensors.append(TensorPair(names=names, spreads=spreads, starts=[one.in_words() for one in both], updates=moved))
    return losses, tensors
