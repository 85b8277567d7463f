"""The blocks of a model's tensors, and a search for them among another model's.

Frameworks reorder gates, stack directions, fuse projections and add biases up. A tensor of one then lies in the other
as several blocks. A block is a `Role`, just as in a layer that is paired by its order.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...cases.dtypes import Array
from .kinds import TRANSPOSED
from .likeness import axis_orders
from .record import RECURRENT, Piece, Role, Stored, WeightedLayer

_CUTS = (2, 3, 4, 6, 8)  # two directions, three or four gates, or both
_SMALLEST_BLOCK = 4  # values
_SAMPLES = 64  # values of a block, by which the nearest other block is found
_AT_ONCE = 1024  # blocks whose distances to all others are held in memory


class Unmatched:
    """A model's tensors, with a mark on each value that has no counterpart yet."""

    def __init__(self, arrays: Mapping[str, Array], layers: Sequence[WeightedLayer] = ()) -> None:
        self.arrays = arrays
        self.layers = layers
        self._marks = {name: np.ones(array.shape, bool) for name, array in arrays.items()}

    def names(self) -> list[str]:
        """The tensors in which some value has no counterpart yet."""
        return [name for name, marks in self._marks.items() if marks.any()]

    def whole(self, name: str) -> Role:
        return Role((Piece(Stored(name, self.arrays[name].shape)),))

    def holds(self, block: Role) -> bool:
        """A layer may name tensors that hold no floats, or that only hold its state."""
        return all(piece.tensor.name in self.arrays for piece in block.pieces)

    def values(self, block: Role) -> Array:
        """The sum of the block's pieces and its offset. For a plain block this is a view, which costs nothing."""
        terms = []
        for piece in block.pieces:
            values = view_of(piece, self.arrays)
            terms.append(values if piece.sign > 0 else -values)
        if block.offset:
            terms.append(np.asarray(block.offset, terms[0].dtype))
        return np.asarray(sum(terms[1:], terms[0]))

    def marks(self, block: Role) -> Array:
        """For each value of the block, whether it has no counterpart yet."""
        marks = view_of(block.pieces[0], self._marks)
        for piece in block.pieces[1:]:
            marks = marks | view_of(piece, self._marks)
        return marks

    def tick_off(self, block: Role) -> None:
        for piece in block.pieces:
            view_of(piece, self._marks)[...] = False

    def gates(self) -> list[Role]:
        """The kernels and the summed biases of each gate, in the recurrent layers that are known."""
        found = []
        for layer in self.layers:
            if layer.kind == RECURRENT:
                found += filter(self.holds, layer.roles.values())
        return found

    def blocks(self) -> list[Role]:
        """The known gates, and every cut into equal blocks, wherever some value has no counterpart yet."""
        found = [gate for gate in self.gates() if self.marks(gate).any()]
        for name in self.names():
            found += [Role((piece,)) for piece in _cuts(name, self.arrays[name].squeeze().shape)]
        return found


def view_of(piece: Piece, arrays: Mapping[str, Array]) -> Array:
    """A piece may see its tensor in another shape, as when two stacked directions are one long matrix."""
    return piece.view(arrays[piece.tensor.name].reshape(piece.tensor.shape))


def _cuts(name: str, shape: tuple[int, ...]) -> Iterator[Piece]:
    """The whole tensor, and its equal blocks. A tensor with more axes is cut as a matrix."""
    yield Piece(Stored(name, shape))
    size = math.prod(shape)
    shapes = [shape]
    if len(shape) > 2:
        shapes = [(shape[0], size // shape[0]), (size // shape[-1], shape[-1])]
        yield from (Piece(Stored(name, matrix)) for matrix in shapes)
    for seen_as in shapes:
        for axis, length in enumerate(seen_as):
            for count in _CUTS:
                if length % count or size < count * _SMALLEST_BLOCK:
                    continue
                step = length // count
                for start in range(0, length, step):
                    along = start if step == 1 else slice(start, start + step)
                    yield Piece(Stored(name, seen_as), (slice(None),) * axis + (along,))


def _turned(block: Role, shapes: Iterable[tuple[int, ...]]) -> Iterator[Role]:
    """The block in each order of its axes that gives it one of these shapes."""
    piece = block.pieces[0]
    shape = piece.shape
    for wanted in shapes:
        for order in axis_orders(shape, wanted):
            if order == tuple(range(len(shape))):
                yield block
            elif len(block.pieces) == 1 and piece.axes in (None, TRANSPOSED):
                axes = None if piece.axes else order
                yield replace(block, pieces=(replace(piece, axes=axes),))


def nearest_blocks(a: Unmatched, b: Unmatched, by_correlation: bool) -> list[tuple[Role, Role]]:
    """For each block of either model, the nearest block of the other, as far as a sample of its values tells.

    A's block is turned so that it has the shape of B's. Correlation also finds a block that was scaled or shifted.
    """
    blocks_b = defaultdict(list)
    for block in b.blocks():
        blocks_b[block.pieces[0].shape].append(block)
    shapes_by_size = defaultdict(list)
    for shape in blocks_b:
        shapes_by_size[math.prod(shape)].append(shape)
    blocks_a = defaultdict(list)
    for block in a.blocks():
        for turned in _turned(block, shapes_by_size[math.prod(block.pieces[0].shape)]):
            blocks_a[turned.pieces[0].shape].append(turned)

    pairs = []
    for shape in blocks_a:
        of_a, samples_a = _sampled(a, blocks_a[shape], by_correlation)
        of_b, samples_b = _sampled(b, blocks_b[shape], by_correlation)
        if of_a and of_b:
            places = set(enumerate(_nearest(samples_a, samples_b)))
            places |= {(i, j) for j, i in enumerate(_nearest(samples_b, samples_a))}
            pairs += [(of_a[i], of_b[j]) for i, j in sorted(places)]
    return pairs


def sample_of(values: Array) -> Array:
    """Some values in float64. They come from the same places in any block of this shape."""
    if values.size <= _SAMPLES:
        return values.ravel().astype(np.float64)
    # Multiples of the golden ratio spread evenly, and fall into step with no row's length.
    places = (np.arange(_SAMPLES) * 0.6180339887 % 1 * values.size).astype(int)
    return np.asarray(values.flat[places], np.float64)


def _sampled(side: Unmatched, blocks: list[Role], standardised: bool) -> tuple[list[Role], Array]:
    """The blocks whose values vary, with a sample of each. A constant block would fit many others."""
    samples = np.stack([sample_of(side.values(block)) for block in blocks])
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    varying = np.flatnonzero(np.ptp(samples, axis=1))
    samples = samples[varying]
    if standardised:
        samples -= samples.mean(axis=1, keepdims=True)
        samples /= np.linalg.norm(samples, axis=1, keepdims=True)
    return [blocks[place] for place in varying], samples


def _nearest(samples: Array, others: Array) -> list[int]:
    """For each sample, the place of the nearest other one."""
    places = []
    squares = (others * others).sum(axis=1)
    for start in range(0, len(samples), _AT_ONCE):
        distances = squares - 2 * samples[start : start + _AT_ONCE] @ others.T
        places += distances.argmin(axis=1).tolist()
    return places
