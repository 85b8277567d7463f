"""The LSTM, GRU and RNN nodes of an ONNX model, in subgraphs and functions too."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from ....cases.forms import from_onnx
from ....cases.problem import named
from ...conventions.switches import CANONICAL
from ...layers.layer import Layer, Unreadable
from ...layers.tensors import Found, Tensor, cell_of, check_claim, check_shapes
from ..record import Source
from .constants import Scope
from .outside import outside_of_layers
from .tensors import files_beside, subgraphs

_DEFAULT_ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
_PLAIN = ("sigmoid", "tanh", "relu", "softsign")
_RESHAPING = ("Squeeze", "Transpose", "Reshape", "Identity")
_SPREADING = (*_RESHAPING, "Unsqueeze", "Expand", "Tile", "Slice", "Split", "Gather", "Cast")
_IN_REVERSE = "runs in reverse, and its outputs were compared in the order of computing, not as ONNX returns them"
_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")


def read_file(source: Source) -> Found:
    path = source.path
    model = onnx.load(path, "protobuf", load_external_data=False)
    if not model.HasField("graph") or not model.opset_import:
        raise ValueError("it ends before its graph or its operator sets")
    size = sum(file.stat().st_size for file in (path, *files_beside(model, path)))
    return read_proto(model, str(path.parent), size)


def read_proto(model: Any, folder: str, size: int) -> Found:
    for tensor in model.graph.initializer:
        check_claim(tensor.name, tensor.dims, size)
    model = without_functions(model)
    opsets = {"" if o.domain == "ai.onnx" else o.domain: o.version for o in model.opset_import}
    found = Found(others=not only_layers(model))
    scopes: list[Scope] = []
    stacks: dict[str, str] = {}  # by the name of a node's Y; only the first node to read that continues the stack
    for index, (node, scope) in enumerate(recurrent_nodes(model.graph, Scope(model.graph, None, opsets, folder, size))):
        name = node.name or f"{node.op_type.lower()}_{index}"
        stack = stacks.pop(_source(node.input[0], scope), name)
        stacks |= {output: stack for output in node.output[:1] if output}
        found.add(name, [name], _layer, name, stack, node, scope)
        if len(found.layers) > len(scopes):
            found.layers[-1] = replace(found.layers[-1], nodes=(index,))
            scopes.append(scope)
            _drop_repeat(found, scopes)
    found.outside = outside_of_layers(model, folder, size)
    return found


def without_functions(model: Any) -> Any:
    if not model.functions:
        return model
    from onnx.inliner import inline_local_functions

    return inline_local_functions(model)


def written_by_convert(model: Any) -> bool:
    operators = {node.op_type for node in model.graph.node} - set(_DEFAULT_ACTIVATIONS)
    own = any(tensor.name.endswith("merged") for tensor in model.graph.initializer)
    return own and operators <= {"Transpose", "Reshape", "Concat", "Gather"}


def only_layers(model: Any) -> bool:
    return written_by_convert(model) or all(node.op_type in _DEFAULT_ACTIVATIONS for node in model.graph.node)


def is_recurrent(node: Any) -> bool:
    return bool(re.search(r"LSTM|GRU|RNN", node.op_type) and node.input)


def recurrent_nodes(graph: Any, scope: Scope) -> Iterator[tuple[Any, Scope]]:
    for node in graph.node:
        if is_recurrent(node):
            yield node, scope
        for inner in subgraphs(node):
            yield from recurrent_nodes(inner, scope.inner(inner))


def _traced(name: str, scope: Scope, operators: Sequence[str]) -> tuple[str, list[Any]]:
    """Where a value comes from through nodes of these kinds, and those nodes, the last first."""
    nodes: dict[str, Any] = {}
    while (node := scope.maker(name)) is not None and node.op_type in operators and name not in nodes:
        nodes[name], name = node, node.input[0]
    return name, list(nodes.values())


def _source(name: str, scope: Scope) -> str:
    """The value that `name` is a reshaping of, unless that exchanges the steps with another axis."""
    source, nodes = _traced(name, scope, _RESHAPING)
    axis = 0
    for node in filter(lambda node: node.op_type == "Transpose", nodes):
        order = node.attribute[0].ints if node.attribute else ()
        if axis >= len(order):
            return name
        axis = order[axis]
    return name if axis else source


def _start(inputs: Mapping[str, str], scope: Scope) -> str:
    """A state that was learnt, or one that tracing took for a constant."""
    sources = {role: _traced(name, scope, _SPREADING)[0] for role, name in inputs.items() if role.startswith("initial")}
    stored = [role for role, name in sources.items() if scope.is_stored(name) and scope.value(name).any()]
    return f"starts from a stored {' and '.join(stored)}, not from zeros" if stored else ""


def _drop_repeat(found: Found, scopes: list[Scope]) -> None:
    """The same node in another branch is the same layer. In the same graph it is a second one, perhaps by mistake."""
    new = found.layers[-1]
    for index, old in enumerate(found.layers[:-1]):
        if scopes[index] is not scopes[-1] and _same(old, new):
            found.layers[index] = replace(
                old, remarks=(*old.remarks, f"also runs as {new.name}"), nodes=old.nodes + new.nodes
            )
            del found.layers[-1], scopes[-1]
            return


def _same(a: Layer, b: Layer) -> bool:
    first, second = ({**named(layer.weights, 2), **layer.extras} for layer in (a, b))
    alike = (a.cell, a.declared, a.backwards) == (b.cell, b.declared, b.backwards) and first.keys() == second.keys()
    return alike and all(np.array_equal(first[key], second[key]) for key in first)


def _layer(name: str, stack: str, node: Any, scope: Scope) -> Layer:
    if node.op_type not in _DEFAULT_ACTIVATIONS or node.domain not in ("", "ai.onnx"):
        raise Unreadable(f"is a {node.op_type} from {node.domain or 'no known domain'}, not a standard operator")
    inputs = {role: value for role, value in zip(_INPUTS, node.input) if value}
    held = {role: Tensor.of(scope.value(inputs[role])) for role in "WRBP" if role in inputs}
    arrays = {role: tensor.values() for role, tensor in held.items()}
    attributes = {attribute.name: _plain(onnx.helper.get_attribute_value(attribute)) for attribute in node.attribute}
    # ONNX Runtime has only the time-major layout, and the layout changes nothing but the order of the axes.
    attributes.pop("layout", None)
    attributes.pop("output_sequence", None)  # until opset 7, whether Y is wanted
    if (direction := attributes.get("direction", "forward")) not in ("forward", "reverse", "bidirectional"):
        raise Unreadable(f"has the direction {direction!r}, where ONNX has forward, reverse and bidirectional")
    directions = 2 if direction == "bidirectional" else 1
    ranks = {"W": 3, "R": 3, "B": 2, "P": 2}
    if not {"W", "R"} <= held.keys() or any(a.ndim != ranks[k] or len(a) != directions for k, a in arrays.items()):
        raise Unreadable(f"has shapes that do not fit: {', '.join(f'{k} {a.shape}' for k, a in arrays.items())}")
    cell = cell_of(*arrays["R"].shape[1:])
    if not cell.startswith(node.op_type.lower()):
        raise Unreadable(f"is a {node.op_type} node with the weights of a {cell}")
    if "P" in arrays and arrays["P"].shape[1] != 3 * arrays["R"].shape[2]:
        raise Unreadable(f"has peepholes of shape {arrays['P'].shape}, not three for each unit")
    weights = from_onnx({role: array for role, array in arrays.items() if role != "P" or array.any()}, cell)
    check_shapes(weights, cell)

    extras = {key: attributes[key] for key in ("clip",) if attributes.get(key)}
    layer = Layer(
        name, cell, weights, held["W"].dtype, "onnx", "onnx", stack=stack, ordered=True, start=_start(inputs, scope)
    )
    conventions = replace(CANONICAL, reset_before=cell == "gru" and not attributes.get("linear_before_reset"))
    conventions = replace(conventions, coupled="forget" if attributes.get("input_forget") else "")
    if (activations := _activations(attributes, node.op_type, directions)) is None:
        extras |= {key: value for key, value in attributes.items() if key.startswith("activation")}
    elif node.op_type == "RNN":
        layer = layer.activated(activations[0][0])
        conventions = replace(layer.declared, slope=activations[1])
    else:
        gate, candidate, output = (*activations[0], "tanh")[:3]
        candidate, output = ("" if word == "tanh" else word for word in (candidate, output))
        conventions = replace(conventions, gate=gate, slope=activations[1], candidate=candidate, output=output)
    backwards = direction == "reverse"
    layer = replace(layer, caveats=(_IN_REVERSE,) if backwards else (), given_lengths="sequence_lens" in inputs)
    return replace(layer, declared=conventions, backwards=backwards, extras=extras, native=attributes)


def _plain(value: Any) -> Any:
    return [_plain(v) for v in value] if isinstance(value, list) else value.decode() if type(value) is bytes else value


def _activations(attributes: Mapping[str, Any], operator: str, directions: int) -> tuple[list[str], float] | None:
    """One direction's activations and the slope of its hard sigmoids, or None if `Conventions` cannot hold them."""
    default = _DEFAULT_ACTIVATIONS[operator]
    names = [name.lower() for name in attributes.get("activations") or default * directions]
    # The specification gives a plain RNN two activations by default, even with one direction.
    names = names[: len(default) * directions] if operator == "RNN" else names
    alphas, betas = (list(attributes.get(f"activation_{key}", ())) for key in ("alpha", "beta"))
    words: list[str] = []
    slopes: set[Any] = set()
    for name in names:
        # Only activations that have parameters take some from the lists.
        alpha, beta = (values.pop(0) if values and name not in _PLAIN else None for values in (alphas, betas))
        if name == "hardsigmoid" and beta in (None, 0.5):
            slopes.add(next((s for s in (0.2, 1 / 6) if alpha in (None, float(np.float32(s)))), alpha))
            name = "hard_sigmoid"
        elif name == "affine" and (alpha, beta) == (1, 0):
            name = "identity"
        elif name not in _PLAIN:
            return None
        words.append(name)
    if len(slopes) > 1 or words != words[: len(default)] * directions:
        return None
    return words[: len(default)], slopes.pop() if slopes else 0.2
