"""Watching and changing the types that torch's operators compute in."""

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode, _pop_mode_temporarily
from torch.utils._pytree import tree_leaves

from ..gpus import torch_may_use_tf32
from .devices import TF32_SETTINGS

_NARROW = {torch.float16: "float16", torch.bfloat16: "bfloat16"}
_COPIES = ("_to_copy", "copy_", "clone", "lift_fresh")
_WAYS_OUT = ("numpy", "__array__", "__dlpack__", "tolist", "data_ptr")
_WIDER = dict.fromkeys((torch.float32, *_NARROW), torch.float64) | {torch.complex64: torch.complex128}


class OperatorMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds."""
        return False


class NarrowTypes(OperatorMode):
    """Notes a quantised operator, one that returns a half type, or one that may use TF32; and where they ran."""

    def __init__(self) -> None:
        super().__init__()
        self.narrowest = ""
        self.has_four_bits = False
        self.devices: set[Any] = set()  # where floats were computed

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        result = operator(*args, **(kwargs or {}))
        setting = TF32_SETTINGS.get(operator.overloadpacket.__name__)
        for tensor in filter(torch.is_tensor, () if operator.is_view else tree_leaves(result)):
            if tensor.is_floating_point() and tensor.ndim and operator.overloadpacket.__name__ not in _COPIES:
                self.devices.add(tensor.device)
            self.has_four_bits |= _takes_four_bits(operator)
            if self.has_four_bits or operator.namespace == "quantized" or tensor.is_quantized:
                self.narrowest = "int8"
            elif tensor.dtype in _NARROW and self.narrowest in ("", "tf32", "float16"):
                self.narrowest = _NARROW[tensor.dtype]
            elif tensor.dtype == torch.float32 and setting and torch_may_use_tf32(tensor.device, setting):
                self.narrowest = self.narrowest or "tf32"
        return result


class LargestTensor(OperatorMode):
    """Notes how many values the largest result of any operator has."""

    values = 0

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        result = operator(*args, **(kwargs or {}))
        for tensor in filter(torch.is_tensor, () if operator.is_view else tree_leaves(result)):
            self.values = max(self.values, tensor.numel())
        return result


class Products(OperatorMode):
    """Counts the multiplications of matrix products, convolutions and fused recurrent layers."""

    count = 0
    has_missed_some = False  # a quantised layer hides its weights

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        if name in ("mm", "bmm", "mv", "addmm", "baddbmm", "addmv"):
            self.count += result.numel() * args[-2].shape[-1]
        elif name in ("convolution", "_convolution"):
            is_transposed = args[6]
            self.count += (args[0] if is_transposed else result).numel() * args[1][0].numel()
        elif name in ("mkldnn_rnn_layer", "_cudnn_rnn"):
            weights = args[1:3] if name == "mkldnn_rnn_layer" else args[1]
            self.count += args[0].shape[:-1].numel() * sum(weight.numel() for weight in weights)
        self.has_missed_some |= "quantized" in (operator.namespace, name.partition("_")[0])
        return result


class LeavesTorch(TorchFunctionMode):  # type: ignore[misc]
    """Notes whether floats are handed out of torch, other than by a function with a backward pass of its own."""

    has_left = False

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        if getattr(function, "__name__", "") in _WAYS_OUT and args[0].is_floating_point():
            callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())}
            self.has_left |= "torch.autograd.function" not in callers
        return function(*args, **(kwargs or {}))


def _takes_four_bits(operator: Any) -> bool:
    name = operator.overloadpacket.__name__
    return "int4" in name or "4bit" in name


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(_WIDER[value.dtype]) if value.dtype in _WIDER else value
    if isinstance(value, torch.dtype):
        return _WIDER.get(value, value)
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    return value


class Widening(OperatorMode):
    has_widened = False  # some operator was given a narrower tensor, or asked for a narrower type

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        if not (_is_narrow(args) or (kwargs and _is_narrow(tuple(kwargs.values())))):
            return operator(*args, **(kwargs or {}))
        self.has_widened = True
        options = {name: _widened(value) for name, value in kwargs.items()} if kwargs else {}
        if operator.is_view:  # a view of a copy would be no view
            return operator(*args, **options)
        kept = int(operator._schema.is_mutable)  # a change of a copy would be lost
        return operator(*args[:kept], *map(_widened, args[kept:]), **options)


def _is_narrow(values: Sequence[Any]) -> bool:
    """Whether a tensor or a type among the values is narrower than float64."""
    for value in values:
        if isinstance(value, torch.Tensor):
            value = value.dtype
        if isinstance(value, torch.dtype) and value in _WIDER:
            return True
        if type(value) in (list, tuple) and _is_narrow(value):
            return True
    return False


def unwatched_if_wide(kernel: Callable[..., object], *arguments: Any) -> object:
    """Call a recurrent layer's kernel. In float64 it is many small operators, none of which needs widening."""
    if isinstance(_get_current_dispatch_mode(), Widening) and not _is_narrow(arguments):
        with _pop_mode_temporarily():
            return kernel(*arguments)
    return kernel(*arguments)


def has_own_backward(tensors: Sequence[Any]) -> bool:
    """Whether the gradient of those tensors passes through code of the user's, which may cast."""
    waiting, seen = [tensor.grad_fn for tensor in tensors], set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            return True
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return False


@contextlib.contextmanager
def in_float64(widening: Widening) -> Iterator[None]:
    """Every operator computes in float64, whatever the code casts to and whatever its constants are stored in."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with widening:
            yield
    finally:
        torch.set_default_dtype(before)
