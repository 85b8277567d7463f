"""A table in text. Its numbers are one array, [rows, columns]; labels, ids and text are arrays of their own."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from .names import meaning_of, numbered
from .stored import Arrays, Index, Scratch, Stored

_SAMPLE = 60  # rows that tell the table's form
_CELLS_AT_ONCE = 100_000
_SEPARATORS = "\t;|,"  # the comma last, since beside another it is a decimal mark
_MISSING = ("", "na", "n/a", "#n/a", "null", "none")
_ID = re.compile(r"|id|index|idx|unnamed: 0|file_?(name)?|time(stamp)?|date(time)?", re.IGNORECASE)

_TOTALS = ("total", "totals", "sum")

_Row = tuple[int, list[str]]  # its line, and its cells


@dataclass(frozen=True)
class _Form:
    separator: str
    decimal: str = "."
    above: int = 0  # rows before the first one of data
    width: int = 0
    numbers: tuple[int, ...] = ()  # the columns of the main array
    header: tuple[str, ...] = ()


def open_table(path: Path) -> Arrays:
    try:
        return _arrays(path, _form_of(path))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not text in UTF-8. Save it again as CSV UTF-8.") from None


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig") as text:
        for number, line in enumerate(text, 1):
            if line.strip(_SEPARATORS + ' "\n\xa0'):
                yield number, line.rstrip("\n")


def _rows(path: Path, separator: str) -> Iterator[_Row]:
    for number, line in _lines(path):
        # numpy.savetxt writes its header as a comment.
        line = line.removeprefix("# ")
        if separator == " ":
            line = line.strip()
        yield number, next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _number(cell: str, decimal: str) -> float | None:
    if decimal == "," and "." in cell:
        return None
    try:
        return float(cell.replace(decimal, ".").replace("−", "-"))
    except ValueError:
        return None


def _separator(path: Path) -> str:
    lines = [line for _, line in itertools.islice(_lines(path), _SAMPLE)]
    if not lines:
        raise UsageError(f"{path} has no rows. Save it again.")
    lower = lines[len(lines) // 2 :]
    for separator in _SEPARATORS:
        split = [len(next(csv.reader([line], delimiter=separator))) > 1 for line in lower]
        if 2 * sum(split) >= len(lower):
            return separator
    if all(_number(cell, ".") is not None for cell in lower[0].split()):
        return " "
    return ","


def _form_of(path: Path) -> _Form:
    separator = _separator(path)
    rows = [cells for _, cells in itertools.islice(_rows(path, separator), _SAMPLE)]
    lower = rows[len(rows) // 2 :]
    width = Counter(map(len, lower)).most_common(1)[0][0]
    lower = [cells for cells in lower if len(cells) == width]
    decimal = "."
    if any(re.fullmatch(r"\s*[-+−]?\d+,\d+([eE].*)?\s*", cell) for cells in lower for cell in cells):
        decimal = ","
    numeric = [k for k in range(width) if any(_number(cells[k], decimal) is not None for cells in lower)]
    above = _rows_above(rows, width, numeric, decimal)
    if above == len(rows):
        raise UsageError(f"{path} has no rows below its header. Save it again.")
    header = _header(rows[:above], width)
    if header:
        numeric = [k for k in numeric if not _stands_apart(header[k])]
    return _Form(separator, decimal, above, width, tuple(numeric), header)


def _rows_above(rows: list[list[str]], width: int, numeric: list[int], decimal: str) -> int:
    """Titles, the header, and a row of units."""
    for place, cells in enumerate(rows):
        if any(meaning_of(cell.strip()) == "labels" and len(cell) > 1 for cell in cells) and not numeric:
            return place + 1
    for place, cells in enumerate(rows):
        if _counts_columns(cells, rows[place + 1 :]):
            return place + 1
        if len(cells) == width and not numeric:
            return place
        if any(k < len(cells) and _number(cells[k], decimal) is not None for k in numeric):
            return place
    return len(rows)


def _counts_columns(cells: list[str], below: list[list[str]]) -> bool:
    """pandas heads columns that have no names 0, 1, 2 and so on."""
    titles = [cell for cell in cells if cell and meaning_of(cell) != "labels"]
    if not titles or titles != [str(k) for k in range(len(titles))]:
        return False
    has_title = cells[0] == "" or any(meaning_of(cell) == "labels" for cell in cells)
    return has_title or any("." in cell or "," in cell for row in below for cell in row)


def _header(above: list[list[str]], width: int) -> tuple[str, ...]:
    full = [cells for cells in above if len(cells) == width and 2 * sum(map(bool, cells)) >= width]
    for cells in full:
        if any(meaning_of(cell.strip()) == "labels" for cell in cells):
            return tuple(cell.strip() for cell in cells)
    return tuple(cell.strip() for cell in max(full, key=lambda cells: sum(map(bool, cells)), default=()))


def _stands_apart(title: str) -> bool:
    return meaning_of(title) in ("labels", "lengths") or bool(_ID.fullmatch(title))


def _arrays(path: Path, form: _Form) -> Arrays:
    header = [title.lower() for title in form.header]
    if "x" in header and "y" in header and header.index("x") in form.numbers:  # coordinates, not labels
        form = replace(form, numbers=tuple(sorted({*form.numbers, header.index("y")})))
    apart: dict[int, list[str]] = {k: [] for k in range(form.width) if k not in form.numbers}
    rows = itertools.islice(_rows(path, form.separator), form.above, None)
    scratch, blocks, count, whole = Scratch(), list[Array](), 0, True
    while block := list(itertools.islice(rows, 1 + _CELLS_AT_ONCE // form.width)):
        values = _values(block, form, path)
        scratch.write(one.tobytes() for one in blocks)
        blocks = [values]
        count += len(block)
        whole = whole and all(cells[k].strip().lstrip("+-").isdecimal() for _, cells in block for k in form.numbers)
        for k, column in apart.items():
            column += [cells[k].strip() for _, cells in block]
    numbers = Stored.of(blocks[0])
    if scratch.size:
        scratch.write([blocks[0].tobytes()])
        numbers = scratch.array_at(0, (count, len(form.numbers)), blocks[0].dtype)
    dtype = np.dtype(np.int64 if whole else np.float64)

    def take(index: Index) -> Array:
        array = numbers.take(index).astype(dtype)
        return array[:, 0] if len(form.numbers) == 1 else array

    arrays = {}
    if form.numbers:
        arrays["x"] = Stored(numbers.shape[: min(len(form.numbers), 2)], dtype, take, _remark(form))
    for k, column in apart.items():
        if any(column):
            arrays[_title(form, k, arrays)] = Stored.of(_column(column, form, k))
    return arrays


def _values(block: list[_Row], form: _Form, path: Path) -> Array:
    values = np.empty((len(block), len(form.numbers)))
    for place, (line, cells) in enumerate(block):
        if len(cells) < form.width or any(cell.strip() for cell in cells[form.width :]):
            raise UsageError(
                f"Line {line} of {path} has {len(cells)} cells, and others have {form.width}. "
                "Remove that line, or save sequences of different lengths in a file each."
            )
        if form.numbers and cells[0].strip(" :").lower() in _TOTALS:
            raise UsageError(f"Line {line} of {path} has {cells[0]!r}, so it is no example or step. Remove that line.")
        values[place] = [_value(cells[k], form, path, line) for k in form.numbers]
    return values


def _value(cell: str, form: _Form, path: Path, line: int) -> float:
    number = _number(cell, form.decimal)
    if number is not None:
        return number
    if cell.strip().lower() in _MISSING:
        return math.nan
    raise UsageError(
        f"Line {line} of {path} has {cell[:40]!r} in a column of numbers such as 1234{form.decimal}5. "
        "Correct that cell, or remove the line."
    )


def _column(cells: list[str], form: _Form, place: int) -> Array:
    """Ids stay text, so that they can be matched with the names of files."""
    if not form.header or not meaning_of(form.header[place]):
        return np.array(cells)
    filled = ["nan" if cell.lower() in _MISSING[:-1] else cell.replace(form.decimal, ".") for cell in cells]
    numbers, texts = numbered(np.array(filled))
    if texts:
        return np.array(cells)
    if np.isfinite(numbers).all() and not (numbers % 1).any():
        return numbers.astype(np.int64)
    return numbers


def _title(form: _Form, place: int, taken: Arrays) -> str:
    if form.header and form.header[place] and form.header[place] not in taken:
        return form.header[place]
    return f"column {place + 1}"


def _remark(form: _Form) -> str:
    if not form.header:
        return "a table of numbers"
    titles = [form.header[k] for k in form.numbers]
    if len(titles) > 8:
        titles[4:-2] = ["…"]
    return f"the columns {', '.join(titles)}"
