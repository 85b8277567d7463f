"""Messages between the harness and a script's process, whose versions of Python and NumPy may differ."""

from __future__ import annotations

import io
import pickle
from typing import Any

import numpy as np

_PROTOCOL = 4  # the newest that Python 3.7 reads


class _Pickler(pickle.Pickler):
    """NumPy's own pickles name private modules, which differ between its versions."""

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, (np.ndarray, np.generic)):
            return None
        array = np.asarray(value)
        if array.dtype.kind == "O":
            array = array.astype(str)
        return array.dtype.str, array.shape, array.tobytes(), isinstance(value, np.generic)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, sent: Any) -> Any:
        dtype, shape, data, is_scalar = sent
        array = np.ndarray(shape, dtype, bytearray(data))
        return array[()] if is_scalar else array


class Wire:
    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def send(self, message: object) -> None:
        packed = io.BytesIO()
        _Pickler(packed, _PROTOCOL).dump(message)
        self.connection.send_bytes(packed.getbuffer())

    def receive(self) -> Any:
        return _Unpickler(io.BytesIO(self.connection.recv_bytes())).load()
