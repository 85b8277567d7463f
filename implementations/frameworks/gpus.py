"""Which GPU a framework computes on, and whether it may use TF32 there. None of this has been run on a GPU."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_FIRST_WITH_TF32 = 8  # Ampere's compute capability
# Each would otherwise take most of the GPU's memory for itself, and leave none for the other side.
SHARING_THE_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
WITHOUT_TF32 = {"NVIDIA_TF32_OVERRIDE": "0", "JAX_DEFAULT_MATMUL_PRECISION": "float32", "TRITON_F32_DEFAULT": "ieee"}
WITHOUT_THE_GPU = "ran without the GPU; check that its framework's CUDA build is installed"
ABOUT_DEVICES = re.compile(r"same device|CPU int64 tensor|device type tensor to numpy|should be the same")
_WANTS_A_GPU = re.compile(r"No CUDA GPUs|no CUDA-capable device|cuda\.is_available\(\) is False|0 active drivers")


@dataclass(frozen=True)
class Device:
    name: str = "cpu"
    tf32: bool = False


@dataclass(frozen=True)
class Placement:
    """Where torch's tensors are put for a user's code. The other frameworks take a GPU if they see one."""

    on_gpu: bool = False
    insists: bool = False  # it was named with `cuda:`, so that a run on the CPU is a failure
    is_borrowed: bool = False  # the code is a live object, so whatever is moved or switched must be put back


WHERE_IT_IS = Placement()
_PLACEMENT = ContextVar("placement", default=WHERE_IT_IS)


@contextlib.contextmanager
def placing(placement: Placement) -> Iterator[None]:
    token = _PLACEMENT.set(placement)
    try:
        yield
    finally:
        _PLACEMENT.reset(token)


def current_placement() -> Placement:
    return _PLACEMENT.get()


def _has_tf32(capability: int) -> bool:
    """Whether NVIDIA's libraries would use it if they were asked to."""
    return capability >= _FIRST_WITH_TF32 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"


def _of_tensorflow(tf: Any) -> Device:
    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        return Device()
    details = tf.config.experimental.get_device_details(gpus[0])
    is_able = _has_tf32(details.get("compute_capability", (0,))[0])
    is_allowed = tf.config.experimental.tensor_float_32_execution_enabled()
    return Device(details.get("device_name", "GPU"), is_able and is_allowed)


def _of_jax(jax: Any) -> Device:
    first = jax.devices()[0]
    if first.platform == "cpu":
        return Device()
    major = str(getattr(first, "compute_capability", "")).partition(".")[0]
    is_able = major.isdigit() and int(major) >= _FIRST_WITH_TF32
    is_allowed = jax.config.jax_default_matmul_precision not in ("highest", "float32")
    return Device(first.device_kind, is_able and is_allowed)


def torch_may_use_tf32(device: Any, *settings: str) -> bool:
    """By default, torch allows it for conv and rnn, and not for matmul."""
    torch = sys.modules["torch"]
    if device.type != "cuda" or not _has_tf32(torch.cuda.get_device_capability(device)[0]):
        return False
    return any(_allows_tf32(torch.backends, setting) for setting in settings)


def _allows_tf32(backends: Any, setting: str) -> bool:
    older = backends.cuda.matmul if setting == "matmul" else backends.cudnn
    newer = older if setting == "matmul" else getattr(older, setting, None)
    # Once the newer setting is used, reading the older one raises.
    with contextlib.suppress(AttributeError, AssertionError):
        return bool(newer.fp32_precision == "tf32")  # type: ignore[union-attr]
    return bool(older.allow_tf32)


def _of_torch(torch: Any) -> Device:
    if not torch.cuda.is_initialized():
        return Device()
    device = torch.device("cuda")
    return Device(torch.cuda.get_device_name(device), torch_may_use_tf32(device, "matmul", "conv", "rnn"))


_FINDERS: dict[str, Callable[[Any], Device]] = {"tensorflow": _of_tensorflow, "jax": _of_jax, "torch": _of_torch}


def if_hidden(error: BaseException) -> str:
    """What to add to the message, if the error is for want of the GPU that this worker is not shown."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") == "-1" and _WANTS_A_GPU.search(str(error))
    return " (to give a model the GPU, write cuda: before its name)" if is_hidden else ""


def device_of(library: str) -> Device:
    """Where code that leaves the choice to the library runs in this process."""
    if library in _FINDERS and sys.modules.get(library):
        return _FINDERS[library](sys.modules[library])
    return Device()
