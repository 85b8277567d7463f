"""A method of a `.pte` file, in ExecuTorch's runtime."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.tensor import get_scalar_type
from executorch.runtime import Runtime

from ....cases.problem import Outputs
from ...programs.program import Description, Program, TensorSpec
from ...programs.trees import Inputs, as_outputs

_SCALARS = {schema.Int: "int64", schema.Double: "float64", schema.Bool: "bool"}
_NARROW = {"CHAR": "int8", "BFLOAT16": "bfloat16", "HALF": "float16"}


class ExecuTorchProgram(Program):
    def __init__(self, content: bytes, method: str = "forward") -> None:
        self._content, self._file = content, deserialize_pte_binary(content)
        self._plans = sorted(self._file.program.execution_plan, key=lambda plan: plan.name != method)
        self._plan = self._plans[0]
        self._inputs = {f"input{k}": self._plan.values[index].val for k, index in enumerate(self._plan.inputs)}
        # A buffer that the model changes is written by an operator that works in place, such as copy_.
        self._holds_state = any(operator.name.endswith("_") for operator in self._plan.operators)
        self._load()

    def _load(self) -> None:
        self._loaded = Runtime.get().load_program(self._content)
        self._method = self._loaded.load_method(self._plan.name)

    def _tensors(self) -> list[Any]:
        return [value.val for value in self._plan.values if isinstance(value.val, schema.Tensor)]

    @functools.cached_property
    def _free_axes(self) -> set[tuple[str, int]]:
        """The file says which inputs may shrink, but not along which axes. Some axes of one size shrink together."""
        by_size: dict[int, list[tuple[str, int]]] = {}
        for name, value in self._inputs.items():
            if isinstance(value, schema.Tensor) and value.shape_dynamism != schema.TensorShapeDynamism.STATIC:
                for axis, size in enumerate(value.sizes):
                    by_size.setdefault(size, []).append((name, axis))
        free: set[tuple[str, int]] = set()
        for axes in (axes for size, axes in by_size.items() if size > 1):
            for count in range(1, len(axes) + 1):
                for group in itertools.combinations(axes, count):
                    if free.isdisjoint(group) and self._runs_shrunk(group):
                        free.update(group)
        # If none does, the export has not kept its promise, and the comparison should show that.
        return free or {axis for size, axes in by_size.items() if size > 1 for axis in axes}

    def _runs_shrunk(self, axes: tuple[tuple[str, int], ...]) -> bool:
        inputs = {}
        for name, value in self._inputs.items():
            shape = [size - ((name, axis) in axes) for axis, size in enumerate(getattr(value, "sizes", ()))]
            inputs[name] = np.ones(shape)
        try:
            self.run(inputs)
        except RuntimeError:
            return False
        finally:
            self._load()
        return True

    def _spec(self, name: str, value: Any) -> TensorSpec:
        if not isinstance(value, schema.Tensor):
            return TensorSpec(name, _SCALARS.get(type(value), ""), ())
        shape: list[int | str] = list(value.sizes)
        for axis in (axis for owner, axis in self._free_axes if owner == name):
            shape[axis] = f"up to {shape[axis]}"
        return TensorSpec(name, str(get_scalar_type(value.scalar_type)).removeprefix("torch."), tuple(shape))

    def describe(self) -> Description:
        bounds = {self._inputs[name].sizes[axis] for name, axis in self._free_axes}
        types = {tensor.scalar_type.name for tensor in self._tensors()}
        return Description(
            tuple(self._spec(name, value) for name, value in self._inputs.items()),
            framework="torch",
            exported=True,
            # A method without inputs only returns a constant, such as the longest sequence.
            entry_points=tuple(plan.name for plan in self._plans if plan.inputs),
            holds_state=self._holds_state,
            precision=next((precision for kind, precision in _NARROW.items() if kind in types), ""),
            weight_bytes=sum(weight.nbytes for weight in self.weights().values()),
            limits={f"up to {bound}": (1, bound) for bound in bounds},
        )

    def entry_point(self, name: str) -> Program:
        return ExecuTorchProgram(self._content, name)

    def run(self, inputs: Inputs) -> Outputs:
        arguments = []
        for name, value in self._inputs.items():
            if isinstance(value, schema.Tensor):
                arguments.append(torch.tensor(np.array(inputs[name], order="C")).to(get_scalar_type(value.scalar_type)))
            else:
                arguments.append(np.asarray(inputs[name], _SCALARS.get(type(value))).item())
        try:
            outputs = self._method.execute(arguments)
        except RuntimeError:
            self._load()  # a method that has failed halfway refuses every later call
            raise
        return as_outputs(outputs[0] if len(outputs) == 1 else outputs)

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        if self._holds_state:
            self._load()
        yield

    def weights(self) -> Outputs:
        """But for those that a delegate, such as XNNPACK, keeps in a form of its own."""
        weights = {}
        for tensor in self._tensors():
            if tensor.data_buffer_idx and not tensor.allocation_info and tensor.scalar_type.name == "FLOAT":
                data = self._file.program.constant_buffer[tensor.data_buffer_idx].storage
                values = np.frombuffer(data, np.float32, math.prod(tensor.sizes))
                weights[f"constant {tensor.data_buffer_idx}"] = values.reshape(tensor.sizes)
        return weights

    def with_weights(self, weights: Outputs) -> Program:
        file = deserialize_pte_binary(self._content)
        for name, array in weights.items():
            file.program.constant_buffer[int(name.split()[1])].storage = array.astype(np.float32).tobytes()
        return ExecuTorchProgram(bytes(serialize_pte_binary(file, extract_delegate_segments=True)), self._plan.name)

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "executorch": metadata.version("executorch")}


def open_file(path: Path, part: str) -> Program:
    return ExecuTorchProgram(path.read_bytes())
