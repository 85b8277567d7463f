"""One file's arrays, by a library call for each format."""

import functools
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ...cases.dtypes import DTYPES, Array
from ...cases.errors import Unavailable, UsageError
from ..layers.tensors import Oversized, check_claim, first_sentence, natural
from .parts import Part
from .stored import Index, Scratch, Stored
from .tables.text import open_table
from .texts import open_lines
from .trees import as_numpy, leaves

UNNAMED = "x"  # the only array of a format that has no names
_MOST_TEXTS = 2**20


def _open_npy(path: Path) -> Part:
    with path.open("rb") as stream:
        shape, _, dtype = _npy_header(stream)
    return Part(str(path), {UNNAMED: Stored(shape, dtype, lambda index: np.load(path, mmap_mode="r")[index])})


def _npy_header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    if npy.read_magic(stream) == (1, 0):
        return npy.read_array_header_1_0(stream)
    return npy.read_array_header_2_0(stream)


def _open_npz(path: Path) -> Part:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                name = re.sub(r"^arr_(?=\d+$)", "#", member.removesuffix(".npy"))
                with archive.open(member) as stream:
                    shape, _, dtype = _npy_header(stream)
                arrays[name] = _npz_member(path, member, shape, dtype)
    return Part(str(path), arrays)


def _npz_member(path: Path, member: str, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Stored:
    opening = object()

    def take(index: Index) -> Array:
        if any(len(range(size)[one]) < size for one, size in zip(index, shape)):
            return _unpacked(path, member, opening).take(index)
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            return npy.read_array(stream, allow_pickle=False)

    return Stored(shape, dtype, take)


@functools.lru_cache(maxsize=32)
def _unpacked(path: Path, member: str, opening: object) -> Stored:
    """A copy of which parts can be read. It serves one `opening` of the file, which may be written again."""
    scratch = Scratch()
    with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        shape, fortran, dtype = _npy_header(stream)
        scratch.write(iter(lambda: stream.read(2**20), b""))
    if fortran:
        return scratch.array_at(0, shape[::-1], dtype).reshaped((), transposed=True)
    return scratch.array_at(0, shape, dtype)


def _open_torch(path: Path) -> Part:
    from ..frameworks.torch.file import load_safely

    def held() -> dict[str, Any]:
        try:
            found = leaves(load_safely(path))[0]
        except UsageError as refusal:
            step = "Save plain tensors: torch.save({'x': x, 'labels': labels}, F)."
            raise UsageError(f"{first_sentence(refusal)}. {step}") from None
        if list(found) == ["#0"]:
            return {UNNAMED: found["#0"]}
        return found

    def take(name: str, index: Index) -> Array:
        return as_numpy(held()[name][index])

    arrays = {}
    for name, value in held().items():
        if getattr(value, "ndim", 0):
            arrays[name] = Stored(tuple(value.shape), as_numpy(value[:0]).dtype, functools.partial(take, name))
        else:
            arrays[name] = Stored.of(as_numpy(value))
    return Part(str(path), arrays)


def _open_safetensors(path: Path) -> Part:
    from safetensors import safe_open

    def take(name: str, index: Index) -> Array:
        DTYPES["bfloat16"]  # NumPy knows it only from here on
        with safe_open(path, "numpy") as file:
            view = file.get_slice(name)
            if not index or 0 in view.get_shape():
                return as_numpy(file.get_tensor(name))
            # The library refuses a slice that ends past its axis.
            return as_numpy(view[tuple(slice(*one.indices(size)) for one, size in zip(index, view.get_shape()))])

    with safe_open(path, "numpy") as file:
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in sorted(file.keys(), key=natural)}
    arrays = {}
    for name, shape in shapes.items():
        corner = take(name, (slice(1),) * len(shape))
        arrays[name] = Stored(shape, corner.dtype, functools.partial(take, name))
    return Part(str(path), arrays)


def _open_hdf5(path: Path) -> Part:
    import h5py

    from ..frameworks.keras.file import first_in_another_file

    arrays = {}

    def take(name: str, index: Index) -> Array:
        with h5py.File(path, "r") as file:
            return np.asarray(file[name][index])

    def add(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            return
        if h5py.check_string_dtype(item.dtype) and item.size <= _MOST_TEXTS:
            stored = Stored.of(np.array(item.asstr(errors="replace")[()], str))
        else:
            stored = Stored(item.shape, item.dtype, functools.partial(take, name))
        arrays[name.replace("/", ".")] = stored

    with h5py.File(path, "r") as file:
        if outside := first_in_another_file(file):
            raise UsageError(
                f"{path} keeps {outside} in another file, and reading never follows one file to another. "
                "Where you trust it, read the values with h5py and save them in one file."
            )
        file.visititems(add)
    return Part(str(path), arrays)


def _open_parquet(path: Path) -> Part:
    from .tables.parquet import open_parquet

    return open_parquet(path)


def _open_sound(path: Path) -> Part:
    """As [samples] or [samples, channels], from −1 to 1."""
    import soundfile

    def take(index: Index) -> Array:
        if not index or info.format == "MP3":
            return np.asarray(soundfile.read(path, dtype="float32")[0][index])
        start, stop, _ = index[0].indices(info.frames)
        return np.asarray(soundfile.read(path, start=start, stop=stop, dtype="float32")[0][(slice(None), *index[1:])])

    info = soundfile.info(path)
    frames = info.frames
    if info.format == "MP3":  # its header may give only an estimate
        frames = len(take(()))
    shape = (frames, info.channels) if info.channels > 1 else (frames,)
    remark = {1: "mono sound", 2: "stereo sound"}.get(info.channels, f"sound in {info.channels} channels")
    sound = Stored(shape, np.dtype("float32"), take, remark, one_sequence=True, rate=info.samplerate)
    return Part(str(path), {UNNAMED: sound})


def _open_onnx_tensor(path: Path) -> Part:
    import onnx

    def take(index: Index) -> Array:
        return as_numpy(onnx.numpy_helper.to_array(onnx.load_tensor(str(path)), str(path.parent)))[index]

    whole = np.asarray(take(()))
    name = onnx.load_tensor(str(path)).name or UNNAMED
    return Part(str(path), {name: Stored(whole.shape, whole.dtype, take)})


@dataclass(frozen=True)
class DataFormat:
    open: Callable[[Path], Part]
    suffixes: tuple[str, ...]
    holds: str = "arrays"  # or tables, or sounds
    extra: str = "data"  # of this package, that brings its library


FORMATS = (
    DataFormat(_open_npz, (".npz",)),
    DataFormat(_open_npy, (".npy",)),
    DataFormat(_open_torch, (".pt", ".pth"), extra="torch"),
    DataFormat(_open_safetensors, (".safetensors",)),
    DataFormat(_open_hdf5, (".h5", ".hdf5")),
    DataFormat(open_table, (".csv", ".tsv"), "tables"),
    DataFormat(_open_parquet, (".parquet", ".pq"), "tables"),
    DataFormat(_open_sound, (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aiff", ".aif"), "sounds"),
    DataFormat(_open_onnx_tensor, (".pb",), extra="onnx"),
)
SUFFIXES = {suffix: one for one in FORMATS for suffix in one.suffixes}
_LINES = DataFormat(open_lines, (".txt",))  # only where it is named, since a folder of examples may well have notes
READ = ", ".join(one.suffixes[0] for one in FORMATS)


def open_file(path: Path) -> Part:
    with _explained(path):
        kind = _format_of(path)
        try:
            part = kind.open(path)
        except ImportError as error:
            raise Unavailable(f"Reading {path} needs {error.name}: pip install 'rnnparity[{kind.extra}]'.") from None
        for name, stored in part.arrays.items():
            # One-hot and silent inputs compress far better than weights do.
            check_claim(name, stored.shape, 128 * path.stat().st_size)
    if not part.arrays:
        raise UsageError(f"{path} holds no arrays. Save the inputs in it, as with numpy.savez(F, x=x).")
    return replace(part, arrays={name: _guarded(stored, name, path) for name, stored in part.arrays.items()})


def _format_of(path: Path) -> DataFormat:
    with path.open("rb") as stream:
        head = stream.read(32)
    if not head:
        raise UsageError(f"{path} is empty. Save or copy it again.")
    if head.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is a Git LFS pointer, not the data itself. Run `git lfs pull` to fetch it.")
    if head.startswith(npy.MAGIC_PREFIX):
        return SUFFIXES[".npy"]
    if path.suffix.lower() in SUFFIXES:
        return SUFFIXES[path.suffix.lower()]
    if path.suffix.lower() == _LINES.suffixes[0]:
        return _LINES
    if head.startswith(b"PK") and not path.suffix:
        return SUFFIXES[".npz"]
    raise UsageError(f"{path} is in no format that is read as data. Save it as one of {READ}, .txt.")


def _guarded(stored: Stored, name: str, path: Path) -> Stored:
    """A fault in an array is met only when it is read, so one that nothing uses refuses nothing."""

    def take(index: Index) -> Array:
        if stored.dtype.hasobject:
            raise UsageError(
                f"{name} in {path} holds pickled Python objects, which are never loaded. Save labels as "
                "labels.astype(str), and sequences of different lengths in a file each."
            )
        with _explained(path):
            return stored.take(index)

    return replace(stored, take=take)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except Oversized as claim:
        raise UsageError(f"{path} {claim}. Save it again.") from None
    except (UsageError, Unavailable):
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except Exception as error:  # each library has its own, and a damaged archive raises its decompressor's
        kind = path.suffix.lower().lstrip(".")
        raise UsageError(
            f"{path} is no {kind} file, or is cut short or damaged ({first_sentence(error)}). Save it again."
        ) from None
