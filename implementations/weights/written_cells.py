"""A cell that is written out as dense layers or bare matrices, seen as one recurrent layer.

Its tensors do not say which block is which gate. So there is a mapping for each order, and only a run can choose.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from . import kinds
from .mapping import WeightMapping
from .pairing import pair_layers
from .record import DENSE, LOOSE, RECURRENT, Piece, WeightedLayer

_GATES = {"lstm": "ifgo", "gru": "rzn", "rnn": "h"}


@dataclass(frozen=True)
class _Product:
    """A matrix [in, out], with the biases that are added after it."""

    kernel: Piece
    biases: tuple[Piece, ...]
    layers: tuple[WeightedLayer, ...]  # that hold them


def with_written_cells(mapping: WeightMapping) -> Iterator[WeightMapping]:
    """The complete mappings in which products of the other side stand for each recurrent layer that is unpaired."""
    in_a, in_b = ([one for one in own if one.kind == RECURRENT] for own in (mapping.unpaired_a, mapping.unpaired_b))
    cells = {layer.cell for layer in in_a + in_b}
    if len(cells) != 1:
        return
    for order, state_first in itertools.product(itertools.permutations(_GATES[cells.pop()]), (False, True)):
        a, b = mapping.a, mapping.b
        for cell in in_a:
            b = _with_cell(b, cell, "".join(order), state_first)
        for cell in in_b:
            a = _with_cell(a, cell, "".join(order), state_first)
        if (found := pair_layers(a, b)).complete:
            yield found


def _with_cell(
    layers: tuple[WeightedLayer, ...], like: WeightedLayer, gates: str, state_first: bool
) -> tuple[WeightedLayer, ...]:
    """The layers, with the first run of products that can be a cell of those sizes made into one."""
    for start in range(len(layers)):
        products = _products(layers[start:])
        # One product for the joined input and state, or two; for all gates at once, or for each.
        for parts, each in itertools.product((1, len(gates)), (1, 2)):
            run = products[: parts * each]
            found = [
                _pieces(run[k * each : (k + 1) * each], like, len(gates) // parts, state_first) for k in range(parts)
            ]
            if len(run) < parts * each or not all(found):
                continue
            by_gate = dict(zip(gates, found))
            if parts == 1:
                blocks = [kinds.gate_blocks(piece, gates) for piece in found[0]]
                by_gate = {gate: [block[gate] for block in blocks] for gate in gates}
            taken = [layer for product in run for layer in product.layers]
            name = f"{' + '.join(layer.name for layer in taken)}, as the gates {', '.join(gates)}"
            cell = kinds.recurrent_by_gate(name, like.cell, by_gate)
            return (*layers[:start], cell, *layers[start + len(taken) :])
    return layers


def _products(layers: Sequence[WeightedLayer]) -> list[_Product]:
    """Those at the start of the list."""
    products: list[_Product] = []
    for layer in itertools.takewhile(lambda one: one.kind in (DENSE, LOOSE), layers):
        first, *biases = (role.pieces[0] for role in layer.roles.values())
        if len(first.shape) == 2:
            products.append(_Product(first, tuple(biases), (layer,)))
        elif products and first.shape == products[-1].kernel.shape[1:]:
            last = products.pop()
            products.append(_Product(last.kernel, (*last.biases, first), (*last.layers, layer)))
        else:
            break
    return products


def _pieces(products: list[_Product], like: WeightedLayer, gates: int, state_first: bool) -> list[Piece]:
    """The kernel, the recurrent kernel and the biases of so many gates; or nothing, if the sizes do not fit."""
    inputs, hidden = like.sizes[:2]
    products = products[::-1] if state_first else products
    kernels = [product.kernel for product in products]
    if [kernel.shape for kernel in kernels] == [(inputs + hidden, gates * hidden)]:
        rows = (slice(hidden, None), slice(hidden)) if state_first else (slice(inputs), slice(inputs, None))
        kernels = [_rows(kernels[0], own) for own in rows]
    if [kernel.shape for kernel in kernels] != [(inputs, gates * hidden), (hidden, gates * hidden)]:
        return []
    return [*kernels, *(bias for product in products for bias in product.biases)]


def _rows(kernel: Piece, rows: slice) -> Piece:
    return replace(kernel, index=(slice(None), rows) if kernel.axes else (rows,))
