"""A mended copy of an ONNX file. Its functions stay functions, and its external weights stay external."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data, uses_external_data

from ....cases.dtypes import DTYPES, Array
from ....cases.forms import to_onnx
from ...layers.mending import Mend, NoEdit
from .file import is_recurrent
from .runtime import set_attributes
from .tensors import every_tensor, files_beside, graphs, load_data, stored_in, subgraphs
from .writer import activation_attributes

_PLACES = {"W": 1, "R": 2, "B": 3, "P": 7}  # among a node's inputs


@dataclass(frozen=True)
class _Place:
    node: Any
    body: Any  # the graph or the function that it stands in


def edit(path: Path, draft: Path, mends: Sequence[Mend]) -> None:
    model = onnx.load(path, "protobuf", load_external_data=False)
    files_beside(model, path)
    data_file = _free_name(draft)
    for tensor in filter(uses_external_data, every_tensor(model)):
        load_data(tensor, path.parent)
        set_external_data(tensor, data_file)
    for mend in mends:
        old, new = (to_onnx(layer.weights, layer.cell) for layer in (mend.before, mend.after))
        for index in mend.before.nodes:
            if attributes := _attributes(mend):
                set_attributes(_unshared(model, index)[-1].node, attributes)
            for role, array in new.items():
                if role not in old or not np.array_equal(array, old[role]):
                    _give(model, index, role, array.astype(DTYPES[mend.before.dtype]))
    onnx.save(model, draft, "protobuf")


def _free_name(draft: Path) -> str:
    """For the external weights. A file that lies where the draft is going may be another model's, so it stays."""
    destination = draft.parent.parent
    numbered = (f"{draft.name}.{number}.data" for number in itertools.count(1))
    return next(name for name in itertools.chain([f"{draft.name}.data"], numbered) if not (destination / name).exists())


def _attributes(mend: Mend) -> dict[str, object]:
    attributes: dict[str, object] = {}
    for key, value in mend.settings().items():
        if key == "reset":
            attributes["linear_before_reset"] = int(value == "after")
        elif key == "input_forget":
            attributes[key] = int(value)
        elif key.endswith("activation"):
            attributes |= activation_attributes(mend.after)
        else:
            raise NoEdit(f"{mend.before.name} needs {key}={value}, which ONNX's operators do not have.")
    return attributes


def _called(model: Any, node: Any) -> Any:
    """The model's function that the node calls, or None."""
    for function in model.functions:
        if (function.domain, function.name, function.overload) == (node.domain, node.op_type, node.overload):
            return function
    return None


def _routes(model: Any, body: Any, calls: tuple[_Place, ...] = ()) -> Iterator[tuple[_Place, ...]]:
    """Each recurrent node, after the calls of functions that lead to it, in the order in which the layers are read."""
    for node in body.node:
        route = (*calls, _Place(node, body))
        if function := _called(model, node):
            yield from _routes(model, function, route)
        elif is_recurrent(node):
            yield route
        for inner in subgraphs(node):
            yield from _routes(model, inner, calls)


def _route(model: Any, index: int) -> tuple[_Place, ...]:
    return list(_routes(model, model.graph))[index]


def _unshared(model: Any, index: int) -> tuple[_Place, ...]:
    """The route to a node that is about to change. Each function on it that has other callers is copied first."""
    for depth in range(len(_route(model, index)) - 1):
        call = _route(model, index)[depth].node
        bodies = [body for outer in (model.graph, *model.functions) for body in graphs(outer)]
        callers = [node for body in bodies for node in body.node if node.op_type == call.op_type]
        if len(callers) > 1:
            function, copy = _called(model, call), model.functions.add()
            copy.CopyFrom(function)
            copy.name = call.op_type = f"{function.name}_repaired_{index}"
    return _route(model, index)


def _is_read_once(name: str, body: Any) -> bool:
    return sum(list(node.input).count(name) for inner in graphs(body) for node in inner.node) == 1


def _give(model: Any, index: int, role: str, array: Array) -> None:
    """In place if the tensor is stored for this node alone, and else as a new constant."""
    route, position = _route(model, index), _PLACES[role]
    depth = len(route) - 1
    # A function's argument is mended where it is passed.
    while depth and (name := _input(route[depth].node, position)):
        body = route[depth].body
        if not isinstance(body, onnx.FunctionProto) or name not in body.input or not _is_read_once(name, body):
            break
        depth, position = depth - 1, list(body.input).index(name)
    place = _unshared(model, index)[depth] if depth else route[0]
    name = _input(place.node, position)
    stored = dict(stored_in(place.body)).get(name)
    if stored is not None and _is_read_once(name, place.body):
        for field in ("float_data", "double_data", "int32_data"):
            stored.ClearField(field)
        stored.raw_data = numpy_helper.from_array(array).raw_data
        return
    name = f"{next(filter(None, place.node.output))}_{index}_{role}_repaired"
    place.node.input.extend([""] * (position + 1 - len(place.node.input)))
    place.node.input[position] = name
    place.body.node.insert(0, helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array)))


def _input(node: Any, position: int) -> str:
    return str(node.input[position]) if position < len(node.input) else ""
