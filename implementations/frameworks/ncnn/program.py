"""A whole model in ncnn, on the CPU and in float32."""

import re
from pathlib import Path

import ncnn
import numpy as np

from ....cases.dtypes import Array
from ....cases.errors import UsageError
from ....cases.problem import Outputs
from ...layers.tensors import Found
from ...programs.program import Description, Program, TensorSpec
from ...programs.trees import Inputs
from .file import GATES, Line, find_layers, read_lines, read_tensors

_NARROW_TYPES = ("fp16_arithmetic", "fp16_packed", "fp16_storage", "bf16_storage")  # on by default on some processors
_NO_AXIS = 233  # ncnn's number for a tensor that has no batch axis, or keeps it among its others
_BATCH_AXIS = re.compile(r'ex\.input\("(\w+)".*batch_index=(\d+)|(\w+)\.numpy\(batch_index=(\d+)')


class NcnnProgram(Program):
    def __init__(self, text: str, content: bytes, batch_axes: dict[str, int]) -> None:
        self._text, self._content, self._given_axes = text, content, batch_axes
        self._lines, self._tensors = read_lines(text), read_tensors(text, content)
        self._net = ncnn.Net()
        self._net.opt.num_threads = 1
        for option in _NARROW_TYPES:
            setattr(self._net.opt, f"use_{option}", False)
        self._net.load_param_mem(text)
        self._net.load_model_mem(content)
        self._inputs = list(self._net.input_names())
        # pnnx numbers the outputs in the model's order, and ncnn lists them in the order of computing.
        self._outputs = sorted(self._net.output_names(), key=lambda name: (len(name), name))
        states = [name for line in self._lines if line.kind in GATES for name in line.inputs[1:] + line.outputs[1:]]
        self._batch_axes = batch_axes | dict.fromkeys(states, 1)

    def _reader(self, name: str) -> Line:
        line = next(line for line in self._lines if name in line.inputs)
        return self._reader(line.outputs[0]) if line.kind == "Split" else line

    def describe(self) -> Description:
        readers = {name: self._reader(name) for name in self._inputs}
        types = {array.dtype.name for arrays in self._tensors.values() for array in arrays}
        inputs = []
        for name, line in readers.items():
            vocabulary = line.number(1) if line.kind == "Embed" else 0
            inputs.append(TensorSpec(name, "int32" if vocabulary else "", vocabulary=vocabulary))
        return Description(
            tuple(inputs),
            exported=True,
            precision=next((kind for kind in ("int8", "float16") if kind in types), ""),
            tables=tuple(spec.vocabulary for spec in inputs if spec.vocabulary),
            widths=tuple(filter(None, map(Line.width, self._lines))),
            bidirectional=any(line.kind in GATES and line.number(2) for line in self._lines),
            weight_bytes=sum(weight.nbytes for weight in self.weights().values()),
        )

    def run(self, inputs: Inputs) -> Outputs:
        outputs = {}
        with self._net.create_extractor() as extractor:
            for name in self._inputs:
                array, axis = inputs[name], self._batch_axes.get(name, 0)
                self._check(name, array if axis == _NO_AXIS else np.take(array, 0, axis))
                array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int32)
                extractor.input(name, ncnn.Mat(array, batch_index=axis).clone())
            for name in self._outputs:
                status, result = extractor.extract(name)
                if status:
                    raise RuntimeError(f"ncnn returned the status {status} for {name}")
                outputs[name] = np.array(result.numpy(batch_index=self._batch_axes.get(name, 0)))
        # A final state takes its axes from the initial one, which pnnx may have given one more.
        for line in (line for line in self._lines if line.kind in GATES):
            for name in outputs.keys() & line.outputs[1:]:
                outputs[name] = outputs[name].reshape(line.directions, -1, outputs[name].shape[-1])
        return outputs

    def _check(self, name: str, array: Array) -> None:
        """ncnn checks no shape, and would read past the end."""
        line = self._reader(name)
        if line.kind in GATES and name in line.inputs[1:]:
            fits = array.size == line.directions * (line.hidden if name in line.inputs[2:] else line.number(0))
        elif line.kind == "InnerProduct":
            fits = line.width() in (array.size, *array.shape[1:2])
        else:
            fits = not line.width() or array.shape[1:] == (line.width(),)
        if not fits or not array.size:
            raise ValueError(f"a row of {name} has the shape {array.shape}, which the layer {line.name} does not take")

    def _floating(self, tensors: dict[str, list[Array]]) -> Outputs:
        """A layer's first tensor is its matrix."""
        found = {}
        for line in self._lines:
            for k, array in enumerate(tensors[line.name]):
                if array.dtype.kind == "f":
                    found[f"{line.name}.{k}"] = array.reshape(-1, line.width()) if line.width() and not k else array
        return found

    def weights(self) -> Outputs:
        return {name: array.astype(np.float32) for name, array in self._floating(self._tensors).items()}

    def with_weights(self, weights: Outputs) -> Program:
        content = bytearray(self._content)
        for name, array in self._floating(read_tensors(self._text, content)).items():
            array[...] = weights.get(name, array)
        return NcnnProgram(self._text, bytes(content), self._given_axes)

    def find_layers(self) -> Found:
        return find_layers(self._lines, self._tensors)

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "ncnn": str(ncnn.__version__)}


def _batch_axes(path: Path) -> dict[str, int]:
    """The `.param` does not have them. pnnx writes them into a script beside it, which is read as text."""
    script = path.with_name(path.name.removesuffix(".ncnn.param") + "_ncnn.py")
    matches = _BATCH_AXIS.finditer(script.read_text() if script.is_file() else "")
    return {match[1] or match[3]: int(match[2] or match[4]) for match in matches}


def open_file(path: Path, part: str) -> Program:
    text, weights = path.read_text(), path.with_suffix(".bin")
    if "pnnx.Input" in text:
        raise UsageError(f"{path} is pnnx's own form of the model. Name the .ncnn.param file beside it.")
    if not weights.is_file():
        raise UsageError(f"{path} keeps its weights in {weights.name}. Put that file beside it.")
    return NcnnProgram(text, weights.read_bytes(), _batch_axes(path))
