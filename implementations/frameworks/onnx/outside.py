"""The stored tensors of an ONNX model that are no part of its recurrent nodes."""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ....cases.dtypes import Array
from ...layers.tensors import Tensor, check_claim
from .tensors import graphs, load_data, stored

_FLOATS = {1: "float32", 10: "float16", 11: "float64", 16: "bfloat16"}  # by ONNX's number
_WEIGHTS = (1, 2, 3, 7)  # the places of W, R, B and P among a recurrent node's inputs
_STATES = (5, 6)
_SPREADING = ("Expand", "Tile", "Slice", "Split", "Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze")


def outside_of_layers(model: Any, folder: str, size: int) -> dict[str, Tensor]:
    """An initial state counts if it was learnt, and not if it is zeros."""

    def read(tensor: Any) -> Array:
        check_claim(tensor.name, tensor.dims, size)
        if folder:  # a live model has none
            load_data(tensor, Path(folder))
        return np.asarray(onnx.numpy_helper.to_array(tensor))

    nodes = [node for graph in graphs(model.graph) for node in graph.node]
    makers = {name: node for node in nodes for name in node.output}
    spreaders = {name: node for name, node in makers.items() if node.op_type in _SPREADING}
    weights = _sources(_inputs_at(nodes, _WEIGHTS), makers)
    states = _sources(_inputs_at(nodes, _STATES), spreaders)
    outside = {}
    for name, tensor in stored(model):
        if tensor.data_type not in _FLOATS or name in weights or (name in states and not read(tensor).any()):
            continue
        outside[name] = Tensor(tuple(tensor.dims), _FLOATS[tensor.data_type], functools.partial(read, tensor))
    return outside


def _inputs_at(nodes: list[Any], places: tuple[int, ...]) -> list[str]:
    recurrent = [node for node in nodes if node.op_type in ("LSTM", "GRU", "RNN")]
    return [name for node in recurrent for place, name in enumerate(node.input) if name and place in places]


def _sources(names: Iterable[str], makers: Mapping[str, Any]) -> set[str]:
    """The names, and all that the `makers` compute them from."""
    found, waiting = set(), list(names)
    while waiting:
        name = waiting.pop()
        if name not in found and name in makers:
            waiting += makers[name].input
        found.add(name)
    return found
