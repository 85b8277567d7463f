"""A table in text. Its features are one array, [rows, columns]; labels, ids and text are arrays of their own."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ....cases.dtypes import Array
from ....cases.errors import UsageError
from ..names import meaning_of
from ..parts import Part, some
from ..stored import Arrays, Stored, stacked
from .cells import (
    NotANumber,
    as_numbers,
    has_mark,
    is_fraction,
    is_missing,
    is_number,
    may_have_thousands,
    stands_for_number,
)
from .columns import as_features, feature_columns, is_id
from .form import Form, form_of, no_rows
from .rows import Row, read_rows

CELLS_AT_ONCE = 20_000
_LARGEST_WHOLE = 2**53  # float64 holds every whole number up to it
_TOTALS = ("total", "totals", "sum")
_NOT_OF_WHOLE_NUMBERS = re.compile(r"[^\d\s+−-]")


@dataclass
class _Seen:
    """What is gathered while the features are read."""

    others: dict[int, list[str]]  # the cells of each column that is no feature
    skipped: list[int]  # the lines that were left out
    lines: list[Array] = field(default_factory=list)  # of the rows that were read
    only_whole_numbers: bool = True


def open_table(path: Path) -> Part:
    try:
        return _read(form_of(path))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not text in UTF-8. Save it again as CSV UTF-8.") from None


def _read(form: Form) -> Part:
    features = feature_columns(form.titles, form.numeric)
    decimal = _decimal_mark(form, features)
    others: dict[int, list[str]] = {column: [] for column in range(form.width) if column not in features}
    seen = _Seen(others, list(form.skipped))
    numbers = stacked(_feature_blocks(form, features, decimal or ".", seen))
    arrays: Arrays = {}
    if features:
        if seen.only_whole_numbers:
            numbers = numbers.converted(np.dtype(np.int64))
        arrays["x"] = as_features(numbers, [form.titles[column] for column in features if form.titles])
    lines = np.concatenate(seen.lines)
    without_values = []
    for column, cells in others.items():
        title = _title(form, column, arrays)
        if any(cells):
            arrays[title] = Stored.of(_other_column(form, column, cells, lines, decimal))
        elif column < form.width - 1 or (form.titles and form.titles[column]):  # not just a separator at the end
            without_values.append(title)
    return Part(str(form.path), arrays, _notes(form, seen.skipped, without_values))


def _data_rows(form: Form, skipped: list[int]) -> Iterator[Row]:
    """Yield the rows of data, and add to `skipped` the lines of comments and of empty rows."""
    # Where rows have ids, one that lacks even its id is no step.
    has_ids = any(map(is_id, form.titles[:1]))
    first_empty = 0
    for row in read_rows(form.path, form.separator):
        if row.line <= form.last_line_above:
            continue
        if row.is_comment:
            _check_is_only_a_comment(form, row)
            skipped.append(row.line)
        elif not row.is_empty:
            if first_empty and not has_ids:
                raise UsageError(
                    f"Line {first_empty} of {form.path} has no values, and rows follow it. If its values are missing, "
                    "write NaN in its cells (in pandas, na_rep='NaN'). If it is no row, remove that line."
                )
            _check_row(form, row)
            yield row
        elif len(row.cells) >= form.width or form.width == 1:  # a blank line in a wider table is no row
            first_empty = first_empty or row.line
            if row.cells:
                skipped.append(row.line)


def _check_is_only_a_comment(form: Form, row: Row) -> None:
    if 0 in form.numeric or len(row.cells) != form.width:
        return
    if not form.numeric or any(is_number(row.cells[column]) for column in form.numeric):
        raise UsageError(
            f"Line {row.line} of {form.path} starts with #, so it may be a comment, or a row whose first cell is "
            f"{row.cells[0][:40]!r}. Remove that line, or its #."
        )


def _check_row(form: Form, row: Row) -> None:
    count = len(row.cells)
    if count != form.width and (count < form.width or any(map(str.strip, row.cells[form.width :]))):
        raise UsageError(
            f"Line {row.line} of {form.path} has {count} cell{'s' * (count != 1)}, and others have {form.width}. "
            "Remove that line, or save sequences of different lengths in a file each."
        )
    if row.cells[0].strip(" :").lower() in _TOTALS and form.numeric:
        raise UsageError(
            f"Line {row.line} of {form.path} has {row.cells[0]!r}, so it is no example or step. Remove that line."
        )


def _decimal_mark(form: Form, columns: Sequence[int]) -> str:
    """Find the mark of the first number that leaves no doubt, like 0,5. Return nothing if no number has a mark."""
    if not columns:
        return ""
    doubtful: tuple[int, str] | None = None
    for row in read_rows(form.path, form.separator):
        if not has_mark("".join(row.cells)):
            continue
        if row.line <= form.last_line_above or row.is_comment or len(row.cells) < form.width:
            continue
        for column in columns:
            cell = row.cells[column]
            mark = "," if "," in cell else "."
            if not is_fraction(cell):
                continue
            # A point parts thousands only where commas are decimal marks, and such tables have semicolons.
            if not may_have_thousands(cell) or (mark == "." and form.separator != ";"):
                return mark
            doubtful = doubtful or (row.line, cell.strip())
    if doubtful:
        line, cell = doubtful
        raise UsageError(
            f"Line {line} of {form.path} has {cell!r}, which may be {re.sub('[.,]', '', cell)} or "
            f"{cell.replace(',', '.')}, and no other cell tells which. Save the table without separators of "
            "thousands, with decimal points, and with commas between its cells."
        )
    return ""


def _feature_blocks(form: Form, features: list[int], decimal: str, seen: _Seen) -> Iterator[Array]:
    rows = _data_rows(form, seen.skipped)
    while block := list(itertools.islice(rows, 1 + CELLS_AT_ONCE // form.width)):
        cells = [row.cells[column] for row in block for column in features]
        lines = np.array([row.line for row in block])
        numbers = _numbers(form, cells, np.repeat(lines, len(features)), decimal)
        if _NOT_OF_WHOLE_NUMBERS.search("".join(cells)) or not _are_whole(numbers):
            seen.only_whole_numbers = False
        seen.lines.append(lines)
        for column, gathered in seen.others.items():
            gathered.extend(row.cells[column].strip() for row in block)
        yield numbers.reshape(len(block), len(features))
    if not seen.lines:
        raise no_rows(form.path)


def _numbers(form: Form, cells: list[str], lines: Array, decimal: str) -> Array:
    try:
        return as_numbers(cells, decimal)
    except NotANumber as fault:
        cell = cells[fault.place]
        step = "Correct that cell, or remove the line."
        if may_have_thousands(cell):
            step = "Save the table without separators of thousands."
        raise UsageError(
            f"Line {lines[fault.place]} of {form.path} has {cell[:40]!r} in a column of numbers such as "
            f"1234{decimal}5. {step}"
        ) from None


def _are_whole(numbers: Array) -> bool:
    return bool((np.abs(numbers) <= _LARGEST_WHOLE).all() and not (numbers % 1).any())


def _other_column(form: Form, column: int, cells: list[str], lines: Array, decimal: str) -> Array:
    """Labels and lengths become numbers if they are. Ids stay text, so that they can be matched with files' names."""
    if not form.titles or not meaning_of(form.titles[column]) or not _are_meant_as_numbers(set(cells)):
        return np.array(cells)
    if not decimal and has_mark("".join(cells)):
        decimal = _decimal_mark(form, [column])
    numbers = _numbers(form, cells, lines, decimal or ".")
    if _are_whole(numbers):
        return numbers.astype(np.int64)
    return numbers


def _are_meant_as_numbers(cells: set[str]) -> bool:
    """Classes may be called 1, 2 and "none". But beside a fraction, a word is a mistake."""
    if any(map(is_fraction, cells)):
        return True
    return all(stands_for_number(cell) or (is_missing(cell) and cell.lower() != "none") for cell in cells)


def _title(form: Form, column: int, taken: Arrays) -> str:
    if form.titles and form.titles[column] and form.titles[column] not in taken:
        return form.titles[column]
    return f"column {column + 1}"


def _notes(form: Form, skipped: list[int], without_values: list[str]) -> tuple[str, ...]:
    notes = list(form.notes)
    if skipped:
        word = "line" if len(skipped) == 1 else "lines"
        notes.append(f"Not read in {form.path}: {word} {some([str(line) for line in skipped])}.")
    if without_values:
        notes.append(f"Not read in {form.path}, for lack of values: {some(without_values)}.")
    return tuple(notes)
