"""The size of each column of an output. An output is [steps, batch, columns] here.

Each column has its own envelope, so a price beside a rate, or a class that is masked with -1e9, widens no other.
"""

import numpy as np

from ....cases.dtypes import Array
from ....cases.thresholds import FILL, NEAR_COLUMNS, SMALL_COLUMNS


def magnitudes(array: Array) -> Array:
    """The absolute values in float64, with 0 for those that are not finite."""
    sizes: Array = np.abs(array, dtype=np.float64)
    sizes[~np.isfinite(sizes)] = 0
    return sizes


def largest_in(array: Array) -> float:
    return float(magnitudes(array).max(initial=0))


def without_fills(sizes: Array) -> Array:
    """With 0 in place of a huge constant that masks some places, since that says nothing about the others."""
    largest = sizes.max(initial=0)
    if largest < FILL:
        return sizes
    rest = np.where(sizes < largest * (1 - 1 / FILL), sizes, 0.0)
    return rest if 0 < FILL * rest.max() <= largest else sizes


def column_sizes(array: Array) -> Array:
    """The largest value of each column, as [columns]."""
    sizes: Array = without_fills(magnitudes(array)).max(axis=(0, 1), initial=0)
    return sizes


def typical(sizes: Array) -> float:
    """The size of a middling column, among those that are not zero."""
    present = np.sort(sizes[sizes > 0])
    return float(present[(len(present) - 1) // 2]) if present.size else 0.0


def for_width(sizes: Array, width: int) -> Array:
    """Sizes that were measured on another case.

    An output that is flattened has another width in each case, so its columns cannot be told apart. They all get
    the size of the small ones, and a large value has its own.
    """
    if len(sizes) == width:
        return sizes
    present = among_peers(sizes[sizes > 0])
    return np.full(width, np.quantile(present, SMALL_COLUMNS, method="lower") if present.size else 0.0)


def among_peers(sizes: Array, factor: float = NEAR_COLUMNS, of_zeros: float = 1.0) -> Array:
    """Each column gets the size of the largest one that is within that factor of it.

    A column that is zero throughout shows no size of its own, so it gets a middling one, up to `of_zeros`.
    """
    ordered = np.sort(sizes)
    peers = ordered[np.searchsorted(ordered, factor * sizes, side="right") - 1]
    return np.where(sizes > 0, peers, min(typical(sizes), of_zeros))


def spread(moves: list[Array], by_chance: bool = False) -> Array | float:
    """The root mean square of some moves of one output.

    A few moves say little about a single value. So each column has one scale, each step and row has one factor on
    all those scales, and that factor never falls along the steps. If the moves come `by_chance`, a value that none
    has touched was only spared, and gets at least a middling scale.
    """
    if not moves or not moves[0].size:
        return 0.0
    squares = np.mean(np.square(moves), axis=0)
    is_infinite = np.isinf(squares)
    squares = np.nan_to_num(squares, posinf=0)
    scales = among_peers(np.sqrt(squares.mean(axis=(0, 1))), of_zeros=np.inf if by_chance else 0.0) ** 2
    factors = np.divide(squares, scales, out=np.zeros_like(squares), where=scales > 0)
    by_column = _never_falling(factors) * scales
    # A column that seldom moves has large factors, which must not raise the others above the largest move.
    pooled = np.minimum(by_column, _never_falling(squares))
    if by_chance:
        pooled = np.maximum(pooled, scales)
    return np.where(is_infinite, np.inf, np.sqrt(pooled))


def _never_falling(array: Array) -> Array:
    """The maximum over the columns, and over the steps so far."""
    return np.maximum.accumulate(array.max(axis=-1, keepdims=True))
