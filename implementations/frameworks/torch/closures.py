"""The modules and tensors that a function uses without being given them."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from ..variables import variables_of

_DEEPEST = 3  # functions that call functions, or lists inside lists


def held_by(function: Any) -> Any:
    """A module that has them under the function's names for them."""
    holder = torch.nn.Module()
    for name, value in _used_by(function, _DEEPEST).items():
        name += "_" * hasattr(holder, name)
        if isinstance(value, torch.nn.Module):
            holder.add_module(name, value)
        elif torch.is_tensor(value) and value.is_leaf and value.requires_grad:
            holder._parameters[name] = value
        elif torch.is_tensor(value) and value.is_leaf:
            holder.register_buffer(name, value)
    return holder


def values_used_by(code: Any) -> list[Any]:
    """The module that the code is; or the modules and tensors that it uses, also inside lists and dicts."""
    owner = getattr(code, "__self__", code)
    if isinstance(owner, torch.nn.Module):
        return [owner]
    return list(_inside(_used_by(code, _DEEPEST), _DEEPEST + 1))


def _inside(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, torch.nn.Module | torch.Tensor):
        yield value
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _inside(item, depth - 1)


def _used_by(function: Any, depth: int) -> dict[str, Any]:
    if isinstance(function, functools.partial):
        given = {f"argument_{place}": value for place, value in enumerate(function.args)}
        return given | function.keywords | _used_by(function.func, depth)
    if not inspect.isfunction(function):
        return dict(getattr(getattr(function, "__self__", function), "__dict__", {}))
    found = variables_of(function)
    for value in list(found.values()):
        if depth and inspect.isfunction(value) and value.__globals__ is function.__globals__:
            found = _used_by(value, depth - 1) | found
    return found
