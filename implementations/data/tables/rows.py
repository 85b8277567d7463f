"""The rows of a table in text, as Python's `csv` parses them."""

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ....cases.errors import UsageError
from .cells import is_missing, stands_for_number

SAMPLE_ROWS = 60  # so many rows tell the table's form
_SEPARATORS = "\t;| ,"  # the comma is last, since beside another separator it is a decimal mark


class Row(NamedTuple):
    line: int  # where it starts, counted from 1
    cells: list[str]

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))

    @property
    def is_comment(self) -> bool:
        """A spreadsheet's #N/A and #DIV/0! start no comment."""
        if not self.cells or not self.cells[0].startswith("#"):
            return False
        return not is_missing(self.cells[0]) and not stands_for_number(self.cells[0])


def read_rows(path: Path, separator: str) -> Iterator[Row]:
    line = 1
    with path.open(encoding="utf-8-sig", newline="") as text:
        # Without `strict`, a quotation mark that is never closed would swallow all the rows below it.
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if separator == " " and cells and not cells[-1]:
                    cells.pop()  # spaces at the end of the line
                yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise UsageError(
                f"Line {line} of {path} cannot be split into cells ({error}). A quotation mark may be left open, or "
                "have more than a separator after it. Correct that line."
            ) from None


def separator_of(path: Path) -> str:
    """Choose the separator that splits the first rows, and of several the one that gives the most numbers."""
    with path.open(encoding="utf-8-sig", newline="") as text:
        filled = (line for line in text if line.strip() and not line.startswith("#"))
        lines = list(itertools.islice(filled, SAMPLE_ROWS))
    splitting = {}
    for separator in _SEPARATORS:
        if any(separator in line for line in lines):
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
            rows = rows[len(rows) // 2 :]  # below any titles
            if _splits(separator, rows):
                splitting[separator] = rows
    if len(splitting) < 2:
        return next(iter(splitting), ",")
    return max(splitting, key=lambda separator: _count_numbers(splitting[separator]))


def _splits(separator: str, rows: list[list[str]]) -> bool:
    if 2 * sum(len(cells) > 1 for cells in rows) < len(rows):
        return False
    if separator == " ":  # text has spaces too, so they part only numbers
        return all(stands_for_number(cell) or is_missing(cell) for cell in rows[-1])
    return True


def _count_numbers(rows: list[list[str]]) -> int:
    return sum(map(stands_for_number, itertools.chain.from_iterable(rows)))
