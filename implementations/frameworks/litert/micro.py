"""A whole TFLite model in TFLite Micro, the runtime for microcontrollers. LiteRT only describes the file."""

from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
from tflite_micro import runtime

from ....cases.dtypes import Array
from ....cases.errors import Unavailable
from ....cases.problem import Outputs
from ...programs.program import Description, Program
from ...programs.trees import Inputs
from .program import LiteProgram

# The runtime's own guess, ten times the file, is too small for a small model with long sequences.
_ARENA_BYTES = 2**26


class MicroProgram(LiteProgram):
    def _start(self) -> None:
        if self._subgraph:
            raise Unavailable(
                "TFLite Micro runs only a file's first graph. Convert this signature to a file of its own"
            )
        super()._start()
        configs = runtime.InterpreterConfig
        config = configs.kPreserveAllTensors if self._keep_all else configs.kAllocationRecording
        try:
            self._micro = runtime.Interpreter.from_bytes(self._content, None, _ARENA_BYTES, config)
        except RuntimeError as error:
            raise Unavailable(
                f"TFLite Micro cannot prepare it ({error}). It has fewer operators than LiteRT, and takes int8 weights "
                "only with int8 or int16 activations: convert it in float, or with a representative_dataset"
            ) from None

    def _reset(self) -> None:
        self._micro.reset()

    def describe(self) -> Description:
        """No tensor can be resized, so a free axis keeps the size that it is stored with."""
        description = super().describe()
        inputs = [replace(spec, shape=self._stored_shape(spec.name)) for spec in description.inputs]
        return replace(description, inputs=tuple(inputs), entry_points=description.entry_points[:1])

    def _stored_shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._inputs[name]["shape"].tolist())

    def _invoked(self, inputs: Inputs) -> Outputs:
        graph = self._graphs.model.subgraphs[0]
        for name, array in inputs.items():
            if array.shape != self._stored_shape(name):
                raise ValueError(f"TFLite Micro takes {name} only with the shape {list(self._stored_shape(name))}")
            self._micro.set_input(array, list(graph.inputs).index(self._inputs[name]["index"]))
        self._micro.invoke()
        places = {name: list(graph.outputs).index(detail["index"]) for name, detail in self._outputs.items()}
        return {name: np.array(self._micro.get_output(place)) for name, place in places.items()}

    def _tensor(self, index: int, subgraph: int) -> Array:
        shape = self._graphs.model.subgraphs[subgraph].tensors[index].shape
        return np.array(self._micro.GetTensor(int(index), subgraph)["tensor_data"]).reshape(shape)

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "tflite-micro": metadata.version("tflite-micro")}


def open_file(path: Path, part: str) -> Program:
    return MicroProgram(path.read_bytes())
