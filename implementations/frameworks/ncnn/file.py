"""What ncnn's two files hold: the lines of the `.param`, and the tensors of the `.bin`."""

import io
from dataclasses import dataclass, replace

import ncnn
import numpy as np

from ....cases.dtypes import Array
from ....cases.problem import Outputs, Weights, named
from ...layers.tensors import Found, Tensor
from ..torch.names import find_among

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
_TAGS = {0: "float32", 0x0002C056: "float32", 0x01306B47: "float16", 0x000D4B38: "int8"}
_REVERSE, _BOTH = 1, 2  # a recurrent layer's direction


@dataclass(frozen=True)
class Line:
    kind: str
    name: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, str]

    def number(self, key: int, default: int = 0) -> int:
        """ncnn numbers each layer's settings."""
        return int(self.settings.get(str(key), default))

    @property
    def directions(self) -> int:
        return 2 if self.number(2) == _BOTH else 1

    @property
    def hidden(self) -> int:
        return self.number(3, self.number(0)) if self.kind == "LSTM" else self.number(0)

    def width(self) -> int:
        """The size of the last axis that it takes, or 0 if that is not known."""
        if self.kind in GATES:
            return self.number(1) // (self.directions * GATES[self.kind] * self.hidden)
        if self.kind == "InnerProduct":
            return self.number(2) // self.number(0)
        if self.kind == "Gemm" and self.number(5) and not self.number(2):  # by a constant, and not transposed
            return self.number(9)
        return 0


def read_lines(text: str) -> list[Line]:
    lines = []
    for line in filter(str.strip, text.splitlines()[2:]):
        kind, name, inputs, outputs, *rest = line.split()
        middle, end = int(inputs), int(inputs) + int(outputs)
        settings = dict(item.partition("=")[::2] for item in rest[end:])
        lines.append(Line(kind, name, rest[:middle], rest[middle:end], settings))
    return lines


class _Reader(ncnn.ModelBin):  # type: ignore[misc]
    """Only a layer knows how many tensors it has, and of what sizes. So each is asked to load its own from this."""

    def __init__(self, content: bytes | bytearray) -> None:
        super().__init__()
        self._content, self._stream = content, io.BytesIO(content)
        self.read: list[Array] = []

    def load(self, count: int, is_untagged: int) -> object:
        tag = 0 if is_untagged else int.from_bytes(self._stream.read(4), "little")
        if tag not in _TAGS:
            raise ValueError("its weights are in no known form, or belong to another .param")
        array = np.frombuffer(self._content, _TAGS[tag], count, self._stream.tell())
        self._stream.seek(-(-array.nbytes // 4) * 4, io.SEEK_CUR)
        self.read.append(array)
        return ncnn.Mat(count)


def read_tensors(text: str, content: bytes | bytearray) -> dict[str, list[Array]]:
    """For each layer, flat views of the `.bin`."""
    tensors: dict[str, list[Array]] = {}
    reader = _Reader(content)
    with ncnn.Net() as net:
        if net.load_param_mem(text):
            raise ValueError("ncnn refuses its layers")
        for layer in net.layers():
            reader.read = tensors[layer.name] = []
            layer.load_model(reader)
    return tensors


def find_layers(lines: list[Line], tensors: dict[str, list[Array]]) -> Found:
    found = Found()
    renamed: Outputs = {}
    for line in (line for line in lines if line.kind in GATES):
        stored = tensors[line.name]
        if line.number(2) == _REVERSE or len(stored) != 3:
            found.skipped.append((line.name, "runs only in reverse, has a projection, or is quantised"))
            continue
        halves = zip(*(np.split(array, line.directions) for array in stored))
        renamed |= named([_weights(line, *half) for half in halves], line.directions, f"{line.name}.")
    find_among({name: Tensor.of(array) for name, array in renamed.items()}, found, "reference")
    # Those names were only for reading, so no fix may use them.
    return replace(found, layers=[replace(layer, keys=()) for layer in found.layers])


def _weights(line: Line, w_ih: Array, bias: Array, w_hh: Array) -> Weights:
    """ncnn has an LSTM's gates as i, f, o, g. A GRU's are in torch's order, with two biases only for the candidate."""
    gates, hidden = GATES[line.kind], line.hidden
    order = [0, 1, 3, 2] if line.kind == "LSTM" else list(range(gates))
    w_ih, w_hh = (array.reshape(gates, hidden, -1)[order].reshape(gates * hidden, -1) for array in (w_ih, w_hh))
    b_ih = bias.reshape(-1, hidden)[order].ravel()
    b_hh = np.zeros_like(b_ih)
    if line.kind == "GRU":
        b_hh[-hidden:] = bias[-hidden:]
    return Weights(w_ih, w_hh, b_ih, b_hh)
