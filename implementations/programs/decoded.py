"""What a decoder has returned, as a text or a list of tokens for each example."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ...cases.problem import Outputs
from .calling import Calling, Reading
from .trees import Returned, decoded_in

Decoded: TypeAlias = str | list[Any]


def with_decoded(outputs: Outputs, calls: Sequence[dict[str, Any]], calling: Calling, batch: int) -> Outputs:
    """Attach the texts and lists of a problem's calls to its outputs. Those of several calls are joined."""
    joined: dict[str, list[Any]] = {}
    last_only = {reading.label for reading in calling.readings if reading.last_only}
    for call in filter(None, calls):
        for label, rows in _by_example(call, calling, batch).items():
            if label in joined and label not in last_only:
                rows = [before + row for before, row in zip(joined[label], rows)]
            joined[label] = rows
    if not joined:
        return outputs
    return Returned(outputs, joined)


def _by_example(call: dict[str, Any], calling: Calling, batch: int) -> dict[str, list[Decoded]]:
    readings = {reading.name: reading for reading in calling.readings}
    found: dict[str, list[Decoded]] = {}
    for name, value in call.items():
        if name in readings:
            if _has_an_item_for_each_example(value, readings[name], calling, batch):
                found[readings[name].label] = value
            elif batch == 1:
                found[readings[name].label] = [value]
        elif (first := readings.get(f"{name}.0")) and first.axes.batch is None and len(value) == batch:
            # Each row of ids is an output of its own.
            found[first.label.removesuffix(".0")] = value
    return found


def _has_an_item_for_each_example(value: Decoded, reading: Reading, calling: Calling, batch: int) -> bool:
    """Otherwise the items are the tokens of a single example."""
    if isinstance(value, str) or len(value) != batch:
        return False
    is_given_a_list = any(feed.spelling and feed.spelling.in_a_list for feed in calling.feeds)
    return is_given_a_list or reading.axes.batch is not None or isinstance(value[0], list)


def sequences_in(outputs: Outputs, batch: int) -> dict[str, list[Decoded]]:
    """Return each output of text or of whole numbers, with a sequence for each example. Arrays are [T, B, …]."""
    found: dict[str, list[Decoded]] = dict(decoded_in(outputs))
    lists = tuple(f"{label}." for label in found)
    for label, array in outputs.items():
        is_part_of_a_list = label in found or label.startswith(lists)
        if array.dtype.kind in "iu" and array.shape[1] == batch and not is_part_of_a_list:
            found[label] = [np.ravel(array[:, row]).tolist() for row in range(batch)]
    return found


def first_difference(a: Sequence[Any], b: Sequence[Any]) -> int:
    """Return the place of the first token that differs, which may be the end of the shorter sequence."""
    for place, (left, right) in enumerate(zip(a, b)):
        if left != right:
            return place
    return min(len(a), len(b))
