"""The parts of two models that are held against each other, such as the recurrent kernels of a pair of layers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....cases.dtypes import Array
from ....implementations.frameworks.tensorflow import variables
from ....implementations.training.record import Named
from ....implementations.training.trace import Met
from ....implementations.weights import kinds
from ....implementations.weights.mapping import WeightMapping
from ....implementations.weights.record import RECURRENT, Piece, Role, Stored, WeightedLayer, tensors_of

RUNNING = ("mean", "variance")  # the parts that a forward pass changes


@dataclass(frozen=True)
class Part:
    key: str
    kind: str  # such as "kernel" or "recurrent kernel"
    layer: WeightedLayer  # B's
    roles: tuple[tuple[Role | None, Role | None], ...]  # A's and B's, gate by gate

    @property
    def is_recurrent(self) -> bool:
        return self.layer.kind == RECURRENT

    def names(self, side: int) -> tuple[str, ...]:
        roles = [both[side] for both in self.roles]
        return tuple(dict.fromkeys(piece.tensor.name for role in roles if role for piece in role.pieces))

    def values(self, side: int, arrays: Named, added: bool = True) -> Array:
        """Return its values in a row, with zeros for what is not given.

        Two biases are `added`. Their gradients are not, since each of them has the gradient of the sum.
        """
        blocks = []
        for both in self.roles:
            role = both[side]
            pieces = [piece for piece in role.pieces if piece.tensor.name in arrays] if role else []
            terms = [_in_a_row(piece, arrays) for piece in (pieces if added else pieces[:1])]
            blocks.append(sum(terms[1:], terms[0]) if terms else np.zeros(_size_of(both), np.float32))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _in_a_row(piece: Piece, arrays: Named) -> Array:
    row = piece.view(arrays[piece.tensor.name]).ravel()
    return row if piece.sign > 0 else -row


def _size_of(both: tuple[Role | None, Role | None]) -> int:
    role = both[0] or both[1]
    assert role is not None
    return int(np.prod(role.pieces[0].shape))


def parts_of(mapping: WeightMapping) -> list[Part]:
    parts = []
    for number, layers in enumerate(mapping.pairs):
        by_kind: dict[str, list[tuple[Role | None, Role | None]]] = {}
        for name in dict.fromkeys([*layers.a.roles, *layers.b.roles]):
            by_kind.setdefault(re.sub(r" \w$", "", name), []).append(
                (layers.a.roles.get(name), layers.b.roles.get(name))
            )
        for kind, roles in by_kind.items():
            first = next(iter(layers.a.tensors), number)
            parts.append(Part(f"{first} {layers.a.name} {kind}", kind, layers.b, tuple(roles)))
    return parts


def layers_of_both(mets: Sequence[Met]) -> Iterator[tuple[WeightedLayer, ...]]:
    """A script in an old interpreter tells only its tensors. The other is then paired with it tensor by tensor too."""
    is_plain = mets[0].framework == mets[1].framework and not all(met.layers for met in mets)
    for met in mets:
        yield layers_of(met, () if is_plain else met.layers)


def layers_of(met: Met, known: tuple[WeightedLayer, ...]) -> tuple[WeightedLayer, ...]:
    tensors = [Stored(name, array.shape, name not in met.frozen) for name, array in met.weights.items()]
    if met.framework == "TensorFlow":
        return variables.layers_among(tensors, met.forget_biases)
    held = tensors_of(known)
    return (*known, *(kinds.loose(Piece(tensor)) for tensor in tensors if tensor.name not in held))
