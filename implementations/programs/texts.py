"""Text as an input. Cases hold it as a sequence of ids, and it is spelled out again just before each call."""

import functools
import json
from dataclasses import dataclass

from ...cases.dtypes import Array

# As the dtype of an input that says what it takes.
TEXT, TEXTS = "str", "list[str]"
_NAMES_OF_LISTS = ("texts", "words", "sentences", "lines", "strings", "documents", "prompts", "queries", "batch")


@dataclass(frozen=True)
class Spelling:
    """What the ids of one input stand for. They count from 1, since 0 is the padding."""

    vocabulary: str  # a list in JSON, which is sent to a worker much faster than its many strings would be
    separator: str  # a space between words, and nothing between characters
    in_a_list: bool = False  # the model takes a batch of texts

    @property
    def size(self) -> int:
        return len(_pieces_in(self.vocabulary))

    def text(self, ids: Array) -> str:
        pieces = _pieces_in(self.vocabulary)
        return self.separator.join(pieces[number - 1] for number in ids.ravel().tolist() if number)

    def argument(self, ids: Array) -> str | list[str]:
        if self.in_a_list:
            return [self.text(ids)]
        return self.text(ids)


@functools.lru_cache(maxsize=8)
def _pieces_in(vocabulary: str) -> list[str]:
    return list(json.loads(vocabulary))


def takes_a_list(name: str, dtype: str) -> bool:
    """Tell whether a parameter's annotation, or else its name, asks for several texts."""
    if dtype in (TEXT, TEXTS):
        return dtype == TEXTS
    return name.lower() in _NAMES_OF_LISTS


def dtype_of_annotation(annotation: object) -> str:
    """Return `TEXT` for `str`, `TEXTS` for a container of `str`, and nothing for any other annotation."""
    if annotation in (str, "str"):
        return TEXT
    if str(annotation).endswith("[str]") and "Optional" not in str(annotation):
        return TEXTS
    return ""
