"""Reading a torch file without torch's unpickler, which a crafted file can subvert before torch 2.10.

While the pickle is read, nothing that it names is called. Tensors are made afterwards, within their storages' bounds.
"""

import collections
import io
import pickle
import struct
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import torch

_STORAGES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
    "ComplexFloatStorage": torch.complex64,
    "ComplexDoubleStorage": torch.complex128,
}
_LEGACY_HEADERS = 3  # pickles before the contents: a magic number, a version, and facts about the machine
Placing = Callable[[Any, str], Any]  # torch.load's map_location


@dataclass(eq=False)
class Call:
    """A call that the file asks for, which is noted and not made. Saving it writes the same call again."""

    function: Any
    arguments: tuple[Any, ...]
    state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments, self.state


@dataclass(eq=False)
class _Storage:
    dtype: Any
    place: str
    data: bytearray = field(default_factory=bytearray)


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], admitted: Mapping[str, Any]) -> None:
        super().__init__(stream, encoding="utf-8")
        self.storages: dict[str, _Storage] = {}
        self._admitted = {
            "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
            "torch._utils._rebuild_parameter": torch._utils._rebuild_parameter,
            "torch.Size": torch.Size,
            "torch.device": torch.device,
            "collections.Counter": collections.Counter,
            "__builtin__.set": set,
            "__builtin__.bytes": bytes,
            **admitted,
        }

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        if (module, name) == ("collections", "OrderedDict"):
            return lambda *items: collections.OrderedDict(*items)
        if (module, name) == ("_codecs", "encode"):  # how this version of the pickle protocol writes bytes
            return lambda text, encoding: str.encode(text, "latin1")
        if f"{module}.{name}" not in self._admitted:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")
        return _noting(self._admitted[f"{module}.{name}"])

    def persistent_load(self, saved: Any) -> _Storage:
        _, dtype, key, place, *_ = saved
        return self.storages.setdefault(key, _Storage(dtype, place))


def _noting(function: Any) -> type:
    """Stands for a function or a class. A pickle may call either, make an instance, or pass it on as an argument."""

    class Noting:
        original = staticmethod(function)

        def __new__(cls, *arguments: object) -> Any:
            return Call(function, arguments)

    return Noting


def load(path: Path, admitted: Mapping[str, Any], placing: Placing) -> object:
    """Tensors, in the containers that they were saved in. What else is `admitted`, by its name, is left as a `Call`."""
    read = _read_archive if zipfile.is_zipfile(path) else _read_legacy
    return _Builder(placing).build(read(path, admitted))


def _read_archive(path: Path, admitted: Mapping[str, Any]) -> object:
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        unpickler = _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")), admitted)
        held = unpickler.load()
        for key, storage in unpickler.storages.items():
            storage.data = bytearray(archive.read(f"{folder}/data/{key}"))
    return held


def _read_legacy(path: Path, admitted: Mapping[str, Any]) -> object:
    stream = io.BytesIO(path.read_bytes())
    for _ in range(_LEGACY_HEADERS):
        _Unpickler(stream, admitted).load()
    unpickler = _Unpickler(stream, admitted)
    held = unpickler.load()
    for key in _Unpickler(stream, admitted).load():
        storage = unpickler.storages[key]
        (count,) = struct.unpack("<Q", stream.read(8))
        storage.data = bytearray(stream.read(count * storage.dtype.itemsize))
    return held


class _Builder:
    """Puts tensors in the place of the calls that would make them."""

    def __init__(self, placing: Placing) -> None:
        self._placing = placing
        self._built: dict[int, tuple[object, Any]] = {}  # with the original, so that its id stays its own

    def build(self, held: Any) -> Any:
        if id(held) not in self._built:
            self._built[id(held)] = held, held  # for a container that holds itself
            self._built[id(held)] = held, self._new(held)
        return self._built[id(held)][1]

    def _new(self, held: Any) -> Any:
        if isinstance(held, _Storage):
            flat = torch.frombuffer(held.data, dtype=held.dtype) if held.data else torch.empty(0, dtype=held.dtype)
            flat = flat.clone()  # torch checks views against memory of its own
            self._placing(flat.untyped_storage(), held.place)
            return flat
        if isinstance(held, Call):
            return self._called(held)
        if isinstance(held, dict):
            for key, value in dict.items(held):
                held[key] = self.build(value)
        elif isinstance(held, list):
            held[:] = map(self.build, held)
        elif isinstance(held, tuple):
            return tuple(map(self.build, held))
        elif isinstance(held, type):
            return vars(held)["original"].__func__
        return held

    def _called(self, call: Call) -> Any:
        call.arguments, call.state = self.build(call.arguments), self.build(call.state)
        if call.function is torch._utils._rebuild_tensor_v2:
            return _tensor(*call.arguments)
        if call.function is torch._utils._rebuild_parameter:
            return torch.nn.Parameter(*call.arguments[:2])
        return call


def _tensor(
    flat: Any, offset: int, shape: Any, strides: Any, requires_grad: bool, hooks: object, bits: Any = None
) -> Any:
    """A view such as `z.conj().imag` is saved as the numbers of `z`, with `bits` that say what is still to be done."""
    tensor = torch.as_strided(flat, shape, strides, offset)
    if bits and bits.get("conj"):
        tensor = tensor.conj().resolve_conj()
    if bits and bits.get("neg"):
        tensor = tensor.neg()
    return tensor.detach().requires_grad_(requires_grad)
