"""Trained layers in ONNX Runtime, with every attribute that their nodes have."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from ....cases.problem import Outputs, Problem
from ...adapter import Run
from ...layers.layer import Layer
from ..recent import Recent
from .operators import OnnxOperators, build_model, inputs_of, load_model
from .program import OnnxProgram, in_evaluator


def with_attributes(model: Any, attributes: Sequence[Mapping[str, object]]) -> list[Any]:
    """The recurrent nodes of the model, each with its attributes set."""
    nodes = [node for node in model.graph.node if node.op_type in ("LSTM", "GRU", "RNN")]
    for node, own in zip(nodes, attributes, strict=True):
        set_attributes(node, own)
    return nodes


def set_attributes(node: Any, attributes: Mapping[str, object]) -> None:
    kept = [attribute for attribute in node.attribute if attribute.name not in attributes]
    del node.attribute[:]
    node.attribute.extend([*kept, *(helper.make_attribute(k, v) for k, v in attributes.items() if v != [])])


class OnnxRuntime:
    def load(self, model: Any) -> Run:
        return load_model(model)

    def prepare(self, layer: Layer, problem: Problem) -> Run:
        loaded: Recent[tuple[str, ...], Run] = Recent(2)  # by the inputs that it takes; each holds the weights

        def load(one: Problem) -> Run:
            model = build_model(one, linear_before_reset=False)
            with_attributes(model, [layer.native])
            return self.load(model)

        def run(one: Problem) -> Outputs:
            outputs = loaded.get((one.dtype, *inputs_of(one)), lambda: load(one))(one)
            # A reverse layer's outputs are handed over in the order of computing, as Keras leaves them.
            return outputs | {"y": outputs["y"][::-1]} if layer.backwards else outputs

        return run

    def about(self) -> dict[str, str]:
        return OnnxOperators().about()


class Evaluator(OnnxRuntime):
    """ONNX's own evaluator, in place of ONNX Runtime."""

    def load(self, model: Any) -> Run:
        program = OnnxProgram(model, in_evaluator)
        return lambda problem: program.run(inputs_of(problem))

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "onnx": onnx.__version__}
