"""Which layer of B stands for which layer of A: by kind, sizes and order of use, and never by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .flattening import aligned
from .kinds import TRANSPOSED, loose
from .mapping import LayerPair, WeightMapping
from .record import DENSE, EMBEDDING, LOOSE, NORMALISATION, WeightedLayer

# From a layer of A and one of B to B's, as it lies over A's; or None if they do not fit.
Rule = Callable[[WeightedLayer, WeightedLayer], WeightedLayer | None]


def pair_layers(a: Sequence[WeightedLayer], b: Sequence[WeightedLayer]) -> WeightMapping:
    """Both lists are in order of use. See `WeightMapping.complete` for whether that paired all that matters."""
    left_a, left_b = list(a), list(b)
    pairs = _take(left_a, left_b, _alike)
    pairs += _take(left_a, left_b, _transposed)
    pairs += _take_written_out(left_a, left_b)
    pairs += [LayerPair(pair.b, pair.a) for pair in _take_written_out(left_b, left_a)]
    place = {name: index for index, layer in enumerate(a) for name in layer.tensors}
    pairs.sort(key=lambda pair: place[next(iter(pair.a.tensors))])
    return WeightMapping(tuple(a), tuple(b), tuple(pairs), tuple(left_a), tuple(left_b))


def _take(left_a: list[WeightedLayer], left_b: list[WeightedLayer], rule: Rule) -> list[LayerPair]:
    """Pair each of `left_a` with the first of `left_b` that fits, and remove both from their lists."""
    pairs = []
    for one in list(left_a):
        for other in left_b:
            if fitted := rule(one, other):
                pairs.append(LayerPair(one, fitted))
                left_a.remove(one)
                left_b.remove(other)
                break
    return pairs


def _alike(a: WeightedLayer, b: WeightedLayer) -> WeightedLayer | None:
    if (a.kind, a.cell, a.sizes) == (b.kind, b.cell, b.sizes):
        return aligned(a, b)
    return None


def _transposed(a: WeightedLayer, b: WeightedLayer) -> WeightedLayer | None:
    """A loose matrix may be stored either way round."""
    if b.kind != LOOSE:
        return None
    (piece,) = b.roles["kernel"].pieces
    if len(piece.shape) != 2:
        return None
    axes = None if piece.axes else TRANSPOSED
    return _alike(a, loose(replace(piece, axes=axes), b.used))


def _take_written_out(layers: list[WeightedLayer], others: list[WeightedLayer]) -> list[LayerPair]:
    """Pair each of `layers` that the other model writes out by hand, with a loose parameter for each tensor."""
    pairs = []
    for layer in list(layers):
        if layer.kind not in (DENSE, EMBEDDING, NORMALISATION):
            continue
        parts = [loose(role.pieces[0], layer.used) for role in layer.roles.values()]
        remaining = list(others)
        found = _take(parts, remaining, _alike) + _take(parts, remaining, _transposed)
        if not parts:
            pairs += found
            layers.remove(layer)
            others[:] = remaining
    return pairs
