"""Watching and changing the types that torch's operators compute in."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..gpus import torch_may_use_tf32
from .devices import TF32_SETTINGS

_NARROW = {torch.float16: "float16", torch.bfloat16: "bfloat16"}
_WIDER = dict.fromkeys((torch.float32, *_NARROW), torch.float64) | {torch.complex64: torch.complex128}


class OperatorMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds."""
        return False


class NarrowTypes(OperatorMode):
    """Notes a quantised operator, one that returns a half type, or one that may use TF32 on the device."""

    def __init__(self, device: Any) -> None:
        super().__init__()
        self.narrowest, self._device = "", device
        self.has_four_bits = False

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        result = operator(*args, **(kwargs or {}))
        setting = TF32_SETTINGS.get(operator.overloadpacket.__name__)
        for tensor in filter(torch.is_tensor, () if operator.is_view else tree_leaves(result)):
            self.has_four_bits |= _takes_four_bits(operator)
            if self.has_four_bits or operator.namespace == "quantized" or tensor.is_quantized:
                self.narrowest = "int8"
            elif tensor.dtype in _NARROW and self.narrowest in ("", "tf32", "float16"):
                self.narrowest = _NARROW[tensor.dtype]
            elif tensor.dtype == torch.float32 and setting and torch_may_use_tf32(self._device, setting):
                self.narrowest = self.narrowest or "tf32"
        return result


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


class _Widening(OperatorMode):
    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        options = {name: _widened(value) for name, value in kwargs.items()} if kwargs else {}
        if operator.is_view:  # a view of a copy would be no view
            return operator(*args, **options)
        kept = int(operator._schema.is_mutable)  # a change of a copy would be lost
        return operator(*args[:kept], *map(_widened, args[kept:]), **options)


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    """Every operator computes in float64, whatever the code casts to and whatever its constants are stored in."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Widening():
            yield
    finally:
        torch.set_default_dtype(before)
