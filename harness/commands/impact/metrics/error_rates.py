"""An error rate is the fewest edits that turn a reference into a decoded sequence, over the reference's length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .....implementations.programs.decoded import Decoded, first_difference


def edits(reference: Sequence[Any], found: Sequence[Any]) -> int:
    """Count the fewest insertions, deletions and substitutions. This is Levenshtein's distance."""
    start = first_difference(reference, found)
    shorter, longer = sorted((reference[start:], found[start:]), key=len)
    if not shorter:
        return len(longer)
    numbers: dict[Any, int] = {}
    columns = np.array([numbers.setdefault(token, len(numbers)) for token in longer])
    places = np.arange(len(longer) + 1)
    distances = places.copy()  # from what has been read of the shorter, to each beginning of the longer
    for token in shorter:
        substituted = distances[:-1] + (columns != numbers.get(token, -1))
        distances += 1
        distances[1:] = np.minimum(distances[1:], substituted)
        distances = np.minimum.accumulate(distances - places) + places  # insertions
    return int(distances[-1])


def units(sequence: Decoded, metric: str) -> Sequence[Any]:
    """Split a sequence into what the metric counts. For accuracy, that is the whole of it."""
    if metric == "accuracy":
        return [" ".join(sequence.split()) if isinstance(sequence, str) else tuple(sequence)]
    if not isinstance(sequence, str):
        return sequence
    return sequence.strip() if metric == "cer" else sequence.split()
