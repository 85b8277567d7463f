"""Departures that amount to other weights, planted in a program whose recurrent layers cannot be replaced."""

from collections.abc import Sequence

import numpy as np

from ...cases.case import GATES
from ...cases.dtypes import Array
from ...cases.problem import Outputs, Weights
from ..conventions.catalogue import in_use
from ..conventions.switches import CANONICAL
from ..weights.kinds import INNER_BIAS
from ..weights.record import Role, WeightedLayer
from .departure import Departures, Site


def site_of(layer: WeightedLayer) -> Site:
    """Each direction counts as a layer."""
    return Site(layer.name, layer.cell if layer.cell in GATES else "rnn-tanh", 1)


def rewritten(tensors: Outputs, layers: Sequence[WeightedLayer], departures: Departures) -> Outputs:
    """The tensors that have other values with the departures."""
    changed: Outputs = {}
    for number, layer in enumerate(layers):
        cell = site_of(layer).cell
        switches = {
            name: value for each in departures if each.holds_in(cell, number, 0) for name, value in each.switches
        }
        if switches:
            changed |= {name: changed.get(name, np.array(tensors[name])) for name in layer.tensors}
            weights = in_use(_read(changed, layer, GATES[cell]), cell, CANONICAL.switched(switches))
            _write(changed, layer, GATES[cell], weights)
    return changed


def _read(tensors: Outputs, layer: WeightedLayer, gates: str) -> Weights:
    def values(role: str, place: int = 0) -> Array:
        pieces = layer.roles[role].pieces[place:] if role in layer.roles else ()
        if not pieces:
            return np.zeros(layer.sizes[1])
        return np.asarray(pieces[0].sign * pieces[0].view(tensors[pieces[0].tensor.name]).T, np.float64)

    def recurrent_bias(gate: str) -> Array:
        return values(INNER_BIAS) if gate == "n" and INNER_BIAS in layer.roles else values(f"bias {gate}", 1)

    return Weights(
        np.concatenate([values(f"kernel {gate}") for gate in gates]),
        np.concatenate([values(f"recurrent kernel {gate}") for gate in gates]),
        np.concatenate([values(f"bias {gate}") for gate in gates]),
        np.concatenate([recurrent_bias(gate) for gate in gates]),
    )


def _write(tensors: Outputs, layer: WeightedLayer, gates: str, weights: Weights) -> None:
    def put(role: Role | None, values: Array) -> None:
        """The first piece gets the whole of a sum."""
        for place, piece in enumerate(role.pieces if role else ()):
            piece.view(tensors[piece.tensor.name])[...] = 0 if place else piece.sign * values.T

    blocks = [np.split(array, len(gates)) for array in weights.arrays().values()]
    for gate, kernel, recurrent_kernel, bias, recurrent_bias in zip(gates, *blocks):
        put(layer.roles[f"kernel {gate}"], kernel)
        put(layer.roles[f"recurrent kernel {gate}"], recurrent_kernel)
        if gate == "n" and INNER_BIAS in layer.roles:
            put(layer.roles[INNER_BIAS], recurrent_bias)
        else:
            bias = bias + recurrent_bias
        put(layer.roles.get(f"bias {gate}"), bias)
