"""What a TensorFlow 1 graph says of one training step: its data, its model's outputs, and its optimizer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable

from ..record import Rule

_SOURCES = ("Placeholder", "PlaceholderWithDefault", "IteratorGetNext", "QueueDequeueManyV2", "QueueDequeueUpToV2")
# By an optimizer's class: its kind, and a rule's names for its attributes.
_OPTIMIZERS = {
    "GradientDescentOptimizer": ("SGD", {}),
    "MomentumOptimizer": ("SGD", {"_momentum": "momentum", "_use_nesterov": "nesterov"}),
    "AdamOptimizer": ("Adam", {"_beta1": "beta_1", "_beta2": "beta_2", "_epsilon": "epsilon"}),
    "RMSPropOptimizer": ("RMSprop", {"_decay": "rho", "_momentum": "momentum", "_epsilon": "epsilon"}),
    "AdagradOptimizer": ("Adagrad", {"_initial_accumulator_value": "initial_accumulator_value"}),
    "AdadeltaOptimizer": ("Adadelta", {"_rho": "rho", "_epsilon": "epsilon"}),
}


@dataclass(frozen=True, eq=False)
class Differentiation:
    loss: Any
    gradients: list[tuple[Any, Any]]  # each with its variable
    line: str


@dataclass(frozen=True, eq=False)
class Application:
    """A call of an optimizer's `apply_gradients`."""

    operation: Any
    optimizer: Any
    gradients: list[tuple[Any, Any]]
    line: str

    @property
    def rate(self) -> Any:
        """Return the learning rate, as a number or a tensor."""
        return getattr(self.optimizer, "_lr", getattr(self.optimizer, "_learning_rate", 0.0))

    @property
    def rule(self) -> Rule:
        name = type(self.optimizer).__name__
        kind, attributes = _OPTIMIZERS.get(name, (name, {}))
        settings = {"rate": 1.0}
        for attribute, setting in attributes.items():
            value = getattr(self.optimizer, attribute)
            if isinstance(value, (int, float)):
                settings[setting] = float(value)
        return Rule(kind, settings, epsilon_under_root=kind == "RMSprop", rate_in_momentum=kind == "RMSprop")


def operation_of(element: Any) -> Any:
    """Return the operation that gives a tensor, a sparse gradient or a variable."""
    return element if hasattr(element, "control_inputs") else element.op


def ancestors(operations: Iterable[Any]) -> set[Any]:
    """Return the operations, and all that have to run before them."""
    found, waiting = set(), list(operations)
    while waiting:
        operation = waiting.pop()
        if operation not in found:
            found.add(operation)
            waiting += [tensor.op for tensor in operation.inputs]
            waiting += operation.control_inputs
    return found


def _descendants(operations: Iterable[Any], among: set[Any]) -> set[Any]:
    found, waiting = set(), list(operations)
    while waiting:
        operation = waiting.pop()
        if operation in among and operation not in found:
            found.add(operation)
            waiting += [user for tensor in operation.outputs for user in tensor.consumers()]
    return found


class StepGraph:
    """The model ends at the last operations in which data meets a weight. All that follows is the loss."""

    def __init__(self, loss: Any, variables: list[Any], fed: Iterable[Any]) -> None:
        forward = ancestors([loss.op])
        sources = {operation for operation in forward if operation.type in _SOURCES}
        data = [tensor for operation in sources for tensor in operation.outputs if _holds_examples(tensor)]
        self.states = [tensor for tensor in fed if tensor.op in forward and tensor.op not in sources]
        data.sort(key=lambda tensor: (tensor.op._id, tensor.value_index))
        of_data = _descendants([tensor.op for tensor in data], forward)
        of_weights = _descendants([variable.op for variable in variables], forward) - of_data
        meetings = [operation for operation in of_data if any(tensor.op in of_weights for tensor in operation.inputs)]
        layers = [operation for operation in meetings if operation.outputs[0].shape.ndims != 0]  # no penalty
        before_layers = ancestors(tensor.op for operation in layers for tensor in operation.inputs)
        last = sorted(set(layers) - before_layers, key=lambda operation: operation._id)
        self.outputs = [operation.outputs[0] for operation in last if loss.graph.is_fetchable(operation)]
        model = ancestors(last) if last else forward
        self.inputs = [tensor for tensor in data if any(user in model for user in tensor.consumers())]
        self.labels = [tensor for tensor in data if not any(user in model for user in tensor.consumers())]
        self.variables = sorted(variables, key=lambda variable: _first_use(variable, of_data, of_weights))


def _holds_examples(tensor: Any) -> bool:
    is_numbers = tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool
    return bool(is_numbers and tensor.shape.ndims != 0)


def _first_use(variable: Any, of_data: set[Any], of_weights: set[Any]) -> float:
    reads = _descendants([variable.op], of_weights)
    users = [user for operation in reads for tensor in operation.outputs for user in tensor.consumers()]
    return min((user._id for user in users if user in of_data), default=float("inf"))


def number_in(value: Any, feed: dict[Any, Any]) -> float:
    """Return a rate of dropout. It is a constant, a fed value, or one minus such a value."""
    if not hasattr(value, "op"):
        return float(value)
    operation = value.op
    if value in feed:
        return float(feed[value])
    if operation.type == "Const":
        from tensorflow.python.framework import tensor_util

        return float(tensor_util.constant_value(value))
    if operation.type == "Sub":
        return number_in(operation.inputs[0], feed) - number_in(operation.inputs[1], feed)
    if operation.type in ("Identity", "Enter", "Switch", "Cast", "PlaceholderWithDefault"):
        return number_in(operation.inputs[0], feed)
    return float("nan")
