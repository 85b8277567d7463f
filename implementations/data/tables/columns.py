"""What the titles of a table's columns mean. The features make up one array, and every other column is its own."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ....cases.dtypes import Array
from ..names import meaning_of
from ..stored import Index, Stored

_ID = re.compile(r"id|index|idx|unnamed: 0|__index_level_\d+__|file_?(name)?|time(stamp)?|date(time)?", re.IGNORECASE)
_TEXT = re.compile(r"(word|text|sentence|transcript(ion)?|utterance|prompt|phrase|question)s?", re.IGNORECASE)
_MOST_TITLES_SHOWN = 8


def is_id(title: str) -> bool:
    """Tell whether the column names its rows. pandas leaves the title of its index empty."""
    return not title or bool(_ID.fullmatch(title))


def is_text(title: str) -> bool:
    return bool(_TEXT.fullmatch(title.strip()))


def feature_columns(titles: Sequence[str], numeric: Sequence[int]) -> list[int]:
    """Choose, among the columns of numbers, those that are neither labels, lengths nor ids."""
    if not titles:
        return list(numeric)
    has_x = any(titles[column].lower() == "x" for column in numeric)
    features = []
    for column in numeric:
        title = titles[column]
        is_coordinate = has_x and title.lower() == "y"
        stands_apart = meaning_of(title) in ("labels", "lengths") or is_id(title)
        if is_coordinate or not stands_apart:
            features.append(column)
    return features


def as_features(numbers: Stored, titles: Sequence[str]) -> Stored:
    """Describe an array of shape [rows, columns] by its titles. A single column has the shape [rows]."""
    numbers = replace(numbers, remark=_remark(titles), titles=tuple(titles))
    if numbers.shape[1] > 1:
        return numbers

    def take(index: Index) -> Array:
        return numbers.take(index)[:, 0]

    return replace(numbers, shape=numbers.shape[:1], take=take)


def _remark(titles: Sequence[str]) -> str:
    if not titles:
        return "a table of numbers"
    shown = list(titles)
    if len(shown) > _MOST_TITLES_SHOWN:
        shown[4:-2] = ["…"]
    return f"the columns {', '.join(shown)}"
