"""The weights that both sides are given."""

import numpy as np

from ....cases.thresholds import SHAKE
from ....implementations.training.record import Named, Setup
from ....implementations.weights.mapping import WeightMapping

_STATISTICS = ("mean", "variance")


def for_both(weights: Named, mapping: WeightMapping) -> tuple[Named, Named]:
    """From A's. A bias or a scale that B lacks is made to do nothing in A."""
    of_b = mapping.weights(weights)
    back = mapping.reversed().weights(of_b)
    return weights | {name: back[name] for name in mapping.only_in_a() if name in back}, of_b


def generic(setup: Setup) -> Named:
    """Its own start, moved a little, since zeros and ones hide faults, and so does a tiny embedding."""
    stream = np.random.default_rng(0)
    weights = {name: values.astype(float) for name, values in setup.start.items()}
    roles = {
        piece.tensor: name for layer in setup.layers for name, role in layer.roles.items() for piece in role.pieces
    }
    tables = {name for layer in setup.layers if layer.kind == "embedding" for name in layer.tensors}
    for tensor, role in roles.items():
        values, noise = weights[tensor.name], stream.normal(size=tensor.shape)
        if role == "variance":
            values *= np.exp(0.2 * noise)
        elif tensor.name in tables:
            values *= max(1, 0.5 / (values.std() or 1))
        elif tensor.trainable or role in _STATISTICS:
            is_matrix = role.startswith(("kernel", "recurrent kernel")) and values.any()
            values += noise * (0.2 * values.std() if is_matrix else 0.1)
    return weights


def shaken(weights: Named) -> Named:
    """By a thousand roundings, to see how far rounding moves a result."""
    stream = np.random.default_rng(1)
    return {name: values * (1 + SHAKE * stream.normal(size=values.shape)) for name, values in weights.items()}
