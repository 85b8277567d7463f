"""Which layer of one model is which layer of the other. Exports rename layers, so the weights decide."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from .....cases.dtypes import Array
from .....cases.thresholds import UNRELATED_LAYERS
from .....implementations.layers.layer import Layer, Model

_SAMPLES = 4096


def _shape(layer: Layer) -> tuple[object, ...]:
    return layer.cell[:3], layer.input_size, layer.hidden, layer.proj, layer.directions


def _fingerprint(layer: Layer) -> tuple[Array, Array]:
    """Some of its values in sorted order, which no rearranging changes, and some as they lie."""
    matrices = [matrix.ravel() for one in layer.weights for matrix in (one.w_ih, one.w_hh)]
    values = np.concatenate(matrices, dtype=np.float32)
    step = 1 + len(values) // _SAMPLES
    return np.sort(values)[::step].astype(np.float64), values[::step].astype(np.float64)


def _distance(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[bool, float]:
    size = np.linalg.norm(a[0]) + np.linalg.norm(b[0]) + 1e-300
    rearranged, as_they_lie = (float(np.linalg.norm(one - other) / size) for one, other in zip(a, b))
    same_values = rearranged < 1e-5
    # Unrelated layers are all as far apart, so that their order decides.
    return not same_values, as_they_lie if same_values else min(as_they_lie, UNRELATED_LAYERS)


def pair_up(a: Model, b: Model) -> list[tuple[Layer, Layer]]:
    """Layers of the same shape, the most alike first; the result is in the order of `a`."""
    prints = {layer: _fingerprint(layer) for layer in (*a.layers, *b.layers)}
    candidates = [(one, other) for one in a.layers for other in b.layers if _shape(one) == _shape(other)]
    partners: dict[Layer, Layer] = {}
    for one, other in sorted(candidates, key=lambda pair: _distance(prints[pair[0]], prints[pair[1]])):
        if one not in partners and other not in partners.values():
            partners[one] = other
    pairs = [(layer, partners[layer]) for layer in a.layers if layer in partners]
    return _uncrossed(pairs, b.layers)


def _uncrossed(pairs: list[tuple[Layer, Layer]], order: Sequence[Layer]) -> list[tuple[Layer, Layer]]:
    """Within a stack the order is part of the function: two layers that changed places are not each other."""
    for i, j in itertools.combinations(range(len(pairs)), 2):
        (a1, b1), (a2, b2) = pairs[i], pairs[j]
        if _stacked(a1, a2) and _stacked(b1, b2) and _shape(a1) == _shape(a2) and order.index(b1) > order.index(b2):
            pairs[i], pairs[j] = (a1, b2), (a2, b1)
    return pairs


def crossed(pairs: Sequence[tuple[Layer, Layer]], order: Sequence[Layer]) -> Iterator[tuple[Layer, Layer]]:
    """Layers of the first side whose partners have changed places in `order`, as far as the two models tell."""
    for (a1, b1), (a2, b2) in itertools.combinations(pairs, 2):
        if _shape(a1) == _shape(a2) and order.index(b1) > order.index(b2):
            chained = _stacked(a1, a2) or _stacked(b1, b2) or (_may_feed(a1, a2) and _may_feed(b2, b1))
            if chained or (a1.name, a2.name) == (b2.name, b1.name):
                yield a1, a2


def _stacked(one: Layer, other: Layer) -> bool:
    return bool(one.stack) and one.stack == other.stack


def _may_feed(lower: Layer, upper: Layer) -> bool:
    """Where a format sorts its layers by name, only numbers in the names give an order."""
    numbered = re.sub(r"_?\d", "", lower.name) == re.sub(r"_?\d", "", upper.name)
    return (numbered or lower.ordered) and lower.output_size == upper.input_size
