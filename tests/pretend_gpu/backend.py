"""A device whose memory is the host's. Each operator runs the CPU's kernel on it, under a GPU's rules."""

import os

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
# Autograd's thread for a device would call into Python while that shuts down.
torch.autograd.set_multithreading_enabled(False)

DEVICE = torch.device("pretend", 0)
KERNELS = torch.library.Library("aten", "IMPL")
aten = torch.ops.aten
_AS_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_VIEWS = (aten.as_strided, aten.view, aten._reshape_alias, aten.unfold, aten.view_as_real, aten.view_as_complex)
_COPIES = (aten._to_copy.default, aten.copy_.default)
_TAKES_INDICES = (aten.index, aten.index_put_, aten._index_put_impl_)
_TF32_SETTINGS = {
    **dict.fromkeys((aten.mm, aten.addmm, aten.bmm), torch.backends.cuda.matmul),
    aten.convolution: torch.backends.cudnn.conv,
}


def is_visible():
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and "PRETEND_CPU_BUILD" not in os.environ


def is_on_device(value):
    return isinstance(value, torch.Tensor) and torch._C._dispatch_keys(value).has(torch._C.DispatchKey.PrivateUse1)


def on_host(tensor):
    """The same memory as a tensor of the CPU."""
    if not is_on_device(tensor):
        return tensor
    host = torch.empty(0, dtype=tensor.dtype)
    storage = getattr(tensor.untyped_storage(), "host", host.untyped_storage())
    return host.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def on_device(host, tensor=None):
    """The same memory as a tensor of the device. If one is given, that one is pointed at it."""
    if not is_visible():
        raise RuntimeError("No CUDA GPUs are available")
    os.environ["PRETEND_CONTEXT"] = str(os.getpid())  # which the stand-in for the driver reads
    memory = host.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), DEVICE, memory.nbytes())
    storage.host = memory
    if tensor is None:
        tensor = torch._C._acc.create_empty_tensor((0,), host.dtype)
    layout = host.storage_offset(), host.shape, host.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(_AS_CPU, tensor, storage, *layout)


def uses_tf32(setting):
    return setting.fp32_precision == "tf32" and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"


def in_tf32(tensor):
    if tensor.dtype != torch.float32:
        return tensor
    return ((tensor.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)


def check_placement(*arguments):
    if any(torch.is_tensor(value) and value.ndim and not is_on_device(value) for value in tree_leaves(arguments)):
        raise RuntimeError("Expected all tensors to be on the same device, but found at least two, cuda:0 and cpu!")


def computed(operator, *arguments, **options):
    if operator.overloadpacket in _TAKES_INDICES:
        check_placement(arguments[0], arguments[2:])
    elif operator not in _COPIES:
        check_placement(arguments, options)
    owners = {}  # a tensor is hashed by its identity

    def moved(value):
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if is_on_device(value):
            owners[host := on_host(value)] = value
            return host
        return value

    given, named = tree_map(moved, (arguments, options))
    setting = _TF32_SETTINGS.get(operator.overloadpacket)
    if setting and uses_tf32(setting):
        given = tree_map_only(torch.Tensor, in_tf32, given)
    result = operator(*given, **named)
    return tree_map_only(torch.Tensor, lambda host: on_device(host, owners.get(host)), result)


def _copied(source, target, non_blocking=False):
    on_host(target).copy_(on_host(source))
    return target


def _convolved_backwards(gradient, x, weight, *rest):
    return computed(aten.convolution_backward.default, gradient, x, weight, [len(weight)], *rest)


def _register(operator, kernel):
    KERNELS.impl(operator, kernel, "PrivateUse1")


FALLBACK = torch.library.Library("_", "IMPL")
FALLBACK.fallback(computed, "PrivateUse1")
for _view in (view.default for view in _VIEWS):
    _register(_view, lambda *arguments, view=_view: view.redispatch(_AS_CPU, *arguments))
# torch would put these together from other operators, which is slow, or leads back to them.
for _operator in (aten.add.Tensor, aten.mul.Tensor, aten.mm.default, aten.addmm.default, aten.cat.default):
    _register(_operator, lambda *arguments, operator=_operator, **options: computed(operator, *arguments, **options))
_register("_copy_from", _copied)
_register("convolution_overrideable", lambda *arguments: computed(aten.convolution.default, *arguments))
_register("convolution_backward_overrideable", _convolved_backwards)
# As between a CPU and CUDA, `tensor.data = ...` may change the device.
KERNELS.impl("_has_compatible_shallow_copy_type", lambda tensor, other: True, "AutogradPrivateUse1")
