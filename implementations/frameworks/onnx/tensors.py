"""The tensors of an ONNX model, wherever they are kept."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ....cases.errors import UsageError


def subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs(inner)


def stored_in(body: Any) -> Iterator[tuple[str, Any]]:
    """The tensors of one graph or function, under the names of their values."""
    for tensor in getattr(body, "initializer", ()):
        yield tensor.name, tensor
    for node in body.node:
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            yield node.output[0], node.attribute[0].t


def stored(model: Any) -> Iterator[tuple[str, Any]]:
    for graph in graphs(model.graph):
        yield from stored_in(graph)


def every_tensor(model: Any) -> Iterator[Any]:
    """Also those of its functions, and of any node's attributes."""
    for outer in (model.graph, *model.functions):
        for body in graphs(outer):
            yield from getattr(body, "initializer", ())
            for node in body.node:
                for attribute in node.attribute:
                    yield from [attribute.t] if attribute.HasField("t") else attribute.tensors


def files_beside(model: Any, path: Path) -> list[Path]:
    """They may be symbolic links, as in a model hub's cache."""
    names = sorted({ExternalDataInfo(one).location for one in every_tensor(model) if uses_external_data(one)})
    if outside := [name for name in names if Path(name).is_absolute() or ".." in Path(name).parts]:
        raise UsageError(f"{path} keeps weights in {outside[0]}, outside its own folder. Export it again.")
    if not all((path.parent / name).is_file() for name in names):
        raise UsageError(f"{path} keeps its weights in {', '.join(names[:3])}. Put every such file beside it.")
    return [path.parent / name for name in names]


def load_data(tensor: Any, folder: Path) -> None:
    """Into the tensor, if it lies in another file. ONNX's own reader refuses a link."""
    if uses_external_data(tensor):
        place = ExternalDataInfo(tensor)
        with (folder / place.location).open("rb") as file:
            file.seek(place.offset or 0)
            tensor.raw_data = file.read(place.length or -1)
        tensor.ClearField("external_data")
        tensor.data_location = onnx.TensorProto.DEFAULT


def load_whole(path: Path) -> Any:
    model = onnx.load(path, "protobuf", load_external_data=False)
    files_beside(model, path)
    for tensor in every_tensor(model):
        load_data(tensor, path.parent)
    return model
