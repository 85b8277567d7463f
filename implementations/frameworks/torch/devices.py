"""What a module needs on a GPU. This has not been run on one."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ....cases.errors import Unavailable

# The operators that may use TF32, with the setting that decides for each.
TF32_SETTINGS = {
    **dict.fromkeys(("mm", "addmm", "bmm", "baddbmm", "addbmm", "linear", "matmul"), "matmul"),
    **dict.fromkeys(("convolution", "_convolution", "cudnn_convolution"), "conv"),
    "_cudnn_rnn": "rnn",
}
_chosen: list[str] = []  # by `cuda:`, for every model in this worker


def choose(device: str) -> None:
    _chosen[:] = [device]


def placed(module: Any) -> Any:
    """The device for the module's inputs. If one was chosen, the module is moved there."""
    if not _chosen:
        return next((one.device for one in module.parameters() if one.is_floating_point()), torch.device("cpu"))
    device = torch.device(_chosen[0])
    if device.type == "cuda" and not torch.cuda.is_available():
        raise Unavailable(f"torch {torch.__version__} finds no GPU. Check nvidia-smi, and torch's build.")
    module.to(device)
    return device


def device_name(device: Any) -> str:
    return str(torch.cuda.get_device_name(device) if device.type == "cuda" else device)


@contextlib.contextmanager
def differentiable(module: Any) -> Iterator[None]:
    """cuDNN has a backward pass only in training mode. Without dropout, that computes what eval mode does."""
    layers = [one for one in module.modules() if isinstance(one, torch.nn.RNNBase) and not one.training]
    dropouts = {one: one.dropout for one in layers if type(one).forward.__module__.startswith("torch.")}
    try:
        for one in dropouts:
            one.training, one.dropout = True, 0.0
        yield
    finally:
        for one, dropout in dropouts.items():
            one.training, one.dropout = False, dropout
