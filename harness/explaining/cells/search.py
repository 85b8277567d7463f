"""Fitting the reference's switches to observations: best first over discrete ones, Gauss-Newton over numbers."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from ....implementations.conventions.catalogue import CAUSES, NUMBERS, PLACE, split
from ....implementations.conventions.lengths import FLIPS, PADDINGS
from ....implementations.conventions.record import Search
from ....implementations.conventions.switches import Allowance
from .observations import TYPICAL, Observation, loss, matches, residual, unit

# Where rounding is this coarse, a near miss can pass for a match, so the search goes on while it gains.
_COARSE = 1e-5
_PER_CAUSE = 1.03  # so that of two fits that only noise tells apart, the one with fewer causes wins
# Found by experiment, so never pruned.
_MEASURED = ("roundoff", "jitter", "flush", "settled", *CAUSES["approximate-activation"].switches)
_GAIN = 1.15  # in loss, which is a square root: a third in the size of the residual


def search(
    seen: list[Observation], start: Allowance, searches: Sequence[Search], form: str, expansions: int
) -> Allowance:
    """The allowance near `start` that fits best, without changes that it does not need."""
    roundoff = unit(seen, start)
    ticket = itertools.count()
    best = (loss(seen, start), next(ticket), start)
    frontier, visited = [best], {start}

    def exact(score: float, allowance: Allowance) -> bool:
        return roundoff < _COARSE and score**2 < 1000 * roundoff and matches(seen, allowance)

    if exact(best[0], start) or (roundoff >= _COARSE and matches(seen, start, TYPICAL)):
        return start
    for _ in range(expansions):
        if not frontier:
            break
        before, allowance = best[0], heapq.heappop(frontier)[2]
        for one in searches:
            tried = _tried(seen, allowance, one, form, visited)
            scored = [(score * _PER_CAUSE ** len(split(new, start)), next(ticket), new) for score, new in tried]
            if found := [new for score, _, new in scored if exact(score, new)]:
                return pruned(seen, min(found, key=lambda new: len(split(new, start))), start)
            for entry in sorted(scored)[:3]:
                heapq.heappush(frontier, entry)
                best = min(best, entry)
        if best[0] * _GAIN > before and roundoff >= _COARSE and matches(seen, best[2]):
            break
    return pruned(seen, best[2], start)


def _tried(
    seen: list[Observation], start: Allowance, one: Search, form: str, visited: set[Allowance]
) -> list[tuple[float, Allowance]]:
    values = one.values(seen[0].problem.cell, form)
    fresh = [new for new in dict.fromkeys(start.switched(**value) for value in values) if new not in visited]
    visited.update(fresh)
    scored = [(loss(seen, new), new) for new in fresh]
    if not (one.number and values):
        return scored
    # Of a grid, only the two best points go on, refined.
    on_grid = {new: score for score, new in scored if one.number.in_use(new.conventions)}
    # A clip above every value changes nothing, and leaves no slope to follow.
    unchanged = loss(seen, start.switched(**{one.number.switch: 0.0}))
    best = sorted((new for new, score in on_grid.items() if score != unchanged), key=on_grid.__getitem__)[:2]
    if one.number.in_use(start.conventions):
        best.append(start)
    refined = [_refined(seen, new) for new in best]
    return [(score, new) for score, new in scored if new not in on_grid] + [(loss(seen, new), new) for new in refined]


def _numbers(allowance: Allowance) -> dict[str, float]:
    conventions = allowance.conventions
    return {name: getattr(conventions, name) for name, number in NUMBERS.items() if number.in_use(conventions)}


def _refined(seen: list[Observation], allowance: Allowance) -> Allowance:
    """Least squares over every number that is in use."""
    now = residual(seen, allowance)
    for _ in range(8):
        if not (numbers := _numbers(allowance)):
            break
        steps = {name: 1e-6 * (abs(value) + 0.1) for name, value in numbers.items()}
        slopes = [
            (residual(seen, allowance.switched(**{n: v + steps[n]})) - now) / steps[n] for n, v in numbers.items()
        ]
        change = np.linalg.lstsq(np.transpose(slopes), -now, rcond=1e-8)[0]
        moved = {name: value + float(delta) for (name, value), delta in zip(numbers.items(), change)}
        if any(value <= 0 for name, value in moved.items() if NUMBERS[name].positive):
            break
        after = residual(seen, allowance.switched(**moved))
        if (gain := np.sum(after**2) / (np.sum(now**2) + 1e-300)) < 1:
            allowance, now = allowance.switched(**moved), after
        if gain > 0.9:
            break
    return allowance


def pruned(seen: list[Observation], allowance: Allowance, base: Allowance, needed: bool = False) -> Allowance:
    """Without the changes from `base` that gain nothing or, with `needed`, that a match does not depend on."""
    plain = base.switches
    if allowance.full_rows_only or (allowance.valid_steps_only and allowance.conventions.final_state == "runs-on"):
        # Not looking at something always fits, but says less; and ignoring the lengths is one cause for two or three.
        flips = FLIPS if allowance.conventions.reverse_unflipped else ("",)
        telling = ("final_state", "ignores_lengths", "reverse_mask_unflipped")
        every = PADDINGS.values("", "")
        paddings = [s for s in every if any(s[name] for name in telling)]
        paddings += [s for s in every if s["reverse_over_padding"] and not s["full_rows_only"] and s not in paddings]
        exactly = (s | {"reverse_unflipped": flip} for s in paddings for flip in flips)
        fewest = sorted((allowance.switched(**s) for s in exactly), key=lambda one: len(split(one, base)))
        allowance = next(
            (one for one in fewest if len(split(one, base)) <= len(split(allowance, base)) and matches(seen, one)),
            allowance,
        )
    score, exact = loss(seen, allowance), needed or unit(seen, allowance) < _COARSE
    groups = [list(switches) for switches in split(allowance, base).values()]
    # The gate orders stay together: an array that no probe has exercised yet most likely follows the others.
    groups += [[name] for name in allowance.changes(base) if not name.startswith("order_")]
    # A place means something only as a whole, and other causes may share it.
    for names in ([name for name in group if name not in PLACE] for group in groups):
        shorter = allowance.switched(**{name: plain[name] for name in names if name not in _MEASURED})
        if shorter == allowance:
            continue
        shorter = _refined(seen, shorter) if _numbers(shorter).items() - _numbers(base).items() else shorter
        new_score = loss(seen, shorter)
        near = exact and new_score**2 < 1000 * unit(seen, allowance)
        if (near and matches(seen, shorter)) or (
            new_score <= _GAIN * score and not (exact and matches(seen, allowance))
        ):
            allowance, score = shorter, new_score
    return allowance


def tidied(seen: list[Observation], allowance: Allowance) -> Allowance:
    """With each fitted number in the shortest form that fits as well."""
    allowance = _refined(seen, allowance)
    limit, fine = 1.05 * np.sum(residual(seen, allowance) ** 2), unit(seen, allowance) < _COARSE
    for name, value in _numbers(allowance).items():
        for short in dict.fromkeys(_short_forms(value)):
            candidate = allowance.switched(**{name: short})
            near = abs(short - value) < 8 * allowance.activation_noise + (1e-6 + 1e-5 * abs(value) if fine else 0)
            if (near and matches(seen, candidate)) or np.sum(residual(seen, candidate) ** 2) <= limit:
                allowance = candidate
                break
    return allowance


def determined(seen: list[Observation], allowance: Allowance) -> bool:
    """False if a fit has run off to where its number stops mattering, as a forget bias does to shut a gate."""
    return not any(
        matches(seen, allowance.switched(**{name: 2 * value})) for name, value in _numbers(allowance).items()
    )


def _short_forms(value: float) -> Iterator[float]:
    yield float(f"{value:.1g}")
    if fraction := Fraction(value).limit_denominator(8):
        yield float(fraction)
    yield from (float(f"{value:.{digits}g}") for digits in range(2, 16))
