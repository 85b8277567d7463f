"""What torch code needs on a GPU. This has not been run on one."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch

from ..gpus import Placement
from .closures import values_used_by

# The operators that may use TF32, with the setting that decides for each.
TF32_SETTINGS = {
    **dict.fromkeys(("mm", "addmm", "bmm", "baddbmm", "addbmm", "linear", "matmul"), "matmul"),
    **dict.fromkeys(("convolution", "_convolution", "cudnn_convolution"), "conv"),
    "_cudnn_rnn": "rnn",
}
CPU = torch.device("cpu")
_Result = TypeVar("_Result")


def device_for(module: Any, placement: Placement) -> Any:
    """The device for a module's inputs: that of its first weight, unless it is still to be moved to the GPU."""
    if placement.on_gpu and torch.cuda.is_available() and not any(weight.is_cuda for weight in module.parameters()):
        return torch.device("cuda")
    return next((tensor.device for tensor in _tensors_of(module) if tensor.is_floating_point()), CPU)


def _tensors_of(value: Any) -> list[Any]:
    tensors = [*value.parameters(), *value.buffers()] if isinstance(value, torch.nn.Module) else [value]
    return [tensor for tensor in tensors if not tensor.is_meta]


def device_name(device: Any) -> str:
    return str(torch.cuda.get_device_name(device) if device.type == "cuda" else device)


def move(code: object, device: Any) -> contextlib.ExitStack:
    """Move the modules and tensors that the code uses from the CPU to the device. Closing the result undoes it.

    A module that has anything on another device was placed by its author, and stays as it is.
    """
    with contextlib.ExitStack() as undo:
        for value in values_used_by(code):
            if any(tensor.device != CPU for tensor in _tensors_of(value)):
                continue
            if isinstance(value, torch.nn.Module):
                undo.callback(value.to, CPU)
                value.to(device)
            else:
                # The code finds the tensor under a name of its own, so it has to stay the same object.
                undo.callback(setattr, value, "data", value.data)
                value.data = value.data.to(device)
        return undo.pop_all()


@contextlib.contextmanager
def cudnn_without_tf32() -> Iterator[None]:
    """Turn off torch's default, for code that we chose to put on the GPU of the user's own process."""
    with contextlib.ExitStack() as undo:
        # Reading it raises if the user has chosen a precision in the newer way. That choice stands.
        with contextlib.suppress(RuntimeError):
            if torch.backends.cudnn.allow_tf32:
                undo.callback(setattr, torch.backends.cudnn, "allow_tf32", True)
                torch.backends.cudnn.allow_tf32 = False
        yield


def differentiated(both_passes: Callable[[], _Result]) -> _Result:
    """cuDNN refuses a backward pass in eval mode. `guards` avoids that, but does not reach into scripted code."""
    try:
        return both_passes()
    except RuntimeError as error:
        if "backward can only be called in training mode" not in str(error):
            raise
    torch.backends.cudnn.enabled = False
    try:
        return both_passes()
    finally:
        torch.backends.cudnn.enabled = True
