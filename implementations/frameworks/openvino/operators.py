"""OpenVINO's recurrent operators, reached as most people reach them: from an ONNX model."""

import functools
from typing import Any

from ....cases.problem import Outputs, Problem
from ...adapter import Run
from ..onnx.operators import build_model, inputs_of
from ..onnx.runtime import OnnxRuntime
from .program import ABOUT, OpenVinoProgram, read_model


class OpenVinoOperators(OnnxRuntime):
    """It runs trained layers too, for `openvino:model.onnx`."""

    def __init__(self, axes: str = "fixed") -> None:
        self._fixed = axes == "fixed"

    def run(self, problem: Problem) -> Outputs:
        return self.load(build_model(problem))(problem)

    def load(self, proto: Any) -> Run:
        return functools.partial(self._run_model, proto.SerializeToString())

    def _run_model(self, saved: bytes, problem: Problem) -> Outputs:
        model, inputs = read_model(saved), inputs_of(problem)
        if self._fixed:
            model.reshape({name: list(array.shape) for name, array in inputs.items()})
        outputs = OpenVinoProgram(model).run(inputs)
        return dict(zip(problem.output_shapes, outputs.values(), strict=True))

    def about(self) -> dict[str, str]:
        return ABOUT
