"""How numbers are spelled in the cells of a table."""

import math
import re

import numpy as np

from ....cases.dtypes import Array

_MISSING = frozenset(("", "na", "n/a", "#n/a", "null", "none"))
_PLAIN = r"(\d+[.,]?\d*|[.,]\d+)(e[-+−]?\d+)?|nan|inf|infinity"
_GROUPED = r"[1-9]\d{0,2}([.,'’ \xa0\u202f]\d{3})+([.,]\d+)?"
_NUMBER = re.compile(rf"\s*[-+−]?({_PLAIN})\s*", re.IGNORECASE)
_THOUSANDS = re.compile(rf"\s*[-+−]?{_GROUPED}\s*")
_SPREADSHEET_ERROR = re.compile(r"\s*#[A-Z/0]+[!?]\s*")


class NotANumber(Exception):
    def __init__(self, place: int) -> None:
        self.place = place  # among the cells that were given


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    """Tell whether the cell is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def has_mark(text: str) -> bool:
    return "." in text or "," in text


def is_fraction(cell: str) -> bool:
    return has_mark(cell) and is_number(cell)


def may_have_thousands(cell: str) -> bool:
    """Tell whether a mark in the cell may part the thousands, as in 1,005 or 1.234,5."""
    return bool(_THOUSANDS.fullmatch(cell))


def stands_for_number(cell: str) -> bool:
    """Tell whether the cell is meant as a number, even if it cannot be read as one, like #DIV/0!."""
    return is_number(cell) or may_have_thousands(cell) or bool(_SPREADSHEET_ERROR.fullmatch(cell))


def as_numbers(cells: list[str], decimal: str) -> Array:
    """Convert the cells to float64. A missing value becomes NaN."""
    if decimal == ",":
        # A point becomes a character that no number has, so that it is refused.
        cells = [cell.replace(".", "?").replace(",", ".") for cell in cells]
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return np.array([_as_number(cell, place) for place, cell in enumerate(cells)])


def _as_number(cell: str, place: int) -> float:
    try:
        return float(cell.replace("−", "-"))
    except ValueError:
        if is_missing(cell):
            return math.nan
        raise NotANumber(place) from None
