"""Texts as data: a file of lines, and the ids that stand for a text's words or characters."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...cases.errors import UsageError
from ..names import key
from ..programs.texts import Spelling
from .names import meaning_of
from .parts import Data, Part
from .stored import Stored
from .tables.columns import is_id, is_text

MOST_TEXTS = 200_000
_MOST_CHARACTERS = 2**28  # of all the texts, if each were as long as the longest


def open_lines(path: Path) -> Part:
    """Each line is one text. An empty line among them is one too, so that the lines of two files stay paired."""
    try:
        content = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        content = "\0"
    if "\0" in content:
        raise UsageError(f"{path} is not text in UTF-8. Save it again as UTF-8.")
    lines = content.rstrip("\n").split("\n")
    if not content.strip():
        raise UsageError(f"{path} has only empty lines. Write one text on each line.")
    if len(lines) > MOST_TEXTS or len(lines) * max(map(len, lines)) > _MOST_CHARACTERS:
        raise _too_many(str(path), len(lines))
    return Part(str(path), {"x": Stored.of(np.array(lines))})


def _too_many(source: str, count: int) -> UsageError:
    return UsageError(
        f"{source} holds {count:,} texts. The limit is {MOST_TEXTS:,}, or fewer if they are very long. Give a part."
    )


def text_inputs(data: Data, inputs: Collection[str]) -> list[str]:
    """Find the arrays of text that are inputs: by their names, or because the data has no other inputs."""
    texts = [name for name, stored in data.arrays.items() if stored.dtype.kind == "U" and stored.size]
    if named := [name for name in texts if key(name) in inputs or meaning_of(name) == "x"]:
        return named
    if any(stored.holds_numbers and meaning_of(name) in ("", "x") for name, stored in data.arrays.items()):
        return [name for name in texts if name == "#0"]
    others = [name for name in texts if not meaning_of(name) and not is_id(name)]
    return sorted(others, key=lambda name: not is_text(name))[: max(len(inputs), 1)]


def with_ids(data: Data, names: Sequence[str], in_a_list: bool) -> Data:
    """Make each row a part, in which those texts are sequences of ids."""
    parts = [row for part in data.parts for row in _rows(part, names[0])]
    spellings = {}
    for name in names:
        texts = [_text_of(part, name) for part in parts]
        # Cases are drawn from the same pieces. A model of words may refuse any word that it does not know.
        separator = " " if any(" " in text for text in texts) else ""
        numbers: dict[str, int] = {}
        for part, text in zip(parts, texts):
            pieces = text.split(separator) if separator else list(text) or [""]
            ids = np.array([numbers.setdefault(piece, len(numbers) + 1) for piece in pieces], np.int64)
            part.arrays[name] = replace(Stored.of(ids), is_text=True)
        spellings[name] = Spelling(json.dumps(list(numbers)), separator, in_a_list)
    structure = replace(data.structure, spellings=spellings)
    return replace(data, parts=tuple(parts), structure=structure, in_batches=False)


def _rows(part: Part, main: str) -> list[Part]:
    shape = part.arrays[main].shape
    if not shape:
        return [Part(part.name, dict(part.arrays))]
    if shape[0] > MOST_TEXTS:
        raise _too_many(part.name, shape[0])
    for name, stored in part.arrays.items():
        if stored.shape[:1] not in ((), shape[:1]):
            raise UsageError(
                f"{part.name} holds {shape[0]:,} texts in {main}, and {stored.shape[0]:,} rows in {name}. "
                "Give one row for each text."
            )
    rows = []
    for row in range(shape[0]):
        arrays = {name: stored.row(row) for name, stored in part.arrays.items()}
        rows.append(Part(f"text {row + 1:,} of {part.name}", arrays))
    return rows


def _text_of(part: Part, name: str) -> str:
    stored = part.arrays[name]
    if stored.size != 1:
        raise UsageError(f"{name} has {stored.size:,} strings for {part.name}. Join them into one text.")
    return str(stored.read().item())
