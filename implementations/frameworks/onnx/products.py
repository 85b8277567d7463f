"""How many multiplications one run of an ONNX graph makes in its matrix products, convolutions and recurrences."""

import math
from collections.abc import Mapping
from typing import Any

Shape = tuple[int, ...]
# For each operator, the place of its weights among its inputs.
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
_MATRIX_PRODUCTS = ("MatMul", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "DynamicQuantizeMatMul", "Gemm")
_RECURRENT = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")


def products_in(graph: Any, shapes: Mapping[str, Shape]) -> int:
    """`shapes` are those of all tensors in that run. The result is 0 if a loop hides some of the work."""
    if any(node.op_type in ("Loop", "Scan", "If") for node in graph.node):
        return 0
    return sum(_products_of(node, shapes) for node in graph.node)


def _products_of(node: Any, shapes: Mapping[str, Shape]) -> int:
    inputs = [shapes.get(name, (0,)) for name in node.input]
    results = math.prod(shapes.get(node.output[0], (0,)))
    if node.op_type in _CONVOLUTIONS:
        return results * math.prod(inputs[_CONVOLUTIONS[node.op_type]][1:])
    if node.op_type == "ConvTranspose":
        return math.prod(inputs[0]) * math.prod(inputs[1][1:])
    if node.op_type in _MATRIX_PRODUCTS:
        return results * inputs[0][-1]
    if node.op_type in _RECURRENT:
        return math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
    return 0
