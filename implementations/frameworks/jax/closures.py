"""A function that uses a model, or its weights, from around it: `lambda x: module.apply(variables, x)`."""

import dis
import functools
import inspect
import types
from collections.abc import Mapping
from typing import Any

import jax

from . import recognition


def only_model_in(function: Any) -> tuple[str, Any] | None:
    """Its name there and its value, if the function uses just one, and assigns to nothing around it."""
    if not inspect.isfunction(function):
        return None
    for instruction in dis.get_instructions(function):
        is_around = instruction.opname == "STORE_DEREF" and instruction.argval in function.__code__.co_freevars
        if is_around or instruction.opname == "STORE_GLOBAL":
            return None
    try:
        around = inspect.getclosurevars(function)
    except ValueError:  # a variable that has no value yet
        return None
    held = [(name, value) for name, value in {**around.globals, **around.nonlocals}.items() if _has_weights(value)]
    return held[0] if len(held) == 1 else None


def _has_weights(value: Any) -> bool:
    if recognition.is_module(value):
        return getattr(value, "scope", True) is not None  # one of Flax's linen has none until it is bound
    return isinstance(value, Mapping) and any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value))


def with_other_value(function: Any, name: str, value: object) -> Any:
    """A copy of the function, in which the variable `name` has that value."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    namespace = function.__globals__
    if name in cells:
        cells[name] = types.CellType(value)
    else:
        namespace = namespace | {name: value}
    copied = types.FunctionType(function.__code__, namespace, None, function.__defaults__, tuple(cells.values()))
    copied.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(copied, function)
