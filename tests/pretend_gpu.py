"""A GPU's rules on the CPU, for a rehearsal. A model's file imports this, and so patches torch in its own worker.

Tensors on the two devices do not mix, lengths must be on the CPU, TF32 follows torch's three settings, and cuDNN's
operator hides its dropout. It shows mistakes in how rnnparity treats a GPU, and says nothing of a real one.
"""

import os

import torch
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

CUDA = torch.device("cuda", 0)
SETTINGS = {
    functional.linear: torch.backends.cuda.matmul,
    functional.conv1d: torch.backends.cudnn.conv,
    torch.lstm: torch.backends.cudnn.rnn,
    torch.gru: torch.backends.cudnn.rnn,
}
ON_ONE_DEVICE = (*SETTINGS, functional.embedding, torch.Tensor.mul, torch.Tensor.add, torch.Tensor.lt)
_to = torch.Tensor.to


def in_tf32(value):
    if not torch.is_tensor(value) or value.dtype != torch.float32:
        return value
    with _disable_current_modes():
        error = ((value.detach().view(torch.int32) + 2**12) & -(2**13)).view(torch.float32) - value.detach()
    return value + error


def retyped(value, kind):
    return value.as_subclass(kind) if torch.is_tensor(value) else value


class OnGpu(torch.Tensor):
    device, is_cuda = CUDA, True

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [value for value in tree_leaves((args, kwargs)) if torch.is_tensor(value) and value.dim_count()]
        is_packed = function in (torch.lstm, torch.gru) and torch.is_tensor(args[1]) and args[1].dtype == torch.int64
        if function in ON_ONE_DEVICE and not is_packed and not all(isinstance(one, OnGpu) for one in tensors):
            raise RuntimeError("Expected all tensors to be on the same device, but found cuda:0 and cpu")
        if function is torch._pack_padded_sequence and isinstance(args[1], OnGpu):
            raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor")
        with torch._C.DisableTorchFunctionSubclass():
            if function in SETTINGS and SETTINGS[function].fp32_precision == "tf32":
                args = tree_map(in_tf32, args)
            if function is torch.lstm and not is_packed and not torch.is_grad_enabled():
                result = through_cudnn(*args)
            else:
                result = function(*args, **kwargs)
            if function is torch._pack_padded_sequence:
                return retyped(result[0], OnGpu), result[1]
            if function in torch.overrides.get_default_nowrap_functions():
                return result
            return tree_map(lambda value: value if isinstance(value, OnGpu) else retyped(value, OnGpu), result)


class GpuParameter(OnGpu, torch.nn.Parameter):
    pass


def through_cudnn(x, state, weights, has_bias, layers, dropout, training, bidirectional, batch_first):
    sizes = 2, state[0].shape[-1], 0, layers
    options = batch_first, dropout, training, bidirectional, [], None
    return torch.ops.aten._cudnn_rnn(x, weights, 2 + 2 * has_bias, None, *state, *sizes, *options)[:3]


def cudnn_kernel(x, weights, stride, _, h, c, mode, hidden, proj, layers, batch_first, dropout, training, both, *rest):
    outputs = torch.lstm(x, (h, c), weights, stride == 4, layers, dropout, training, both, batch_first)
    return *outputs, torch.empty(0), torch.empty(0)


def is_cuda(place):
    return isinstance(place, OnGpu) or (isinstance(place, str | torch.device) and torch.device(place).type == "cuda")


def start_using():
    if not torch.cuda.is_available():
        raise RuntimeError("No CUDA GPUs are available")
    os.environ["PRETEND_CONTEXT"] = "1"  # which the stand-in for the driver reads


def to(tensor, *args, **kwargs):
    if not (args and is_cuda(args[0])):
        return _to(tensor, *args, **kwargs)
    start_using()
    dtype = args[0].dtype if torch.is_tensor(args[0]) else next(iter(args[1:]), None)
    return _to(tensor, dtype=dtype or tensor.dtype).as_subclass(OnGpu)


def module_to(module, place):
    if is_cuda(place):
        start_using()
        for parameter in module.parameters():
            parameter.__class__ = GpuParameter
    return module


def making(make):
    def made(*args, device=None, **kwargs):
        return make(*args, **kwargs).as_subclass(OnGpu) if is_cuda(device) else make(*args, device=device, **kwargs)

    return made


def dim_count(tensor):
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.dim()


KERNELS = torch.library.Library("aten", "IMPL")
KERNELS.impl("_cudnn_rnn", cudnn_kernel, "CPU")
torch.Tensor.to, torch.Tensor.dim_count, torch.nn.Module.to = to, dim_count, module_to
torch.zeros, torch.arange, torch.empty = making(torch.zeros), making(torch.arange), making(torch.empty)
torch.cuda.is_available = lambda: os.environ.get("CUDA_VISIBLE_DEVICES") != "-1"
torch.cuda.is_initialized = lambda: "PRETEND_CONTEXT" in os.environ
torch.cuda.get_device_name = lambda device=None: "Pretend GPU"
torch.cuda.get_device_capability = lambda device=None: (9, 0)
