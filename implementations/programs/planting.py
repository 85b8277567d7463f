"""The faults that the control `changed` plants in a user's own model."""

from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Outputs
from ..layers.layer import all_weights
from .program import Program

_SAMPLES = 16  # so many values of a weight are not all found in another matrix by chance


@dataclass(frozen=True)
class RecurrentWeights:
    """Names among a program's weights."""

    of_state: frozenset[str] = frozenset()  # the matrices that multiply the state
    of_input: frozenset[str] = frozenset()  # those that multiply the same layers' inputs


def changed(array: Array, share: float, stream: np.random.Generator) -> Array:
    """With each value made larger or smaller by that share."""
    signs = 2 * stream.integers(2, size=array.shape, dtype=np.int8) - 1
    return np.asarray(array + array * signs * np.float32(share), array.dtype)


def recurrent_weights(program: Program) -> RecurrentWeights:
    """A layer's reader has reordered and renamed its matrices, so they are found again by their values."""
    weights, found = program.weights(), program.find_layers()
    layers = all_weights(found.layers) if found and weights else ()
    return RecurrentWeights(
        _names_of(weights, [layer.w_hh for layer in layers]), _names_of(weights, [layer.w_ih for layer in layers])
    )


def _names_of(weights: Outputs, matrices: list[Array]) -> frozenset[str]:
    def is_held(value: float) -> bool:
        return any((matrix == value).any() for matrix in matrices)

    names = []
    for name, weight in weights.items():
        values = weight[weight != 0] if weight.ndim > 1 and matrices else np.zeros(0)
        if values.size and all(map(is_held, values[:: 1 + values.size // _SAMPLES])):
            names.append(name)
    return frozenset(names)
