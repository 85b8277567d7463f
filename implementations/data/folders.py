"""A folder as data: a file for each sequence or batch, or ONNX's test_data_set_0."""

import re
from pathlib import Path

import numpy as np

from ...cases.errors import UsageError
from ..layers.tensors import natural
from .formats import READ, SUFFIXES, UNNAMED, open_file
from .names import meaning_of
from .parts import Data, Part, some
from .stored import Stored

MAX_FILES = 200_000


def listed(folder: Path) -> list[Path]:
    """In the order that puts clip_2 before clip_10, without hidden files."""
    visible = [path for path in folder.iterdir() if not path.name.startswith((".", "__"))]
    if len(visible) > MAX_FILES:
        raise UsageError(f"{folder} holds {len(visible):,} files; the limit is {MAX_FILES:,}. Give a part of them.")
    return sorted(visible, key=lambda path: natural(path.name))


def data_files(folder: Path) -> list[Path]:
    return [path for path in listed(folder) if path.suffix.lower() in SUFFIXES and path.is_file()]


def named_files(folder: Path) -> list[Path]:
    """Files such as labels.csv and X_test.npy, which hold an array for all the examples."""
    files = data_files(folder)
    named = [path for path in files if meaning_of(path.stem)]
    if named and len(files) == len(named) + 1:
        return files
    return named


def onnx_test_sets(folder: Path) -> Data | None:
    sets = [path for path in (folder, *listed(folder)) if (path / "input_0.pb").is_file()]
    if not sets:
        return None
    parts = []
    for one in sets:
        arrays = {}
        inputs = [path for path in data_files(one) if re.fullmatch(r"input_\d+\.pb", path.name)]
        for place, path in enumerate(inputs):
            ((name, stored),) = open_file(path).items()
            arrays[f"#{place}" if name == UNNAMED else name] = stored
        parts.append(Part(str(one), arrays))
    notes = [f"Not used: the outputs that are stored in {folder}."] if (sets[0] / "output_0.pb").exists() else []
    return Data(str(folder), tuple(parts), notes=tuple(notes))


def examples_in(folder: Path, without: list[Path]) -> Data | None:
    """Its files; or else those of its folders, whose names are then the labels."""
    files = [path for path in data_files(folder) if path not in without]
    classes = []
    if not files:
        classes = [path for path in listed(folder) if path.is_dir() and data_files(path)]
        files = [path for one in classes for path in data_files(one)]
    if not files and without:
        return None
    if not files:
        raise UsageError(f"{folder} holds no data files. Put in it files of these kinds: {READ}.")
    parts = [Part(str(path), open_file(path)) for path in files]
    notes = []
    if len(classes) > 1 and not without and not any(meaning_of(name) == "labels" for name in parts[0].arrays):
        for part, path in zip(parts, files):
            part.arrays["class"] = Stored.of(np.array(path.parent.name))
    used = {*files, *without, *classes}
    if others := [path.name for path in listed(folder) if path not in used]:
        notes.append(f"Not read in {folder}: {some(others)}.")
    return Data(str(folder), tuple(parts), notes=tuple(notes))
