"""A live model of OpenVINO, as a side. One that is compiled runs as its owner has compiled it."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ....cases.problem import Outputs
from ...programs.program import Description, Program
from ...programs.trees import Inputs
from .program import ABOUT, HALVES, OpenVinoProgram, spec_of

_PRECISION = "INFERENCE_PRECISION_HINT"


class Compiled(Program):
    def __init__(self, compiled: Any) -> None:
        self._compiled, self._request = compiled, compiled.create_infer_request()
        self._inputs = tuple(spec_of(port, index) for index, port in enumerate(compiled.inputs))
        self._outputs = tuple(spec_of(port, index) for index, port in enumerate(compiled.outputs))

    def describe(self) -> Description:
        precision = ""
        if _PRECISION in self._compiled.get_property("SUPPORTED_PROPERTIES"):  # the device AUTO does not tell
            precision = self._compiled.get_property(_PRECISION).get_type_name()
        holds_state = bool(self._request.query_state())
        return Description(
            self._inputs, self._outputs, exported=True, holds_state=holds_state, precision=HALVES.get(precision, "")
        )

    def run(self, inputs: Inputs) -> Outputs:
        results = self._request.infer([inputs[spec.name] for spec in self._inputs]).to_tuple()
        return {spec.name: array for spec, array in zip(self._outputs, results)}

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        self._request.reset_state()
        yield

    def about(self) -> dict[str, str]:
        return ABOUT | {"device": " ".join(self._compiled.get_property("EXECUTION_DEVICES")).lower()}


def from_object(value: Any, inference: bool) -> Program:
    return Compiled(value) if hasattr(value, "create_infer_request") else OpenVinoProgram(value.clone())
