"""An ONNX model with the reference in place of its recurrent nodes. The nodes between them run in ONNX Runtime."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ....cases.layouts import length_mask
from ....cases.problem import Outputs
from ...layers.layer import Layer
from ...programs.program import Program
from ...programs.stand_in import StandIn
from ...programs.trees import Inputs, as_outputs
from ...reference.activations import ACTIVATIONS
from .file import is_recurrent, read_proto, without_functions
from .operators import open_session
from .tensors import graphs, subgraphs

Values: TypeAlias = dict[str, Any]  # by the name in the graph
Step: TypeAlias = Callable[[Values], None]  # it adds what it computes


class WithStandIn(Program):
    def __init__(self, model: Any, stand_in: StandIn) -> None:
        self._model, self._stand_in = without_functions(model), stand_in
        found = read_proto(self._model, "", self._model.ByteSize())
        layers = {place: layer for layer in found.layers if not layer.unmodelled for place in layer.nodes}
        nodes = list(_recurrent_nodes(self._model.graph))
        self._layers = {nodes[place].SerializeToString(): layer for place, layer in layers.items()}
        self._steps = self._steps_of(self._model.graph, {})

    def run(self, inputs: Inputs) -> Outputs:
        values = dict(inputs)
        for step in self._steps:
            step(values)
        return as_outputs({output.name: values[output.name] for output in self._model.graph.output})

    def _steps_of(self, graph: Any, outer: Values) -> list[Step]:
        """`outer` has the stored tensors of the graphs around it."""
        stored = outer | {tensor.name: tensor for tensor in graph.initializer}
        nodes = []
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].HasField("t"):
                stored[node.output[0]] = node.attribute[0].t
            else:
                nodes.append(node)
        steps: list[Step] = []
        done = 0
        for is_replaced, alike in itertools.groupby(nodes, self._is_replaced):
            group = list(alike)
            done += len(group)
            if is_replaced:
                steps += [self._in_python(node, stored) for node in group]
            else:
                wanted = _read_by(nodes[done:]) | {output.name for output in graph.output}
                steps.append(_Session(self._model, group, stored, wanted))
        return steps

    def _is_replaced(self, node: Any) -> bool:
        if node.op_type == "If":
            return any(self._is_replaced(inner) for branch in subgraphs(node) for inner in branch.node)
        return node.op_type in ("Tanh", "Sigmoid") or (is_recurrent(node) and node.SerializeToString() in self._layers)

    def _in_python(self, node: Any, stored: Values) -> Step:
        if node.op_type == "If":
            branches = {each.name: (each.g, self._steps_of(each.g, stored)) for each in node.attribute}
            return functools.partial(_branch, node, branches)
        if not is_recurrent(node):
            return functools.partial(self._activation, node)
        return functools.partial(self._recurrence, node, self._layers[node.SerializeToString()], stored)

    def _activation(self, node: Any, values: Values) -> None:
        name, a = node.op_type.lower(), values[node.input[0]]
        values[node.output[0]] = self._stand_in.activation(name, a, ACTIVATIONS[name].value(a))

    def _recurrence(self, node: Any, layer: Layer, stored: Values, values: Values) -> None:
        def given(place: int) -> Any:
            name = node.input[place] if place < len(node.input) else ""
            return numpy_helper.to_array(stored[name]) if name in stored else values.get(name)

        x, lengths = given(0), given(4)
        zeros = np.zeros((layer.directions, x.shape[1], layer.hidden))
        initial = [given(5), given(6)] if layer.cell == "lstm" else [given(5)]
        states = list(zip(*(zeros if part is None else part for part in initial)))
        y, finals = self._stand_in.run(layer, x, states, None if lengths is None else length_mask(lengths, len(x)))
        results = [y.reshape(*y.shape[:2], layer.directions, -1).swapaxes(1, 2), *map(np.stack, zip(*finals))]
        values |= {name: array.astype(x.dtype, order="C") for name, array in zip(node.output, results) if name}


def _recurrent_nodes(graph: Any) -> Any:
    """In the order in which `Layer.nodes` counts them."""
    for node in graph.node:
        if is_recurrent(node):
            yield node
        for inner in subgraphs(node):
            yield from _recurrent_nodes(inner)


def _branch(node: Any, branches: dict[str, tuple[Any, list[Step]]], values: Values) -> None:
    graph, steps = branches["then_branch" if values[node.input[0]].all() else "else_branch"]
    for step in steps:
        step(values)
    values |= {name: values[output.name] for name, output in zip(node.output, graph.output)}


def _read_by(nodes: Sequence[Any]) -> set[str]:
    """The names that the nodes read, in their subgraphs too."""
    inner = [each for node in nodes for outer in subgraphs(node) for graph in graphs(outer) for each in graph.node]
    return {name for node in (*nodes, *inner) for name in node.input}


class _Session:
    """Some nodes as a model of their own. It is made at the first call, which shows the types of their inputs."""

    def __init__(self, model: Any, nodes: list[Any], stored: Values, wanted: set[str]) -> None:
        self._model, self._nodes, self._stored = model, nodes, stored
        self._outputs = [name for node in nodes for name in node.output if name and name in wanted]
        self._inputs: list[str] = []
        self._session: Any = None

    def __call__(self, values: Values) -> None:
        if not self._outputs:
            return
        if self._session is None:
            self._open(values)
        values |= zip(self._outputs, self._session.run(None, {name: values[name] for name in self._inputs}))

    def _open(self, values: Values) -> None:
        read = sorted(_read_by(self._nodes) - {name for node in self._nodes for name in node.output})
        self._inputs = [name for name in read if name in values and name not in self._stored]
        inputs = []
        for name in self._inputs:
            kind = helper.np_dtype_to_tensor_dtype(values[name].dtype)
            inputs.append(helper.make_tensor_value_info(name, kind, None))
        graph = helper.make_graph(self._nodes, "part", inputs, [onnx.ValueInfoProto(name=n) for n in self._outputs])
        for name in filter(self._stored.__contains__, read):
            graph.initializer.append(self._stored[name])
            graph.initializer[-1].name = name
        ir_version = max(self._model.ir_version, 4)  # before that, every stored tensor had to be an input too
        self._session = open_session(
            helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=ir_version)
        )
