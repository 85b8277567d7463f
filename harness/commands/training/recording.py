"""From what the stages found to the record of the comparison."""

import contextlib

import numpy as np
from msgspec import structs

from ....implementations.conventions.catalogue import CAUSES, is_allowed
from ....implementations.weights.listing import side_by_side
from ....reports.result import FORMAT, Cause, Number, Row, SideInfo, number
from ....reports.training import StageResult, TensorPair, Training
from ...judging.ledger import CAUSE, Ledger, question
from ...judging.verdict import verdict_of
from .findings import Finding, Outcome
from .learners import Failed, Learner
from .pair import Pair
from .stages import start
from .traced import Traced

# Where these come from is a default of Keras or of torch, which says nothing about two scripts of other frameworks.
_FROM_DEFAULTS = ("two-biases", "initial-values", "norm-epsilon", "activation-twice")


def ranked(outcomes: dict[str, Outcome]) -> list[tuple[str, Finding]]:
    """Return each finding with its stage, and the faults first."""
    found = [(name, finding) for name, outcome in outcomes.items() for finding in outcome.findings]
    return sorted(found, key=lambda both: not both[1].is_fault)


def record_of(pair: Pair, outcomes: dict[str, Outcome], is_final: bool) -> Training:
    allow, found = pair.settings.allow, ranked(outcomes)
    causes, ledger = _causes(pair, found), Ledger()
    for name, outcome in outcomes.items():
        ledger.add(_rows(name, outcome, allow))
    notes = [f"{learner.label} {note}." for learner in pair.learners for note in learner.setup.notes]
    record = Training(
        format=FORMAT,
        verdict=verdict_of(ledger.rows),
        sides=[_info(learner) for learner in pair.learners],
        causes=[cause for cause in causes if not is_allowed(cause.id, allow)],
        allowed=[cause for cause in causes if is_allowed(cause.id, allow)],
        notes=notes + [note for outcome in outcomes.values() for note in outcome.notes],
        scope="whole",
        ledger=ledger.rows,
        stages=[_stage(name, outcome, allow) for name, outcome in outcomes.items()],
        faults=list(dict.fromkeys(finding.cause for _, finding in found if finding.is_fault)),
        layers=[] if pair.mapping.complete else side_by_side(pair.mapping),
    )
    if not is_final:
        return record
    record = structs.replace(record, losses=_losses(pair), tensors=_tensors(pair))
    return _with_the_run(record, pair.traced) if pair.traced else record


def _with_the_run(record: Training, traced: Traced) -> Training:
    parting, followed = traced.first_parting, traced.followed
    return structs.replace(
        record,
        updates=len(traced.gaps),
        parts_at=None if parting is None else parting + 1,
        ran_to_the_end=all(trace.end.finished for trace in followed.traces),
        short_epochs=len(followed.epoch_limits),
        smallest_seen=traced.resolution if record.equivalent and traced.gradients_agree else None,
    )


def _rows(stage: str, outcome: Outcome, allow: tuple[str, ...]) -> list[Row]:
    rows = list(outcome.rows)
    for cause in dict.fromkeys(finding.cause for finding in outcome.findings):
        if is_allowed(cause, allow):
            rows.append(Row(check=CAUSE, status="excused", reason=f"{cause} is allowed"))
        else:
            rows.append(Row(check=CAUSE, status="differed", reason=cause))
    if outcome.unexplained:
        rows.append(Row(check=stage, status="differed"))
    elif outcome.not_compared:
        rows.append(question(outcome.not_compared, stage))
    elif not outcome.findings:
        rows.append(Row(check=stage, status="agreed"))
    return rows


def _stage(name: str, outcome: Outcome, allow: tuple[str, ...]) -> StageResult:
    ids = list(dict.fromkeys(finding.cause for finding in outcome.findings))
    questions = [row.reason for row in outcome.rows if row.status == "open"]
    return StageResult(
        name=name,
        verdict=verdict_of(_rows(name, outcome, allow)),
        causes=[key for key in ids if not is_allowed(key, allow)],
        allowed=[key for key in ids if is_allowed(key, allow)],
        evidence=outcome.evidence,
        unexplained=outcome.unexplained,
        not_compared=next(iter(questions), outcome.not_compared),
        not_covered=outcome.not_covered,
    )


def _info(learner: Learner) -> SideInfo:
    about = dict(learner.setup.about)
    return SideInfo(name=learner.label, device=about.pop("device", ""), versions=about)


def _causes(pair: Pair, found: list[tuple[str, Finding]]) -> list[Cause]:
    """Return one for each id, in the order of the findings."""
    is_of_both = {learner.setup.framework for learner in pair.learners} == {"Keras", "torch"}
    causes = []
    for key in dict.fromkeys(finding.cause for _, finding in found):
        stages, findings = zip(*(both for both in found if both[1].cause == key))
        value = findings[0].value
        cause = Cause(
            id=key,
            side=pair.b.label,
            value=list(value) if isinstance(value, tuple) else value,
            summary="; and ".join(dict.fromkeys(finding.summary for finding in findings)),
            origin=CAUSES[key].origin if is_of_both and key in _FROM_DEFAULTS else "",
            fix="; ".join(dict.fromkeys(finding.fix for finding in findings)),
            sections=list(dict.fromkeys(stages)),
        )
        causes.append(cause)
    return causes


def _losses(pair: Pair) -> list[list[Number]]:
    if pair.traced:
        return [[number(seen.loss) for seen in trace.updates] for trace in pair.traced.followed.traces]
    with contextlib.suppress(Failed):
        return [[number(value) for value in course.losses] for course in pair.first_updates.courses]
    return []


def _tensors(pair: Pair) -> list[TensorPair]:
    starts = list(start.samples(pair))
    updates: list[list[Number]] = [[] for _ in starts]
    with contextlib.suppress(Failed, KeyError):
        a, b = pair.traced.followed.traces if pair.traced else pair.first_updates.courses
        changes = start.samples(pair, (a.change, b.change))
        updates = [[number(np.sqrt(np.mean(np.square(sample.values)))) for sample in both] for both in changes]
    tensors = []
    for both, moved in zip(starts, updates):
        names, spreads = [" + ".join(sample.names) for sample in both], [number(sample.spread) for sample in both]
        words = [sample.in_words() for sample in both]
        tensors.append(TensorPair(names=names, spreads=spreads, starts=words, updates=moved))
    return tensors
