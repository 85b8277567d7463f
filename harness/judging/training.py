"""Judges one update of two trainings that began it with the same weights."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...cases import thresholds

# The checks.
GRADIENTS = "gradients in training"
CHANGES = "updates"
STATISTICS = "running statistics"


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
    judgements = []
    for number, update in enumerate(updates):
        twin = twins[number] if number < len(twins) else Gaps()
        judgements.append(_judged(update, twin, noise))
    if is_too_noisy(judgements):
        return _without_outliers(updates, judgements)
    return judgements


def is_too_noisy(judgements: Sequence[Judgement]) -> bool:
    """Return whether so many updates are lost in A's own noise that the run cannot pass."""
    noisy = sum(judgement.is_noisy for judgement in judgements)
    return noisy > thresholds.MOST_NOISY_UPDATES * len(judgements)


def _without_outliers(updates: Sequence[Gaps], judgements: list[Judgement]) -> list[Judgement]:
    """Count as noise what differs in only a few updates of a noisy run.

    A gap is a share of A's gradient, which chance can make tiny. So a few gaps may exceed all that one twin has shown.
    """
    counts: Counter[tuple[str, str]] = Counter()
    for judgement in judgements:
        for check, parts in judgement.differing.items():
            counts.update((check, part) for part in parts)
    steadied = []
    for update, judgement in zip(updates, judgements):
        differing: dict[str, list[str]] = {}
        is_noisy = judgement.is_noisy
        for check, parts in judgement.differing.items():
            for part in parts:
                is_steady = 2 * counts[check, part] > len(updates)
                if is_steady or math.isinf(update.by_check[check][part]):
                    differing.setdefault(check, []).append(part)
                else:
                    is_noisy = True
        steadied.append(Judgement(differing, is_noisy))
    return steadied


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
