"""The first visible GPU and its memory, through NVIDIA's driver alone. `Gpu` has not been run on a GPU."""

import ctypes
import functools
from contextlib import ExitStack
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import Unavailable

_FILE = "libcuda.so.1"


@functools.cache
def _driver() -> ctypes.CDLL:
    advice = "Use a machine with one, or cudnn-model for cuDNN's layouts on a CPU."
    try:
        driver = ctypes.CDLL(_FILE)
    except OSError:
        raise Unavailable(f"there is no NVIDIA GPU: its driver ({_FILE}) is not installed. {advice}") from None
    if status := driver.cuInit(0):
        raise Unavailable(
            f"no NVIDIA GPU is usable: cuInit returned {status} (check nvidia-smi and CUDA_VISIBLE_DEVICES). {advice}"
        )
    return driver


def require_gpu() -> None:
    _driver()


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        name = ctypes.c_char_p()
        _driver().cuGetErrorName(status, byref(name))
        raise RuntimeError(f"{function} returned {status} ({(name.value or b'unknown').decode()})")


def _first_device() -> c_int:
    _call("cuDeviceGet", byref(device := c_int()), 0)
    return device


def gpu_name() -> str:
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), _first_device())
    return name.value.decode()


@functools.cache
def present_gpu() -> str:
    """The name of this machine's GPU; nothing if it has none, or none is visible."""
    try:
        return gpu_name()
    except (Unavailable, RuntimeError):
        return ""


def used_gpu() -> str:
    """The name of the GPU, if any library has started to use it in this process."""
    flags, active = ctypes.c_uint(), c_int()
    if present_gpu():
        _call("cuDevicePrimaryCtxGetState", _first_device(), byref(flags), byref(active))
    return present_gpu() if active.value else ""


class Gpu:
    """Addresses are integers, and stay valid until `scope` closes."""

    def __init__(self) -> None:
        self.name, context = gpu_name(), c_void_p()
        # cuDNN works in the primary context, as everything built on CUDA's runtime does.
        _call("cuDevicePrimaryCtxRetain", byref(context), _first_device())
        _call("cuCtxSetCurrent", context)

    def zeros(self, size: int, scope: ExitStack) -> int:
        address = c_uint64()
        _call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        scope.callback(_call, "cuMemFree_v2", address)
        _call("cuMemsetD8_v2", address, ctypes.c_ubyte(0), c_size_t(max(size, 1)))
        return address.value

    def upload(self, array: Array, scope: ExitStack) -> int:
        address = self.zeros(array.nbytes, scope)
        _call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        return address

    def download(self, address: int, shape: tuple[int, ...], like: Array) -> Array:
        array = np.empty(shape, like.dtype)
        _call("cuCtxSynchronize")
        _call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), c_uint64(address), c_size_t(array.nbytes))
        return array
