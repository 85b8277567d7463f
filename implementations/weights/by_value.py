"""Two models' tensors, matched by their values. Neither model has to run.

Equal values are ticked off first, and then those that a fold explains. What is left is paired where something speaks
for a pair, and each such pair is a mismatch.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cases.dtypes import Array
from .blocks import Unmatched, nearest_blocks, sample_of, view_of
from .folding import folds
from .likeness import (
    are_alike,
    axis_orders,
    close,
    correlation,
    exceeds_rounding,
    is_part,
    is_reshaped,
    precision_between,
    same_values,
    sizes,
)
from .pairing import pair_layers
from .record import LOOSE, Piece, Role, Stored, WeightedLayer

Named = Mapping[str, Array]
Layers = Sequence[WeightedLayer]


@dataclass(frozen=True)
class Match:
    a: str
    b: str
    precision: str = "float32"  # float16 or bfloat16, if they are the same only up to its rounding


@dataclass(frozen=True, eq=False)
class Mismatch:
    """A tensor of B that stands for one of A, or for blocks of several, and holds other values."""

    a: str
    b: str
    mended: Array  # B's tensor, with A's values in it
    gap: float  # the largest
    correlation: float  # 0 if either is constant
    rearranged: bool  # they hold the same values, in an order that no transposition gives
    beyond_rounding: bool  # no storage in a half type or in int8 explains the gap
    guessed: bool = False  # nothing but their shapes speaks for the pair


@dataclass(frozen=True)
class ValueComparison:
    same: tuple[Match, ...]  # a tensor that was split, or folded from several, has a match with each
    different: tuple[Mismatch, ...]
    only_a: tuple[str, ...]  # without a counterpart in value or in shape
    only_b: tuple[str, ...]


def compare_by_value(a: Named, b: Named, layers: tuple[Layers, Layers] | None = None) -> ValueComparison:
    """Match the floating-point tensors of two models. Transposes, half types and folded norms count as the same.

    `layers` has what is known of each model's layers, which may be nothing. Give it for models that have run: their
    tensors are also matched block by block, in any order of the blocks. Without it, leave out the tensors of recurrent
    layers, since between frameworks their gates are reordered and their biases added.
    """
    layers_a, layers_b = layers or ((), ())
    matching = _Matching(Unmatched(_floats(a), layers_a), Unmatched(_floats(b), layers_b))
    if _shapes(matching.a.arrays) == _shapes(matching.b.arrays):
        # Each tensor has its place, so two that were exchanged differ.
        matching.tick_off_equal(matching.namesakes())
        matching.tick_off_equal(matching.summed_biases())
        matching.note_mismatches(matching.namesakes())
        return matching.result()

    matching.match_whole(_transposed)
    if layers:
        matching.tick_off_equal(matching.summed_biases())
        matching.tick_off_equal(matching.equal_blocks())
    matching.match_whole(_reshaped)
    matching.match_copies()
    matching.match_computed()
    if layers:
        matching.note_mismatches(matching.alike_blocks())
        matching.note_mismatches(matching.namesakes())
        matching.note_mismatches(matching.in_the_same_place())
    matching.guess_by_shape()
    return matching.result()


def _floats(named: Named) -> dict[str, Array]:
    """In float32 at least, which NumPy computes with."""
    floats = {}
    for name, array in named.items():
        if array.size and "float" in array.dtype.name:
            floats[name] = array if array.itemsize >= 4 else array.astype(np.float32)
    return floats


def _shapes(named: Named) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in named.items()}


def _transposed(a: Array, b: Array) -> bool:
    """No transposition moves the first value, which rules out most pairs at once."""
    if abs(a.item(0) - b.item(0)) > abs(a.item(0)) / 64 + 1e-4:
        return False
    a, b = a.squeeze(), b.squeeze()
    precision = precision_between(a, b)
    return any(close(a.transpose(order), b, precision) for order in axis_orders(a.shape, b.shape))


def _reshaped(a: Array, b: Array) -> bool:
    return is_reshaped(a, b, precision_between(a, b))


def _names(block: Role) -> list[str]:
    return [piece.tensor.name for piece in block.pieces]


class _Matching:
    """Two models' tensors, while their values are ticked off against each other."""

    def __init__(self, a: Unmatched, b: Unmatched) -> None:
        self.a, self.b = a, b
        self._same: list[Match] = []
        self._copies: list[Match] = []
        self._different: dict[str, Mismatch] = {}  # by B's name
        # Tensors whose only match is with one that had a match already.
        self._second_a: list[str] = []
        self._second_b: list[str] = []

    def result(self) -> ValueComparison:
        different = tuple(self._different.values())
        blamed_a = {mismatch.a for mismatch in different}
        copies = [match for match in self._copies if match.a not in blamed_a and match.b not in self._different]
        same = tuple(dict.fromkeys(self._same + copies))
        return ValueComparison(same, different, tuple(self.a.names()), tuple(self.b.names()))

    # Equal values

    def match_whole(self, are_same: Callable[[Array, Array], bool]) -> None:
        """One to one. Those that have a namesake choose first, so that what is left over is what differs."""
        left_in_b = self.b.names()
        for name_a in sorted(self.a.names(), key=lambda name: name not in self.b.arrays):
            for name_b in sorted(left_in_b, key=lambda name: name != name_a):
                a, b = self.a.arrays[name_a], self.b.arrays[name_b]
                if a.size == b.size and are_same(a, b):
                    self._same.append(self._matched(name_a, name_b))
                    left_in_b.remove(name_b)
                    break

    def match_copies(self) -> None:
        """Tensors that one side holds twice and the other once: tied ones, or equal ones that an export has merged."""
        left_in_a, left_in_b = self.a.names(), self.b.names()
        for name_a in left_in_a:
            if name_b := _first_copy(self.a.arrays[name_a], self.b.arrays):
                self._copies.append(self._matched(name_a, name_b))
                self._second_a.append(name_a)
        for name_b in left_in_b:
            if name_a := _first_copy(self.b.arrays[name_b], self.a.arrays):
                self._copies.append(self._matched(name_a, name_b))
                self._second_b.append(name_b)

    def _matched(self, name_a: str, name_b: str) -> Match:
        self.a.tick_off(self.a.whole(name_a))
        self.b.tick_off(self.b.whole(name_b))
        return Match(name_a, name_b, _rounding_between(self.a.arrays[name_a], self.b.arrays[name_b]))

    def match_computed(self) -> None:
        """Tensors that are parts of the other side's, or were folded from them."""
        a, b = self.a.arrays, self.b.arrays
        left_in_a, left_in_b = self.a.names(), self.b.names()
        matches = []
        for name_a in left_in_a:
            for name_b in left_in_b:
                if is_part(a[name_a], b[name_b]) or is_part(b[name_b], a[name_a]):
                    matches.append(Match(name_a, name_b))
        for fold in folds(a, left_in_a, b, left_in_b):
            matches += [Match(source, fold.result) for source in fold.sources]
        for fold in folds(b, left_in_b, a, left_in_a):
            matches += [Match(fold.result, source) for source in fold.sources]
        for match in matches:
            self.a.tick_off(self.a.whole(match.a))
            self.b.tick_off(self.b.whole(match.b))
        self._same += matches
        self._second_a = [name for name in self._second_a if all(name != match.a for match in matches)]
        self._second_b = [name for name in self._second_b if all(name != match.b for match in matches)]

    def tick_off_equal(self, pairs: Iterator[tuple[Role, Role]]) -> None:
        for block_a, block_b in pairs:
            if not (self.a.marks(block_a).any() or self.b.marks(block_b).any()):
                continue
            a, b = self.a.values(block_a), self.b.values(block_b)
            if close(a, b, precision_between(a, b)):
                self._tick_off(block_a, block_b)
                self._note_same(block_a, block_b, _rounding_between(a, b))

    def _tick_off(self, block_a: Role, block_b: Role) -> None:
        self.a.tick_off(block_a)
        self.b.tick_off(block_b)

    def _note_same(self, block_a: Role, block_b: Role, precision: str) -> None:
        for name_a in _names(block_a):
            self._same += [Match(name_a, name_b, precision) for name_b in _names(block_b)]

    # Pairs of blocks that may stand for each other

    def namesakes(self) -> Iterator[tuple[Role, Role]]:
        left_in_a, left_in_b = set(self.a.names()), set(self.b.names())
        for name, array in self.a.arrays.items():
            is_left = name in left_in_a or name in left_in_b
            if is_left and name in self.b.arrays and array.shape == self.b.arrays[name].shape:
                yield self.a.whole(name), self.b.whole(name)

    def summed_biases(self) -> Iterator[tuple[Role, Role]]:
        """Only the sum of a gate's two biases counts, however the two sides share it out."""
        for bias_a in self.a.gates():
            for bias_b in self.b.gates():
                is_sum = len(bias_a.pieces) > 1 or len(bias_b.pieces) > 1
                if is_sum and bias_a.pieces[0].shape == bias_b.pieces[0].shape:
                    yield bias_a, bias_b

    def equal_blocks(self) -> Iterator[tuple[Role, Role]]:
        """The largest come first, so that the blocks inside them need not be compared."""
        pairs = nearest_blocks(self.a, self.b, by_correlation=False)
        yield from sorted(pairs, key=lambda pair: -math.prod(pair[0].pieces[0].shape))

    def alike_blocks(self) -> Iterator[tuple[Role, Role]]:
        """Blocks whose values are too much alike for chance. The most alike come first, and then the largest."""
        ranked = []
        for block_a, block_b in nearest_blocks(self.a, self.b, by_correlation=True):
            a, b = self.a.values(block_a), self.b.values(block_b)
            if are_alike(sample_of(a), sample_of(b)):
                likeness = round(correlation(sample_of(a), sample_of(b)), 4)
                ranked.append(((likeness, len(block_a.pieces + block_b.pieces), a.size), block_a, block_b))
        for _, block_a, block_b in sorted(ranked, key=lambda entry: entry[0], reverse=True):
            if (self.a.marks(block_a) & self.b.marks(block_b)).any():
                yield block_a, block_b

    def in_the_same_place(self) -> Iterator[tuple[Role, Role]]:
        """Where the models have the same layers in the same order, each part of a layer has its counterpart."""
        mapping = pair_layers(self.a.layers, self.b.layers)
        if not mapping.complete:
            return
        for pair in mapping.pairs:
            if LOOSE in (pair.a.kind, pair.b.kind):
                continue
            for role, block_a in pair.a.roles.items():
                block_b = pair.b.roles.get(role)
                if block_b and self.a.holds(block_a) and self.b.holds(block_b):
                    yield block_a, block_b

    # Other values

    def note_mismatches(self, pairs: Iterator[tuple[Role, Role]]) -> None:
        """Compare each pair where it has values without a counterpart."""
        for block_a, block_b in pairs:
            b = self.b.values(block_b)
            a = self.a.values(block_a).reshape(b.shape)
            left = self.a.marks(block_a).reshape(b.shape) | self.b.marks(block_b)
            if not left.any():
                continue
            self._tick_off(block_a, block_b)
            a = np.where(left, a, b)
            if close(a, b, precision_between(a, b)):
                self._note_same(block_a, block_b, _rounding_between(a, b))
            else:
                self._note(self._mismatch(block_a, block_b, a))

    def guess_by_shape(self) -> None:
        """A copy is no fault in itself. But a bias that was left at zero is a copy too, of any other zeros."""
        self._guess(self.a.names(), self.b.names())
        self._guess(self.a.names(), self._second_b)
        self._guess(self._second_a, self.b.names())

    def _guess(self, names_a: list[str], names_b: list[str]) -> None:
        """Among tensors of one shape: a namesake first, then the most alike, then the next in order."""
        candidates = []
        for name_a in names_a:
            for name_b in names_b:
                a, b = self.a.arrays[name_a], self.b.arrays[name_b]
                # A number without axes may be any constant of a graph, so it needs a namesake.
                if sizes(a) == sizes(b) and (name_a == name_b or (a.ndim and b.ndim)):
                    order, likeness = _best_order(a.squeeze(), b.squeeze())
                    rank = name_a != name_b, not same_values(a, b, precision_between(a, b)), likeness < 0.9
                    candidates.append((rank, name_a, name_b, order))
        taken = set()
        for _, name_a, name_b, order in sorted(candidates, key=lambda candidate: candidate[0]):
            if name_a in taken or name_b in self._different:
                continue
            taken.add(name_a)
            block_a = Role((Piece(Stored(name_a, self.a.arrays[name_a].squeeze().shape), axes=order),))
            block_b = Role((Piece(Stored(name_b, self.b.arrays[name_b].squeeze().shape)),))
            self._tick_off(block_a, block_b)
            self._note(replace(self._mismatch(block_a, block_b, self.a.values(block_a)), guessed=True))

    def _mismatch(self, block_a: Role, block_b: Role, a: Array) -> Mismatch:
        """`a` has the values that B's block ought to have."""
        name_a, name_b = _names(block_a)[0], _names(block_b)[0]
        b = self.b.values(block_b)
        earlier = self._different.get(name_b)
        mended = earlier.mended if earlier else self.b.arrays[name_b].copy()
        piece = block_b.pieces[0]
        others = 0.0
        if block_b.pieces[1:] or block_b.offset:
            others = b - self.b.values(Role((piece,)))
        view_of(piece, {name_b: mended})[...] = piece.sign * (a - others)
        with np.errstate(all="ignore"):
            gap = float(np.abs(a - b).max())
        stored = self.a.arrays[name_a], self.b.arrays[name_b]
        rearranged = same_values(a, b, precision_between(a, b))
        return Mismatch(name_a, name_b, mended, gap, correlation(a, b), rearranged, exceeds_rounding(a, b, stored))

    def _note(self, mismatch: Mismatch) -> None:
        """A tensor that differs in several blocks is described by the worst of them."""
        earlier = self._different.get(mismatch.b, mismatch)
        self._different[mismatch.b] = max(earlier, mismatch, key=lambda worst: (worst.beyond_rounding, worst.gap))


def _first_copy(array: Array, others: Named) -> str:
    for name, other in others.items():
        if array.size == other.size and (_transposed(array, other) or _reshaped(array, other)):
            return name
    return ""


def _rounding_between(a: Array, b: Array) -> str:
    """The half type that tells two matching tensors apart; or float32, if none does."""
    precision = precision_between(a, b)
    if precision == "float32" or same_values(a, b, "float32"):
        return "float32"
    return precision


def _best_order(a: Array, b: Array) -> tuple[tuple[int, ...], float]:
    """The order of A's axes in which it is most like B, and the size of their correlation then."""
    likeness = {order: abs(correlation(a.transpose(order), b)) for order in axis_orders(a.shape, b.shape)}
    return max(likeness.items(), key=lambda entry: entry[1])
