"""Holds the findings against the traces. Each gap gets a cause, or is said to have none."""

from collections import Counter
from collections.abc import Sequence

from ....implementations.conventions.catalogue import is_allowed
from ....reports.result import Row
from ...judging.ledger import CHANGED, SAME, question
from ...judging.training import CHANGES, GRADIENTS, STATISTICS
from . import symptoms
from .findings import Finding, Outcome, listed
from .following import UNPAIRED
from .pair import Pair
from .parts import Part
from .traced import OTHER_BATCHES, Traced

STAGE_OF = {GRADIENTS: "gradients", CHANGES: "update", STATISTICS: "noise"}
_ALL = (GRADIENTS, CHANGES, STATISTICS)
# The checks in which a cause shows, where that is not all of them.
_REACH = {
    **dict.fromkeys(("initial-values", "dropout", "batching", "early-stopping", "kept-weights"), ()),
    **dict.fromkeys(("optimizer-settings", "gradient-clipping", "gradients-accumulate", "two-biases"), (CHANGES,)),
}
_OF_SOME_TENSORS = ("two-biases", "not-trained")
_OF_LIKE_OUTPUTS = ("loss-formula", "backward-only")  # the traces show these only if the outputs are the same


def unaccounted(pair: Pair, traced: Traced, check: str, findings: Sequence[Finding]) -> dict[str, int]:
    """Return the partings of a check that none of the findings accounts for."""
    partings = traced.partings(check).items()
    return {key: update for key, update in partings if not _causes_of(pair, traced.parts[key], check, findings)}


def _causes_of(pair: Pair, part: Part, check: str, findings: Sequence[Finding]) -> list[str]:
    # Where gradients are clipped together, one more tensor changes the update of all.
    is_clipped = check == CHANGES and any(learner.setup.updating.clipping.kind for learner in pair.learners)
    causes = []
    for finding in findings:
        reach = _REACH.get(finding.cause, _ALL) if finding.reach is None else finding.reach
        is_of_others = False
        if finding.cause in _OF_SOME_TENSORS and finding.reach is None and isinstance(finding.value, tuple):
            is_of_others = not is_clipped and {*part.names(0), *part.names(1)}.isdisjoint(finding.value)
        if check in reach and not is_of_others:
            causes.append(finding.cause)
    return causes


def findings_in(outcomes: dict[str, Outcome]) -> list[Finding]:
    return [finding for outcome in outcomes.values() for finding in outcome.findings]


def name_the_rest(pair: Pair, traced: Traced, outcomes: dict[str, Outcome]) -> None:
    """Add what the traces say of the gaps that no stage has explained."""
    while left := unaccounted(pair, traced, GRADIENTS, findings_in(outcomes)):
        finding = symptoms.of_gradients(pair, traced, left)
        if finding is None or (outcomes["forward"].unexplained and finding.cause in _OF_LIKE_OUTPUTS):
            _leave_unexplained(traced, GRADIENTS, left, outcomes)
            return
        stage = {"not-trained": "parameters", "backward-only": "gradients"}.get(finding.cause, "loss")
        outcomes[stage].findings.append(finding)
        if left == unaccounted(pair, traced, GRADIENTS, findings_in(outcomes)):
            break
    while left := unaccounted(pair, traced, CHANGES, findings_in(outcomes)):
        finding = symptoms.of_changes(pair, traced, left)
        outcomes["parameters" if finding.cause == "not-trained" else "update"].findings.append(finding)
        if left == unaccounted(pair, traced, CHANGES, findings_in(outcomes)):
            break
    if left := unaccounted(pair, traced, STATISTICS, findings_in(outcomes)):
        _leave_unexplained(traced, STATISTICS, left, outcomes)


def drop_consequences(pair: Pair, traced: Traced, outcomes: dict[str, Outcome]) -> None:
    """A faulty model gets other scores, so its best epoch may be another. That is no second cause."""
    findings = findings_in(outcomes)
    causes = [_causes_of(pair, traced.parts[key], GRADIENTS, findings) for key in traced.partings(GRADIENTS)]
    if all(named and all(is_allowed(cause, pair.settings.allow) for cause in named) for named in causes):
        return
    validation = outcomes["validation"]
    for finding in [finding for finding in validation.findings if finding.follows_scores]:
        validation.findings.remove(finding)
        validation.not_covered.append("which update's weights are kept, since the scores differ")


def _leave_unexplained(traced: Traced, check: str, left: dict[str, int], outcomes: dict[str, Outcome]) -> None:
    if any(outcome.unexplained for outcome in outcomes.values()):
        return
    update = min(left.values())
    keys = [key for key, first in left.items() if first == update]
    names = [name for key in keys for name in traced.parts[key].names(1)]
    gap = max(traced.gaps[update].by_check[check][key] for key in keys)
    what = "gradients" if check == GRADIENTS else check
    outcomes[STAGE_OF[check]].unexplained = (
        f"In update {update + 1:,}, from the same weights, the {what} of {listed(names)} differ by up to {gap:.2g} of "
        "their size."
    )


def add_rows(pair: Pair, traced: Traced, outcomes: dict[str, Outcome]) -> bool:
    """Give each update its rows. Return whether the traces alone vouch for the forward and backward passes."""
    findings, vouches = findings_in(outcomes), traced.is_mostly_judged
    for gaps, judgement in zip(traced.gaps, traced.judgements):
        if gaps.unjudged or judgement.is_noisy:
            reason = gaps.unjudged or "A's own twin lies as far from it"
            outcomes["gradients"].rows.append(Row(check=GRADIENTS, status="unjudged", reason=reason))
        for check in gaps.by_check:
            parts = [traced.parts[key] for key in judgement.differing.get(check, ())]
            if parts or (gaps.by_check[check] and not judgement.is_noisy):
                causes = [_causes_of(pair, part, check, findings) for part in parts]
                outcomes[STAGE_OF[check]].rows.append(_row(pair, check, causes))
    for key in traced.partings(GRADIENTS):
        vouches &= set(_causes_of(pair, traced.parts[key], GRADIENTS, findings)) <= set(_OF_SOME_TENSORS)
    outcomes["gradients"].rows += _controls(pair, traced, findings)
    return vouches


def _row(pair: Pair, check: str, causes_by_part: list[list[str]]) -> Row:
    if not causes_by_part:
        return Row(check=check, status="agreed")
    causes = sorted({cause for causes in causes_by_part for cause in causes})
    if not all(causes_by_part):
        return Row(check=check, status="differed")
    if all(is_allowed(cause, pair.settings.allow) for cause in causes):
        return Row(check=check, status="excused", reason=f"{listed(causes)} is allowed")
    # The causes have rows of their own, in the stages that found them.
    return Row(check=check, status="unjudged", reason=f"{listed(causes)} comes first")


def _controls(pair: Pair, traced: Traced, findings: Sequence[Finding]) -> list[Row]:
    reasons = Counter(traced.unjudged)
    if OTHER_BATCHES in reasons:
        is_known = any(finding.changes_batches for finding in findings) or is_allowed("batching", pair.settings.allow)
        return [] if is_known else [question(_other_batches(traced))]
    if UNPAIRED in reasons:
        return [question("The layers cannot be paired.")]
    if not traced.is_mostly_judged and reasons:
        reason, count = reasons.most_common(1)[0]
        return [question(f"{count:,} of {len(traced.gaps):,} updates could not be judged: {reason}.")]
    if not traced.is_mostly_judged and unaccounted(pair, traced, GRADIENTS, findings):
        return []  # some gaps are noise, but these lie far beyond it
    if not traced.is_mostly_judged:
        text = (
            f"{pair.a.label} does not agree with a second run of itself, so B cannot be judged. Its training is "
            "chaotic, or it draws numbers that no seed reaches, as from a clock or from another process."
        )
        return [question(text, SAME)]
    if traced.resolution is None:
        text = "A fault in the recurrent layers would not have been seen, since their gradients are nearly zero."
        return [question(text, CHANGED)]
    return [Row(check=CHANGED, status="agreed")]


def _other_batches(traced: Traced) -> str:
    update = [gaps.unjudged for gaps in traced.gaps].index(OTHER_BATCHES)
    return (
        f"From update {update + 1:,} on, the two scripts draw other batches, so their updates cannot be held against "
        "each other. Draw the batches in the same way in both. Or add --allow batching, to compare only their models, "
        "losses and optimizers, on A's batches."
    )
