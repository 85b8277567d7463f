"""Messages on a pipe, whose ends may have different versions of NumPy.

Large weights that the last task held too, as a trained model's are, are sent only once.
"""

import pickle
from collections.abc import Iterator
from typing import IO, Any, Literal

import numpy as np

from ....cases.dtypes import Array
from ....cases.problem import Weights
from ....implementations.programs.calling import Request

_LARGE = 2**17  # values


class Portable(pickle.Pickler):
    """NumPy's own pickles name private modules, which differ between its versions."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return _scalar, (np.asarray(value),)
        if not isinstance(value, np.ndarray):
            return NotImplemented
        if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):  # np.ma is slow to import
            return _masked, (np.asarray(value.data), np.ma.getmaskarray(value))
        if value.dtype.kind in "OT" or not value.size:
            return _from_items, (value.ravel().tolist(), value.dtype if not value.size else object, value.shape)
        order: Literal["C", "F"] = "F" if np.isfortran(value) else "C"
        data = pickle.PickleBuffer(np.asarray(value).ravel(order).view(np.uint8).data)
        return np.ndarray, (value.shape, value.dtype, data, 0, None, order)


def _masked(values: Array, mask: Array) -> Array:
    return np.ma.MaskedArray(values, mask)


def _scalar(array: Array) -> Any:
    return array[()]


def _from_items(items: list[Any], dtype: Any, shape: tuple[int, ...]) -> Array:
    return np.fromiter(items, dtype).reshape(shape) if items else np.empty(shape, dtype)


class _Pickler(Portable):
    known: dict[int, Weights]
    met: dict[int, Weights]

    def persistent_id(self, value: object) -> object:
        if not isinstance(value, Weights) or value.w_ih.size + value.w_hh.size < _LARGE:
            return None
        is_new = id(value) not in self.known and id(value) not in self.met
        self.met[id(value)] = value  # alive, so that its id stays its own
        return id(value), value.arrays() if is_new else None


class _Unpickler(pickle.Unpickler):
    known: dict[int, Weights]
    met: dict[int, Weights]

    def persistent_load(self, sent: Any) -> Weights:
        key, arrays = sent
        self.met[key] = Weights(**arrays) if arrays else self.met.get(key) or self.known[key]
        return self.met[key]


class TaskWriter:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._known = pipe, dict[int, Weights]()

    def write(self, task: object) -> None:
        if isinstance(task, Request):  # it holds no weights, and looking for them takes longer than all the rest
            Portable(self._pipe, pickle.HIGHEST_PROTOCOL).dump(task)
            self._known = {}
            return
        pickler = _Pickler(self._pipe, pickle.HIGHEST_PROTOCOL)
        pickler.known, pickler.met = self._known, {}
        pickler.dump(task)
        self._known = pickler.met


def read_tasks(pipe: Any) -> Iterator[Any]:
    known: dict[int, Weights] = {}
    while pipe.peek(1):
        unpickler = _Unpickler(pipe)
        unpickler.known, unpickler.met = known, {}
        task, known = unpickler.load(), unpickler.met
        yield task
