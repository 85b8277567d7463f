"""Inside a TFLite graph: other values for its tensors, and the cell state that a fused int8 LSTM does not show."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np

from ....cases.dtypes import Array
from ...programs.program import HiddenState, Origin
from .file import Graphs

_INT16 = 7
_CELL_STATE = 19  # its place among the operator's inputs
_GATES = (*range(1, 9), *range(12, 16))  # four matrices for x, four for h, and four biases
_OPTIONAL = (9, 10, 11, 16, 17, 20, 21, 22, 23)  # peepholes, a projection and layer norms
_KEEP_WIDER = (
    "leave it in float, with tf.lite.experimental.QuantizationDebugger and "
    "QuantizationDebugOptions(denylisted_nodes=[{!r}])"
)
_KEEP_WEIGHTS_WIDER = "convert it with target_spec.supported_types = [tf.float16], which keeps 11 bits of each weight"
_DTYPES = {3: "uint8", _INT16: "int16", 9: "int8"}


def scale_of(tensor: Any) -> tuple[float, int] | None:
    """Return the scale and the zero point of a quantised activation."""
    scales = getattr(tensor.quantization, "scale", None)
    if tensor.type not in _DTYPES or scales is None or len(scales) != 1:
        return None
    return float(scales[0]), int(tensor.quantization.zeroPoint[0])


def as_floats(array: Array, tensor: Any) -> Array:
    scale, zero = scale_of(tensor) or (0.0, 0)
    return (array.astype(np.float32) - zero) * np.float32(scale) if scale else array


def origin_of(index: int, tensor: Any) -> Origin:
    name = tensor.name.decode(errors="replace")
    layer = name.partition(";")[0]
    if not (quantised := scale_of(tensor)):
        return Origin(str(index), layer, _KEEP_WEIGHTS_WIDER)
    (scale, zero), limits = quantised, np.iinfo(_DTYPES[tensor.type])
    return Origin(
        str(index), layer, _KEEP_WIDER.format(name), (scale * (limits.min - zero), scale * (limits.max - zero))
    )


def with_further_inputs(content: bytes, replaced: Iterable[int]) -> tuple[bytes, dict[int, int]]:
    """Copy the file, with a new input for the readers of each of those tensors. Also return each new index."""
    import flatbuffers  # it comes with LiteRT, whose absence is reported later than this module is imported

    model = Graphs(content).model
    graph, inputs = model.subgraphs[0], {}
    for index in replaced:
        tensor = copy(graph.tensors[index])
        tensor.name, tensor.buffer = tensor.name + b" (given)", 0
        inputs[index] = len(graph.tensors)
        graph.tensors.append(tensor)
    for operator in graph.operators:
        operator.inputs = [inputs.get(index, index) for index in operator.inputs]
    graph.inputs = [*graph.inputs, *inputs.values()]
    graph.outputs = list(dict.fromkeys([*graph.outputs, *inputs]))  # or what nothing reads would not be computed
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output()), inputs


class CellState:
    """Follows a fused LSTM in floats, once with the bound of its 16-bit state and once without."""

    def __init__(self, graphs: Graphs, operator: Any, tensors: list[Any]) -> None:
        def weights(start: int) -> Array:
            parts = [tensors[index] for index in operator.inputs[start : start + 4]]
            return np.concatenate([(graphs.stored(part).T * part.quantization.scale).T for part in parts])  # type: ignore[union-attr]

        self._w_ih, self._w_hh, self._bias = weights(1), weights(5), weights(12)
        self._is_time_major = bool(operator.builtinOptions.timeMajor)
        self._bound = 2**15 * float(tensors[operator.inputs[_CELL_STATE]].quantization.scale[0])
        self._clip = float(operator.builtinOptions.cellClip) or np.inf
        self._origin = origin_of(operator.outputs[0], tensors[operator.outputs[0]])
        self._states: dict[float, tuple[Array, Array]] = {}  # h and c after the latest call, by the bound

    @staticmethod
    def can_follow(kind: str, operator: Any, tensors: list[Any]) -> bool:
        if kind != "UNIDIRECTIONAL_SEQUENCE_LSTM" or tensors[operator.inputs[_CELL_STATE]].type != _INT16:
            return False
        present = {place for place, index in enumerate(operator.inputs) if index >= 0}
        return present.issuperset(_GATES) and present.isdisjoint(_OPTIONAL)

    def after(self, x: Array, y: Array) -> HiddenState:
        """Take the operator's input and output of one call."""
        if not self._is_time_major:
            x, y = x.swapaxes(0, 1), y.swapaxes(0, 1)
        free_outputs, cells = self._run(x, self._clip)
        bounded_outputs, _ = (
            self._run(x, min(self._bound, self._clip)) if self._bound < self._clip else (free_outputs, cells)
        )
        gaps = [
            float(np.square(y - np.clip(own, *self._origin.bounds or ())).sum())
            for own in (free_outputs, bounded_outputs)
        ]
        return HiddenState("", cells, layer=self._origin, bound=self._bound, gaps=(gaps[0], gaps[1]))

    def _run(self, x: Array, bound: float) -> tuple[Array, Array]:
        zeros = np.zeros((x.shape[1], self._w_hh.shape[1]))
        h, c = self._states.get(bound, (zeros, zeros))
        outputs, cells = [], []
        for step in x:
            i, f, g, o = np.split(step @ self._w_ih.T + h @ self._w_hh.T + self._bias, 4, axis=-1)
            c = np.clip(_sigmoid(f) * c + _sigmoid(i) * np.tanh(g), -bound, bound)
            h = _sigmoid(o) * np.tanh(c)
            outputs.append(h)
            cells.append(c)
        self._states[bound] = h, c
        return np.stack(outputs), np.stack(cells)


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))
