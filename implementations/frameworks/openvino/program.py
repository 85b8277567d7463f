"""A whole model in OpenVINO, on the CPU and in float32."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ....cases.problem import Outputs
from ...programs.precision import FOUR_BITS
from ...programs.program import Description, Program, Tap, TensorSpec
from ...programs.trees import Inputs

# Importing OpenVINO reports the import to its makers, unless this package cannot be found.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

ABOUT = {"device": "cpu", "openvino": openvino.get_version().partition("-")[0]}
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
_RECURRENT = ("LSTMSequence", "GRUSequence", "RNNSequence", "LSTMCell", "GRUCell", "RNNCell", "TensorIterator", "Loop")
_FOUR_BITS = {"i4", "u4", "nf4", "f4e2m1"}
HALVES = {"f16": "float16", "bf16": "bfloat16"}


def _name(port: Any, index: int) -> str:
    return min(port.get_names(), key=len, default=f"#{index}")


def spec_of(port: Any, index: int) -> TensorSpec:
    dimensions, shape = port.get_partial_shape(), None
    if dimensions.rank.is_static:
        shape = tuple(one.get_length() if one.is_static else _range(one) for one in dimensions)
    return TensorSpec(_name(port, index), port.get_element_type().to_dtype().name, shape)


def _range(dimension: Any) -> str:
    """The name of a free axis: its bounds, if it has any."""
    least, most = max(dimension.get_min_length(), 1), dimension.get_max_length()
    return "" if least == 1 and most < 0 else f"{least}..{most if most > 0 else 2**31}"


def _constants(model: Any) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == "Constant"]


def _floating(model: Any) -> dict[str, Any]:
    nodes = [node for node in _constants(model) if node.get_element_type() in (openvino.Type.f32, openvino.Type.f16)]
    return {f"{node.get_friendly_name()}#{index}": node for index, node in enumerate(nodes)}


def _compiled(model: Any) -> Any:
    return openvino.Core().compile_model(model, "CPU", _SETTINGS).create_infer_request()


class OpenVinoProgram(Program):
    def __init__(self, model: Any) -> None:
        self._model = model
        self._request = _compiled(model)
        self._last: tuple[list[tuple[int, ...]], tuple[Any, ...]] = [], ()  # shapes of inputs, and results
        self._inputs = [_name(port, index) for index, port in enumerate(model.inputs)]
        self._outputs = [_name(port, index) for index, port in enumerate(model.outputs)]
        self._tapped: OpenVinoProgram | None = None

    def describe(self) -> Description:
        model, nodes = self._model, self._model.get_ordered_ops()
        matrices = [node for node in _constants(model) if np.prod(list(node.shape)) >= 32 and len(node.shape) > 1]
        types = {node.get_element_type().get_type_name() for node in matrices}
        floats = [node.data for node in matrices if node.get_element_type() == openvino.Type.f32]
        inputs = tuple(map(spec_of, model.inputs, range(len(model.inputs))))
        bounded = {
            size: size.split("..") for spec in inputs for size in spec.shape or () if isinstance(size, str) and size
        }
        lookups = [node.input(0) for node in nodes if node.get_type_name() == "Gather"]
        tables = [one.get_partial_shape() for one in lookups if one.get_element_type().is_real()]
        default = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        note = f"ran in float32; on this CPU, OpenVINO computes in {HALVES.get(default)} unless it is told otherwise"
        notes = [note] if default in HALVES else []
        if types & _FOUR_BITS:
            notes.append(FOUR_BITS)
        return Description(
            inputs,
            tuple(map(spec_of, model.outputs, range(len(model.outputs)))),
            exported=True,
            limits={name: (int(least), int(most)) for name, (least, most) in bounded.items()},
            holds_state=bool(self._request.query_state()),
            precision="int8" if types & {"i8", "u8", *_FOUR_BITS} else "",
            calibrated=any(node.get_type_name() == "FakeQuantize" for node in nodes),
            tables=tuple(t[0].get_length() for t in tables if t.is_static and len(t) == 2),
            bidirectional=any(
                n.get_attributes().get("direction", "forward") != "forward"
                for n in nodes
                if n.get_type_name() in _RECURRENT[:3]
            ),
            weight_bytes=sum(weight.nbytes for weight in floats),
            notes=tuple(notes),
        )

    def run(self, inputs: Inputs) -> Outputs:
        arrays = [inputs[name] for name in self._inputs]
        shapes, results = [array.shape for array in arrays], self._request.infer(arrays).to_tuple()
        is_old = shapes != self._last[0] and any(map(np.array_equal, results, self._last[1]))
        if is_old and not self._request.query_state():
            # Where an inner tensor is empty, it computes nothing, and returns the results of the call before.
            self._request = _compiled(self._model)
            results = self._request.infer(arrays).to_tuple()
        self._last = shapes, results
        return dict(zip(self._outputs, results))

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        self._request.reset_state()
        if self._tapped:
            self._tapped._request.reset_state()
        yield

    def weights(self) -> Outputs:
        return {name: np.array(node.data, np.float32) for name, node in _floating(self._model).items()}

    def with_weights(self, weights: Outputs) -> Program:
        model = self._model.clone()
        for name, node in _floating(model).items():
            if name in weights:
                changed = openvino.op.Constant(np.asarray(weights[name], node.data.dtype))
                for user in node.output(0).get_target_inputs():
                    user.replace_source_output(changed.output(0))
        return OpenVinoProgram(model)

    def tap(self, inputs: Inputs) -> tuple[Outputs, list[Tap]]:
        if self._tapped is None:
            model, self._places = self._model.clone(), []
            for node in model.get_ordered_ops():
                recurrent = node.get_type_name() in _RECURRENT
                if node.get_type_name() in ("Constant", "Result", "Parameter", "Assign", "ReadValue"):
                    continue
                ports = [(port, "recurrent-output" if recurrent else "plain") for port in node.outputs()]
                if node.get_type_name() in _RECURRENT[:6]:
                    ports.insert(0, (node.input_value(0), "recurrent-input"))
                for port, kind in ports:
                    if port.get_element_type() == openvino.Type.f32:
                        model.add_results([openvino.op.Result(port)])
                        self._places.append((node.get_friendly_name(), kind))
            self._tapped = OpenVinoProgram(model)
        results = self._tapped._request.infer([inputs[name] for name in self._inputs]).to_tuple()
        inner = results[len(self._outputs) :]
        return dict(zip(self._outputs, results)), [Tap(name, a, kind) for (name, kind), a in zip(self._places, inner)]  # type: ignore[arg-type]

    def about(self) -> dict[str, str]:
        return ABOUT


def read_model(source: Path | bytes) -> Any:
    return openvino.Core().read_model(source)


def open_file(path: Path, part: str) -> Program:
    return OpenVinoProgram(read_model(path))
