"""The layers of an ONNX model that have weights. Its nodes are in order of use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from onnx import helper

from ...conventions.switches import Conventions
from ...weights import kinds
from ...weights.kinds import TRANSPOSED, whole
from ...weights.record import Piece, Stored, WeightedLayer, tensors_of
from .tensors import graphs


@dataclass(frozen=True)
class _Node:
    name: str
    tensors: list[Stored | None]  # for each input, the tensor that it is, if it is a stored one
    attributes: Mapping[str, Any]
    added: Stored | None  # to its result, by the next node


def weighted_layers(model: Any, shapes: Mapping[str, tuple[int, ...]]) -> tuple[WeightedLayer, ...]:
    """`shapes` has its stored floats. One that no known node takes may be any constant, so it need not be paired."""
    nodes = [node for graph in graphs(model.graph) for node in graph.node]
    stored = {name: Stored(name, shape) for name, shape in shapes.items()}
    for node in nodes:
        if node.op_type in ("Identity", "Cast") and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    added: dict[str, Stored] = {}
    for node in nodes:
        if node.op_type == "Add":
            added |= {one: stored[other] for one, other in (node.input, node.input[::-1]) if other in stored}

    layers: list[WeightedLayer] = []
    for node in nodes:
        tensors = [stored.get(name) for name in node.input] + [None] * 8
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        if node.op_type in _READERS:
            seen = _Node(node.name or node.op_type, tensors, attributes, added.get(node.output[0]))
            known = [layer.roles for layer in layers]  # a loop that was unrolled uses a layer many times
            layers += [layer for layer in _READERS[node.op_type](seen) if layer.roles not in known]
    taken = tensors_of(layers)
    initializers = {tensor.name for graph in graphs(model.graph) for tensor in graph.initializer}
    others = [stored[name] for name in shapes if name in initializers and name not in taken and shapes[name]]
    return (*layers, *(kinds.loose(Piece(replace(tensor, trainable=False))) for tensor in others))


def _recurrent(node: _Node, cell: str) -> list[WeightedLayer]:
    kernel, state, bias = node.tensors[1:4]
    if kernel is None or state is None:
        return []
    conventions = Conventions(reset_before=not node.attributes.get("linear_before_reset"))
    layers = []
    for direction in range(kernel.shape[0]):
        kernels = Piece(kernel, (direction,), TRANSPOSED), Piece(state, (direction,), TRANSPOSED)
        halves = kinds.gate_blocks(Piece(bias, (direction,)), "ih").values() if bias else ()
        name = f"{node.name}, reverse" if direction else node.name
        layers.append(kinds.recurrent(name, cell, "onnx", *kernels, list(halves), conventions))
    return layers


def _matrix_product(node: _Node) -> list[WeightedLayer]:
    kernel = node.tensors[1]
    if kernel is None or len(kernel.shape) != 2:
        return []
    piece = Piece(kernel, axes=TRANSPOSED if node.attributes.get("transB") else None)
    bias = node.tensors[2] or node.added
    is_bias = bias is not None and bias.shape == piece.shape[1:]
    return [kinds.dense(node.name, piece, whole(bias) if is_bias else None)]


def _convolution(node: _Node) -> list[WeightedLayer]:
    if (kernel := node.tensors[1]) is None:
        return []
    window = range(2, len(kernel.shape))
    return [kinds.convolution(node.name, Piece(kernel, axes=(*window, 1, 0)), whole(node.tensors[2]))]


def _lookup(node: _Node) -> list[WeightedLayer]:
    table = node.tensors[0]
    return [kinds.embedding(node.name, table)] if table and len(table.shape) == 2 else []


def _normalisation(node: _Node) -> list[WeightedLayer]:
    return kinds.normalisation(node.name, *node.tensors[1:5])


_READERS: Mapping[str, Any] = {
    "LSTM": lambda node: _recurrent(node, "lstm"),
    "GRU": lambda node: _recurrent(node, "gru"),
    "RNN": lambda node: _recurrent(node, "rnn"),
    "Gather": _lookup,
    **dict.fromkeys(("MatMul", "Gemm"), _matrix_product),
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("BatchNormalization", "LayerNormalization", "InstanceNormalization"), _normalisation),
}
