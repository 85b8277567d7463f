"""Arrays whose values are read only on demand, and a part at a time."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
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
    remark: str = ""  # what its axes are, where the format tells: "2 channels"

    @classmethod
    def of(cls, array: Array, remark: str = "") -> "Stored":
        return cls(array.shape, array.dtype, lambda index: array[index], remark)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def holds_numbers(self) -> bool:
        return self.dtype.kind in "biufc"

    def read(self, rows: slice = _ALL, axis: int = 0) -> Array:
        index = (_ALL,) * axis + (rows,) if self.shape else ()
        array = np.asarray(self.take(index))
        return np.array(array, array.dtype.newbyteorder("="), order="C")

    def row(self, place: int) -> "Stored":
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
