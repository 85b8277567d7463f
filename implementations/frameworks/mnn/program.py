"""A whole model in MNN, on the CPU and in float32."""

import tempfile
from pathlib import Path
from typing import Any

# Never MNN.tools: importing it installs a usage logger, and calls MNN's makers.
import MNN
import numpy as np

from ....cases.problem import Outputs
from ...programs.program import Description, Program, TensorSpec
from ...programs.trees import Inputs
from .file import read_stored

_DTYPES = {"float": "float32", "int": "int32"}


def _spec(name: str, variable: Any) -> TensorSpec:
    """MNN's converter writes 1 for a first axis that was free."""
    shape = tuple("" if size < 0 else size for size in variable.shape)
    dtype = str(variable.dtype).removeprefix("dtype.")
    return TensorSpec(name, _DTYPES.get(dtype, dtype), shape)


class MnnProgram(Program):
    def __init__(self, path: Path) -> None:
        self._content, self._stored = path.read_bytes(), read_stored(path.read_bytes())
        self._module = MNN.nn.load_module_from_file(str(path), [], [], precision_mode=MNN.expr.PrecisionMode.High)
        info = self._module.get_info()
        self._variables, self._outputs = dict(zip(info["inputNames"], info["inputs"])), info["outputNames"]

    def describe(self) -> Description:
        return Description(
            tuple(_spec(name, variable) for name, variable in self._variables.items()),
            exported=True,
            precision=max(self._stored.narrow_types, default=""),
            weight_bytes=sum(weight.nbytes for weight in self._stored.weights.values()),
        )

    def run(self, inputs: Inputs) -> Outputs:
        arguments = []
        for name, variable in self._variables.items():
            spec = _spec(name, variable)
            array = np.array(inputs[name], spec.dtype, order="C")
            # MNN checks no shape.
            if array.ndim != len(spec.shape or ()) or any(
                n not in ("", m) for n, m in zip(spec.shape or (), array.shape)
            ):
                raise ValueError(f"{name} has the shape {array.shape}, and the file takes {variable.shape}")
            plain = MNN.expr.NHWC if variable.data_format == MNN.expr.NHWC else MNN.expr.NCHW
            arguments.append(MNN.expr.const(array, list(array.shape), plain, variable.dtype))
            if variable.data_format != plain:
                arguments[-1] = MNN.expr.convert(arguments[-1], variable.data_format)
        results = self._module.forward(arguments)
        if not results:
            raise RuntimeError("MNN returned no output")
        return {name: _array(result) for name, result in zip(self._outputs, results)}

    def weights(self) -> Outputs:
        return self._stored.weights

    def with_weights(self, weights: Outputs) -> Program:
        content = bytearray(self._content)
        for name, array in read_stored(content).weights.items():
            array[...] = weights.get(name, array)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.mnn")).write_bytes(content)
            return MnnProgram(path)

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "mnn": str(MNN.version())}


def _array(variable: Any) -> Any:
    if variable.data_format == MNN.expr.NC4HW4:
        variable = MNN.expr.convert(variable, MNN.expr.NCHW)
    return np.array(variable.read())


def open_file(path: Path, part: str) -> Program:
    return MnnProgram(path)
