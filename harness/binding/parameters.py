"""Which values of A's weights are which of B's. Names and layouts differ, so the values themselves decide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Outputs
from ...implementations.programs.calling import Pick
from ...implementations.weights.likeness import is_among, pooled

_MOST_PICKED = 2**16  # values of one weight whose gradients are compared
_MOST_POOLED = 4_000_000  # values that are looked up one by one


@dataclass(frozen=True)
class Counterparts:
    picks: tuple[tuple[Pick, ...], tuple[Pick, ...]]
    # For each side: the weights whose values the other does not hold.
    missing: tuple[list[str], list[str]]


def counterparts(a: Outputs, b: Outputs) -> Counterparts:
    picks: list[tuple[Pick, Pick]] = []
    left_in_a, left_in_b = dict(a), dict(b)
    for name, weight in a.items():
        found = [(other, places) for other in b for places in _as_it_lies(weight, b[other])]
        # Weights that are all ones or all zeros fit many others.
        found = [one for one in found if one[0] == name] or found
        is_telling = weight.size > 1 and weight.min() != weight.max()
        twins = sum(np.array_equal(weight, other) for other in a.values() if other.shape == weight.shape)
        if found:
            del left_in_a[name]
            left_in_b = {key: array for key, array in left_in_b.items() if key not in dict(found)}
        if len(found) == 1 and (found[0][0] == name or (is_telling and twins == 1)):
            own = np.arange(weight.size)[:: 1 + weight.size // _MOST_PICKED]
            picks.append((Pick(name, name, own), Pick(name, found[0][0], found[0][1](own))))
    picks += _one_by_one(left_in_a, left_in_b)
    both = tuple(pair[0] for pair in picks), tuple(pair[1] for pair in picks)
    return Counterparts(both, (_absent(left_in_a, b), _absent(left_in_b, a)))


def _as_it_lies(weight: Array, other: Array) -> Iterator[Callable[[Array], Array]]:
    """If the other is the same, or its transpose: from places in the weight to those in the other."""
    if weight.size != other.size or not weight.size or weight.flat[0] != other.flat[0]:
        return
    if np.array_equal(weight.ravel(), other.ravel()):
        yield lambda places: places
    elif weight.shape == other.shape[::-1] and np.array_equal(weight, other.T):
        yield lambda places: np.ravel_multi_index(np.unravel_index(places, weight.shape)[::-1], other.shape)


def _in_a_row(weights: Outputs) -> Array:
    return np.concatenate([np.zeros(0, np.float32), *(array.ravel() for array in weights.values())])


def _one_by_one(a: Outputs, b: Outputs) -> Iterator[tuple[Pick, Pick]]:
    """For gates in another order, and matrices that were split or joined: each value that both hold just once."""
    pools = _in_a_row(a), _in_a_row(b)
    if not all(0 < pool.size <= _MOST_POOLED for pool in pools):
        return
    single = []
    for pool in pools:
        values, first, counts = np.unique(pool, return_index=True, return_counts=True)
        single.append((values[counts == 1], first[counts == 1]))
    _, in_a, in_b = np.intersect1d(single[0][0], single[1][0], assume_unique=True, return_indices=True)
    places = single[0][1][in_a], single[1][1][in_b]
    starts = [np.cumsum([0, *(array.size for array in own.values())]) for own in (a, b)]
    owners = [np.searchsorted(start, own, "right") - 1 for start, own in zip(starts, places)]
    names = list(a), list(b)
    for i, j in np.unique(np.stack(owners, axis=1), axis=0):
        shared = np.flatnonzero((owners[0] == i) & (owners[1] == j))
        # Among many values, a few are equal by chance.
        if len(shared) >= max(4, min(a[names[0][i]].size, b[names[1][j]].size) // 8):
            shared = shared[:: 1 + len(shared) // _MOST_PICKED]
            label = (
                names[0][i]
                if len(shared) * 2 > min(a[names[0][i]].size, _MOST_PICKED)
                else f"{names[0][i]} as in {names[1][j]}"
            )
            yield (
                Pick(label, names[0][i], places[0][shared] - starts[0][i]),
                Pick(label, names[1][j], places[1][shared] - starts[1][j]),
            )


def _absent(weights: Outputs, others: Outputs) -> list[str]:
    pool = pooled(others if weights else {})
    return [name for name, array in weights.items() if array.any() and not is_among(array, pool).all()]


def lost_rows(own: Outputs, others: Outputs, vocabularies: set[int]) -> dict[str, list[int]]:
    """For each table that the other side holds in part: the rows whose values it does not hold."""
    tables = {name: array for name, array in own.items() if array.ndim == 2 and len(array) in vocabularies}
    found = {}
    for name, table in tables.items():
        for other in (array for array in others.values() if array.shape == table.shape):
            rows = np.flatnonzero((table != other).any(axis=1))
            if 0 < len(rows) < len(table) / 2:
                found[name] = rows.tolist()
    return found
