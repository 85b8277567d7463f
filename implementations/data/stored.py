"""Arrays whose values are read only on demand, and a part at a time."""

import itertools
import math
import tempfile
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ...cases.dtypes import Array

Index: TypeAlias = tuple[slice, ...]
_ALL = slice(None)


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    take: Callable[[Index], Array]  # keeps no file mapped, so that what was read does not stay in memory
    remark: str = ""  # what its axes are, where the format tells: "stereo sound"
    one_sequence: bool = False  # it is known to be one example, with its steps first
    rate: int = 0  # of a sound, in samples a second
    titles: tuple[str, ...] = ()  # of a table's columns
    is_text: bool = False  # it holds the ids of one text's words or characters

    @classmethod
    def of(cls, array: Array) -> "Stored":
        return cls(array.shape, array.dtype, lambda index: array[index])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def holds_numbers(self) -> bool:
        return self.dtype.kind in "biufc" or self.dtype.name == "bfloat16"

    def read(self, rows: slice = _ALL, axis: int = 0) -> Array:
        index = (_ALL,) * axis + (rows,) if self.shape else ()
        array = np.asarray(self.take(index))
        if not array.dtype.isnative:
            return array.astype(array.dtype.newbyteorder("="), order="C")
        return np.array(array, order="C")

    def reshaped(self, added: tuple[int, ...], transposed: bool = False) -> "Stored":
        """With new axes of size 1 in those places."""
        if not added and not transposed:
            return self
        shape = list(self.shape[::-1] if transposed else self.shape)
        for axis in added:
            shape.insert(axis, 1)

        def take(index: Index) -> Array:
            index = (*index, *[_ALL] * (len(shape) - len(index)))
            own = tuple(one for axis, one in enumerate(index) if axis not in added)
            array = self.take(own[::-1]).T if transposed else self.take(own)
            return np.expand_dims(array, added)

        return replace(self, shape=tuple(shape), take=take)

    def converted(self, dtype: np.dtype[np.generic]) -> "Stored":
        return replace(self, dtype=dtype, take=lambda index: self.take(index).astype(dtype))

    def row(self, place: int) -> "Stored":
        """A single number is the same in every row."""
        if not self.shape:
            return self
        return Stored(self.shape[1:], self.dtype, lambda index: self.read(slice(place, place + 1))[0, ...][index])


Arrays: TypeAlias = dict[str, Stored]


class Scratch:
    """A file without a name, for arrays that their source gives only once, or only from start to end."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the last array in it
        weakref.finalize(self, self._file.close)
        self.size = 0

    def keep(self, array: Array) -> Stored:
        if array.dtype.hasobject or not array.size:
            return Stored.of(array)
        return self.array_at(self.write([array.tobytes()]), array.shape, array.dtype)

    def write(self, blocks: Iterable[bytes]) -> int:
        """Returns where they start."""
        start = self._file.seek(self.size)
        self.size += sum(map(self._file.write, blocks))
        self._file.flush()
        return start

    def array_at(self, start: int, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Stored:
        return Stored(shape, dtype, lambda index: np.memmap(self._file, dtype, "r", start, shape)[index])


def stacked(blocks: Iterable[Array]) -> Stored:
    """Join one block or more, end to end. A single block stays in memory, and several are kept on disk."""
    remaining = iter(blocks)
    first = next(remaining)
    second = next(remaining, None)
    if second is None:
        return Stored.of(first)
    scratch, rows = Scratch(), 0
    for block in itertools.chain((first, second), remaining):
        scratch.write([block.tobytes()])
        rows += len(block)
    return scratch.array_at(0, (rows, *first.shape[1:]), first.dtype)
