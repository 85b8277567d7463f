"""Where code keeps a cell's weights: which block of which of its arrays is which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...cases.case import GATES
from ...cases.dtypes import Array
from ...cases.problem import Outputs, Weights

BIASES = ("b_ih", "b_hh")


class Block(NamedTuple):
    """H rows of a matrix, or H numbers of a bias."""

    gate: str
    parts: tuple[str, ...]  # fields of `Weights`: two matrices lie side by side, and two biases are added


@dataclass(frozen=True)
class Stored:
    """One array."""

    name: str
    blocks: tuple[Block, ...]
    transposed: bool = False  # a matrix is [in, out]
    shape: tuple[int, ...] = ()  # of a bias, with -1 for the axis that grows with H

    def made(self, weights: Weights, cell: str) -> Array:
        arrays = {name: _by_gate(array, cell) for name, array in weights.biased().arrays().items()}
        pieces = [[arrays[part][block.gate] for part in block.parts] for block in self.blocks]
        if self.shape:
            return np.concatenate([sum(piece) for piece in pieces]).reshape(self.shape)
        return np.block(pieces).T if self.transposed else np.block(pieces)


def _by_gate(array: Array, cell: str) -> dict[str, Array]:
    return dict(zip(GATES[cell], np.split(array, len(GATES[cell]))))


def canonical(stored: Sequence[Stored], arrays: Mapping[str, Array], cell: str, gradient: bool = False) -> Weights:
    """The inverse of `Stored.made`. The gradient of a sum of two biases is the gradient of each."""
    found: dict[str, Outputs] = {}
    for one in stored:
        array = arrays[one.name].ravel() if one.shape else arrays[one.name].T if one.transposed else arrays[one.name]
        for block, piece in zip(one.blocks, np.split(array, len(one.blocks))):
            if one.shape:
                pieces = [piece, piece if gradient else 0 * piece]
            else:
                cut = len(piece) if block.parts[0] == "w_hh" else -len(piece)
                pieces = np.split(piece, [cut], axis=1) if block.parts[1:] else [piece]
            for part, own in zip(block.parts, pieces):
                found.setdefault(part, {})[block.gate] = own
    return Weights(**{part: np.concatenate([blocks[gate] for gate in GATES[cell]]) for part, blocks in found.items()})


def holder_of(stored: Sequence[Stored], part: str) -> list[str]:
    """The arrays that hold some of a field of `Weights`."""
    return [one.name for one in stored if any(part in block.parts for block in one.blocks)]
