"""The tensors inside a torch model: those of its layers by name, and the result of every operator."""

import contextlib
import inspect
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ...programs.program import Tap
from ...programs.trees import as_array, flattened
from .operators import OperatorMode

_RANDOM = ("bernoulli", "bernoulli_", "native_dropout")


def _floats(value: object) -> list[Any]:
    return [
        as_array(t) for _, t in flattened(value) if torch.is_tensor(t) and t.is_floating_point() and not t.is_sparse
    ]


class _Operators(OperatorMode):
    def __init__(self, taps: list[Tap]) -> None:
        super().__init__()
        self._taps = taps

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        training = _acts_as_in_training(name, args)
        if not operator.is_view and not name.startswith("empty"):
            line = _users_line()
            self._taps += [Tap(line, array, "training" if training else "operator") for array in _floats(result)]
        return result


def _acts_as_in_training(name: str, args: Any) -> bool:
    if name in ("native_batch_norm", "cudnn_batch_norm"):
        return bool(args[5])
    if name == "_cudnn_rnn":  # it draws the dropout between its layers itself
        layers, _, dropout, training = args[9:13]
        return bool(training and dropout and layers > 1)
    return name in _RANDOM


def _users_line() -> str:
    """Nothing for an operator inside one of torch's own layers, which has a name of its own."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("torch.nn.modules."):
            break
        if module.partition(".")[0] not in ("torch", "rnnparity", "einops"):
            return f"{Path(frame.f_code.co_filename).name}, line {line}"
    return ""


@contextlib.contextmanager
def recording(model: Any, taps: list[Tap]) -> Iterator[None]:
    def note(name: str, layer: Any, arguments: tuple[object, ...], result: object) -> None:
        if not isinstance(layer, torch.nn.RNNBase | torch.nn.RNNCellBase):
            taps.extend(Tap(name, array) for array in _floats(result)[:1])
            return
        taps.extend(Tap(name, array, "recurrent-input") for array in _floats(arguments)[:1])
        taps.extend(Tap(name, array, "recurrent-output") for array in _floats(result))

    with contextlib.ExitStack() as undo:
        for name, layer in model.named_modules():
            if not list(layer.children()) and not isinstance(layer, torch.jit.ScriptModule):
                undo.callback(layer.register_forward_hook(partial(note, name or type(layer).__name__)).remove)
        with _Operators(taps):
            yield
