"""Calling a function of JAX arrays on NumPy arrays, with its gradients, compiling as seldom as can be."""

import functools
import importlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import jax
import numpy as np

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ..calling import Called, UserCall, plain, typed, weighted
from ..recent import Recent

_COMPILED: Recent[Hashable, Callable[..., Any]] = Recent()
# Compiling an unrolled loop takes time in proportion to its steps, and soon more than running it op by op.
MAX_UNROLLED = 12
# These leave the program as JAX traced it and skip the tuning of its machine code, which is half the time. Level 0
# would be faster still, but fuses no multiply-adds, which makes tanh less accurate than the one that users get.
_QUICKLY = {
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}


@functools.cache
def quick_options() -> dict[str, Any]:
    """Nothing, if this version of JAX or XLA lacks one of them."""
    try:
        jax.jit(lambda x: x, compiler_options=_QUICKLY).lower(0.0).compile()
    except (TypeError, RuntimeError):
        return {}
    return {"compiler_options": _QUICKLY}


def enable_x64(wanted: bool) -> Any:
    older = not hasattr(jax, "enable_x64")
    return (importlib.import_module("jax.experimental") if older else jax).enable_x64(wanted)


def differentiate(
    function: Callable[[Mapping[str, Any], Any], Mapping[str, Any]],
    inputs: Mapping[str, Array],
    fixed: Array | None,
    cotangents: Outputs | None,
    key: Hashable | None,
    tuned: bool = False,
) -> Outputs:
    """The outputs of `function(inputs, fixed)` and, given cotangents, `d_` + the name of each input.

    Functions with equal keys share what is compiled for each shape. Without a key, the function runs op by op.
    `tuned` compiles with XLA's default settings.
    """

    def whole(inputs: Mapping[str, Any], fixed: Any, cotangents: Mapping[str, Any] | None) -> Mapping[str, Any]:
        if cotangents is None:
            return function(inputs, fixed)
        outputs, back = jax.vjp(lambda inputs: function(inputs, fixed), inputs)
        (gradients,) = back(cotangents)
        return {**outputs, **{f"d_{name}": d for name, d in gradients.items()}}

    run = whole
    if key is not None:
        shapes = tuple((name, array.shape, array.dtype) for name, array in inputs.items())
        options = {} if tuned else quick_options()
        run = _COMPILED.get((key, shapes, tuned), lambda: jax.jit(whole, **options))
    # Named dtypes, because JAX would otherwise narrow float64 in Keras's `explicit_x64` mode.
    arguments = jax.tree.map(lambda array: jax.numpy.asarray(array, array.dtype), (inputs, fixed, cotangents))
    return {name: np.asarray(array) for name, array in run(*arguments).items()}


def call_function(call: UserCall, arrays: Outputs, dtype: str, cotangents: Outputs | None) -> Called:
    with enable_x64(dtype == "float64"):
        given = {name: jax.numpy.asarray(a) for name, a in typed(arrays, dtype).items()}

        def loss(leaves: Mapping[str, Any]) -> tuple[Any, dict[str, object]]:
            outputs = call(given | dict(leaves))
            return sum((v * d).sum() for v, d in weighted(outputs, typed(cotangents or {}, dtype))) * 1.0, outputs

        leaves = {name: value for name, value in given.items() if arrays[name].dtype.kind == "f"}
        gradients, outputs = jax.grad(loss, has_aux=True)(leaves) if cotangents else ({}, call(given))
        return {n: plain(v) for n, v in outputs.items()}, {n: plain(g) for n, g in gradients.items()}
