"""The arrays in Python objects of any framework."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...cases.dtypes import DTYPES, Array
from ..programs.texts import Spelling
from ..programs.trees import as_array, dotted, nodes


@dataclass(frozen=True)
class Structure:
    """What a tree has beside its arrays, by their dotted names. The whole tree's name is empty."""

    containers: dict[str, type] = field(default_factory=dict)
    nones: tuple[str, ...] = ()
    spellings: dict[str, Spelling] = field(default_factory=dict)  # of the arrays that stand for texts


def leaves(tree: object) -> tuple[dict[str, Any], Structure]:
    """The arrays by name; or by place, as `#0` and `#1.0`."""
    if not is_branch(tree):
        tree = (tree,)
    arrays, containers, nones = {}, {}, []
    inside: tuple[str, ...] = ()
    for path, node, is_leaf in nodes(tree):
        name = dotted(path)
        if path and isinstance(path[0], int):
            name = f"#{name}"
        if name.startswith(inside):
            continue
        if node is None:
            nones.append(name)
        elif is_leaf or _is_written_out(node):
            arrays[name] = node
            inside = (f"{name}.",)
        else:
            containers[name] = type(node)
    return arrays, Structure(containers, tuple(nones))


def is_branch(tree: object) -> bool:
    return isinstance(tree, Mapping | tuple | list) and not _is_written_out(tree)


def _is_written_out(node: object) -> bool:
    """Nested lists of plain numbers are one array, and so are texts in a row."""
    if not isinstance(node, list | tuple) or not node:
        return False
    if all(isinstance(item, int | float | str | bytes | np.generic) for item in node):
        return True
    return isinstance(node, list) and all(isinstance(item, list) and _is_written_out(item) for item in node)


def as_numpy(value: Any) -> Array:
    """NumPy's own arrays are not copied."""
    if isinstance(value, np.ndarray):
        return value
    if "bfloat16" in str(getattr(value, "dtype", "")):
        return as_array(value).astype(DTYPES["bfloat16"])
    try:
        return as_array(value)
    except ValueError:  # lists of different lengths
        return np.array(None)
