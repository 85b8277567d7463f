"""What the cases alone cannot settle about two whole models: their weights, and whether the blame is B's."""

from collections.abc import Sequence

from msgspec import structs

from ...cases.case import Case
from ...implementations.conventions.catalogue import is_allowed
from ...reports.result import Row, Section
from ...reports.words import counted
from ..explaining.models import symptoms
from ..explaining.models.weights import WeightFindings
from ..judging.ledger import SAME, WEIGHTS, question
from ..judging.verdict import reclassified, with_allowed, with_causes, with_rows
from ..running.models.controls import repeats_itself, samples
from ..running.models.trial import ModelTrial
from ..running.tally import Tally

_OF_CHANCE = ("nondeterministic", "training-mode", "state-leaks-between-calls")


def with_weights(section: Section, findings: WeightFindings, allow: Sequence[str]) -> Section:
    """A tensor that certainly differs is a cause, even if no case has shown it."""
    if not findings.causes:
        reason = f"{counted(findings.matched, 'tensor')} matched by value"
        rows = [Row(check=WEIGHTS, status="agreed", reason=reason)] if findings.matched else []
        if findings.unpaired:
            reason = f"{counted(findings.unpaired, 'tensor')} without a counterpart"
            rows.append(Row(check=WEIGHTS, status="unjudged", reason=reason))
        return with_rows(section, *rows)
    known = {cause.id for cause in (*section.causes, *section.allowed)}
    causes = [cause for cause in findings.causes if cause.id not in known]
    if not all(is_allowed(cause.id, tuple(allow)) for cause in causes):
        return with_causes(section, causes, WEIGHTS)
    return with_allowed(section, causes, WEIGHTS)


def why_chance_decides(trial: ModelTrial, tally: Tally) -> str:
    """The control `same`. The result is empty if it holds, and otherwise says why nothing is known of B."""
    a, b = (side.label for side in trial.sides)
    if reason := why_a_is_noisy(trial, [outcome.case for outcome in tally.differing[:1]]):
        return reason
    if tally.differing and _draw_from_other_generators(trial):
        return (
            f"{a} and {b} both draw random numbers, from generators that one seed cannot make alike. "
            "Pass the noise in as an input, or add --allow nondeterministic to compare within it."
        )
    return ""


def why_a_is_noisy(trial: ModelTrial, cases: Sequence[Case] = ()) -> str:
    """The result is empty if A agrees with a second call of itself."""
    if repeats_itself(trial, 0, cases):
        return ""
    said = f"{trial.sides[0].label} does not agree with a second call of itself"
    if cause := symptoms.varies(trial, 0):
        return f"{said}: it {cause.summary}. To mend that, {cause.fix}. Or add --allow {cause.id}."
    return f"{said}, so it is noisy, or it is called wrongly. Give an example of its inputs with --data."


def with_same_control(section: Section, reason: str) -> Section:
    """`reason` is what `why_chance_decides` has found."""
    if not reason:
        return with_rows(section, Row(check=SAME, status="agreed"))
    if any(cause.id in _OF_CHANCE for cause in section.allowed):
        return with_rows(section, Row(check=SAME, status="excused", reason="chance is allowed"))
    section = structs.replace(
        section, causes=[], unexplained=None, confirmed_on=0, location=None, stages=[], beginning=None
    )
    section = reclassified(section, "unjudged", "chance may explain the gap")
    return with_rows(section, question(reason, SAME))


def _draw_from_other_generators(trial: ModelTrial) -> bool:
    if not (samples(trial, 0) and samples(trial, 1)):
        return False
    frameworks = {side.description.framework for side in trial.sides}
    return len(frameworks) > 1 or not repeats_itself(trial, 1)
