"""A matrix product with a bias that remembers its uses, so that its gradient is one more product."""

import functools

import numpy as np

from ...cases.dtypes import Array
from .rounding import Exact

_LARGE = 200_000  # values
_NOISY_ROWS = 64


def _dot(a: Array, matrix: Array) -> Array:
    # One 2-D product: BLAS is much faster on that than on a stack of small ones.
    product: Array = a.reshape(-1, a.shape[-1]).astype(matrix.dtype, copy=False) @ matrix
    return product.reshape(*a.shape[:-1], -1).astype(np.float64, copy=False)


def _size(magnitudes: Array, total: Array, terms: int) -> Array:
    """Adding terms one by one also rounds each partial sum, and those may be as large as the total."""
    return magnitudes + terms**0.5 / 3 * np.abs(total)  # type: ignore[no-any-return]


class Linear:
    """`v @ matrix.T + bias` on [runs, …, columns].

    For a forward pass without noise, the matrix and the bias may have a leading axis of runs too.
    """

    def __init__(self, matrix: Array, bias: Array | None, rounding: Exact) -> None:
        # The time for a large matrix is mostly that of reading it from memory, once for each step.
        self._is_rough = rounding.is_rough and matrix.size > _LARGE
        self._matrix = matrix.astype(np.float32) if self._is_rough else matrix
        self._rounding = rounding
        self._bias = np.zeros(len(matrix)) if bias is None else bias
        self._uses: list[tuple[Array, Array]] = []

    @functools.cached_property
    def _sizes(self) -> list[Array]:
        """Factors of |matrix|. Roughly, it is one column times one row, with the right sum along each."""
        sizes = np.abs(self._matrix, dtype=np.float32 if self._matrix.size > _LARGE else np.float64)
        if not self._is_rough:
            return [sizes]
        column, row = _dot(np.ones((1, sizes.shape[1])), sizes.T).T, _dot(np.ones((1, len(sizes))), sizes)
        return [column / (column.sum() or 1.0), row]

    def __call__(self, v: Array) -> Array:
        if self._matrix.ndim == 3:
            each = v.reshape(len(v), -1, v.shape[-1]) @ self._matrix.swapaxes(1, 2) + self._bias[:, None]
            return np.asarray(each.reshape(*v.shape[:-1], -1))
        product = _dot(v, self._matrix.T)
        product += self._bias

        def size() -> Array:
            magnitudes = functools.reduce(_dot, (one.T for one in reversed(self._sizes)), np.abs(v[0]))
            return _size(magnitudes + np.abs(self._bias), product[0], v.shape[-1])

        return self._rounding.summed(product, size)

    def back(self, v: Array, d: Array) -> Array:
        """The gradient of the argument `v`, given the gradient `d` of the result."""
        self._uses.append((v, d))
        product = _dot(d, self._matrix)
        return self._rounding.summed(
            product, lambda: _size(functools.reduce(_dot, self._sizes, np.abs(d[0])), product[0], d.shape[-1])
        )

    def gradients(self) -> tuple[Array, Array]:
        """Of the matrix [runs, rows, columns] and the bias [runs, rows], over every use."""
        v, d = (np.concatenate(part, axis=1) if len(part) > 1 else part[0] for part in zip(*self._uses))
        v, d = v.reshape(len(v), -1, v.shape[-1]), d.reshape(len(d), -1, d.shape[-1])
        dtype = np.float32 if self._is_rough else np.float64
        d_matrix, d_bias = np.matmul(d.swapaxes(1, 2), v, dtype=dtype), d.sum(axis=1)
        self._rounding.stored(d)
        terms, summed = d.shape[1], self._rounding.summed
        sizes = np.abs(d[0]).sum(axis=0)
        # A matrix has one envelope, from its largest error. In a large one, that lies in the rows of the largest terms.
        rows = np.argsort(sizes)[-_NOISY_ROWS:] if d_matrix[0].size > _LARGE else slice(None)
        part = d_matrix[:, rows]
        d_matrix[:, rows] = summed(part, lambda: _size(np.abs(d[0][:, rows]).T @ np.abs(v[0]), part[0], terms))
        return d_matrix, summed(d_bias, lambda: _size(sizes, d_bias[0], terms))


class Diagonal:
    """A product with a vector, element by element, as a peephole is. Without a vector it adds nothing."""

    def __init__(self, vector: Array | None, rounding: Exact) -> None:
        self._vector, self._rounding = vector, rounding
        self.gradient: Array | float = 0.0  # of the vector [runs, H], over every use so far

    def added(self, a: Array, v: Array) -> Array:
        if self._vector is None:
            return a
        return self._rounding.relative(a + self._rounding.relative(self._vector * v))

    def back(self, v: Array, d: Array) -> Array | float:
        if self._vector is None:
            return 0.0
        terms = d * v
        summed = self._rounding.summed(terms.sum(axis=1), lambda: np.abs(terms[0]).sum(axis=0))
        self.gradient = self._rounding.relative(self.gradient + summed)
        return self._rounding.relative(d * self._vector)
