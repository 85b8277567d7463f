"""A layer that has weights, described so that two frameworks' layers can be laid over each other.

A layer has roles, such as `kernel` or the forget gate's bias. Each role says where its values lie in the model's own
tensors. Kernels are seen as [..., in, out], however they are stored. The records hold no values, and can be pickled.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...cases.dtypes import Array

RECURRENT = "recurrent"
DENSE = "dense"
CONVOLUTION = "convolution"
EMBEDDING = "embedding"
NORMALISATION = "normalisation"
LOOSE = "parameter"  # one tensor, of no layer that is known


@dataclass(frozen=True)
class Stored:
    """One of a model's tensors."""

    name: str
    shape: tuple[int, ...]
    trainable: bool = True


@dataclass(frozen=True)
class Piece:
    """A tensor, or a block of one."""

    tensor: Stored
    index: tuple[int | slice, ...] = ()
    axes: tuple[int, ...] | None = None  # the transposition that gives the role's order of axes
    sign: int = 1
    rows: tuple[int, ...] = ()  # the axes that a kernel's first axis is taken apart into, if it is
    row_order: tuple[int, ...] = ()  # and their transposition

    def view(self, array: Array) -> Array:
        """The block, without its sign. Writing to it writes to `array`."""
        block: Array = array[(*self.index, ...)]
        if self.axes is not None:
            block = block.transpose(self.axes)
        if self.rows:
            block = block.reshape(*self.rows, -1).transpose(*self.row_order, len(self.rows))
        return block

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view(np.broadcast_to(0, self.tensor.shape)).shape


@dataclass(frozen=True)
class Role:
    """Its value is the sum of its pieces and its offset. Only a bias has two pieces."""

    pieces: tuple[Piece, ...]
    offset: float = 0.0  # what the layer adds when it runs, as some add 1 to the forget gate


@dataclass(frozen=True)
class WeightedLayer:
    """A recurrent one is one direction of one layer of a stack."""

    name: str
    kind: str
    sizes: tuple[int, ...]  # those that its counterpart has too: a kernel's shape, or a cell's input and hidden size
    roles: Mapping[str, Role] = field(default_factory=dict)
    cell: str = ""  # lstm, gru or rnn
    used: bool = True  # by the forward pass
    merged: tuple[int, ...] = ()  # the axes that were flattened into its input

    @property
    def tensors(self) -> dict[str, Stored]:
        found = {}
        for role in self.roles.values():
            for piece in role.pieces:
                found[piece.tensor.name] = piece.tensor
        return found

    @property
    def trainable(self) -> bool:
        return any(tensor.trainable for tensor in self.tensors.values())

    def __str__(self) -> str:
        joiner = "→" if self.kind in (RECURRENT, DENSE) else "×"
        sizes = joiner.join(map(str, self.sizes)) or "scalar"
        unused = "" if self.used else ", not used"
        return f"{self.name} ({self.cell or self.kind} {sizes}{unused})"


def tensors_of(layers: Iterable[WeightedLayer]) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for layer in layers:
        found |= layer.tensors
    return found
