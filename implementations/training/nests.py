"""Tuples, lists and dicts of arrays, as flat dicts whose names say where each array lies."""

from __future__ import annotations

from typing import Any, Callable, Mapping


def mapped(change: Callable[[str, Any], Any], nest: Any, name: str) -> Any:
    """The same nest, with `change` of each array's name and the array in its place."""
    if isinstance(nest, Mapping):
        return {key: mapped(change, item, f"{name}.{key}") for key, item in nest.items()}
    if isinstance(nest, (list, tuple)):
        items = [mapped(change, item, f"{name}.{k}") for k, item in enumerate(nest)]
        if hasattr(nest, "_fields"):
            return type(nest)(*items)
        return items if isinstance(nest, list) else tuple(items)
    if hasattr(nest, "shape"):
        return change(name, nest)
    return nest


def flat(nest: Any, name: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    mapped(found.__setitem__, nest, name)
    return found


def filled(nest: Any, name: str, arrays: Mapping[str, Any]) -> Any:
    """The inverse of `flat`. What is not given stays."""
    return mapped(arrays.get, nest, name)
