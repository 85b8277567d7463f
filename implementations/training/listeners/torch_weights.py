"""The modules and tensors that a torch script trains, under names that stay the same as more are met."""

from __future__ import annotations

import contextlib
import copy
import weakref
from typing import TYPE_CHECKING, Any, Callable, Iterator

import numpy as np
import torch
from torch import nn

from .. import places
from ..patching import in_newer_python, wrap
from ..trace import Met

if TYPE_CHECKING:
    from ....cases.dtypes import Array
    from ...weights.record import WeightedLayer


def as_array(tensor: Any) -> Array:
    """Return a copy, in float32 if the tensor has a half type."""
    if not torch.is_tensor(tensor):
        return np.array(tensor)
    tensor = tensor.detach()
    if tensor.is_sparse:
        tensor = tensor.to_dense()
    if tensor.dtype in (torch.float16, torch.bfloat16):
        tensor = tensor.float()
    return np.array(tensor.cpu().numpy())


@contextlib.contextmanager
def left_as_it_is(module: Any) -> Iterator[None]:
    """Put back whatever a call leaves in a model: running statistics, and any attribute."""
    attributes = [(part, copy.copy(vars(part))) for part in module.modules()]
    buffers = [(buffer, buffer.detach().clone()) for buffer in module.buffers()]
    try:
        yield
    finally:
        for part, before in attributes:
            vars(part).update(before)
        for buffer, values in buffers:
            buffer.data.copy_(values)


class Modules:
    def __init__(self) -> None:
        self.roots: dict[str, Any] = {}  # by the prefix of their tensors' names, which the only one does without
        self.loose: dict[str, Any] = {}  # tensors that are trained, and belong to no module that was called
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._held: set[int] = set()
        self._parameters: dict[str, Any] = {}
        self._buffers: dict[str, tuple[Any, str]] = {}  # a module may replace a buffer, so it is looked up each time
        self._layers: tuple[WeightedLayer, ...] = ()
        wrap(nn.Module, "__init__", self._note_making)
        places.remember_making(nn.Module)

    def holds(self, module: Any) -> bool:
        return id(module) in self._held

    def parameters(self) -> dict[str, Any]:
        return self._parameters

    def tensors(self) -> dict[str, Any]:
        buffers = {name: getattr(module, attribute) for name, (module, attribute) in self._buffers.items()}
        return {**self._parameters, **buffers}

    def owner(self) -> Any:
        """Return a module in which every tensor has its name."""
        if list(self.roots) == [""]:
            return self.roots[""]
        owner = nn.Module()
        for name, root in self.roots.items():
            if name:
                owner.add_module(name, root)
            else:
                for table in ("_modules", "_parameters", "_buffers"):
                    vars(owner)[table].update(vars(root)[table])
        return owner

    def add(self, module: Any) -> Any:
        """Add the largest module that holds this one, and return it."""
        alive = [made for made in self._made.values() if "_modules" in vars(made) and list(made.parameters())]
        holders = [made for made in alive if any(part is module for part in made.modules())]
        root = max([module, *holders], key=lambda holder: len(list(holder.modules())))
        parts = {id(part) for part in root.modules()}
        is_alone = not self.roots and all(id(made) in parts for made in alive)
        self.roots["" if is_alone else self._name_of(root, "model")] = root
        self._held |= parts
        return root

    def add_loose(self, loss: Any, has_called_modules: bool) -> bool:
        """Add the tensors that a loss depends on, and that are not yet known. Say whether there are any."""
        known = {id(tensor) for tensor in self._parameters.values()}
        names = _names_in_the_script()
        count = len(self.loose)
        for leaf in _leaves_of(loss):
            is_a_weight = isinstance(leaf, nn.Parameter) or not has_called_modules
            if is_a_weight and id(leaf) not in known:
                self.loose[names.get(id(leaf), f"tensor_{len(self.loose)}")] = leaf
        return len(self.loose) > count

    def met(self, call: Callable[[], object] | None) -> Met:
        """Describe all weights. `call` is the call that is about to be made, which shows the order of their use."""
        owner = self.owner()
        if call and any(type(tensor).__name__ == "UninitializedParameter" for tensor in owner.parameters()):
            call()  # a lazy module makes its weights in its first call
        self._parameters = {**dict(owner.named_parameters()), **self.loose}
        for prefix, module in owner.named_modules():
            for attribute, buffer in module.named_buffers(recurse=False):
                if buffer.is_floating_point() and attribute.startswith("running_"):
                    self._buffers[f"{prefix}.{attribute}".lstrip(".")] = module, attribute
        further_layers = in_newer_python("frameworks.torch.training.replay:further_layers")
        if further_layers and call:
            self._layers += further_layers(owner, call, self._layers)
        weights = {name: as_array(tensor) for name, tensor in self.tensors().items()}
        frozen = tuple(name for name, tensor in self.tensors().items() if not tensor.requires_grad)
        return Met("torch", weights, frozen, self._layers)

    def _note_making(self, initialise: Callable[..., None], module: Any, *arguments: Any, **options: Any) -> None:
        initialise(module, *arguments, **options)
        self._made[id(module)] = module

    def _name_of(self, root: Any, otherwise: str) -> str:
        name = _names_in_the_script().get(id(root), otherwise)
        if name in self.roots or hasattr(self.owner(), name):
            return f"{name}_{len(self.roots) + 1}"
        return name


def _names_in_the_script() -> dict[int, str]:
    names = {}
    for frame in places.user_frames():
        for name, value in (*frame.f_locals.items(), *frame.f_globals.items()):
            if isinstance(value, (nn.Module, torch.Tensor)) and name != "self" and name.isidentifier():
                names[id(value)] = name
    return names


def _leaves_of(loss: Any) -> list[Any]:
    """Return the tensors that get a gradient, in the order in which the backward pass reaches them, reversed."""
    leaves, seen, nodes = [], set(), [loss.grad_fn]
    while nodes:
        node = nodes.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        if hasattr(node, "variable"):
            leaves.append(node.variable)
        nodes += [before for before, _ in node.next_functions]
    return leaves[::-1]
