"""The precision of an ONNX model, as its operators and the types of its tensors give it."""

import copy
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from .tensors import graphs, stored

HALVES = {onnx.TensorProto.FLOAT16: "float16", onnx.TensorProto.BFLOAT16: "bfloat16"}
# For each operator that multiplies bytes: the places of its weights and of their zero points among its inputs.
_ON_BYTES = {
    "MatMulInteger": ((1, 3),),
    "ConvInteger": ((1, 3),),
    "DynamicQuantizeMatMul": ((1, 3),),
    "MatMulIntegerToFloat": ((1, 5),),
    "DynamicQuantizeLSTM": ((1, 9), (2, 11)),
    "QLinearMatMul": ((3, 5),),
    "QLinearConv": ((3, 5),),
    "QGemm": ((3, 5),),
    "DequantizeLinear": ((0, 2),),
}
# These keep their weights packed into bytes. Each weight has four bits, unless the attribute `bits` says otherwise.
_ON_BLOCKS = ("MatMulNBits", "MatMulBnb4", "GatherBlockQuantized")
_FOUR_BITS = (21, 22, 23)  # UINT4, INT4 and FLOAT4E2M1; older versions of onnx lack the last name
_QUANTISED = (*_ON_BYTES, "QuantizeLinear", "DynamicQuantizeLinear", *_ON_BLOCKS)


def _nodes(model: Any) -> list[Any]:
    return [node for graph in graphs(model.graph) for node in graph.node]


def _takes_four_bits(node: Any) -> bool:
    if node.op_type not in _ON_BLOCKS:
        return False
    return all(attribute.i <= 4 for attribute in node.attribute if attribute.name == "bits")


def has_four_bits(model: Any) -> bool:
    if any(tensor.data_type in _FOUR_BITS for _, tensor in stored(model)):
        return True
    return any(map(_takes_four_bits, _nodes(model)))


def precision_of(model: Any) -> str:
    """A tensor that is stored in a half type, and only ever cast to a wider one, narrows no sum."""
    nodes = _nodes(model)
    if any(node.op_type in _QUANTISED for node in nodes):
        return "int8"
    halves = {name: tensor.data_type for name, tensor in stored(model) if tensor.data_type in HALVES}
    types = [value.type.tensor_type.elem_type for value in model.graph.input]
    for node in nodes:
        if node.op_type == "Cast":
            types += [attribute.i for attribute in node.attribute if attribute.name == "to"]
        else:
            types += [halves[name] for name in node.input if name in halves]
    return next((HALVES[kind] for kind in types if kind in HALVES), "")


def with_unsigned_weights(model: Any) -> Any:
    """With 128 added to signed weights and to their zero points, which changes no product. Nothing if it has none.

    Without VNNI, an x86 processor adds pairs of unsigned × signed bytes in 16 bits, where they can saturate.
    """
    model = copy.deepcopy(model)
    signed = {name: tensor for name, tensor in stored(model) if tensor.data_type == onnx.TensorProto.INT8}
    moved = set()
    for node in _nodes(model):
        for places in _ON_BYTES.get(node.op_type, ()):
            names = {node.input[place] if place < len(node.input) else "" for place in places}
            if names <= signed.keys():
                moved |= names
    for name in moved:
        values = (numpy_helper.to_array(signed[name]).astype(np.int16) + 128).astype(np.uint8)
        signed[name].CopyFrom(numpy_helper.from_array(values, signed[name].name))
    del model.graph.value_info[:]
    return model if moved else None
