"""One constructor for each kind of layer, and the order that a model's layers are listed in."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ...cases.forms import FORMS
from ..conventions.switches import CANONICAL, Conventions
from .flattening import Sizes, with_merged_axes
from .record import (
    CONVOLUTION,
    DENSE,
    EMBEDDING,
    LOOSE,
    NORMALISATION,
    RECURRENT,
    Piece,
    Role,
    Stored,
    WeightedLayer,
)

TRANSPOSED = (1, 0)
NEUTRAL = {"scale": 1.0, "variance": 1.0}  # the value at which a role does nothing, where that is not 0
INNER_BIAS = "inner bias n"  # a GRU's, which the reset gate multiplies


def whole(tensor: Stored | None, axes: tuple[int, ...] | None = None) -> Piece | None:
    if tensor is None:
        return None
    return Piece(tensor, axes=axes)


def _roles(**pieces: Piece | None) -> dict[str, Role]:
    return {role: Role((piece,)) for role, piece in pieces.items() if piece is not None}


def dense(name: str, kernel: Piece, bias: Piece | None, input_axes: int = 1) -> WeightedLayer:
    """The first `input_axes` of the kernel are its input's. Attention has an axis of heads on one side of it."""
    sizes = math.prod(kernel.shape[:input_axes]), math.prod(kernel.shape[input_axes:])
    return WeightedLayer(name, DENSE, sizes, _roles(kernel=kernel, bias=bias))


def convolution(name: str, kernel: Piece, bias: Piece | None, depthwise: bool = False) -> WeightedLayer:
    """The kernel is [*window, in / groups, out]; or [*window, in, multiplier], if it is `depthwise`."""
    sizes = kernel.shape
    if depthwise:
        sizes = (*sizes[:-2], 1, sizes[-2] * sizes[-1])
    return WeightedLayer(name, CONVOLUTION, sizes, _roles(kernel=kernel, bias=bias))


def embedding(name: str, table: Stored) -> WeightedLayer:
    return WeightedLayer(name, EMBEDDING, table.shape, _roles(kernel=Piece(table)))


def normalisation(
    name: str, scale: Stored | None, bias: Stored | None, mean: Stored | None = None, variance: Stored | None = None
) -> list[WeightedLayer]:
    """The layer; or nothing, if it has no tensors."""
    roles = _roles(scale=whole(scale), bias=whole(bias), mean=whole(mean), variance=whole(variance))
    if not roles:
        return []
    first = next(iter(roles.values())).pieces[0]
    return [WeightedLayer(name, NORMALISATION, (math.prod(first.shape),), roles)]


def loose(piece: Piece, used: bool = True) -> WeightedLayer:
    """Axes of size 1 are left out of its sizes, since they serve only to broadcast."""
    sizes = tuple(size for size in piece.shape if size != 1)
    return WeightedLayer(piece.tensor.name, LOOSE, sizes, _roles(kernel=piece), used=used)


def gate_blocks(piece: Piece, gates: str) -> dict[str, Piece]:
    """By gate, the equal blocks along the piece's last axis."""
    size = piece.shape[-1] // len(gates)
    stored_axis = len(piece.tensor.shape) - (2 if piece.axes == TRANSPOSED else 1)
    *before, own = (*piece.index, slice(None), slice(None))[: stored_axis + 1]
    first = getattr(own, "start", None) or 0
    after = piece.index[stored_axis + 1 :]
    blocks = [slice(start, start + size) for start in range(first, first + piece.shape[-1], size)]
    return {gate: replace(piece, index=(*before, block, *after)) for gate, block in zip(gates, blocks)}


def recurrent(
    name: str,
    cell: str,
    form: str,
    kernel: Piece,
    recurrent_kernel: Piece,
    biases: Sequence[Piece],
    conventions: Conventions = CANONICAL,
    **others: Piece | None,
) -> WeightedLayer:
    """From tensors that hold all gates, in the order of `form`. The input's bias comes before the state's."""
    gates = "h" if cell == "rnn" else FORMS[form].gates(cell)
    blocks = [gate_blocks(piece, gates) for piece in (kernel, recurrent_kernel, *biases)]
    by_gate = {gate: [block[gate] for block in blocks] for gate in gates}
    layer = recurrent_by_gate(name, cell, by_gate, conventions)
    return replace(layer, roles={**layer.roles, **_roles(**others)})


def recurrent_by_gate(
    name: str, cell: str, gates: Mapping[str, Sequence[Piece]], conventions: Conventions = CANONICAL
) -> WeightedLayer:
    """Each gate has its kernel [in, H], its recurrent kernel [H, H], and then up to two biases."""
    roles = {}
    for gate, pieces in gates.items():
        if gate == "z" and conventions.update_flipped:
            pieces = [replace(piece, sign=-1) for piece in pieces]
        kernel, recurrent_kernel, *biases = pieces
        roles[f"kernel {gate}"] = Role((kernel,))
        roles[f"recurrent kernel {gate}"] = Role((recurrent_kernel,))
        if gate == "n" and len(biases) == 2 and not conventions.reset_before:
            roles[INNER_BIAS] = Role((biases.pop(),))
        if biases:
            roles[f"bias {gate}"] = Role(tuple(biases), conventions.forget_bias if gate == "f" else 0.0)
    inputs, hidden = kernel.shape
    width = recurrent_kernel.shape[0]
    sizes = (inputs, hidden) if width == hidden else (inputs, hidden, width)
    return WeightedLayer(name, RECURRENT, sizes, roles, cell)


def in_order_of_use(
    known: Iterable[WeightedLayer], parameters: Iterable[Piece], first_uses: Mapping[str, Sizes]
) -> tuple[WeightedLayer, ...]:
    """The `known` layers, and a loose one for each of the `parameters` that none of them holds. Unused ones come last.

    `first_uses` has the tensors in order, each with the last axes that were flattened before it was used.
    One that two layers share counts for the layer that is listed first.
    """
    place = {name: index for index, name in enumerate(first_uses)}
    never = len(place)
    layers = []
    taken: set[Stored] = set()
    # An embedding keeps its table where a head is tied to it.
    for layer in sorted(known, key=lambda layer: layer.kind != EMBEDDING):
        tensors = set(layer.tensors.values())
        is_a_part = any(piece.index for role in layer.roles.values() for piece in role.pieces)
        if taken.isdisjoint(tensors) or (is_a_part and layer.kind == DENSE):
            layers.append(with_merged_axes(layer, first_uses))
            taken |= tensors
    layers += [loose(piece) for piece in parameters if piece.tensor not in taken]

    def first_use(layer: WeightedLayer) -> int:
        return min(place.get(name, never) for name in layer.tensors)

    return tuple(replace(layer, used=first_use(layer) < never) for layer in sorted(layers, key=first_use))
