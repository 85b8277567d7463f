"""Importing this gives torch the device under the name `cuda`, which no backend may take for itself."""

import functools
import os

import torch

from . import cudnn  # noqa: F401 - registers its kernels
from .backend import DEVICE, is_on_device, is_visible

_CUDA = torch.device("cuda", 0)
_FACTORIES = ("tensor", "as_tensor", "zeros", "ones", "empty", "full", "arange", "eye", "rand", "randn")


def _renamed(value):
    is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return DEVICE if is_cuda else value


def _renaming(function):
    @functools.wraps(function)
    def call(*arguments, **options):
        return function(*map(_renamed, arguments), **{name: _renamed(value) for name, value in options.items()})

    return call


for _name in _FACTORIES:
    setattr(torch, _name, _renaming(_plain := getattr(torch, _name)))
    torch.jit._builtins._register_builtin(getattr(torch, _name), torch.jit._builtins._find_builtin(_plain))
torch.Tensor.to = _renaming(torch.Tensor.to)
torch.Tensor.cuda = lambda tensor, *_: tensor.to(DEVICE)
torch.Tensor.is_cuda = property(is_on_device)
torch.Tensor.device = property(lambda tensor: _CUDA if is_on_device(tensor) else torch.device("cpu"))
torch.backends.cudnn.is_acceptable = lambda tensor: False  # so no layer gathers its weights into one buffer
torch.cuda.is_available = is_visible
torch.cuda.is_initialized = lambda: os.environ.get("PRETEND_CONTEXT") == str(os.getpid())
torch.cuda.get_device_name = lambda device=None: "Pretend GPU"
torch.cuda.get_device_capability = lambda device=None: (9, 0)
