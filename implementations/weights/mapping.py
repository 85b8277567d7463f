"""A's weights, gradients and updates in B's names and layout."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from .kinds import NEUTRAL
from .record import Piece, Role, WeightedLayer, tensors_of

Named = Mapping[str, Array]


@dataclass(frozen=True)
class LayerPair:
    a: WeightedLayer
    b: WeightedLayer


@dataclass(frozen=True)
class WeightMapping:
    """Each method that converts takes arrays by tensor name, and returns float64 arrays by B's tensor names.

    A tensor of B is left out of the result if it is unpaired, or if an array that it needs was not given.
    """

    a: tuple[WeightedLayer, ...]  # all of A's, in order of use
    b: tuple[WeightedLayer, ...]
    pairs: tuple[LayerPair, ...]
    unpaired_a: tuple[WeightedLayer, ...]
    unpaired_b: tuple[WeightedLayer, ...]

    @property
    def complete(self) -> bool:
        """Whether every layer that is used and can be trained has a counterpart."""
        return not any(layer.used and layer.trainable for layer in self.unpaired_a + self.unpaired_b)

    def reversed(self) -> "WeightMapping":
        """From B to A."""
        pairs = tuple(LayerPair(pair.b, pair.a) for pair in self.pairs)
        return WeightMapping(self.b, self.a, pairs, self.unpaired_b, self.unpaired_a)

    def weights(self, of_a: Named) -> dict[str, Array]:
        """The values with which B computes what A does. A bias or a scale that only B has does nothing."""
        result = _Result()
        for name, source, target in self._roles():
            if source is None:
                result.share(target, [np.array(NEUTRAL.get(name, 0.0))], -target.offset)
            else:
                result.share(target, _read(source, of_a), source.offset - target.offset)
        return result.finished()

    def gradients(self, of_a: Named) -> dict[str, Array]:
        """The gradients that B has if it is right. Two biases that are added each have the gradient of their sum."""
        result = _Result()
        for _, source, target in self._roles():
            values = _read(source, of_a)
            known = [value for value in values if value is not None]
            if not len(values) == len(known) == len(target.pieces):
                values = [next(iter(known), None)] * len(target.pieces)
            for piece, value in zip(target.pieces, values):
                result.write(piece, value)
        return result.finished()

    def updates(self, of_a: Named) -> dict[str, Array]:
        """A change of A's weights as one of B's, to be compared with `folded` of B's own change.

        What is not given did not change. Two biases that are added are given as their sum, and a zero.
        """
        return _summed([(source, target) for _, source, target in self._roles()], of_a)

    def folded(self, of_b: Named) -> dict[str, Array]:
        """B's own values or changes, with two biases that are added as their sum, and a zero."""
        return _summed([(target, target) for _, _, target in self._roles()], of_b)

    def sources(self) -> dict[str, tuple[str, ...]]:
        """For each paired tensor of B, the tensors of A that play its part. Empty if A's layer has no such part."""
        found: dict[str, dict[str, None]] = {}
        for _, source, target in self._roles():
            for index, piece in enumerate(target.pieces):
                pieces = source.pieces if source else ()
                if len(pieces) == len(target.pieces):
                    pieces = (pieces[index],)
                found.setdefault(piece.tensor.name, {}).update({one.tensor.name: None for one in pieces})
        return {name: tuple(names) for name, names in found.items()}

    def only_in_b(self) -> tuple[str, ...]:
        """B's tensors that nothing in A stands for."""
        sources = self.sources()
        return tuple(name for name in tensors_of(self.b) if not sources.get(name))

    def only_in_a(self) -> tuple[str, ...]:
        return self.reversed().only_in_b()

    def shared_in_b(self) -> list[str]:
        """B's tensors that play two parts, and so cannot be given the values of both."""
        pieces = [piece for _, _, target in self._roles() for piece in target.pieces if not piece.index]
        counts = Counter(piece.tensor.name for piece in pieces)
        return [name for name, count in counts.items() if count > 1]

    def doubled_biases(self) -> list[tuple[str, ...]]:
        """The groups of B's tensors that are added where A has one trainable bias. Frozen ones are left out."""
        found = []
        for _, source, target in self._roles():
            if source and len(_trainable(source)) == 1 and len(_trainable(target)) > 1:
                found.append(tuple(dict.fromkeys(piece.tensor.name for piece in _trainable(target))))
        return list(dict.fromkeys(found))

    def _roles(self) -> Iterator[tuple[str, Role | None, Role]]:
        """Each role of B's paired layers: its name, A's if A has it, and B's."""
        for pair in self.pairs:
            for name, target in pair.b.roles.items():
                yield name, pair.a.roles.get(name), target


def _trainable(role: Role) -> list[Piece]:
    return [piece for piece in role.pieces if piece.tensor.trainable]


def _read(role: Role | None, arrays: Named) -> list[Array | None]:
    values: list[Array | None] = []
    for piece in role.pieces if role else ():
        if piece.tensor.name in arrays:
            values.append(piece.sign * piece.view(np.asarray(arrays[piece.tensor.name], np.float64)))
        else:
            values.append(None)
    return values


def _summed(roles: list[tuple[Role | None, Role]], arrays: Named) -> dict[str, Array]:
    result = _Result()
    for source, target in roles:
        known = [value for value in _read(source, arrays) if value is not None]
        result.share(target, [np.sum(known, axis=0) if known else np.zeros(())])
    return result.finished()


class _Result:
    """B's tensors, as they are filled piece by piece."""

    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}
        self._unknown: set[str] = set()

    def write(self, piece: Piece, value: Array | None) -> None:
        name = piece.tensor.name
        if value is None:
            self._unknown.add(name)
            return
        if name not in self._arrays:
            self._arrays[name] = np.zeros(piece.tensor.shape)
        view = piece.view(self._arrays[name])
        view[...] = piece.sign * (value.reshape(view.shape) if value.ndim else value)

    def share(self, role: Role, terms: list[Array | None], offset: float = 0.0) -> None:
        """Write terms that add up to a role's value: one to each piece, or else their sum to one that is trained."""
        known = [term for term in terms if term is not None]
        if len(known) < len(terms):
            for piece in role.pieces:
                self.write(piece, None)
            return
        first = role.pieces.index((_trainable(role) or role.pieces)[0])
        if len(known) != len(role.pieces):
            total = np.sum(known, axis=0)
            known = [np.zeros(())] * len(role.pieces)
            known[first] = total
        known[first] = known[first] + offset
        for piece, term in zip(role.pieces, known):
            self.write(piece, term)

    def finished(self) -> dict[str, Array]:
        return {name: array for name, array in self._arrays.items() if name not in self._unknown}
