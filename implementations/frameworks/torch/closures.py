"""The modules and tensors that a function uses without being given them."""

import functools
import inspect
from typing import Any

import torch

_DEEPEST = 3  # functions that call functions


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


def _used_by(function: Any, depth: int) -> dict[str, Any]:
    if isinstance(function, functools.partial):
        given = {f"argument_{place}": value for place, value in enumerate(function.args)}
        return given | function.keywords | _used_by(function.func, depth)
    if not inspect.isfunction(function):
        return dict(getattr(getattr(function, "__self__", function), "__dict__", {}))
    try:
        used = inspect.getclosurevars(function)
    except ValueError:  # it refers to a variable that has no value yet
        return {}
    found = dict(used.globals) | dict(used.nonlocals)
    for value in list(found.values()):
        if depth and inspect.isfunction(value) and value.__globals__ is function.__globals__:
            found = _used_by(value, depth - 1) | found
    return found
