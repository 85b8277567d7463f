"""Tensors that an exporter computes from a model's own: above all, a batch norm that it folds into its neighbour.

Nothing is taken on trust. A tensor counts as folded only if the model's tensors give its values.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import UNIT_ROUNDOFF, Array
from .likeness import grid_of, sizes, transpositions

_EPSILONS = (1e-12, 1e-2)  # the least and the largest
_NEIGHBOURS = 3  # every format lists the four tensors of a norm together
_ROUNDINGS = 8
# What a model may do to a parameter before any input meets it.
_FUNCTIONS: tuple[Callable[[Array], Array], ...] = (
    np.exp,
    np.tanh,
    np.sqrt,
    np.reciprocal,
    lambda x: -np.exp(x),
    lambda x: 1 / np.sqrt(x),
    lambda x: 1 / (1 + np.exp(-x)),
    lambda x: np.logaddexp(x, 0),
)


@dataclass(frozen=True)
class Fold:
    sources: tuple[str, ...]  # the model's tensors
    result: str  # the export's


@dataclass(frozen=True)
class _Scale:
    """A factor for each channel, and the model's tensors that give it."""

    values: Array
    sources: tuple[str, ...]
    variance: str = ""


def folds(
    model: Mapping[str, Array], spare: Sequence[str], export: Mapping[str, Array], unmatched: Sequence[str]
) -> list[Fold]:
    """How the `unmatched` tensors of the export follow from the model's. Those that do not are left out.

    `spare` names the model's tensors that the export does not hold. Only such a one can be a gain that was folded.
    """
    if not model:
        return []
    vectors = {name: array.ravel().astype(np.float64) for name, array in model.items() if len(sizes(array)) <= 1}
    gains = {name: vectors[name] for name in spare if name in vectors}
    found = []
    with np.errstate(all="ignore"):
        for name in unmatched:
            target = export[name]
            unit = _ROUNDINGS * _roundoff(target, model)
            found += _functions_of(model, name, target, unit)
            for sources, scale, matrix in _scalings(model, vectors, gains, target, unit):
                found.append(Fold((*sources, *scale.sources), name))
                for other in unmatched:
                    found += _shifts(vectors, scale, matrix, other, export[other], unit)
    return found


def _roundoff(target: Array, model: Mapping[str, Array]) -> float:
    """Folding takes several operations in float32; storing the result in a half type takes one."""
    grids = {grid_of(target), grid_of(max(model.values(), key=np.size))}
    return max(4 * UNIT_ROUNDOFF["float32"], max(UNIT_ROUNDOFF[grid] for grid in grids) / 4)


def _near(found: Array, wanted: Array, unit: float) -> bool:
    return bool(np.abs(found - wanted).max() <= unit * np.abs(wanted).max())


def _functions_of(model: Mapping[str, Array], name: str, target: Array, unit: float) -> list[Fold]:
    """In full precision only, since tanh hardly changes a small value. A constant proves nothing."""
    if unit > 1e-5 or target.min() == target.max():
        return []
    first = (slice(8),) * target.squeeze().ndim
    for source, array in model.items():
        for view, function in itertools.product(transpositions(array, target), _FUNCTIONS):
            if all(_near(function(view[part]), target.squeeze()[part], unit) for part in (first, ...)):
                return [Fold((source,), name)]
    return []


def _scalings(
    model: Mapping[str, Array], vectors: Mapping[str, Array], gains: Mapping[str, Array], target: Array, unit: float
) -> Iterator[tuple[tuple[str, ...], _Scale, Array | None]]:
    """The ways in which `target` is a norm's scale, or a kernel times one.

    Each has the kernel's name, the scale, and the kernel as [channels, others] if it is a matrix.
    """
    if len(sizes(target)) <= 1:
        for scale in _norm_scales(vectors, target.ravel().astype(np.float64), unit):
            yield (), scale, None
    for source, array in model.items():
        for view in transpositions(array, target):
            for axis in range(view.ndim if view.ndim > 1 else 0):
                rows, wanted = (_by_channel(one, axis) for one in (view, target.squeeze()))
                if _factors(rows[:4, :64], wanted[:4, :64], unit) is None:
                    continue
                if (factors := _factors(rows, wanted, unit)) is None:
                    continue
                scales = [*_norm_scales(vectors, factors, unit), *_weight_norms(vectors, rows, factors, unit)]
                scales += _plain_gains(gains, factors, unit)
                yield from (((source,), scale, rows) for scale in scales)


def _by_channel(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


def _factors(rows: Array, wanted: Array, unit: float) -> Array | None:
    """One for each row, if some give `wanted`."""
    rows = rows.astype(np.float64)
    factors: Array = (rows * wanted).sum(1) / np.maximum((rows * rows).sum(1), 1e-300)
    return factors if _near(rows * factors[:, None], wanted, unit) else None


def _around(vectors: Mapping[str, Array], name: str) -> list[str]:
    names = [other for other in vectors if vectors[other].size == vectors[name].size]
    place = names.index(name)
    return [other for other in names[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1] if other != name]


def _norm_scales(vectors: Mapping[str, Array], factors: Array, unit: float) -> Iterator[_Scale]:
    """factors = gain / √(variance + ε), where ε is fitted and the gain may be absent."""
    for name, variance in vectors.items():
        if variance.size != factors.size or variance.min() < 0 or np.count_nonzero(factors) < 2:
            continue
        gains: dict[tuple[str, ...], Array] = {(other,): vectors[other] for other in _around(vectors, name)}
        gains[()] = np.ones(1)
        for sources, gain in gains.items():
            epsilon = np.clip(np.median(((gain / factors) ** 2 - variance)[factors != 0]), *_EPSILONS)
            if variance.min() == variance.max():
                # Beside an untrained norm, some ε would explain any factor near 1.
                epsilon = 10 ** np.round(np.log10(epsilon))
            scale = gain / np.sqrt(variance + epsilon)
            if _near(scale, factors, unit):
                yield _Scale(scale, (name, *sources), name)


def _weight_norms(vectors: Mapping[str, Array], rows: Array, factors: Array, unit: float) -> Iterator[_Scale]:
    """factors = gain / the length of each row."""
    lengths = np.linalg.norm(rows.astype(np.float64), axis=1)
    for name, gain in vectors.items():
        if gain.size == factors.size and _near(gain / lengths, factors, unit):
            yield _Scale(factors, (name,))


def _plain_gains(gains: Mapping[str, Array], factors: Array, unit: float) -> Iterator[_Scale]:
    """factors = gain, or 1 / gain, where the gain is one number or has one for each channel."""
    for name, gain in gains.items():
        if gain.size in (1, factors.size) and (_near(gain, factors, unit) or _near(1 / gain, factors, unit)):
            yield _Scale(factors, (name,))


def _shifts(
    vectors: Mapping[str, Array], scale: _Scale, kernel: Array | None, name: str, target: Array, unit: float
) -> list[Fold]:
    """`target` as a folded bias: (bias − mean)·scale + shift. A norm before the kernel is multiplied by that."""
    if not scale.variance or len(sizes(target)) > 1:
        return []
    wanted, none = target.ravel(), np.zeros(1)
    around = {other: vectors[other] for other in _around(vectors, scale.variance) if other not in scale.sources}
    biases = {other: vector for other, vector in vectors.items() if vector.size == wanted.size}
    for (mean, means), (shift, shifts) in itertools.product(around.items(), [*around.items(), ("", none)]):
        if mean == shift:
            continue
        offset = shifts - means * scale.values
        for bias, values in [*biases.items(), ("", none)]:
            candidates = []
            if wanted.size == offset.size:
                candidates.append(values * scale.values + offset)
            if kernel is not None and wanted.size == kernel.shape[1]:
                candidates.append(values + offset @ kernel)
            if any(_near(candidate, wanted, 4 * unit) for candidate in candidates):
                return [Fold(tuple(filter(None, (bias, mean, shift))), name)]
    return []
