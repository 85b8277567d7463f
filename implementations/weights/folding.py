"""Tensors that an exporter computes from a model's own: above all, a batch norm that it folds into its neighbour.

Nothing is taken on trust. A tensor counts as folded only if the model's tensors give its values.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import UNIT_ROUNDOFF, Array
from ...cases.thresholds import FOLDING_ROUNDINGS, NORM_EPSILONS
from ..layers.coarse import narrowest_type
from .likeness import sizes, transpositions

_NEIGHBOURS = 3  # a norm has four tensors, which a file lists together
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
    if not model or not unmatched:
        return []
    targets = {name: export[name] for name in unmatched}
    biases = _vectors_by_size(targets)
    found = []
    with np.errstate(all="ignore"):
        sources = _Sources(model, spare)
        for name, target in targets.items():
            unit = sources.roundoff(target)
            found += sources.functions(name, target, unit)
            for kernel_name, scale, kernel in sources.scalings(target, unit):
                found.append(Fold((*kernel_name, *scale.sources), name))
                found += sources.shifts(scale, kernel, biases, unit)
    return found


def _vectors_by_size(tensors: Mapping[str, Array]) -> dict[int, dict[str, Array]]:
    """Those with at most one long axis, in float64."""
    found: dict[int, dict[str, Array]] = {}
    for name, array in tensors.items():
        if len(sizes(array)) <= 1:
            found.setdefault(array.size, {})[name] = array.ravel().astype(np.float64)
    return found


def _near(found: Array, wanted: Array, unit: float) -> bool:
    return bool(np.abs(found - wanted).max() <= unit * np.abs(wanted).max())


class _Sources:
    """A model's tensors, from which an export's may have been computed.

    A deep model offers millions of combinations. So each search first tries one or two values of every combination,
    and computes in full only those that pass.
    """

    def __init__(self, model: Mapping[str, Array], spare: Sequence[str]) -> None:
        self._model = model
        self._spare = set(spare)
        self._vectors = _vectors_by_size(model)
        self._type = narrowest_type(max(model.values(), key=np.size))
        self._by_shape: dict[tuple[int, ...], list[str]] = {}
        for name, array in model.items():
            self._by_shape.setdefault(sizes(array), []).append(name)
        self._norms = {size: list(_possible_norms(vectors)) for size, vectors in self._vectors.items()}

    def roundoff(self, target: Array) -> float:
        """Folding takes several operations in float32; storing the result in a half type takes one."""
        stored = max(UNIT_ROUNDOFF[narrowest_type(target)], UNIT_ROUNDOFF[self._type])
        return FOLDING_ROUNDINGS * max(4 * UNIT_ROUNDOFF["float32"], stored / 4)

    def functions(self, name: str, target: Array, unit: float) -> list[Fold]:
        """In full precision only, since tanh hardly changes a small value. A constant proves nothing."""
        if unit > 1e-5 or target.min() == target.max():
            return []
        sources = self._by_shape.get(sizes(target), [])
        first_values = np.array([self._model[source].item(0) for source in sources])
        tolerance = 2 * unit * np.abs(target).max()
        for function in _FUNCTIONS:
            for place in np.flatnonzero(np.abs(function(first_values) - target.item(0)) <= tolerance):
                for view in transpositions(self._model[sources[place]], target):
                    if _near(function(view), target.squeeze(), unit):
                        return [Fold((sources[place],), name)]
        return []

    def scalings(self, target: Array, unit: float) -> Iterator[tuple[tuple[str, ...], _Scale, Array | None]]:
        """The ways in which `target` is a norm's scale, or a kernel times one.

        Each has the kernel's name, the scale, and the kernel as [channels, others] if it is a matrix.
        """
        if len(sizes(target)) <= 1:
            for scale in self._norm_scales(target.ravel().astype(np.float64), unit):
                yield (), scale, None
            return
        target = target.squeeze()
        tolerance = 2 * unit * float(np.abs(target).max())
        for source in self._by_shape.get(sizes(target), []):
            for view, axis in itertools.product(transpositions(self._model[source], target), range(target.ndim)):
                if not _starts_in_proportion(view, target, axis, tolerance):
                    continue
                rows = _by_channel(view, axis)
                if (factors := _factors(rows, _by_channel(target, axis), unit)) is None:
                    continue
                for scale in list(self._norm_scales(factors, unit)) or self._gains(rows, factors, unit):
                    yield (source,), scale, rows

    def _norm_scales(self, factors: Array, unit: float) -> Iterator[_Scale]:
        """factors = gain / √(variance + ε), where ε is fitted and the gain may be absent."""
        if np.count_nonzero(factors) < 2:
            return
        place = int(np.abs(factors).argmax())
        largest = abs(factors.item(place))
        for names, variance, gain in self._norms.get(factors.size, []):
            most, least = (abs(gain.item(place)) / math.sqrt(variance.item(place) + e) for e in NORM_EPSILONS)
            if not least * (1 - 2 * unit) <= largest <= most * (1 + 2 * unit):
                continue
            epsilon = np.clip(np.median(((gain / factors) ** 2 - variance)[factors != 0]), *NORM_EPSILONS)
            if variance.min() == variance.max():
                # Beside an untrained norm, some ε would explain any factor near 1.
                epsilon = 10 ** np.round(np.log10(epsilon))
            scale = gain / np.sqrt(variance + epsilon)
            if _near(scale, factors, unit):
                yield _Scale(scale, names, variance=names[0])

    def _gains(self, rows: Array, factors: Array, unit: float) -> Iterator[_Scale]:
        """factors = gain / the length of each row, as under weight norm; or a spare gain, or its reciprocal."""
        lengths = np.linalg.norm(rows.astype(np.float64), axis=1)
        for name, gain in (self._vectors.get(factors.size, {}) | self._vectors.get(1, {})).items():
            candidates = [gain / lengths] if gain.size == factors.size else []
            if name in self._spare:
                candidates += [gain, 1 / gain]
            if any(_near(candidate, factors, unit) for candidate in candidates):
                yield _Scale(factors, (name,))

    def shifts(
        self, scale: _Scale, kernel: Array | None, targets: Mapping[int, Mapping[str, Array]], unit: float
    ) -> list[Fold]:
        """The targets that are a folded bias: (bias − mean)·scale + shift.

        A norm before the kernel is multiplied by the kernel, and added to the bias as it is.
        """
        if not scale.variance:
            return []
        vectors = self._vectors[scale.values.size]
        around = [name for name in _around(vectors, scale.variance) if name not in scale.sources]
        offsets = {}
        for mean in around:
            centred = -vectors[mean] * scale.values
            for shift in around:
                if shift != mean:
                    offsets[mean, shift] = centred + vectors[shift]
            offsets[mean, ""] = centred
        found = self._folded_biases(scale.values, offsets, targets, unit)
        if kernel is not None and kernel.shape[1] in targets:
            multiplied = {names: offset @ kernel for names, offset in offsets.items()}
            found += self._folded_biases(np.ones(kernel.shape[1]), multiplied, targets, unit)
        return found

    def _folded_biases(
        self,
        factors: Array,
        offsets: Mapping[tuple[str, str], Array],
        targets: Mapping[int, Mapping[str, Array]],
        unit: float,
    ) -> list[Fold]:
        """The targets that are bias·factors + offset, for one of the offsets and one of the model's biases, or none."""
        biases = self._vectors.get(factors.size, {}) | {"": np.zeros(factors.size)}
        combinations = list(itertools.product(offsets, biases))
        first_values = np.add.outer(
            [offset.item(0) for offset in offsets.values()], [bias.item(0) * factors[0] for bias in biases.values()]
        )
        found = []
        for name, target in targets.get(factors.size, {}).items():
            for place in np.flatnonzero(np.abs(first_values - target[0]) <= 4 * unit * np.abs(target).max()):
                names, bias = combinations[place]
                if _near(biases[bias] * factors + offsets[names], target, 4 * unit):
                    found.append(Fold(tuple(filter(None, (bias, *names))), name))
                    break
        return found


def _possible_norms(vectors: Mapping[str, Array]) -> Iterator[tuple[tuple[str, ...], Array, Array]]:
    """Among vectors of one size: the names, the variance and the gain of each norm that they might form."""
    for name, variance in vectors.items():
        if variance.min() >= 0:
            for gain in _around(vectors, name):
                yield (name, gain), variance, vectors[gain]
            yield (name,), variance, np.ones(variance.size)


def _around(vectors: Mapping[str, Array], name: str) -> list[str]:
    """The vectors that may belong to one norm with this one: those of its layer, or else its neighbours in the list."""
    layer = _layer_of(name)
    siblings = [other for other in vectors if other != name and layer and _layer_of(other) == layer]
    if 0 < len(siblings) <= _NEIGHBOURS:
        return siblings
    names = list(vectors)
    place = names.index(name)
    return [other for other in names[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1] if other != name]


def _layer_of(name: str) -> str:
    """Flax keeps a norm's statistics in a collection of their own."""
    return name.removeprefix("batch_stats.").replace("/", ".").rpartition(".")[0]


def _starts_in_proportion(kernel: Array, target: Array, axis: int, tolerance: float) -> bool:
    """Whether one factor takes the first two values of the kernel's first channel to the target's."""
    second = [0] * kernel.ndim
    second[axis - 1] = 1
    kernel_0, kernel_1 = kernel.item(0), kernel.item(*second)
    target_0, target_1 = target.item(0), target.item(*second)
    return bool(abs(kernel_0 * target_1 - kernel_1 * target_0) <= tolerance * (abs(kernel_0) + abs(kernel_1)))


def _by_channel(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


def _factors(rows: Array, wanted: Array, unit: float) -> Array | None:
    """One for each row, if some give `wanted`."""
    rows = rows.astype(np.float64)
    factors: Array = (rows * wanted).sum(1) / np.maximum((rows * rows).sum(1), 1e-300)
    return factors if _near(rows * factors[:, None], wanted, unit) else None
