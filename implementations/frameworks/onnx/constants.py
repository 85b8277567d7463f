"""The values in an ONNX graph that do not depend on its inputs. Exporters often compute W, R and B in the graph."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ....cases.dtypes import Array
from ...layers.layer import Unreadable
from ...layers.tensors import check_claim
from .tensors import load_data

# Each is cheap once its output is known to be small. Nothing here loops, draws or calls out.
_FOLDED = {
    *("Constant", "Identity", "Cast", "CastLike", "Slice", "Concat", "Split", "Gather", "Shape"),
    *("Squeeze", "Unsqueeze", "Transpose", "Reshape", "Flatten", "Expand", "ConstantOfShape"),
    *("Add", "Sub", "Mul", "Div", "Neg", "DequantizeLinear"),
}


class Scope:
    """One graph, inside the graphs that enclose it."""

    def __init__(self, graph: Any, outer: "Scope | None", opsets: Mapping[str, int], folder: str, size: int) -> None:
        self.outer, self.opsets, self.folder, self.size = outer, dict(opsets), folder, size
        self.graph = graph
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._inputs = {value.name for value in graph.input}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._values: dict[str, Array] = {}

    def inner(self, graph: Any) -> "Scope":
        return Scope(graph, self, self.opsets, self.folder, self.size)

    def maker(self, name: str) -> Any:
        """The node of this graph that computes `name`, or None."""
        return self._makers.get(name)

    def is_stored(self, name: str) -> bool:
        """Whether the file holds `name` itself, so that nothing has to be computed."""
        if name in self._makers:
            return bool(self._makers[name].op_type == "Constant")
        return name in self._stored or bool(self.outer and name not in self._inputs and self.outer.is_stored(name))

    def value(self, name: str) -> Array:
        if name in self._values:
            return self._values[name]
        if name in self._stored:
            self._values[name] = self._array(self._stored[name])
        elif name in self._makers:
            self._values |= zip(self._makers[name].output, self._fold(self._makers[name]))
        elif self.outer and name not in self._inputs:
            return self.outer.value(name)
        else:
            raise Unreadable(f"takes its weights from the graph's input {name!r} (export with the parameters)")
        return self._values[name]

    def _array(self, tensor: Any) -> Array:
        check_claim(tensor.name, tensor.dims, self.size)
        if self.folder:  # a live model has none
            load_data(tensor, Path(self.folder))
        return np.asarray(onnx.numpy_helper.to_array(tensor))

    def _fold(self, node: Any) -> list[Array]:
        if node.op_type not in _FOLDED or node.domain not in ("", "ai.onnx"):
            raise Unreadable(f"has weights that a {node.op_type} node computes (export with constant folding)")
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return [self._array(node.attribute[0].t)]
        from onnx.reference import ReferenceEvaluator

        inputs = {name: self.value(name) for name in node.input if name}
        self._check_size(node, inputs)
        return [np.asarray(result) for result in ReferenceEvaluator(node, opsets=self.opsets).run(None, inputs)]

    def _check_size(self, node: Any, inputs: Mapping[str, Array]) -> None:
        types = {
            name: onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in inputs.items()
        }
        shapes = {name: onnx.numpy_helper.from_array(a, name) for name, a in inputs.items() if a.dtype.kind == "i"}
        schema = onnx.defs.get_schema(node.op_type, self.opsets[""])
        for name, kind in onnx.shape_inference.infer_node_outputs(schema, node, types, shapes).items():
            check_claim(name, (dim.dim_value for dim in kind.tensor_type.shape.dim), self.size)
