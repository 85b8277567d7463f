"""Records a torch training step, from its first call of a module to `backward`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as trees

from ....training import places
from ....training.patching import wrap
from ....training.tape import EACH, LAYER, OTHER, PICK, SOURCE, Operation, Step, Tape
from ...record import is_instance

_KINDS = {
    **dict.fromkeys(("tensor", "as_tensor", "asarray"), SOURCE),
    **dict.fromkeys(("__getitem__", "index_select"), PICK),
    **dict.fromkeys(("to", "type", "float", "double", "long", "int", "cpu", "cuda", "clone", "detach"), EACH),
    **dict.fromkeys(("add", "sub", "mul", "div", "__rsub__", "__floordiv__"), EACH),
}
_IN_PLACE = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")
_LONGEST = 50_000  # operations, of calls that no backward pass follows

Call = Callable[[Any, Callable[[], Any], list[Any]], Any]  # from a module, its call, and the tensors that it is given


@dataclass(frozen=True)
class Called:
    module: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def tensors_in(tree: object) -> list[Any]:
    return [leaf for leaf in trees.tree_leaves(tree) if torch.is_tensor(leaf)]


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    """`around` makes each outermost call of a module that has weights."""

    def __init__(self, around: Call) -> None:
        super().__init__()
        self.is_on = True
        self.records = True
        self._around = around
        self._tape: Tape | None = None
        self._inside = False
        self._is_first = True
        wrap(nn.Module, "__call__", self._call)

    def step_to(self, loss: Any) -> Step | None:
        """Ends the recording."""
        tape = self.stop()
        step = tape.step_to(loss) if tape else None
        self._is_first = self._is_first and step is None
        return step

    def stop(self) -> Tape | None:
        tape, self._tape = self._tape, None
        if tape is not None:
            self.__exit__(None, None, None)
        return tape

    def _call(self, call: Callable[..., Any], module: Any, /, *arguments: Any, **options: Any) -> Any:
        if self._inside or not self.is_on or not _holds_weights(module):
            return call(module, *arguments, **options)
        given = tensors_in((arguments, options))
        self._inside = True
        try:
            returned = self._around(module, lambda: call(module, *arguments, **options), given)
        finally:
            self._inside = False
        if self.records and torch.is_grad_enabled():
            if self._tape is None:
                self.__enter__()
            if self._tape is None or len(self._tape.operations) > _LONGEST:
                self._tape = Tape()
            called = Called(module, arguments, options)
            run = _again(module, arguments, options)
            self._tape.operations.append(Operation(LAYER, run, given, tensors_in(returned), self._line(), called))
        return returned

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        options = kwargs or {}
        if self._inside or self._tape is None:
            return function(*args, **options)
        name = getattr(function, "__name__", "")
        if args and torch.is_tensor(args[0]) and (name in _IN_PLACE or (name[-1:] == "_" and name[-2:] != "__")):
            run = _again_on_a_copy(function, args, options)
            self._tape.operations.append(Operation(OTHER, run, tensors_in((args, options)), [args[0]], self._line()))
            return function(*args, **options)
        result = function(*args, **options)
        outputs = tensors_in(result) if isinstance(result, torch.Tensor | tuple | list) else []
        if outputs and not (args and result is args[0]):
            inputs = tensors_in((args, options))
            run = _again(function, args, options)
            self._tape.operations.append(Operation(_kind_of(name, inputs), run, inputs, outputs, self._line()))
        return result

    def _line(self) -> str:
        return places.here() if self._is_first else ""


def _holds_weights(module: Any) -> bool:
    """Keras's layers are modules too, on its torch backend."""
    return next(module.parameters(), None) is not None and not is_instance(module, "keras", "Layer")


def _kind_of(name: str, inputs: list[Any]) -> str:
    kind = _KINDS.get(name, OTHER)
    if kind == EACH and len(inputs) != 1:
        return OTHER
    if kind == PICK and any(index.dtype == torch.bool for index in inputs[1:]):
        return OTHER
    return kind


def _with_tensors(tree: Any, tensors: list[Any]) -> Any:
    replacements = iter(tensors)
    return trees.tree_map_only(torch.Tensor, lambda _: next(replacements), tree)


def _again(function: Any, arguments: Any, options: Any) -> Callable[[list[Any]], list[Any]]:
    def run(tensors: list[Any]) -> list[Any]:
        new_arguments, new_options = _with_tensors((arguments, options), tensors)
        return tensors_in(function(*new_arguments, **new_options))

    return run


def _again_on_a_copy(function: Any, arguments: Any, options: Any) -> Callable[[list[Any]], list[Any]]:
    """For an operation that changes its first argument."""
    before = arguments[0].detach().clone()

    def run(tensors: list[Any]) -> list[Any]:
        target = (before if tensors[0] is arguments[0] else tensors[0]).clone()
        _again(function, arguments, options)([target, *tensors[1:]])
        return [target]

    return run
