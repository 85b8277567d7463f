"""A live interpreter of LiteRT or TensorFlow Lite, as a side. It does not show its file, and so not its weights."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from ....cases.problem import Outputs
from ...programs.program import Description, Program
from ...programs.trees import Inputs, as_outputs
from .program import dequantised, quantised, scale_of, spec_of


class LiveInterpreter(Program):
    def __init__(self, interpreter: Any) -> None:
        self._interpreter = interpreter
        interpreter.allocate_tensors()
        self._inputs = {detail["name"]: detail for detail in interpreter.get_input_details()}
        self._outputs = {detail["name"]: detail for detail in interpreter.get_output_details()}
        for signature in list(interpreter.get_signature_list())[:1]:
            runner = interpreter.get_signature_runner(signature)
            self._inputs, self._outputs = runner.get_input_details(), runner.get_output_details()
            del runner  # while it lives, the interpreter refuses to be resized

    def describe(self) -> Description:
        inputs = []
        for name, detail in self._inputs.items():
            (scale, zero), spec = scale_of(detail), spec_of(name, detail)
            if scale:
                limits = np.iinfo(detail["dtype"])
                spec = replace(spec, bounds=(scale * (limits.min - zero), scale * (limits.max - zero)))
            inputs.append(spec)
        tensors = self._interpreter.get_tensor_details()
        has_quantised_ends = any(scale_of(each)[0] for each in (*self._inputs.values(), *self._outputs.values()))
        has_bytes = any(tensor["dtype"] == np.int8 and len(tensor["shape"]) > 1 for tensor in tensors)
        return Description(
            tuple(inputs),
            tuple(spec_of(name, detail) for name, detail in self._outputs.items()),
            exported=True,
            ordered=False,
            streams=True,
            precision="int8" if has_quantised_ends or has_bytes else "",
            calibrated=has_quantised_ends,
        )

    def run(self, inputs: Inputs) -> Outputs:
        given = {self._inputs[name]["index"]: quantised(array, self._inputs[name]) for name, array in inputs.items()}
        self._resize({index: array.shape for index, array in given.items()})
        for index, array in given.items():
            self._interpreter.set_tensor(index, array)
        self._interpreter.invoke()
        outputs = {name: self._interpreter.get_tensor(detail["index"]) for name, detail in self._outputs.items()}
        return as_outputs({name: dequantised(outputs[name], detail) for name, detail in self._outputs.items()})

    def _shapes(self) -> dict[int, tuple[int, ...]]:
        return {detail["index"]: tuple(detail["shape"]) for detail in self._interpreter.get_input_details()}

    def _resize(self, shapes: dict[int, tuple[int, ...]]) -> None:
        if shapes != self._shapes():
            for index, shape in shapes.items():
                self._interpreter.resize_tensor_input(index, shape, strict=True)
            self._interpreter.allocate_tensors()

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """The interpreter is left with the sizes that it had, and with its state reset."""
        shapes = self._shapes()
        self._interpreter.reset_all_variables()
        try:
            yield
        finally:
            self._resize(shapes)
            self._interpreter.reset_all_variables()

    def about(self) -> dict[str, str]:
        package = "tensorflow" if type(self._interpreter).__module__.startswith("tensorflow") else "ai-edge-litert"
        return {"device": "cpu"} | {each.name: each.version for each in metadata.distributions(name=package)}


def from_object(interpreter: object, inference: bool) -> Program:
    return LiveInterpreter(interpreter)
