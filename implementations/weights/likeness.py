"""Whether two arrays hold one tensor, as two frameworks would each store it."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ...cases.dtypes import SMALLEST_NORMAL, UNIT_ROUNDOFF, Array

_SAMPLES = 4096
_FEWEST = 8  # distinct values; fewer are found in a larger tensor by chance
_RELATED = 0.9  # a correlation
_ROUNDINGS = 4  # of float32, which an exporter's own arithmetic may add


def sizes(array: Array) -> tuple[int, ...]:
    """Its shape, without regard to the order of its axes or to those of size 1."""
    return tuple(sorted(size for size in array.shape if size != 1))


def transpositions(array: Array, like: Array) -> Iterator[Array]:
    """Each order of the array's axes that gives it the shape of `like`. Both lose their axes of size 1."""
    array, wanted = array.squeeze(), like.squeeze().shape
    if array.ndim != len(wanted):
        return
    for axes in itertools.permutations(range(array.ndim)):
        if array.transpose(axes).shape == wanted:
            yield array.transpose(axes)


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
    unit = max(2 * UNIT_ROUNDOFF[precision], _ROUNDINGS * UNIT_ROUNDOFF["float32"])
    least = unit * SMALLEST_NORMAL["float32" if precision == "float32" else "float16"]
    first = (slice(8),) * a.ndim
    return all(np.allclose(a[part], b[part], rtol=unit, atol=least, equal_nan=True) for part in (first, ...))


def same_tensor(a: Array, b: Array, precision: str) -> bool:
    """Up to a transposition; a new shape, as for attention's heads; or the order in which channels are flattened."""
    if any(close(view, b.squeeze(), precision) for view in transpositions(a, b)):
        return True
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
    if part.size >= whole.size or len(sample) < _FEWEST or grid_of(part) != "float32":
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
        step = 1 + matrix.size // _SAMPLES
        for view in transpositions(other, matrix):
            with np.errstate(all="ignore"):
                if abs(np.corrcoef(view.flat[::step], matrix.flat[::step])[0, 1]) > _RELATED:
                    return True
    return False
