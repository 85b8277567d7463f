"""What two traces say once they are judged: where they part, and in which parts of the models."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ....cases.thresholds import LEAST_AGREEING_SHARE
from ...judging.training import CHANGES, GRADIENTS, STATISTICS, Gaps, Judgement, is_too_noisy, judge, resolution
from .feeding import Feeding
from .following import Followed, Seen
from .parts import Part
from .rows import Examples, find

OTHER_BATCHES = "the two met other batches"


@dataclass
class Traced:
    followed: Followed
    batches_part_at: int | None = None  # the first update in which the examples differ
    twins: list[Gaps] = field(default_factory=list)

    @functools.cached_property
    def gaps(self) -> list[Gaps]:
        """An update with other batches says nothing, unless its gradients agree all the same."""
        gaps = [measured.gaps for measured in self.followed.measured]
        first = next((k for k, judged in enumerate(judge(gaps)) if GRADIENTS in judged.differing), None)
        if self.batches_part_at is None or first is None or first > self.batches_part_at:
            return gaps
        return [*gaps[: self.batches_part_at], *(Gaps(unjudged=OTHER_BATCHES) for _ in gaps[self.batches_part_at :])]

    @functools.cached_property
    def judgements(self) -> list[Judgement]:
        return judge(self.gaps, self.twins)

    @functools.cached_property
    def parts(self) -> dict[str, Part]:
        return {part.key: part for part in self.followed.parts}

    def partings(self, check: str) -> dict[str, int]:
        """Return the first update in which each part differs, by its key and with the earliest first."""
        found: dict[str, int] = {}
        for update, judgement in enumerate(self.judgements):
            for key in judgement.differing.get(check, ()):
                found.setdefault(key, update)
        return found

    @property
    def first_parting(self) -> int | None:
        updates = [update for check in (GRADIENTS, CHANGES, STATISTICS) for update in self.partings(check).values()]
        updates += [update for update, gaps in enumerate(self.gaps) if gaps.unjudged == OTHER_BATCHES][:1]
        return min(updates, default=None)

    @property
    def unjudged(self) -> list[str]:
        """The reason for each update that says nothing."""
        return [gaps.unjudged for gaps in self.gaps if gaps.unjudged]

    @property
    def is_mostly_judged(self) -> bool:
        """Other batches are never put up with, since all that follows them is lost too."""
        count, unjudged = len(self.gaps), self.unjudged
        is_enough = count - len(unjudged) >= max(1, LEAST_AGREEING_SHARE * count)
        return is_enough and OTHER_BATCHES not in unjudged and not is_too_noisy(self.judgements)

    @property
    def gradients_agree(self) -> bool:
        return self.is_mostly_judged and not self.partings(GRADIENTS)

    @property
    def updates_agree(self) -> bool:
        return self.gradients_agree and not self.partings(CHANGES)

    def largest_gap(self, check: str) -> float:
        return max((gap for gaps in self.gaps for gap in gaps.by_check.get(check, {}).values()), default=0.0)

    @property
    def resolution(self) -> float | None:
        shares = [resolution(measured.planted) for measured in self.followed.measured]
        return min(filter(None, shares), default=None)

    def both_at(self, update: int) -> tuple[Seen, Seen]:
        a, b = self.followed.traces
        return a.updates[update], b.updates[update]

    def side_by_side(self) -> Iterator[tuple[int, Seen, Seen]]:
        for update in range(len(self.gaps)):
            yield update, *self.both_at(update)


def first_other_batch(feeding: Feeding) -> int | None:
    """Return the first update in which the two sides do not have the same examples, in any order."""
    match = feeding.match
    known = find(match.given, match.given), find(match.taken, match.given)
    given, taken = (_by_update(examples, ids) for examples, ids in zip((match.giver, match.taker), known))
    return next((update for update in given if update in taken and given[update] != taken[update]), None)


def _by_update(examples: Examples, ids: np.ndarray) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for (batch, _), example in zip(examples.places, ids):
        found.setdefault(examples.batching.update_of_batch[batch], []).append(int(example))
    return {update: sorted(held) for update, held in found.items()}
