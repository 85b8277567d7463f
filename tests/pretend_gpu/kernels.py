"""Importing this lets Triton's kernels be launched on the device.

A kernel is really compiled for an H100, and Triton's interpreter then computes it. The interpreter's products are
rounded to TF32 wherever the compiler has chosen that.
"""

from types import SimpleNamespace

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import interpreter

from . import as_cuda  # noqa: F401 - names the device
from .backend import is_on_device, is_visible, on_host

_compiled = triton.JITFunction.run
_exact_product = interpreter.InterpreterBuilder.create_dot


def _run(function, *arguments, grid, warmup, **options):
    if not is_visible():
        raise RuntimeError("0 active drivers ([]). There should only be one.")
    if any(hasattr(value, "data_ptr") and not is_on_device(value) for value in arguments):
        raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
    kernel = _compiled(function, *arguments, grid=grid, warmup=True, **options)
    has_tf32 = "inputPrecision = tf32 " in kernel.asm["ttir"]
    interpreter.InterpreterBuilder.create_dot = _product_in_tf32 if has_tf32 else _exact_product
    interpreter.InterpretedFunction(function.fn).run(*map(on_host, arguments), grid=grid, warmup=False, **options)
    return kernel


def _product_in_tf32(builder, a, b, *rest):
    def cut(handle):
        if handle.data.dtype != np.float32:
            return handle
        return interpreter.TensorHandle((handle.data.view(np.int32) & -(2**13)).view(np.float32), handle.dtype)

    return _exact_product(builder, cut(a), cut(b), *rest)


triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)
triton.JITFunction.run = _run
triton.JITFunction.__call__ = lambda function, *a, **k: interpreter.InterpretedFunction(function.fn)(*a, **k)
