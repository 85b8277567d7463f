"""The learning rate, update by update."""

import math
from collections.abc import Iterator

import numpy as np

from .....implementations.training.record import FOREVER, Updating
from ....judging.ledger import question
from ..findings import Outcome
from ..learners import Failed
from ..pair import Pair

_SLACK = 0.02  # of the updates so far: one side may drop a last small batch, or count from one
_CLOSE = 0.005
_RATE = {"torch": "lr", "Keras": "learning_rate", "TensorFlow": "learning_rate", "Flax": "learning_rate"}


def differences(pair: Pair, outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Each is a summary and a fix."""
    a, b = pair.a.setup.updating, pair.b.setup.updating
    if not math.isclose(a.plateau or 1, b.plateau or 1, rel_tol=1e-4):
        summary = f"{_on_plateau(b)} when a score stops improving, and A {_on_plateau(a)}"
        yield summary, f"use ReduceLROnPlateau with factor={a.plateau:g}" if a.plateau else "remove ReduceLROnPlateau"
    elif a.plateau:
        outcome.not_covered.append("when ReduceLROnPlateau acts, beyond this run")
    if not a.rates or not b.rates:
        return
    ends = [_known_until(pair, side) for side in (0, 1)]
    if any(end < (learner.setup.batching.updates or FOREVER) - 1 for end, learner in zip(ends, pair.learners)):
        outcome.not_covered.append(f"the learning rate after update {min(ends) + 1:,}")
    _ask_about_the_rest(pair, ends, outcome)
    # With another batch size, a schedule by epochs comes at other updates.
    departures = [_departure(a, b, stretch, ends) for stretch in dict.fromkeys([1.0, _stretch(pair)])]
    if None in departures:
        return
    update = departures[0] or 0
    if pair.traced and pair.updates_agree and update < len(pair.traced.gaps):
        return
    rates = a.rate_at(update), b.rate_at(update)
    name = _RATE[pair.b.setup.framework]
    if len({*a.rates.values()}) == len({*b.rates.values()}) == 1:
        yield f"has {name}={rates[1]:g}, where A has {rates[0]:g}", f"set {name}={rates[0]:g}"
        return
    summary = f"has another schedule: at update {update + 1:,} its rate is {rates[1]:.4g}, and A's {rates[0]:.4g}"
    last = min(*ends, max(update for update in a.rates if update < FOREVER))
    course = f"A's goes from {a.rates[0]:.4g} to {a.rate_at(last):.4g} in {last + 1:,} updates"
    if len({*a.rates.values()}) == 1:
        yield summary, f"keep {name}={rates[0]:g} throughout"
    else:
        yield summary, f"{course}; follow that, and check whether it steps by update or by epoch"


def _ask_about_the_rest(pair: Pair, ends: list[int], outcome: Outcome) -> None:
    """One side's schedule may first act beyond the run, where the other's loop could do anything."""
    for side, learner in enumerate(pair.learners):
        if pair.traced is None or pair.traced.followed.traces[1 - side].end.finished:
            continue
        rates, other = learner.setup.updating.rates, pair.learners[1 - side]
        changes = [update for update in sorted(rates) if not math.isclose(rates[update], rates[0], rel_tol=_CLOSE)]
        if changes and ends[1 - side] < changes[0]:
            text = (
                f"{learner.label} changes its rate at about update {changes[0] + 1:,}, and {other.label} has no "
                f"schedule that could be read. To see whether it follows, run with --steps {changes[0] + 2}."
            )
            outcome.rows.append(question(text))


def _on_plateau(updating: Updating) -> str:
    return f"multiplies its rate by {updating.plateau:g}" if updating.plateau else "keeps its rate"


def _known_until(pair: Pair, side: int) -> int:
    setup = pair.learners[side].setup
    last, total = max(setup.updating.rates), setup.batching.updates or FOREVER
    if pair.traced and pair.traced.followed.traces[side].end.finished:
        return total - 1 if pair.traced.followed.epoch_limits else last
    if setup.updating.schedule_is_known and not setup.updating.plateau and len({*setup.updating.rates.values()}) == 1:
        return total - 1
    return total - 1 if last >= (1 - _SLACK) * total - 1 else last


def _stretch(pair: Pair) -> float:
    """B's updates for each of A's."""
    try:
        sides = pair.feeding.giver, pair.feeding.taker
    except Failed:
        return 1.0
    a, b = sides[::-1] if pair.giver else sides
    per_update = [side.size * side.batching.passes for side in (a, b)]
    if a.batching.examples and b.batching.examples:
        return -(-b.batching.examples // per_update[1]) / -(-a.batching.examples // per_update[0])
    return per_update[0] / per_update[1]


def _departure(a: Updating, b: Updating, stretch: float, ends: list[int]) -> int | None:
    """A's first update at which one side's rate is none that the other has at about that time."""
    largest = max(a.rates.values())
    found = []
    for one, other, factor, end in ((a, b, stretch, ends), (b, a, 1 / stretch, ends[::-1])):
        known, rates = np.array(sorted(other.rates)), np.array([other.rates[k] for k in sorted(other.rates)])
        for update, rate in sorted(one.rates.items()):
            earliest, latest = (update * factor * (1 - _SLACK) - 1, (update + 1) * factor * (1 + _SLACK))
            if update > end[0] or (update and latest > end[1] + 1):
                break
            first = max(np.searchsorted(known, earliest, side="right") - 1, 0)
            near = rates[first : np.searchsorted(known, latest) + 1]
            if not near.min() * (1 - _CLOSE) - 1e-6 * largest <= rate <= near.max() * (1 + _CLOSE) + 1e-6 * largest:
                found.append(update if one is a else round(update * factor))
                break
    return min(found, default=None)
