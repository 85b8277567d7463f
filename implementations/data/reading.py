"""From whatever was given as data to `Data`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...cases.errors import UsageError, unknown
from .folders import example_files, examples_in, metadata_files, named_files, notes_on_unread, onnx_test_sets
from .formats import UNNAMED, open_file
from .joining import joined
from .names import called, meaning_of
from .parts import Data, Part
from .stored import Arrays, Scratch, Stored
from .trees import as_numpy, is_branch, leaves

MAX_BATCHES, MAX_BYTES = 100_000, 2**33
_IN_PYTHON = "the data"


def open_data(given: Any) -> Data:
    """Paths as `--data` takes them; an array, or a tuple or dict of arrays; or an iterable of such batches.

    Only shapes are read here. An iterable is run to its end, once, and kept on disk.
    """
    if isinstance(given, Data):
        return given
    if arguments := arguments_of(given):
        return _from_arguments(arguments)
    if is_batches(given):
        return _from_batches(given)
    found, structure = leaves(given)
    arrays = {name: Stored.of(as_numpy(value)) for name, value in found.items()}
    if not any(stored.holds_numbers or stored.dtype.kind == "U" for stored in arrays.values()):
        raise UsageError(
            f"The data ({type(given).__name__}) holds no numbers. Give an array of numbers or texts, a tuple or dict "
            "of arrays, an iterable of such batches, or a path."
        )
    return Data(_IN_PYTHON, (Part(_IN_PYTHON, arrays),), structure=structure)


def arguments_of(given: object) -> tuple[str, ...]:
    """As they would follow `--data`. None if the data is not given by paths."""
    if isinstance(given, Data):
        return given.arguments
    if isinstance(given, str | os.PathLike):
        return (os.fspath(given),)
    if isinstance(given, Mapping) and all(isinstance(one, str | os.PathLike) for one in given.values()):
        return tuple(f"{name}={os.fspath(path)}" for name, path in given.items())
    if isinstance(given, list | tuple) and all(isinstance(one, str | os.PathLike) for one in given):
        return tuple(map(os.fspath, given))
    return ()


def taken_apart(argument: str) -> tuple[str, Path, str]:
    """NAME=FILE:ARRAY, of which only the file is needed."""
    name, text, array = "", argument, ""
    if "=" in text and not os.path.exists(text) and not os.path.exists(text.rpartition(":")[0]):
        name, _, text = text.partition("=")
    text = os.path.expanduser(text.strip())
    if not os.path.exists(text) and os.path.exists(text.rpartition(":")[0]):
        text, _, array = text.rpartition(":")
    if not text:
        raise UsageError(f"--data {argument!r} names no file. Write FILE or NAME=FILE.")
    return name.strip(), Path(text), array


def _from_arguments(arguments: tuple[str, ...]) -> Data:
    sources = []
    for argument in arguments:
        name, path, array = taken_apart(argument)
        source = _from_path(path)
        if array:
            source = _only(source, array, name or array)
        elif name:
            source = _named(source, name)
        elif len(arguments) > 1 and path.is_file():
            source = _named_after(source, path)
        sources.append(source)
    data = joined(sources, " and ".join(arguments))
    return replace(data, arguments=arguments, notes=tuple(dict.fromkeys(data.notes)))


def _from_path(path: Path) -> Data:
    if not os.path.exists(path):
        raise UsageError(f"Cannot read {path}: there is no such file or folder. Check the path.")
    if not path.is_dir():
        part = open_file(path)
        return Data(str(path), part.rows or (part,), notes=part.notes)
    try:
        return onnx_test_sets(path) or _from_folder(path)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename or path}: {error.strerror}. Check the path.") from None


def _from_folder(folder: Path) -> Data:
    named = named_files(folder)
    examples = example_files(folder, named)
    sources = [_named_after(_from_path(file), file) for file in named]
    read = [*named, *examples]
    for file in metadata_files(folder):
        if not _have_labels(sources) and _have_labels([metadata := _from_path(file)]):
            sources.append(_named(metadata, "labels"))
            read.append(file)
    if examples:
        sources.insert(0, examples_in(folder, examples, _have_labels(sources)))
    data = joined(sources, str(folder))
    return replace(data, notes=(*data.notes, *notes_on_unread(folder, read)))


def _have_labels(sources: list[Data]) -> bool:
    return any(called("labels", source.arrays) for source in sources)


def _named_after(source: Data, file: Path) -> Data:
    if list(source.arrays) == [UNNAMED] or meaning_of(file.stem) == "labels":
        return _named(source, file.stem)
    return source


def _only(source: Data, array: str, name: str) -> Data:
    array = array.replace("/", ".").replace("arr_", "#")
    if array not in source.arrays:
        raise unknown(f"array in {source.name}", array, source.arrays)
    return replace(source, parts=tuple(Part(part.name, {name: part.arrays[array]}) for part in source.parts))


def _named(source: Data, name: str) -> Data:
    """The array that is meant takes the name. The others stay, such as a table's column of file names."""
    meant = _meant(source.arrays, name)
    if len(meant) != 1:
        raise UsageError(
            f"{source.name} holds {', '.join(source.arrays)}. Say which of them is {name}, "
            f"as in --data {name}={source.name}:{next(iter(source.arrays))}."
        )
    parts = []
    for part in source.parts:
        texts = {other: stored for other, stored in part.arrays.items() if _is_plain_text(other, stored)}
        texts.pop(meant[0], None)
        parts.append(Part(part.name, {name: part.arrays[meant[0]], **texts}))
    notes = source.notes
    if left := [other for other in source.arrays if other not in (meant[0], *parts[0].arrays)]:
        notes += (f"Not used in {source.name}: {', '.join(left)}.",)
    return replace(source, parts=tuple(parts), notes=notes)


def _is_plain_text(name: str, stored: Stored) -> bool:
    return not stored.holds_numbers and not meaning_of(name)


def _meant(arrays: Arrays, name: str) -> list[str]:
    if name in arrays:
        return [name]
    if usual := called(meaning_of(name) or "x", arrays):
        return usual
    if numbers := [other for other, stored in arrays.items() if stored.holds_numbers]:
        return numbers
    return list(arrays)[-1:]


def is_batches(given: Any) -> bool:
    """A list is one call's inputs, unless each of its items is itself a tuple or dict."""
    if isinstance(given, list):
        return bool(given) and all(map(is_branch, given))
    if isinstance(given, tuple | Mapping | bytes | str) or hasattr(given, "shape"):
        return False
    return isinstance(given, Iterable) or hasattr(given, "__getitem__")


def _from_batches(batches: Any) -> Data:
    endless = UsageError(
        f"The data has more than {MAX_BATCHES:,} batches or {MAX_BYTES // 2**30} GiB. If it repeats without end, "
        "give a part: dataset.take(100), or itertools.islice(batches, 100)."
    )
    if hasattr(batches, "cardinality") and batches.cardinality() == -1:  # tf.data's word for "infinite"
        raise endless
    scratch, parts = Scratch(), list[Part]()
    for batch in batches:
        found, structure = leaves(batch)
        arrays = {name: scratch.keep(as_numpy(value)) for name, value in found.items()}
        parts.append(Part(f"batch {len(parts)}", arrays))
        if len(parts) > MAX_BATCHES or scratch.size > MAX_BYTES:
            raise endless
    if not parts:
        raise UsageError("The data has no batches. If it is a generator that has run to its end, make it again.")
    return Data(_IN_PYTHON, tuple(parts), structure=structure, in_batches=True)
