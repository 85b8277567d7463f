"""The few things that training needs of a backend."""

import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ....programs.trees import as_array

Tensors: TypeAlias = dict[str, Any]
Function: TypeAlias = Callable[..., Any]


class Backend:
    def __init__(self, keras: Any, model: Any) -> None:
        self.keras, self._model = keras, model
        self.ops = getattr(keras, "ops", None) or importlib.import_module("tensorflow.experimental.numpy")

    def tensor(self, array: Any) -> Any:
        array = np.asarray(array)
        if array.dtype == np.float64:
            array = array.astype(self.keras.backend.floatx())
        return self._converted(array)

    def _converted(self, array: Any) -> Any:
        return self.ops.convert_to_tensor(array)

    def compiled(self, function: Function) -> Function:
        """A function of tensors, which may read the model's variables."""
        return function

    def differentiate(self, function: Function, leaves: Tensors, variables: Tensors) -> tuple[Any, Tensors, Tensors]:
        """A scalar function's value at the leaves, and its gradients. One that does not exist may be None."""
        raise NotImplementedError

    def mask_of(self, tensor: Any) -> Any:
        return getattr(tensor, "_keras_mask", None)

    def set_mask(self, tensor: Any, mask: Any) -> None:
        tensor._keras_mask = mask

    def activation_of(self, tensor: Any) -> str:
        """That which the loss will take off again."""
        return ""

    def standing_in(self, tensor: Any, mask: Any, activation: str) -> Any:
        """For an output of the model: Keras hands a loss more than the values."""
        if mask is not None:
            self.set_mask(tensor, mask)
        return tensor


class _TensorFlow(Backend):
    def __init__(self, keras: Any, model: Any) -> None:
        super().__init__(keras, model)
        self._tf = importlib.import_module("tensorflow")

    def _converted(self, array: Any) -> Any:
        return self._tf.constant(array)

    def compiled(self, function: Function) -> Function:
        return self._tf.function(function, autograph=False)  # type: ignore[no-any-return]

    def differentiate(self, function: Function, leaves: Tensors, variables: Tensors) -> tuple[Any, Tensors, Tensors]:
        tf = self._tf
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            for variable in variables.values():  # a recorded loss reads them by their handles
                tape.watch(getattr(variable, "_value", variable))
            value = function(leaves)
        of_leaves, of_variables = tape.gradient(value, [list(leaves.values()), list(variables.values())])
        dense = [None if one is None else tf.convert_to_tensor(one) for one in of_variables]
        return value, dict(zip(leaves, of_leaves)), dict(zip(variables, dense))

    def activation_of(self, tensor: Any) -> str:
        if not hasattr(tensor, "_keras_logits"):
            return ""
        if not self._tf.executing_eagerly():
            return "sigmoid" if tensor.op.type == "Sigmoid" else "softmax"
        return "sigmoid" if np.allclose(self._tf.sigmoid(tensor._keras_logits), tensor) else "softmax"

    def standing_in(self, tensor: Any, mask: Any, activation: str) -> Any:
        log = self._tf.math.log
        if activation == "softmax":
            tensor._keras_logits = log(tensor)
        elif activation == "sigmoid":
            tensor._keras_logits = log(tensor) - log(1 - tensor)
        return super().standing_in(tensor, mask, activation)


class _Torch(Backend):
    def differentiate(self, function: Function, leaves: Tensors, variables: Tensors) -> tuple[Any, Tensors, Tensors]:
        import torch

        leaves = {name: leaf.detach().requires_grad_() for name, leaf in leaves.items()}
        with torch.enable_grad():
            value = function(leaves)
        wanted = [*leaves.values(), *(variable.value for variable in variables.values())]
        found = torch.autograd.grad(value, wanted, allow_unused=True)
        return value, dict(zip(leaves, found)), dict(zip(variables, found[len(leaves) :]))


class _Jax(Backend):
    def compiled(self, function: Function) -> Function:
        import jax

        @jax.jit  # type: ignore[untyped-decorator]
        def stateless(values: list[Any], *arguments: Any) -> Any:
            with self._scope(values, {}):
                return function(*arguments)

        return lambda *arguments: stateless(self._values(), *arguments)

    def differentiate(self, function: Function, leaves: Tensors, variables: Tensors) -> tuple[Any, Tensors, Tensors]:
        import jax

        everything = self._values()

        def stateless(leaves: Tensors, values: Tensors) -> Any:
            with self._scope(everything, {id(variables[name]): value for name, value in values.items()}):
                return function(leaves)

        values = {name: variable.value for name, variable in variables.items()}
        value, (of_leaves, of_variables) = jax.value_and_grad(stateless, (0, 1))(leaves, values)
        return value, of_leaves, of_variables

    def _values(self) -> list[Any]:
        return [variable.value for variable in self._model.variables]

    def _scope(self, values: list[Any], changed: dict[int, Any]) -> Any:
        mapping = [(one, changed.get(id(one), value)) for one, value in zip(self._model.variables, values)]
        return self.keras.StatelessScope(mapping, collect_losses=True)

    def mask_of(self, tensor: Any) -> Any:
        """JAX's arrays take no attributes, so newer versions keep masks in a table."""
        return getattr(importlib.import_module("keras.src.backend"), "get_keras_mask", super().mask_of)(tensor)

    def set_mask(self, tensor: Any, mask: Any) -> None:
        getattr(importlib.import_module("keras.src.backend"), "set_keras_mask", super().set_mask)(tensor, mask)


def backend_of(keras: Any, model: Any) -> Backend:
    kinds = {"tensorflow": _TensorFlow, "torch": _Torch, "jax": _Jax}
    return kinds[keras.backend.backend()](keras, model)


def arrays(tensors: Tensors) -> dict[str, Any]:
    """Without those that are None."""
    return {name: as_array(tensor) for name, tensor in tensors.items() if tensor is not None}
