"""The tensors inside a torch model: those of its layers by name, and the result of every operator."""

import contextlib
import inspect
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from ...programs.forcing import next_for
from ...programs.program import Origin, Tap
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
    def note(name: str, layer: Any, arguments: tuple[object, ...], result: object) -> object:
        is_recurrent = isinstance(layer, torch.nn.RNNBase | torch.nn.RNNCellBase)
        is_recurrent |= _is_quantised(layer) and hasattr(layer, "hidden_size")
        if is_recurrent:
            taps.extend(Tap(name, array, "recurrent-input") for array in _floats(arguments)[:1])
        leaves, structure = tree_flatten(result)
        places = [place for place, leaf in enumerate(leaves) if _holds_floats(leaf)]
        is_forced = False
        for place in places if is_recurrent else places[:1]:
            tensor = leaves[place]
            origin = Origin(f"{name}:{place}", name, _keep_wider(name, layer), _bounds(tensor))
            taps.append(Tap(name, as_array(tensor), "recurrent-output" if is_recurrent else "plain", origin))
            if (given := next_for(origin.tensor)) is not None:
                leaves[place], is_forced = torch.tensor(given).to(tensor), True
        return tree_unflatten(leaves, structure) if is_forced else None

    with contextlib.ExitStack() as undo:
        for name, layer in _layers(model):
            undo.callback(layer.register_forward_hook(partial(note, name or type(layer).__name__)).remove)
        with _Operators(taps):
            yield


def _layers(model: Any) -> Iterator[tuple[str, Any]]:
    """Yield the modules without parts. A quantised layer's parts only hold its weights, or its single steps."""
    inside_quantised: set[int] = set()
    for name, layer in model.named_modules():
        if id(layer) in inside_quantised or isinstance(layer, torch.jit.ScriptModule):
            continue
        if _is_quantised(layer):
            inside_quantised.update(map(id, layer.modules()))
        if _is_quantised(layer) or not list(layer.children()):
            yield name, layer


def _is_quantised(layer: Any) -> bool:
    return any(kind.__module__.startswith("torch.ao.nn.quantized.") for kind in type(layer).__mro__)


def _holds_floats(leaf: Any) -> bool:
    return bool(torch.is_tensor(leaf) and (leaf.is_floating_point() or leaf.is_quantized) and not leaf.is_sparse)


def _keep_wider(name: str, layer: Any) -> str:
    if not _is_quantised(layer):
        return ""
    if ".dynamic." in type(layer).__module__:
        return f"give quantize_dynamic a qconfig_spec with the names of the other layers, and without {name!r}"
    return f"set the qconfig of {name} to None before prepare, with a DeQuantStub before it and a QuantStub after it"


def _bounds(tensor: Any) -> tuple[float, float] | None:
    if not tensor.is_quantized or tensor.qscheme() != torch.per_tensor_affine:
        return None
    limits, scale, zero = torch.iinfo(tensor.dtype), tensor.q_scale(), tensor.q_zero_point()
    return scale * (limits.min - zero), scale * (limits.max - zero)
