"""The tensors of an MNN file, which its Python package does not show. The numbers are those of MNN's schema."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from ....cases.dtypes import Array
from ....cases.problem import Outputs

_NET_OPERATORS, _NET_SUBGRAPHS, _SUBGRAPH_OPERATORS = 3, 10, 4
_OPERATOR_SETTINGS, _OPERATOR_KIND = 2, 5
_CONSTANT, _CONVOLUTION = 11, 12  # kinds; a product with a stored matrix is a convolution
_CONSTANT_SHAPE, _CONSTANT_TYPE, _CONSTANT_FLOATS = 0, 2, 7
_CONVOLUTION_WEIGHT, _CONVOLUTION_BIAS, _CONVOLUTION_PACKED = 1, 2, 3
_PACKED_TYPE = 2
_HALF_CONSTANT, _HALF_PACKED = 19, 3  # types; any other packing is of whole numbers


@dataclass(frozen=True)
class _Node:
    """A table of the flatbuffer, whose fields go by number."""

    table: Any

    def _place(self, number: int) -> int:
        return int(self.table.Offset(4 + 2 * number))

    def _at(self, position: int) -> "_Node":
        return _Node(Table(self.table.Bytes, self.table.Indirect(position)))

    def integer(self, number: int) -> int:
        return int(self.table.GetSlot(4 + 2 * number, 0, number_types.Int32Flags))

    def child(self, number: int) -> "_Node | None":
        place = self._place(number)
        return self._at(self.table.Pos + place) if place else None

    def children(self, number: int) -> list["_Node"]:
        place = self._place(number)
        count = self.table.VectorLen(place) if place else 0
        return [self._at(self.table.Vector(place) + 4 * index) for index in range(count)]

    def array(self, number: int, dtype: type) -> Array:
        if not (place := self._place(number)):
            return np.zeros(0, dtype)
        return np.frombuffer(self.table.Bytes, dtype, self.table.VectorLen(place), self.table.Vector(place))


@dataclass(frozen=True)
class Stored:
    weights: Outputs = field(default_factory=dict)  # those in float32, as views of the file's bytes
    narrow_types: set[str] = field(default_factory=set)


def _operators(content: bytes | bytearray) -> Iterator[_Node]:
    net = _Node(Table(content, encode.Get(packer.uoffset, content, 0)))
    yield from net.children(_NET_OPERATORS)
    for subgraph in net.children(_NET_SUBGRAPHS):
        yield from subgraph.children(_SUBGRAPH_OPERATORS)


def read_stored(content: bytes | bytearray) -> Stored:
    stored = Stored()
    for index, operator in enumerate(_operators(content)):
        kind, settings = operator.integer(_OPERATOR_KIND), operator.child(_OPERATOR_SETTINGS)
        if settings and kind == _CONSTANT:
            if (values := settings.array(_CONSTANT_FLOATS, np.float32)).size:
                stored.weights[f"constant {index}"] = values.reshape(settings.array(_CONSTANT_SHAPE, np.int32))
            elif settings.integer(_CONSTANT_TYPE) == _HALF_CONSTANT:
                stored.narrow_types.add("float16")
        elif settings and kind == _CONVOLUTION:
            bias, weight = (settings.array(number, np.float32) for number in (_CONVOLUTION_BIAS, _CONVOLUTION_WEIGHT))
            if packed := settings.child(_CONVOLUTION_PACKED):
                stored.narrow_types.add("float16" if packed.integer(_PACKED_TYPE) == _HALF_PACKED else "int8")
            if weight.size and bias.size:
                stored.weights[f"weight {index}"] = weight.reshape(len(bias), -1)
            if bias.size:
                stored.weights[f"bias {index}"] = bias
    return stored
