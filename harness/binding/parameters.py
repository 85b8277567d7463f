"""Which values of A's weights are which of B's, so that their gradients can be compared.

Names and layouts differ, so the values themselves decide. Only exactly equal values count here.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Outputs
from ...cases.thresholds import MOST_PICKED_VALUES, MOST_POOLED_VALUES
from ...implementations.programs.calling import Pick
from ...implementations.weights.likeness import absent_from


@dataclass(frozen=True)
class Counterparts:
    picks: tuple[tuple[Pick, ...], tuple[Pick, ...]]
    # For each side: the weights whose values the other does not hold.
    missing: tuple[list[str], list[str]]


def counterparts(a: Outputs, b: Outputs) -> Counterparts:
    """Whole tensors are matched first, and what is left is matched value by value."""
    picks: list[tuple[Pick, Pick]] = []
    left_in_a, left_in_b = dict(a), dict(b)
    for name, weight in a.items():
        copies = [other for other in b if _is_copy(weight, b[other])]
        if name in copies:
            copies = [name]
        for other in copies:
            left_in_a.pop(name, None)
            left_in_b.pop(other, None)
        if copies == [name] or (len(copies) == 1 and _is_telling(weight, a)):
            places = np.arange(0, weight.size, 1 + weight.size // MOST_PICKED_VALUES)
            picks.append((Pick(name, name, places), Pick(name, copies[0], _places_in(b[copies[0]], weight, places))))
    picks += _value_by_value(left_in_a, left_in_b)
    both = tuple(pair[0] for pair in picks), tuple(pair[1] for pair in picks)
    return Counterparts(both, (absent_from(left_in_a, b), absent_from(left_in_b, a)))


def _is_copy(weight: Array, other: Array) -> bool:
    """Whether the other holds the weight's values in the same order, or is its transpose."""
    if weight.size != other.size or not weight.size or weight.flat[0] != other.flat[0]:
        return False
    return np.array_equal(weight.ravel(), other.ravel()) or np.array_equal(weight, other.T)


def _is_telling(weight: Array, weights: Outputs) -> bool:
    """A weight of all ones or all zeros fits many others, and so does one that its own model holds twice."""
    return weight.min() != weight.max() and sum(np.array_equal(weight, other) for other in weights.values()) == 1


def _places_in(copy: Array, weight: Array, places: Array) -> Array:
    """Where the copy holds the values that lie at these places of the flattened weight."""
    if np.array_equal(weight.ravel(), copy.ravel()):
        return places
    return np.asarray(np.ravel_multi_index(np.unravel_index(places, weight.shape)[::-1], copy.shape))


@dataclass(frozen=True)
class _Singles:
    """The values that a model holds just once, in sorted order."""

    values: Array
    tensors: Array  # for each value, the number of its tensor
    places: Array  # for each value, its place in the flattened tensor

    @classmethod
    def of(cls, weights: Outputs) -> "_Singles":
        in_a_row = np.concatenate([array.ravel() for array in weights.values()])
        values, places, counts = np.unique(in_a_row, return_index=True, return_counts=True)
        values, places = values[counts == 1], places[counts == 1]
        starts = np.cumsum([0, *(array.size for array in weights.values())])
        tensors = np.searchsorted(starts, places, "right") - 1
        return cls(values, tensors, places - starts[tensors])


def _value_by_value(a: Outputs, b: Outputs) -> Iterator[tuple[Pick, Pick]]:
    """Pair each value that both hold just once. That follows gates in any order, and matrices split or joined."""
    for weights in a, b:
        if not 0 < sum(array.size for array in weights.values()) <= MOST_POOLED_VALUES:
            return
    singles_a, singles_b = _Singles.of(a), _Singles.of(b)
    _, in_a, in_b = np.intersect1d(singles_a.values, singles_b.values, assume_unique=True, return_indices=True)
    tensors_a, tensors_b = singles_a.tensors[in_a], singles_b.tensors[in_b]
    names_a, names_b = list(a), list(b)
    for i, j in np.unique(np.stack([tensors_a, tensors_b], axis=1), axis=0):
        name_a, name_b = names_a[i], names_b[j]
        shared = np.flatnonzero((tensors_a == i) & (tensors_b == j))
        # Among many values, a few are equal by chance.
        if len(shared) < max(4, min(a[name_a].size, b[name_b].size) // 8):
            continue
        shared = shared[:: 1 + len(shared) // MOST_PICKED_VALUES]
        is_most_of_it = 2 * len(shared) > min(a[name_a].size, MOST_PICKED_VALUES)
        label = name_a if is_most_of_it else f"{name_a} as in {name_b}"
        yield Pick(label, name_a, singles_a.places[in_a[shared]]), Pick(label, name_b, singles_b.places[in_b[shared]])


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
