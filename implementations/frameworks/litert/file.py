"""A TFLite file's graph, and the recurrent layers in its fused operators."""

import importlib
import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....cases.dtypes import Array
from ....cases.errors import Unavailable
from ....cases.problem import Weights
from ...adapter import not_installed
from ...conventions import Conventions
from ...layers.layer import Layer, Unreadable
from ...layers.tensors import Found, Tensor, check_claim, check_shapes
from ..record import Source

_ACTIVATIONS = {0: "identity", 1: "relu", 4: "tanh"}
_DTYPES = {0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8"}
_FOUR_BITS = (17, 20)  # INT4 and UINT4
_LSTM_INPUTS = 17  # four matrices for x and four for h, three peepholes, four biases, a projection and its bias


def modules() -> tuple[Any, Any]:
    """The interpreter's module and the schema: LiteRT's, or else the older ones in TensorFlow."""
    if importlib.util.find_spec("ai_edge_litert"):
        package = "ai_edge_litert"
    elif importlib.util.find_spec("tensorflow"):
        package = "tensorflow.lite.python"
    else:
        raise Unavailable(f"A TFLite file cannot be opened: {not_installed(('ai_edge_litert',), 'litert')}")
    return importlib.import_module(f"{package}.interpreter"), importlib.import_module(f"{package}.schema_py_generated")


class Graphs:
    def __init__(self, content: bytes) -> None:
        schema = modules()[1]
        self.content, self.model = content, schema.ModelT.InitFromPackedBuf(content, 0)
        if not self.model.subgraphs:
            raise ValueError("it holds no graph")
        names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
        self._operators = [
            code.customCode.decode() if code.customCode else names[max(code.builtinCode, code.deprecatedBuiltinCode)]
            for code in self.model.operatorCodes or ()
        ]

    def operators(self) -> Iterator[tuple[int, str, Any]]:
        """Each with its subgraph and its name."""
        for index, graph in enumerate(self.model.subgraphs):
            yield from ((index, self._operators[one.opcodeIndex], one) for one in graph.operators or ())

    def stored(self, tensor: Any) -> Array | None:
        """A view of the tensor's bytes in `content`, if it is a constant."""
        buffer, dtype = self.model.buffers[tensor.buffer], _DTYPES.get(tensor.type)
        data = np.frombuffer(self.content, np.uint8, buffer.size, buffer.offset) if buffer.offset > 1 else buffer.data
        if data is None or not len(data) or dtype is None or tensor.sparsity:
            return None
        return np.frombuffer(data, dtype).reshape(() if tensor.shape is None else tensor.shape)

    def has_four_bits(self) -> bool:
        return any(tensor.type in _FOUR_BITS for graph in self.model.subgraphs for tensor in graph.tensors)

    def constants(self) -> Iterator[Array]:
        tensors = {tensor.buffer: tensor for graph in self.model.subgraphs for tensor in graph.tensors}
        return (array for tensor in tensors.values() if (array := self.stored(tensor)) is not None)


def read_file(source: Source) -> Found:
    graphs, found = Graphs(source.path.read_bytes()), Found(others=True)
    recurrent: set[int] = set()  # buffers
    for index, kind, operator in graphs.operators():
        if "LSTM" in kind or "RNN" in kind:
            tensors = graphs.model.subgraphs[index].tensors
            name = f"{kind.rpartition('_')[2].lower()}_{len(found.layers) + len(found.skipped)}"
            inputs = [None if k < 0 else tensors[k] for k in operator.inputs]
            found.add(name, (), _layer, name, kind, operator.builtinOptions, inputs, graphs)
            recurrent |= {tensor.buffer for tensor in inputs if tensor is not None}
    for graph in graphs.model.subgraphs:
        for tensor in graph.tensors:
            if tensor.buffer not in recurrent and (array := graphs.stored(tensor)) is not None:
                found.outside[(tensor.name or b"").decode(errors="replace") or str(tensor.buffer)] = Tensor.of(array)
    return found


def _layer(name: str, kind: str, options: Any, inputs: Sequence[Any], graphs: Graphs) -> Layer:
    def values(tensor: Any) -> Array:
        check_claim(name, tensor.shape, len(graphs.content))
        if (array := graphs.stored(tensor)) is None:
            raise Unreadable("has weights that other operators compute")
        return Tensor.of(array).values()

    def lstm(own: Sequence[Any]) -> Weights:
        def joined(start: int, stop: int) -> Array:
            """With coupled gates, the input gate has no weights."""
            others = [values(tensor) for tensor in own[start + 1 : stop]]
            return np.concatenate([0 * others[0] if own[start] is None else values(own[start]), *others])

        if own[16] is not None:
            raise Unreadable("has a projection bias")
        projection = None if own[15] is None else values(own[15])
        peepholes = None if own[9] is None else joined(8, 11)
        return Weights(joined(0, 4), joined(4, 8), joined(11, 15), 0 * joined(11, 15), projection, peepholes)

    if kind == "UNIDIRECTIONAL_SEQUENCE_RNN":
        w_ih, w_hh, bias = map(values, inputs[1:4])
        cell, weights = "rnn-tanh", [Weights(w_ih, w_hh, bias, 0 * bias)]
    elif kind in ("UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"):
        starts = (1,) if kind.startswith("UNI") else (1, 1 + _LSTM_INPUTS)
        if kind.startswith("UNI") and any(tensor is not None for tensor in inputs[20:]):
            raise Unreadable("has a layer norm")
        cell, weights = "lstm", [lstm(inputs[start : start + _LSTM_INPUTS]) for start in starts]
    else:
        raise Unreadable(f"is a {kind} operator, which is not read")
    if options.fusedActivationFunction not in _ACTIVATIONS or getattr(options, "projClip", False):
        raise Unreadable("has a clipped activation or projection")
    check_shapes(weights, cell)
    coupled = "input" if cell == "lstm" and inputs[1] is None else ""
    declared = Conventions(cell_clip=float(getattr(options, "cellClip", 0)), coupled=coupled)
    layer = Layer(name, cell, tuple(weights), "float32", "reference", declared=declared, ordered=True)
    start = "keeps its state from one call to the next"
    return replace(layer.activated(_ACTIVATIONS[options.fusedActivationFunction]), start=start)
