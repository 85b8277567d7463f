"""torch modules, functions of tensors, TorchScript and `.pt2` files as programs."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....cases.errors import UsageError, quietly
from ....cases.problem import Outputs
from ...layers.tensors import Found
from ...programs.program import Description, Program, Shake, Tap, TensorSpec, narrowest
from ...programs.python import as_array, as_outputs, call, flattened, parameters
from . import live
from .devices import device_name, differentiable, may_use_tf32
from .file import as_tensor
from .names import find_among
from .taps import recording


class TorchProgram(Program):
    """A module, or any callable on tensors."""

    def __init__(self, function: Any, inference: bool = True) -> None:
        self.function, self.inference = function, inference
        # What a function only closes over cannot be reached, but a bound method's module can.
        owner = getattr(function, "__self__", function)
        self.module = owner if isinstance(owner, torch.nn.Module) else torch.nn.Module()
        self.inputs = self._signature()
        first = next((p for p in self.module.parameters() if p.is_floating_point()), torch.zeros(()))
        self._device, self._dtype = first.device, first.dtype
        self._own_dtype = next(self.module.parameters(), None) is not None

    def _signature(self) -> tuple[TensorSpec, ...]:
        return parameters(getattr(self.function, "forward", self.function))

    def describe(self) -> Description:
        parts, weights = list(self.module.modules()), self._weights(self.module)
        quantised = any("quantized" in type(part).__module__ for part in parts)
        tables = [part.num_embeddings for part in parts if hasattr(part, "num_embeddings")]
        random = [part for part in parts if part.training and _acts_in_training(part)]
        dtype = str(self._dtype).removeprefix("torch.")
        inputs = tuple(replace(spec, dtype=spec.dtype or dtype) if dtype == "float64" else spec for spec in self.inputs)
        tf32 = "tf32" if may_use_tf32(self._device, self._dtype) else ""
        samples = [as_array(w.flatten()[:256])[None] for w in weights if w.ndim > 1 and not w.is_meta]
        return Description(
            inputs,
            framework="torch",
            streams=any(hasattr(self.module, name) for name in ("reset_state", "reset_states")),
            precision="int8" if quantised else narrowest(samples) or tf32,
            vocabulary=min(tables, default=0),
            bidirectional=any(getattr(part, "bidirectional", False) for part in parts),
            weight_bytes=sum(w.numel() * w.element_size() for w in weights),
            has_gradients=not quantised,
            notes=("is in training mode; it was run after eval(), and put back",) if random and self.inference else (),
        )

    @staticmethod
    def _weights(module: Any) -> list[Any]:
        return [w for w in itertools.chain(module.parameters(), module.buffers()) if w.is_floating_point()]

    def _tensors(self, inputs: Outputs) -> dict[str, Any]:
        tensors = {name: torch.tensor(array) for name, array in inputs.items()}
        for name, tensor in tensors.items():
            if tensor.is_floating_point() and self._own_dtype:
                tensors[name] = tensor.to(self._device, self._dtype)
            elif tensor.ndim > 1:  # lengths stay where packing wants them
                tensors[name] = tensor.to(self._device)
        return tensors

    def _call(self, tensors: dict[str, Any]) -> object:
        return call(self.function, self.inputs, tensors)

    def run(self, inputs: Outputs) -> Outputs:
        with torch.no_grad():
            return as_outputs(self._call(self._tensors(inputs)))

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """A module may keep state in any attribute, so all of them are put back."""
        parts = list(self.module.modules())
        attributes = [{k: copy.copy(v) if type(v) in (list, dict) else v for k, v in vars(p).items()} for p in parts]
        loose = [v for part in parts for v in vars(part).values() if torch.is_tensor(v)]
        tensors = [(t, t.detach().clone()) for t in (*self.module.buffers(), *loose) if not t.requires_grad]
        try:
            if self.inference:
                self.module.eval()
            yield
        finally:
            for part, before in zip(parts, attributes):
                vars(part).clear()
                vars(part).update(before)
            for tensor, values in tensors:
                if not torch.equal(tensor, values):
                    tensor.copy_(values)

    def twin(self, shake: Shake, stream: np.random.Generator) -> Program:
        try:
            twin = copy.copy(self)
            twin.function, twin.module = copy.deepcopy((self.function, self.module))
        except (RuntimeError, TypeError):  # it holds something that cannot be copied
            return self
        with torch.no_grad():
            for weight in self._weights(twin.module):
                weight.copy_(torch.from_numpy(shake(as_array(weight), stream)))
        return twin

    def tap(self, inputs: Outputs) -> tuple[Outputs, list[Tap]]:
        with recording(self.module) as taps:
            outputs = self.run(inputs)
        return outputs, taps

    def gradients(self, inputs: Outputs, wanted: list[str], cotangents: Outputs) -> Outputs:
        tensors = self._tensors(inputs)
        leaves = [tensors[name].requires_grad_() for name in wanted]
        with torch.enable_grad(), differentiable(self.module):
            # Clones, since a model may change its input in place.
            outputs = dict(flattened(self._call({name: tensor.clone() for name, tensor in tensors.items()})))
            terms = [(outputs[name] * outputs[name].new_tensor(d)).sum() for name, d in cotangents.items()]
        terms = [term for term in terms if term.requires_grad]
        found = torch.autograd.grad(terms, leaves, materialize_grads=True) if terms else ()
        return {name: as_array(gradient) for name, gradient in zip(wanted, found)}

    def find_layers(self) -> Found:
        found = live.find_layers(self.module)
        # A layer's own object cannot leave this process.
        return replace(found, layers=[replace(layer, live=None) for layer in found.layers])

    def about(self) -> dict[str, str]:
        return {"device": device_name(self._device), "torch": str(torch.__version__)}


def _acts_in_training(part: Any) -> bool:
    dropout = getattr(part, "p", None) if "Dropout" in type(part).__name__ else getattr(part, "dropout", None)
    return "BatchNorm" in type(part).__name__ or (isinstance(dropout, float) and dropout > 0)


class _Compiled(TorchProgram):
    """Saved code runs in the mode that it was saved in, and has no Python layers to look at."""

    def find_layers(self) -> Found:
        found = Found()
        find_among({name: as_tensor(tensor) for name, tensor in self.module.state_dict().items()}, found, "torch")
        return found

    def describe(self) -> Description:
        weights = self.module.state_dict()
        tables = [len(w) for name, w in weights.items() if "emb" in name.lower() and w.ndim == 2]
        both = any(name.endswith("_reverse") for name in weights)
        return replace(super().describe(), vocabulary=min(tables, default=0), bidirectional=both, exported=True)


class Scripted(_Compiled):
    def _signature(self) -> tuple[TensorSpec, ...]:
        specs = []
        for argument in self.function.forward.schema.arguments[1:]:
            kind = str(argument.type)
            if not argument.has_default_value() or "Tensor" in kind:
                scalar = {"int": "int64", "float": "float64", "bool": "bool"}.get(kind)
                optional = argument.has_default_value()
                specs.append(TensorSpec(argument.name, scalar or "", () if scalar else None, optional))
        return tuple(specs)

    def describe(self) -> Description:
        described = super().describe()
        quantised = "quantized" in str(self.function.inlined_graph)
        return replace(described, precision="int8", has_gradients=False) if quantised else described

    def _call(self, tensors: dict[str, Any]) -> object:
        scalars = {spec.name: tensors[spec.name].item() for spec in self.inputs if spec.shape == ()}
        # Its optimiser would recompile for each shape, and hide the inner tensors.
        with torch.jit.optimized_execution(False):
            return call(self.function, self.inputs, tensors | scalars)

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """Its attributes are not in its state dict, so calls go to a copy."""
        original = self.function
        if "_mutable" not in vars(self):
            self._mutable = "prim::SetAttr" in str(original.inlined_graph) or any(True for _ in original.buffers())
        self.function = copy.deepcopy(original) if self._mutable else original
        try:
            yield
        finally:
            self.function = original


class Exported(_Compiled):
    def __init__(self, exported: Any) -> None:
        self._exported = exported
        super().__init__(exported.module(), inference=False)

    def _examples(self) -> dict[str, Any]:
        wanted = self._exported.graph_signature.user_inputs
        return {node.name: node.meta["val"] for node in self._exported.graph.nodes if node.name in wanted}

    def _signature(self) -> tuple[TensorSpec, ...]:
        return tuple(
            TensorSpec(
                name, str(v.dtype).removeprefix("torch."), tuple(n if type(n) is int else str(n) for n in v.shape)
            )
            for name, v in self._examples().items()
            if torch.is_tensor(v)
        )

    def describe(self) -> Description:
        ranges = self._exported.range_constraints.items()
        # torch records a lower bound of 2 where none was asked for.
        limits = {str(name): (int(r.lower) if r.lower > 2 else 1, int(min(r.upper, 2**31))) for name, r in ranges}
        return replace(super().describe(), limits=limits)

    def _call(self, tensors: dict[str, Any]) -> object:
        inputs = iter(tensors[spec.name] for spec in self.inputs)
        leaves = [n.meta.get("val") for n in self._exported.graph.nodes if n.op == "placeholder"]
        count = len(self._exported.graph_signature.user_inputs)
        flat = [next(inputs) if torch.is_tensor(leaf) else leaf for leaf in leaves[-count:]]
        arguments, keywords = torch.utils._pytree.tree_unflatten(flat, self._exported.call_spec.in_spec)
        return self.function(*arguments, **keywords)


def open_scripted(path: Path, part: str) -> Program:
    """`part` names a module inside it, as in `model.jit:encoder`."""
    with quietly():
        module = torch.jit.load(path, map_location="cpu")
    for name in filter(None, part.split(".")):
        inside = dict(module.named_children())
        if name not in inside:
            raise UsageError(f"{path} has no module {name!r} inside; it has {', '.join(inside) or 'none'}.")
        module = inside[name]
    return Scripted(module, inference=False)


def open_exported(path: Path, part: str) -> Program:
    return Exported(torch.export.load(path))


def from_object(value: Callable[..., object], inference: bool) -> Program:
    if isinstance(value, torch.jit.ScriptModule):
        return Scripted(copy.deepcopy(value).eval() if inference else value, inference=False)
    return TorchProgram(value, inference)
