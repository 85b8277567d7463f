"""torch modules in the caller's process."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ....cases.problem import TORCH_NAMES, Outputs, Problem, torch_key
from ...layers.layer import Layer, Live, Unreadable
from ...layers.tensors import Found, Tensor
from ..record import is_instance
from .names import find_among

BATCH_MAJOR = False


def owns(value: object) -> bool:
    """On its torch backend, every Keras layer is a module too."""
    return is_instance(value, "torch", "Module") and not is_instance(value, "keras", "Layer")


def is_layer(value: object) -> bool:
    nn = sys.modules["torch"].nn
    return isinstance(value, nn.RNNBase | nn.RNNCellBase)


def holds_layers(module: Any) -> bool:
    return any(map(is_layer, module.modules()))


def is_written_cell(value: Any) -> bool:
    return isinstance(value, sys.modules["torch"].nn.RNNCellBase) and not type(value).forward.__module__.startswith(
        "torch."
    )


def find_layers(module: Any) -> Found:
    found = Found(others=not is_layer(module))
    for name, part in module.named_modules():
        name = name or type(part).__name__.lower()
        if is_layer(part):
            found.add(name, (), _torch_layers, name, part)
        elif not holds_layers(part):
            found.skip_if_recurrent(name, part)
    found.outside = _outside(module)
    return found


def _outside(module: Any) -> dict[str, Tensor]:
    from .file import as_tensor

    recurrent = {id(tensor) for part in module.modules() if is_layer(part) for tensor in part.parameters()}
    held = (*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False))
    readable = {name: tensor for name, tensor in held if not sys.modules["torch"].nn.parameter.is_lazy(tensor)}
    return {name: as_tensor(tensor) for name, tensor in readable.items() if id(tensor) not in recurrent}


def run_layer(module: Any, problem: Problem) -> Outputs:
    from . import layers

    with in_inference_mode(module):
        return layers.run_layer(module, problem, str(next(module.parameters()).device))


@contextlib.contextmanager
def in_inference_mode(module: Any) -> Iterator[Callable[..., object]]:
    before = {part: part.training for part in module.modules()}
    try:
        yield module.eval()
    finally:
        for part, training in before.items():
            part.training = training


def _torch_layers(name: str, module: Any) -> list[Layer]:
    from .file import as_tensor

    stacked = hasattr(module, "num_layers")
    depth, directions = (module.num_layers, 1 + module.bidirectional) if stacked else (1, 1)
    keys = [torch_key(role, index, directions) for index in range(depth * directions) for role in TORCH_NAMES]
    held = {key: getattr(module, key if stacked else key.removesuffix("_l0"), None) for key in keys}
    found = Found()
    find_among({key: as_tensor(tensor) for key, tensor in held.items() if tensor is not None}, found, "torch")
    if found.skipped:
        raise Unreadable(found.skipped[0][1])
    hooked = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    plain = not hooked and type(module).forward.__module__.startswith("torch.")
    if not stacked and not plain:
        raise Unreadable("is a cell with code of its own (compare that cell alone)")
    live = Live(module, depth, plain, module.batch_first) if stacked else None
    relu = getattr(module, "mode", getattr(module, "nonlinearity", "")).lower().endswith("relu")
    layers = [layer.activated("relu" if relu else "tanh") for layer in found.layers]
    names = [f"{name}.l{k}" for k in range(depth)] if depth > 1 else [name]
    return [replace(layer, name=own, stack=name, assumed=(), live=live) for own, layer in zip(names, layers)]
