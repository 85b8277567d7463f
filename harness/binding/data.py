"""The user's example of the inputs."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...cases.dtypes import DTYPES, Array
from ...cases.errors import UsageError
from ...cases.padding import without_nan_padding
from ...implementations.loading.arrays import LABELS, numbered, read_arrays
from ...implementations.programs.trees import as_array, dotted, nodes
from .names import hint


@dataclass(frozen=True)
class Structure:
    """What a tree that was passed in Python has beside its arrays, by their dotted names."""

    containers: dict[str, type] = field(default_factory=dict)
    nones: tuple[str, ...] = ()


def read_data(data: object) -> dict[str, Array]:
    """By name; or by place, as `#0` and `#1.0`."""
    if data is None:
        return {}
    if isinstance(data, str | os.PathLike):
        arrays = read_arrays(Path(data), lambda names: dict(zip(names, names)), "numpy.savez(F, x=...)")
    else:
        arrays = {name: _array(node) for name, node, is_leaf in _nodes(data) if is_leaf and node is not None}
    arrays = {name: numbered(array)[0] if LABELS.fullmatch(name) else array for name, array in arrays.items()}
    for name, array in arrays.items():
        if not array.size or not (array.dtype.kind in "fiubc" or array.dtype.name == "bfloat16"):
            raise UsageError(f"The data's {name} holds {array.dtype} of shape {array.shape}. Give an array of numbers.")
    lengths = next((array for name, array in arrays.items() if hint(name) == "lengths" and array.ndim == 1), None)
    return {by_place(name): without_nan_padding(array, lengths) for name, array in arrays.items()}


def structure_of(data: object) -> Structure:
    if not isinstance(data, dict | tuple | list):
        return Structure()
    containers = {name: type(node) for name, node, is_leaf in _nodes(data) if not is_leaf}
    return Structure(containers, tuple(name for name, node, _ in _nodes(data) if node is None))


def by_place(name: str) -> str:
    """`numpy.savez` names arrays that have no name."""
    return re.sub(r"^arr_(\d+)$", r"#\1", name)


def _nodes(data: object) -> list[tuple[str, object, bool]]:
    if isinstance(data, list) and not all(hasattr(one, "shape") for one in data):
        data = np.asarray(data)  # one array, written as nested lists
    if not isinstance(data, dict | tuple | list):
        data = (data,)
    found = []
    for path, node, is_leaf in nodes(data):
        if path:
            found.append((f"#{dotted(path)}" if isinstance(path[0], int) else dotted(path), node, is_leaf))
    return found


def _array(value: object) -> Array:
    if "bfloat16" in str(getattr(value, "dtype", "")):
        return as_array(value).astype(DTYPES["bfloat16"])
    return as_array(value)
