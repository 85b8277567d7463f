"""Whether two arrays hold one tensor, as two frameworks would each store it."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ...cases.dtypes import SMALLEST_NORMAL, UNIT_ROUNDOFF, Array
from ...cases.thresholds import (
    ALIKE_BY_CHANCE,
    FEWEST_TELLING_VALUES,
    RELATED_WEIGHTS,
    WEIGHT_ROUNDINGS,
    WEIGHTS_OFF_IN_ONE_VALUE,
    WEIGHTS_OFF_ON_AVERAGE,
)
from ..layers.coarse import is_quantised

_SAMPLES = 4096


def sizes(array: Array) -> tuple[int, ...]:
    """Its shape, without regard to the order of its axes or to those of size 1."""
    return tuple(sorted(size for size in array.shape if size != 1))


def axis_orders(shape: tuple[int, ...], wanted: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Each order of the axes that turns one shape into the other."""
    if sorted(shape) != sorted(wanted):
        return
    for order in itertools.permutations(range(len(shape))):
        if tuple(shape[axis] for axis in order) == wanted:
            yield order


def transpositions(array: Array, like: Array) -> Iterator[Array]:
    """Each order of the array's axes that gives it the shape of `like`. Both lose their axes of size 1."""
    array = array.squeeze()
    for order in axis_orders(array.shape, like.squeeze().shape):
        yield array.transpose(order)


def grid_of(array: Array) -> str:
    """The half type that holds its values exactly, or else float32."""
    sample = np.asarray(array.flat[:: 1 + array.size // _SAMPLES], np.float32)
    if not (sample.view(np.uint32) & 0xFFFF).any():
        return "bfloat16"
    with np.errstate(over="ignore"):
        return "float16" if np.array_equal(sample.astype(np.float16), sample) else "float32"


def precision_between(a: Array, b: Array) -> str:
    """The type to which one may have been rounded. A coarse grid that both lie on excuses nothing."""
    grids = {grid_of(a), grid_of(b)}
    return max(grids, key=UNIT_ROUNDOFF.__getitem__) if len(grids) == 2 else "float32"


def close(a: Array, b: Array, precision: str) -> bool:
    """Twice the roundoff allows for a half type that was cut off, and not rounded."""
    unit = max(2 * UNIT_ROUNDOFF[precision], WEIGHT_ROUNDINGS * UNIT_ROUNDOFF["float32"])
    least = unit * SMALLEST_NORMAL["float32" if precision == "float32" else "float16"]
    first = (slice(8),) * a.ndim
    for part in first, ...:
        if not (np.array_equal(a[part], b[part]) or np.allclose(a[part], b[part], unit, least, equal_nan=True)):
            return False
    return True


def exceeds_rounding(a: Array, b: Array, stored: tuple[Array, Array]) -> bool:
    """Whether two blocks differ by more than their storage and an exporter's arithmetic explain.

    `stored` has the two tensors that the blocks are parts of.
    """
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    if not differs.any():
        return False
    with np.errstate(all="ignore"):
        gaps = np.abs(a[differs] - b[differs])
    if not np.isfinite(gaps).all():
        return True
    for tensor in stored:
        if gaps.max() <= np.abs(tensor).max() / 127 and is_quantised(tensor):
            return False
    # A value near zero may be a sum of larger ones, and has their rounding.
    magnitudes = np.maximum(np.abs(a), np.abs(b))
    typical = np.median(magnitudes[magnitudes > 0])
    shares = gaps / np.maximum(magnitudes[differs], typical)
    unit = max(UNIT_ROUNDOFF[grid_of(tensor)] for tensor in stored)
    is_off_on_average = shares.mean() > max(WEIGHTS_OFF_ON_AVERAGE, unit)
    return bool(is_off_on_average or shares.max() > max(WEIGHTS_OFF_IN_ONE_VALUE, WEIGHT_ROUNDINGS * unit))


def correlation(a: Array, b: Array) -> float:
    """Of a sample of two arrays of one shape. It is 0 if either is constant."""
    if a.size < 3:
        return 0.0
    step = 1 + a.size // _SAMPLES
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(a.flat[::step], b.flat[::step])[0, 1]))


def are_alike(a: Array, b: Array) -> bool:
    """Whether two samples are too well correlated to be independent. The fewer their values, the more that takes."""
    likeness = correlation(a, b)
    if a.size < FEWEST_TELLING_VALUES or likeness < RELATED_WEIGHTS:
        return False
    return bool((1 - likeness**2) ** ((a.size - 2) / 2) < ALIKE_BY_CHANCE)


def is_reshaped(a: Array, b: Array, precision: str) -> bool:
    """Whether B is A in a new shape, as for attention's heads, or with its channels flattened in another order."""
    if not same_values(a, b, precision):
        return False
    if sizes(a) != sizes(b):
        return True
    return any(close(view, b.squeeze(), precision) for view in _reflattened(a, b))


def same_values(a: Array, b: Array, precision: str) -> bool:
    """In any order."""
    if a.size != b.size or not close(np.array([a.min(), a.max()]), np.array([b.min(), b.max()]), precision):
        return False
    return close(np.sort(a, axis=None), np.sort(b, axis=None), precision)


def _reflattened(array: Array, like: Array) -> Iterator[Array]:
    """A matrix that reads flattened features has its rows in another order where the channels come last."""
    if len(sizes(array)) != 2:
        return
    for matrix in transpositions(array, like):
        for axis, size in enumerate(matrix.shape):
            for channels in range(2, size):
                if size % channels == 0:
                    yield matrix.take(np.arange(size).reshape(channels, -1).T.ravel(), axis)


def is_part(part: Array, whole: Array) -> bool:
    """As a slice of a table is, or one of three projections that the other side has fused."""
    sample = np.unique(part.flat[:: 1 + part.size // 64])
    if part.size >= whole.size or len(sample) < FEWEST_TELLING_VALUES or grid_of(part) != "float32":
        return False
    return bool(np.isin(sample, whole).all() and np.isin(part, whole).all())


def pooled(arrays: Mapping[str, Array]) -> Array:
    """All their values, sorted."""
    return np.sort(np.concatenate([np.zeros(0, np.float32), *(array.ravel() for array in arrays.values())]))


def is_among(array: Array, pool: Array) -> Array:
    """For each value, whether the `pooled` ones have it exactly."""
    if not pool.size:
        return np.zeros(array.shape, bool)
    return np.asarray(pool[np.searchsorted(pool, array).clip(0, pool.size - 1)] == array)


def are_unrelated(a: Mapping[str, Array], b: Mapping[str, Array]) -> bool:
    """Whether most of B's matrices are no copy of A's values in any order, nor near one of A's matrices."""
    matrices = [array for array in b.values() if array.ndim > 1 and array.size > 2 and array.min() != array.max()]
    if not a or not matrices:
        return False
    pool = pooled(a)
    related = [is_among(matrix, pool).mean() > 0.5 or _is_near_one(matrix, a) for matrix in matrices]
    return 2 * sum(related) < len(related)


def _is_near_one(matrix: Array, others: Mapping[str, Array]) -> bool:
    """As after rounding or further training. Sorted values show that too where the gates have been reordered."""
    for other in others.values():
        if other.size == matrix.size and same_values(matrix, other, precision_between(matrix, other)):
            return True
        for view in transpositions(other, matrix):
            if abs(correlation(view, matrix)) > RELATED_WEIGHTS:
                return True
    return False
