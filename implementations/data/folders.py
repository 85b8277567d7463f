"""A folder as data: a file for each sequence or batch, or ONNX's test_data_set_0."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from ...cases.errors import UsageError
from ..layers.tensors import natural
from .formats import READ, SUFFIXES, UNNAMED, open_file
from .names import meaning_of
from .parts import Data, Part, some
from .stored import Stored

MAX_FILES = 200_000
_OF_OTHER_PROGRAMS = ("__MACOSX", "__pycache__")
_METADATA = ("metadata", "meta", "manifest", "annotations")


def listed(folder: Path) -> list[Path]:
    """List the folder in the order that puts clip_2 before clip_10, without hidden files."""
    visible = [path for path in folder.iterdir() if path.name[0] != "." and path.name not in _OF_OTHER_PROGRAMS]
    if len(visible) > MAX_FILES:
        raise UsageError(f"{folder} holds {len(visible):,} files; the limit is {MAX_FILES:,}. Give a part of them.")
    return sorted(visible, key=lambda path: natural(path.name))


def _readable_files(folder: Path) -> list[Path]:
    return [path for path in listed(folder) if path.suffix.lower() in SUFFIXES and path.is_file()]


def _kind_of(file: Path) -> str:
    return SUFFIXES[file.suffix.lower()].holds


def _is_metadata(file: Path) -> bool:
    return file.stem.lower() in _METADATA and _kind_of(file) == "tables"


def data_files(folder: Path) -> list[Path]:
    return [file for file in _readable_files(folder) if not _is_metadata(file)]


def metadata_files(folder: Path) -> list[Path]:
    """Find tables such as metadata.csv, which describe the examples and are none themselves."""
    return [file for file in _readable_files(folder) if _is_metadata(file)]


def named_files(folder: Path) -> list[Path]:
    """Find files such as labels.csv and X_test.npy, which hold an array for all the examples."""
    files = data_files(folder)
    named = [file for file in files if meaning_of(file.stem)]
    if not any(meaning_of(file.stem) == "x" for file in named):
        named = [file for file in named if not _starts_a_series(file, files)]
    if named and len(files) == len(named) + 1:
        return files
    return named


def _starts_a_series(file: Path, files: list[Path]) -> bool:
    """Beside c1.npy, c0.npy is the first example, and no state."""
    if not file.stem.endswith("0"):
        return False
    series = re.compile(re.escape(file.stem[:-1]) + r"\d+")
    return any(other != file and series.fullmatch(other.stem) for other in files)


def onnx_test_sets(folder: Path) -> Data | None:
    sets = [path for path in (folder, *listed(folder)) if (path / "input_0.pb").is_file()]
    if not sets:
        return None
    parts = []
    for test_set in sets:
        arrays = {}
        inputs = [path for path in data_files(test_set) if re.fullmatch(r"input_\d+\.pb", path.name)]
        for place, path in enumerate(inputs):
            ((name, stored),) = open_file(path).arrays.items()
            arrays[f"#{place}" if name == UNNAMED else name] = stored
        parts.append(Part(str(test_set), arrays))
    notes = [f"Not used: the outputs that are stored in {folder}."] if (sets[0] / "output_0.pb").exists() else []
    return Data(str(folder), tuple(parts), notes=tuple(notes))


def example_files(folder: Path, named: Collection[Path]) -> list[Path]:
    """Find the folder's own files that are not `named`; or else those of its folders."""
    files = [file for file in data_files(folder) if file not in named]
    inner = []
    for path in listed(folder):
        if path.is_dir():
            inner += data_files(path)
    if files and len(inner) > len(files):
        raise UsageError(
            f"{folder} holds {some([file.name for file in files])}, and {len(inner):,} more data files in its "
            "folders. Either may be the examples. Move the others away, or call a table about the files metadata.csv."
        )
    if not files and not inner and not named:
        raise UsageError(f"{folder} holds no data files. Put in it files of these kinds: {READ}.")
    return files or inner


def examples_in(folder: Path, files: list[Path], has_labels: bool) -> Data:
    """Open each file as a part. Unless there are labels, the names of the files' folders become the labels."""
    _check_same_kind(folder, files)
    parts = [open_file(file) for file in files]
    notes = [*_notes_of_files(folder, parts), *_compare_with_first(parts)]
    classes = list(dict.fromkeys(file.parent.name for file in files))
    if len(classes) > 1 and not has_labels and not any(meaning_of(name) == "labels" for name in parts[0].arrays):
        for part, file in zip(parts, files):
            part.arrays["class"] = Stored.of(np.array(file.parent.name))
        notes.append(f"The labels in {folder} are the names of its folders: {some(classes)}.")
    return Data(str(folder), tuple(parts), notes=tuple(notes))


def _check_same_kind(folder: Path, files: list[Path]) -> None:
    first = files[0]
    for file in files:
        if _kind_of(file) != _kind_of(first):
            raise UsageError(
                f"{folder} holds {_kind_of(first)} ({first.name}) and {_kind_of(file)} ({file.name}). Move away "
                "those that are no examples, or call a table about the files metadata.csv."
            )


def _notes_of_files(folder: Path, parts: list[Part]) -> list[str]:
    noted = [part for part in parts if part.notes]
    if not noted:
        return []
    notes = list(noted[0].notes)
    if len(noted) > 1:
        notes.append(f"{len(noted) - 1:,} more files of {folder} have such notes.")
    return notes


def _compare_with_first(parts: list[Part]) -> list[str]:
    """Refuse files whose numbers mean something else than the first one's, and note those where that may be."""
    first = parts[0]
    if UNNAMED not in first.arrays:
        return []
    wanted = first.arrays[UNNAMED]
    wanted_titles = [title.lower() for title in wanted.titles]
    notes: list[str] = []
    for part in parts:
        stored = part.arrays.get(UNNAMED, wanted)
        if stored.rate != wanted.rate:
            raise UsageError(
                f"{part.name} has {stored.rate:,} samples a second, and {first.name} has {wanted.rate:,}. "
                "Resample them all to the rate that the model was trained on."
            )
        titles = [title.lower() for title in stored.titles]
        if titles == wanted_titles:
            continue
        if sorted(titles) == sorted(wanted_titles):
            raise UsageError(f"{part.name} has the columns of {first.name} in another order. Save them in one order.")
        if not notes:
            notes.append(f"{part.name} has other titles than {first.name}. The columns were taken by their places.")
    return notes


def notes_on_unread(folder: Path, read: Sequence[Path]) -> list[str]:
    """Name what was not read, in the folder and in those of its folders that were."""
    entered = {folder, *(file.parent for file in read)}
    used = {*read, *entered}
    unread = []
    for place in entered:
        unread += [path.relative_to(folder).as_posix() for path in listed(place) if path not in used]
    if not unread:
        return []
    return [f"Not read in {folder}: {some(sorted(unread, key=natural))}."]
