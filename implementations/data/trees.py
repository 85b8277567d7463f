"""The arrays in Python objects of any framework."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...cases.dtypes import Array


def leaves(tree: object) -> dict[str, Any]:
    """By name; or by place, as `#0` and `#1.0`."""
    if isinstance(tree, tuple) and hasattr(tree, "_asdict"):
        tree = tree._asdict()
    if isinstance(tree, Mapping):
        return dict(_below(tree, ""))
    if not is_branch(tree):
        tree = (tree,)
    return dict(_below(tree, "#"))


def is_branch(tree: object) -> bool:
    """Nested lists of plain numbers, or of texts, are one array."""
    if isinstance(tree, Mapping):
        return True
    if not isinstance(tree, list | tuple):
        return False
    if isinstance(tree, tuple) and any(isinstance(item, list) for item in tree):
        return True
    return any(is_branch(item) or len(getattr(item, "shape", ())) > 0 for item in tree if not _is_plain_list(item))


def _is_plain_list(item: object) -> bool:
    return isinstance(item, list) and not is_branch(item)


def _below(branch: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    items = branch.items() if isinstance(branch, Mapping) else enumerate(branch)
    for key, item in items:
        if is_branch(item):
            yield from _below(item, f"{prefix}{key}.")
        elif item is not None:
            yield f"{prefix}{key}", item


def as_numpy(value: Any) -> Array:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if "bfloat16" in str(value.dtype):
            value = value.float()
    try:
        array = np.asarray(value)
    except ValueError:  # lists of different lengths
        return np.array(None)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    return array
