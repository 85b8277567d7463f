"""Reads tensors inside a step that a Keras backend may have compiled, each time that the step runs."""

from __future__ import annotations

import sys
from typing import Any, Callable

import numpy as np

from ..record import Named
from .keras_weights import as_array


def tap(backend: str, tensors: dict[str, Any], hear: Callable[[Named], None]) -> None:
    """Have `hear` called with the values of the tensors."""
    names = list(tensors)

    def with_names(*values: Any) -> Any:
        hear({name: as_array(value) for name, value in zip(names, values)})
        return np.True_

    if backend == "jax":
        sys.modules["jax"].debug.callback(with_names, *tensors.values())
    elif backend == "tensorflow" and not sys.modules["tensorflow"].executing_eagerly():
        tf = sys.modules["tensorflow"]
        tf.numpy_function(with_names, [_dense(tf, tensor) for tensor in tensors.values()], tf.bool)
    else:
        with_names(*tensors.values())


def wait_for_taps(backend: str) -> None:
    if backend == "jax":
        sys.modules["jax"].effects_barrier()


def _dense(tf: Any, tensor: Any) -> Any:
    if isinstance(tensor, tf.RaggedTensor):
        tensor = tensor.to_tensor()
    elif isinstance(tensor, tf.SparseTensor):
        tensor = tf.sparse.to_dense(tensor)
    tensor = tf.stop_gradient(tf.convert_to_tensor(tensor))
    return tf.cast(tensor, tf.float32) if tensor.dtype in (tf.float16, tf.bfloat16) else tensor
