"""From `outputs:FILE` to its numbers, and to how exactly the file holds them."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....cases.dtypes import Array
from ....cases.errors import UsageError, unknown
from ..formats import SUFFIXES, open_file
from ..parts import some
from ..stored import Stored, stacked
from .lines import lines_in
from .losses import Losses
from .series import Digits, Series, series_in, values_of

DUMPS = {name: np.dtype(name).newbyteorder("<") for name in ("float32", "int16", "int8", "uint8", "int32", "float64")}
DUMPS["float16"] = np.dtype("<f2")
_TEXTS = (".csv", ".tsv")
_RAW = (".bin", ".raw", ".dat", ".pcm", ".f32")
_BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32, "FLOAT": 0, "DOUBLE": 0}
_RIVAL = 4  # a series that is so many times shorter than the longest is a banner or a summary


class Unclear(Exception):
    """The file can be read in several ways. The message asks which."""


@dataclass(frozen=True)
class Expected:
    """What the model returns for the data."""

    count: int  # of values in all
    width: int  # of values in a step
    is_whole: bool = False  # its outputs are whole numbers, or quantised


@dataclass(frozen=True)
class Numbers:
    arrays: dict[str, Stored]
    words: str  # which numbers were taken
    steps: Callable[[Array], Array] = np.zeros_like  # for some values, how far off each may be by how it was written
    is_whole: bool = False
    clipped_at: float = np.inf  # a value of this size stands for any larger one


def read_numbers(path: Path, choice: str, expected: Expected) -> Numbers:
    """`choice` is what follows the file's name and a colon. Raises `Unclear` if one is needed."""
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    suffix = path.suffix.lower()
    if not head or head.startswith((b"\x93NUMPY", b"version https://git-lfs")) or suffix in SUFFIXES.keys() - _TEXTS:
        return _from_arrays(path, choice)
    letters = head.decode("utf-8", "replace").replace("\N{REPLACEMENT CHARACTER}", "\0")
    printable = sum(letter in "\t\n\r\x1b" or letter.isprintable() for letter in letters) / len(letters)
    is_text = printable > (0.99 if suffix in _RAW else 0.8) or head.startswith(codecs.BOM_UTF16_LE + head[2:3] + b"\0")
    if choice in DUMPS or not is_text:
        return _from_dump(path, choice, expected)
    return _from_text(path, choice, expected)


def _from_arrays(path: Path, choice: str) -> Numbers:
    arrays = {name: stored for name, stored in open_file(path).arrays.items() if stored.holds_numbers}
    if choice:
        if choice not in arrays:
            raise unknown(f"array in {path}", choice, arrays)
        arrays = {choice: arrays[choice]}
    if not arrays:
        raise UsageError(f"{path} holds no numbers. Save the outputs in it, as with numpy.save(F, y).")
    first = next(iter(arrays.values()))
    if first.rate:
        return _of_sound(path, first)
    words = "the array" if len(arrays) == 1 and not choice else some(list(arrays))
    return _of_type(arrays, first.dtype, f"{words}, in {first.dtype.name}")


def _of_type(arrays: dict[str, Stored], dtype: np.dtype[np.generic], words: str) -> Numbers:
    if dtype.kind in "biu":
        return Numbers(arrays, words, np.ones_like, is_whole=True)
    if dtype.itemsize == 2:
        return Numbers(arrays, words, lambda values: np.abs(np.spacing(values.astype(dtype))).astype(np.float64))
    return Numbers(arrays, words)


def _of_sound(path: Path, sound: Stored) -> Numbers:
    import soundfile

    kind = soundfile.info(path).subtype
    if kind not in _BITS:
        raise UsageError(f"{path} is compressed as {kind}, which changes every sample. Save it as WAV or FLAC.")
    if not _BITS[kind]:
        return Numbers({"sound": sound}, "the samples, in floating point")
    step = 2.0 ** (1 - _BITS[kind])
    # Writers round or truncate, and some multiply by one less than a power of two.
    words = f"the samples, in {_BITS[kind]} bits"
    return Numbers({"sound": sound}, words, lambda values: step * (1 + np.abs(values)), clipped_at=1 - step)


def _from_dump(path: Path, choice: str, expected: Expected) -> Numbers:
    size = path.stat().st_size
    if choice and choice not in DUMPS:
        raise unknown(f"type for the raw dump {path}", choice, DUMPS)
    names = [choice] if choice else _types_of_dump(path, size, expected)
    if len(names) != 1:
        raise Unclear(
            f"{path} is a raw dump of {size:,} bytes, and the model gives {expected.count:,} values. "
            f"Say what it holds, as in outputs:{path}:{next(iter(names), 'int16')}. The types are {', '.join(DUMPS)}."
        )
    dtype = DUMPS[names[0]]
    if size < dtype.itemsize:
        raise UsageError(f"{path} has {size} bytes, which is less than one {dtype.name}. Save it again.")
    shape = (size // dtype.itemsize,)
    stored = Stored(shape, dtype, lambda index: np.memmap(path, dtype, "r", shape=shape)[index])
    return _of_type({"dump": stored}, dtype, f"the bytes, as little-endian {dtype.name}")


def _types_of_dump(path: Path, size: int, expected: Expected) -> list[str]:
    """Bytes of another type are wild as floats. Whole numbers are told only by the size of the file."""
    for name in ("float32", "float64"):
        sizes = np.abs(np.fromfile(path, DUMPS[name], 1024))
        is_tame = (sizes == 0) | ((sizes > 1e-12) & (sizes < 1e9))
        if size % DUMPS[name].itemsize == 0 and is_tame.mean() > 0.98:
            return [name]
    return [name for name, dtype in DUMPS.items() if dtype.kind in "iu" and size == dtype.itemsize * expected.count]


def _from_text(path: Path, choice: str, expected: Expected) -> Numbers:
    every = series_in(path)
    if not every:
        raise UsageError(f"{path} holds no numbers, or only ones that count up. Print each output with %.9g.")
    names = _names(every)
    if choice and choice not in names:
        raise unknown(f"series in {path}", choice, names)
    chosen = [names[choice]] if choice else _likely(every, expected)
    if len(chosen) > 1:
        listed = [f"outputs:{path}:{name} for {series.words}" for name, series in names.items() if series in chosen]
        raise Unclear(f"The numbers in {path} can be read in several ways. Write {'; or '.join(listed[:6])}.")
    digits, losses = Digits(), Losses()
    lines = losses.watching(line for line in lines_in(path) if line.pattern == chosen[0].pattern)
    stored = stacked(values_of(lines, chosen[0], digits))
    if loss := losses.first(expected.width):
        raise Unclear(
            f"In {path}, {loss}. So something was lost or garbled, and the later values would not meet their steps. "
            "Print the outputs again, or delete the lines from there on."
        )
    is_whole = not chosen[0].has_fractions
    printed = "as whole numbers" if is_whole else f"with up to {digits.significant} digits"
    return Numbers({"text": stored}, f"{chosen[0].words}, {printed}", digits.steps, is_whole)


def _names(every: list[Series]) -> dict[str, Series]:
    """The longest series of a name has it bare."""
    names: dict[str, Series] = {}
    for series in sorted(every, key=lambda series: -series.count):
        rivals = sum(name.partition("~")[0] == series.name for name in names)
        names[f"{series.name}~{rivals + 1}" if rivals else series.name] = series
    return names


def _likely(every: list[Series], expected: Expected) -> list[Series]:
    """Those that could be the outputs. What the model returns never chooses among them, but only how much."""
    longest = max(series.count for series in every)
    if not expected.is_whole:
        every = [series for series in every if series.has_fractions and _RIVAL * series.count >= longest] or every
    fitting = [series for series in every if series.count < 2 * expected.count] or every
    # A part of a list counts only if the list is too long, and several lists only if they make up a step.
    lists = [series for series in fitting if series.is_whole_list]
    taken = {(series.pattern, series.parts[0][0]) for series in lists}
    columns = [
        series for series in fitting if len(series.parts) == 1 and (series.pattern, series.parts[0][0]) not in taken
    ]
    joined = [series for series in fitting if len(series.parts) > 1 and series.in_a_line == expected.width]
    if joined:
        lists = [series for series in lists if series.pattern not in {each.pattern for each in joined}]
    likely = [*joined, *lists, *(columns if expected.width == 1 else ())] or fitting
    likely = [series for series in likely if series.in_a_line == expected.width > 1] or likely
    longest = max(series.count for series in likely)
    return [series for series in likely if _RIVAL * series.count >= longest]
