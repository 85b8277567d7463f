"""A model's inner tensors, replaced by those of another model.

While it is tapped so, each layer is given what the other model's layer was given. Its tap still holds what it
computes itself. That parts the error which a layer adds from the error which it inherits.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from ...cases.dtypes import Array
from ..adapter import Misbehaved
from .program import Origin

_given: ContextVar[Mapping[str, Iterator[Array]] | None] = ContextVar("given", default=None)


@contextlib.contextmanager
def forcing(values: Mapping[str, Array]) -> Iterator[None]:
    """`values` has an array for each `Tap.tensor`. Its first axis counts the times that the tensor is computed."""
    token = _given.set({tensor: iter(array) for tensor, array in values.items()})
    try:
        yield
    finally:
        _given.reset(token)


def next_for(tensor: str) -> Array | None:
    """Return what is to take the place of that tensor this time, if anything."""
    return next((_given.get() or {}).get(tensor, iter(())), None)


def next_for_all() -> dict[str, Array]:
    """Return the values for one call of a graph, which computes each tensor once."""
    return {tensor: next(arrays) for tensor, arrays in (_given.get() or {}).items()}


def replaced(result: Any, origins: Sequence[Origin], as_tensor: Callable[[Array], Any]) -> Any:
    """Return what a layer hands on in place of its result, which is a tensor or a flat list of them."""
    given = [next_for(origin.tensor) for origin in origins]
    if all(array is None for array in given):
        return result
    if not isinstance(result, list | tuple):
        return result if given[0] is None else as_tensor(given[0])
    if len(result) != len(given):
        raise Misbehaved("has a layer with nested outputs, which cannot be given other values")
    return type(result)(tensor if array is None else as_tensor(array) for tensor, array in zip(result, given))
