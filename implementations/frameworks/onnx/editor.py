"""A mended copy of an ONNX file."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ....cases.dtypes import DTYPES, Array
from ....cases.forms import to_onnx
from ...layers.mending import Mend, NoEdit
from .constants import Scope
from .file import recurrent_nodes, without_functions
from .runtime import set_attributes
from .tensors import graphs, load_whole
from .writer import activation_attributes

_PLACES = {"W": 1, "R": 2, "B": 3, "P": 7}  # among a node's inputs


def edit(path: Path, draft: Path, mends: Sequence[Mend]) -> None:
    model = without_functions(load_whole(path))
    nodes = list(recurrent_nodes(model.graph, Scope(model.graph, None, {}, "", 0)))
    uses = Counter(name for graph in graphs(model.graph) for node in graph.node for name in node.input)
    for mend in mends:
        old, new = (to_onnx(layer.weights, layer.cell) for layer in (mend.before, mend.after))
        for index in mend.before.nodes:
            node, scope = nodes[index]
            set_attributes(node, _attributes(mend))
            for role, array in new.items():
                if role not in old or not np.array_equal(array, old[role]):
                    _give(node, role, array.astype(DTYPES[mend.before.dtype]), scope.graph, uses)
    onnx.save(model, draft, "protobuf")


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


def _give(node: Any, role: str, array: Array, graph: Any, uses: Counter[str]) -> None:
    """In place if the tensor is stored for this node alone, and else as a new one."""
    place = _PLACES[role]
    node.input.extend([""] * (place + 1 - len(node.input)))
    name = node.input[place]
    stored = next((tensor for tensor in graph.initializer if tensor.name == name), None)
    if stored is None or uses[name] > 1:
        uses[name] -= 1
        name = node.input[place] = f"{next(filter(None, node.output))}_{role}_repaired"
        stored = graph.initializer.add()
    stored.CopyFrom(numpy_helper.from_array(array, name))
