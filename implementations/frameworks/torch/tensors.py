"""Between NumPy arrays and torch tensors, and from torch outputs to gradients."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ..calling import Called, UserCall, check_unchanged, plain, typed, weighted
from ..gpus import ABOUT_DEVICES, WHERE_IT_IS, current_placement, placing
from .closures import held_by
from .devices import CPU, cudnn_without_tf32, device_for, device_name, differentiated, move
from .guards import guarded


def to_tensor(array: Array, dtype: str, device: str = "cpu", tracked: bool = False) -> Any:
    return torch.tensor(array, dtype=getattr(torch, dtype), device=device, requires_grad=tracked)


def to_array(tensor: Any) -> Array:
    """In the tensor's own dtype, except bfloat16, which NumPy lacks and float32 holds exactly."""
    tensor = tensor.detach().cpu()
    array: Array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return array


def with_gradients(outputs: Mapping[str, Any], inputs: Mapping[str, Any], cotangents: Outputs | None) -> Outputs:
    """The outputs as arrays and, given cotangents, `d_` + the name of each input."""
    arrays = {name: to_array(tensor) for name, tensor in outputs.items()}
    if cotangents is None:
        return arrays
    # A scalar loss, because passing grad_outputs makes torch import its symbolic-shape machinery.
    loss = sum((tensor * tensor.new_tensor(cotangents[name])).sum() for name, tensor in outputs.items())
    gradients = torch.autograd.grad(loss, list(inputs.values()), materialize_grads=True)
    return arrays | {f"d_{name}": to_array(gradient) for name, gradient in zip(inputs, gradients)}


@contextlib.contextmanager
def placed(code: object) -> Iterator[str]:
    """Inside, `call_function` calls a user's cell on its device. This gives the name of that device."""
    placement, device = current_placement(), CPU
    if placement.on_gpu or torch.cuda.is_initialized():
        device = device_for(code if isinstance(code, torch.nn.Module) else held_by(code), placement)
    if device.type != "cuda":
        with placing(WHERE_IT_IS):
            yield "cpu"
        return
    with placing(replace(placement, on_gpu=True)), move(code, device), cudnn_without_tf32():
        yield device_name(device)


def call_function(call: UserCall, arrays: Outputs, dtype: str, cotangents: Outputs | None) -> Called:
    if not current_placement().on_gpu:
        return _call_on(dict.fromkeys(arrays, "cpu"), call, arrays, dtype, cotangents)
    devices = dict.fromkeys(arrays, "cuda")
    with guarded():
        try:
            return differentiated(lambda: _call_on(devices, call, arrays, dtype, cotangents))
        except (RuntimeError, TypeError) as error:
            if "lengths" not in arrays or not ABOUT_DEVICES.search(str(error)):
                raise
        # Packing wants the lengths on the CPU, and a mask wants them beside x. Only trying tells which.
        return differentiated(lambda: _call_on(devices | {"lengths": "cpu"}, call, arrays, dtype, cotangents))


def _call_on(
    devices: Mapping[str, str], call: UserCall, arrays: Outputs, dtype: str, cotangents: Outputs | None
) -> Called:
    floating = {name: a.dtype.kind == "f" for name, a in arrays.items()}
    given = {}
    for name, array in arrays.items():
        kind = getattr(torch, dtype) if floating[name] else None
        given[name] = torch.tensor(np.ascontiguousarray(array), dtype=kind, device=devices[name])
    leaves = {name: t.requires_grad_() for name, t in given.items() if cotangents and floating[name]}
    with torch.set_grad_enabled(bool(cotangents)):
        outputs = call(given)
        terms = [(v * v.new_tensor(d)).sum() for v, d in weighted(outputs, cotangents or {}) if torch.is_tensor(v)]
    check_unchanged(given, typed(arrays, dtype))
    terms = [term for term in terms if term.requires_grad]
    found = torch.autograd.grad(terms, list(leaves.values()), allow_unused=True) if terms else ()
    gradients = {name: plain(g) for name, g in zip(leaves, found) if g is not None}
    return {name: plain(value) for name, value in outputs.items()}, gradients
