"""Trees of arrays: tuples, lists, dicts, named tuples, dataclasses, and objects such as a cache."""

import dataclasses
import inspect
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Outputs
from ..adapter import Misbehaved

Path: TypeAlias = tuple[str | int, ...]
Inputs: TypeAlias = dict[str, Any]  # a tree of arrays for each argument
Containers: TypeAlias = Mapping[Path, type]  # the types of inner nodes that are neither plain tuples nor dicts
_DEEPEST = 8  # an object may well refer to itself


def _children(tree: Any) -> Mapping[Any, Any] | None:
    """Nothing for a leaf."""
    if isinstance(tree, Mapping):
        return tree
    if isinstance(tree, tuple | list):
        if tree and all(isinstance(value, int | float | np.integer) for value in tree):
            return None
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree))
    if hasattr(tree, "shape") or isinstance(tree, type):
        return None
    if dataclasses.is_dataclass(tree):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    if callable(tree) or inspect.ismodule(tree):
        return {}
    if not hasattr(tree, "__dict__"):
        return None
    # Such an object keeps its settings beside its arrays.
    return {name: value for name, value in vars(tree).items() if not isinstance(value, str | int | float | None)}


def nodes(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any, bool]]:
    """Every node, with whether it is a leaf."""
    children = _children(tree)
    yield path, tree, children is None
    if children and len(path) < _DEEPEST:
        for key, child in children.items():
            yield from nodes(child, (*path, key if isinstance(key, int) else str(key)))


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def flattened(tree: object) -> Iterator[tuple[str, Any]]:
    """Every leaf but None, as `output`, `output.1.0` or by its key."""
    return ((name, leaf) for name, leaf in _named_leaves(tree) if leaf is not None)


def _named_leaves(tree: object) -> Iterator[tuple[str, Any]]:
    for path, node, is_leaf in nodes(tree):
        if is_leaf:
            yield _name_of(path), node


def _name_of(path: Path) -> str:
    is_named = bool(path) and isinstance(path[0], str)
    return dotted(path if is_named else ("output", *path))


def built(leaves: Mapping[Path, Any], containers: Containers, at: Path = ()) -> Any:
    """The tree that has those leaves. Numbers in a path make a tuple, and names a dict."""
    if at in leaves:
        return leaves[at]
    keys = dict.fromkeys(path[len(at)] for path in leaves if path[: len(at)] == at)
    children = {key: built(leaves, containers, (*at, key)) for key in keys}
    places = [key for key in keys if isinstance(key, int)]
    if places:
        return containers.get(at, tuple)(children.get(place) for place in range(max(places) + 1))
    return _made(containers.get(at, dict), children)


def _made(kind: Any, children: dict[Any, Any]) -> Any:
    if issubclass(kind, Mapping):
        return dict(children)
    if issubclass(kind, tuple):
        return kind(*(children.get(name) for name in kind._fields))
    made = object.__new__(kind)
    for name, child in children.items():
        object.__setattr__(made, name, child)
    return made


def mapped(change: Callable[[str, Any], Any], tree: Any, path: Path = ()) -> Any:
    """The same tree, with `change(name, array)` for each NumPy array in it."""
    if isinstance(tree, np.ndarray):
        return change(dotted(path), tree)
    if not any(isinstance(node, np.ndarray) for _, node, _ in nodes(tree)):
        return tree
    children = {key: mapped(change, child, (*path, key)) for key, child in (_children(tree) or {}).items()}
    if type(tree) in (tuple, list):
        return type(tree)(children.values())
    return _made(type(tree), children)


def as_array(value: Any) -> Array:
    """A copy of any library's array. bfloat16 becomes float32, which holds it exactly."""
    return np.array(as_view(value))


def as_view(value: Any) -> Array:
    """The values of `as_array`, without a copy where that can be. They cannot be written to."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().resolve_conj().resolve_neg()
        value = value.dequantize() if value.is_quantized else value.to_dense()
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    array = np.asarray(value).view()
    array.flags.writeable = False
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def as_numbers(array: Array) -> Array | None:
    """A complex number becomes a pair, and a text its checksum. Nothing for what is neither a number nor a text."""
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind in "fiub":
        return array
    if all(isinstance(item, str | bytes) for item in array.flat):
        encoded = (item.encode() if isinstance(item, str) else item for item in array.flat)
        return np.array([zlib.crc32(item) for item in encoded], np.int64).reshape(array.shape)
    return None


class Returned(dict[str, Array]):
    """Outputs, beside the texts and the lists of tokens that some of them stand for."""

    def __init__(self, outputs: Outputs, decoded: dict[str, Any]) -> None:
        super().__init__(outputs)
        self.decoded = decoded


def decoded_in(outputs: Outputs) -> dict[str, Any]:
    return outputs.decoded if isinstance(outputs, Returned) else {}


def as_outputs(returned: object) -> Outputs:
    """Every leaf by its name. None is an empty array, so that it still meets what the other side has there.

    A list of texts is one output, with a checksum for each of its items.
    """
    outputs: Outputs = {}
    decoded: dict[str, Any] = {}
    whole: Path | None = None  # the latest node that was taken with all its children
    for path, node, is_leaf in nodes(returned):
        if whole is not None and path[: len(whole)] == whole:
            continue
        name = _name_of(path)
        if _is_list_of_texts(node):
            outputs[name], decoded[name], whole = _checksums(node), node, path
        elif _is_list_of_rows(node):
            decoded[name], whole = [as_array(row).tolist() for row in node], path
            outputs |= {f"{name}.{place}": np.array(row, np.int64) for place, row in enumerate(decoded[name])}
        elif node is None:
            outputs[name] = np.zeros(0, np.float32)
        elif not path and isinstance(node, list) and not node:  # a decoder that has found no token
            outputs[name] = np.zeros(0, np.int64)
        elif is_leaf and (numbers := as_numbers(array := as_array(node))) is not None:
            outputs[name] = numbers
            if array.dtype.kind in "USO":
                decoded[name] = np.vectorize(_as_text, otypes=[object])(array).tolist()
    if returned is None or not outputs:
        raise Misbehaved(f"returned {type(returned).__name__}, which holds no array of numbers")
    return Returned(outputs, decoded) if decoded else outputs


def _as_text(item: str | bytes) -> str:
    return item.decode(errors="replace") if isinstance(item, bytes) else str(item)


def _is_list_of_texts(node: object) -> bool:
    """Tell whether it is a list of strings, or a list of such lists."""
    if not isinstance(node, list):
        return False
    strings = [string for item in node for string in (item if isinstance(item, list) else [item])]
    return bool(strings) and all(isinstance(string, str) for string in strings)


def _checksums(items: list[Any]) -> Array:
    spelled = ("\0".join(item) + "\0" * bool(item) if isinstance(item, list) else item for item in items)
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in spelled], np.int64)


def _is_list_of_rows(node: object) -> bool:
    """Tell whether each item is a list or a vector of whole numbers."""
    return isinstance(node, list) and bool(node) and all(map(_is_row_of_ids, node))


def _is_row_of_ids(row: Any) -> bool:
    if isinstance(row, list):
        return all(isinstance(token, int | np.integer) and not isinstance(token, bool) for token in row)
    return getattr(row, "ndim", 0) == 1 and "int" in str(row.dtype) and not getattr(row, "is_quantized", False)
