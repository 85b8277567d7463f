"""The inner tensors of an ONNX graph: the layer that each belongs to, and a copy of the graph that shows them all."""

import copy
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ....cases.dtypes import Array
from ...programs.program import Origin
from .tensors import graphs, stored, subgraphs

GIVEN = "{} (given)"  # the name of the input that takes a tensor's place
# With a single computed input, these count as part of the layer before them.
_FOLLOWERS = (
    *("Add", "Mul", "Relu", "Clip", "Cast", "Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"),
    *("Slice", "Split", "Gather", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
)
_FINISHING = ("Add", "Mul", "Cast")  # a product without its bias or scale has no counterpart in other formats
_ADDED_BY_THE_QUANTISER = re.compile(r"_quant(_.*)?$")


@dataclass(frozen=True)
class Inner:
    origin: Origin
    scale: tuple[float, int] | None = None  # with the zero point, if it holds whole numbers that stand for floats

    def as_floats(self, array: Array) -> Array:
        if self.scale is None:
            return array
        return (array.astype(np.float32) - self.scale[1]) * np.float32(self.scale[0])


def inner_tensors(model: Any) -> dict[str, Inner]:
    """Describe each tensor that depends on an input, as the next layer gets it: after any rounding."""
    tensors = dict(stored(model))
    nodes = {value.name: "" for value in model.graph.input if value.name not in tensors}  # by the tensor
    readers = Counter(name for node in model.graph.node for name in _inputs_of(node))
    found: dict[str, Inner] = {}
    for node in model.graph.node:
        computed = [name for name in dict.fromkeys(_inputs_of(node)) if name in nodes]
        if not computed or node.op_type in ("Shape", "Size"):
            continue
        is_lookup = node.op_type == "Gather" and node.input[0] not in nodes
        name = _ADDED_BY_THE_QUANTISER.sub("", node.name) or node.output[0]
        if node.op_type in _FOLLOWERS and len(computed) == 1 and not is_lookup:
            name = nodes[computed[0]]
            if node.op_type in _FINISHING and readers[computed[0]] == 1:
                found.pop(computed[0], None)
        if node.op_type == "QuantizeLinear":
            found.pop(node.input[0], None)
        for tensor in filter(None, node.output):
            nodes[tensor] = name
            if name and node.op_type != "DynamicQuantizeLinear":
                # The quantiser makes a MatMul of a Gemm, and then knows it by this longer name.
                origin = Origin(tensor, name.removesuffix("_MatMul"), f"quantise it with nodes_to_exclude=[{name!r}]")
                found[tensor] = _with_its_scale(origin, node, tensors)
    return found


def _computed_weights(model: Any) -> set[str]:
    """Return what is only a stored tensor in another type or order. A tap of each call would repeat it."""
    constants = {name for name, _ in stored(model)}
    for node in model.graph.node:
        if node.op_type in _FOLLOWERS and constants.issuperset(filter(None, node.input)):
            constants.update(node.output)
    return constants


def _inputs_of(node: Any) -> list[str]:
    """A loop's body may also read any tensor of the graph around it."""
    inner = [other for body in subgraphs(node) for graph in graphs(body) for other in graph.node]
    return [name for reader in (node, *inner) for name in reader.input]


def _with_its_scale(origin: Origin, node: Any, tensors: Mapping[str, Any]) -> Inner:
    """The last pair of a stored scale and a zero point among a quantised node's inputs is that of its output."""
    returns_integers = node.op_type.startswith(("QLinear", "QGemm"))
    if not (returns_integers or node.op_type == "DequantizeLinear"):
        return Inner(origin)
    for names in reversed(list(zip(node.input, node.input[1:]))):
        if all(name in tensors and np.prod(tensors[name].dims) == 1 for name in names):
            scale, zero = (numpy_helper.to_array(tensors[name]) for name in names)
            if scale.dtype.kind == "f" and zero.dtype.kind in "iu":
                limits, step, middle = np.iinfo(zero.dtype), float(scale.item()), int(zero.item())
                bounded = replace(origin, bounds=(step * (limits.min - middle), step * (limits.max - middle)))
                return Inner(bounded, (step, middle) if returns_integers else None)
    return Inner(origin)


def showing_all(model: Any, given: Mapping[str, Array]) -> Any:
    """Copy the model with its tensors as outputs. Where one is `given`, its readers take a new input instead."""
    model = copy.deepcopy(model)
    left_out = {value.name for value in model.graph.output} | _computed_weights(model)
    inner = [name for node in model.graph.node if node.op_type != "Constant" for name in node.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner if name and name not in left_out)
    _read_inputs_instead(model, given)
    for name, array in given.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(GIVEN.format(name), kind, None))
    return model


def _read_inputs_instead(model: Any, names: Collection[str]) -> None:
    for graph in graphs(model.graph):
        for node in graph.node:
            node.input[:] = [GIVEN.format(name) if name in names else name for name in node.input]
