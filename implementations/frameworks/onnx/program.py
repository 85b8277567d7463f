"""A whole ONNX model, in ONNX Runtime or in ONNX's own evaluator."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ....cases.problem import Outputs
from ...layers.tensors import Found
from ...programs.forcing import next_for_all
from ...programs.precision import FOUR_BITS
from ...programs.program import Description, Program, Tap, TapKind, TensorSpec
from ...programs.stand_in import StandIn
from ...programs.texts import TEXT
from ...programs.trees import Inputs, as_outputs
from ...weights.record import WeightedLayer
from .file import read_proto, written_by_convert
from .inner import GIVEN, Inner, inner_tensors, showing_all
from .products import products_in
from .quantisation import HALVES, has_four_bits, precision_of, with_unsigned_weights
from .tensors import graphs, load_whole, stored
from .weights import weighted_layers

_RECURRENT = ("LSTM", "GRU", "RNN")
_LOOPS = (*_RECURRENT, "DynamicQuantizeLSTM", "Loop", "Scan")
_MOVING = ("Cast", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Slice", "Where", "Add")
_LAYOUT = "has layout=1 in {}, so that node takes the batch first; ONNX Runtime refuses that"
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


def _spec(value: Any, vocabulary: int = 0) -> TensorSpec:
    kind = value.type.tensor_type
    shape = tuple(d.dim_value if d.dim_value > 0 else d.dim_param for d in kind.shape.dim)
    dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type).name if kind.elem_type else ""
    if kind.elem_type == onnx.TensorProto.STRING:
        return TensorSpec(value.name, TEXT, ("",))  # cases hold a text as a sequence of any length
    return TensorSpec(value.name, dtype, shape if kind.HasField("shape") else None, vocabulary=vocabulary)


def _vocabularies(model: Any) -> dict[str, int]:
    """For each value that indexes a stored table, perhaps after being moved or cast, that table's rows."""
    tables = {name: tensor.dims[0] for name, tensor in stored(model) if len(tensor.dims) == 2}
    for node in model.graph.node:
        if node.op_type in ("Cast", "DequantizeLinear") and node.input[0] in tables:
            tables[node.output[0]] = tables[node.input[0]]
    found: dict[str, int] = {}
    for node in reversed(model.graph.node):
        if node.op_type == "Gather" and node.input[0] in tables:
            found[node.input[1]] = tables[node.input[0]]
        elif node.op_type in _MOVING and node.output[0] in found:
            moved = node.input if node.op_type in ("Where", "Add") else node.input[:1]
            found |= dict.fromkeys(moved, found[node.output[0]])
    return found


def _bounds(graph: Any, name: str, tensors: dict[str, Any]) -> tuple[float, float] | None:
    """The values that an input can hold, if it is quantised with a stored scale before anything computes with it."""
    names = {name}
    for node in graph.node:
        if not node.input or node.input[0] not in names:
            continue
        if node.op_type in ("Transpose", "Reshape", "Squeeze", "Unsqueeze", "Identity"):
            names.add(node.output[0])
        elif node.op_type == "QuantizeLinear" and len(node.input) == 3 and set(node.input[1:]) <= tensors.keys():
            scale, zero = (numpy_helper.to_array(tensors[key]) for key in node.input[1:])
            if scale.size == 1 and zero.dtype.kind in "iu":
                limits = np.iinfo(zero.dtype)
                return scale.item() * (limits.min - zero.item()), scale.item() * (limits.max - zero.item())
    return None


def _scale(graph: Any, name: str, tensors: dict[str, Any]) -> tuple[float, int] | None:
    """The scale and the zero point of the integers that an output is made from."""
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.output[0] == name and set(node.input[1:]) <= tensors.keys():
            scale, zero = (*(numpy_helper.to_array(tensors[key]) for key in node.input[1:]), np.zeros(()))[:2]
            return (float(scale.item()), int(zero.item())) if scale.size == 1 else None
    return None


def in_onnx_runtime(model: Any) -> Callable[[Outputs], list[Any]]:
    from .operators import open_session

    session = open_session(model)
    return lambda inputs: list(session.run(None, inputs))


def in_evaluator(model: Any) -> Callable[[Outputs], list[Any]]:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(model)
    return lambda inputs: list(evaluator.run(None, inputs))


class OnnxProgram(Program):
    def __init__(self, model: Any, runtime: Callable[[Any], Callable[[Outputs], list[Any]]] = in_onnx_runtime) -> None:
        self._model, self._runtime = model, runtime
        self._names = [value.name for value in model.graph.output]
        self._run = runtime(model)
        # The tensors that are given other values, the copy that shows all tensors, and what is known of each.
        self._tapped: tuple[set[str], OnnxProgram, dict[str, Inner]] | None = None

    def describe(self) -> Description:
        graph, tensors, vocabularies = self._model.graph, dict(stored(self._model)), _vocabularies(self._model)
        nodes = [node for inner in graphs(graph) for node in inner.node]
        lookups = [tensors[node.input[0]] for node in nodes if node.op_type == "Gather" and node.input[0] in tensors]
        batch_first = [node for node in nodes if node.op_type in _RECURRENT and _attribute(node, "layout")]
        inputs = [_spec(value, vocabularies.get(value.name, 0)) for value in graph.input if value.name not in tensors]
        notes = [_LAYOUT.format(node.name or node.op_type) for node in batch_first]
        if has_four_bits(self._model):
            notes.append(FOUR_BITS)
        return Description(
            tuple(replace(spec, bounds=_bounds(graph, spec.name, tensors)) for spec in inputs),
            tuple(replace(_spec(value), quantised=_scale(graph, value.name, tensors)) for value in graph.output),
            framework="torch" if self._model.producer_name == "pytorch" else "",
            exported=True,
            precision=precision_of(self._model),
            calibrated=any(node.op_type == "QuantizeLinear" for node in nodes),
            tables=tuple(table.dims[0] for table in lookups if len(table.dims) == 2),
            bidirectional=any(_attribute(node, "direction") in (b"bidirectional", b"reverse") for node in nodes),
            weight_bytes=sum(4 * int(np.prod(t.dims)) for t in tensors.values() if t.data_type in _FLOATS),
            converted=written_by_convert(self._model),
            one_layer=_is_one_layer(self._model.graph),
            notes=tuple(notes),
        )

    def _values(self, inputs: Inputs) -> dict[str, Any]:
        inputs = dict(inputs)
        for value in self._model.graph.input:
            if isinstance(inputs.get(value.name), str):
                shape = [max(size.dim_value, 1) for size in value.type.tensor_type.shape.dim]
                inputs[value.name] = np.full(shape, inputs[value.name], object)
        return dict(zip(self._names, self._run(inputs)))

    def run(self, inputs: Inputs) -> Outputs:
        return as_outputs(self._values(inputs))

    def weights(self) -> Outputs:
        arrays = {name: numpy_helper.to_array(tensor) for name, tensor in _floating(self._model).items()}
        return {name: array.astype(np.float32) if array.itemsize == 2 else array for name, array in arrays.items()}

    def with_weights(self, weights: Outputs) -> Program:
        model = copy.deepcopy(self._model)
        for name, tensor in _floating(model).items():
            if name in weights:
                values = np.asarray(weights[name], helper.tensor_dtype_to_np_dtype(tensor.data_type))
                tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        return OnnxProgram(model, self._runtime)

    def weighted_layers(self, inputs: Inputs) -> tuple[WeightedLayer, ...]:
        return weighted_layers(self._model, {name: tuple(one.dims) for name, one in _floating(self._model).items()})

    def with_stand_in(self, stand_in: StandIn) -> Program | None:
        from .stand_in import WithStandIn

        return WithStandIn(self._model, stand_in)

    def unsaturated(self) -> Program | None:
        model = with_unsigned_weights(self._model)
        return None if model is None else OnnxProgram(model, self._runtime)

    def tap(self, inputs: Inputs) -> tuple[Outputs, list[Tap]]:
        given = next_for_all()
        if self._tapped is None or self._tapped[0] != given.keys():
            showing = OnnxProgram(showing_all(self._model, given), self._runtime)
            self._tapped = set(given), showing, inner_tensors(self._model)
        _, showing, inner = self._tapped
        found = showing._values(inputs | {GIVEN.format(name): array for name, array in given.items()})
        values = {name: value for name, value in (inputs | found).items() if isinstance(value, np.ndarray)}
        taps = []
        for node in self._model.graph.node:
            name = node.name or node.op_type
            kind: TapKind = "training" if _trains(node, values) else "plain"
            if node.op_type in _LOOPS:
                kind = "recurrent-output"
                if node.op_type != "Loop" and node.input[0] in values:
                    taps.append(Tap(name, values[node.input[0]], "recurrent-input"))
            for key in node.output:
                if key in values and key in inner:
                    taps.append(Tap(name, inner[key].as_floats(values[key]), kind, inner[key].origin))
                elif key in values and node.op_type != "Constant":
                    taps.append(Tap(name, values[key], kind))
        return as_outputs({name: given.get(name, found[name]) for name in self._names}), taps

    def products(self, inputs: Inputs) -> int:
        values = inputs | OnnxProgram(showing_all(self._model, {}), self._runtime)._values(inputs)
        shapes = {name: tuple(tensor.dims) for name, tensor in stored(self._model)}
        shapes |= {name: value.shape for name, value in values.items() if isinstance(value, np.ndarray)}
        return products_in(self._model.graph, shapes)

    def find_layers(self) -> Found:
        return read_proto(self._model, "", self._model.ByteSize())

    def about(self) -> dict[str, str]:
        versions = {"device": "cpu", "onnx": onnx.__version__}
        if self._runtime is in_onnx_runtime:
            import onnxruntime

            versions["onnxruntime"] = onnxruntime.__version__
        return versions


def _attribute(node: Any, name: str) -> Any:
    return next((helper.get_attribute_value(one) for one in node.attribute if one.name == name), None)


def _floating(model: Any) -> dict[str, Any]:
    """Two branches may each have a tensor of one name."""
    found: dict[str, Any] = {}
    for name, tensor in stored(model):
        if tensor.data_type in (*_FLOATS, *HALVES):
            found[f"{name}#{len(found)}" if name in found else name] = tensor
    return found


def _trains(node: Any, values: Outputs) -> bool:
    if node.op_type == "Dropout":
        return len(node.input) > 2 and not np.array_equal(values.get(node.input[0]), values.get(node.output[0]))  # type: ignore[arg-type]
    return bool(_attribute(node, "training_mode"))


def open_file(path: Path, part: str) -> Program:
    return OnnxProgram(load_whole(path))


def open_in_evaluator(path: Path, part: str) -> Program:
    return OnnxProgram(load_whole(path), in_evaluator)


def _is_one_layer(graph: onnx.GraphProto) -> bool:
    stored = {tensor.name for tensor in graph.initializer}
    return [node.op_type in _RECURRENT and node.input[1] in stored for node in graph.node] == [True]
