"""Judges one update of two trainings that began it with the same weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...cases import thresholds

# The checks.
GRADIENTS = "gradients in training"
CHANGES = "updates"
STATISTICS = "running statistics"
_ANY_FINITE_GAP = 1e300  # NaN makes a gap infinite, and is never taken for noise


@dataclass(frozen=True)
class Gaps:
    """Each gap is a share of the size of one part of a layer, such as its recurrent kernel."""

    by_check: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    precision: str = "float32"
    unjudged: str = ""  # why the update says nothing


@dataclass(frozen=True)
class Judgement:
    differing: dict[str, list[str]]  # the parts, by check
    is_noisy: bool  # a gap is beyond rounding, and so is that of A's own twin


def envelope_of(check: str, precision: str) -> float:
    """Return it as a share, for a model that does not amplify its rounding."""
    of_gradients = thresholds.GRADIENT_ENVELOPES[precision]
    return of_gradients if check == GRADIENTS else max(of_gradients, thresholds.UPDATE_ENVELOPE)


def judge(updates: Sequence[Gaps], twins: Sequence[Gaps] = ()) -> list[Judgement]:
    """`twins` has the gaps of A's own run from shaken weights, as far as that was made."""
    noise = _largest(twins)
    judgements = _all_judged(updates, twins, noise)
    if is_too_noisy(judgements):
        # A gap is a share of A's gradient, which chance can make tiny. So a few may exceed all that one twin has shown.
        outliers = dict.fromkeys(_seldom_differing(judgements), _ANY_FINITE_GAP)
        return _all_judged(updates, twins, noise | outliers)
    return judgements


def is_too_noisy(judgements: Sequence[Judgement]) -> bool:
    """Return whether so many updates are lost in A's own noise that the run cannot pass."""
    noisy = sum(judgement.is_noisy for judgement in judgements)
    return noisy > thresholds.MOST_NOISY_UPDATES * len(judgements)


def _seldom_differing(judgements: Sequence[Judgement]) -> list[tuple[str, str]]:
    """Return each check and part that differs in at most half of the updates."""
    counts: Counter[tuple[str, str]] = Counter()
    for judgement in judgements:
        for check, parts in judgement.differing.items():
            counts.update((check, part) for part in parts)
    return [key for key, count in counts.items() if 2 * count <= len(judgements)]


def _all_judged(updates: Sequence[Gaps], twins: Sequence[Gaps], noise: dict[tuple[str, str], float]) -> list[Judgement]:
    judgements = []
    for number, update in enumerate(updates):
        twin = twins[number] if number < len(twins) else Gaps()
        judgements.append(_judged(update, twin, noise))
    return judgements


def _judged(update: Gaps, twin: Gaps, noise: dict[tuple[str, str], float]) -> Judgement:
    differing: dict[str, list[str]] = {}
    is_noisy = False
    for check, gaps in update.by_check.items():
        plain = envelope_of(check, update.precision)
        for part, gap in gaps.items():
            amplification = twin.by_check.get(check, {}).get(part, 0.0) / thresholds.SHAKE
            envelope = max(plain, min(plain * amplification, thresholds.WIDEST_TRAINING_ENVELOPE))
            if gap <= thresholds.THRESHOLD * envelope:
                continue
            if gap <= thresholds.TWIN_MARGIN * noise.get((check, part), 0.0):
                is_noisy = True
            else:
                differing.setdefault(check, []).append(part)
    return Judgement(differing, is_noisy)


def _largest(twins: Sequence[Gaps]) -> dict[tuple[str, str], float]:
    largest: dict[tuple[str, str], float] = {}
    for twin in twins:
        for check, gaps in twin.by_check.items():
            for part, gap in gaps.items():
                largest[check, part] = max(gap, largest.get((check, part), 0.0))
    return largest


def resolution(planted: Mapping[float, Gaps]) -> float | None:
    """Return the smallest planted change that is judged a difference. `planted` has its gaps, by its share."""
    for share in sorted(planted):
        if judge([planted[share]])[0].differing:
            return share
    return None
