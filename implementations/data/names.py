"""What the usual names of arrays mean."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from ...cases.dtypes import Array

_SPLIT = r"(test|val|valid|validation|dev|eval|train|true|held_?out|holdout|batch|all)"


def _named(words: str) -> re.Pattern[str]:
    """Also with the name of a split, as in y_test and test/labels."""
    return re.compile(rf"({_SPLIT}[ ._-]?)?({words})([ ._-]?{_SPLIT})?", re.IGNORECASE)


LABELS = _named("ys?|labels?|targets?|label_ids?|class|ground_?truth")
USUAL_NAMES = {
    "x": _named("xs?|inputs?|data|features|sequences"),
    "lengths": _named("(seq(uence)?_?|x_|input_)?len(gth)?s?"),
    "mask": _named("((attention|label|loss|target|valid|seq|step|x|y)_)?masks?"),
    "labels": LABELS,
    "h0": _named("h_?0"),
    "c0": _named("c_?0"),
}


def meaning_of(name: str) -> str:
    """x, lengths, mask, labels, h0, c0, or nothing."""
    for meaning, pattern in USUAL_NAMES.items():
        if pattern.fullmatch(name):
            return meaning
    return ""


def called(meaning: str, names: Collection[str]) -> list[str]:
    """The array that has this very name, or else all that have a usual other."""
    if meaning in names:
        return [meaning]
    return [name for name in names if meaning_of(name) == meaning]


def by_meaning(names: Collection[str]) -> dict[str, str]:
    """For each meaning, the array that has it, if only one does. Without names, x is first and labels second."""
    found = {}
    for meaning, place in (("x", "#0"), ("labels", "#1")):
        if place in names:
            found[meaning] = place
    for meaning in USUAL_NAMES:
        if len(fitting := called(meaning, names)) == 1:
            found[meaning] = fitting[0]
    return found


def numbered(labels: Array) -> tuple[Array, list[str]]:
    """Labels that are text as numbers, and the text of each: they count from 0 in sorted order."""
    if labels.dtype.kind not in "US":
        return labels, []
    with suppress(ValueError):
        return labels.astype(float), []
    texts, numbers = np.unique(labels.astype(str), return_inverse=True)
    return numbers.reshape(labels.shape), texts.tolist()
