"""TorchScript and `.pt2` files as programs. Saved code runs in the mode that it was saved in."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ....cases.errors import UsageError, quietly
from ...layers.tensors import Found
from ...programs.program import Description, Program, Tap, TensorSpec
from ...programs.trees import Inputs, mapped
from .file import as_tensor
from .names import find_among
from .program import TorchProgram

_SCALARS = {"int": "int64", "float": "float64", "bool": "bool"}


class _Saved(TorchProgram):
    """It has no Python layers to look at."""

    def __init__(self, module: Any) -> None:
        super().__init__(module, inference=False)

    def find_layers(self) -> Found:
        found = Found()
        find_among({name: as_tensor(tensor) for name, tensor in self.module.state_dict().items()}, found, "torch")
        return found

    def describe(self) -> Description:
        weights = self.module.state_dict()
        # Any matrix may be a table: trying ids tells which.
        tables = sorted({len(w) for w in weights.values() if torch.is_tensor(w) and w.ndim == 2})
        both = any(name.endswith("_reverse") for name in weights)
        return replace(super().describe(), tables=tuple(tables), bidirectional=both, exported=True)

    def weighted_layers(self, inputs: Inputs) -> tuple[()]:
        """Saved code no longer says which kind of layer holds a tensor."""
        return ()

    def widened(self) -> None:
        """Its types are part of what was saved."""


class Scripted(_Saved):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        specs = []
        for argument in module.forward.schema.arguments[1:]:
            scalar = _SCALARS.get(str(argument.type), "")
            specs.append(TensorSpec(argument.name, scalar, () if scalar else None, argument.has_default_value()))
        self.inputs = tuple(specs)
        graph = str(module.inlined_graph)
        self._mutable = "prim::SetAttr" in graph or any(True for _ in module.buffers())
        self._narrow = "int8" if "= quantized::" in graph or "= aten::quantized_" in graph else ""

    @contextlib.contextmanager
    def calling(self, taps: list[Tap] | None = None) -> Iterator[None]:
        # Its optimiser would recompile for each shape, and hide the inner tensors.
        with super().calling(taps), torch.jit.optimized_execution(False):
            yield

    @contextlib.contextmanager
    def _restoring(self) -> Iterator[None]:
        """Its attributes are not in its state dict, so calls go to a copy."""
        original = self.function
        self.function = self.module = copy.deepcopy(original) if self._mutable else original
        try:
            yield
        finally:
            self.function = self.module = original


class Exported(_Saved):
    def __init__(self, exported: Any) -> None:
        super().__init__(exported.module())
        self._exported = exported
        placeholders = [node for node in exported.graph.nodes if node.op == "placeholder"]
        own = placeholders[-len(exported.graph_signature.user_inputs) :]
        self._examples = {node.name: node.meta.get("val") for node in own}
        self.inputs = tuple(_spec(name, value) for name, value in self._examples.items() if torch.is_tensor(value))

    def describe(self) -> Description:
        ranges = self._exported.range_constraints.items()
        # torch records a lower bound of 2 where none was asked for.
        limits = {str(name): (int(r.lower) if r.lower > 2 else 1, int(min(r.upper, 2**31))) for name, r in ranges}
        return replace(super().describe(), limits=limits)

    def returned(self, inputs: Inputs, method: str = "", taps: list[Tap] | None = None, **as_they_are: Any) -> Any:
        flat = list((self._examples | mapped(self.converted, inputs)).values())
        arguments, keywords = torch.utils._pytree.tree_unflatten(flat, self._exported.call_spec.in_spec)
        with self.calling(taps):
            return self.function(*arguments, **keywords)


def _spec(name: str, example: Any) -> TensorSpec:
    shape = tuple(size if type(size) is int else str(size) for size in example.shape)
    return TensorSpec(name, str(example.dtype).removeprefix("torch."), shape)


def open_scripted(path: Path, part: str) -> Program:
    """`part` names a module inside it, as in `model.jit:encoder`."""
    with quietly():
        module = torch.jit.load(path, map_location="cpu")
    for name in filter(None, part.split(".")):
        inside = dict(module.named_children())
        if name not in inside:
            raise UsageError(f"{path} has no module {name!r} inside; it has {', '.join(inside) or 'none'}.")
        module = inside[name]
    return Scripted(module)


def open_exported(path: Path, part: str) -> Program:
    return Exported(torch.export.load(path))
