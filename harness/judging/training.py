"""Judges one update of two trainings that began it with the same weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...cases.thresholds import GRADIENT_ENVELOPES, PLANTED, SHAKE, THRESHOLD, TWIN_MARGIN, UPDATE_ENVELOPE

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
    of_gradients = GRADIENT_ENVELOPES[precision]
    return of_gradients if check == GRADIENTS else max(of_gradients, UPDATE_ENVELOPE)


def judge(updates: Sequence[Gaps], twins: Sequence[Gaps] = ()) -> list[Judgement]:
    """`twins` has the gaps of A's own run from shaken weights, as far as that was made."""
    noise = _largest(twins)
    judgements = []
    for number, update in enumerate(updates):
        twin = twins[number] if number < len(twins) else Gaps()
        differing: dict[str, list[str]] = {}
        is_noisy = False
        for check, gaps in update.by_check.items():
            envelope = envelope_of(check, update.precision)
            for part, gap in gaps.items():
                amplification = twin.by_check.get(check, {}).get(part, 0.0) / SHAKE
                if gap <= THRESHOLD * envelope:
                    continue
                if gap <= THRESHOLD * min(envelope * amplification, SHAKE * TWIN_MARGIN):
                    continue
                if gap <= TWIN_MARGIN * noise.get((check, part), 0.0):
                    is_noisy = True
                else:
                    differing.setdefault(check, []).append(part)
        judgements.append(Judgement(differing, is_noisy))
    return judgements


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


SHARES_TO_PLANT = (*PLANTED, 0.25)  # the last is for half types
