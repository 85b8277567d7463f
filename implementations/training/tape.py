"""The operations of one training step, recorded so that its loss can be computed again from other values."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

# The kinds of operation that decide where the model ends and the labels begin.
LAYER = "layer"  # a call of a model or a layer that has weights
PICK = "pick"  # takes some rows or steps of a tensor
EACH = "each"  # changes each value by itself, and keeps the shape
SOURCE = "source"  # makes a tensor of the script's own data
OTHER = "other"


@dataclass(frozen=True, eq=False)
class Operation:
    kind: str
    run: Callable[[list[Any]], list[Any]]  # from tensors in place of `inputs` to those in place of `outputs`
    inputs: list[Any]
    outputs: list[Any]
    line: str = ""
    detail: Any = None  # of a layer: how it was called


@dataclass(frozen=True)
class Recording:
    """A function from some tensors to others."""

    operations: list[Operation]
    given: list[Any]
    results: list[Any]

    def __call__(self, values: Mapping[int, Any]) -> list[Any]:
        """`values` are by the id of the recorded tensor that each replaces."""
        known = dict(values)
        for operation in self.operations:
            outputs = operation.run([known.get(id(tensor), tensor) for tensor in operation.inputs])
            for recorded, output in zip(operation.outputs, outputs):
                known[id(recorded)] = output
        return [known.get(id(tensor), tensor) for tensor in self.results]


@dataclass(frozen=True)
class Step:
    model: Recording  # from the inputs to the outputs
    loss: Recording  # from the outputs and whatever else it is `given` to the loss

    @property
    def layers(self) -> list[Operation]:
        return [operation for operation in self.model.operations if operation.kind == LAYER]

    @property
    def is_one_call(self) -> bool:
        return len(self.model.operations) == 1

    @property
    def loss_line(self) -> str:
        """Where the outputs first meet something else."""
        given = _ids(self.loss.given)
        meeting = [one for one in self.loss.operations if len(one.inputs) > 1 or _ids(one.inputs) & given]
        return next((operation.line for operation in meeting or self.loss.operations), "")


@dataclass
class Tape:
    """It keeps every tensor alive, so that ids tell them apart."""

    operations: list[Operation] = field(default_factory=list)

    def step_to(self, loss: Any, whole_model: bool = False) -> Step | None:
        """None if the loss does not come from a layer. With `whole_model`, all before a layer counts as model."""
        path = _leading_to([loss], self.operations, set())
        outputs = _model_outputs(loss, path)
        if not outputs:
            return None
        layers = [operation for operation in path if operation.kind == LAYER]
        if not whole_model and len(layers) == 1 and _ids(outputs) <= _ids(layers[0].outputs):
            model = Recording(layers, layers[0].inputs, layers[0].outputs)
        else:
            model = _recording(outputs, path, [])
        return Step(model, _recording([loss], path, model.results))


def _ids(tensors: Iterable[Any]) -> set[int]:
    return {id(tensor) for tensor in tensors}


def _leading_to(results: list[Any], operations: list[Operation], known: Collection[int]) -> list[Operation]:
    """Those that are needed to compute the results from the known tensors."""
    wanted, needed = _ids(results).difference(known), []
    for operation in reversed(operations):
        if not wanted.isdisjoint(map(id, operation.outputs)):
            needed.append(operation)
            wanted |= _ids(operation.inputs).difference(known)
    return needed[::-1]


def _users(operations: list[Operation]) -> dict[int, list[Operation]]:
    users: dict[int, list[Operation]] = {}
    for operation in operations:
        for key in _ids(operation.inputs):
            users.setdefault(key, []).append(operation)
    return users


def _model_outputs(loss: Any, path: list[Operation]) -> list[Any]:
    """What the last layers hand to the loss. Where the script takes only one step of that, it is that step."""
    of_layers = [tensor for operation in path if operation.kind == LAYER for tensor in operation.outputs]
    after = _leading_to([loss], path, _ids(of_layers))
    users, outputs = _users(after), []
    for tensor in of_layers:
        using = users.get(id(tensor), [])
        if len(using) == 1 and using[0].kind == PICK and _drops_a_long_axis(using[0]):
            outputs.append(using[0].outputs[0])
        elif using or tensor is loss:
            outputs.append(tensor)
    return outputs


def _drops_a_long_axis(pick: Operation) -> bool:
    before, after = ([size for size in tensors[0].shape if size > 1] for tensors in (pick.inputs, pick.outputs))
    return len(pick.inputs) == 1 and 0 < len(after) < len(before)


def _recording(results: list[Any], path: list[Operation], known: list[Any]) -> Recording:
    """It is given each piece of data at the last point where that is still only being prepared."""
    needed = _leading_to(results, path, _ids(known))
    users, computed = _users(needed), _ids(known)
    operations = []
    for operation in needed:
        is_prepared = computed.isdisjoint(map(id, operation.inputs)) and _prepares(operation, users)
        if not is_prepared:
            operations.append(operation)
            computed |= _ids(operation.outputs)
    made = _ids(known)
    given: dict[int, Any] = {}
    for operation in operations:
        given |= {id(tensor): tensor for tensor in operation.inputs if id(tensor) not in made}
        made |= _ids(operation.outputs)
    return Recording(operations, list(given.values()), results)


def _prepares(operation: Operation, users: dict[int, list[Operation]]) -> bool:
    if any(getattr(tensor, "requires_grad", False) for tensor in operation.inputs):
        return False
    if operation.kind == EACH:
        return len(users[id(operation.inputs[0])]) == 1
    return operation.kind in (PICK, SOURCE)
