"""From a failing case to the smallest one that still fails."""

from collections.abc import Callable, Iterator

from ...cases.case import Case
from ...cases.problem import Gradient
from ...cases.space import Space
from ..judging.outcome import Outcome
from ..running.calls import judge
from ..running.tally import Tally

_SIZES = ("layers", "directions", "steps", "batch", "hidden", "input", "proj", "extent")
_PLAIN: dict[str, object] = {
    "twice": False,
    "resized": False,
    "along": 0,
    "proj": 0,
    "lengths": None,
    "padding": "zeros",
    "padded": "right",
    "regime": "typical",
    "state": False,
    "bias": False,
}
# New sizes bring new values, and a faint fault may need a lucky draw.
_SEEDS = 3
_MAX_CANDIDATES = 100


def smallest_failure(tally: Tally, pins: dict[str, object]) -> Outcome:
    """The smallest case that fails as the tally's do."""
    best = min(tally.differing or tally.faulted[:1], key=lambda outcome: outcome.case.activations)
    if not tally.trial.explains or any(failure.fatal for failure in best.failures.values()):
        return best
    forward = any(not isinstance(name, Gradient) for name in best.differing)
    trial = tally.trial.forward() if forward else tally.trial

    def fails(case: Case) -> bool:
        nonlocal best
        outcome = judge(trial, case)
        if failing := outcome.status == best.status and outcome.misshapen == best.misshapen:
            best = outcome
        return failing

    shrink(best.case, trial.space.pinned(**pins), fails)
    return best


def shrink(case: Case, space: Space, fails: Callable[[Case], bool]) -> Case:
    """Greedy, so it can start from any case: an unkind one, a random one or one from a corpus."""
    tried = {case}

    def attempt(**changes: object) -> bool:
        nonlocal case
        candidate = space.fit(case, **changes)
        if candidate in tried or len(tried) > _MAX_CANDIDATES:
            return False
        tried.add(candidate)
        for seed in dict.fromkeys((candidate.seed, *range(_SEEDS - 1))):
            if fails(reseeded := space.fit(candidate, seed=seed)):
                tried.add(case := reseeded)
                return True
        return False

    smallest = dict.fromkeys(_SIZES, 1) | {"proj": 0, "along": 0, "lengths": None}
    if not attempt(**smallest):
        attempt(**smallest, state=True, bias=True)
    before = None
    while case != before:
        before = case
        for name in _SIZES:
            low = 1
            while low < (size := getattr(case, name)):
                trying = 1 if low == 1 else (low + size) // 2
                shrunk = any(attempt(**changes) for changes in _resized(case, name, trying))
                if not shrunk or getattr(case, name) >= size:
                    low = trying + 1
            # Halving passes over a fault that shows only at a multiple of some tile.
            any(attempt(**{name: tile}) for tile in (4, 8, 16, 32, 64) if getattr(case, name) % (2 * tile) == 0)
        for name, plain in _PLAIN.items():
            attempt(**{name: plain})
    return case


def _resized(case: Case, name: str, size: int) -> Iterator[dict[str, object]]:
    """Ways to set one size that keep what a fault may depend on: a short row, a square shape."""
    yield {name: size}
    if case.lengths is not None and name == "batch":
        yield {name: size, "lengths": tuple(sorted(case.lengths))}
    if case.lengths is not None and name == "steps" and size > 1:
        yield {name: size, "lengths": tuple(size - (n < case.steps) for n in case.lengths)}
    for pair in (("steps", "batch"), ("input", "hidden"), ("hidden", "proj")):
        if name in pair and getattr(case, pair[0]) == getattr(case, pair[1]):
            yield dict.fromkeys(pair, size)
