"""The parts of the data as one padded array, for recurrent layers and cells."""

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from .parts import Data

MAX_VALUES = 2**28


def sequences(data: Data, names: dict[str, str], batch_major: bool, padding: str | None) -> tuple[Array, Array | None]:
    """x, and the lengths if there are any. One file's x is as it was saved; several are padded to the longest."""
    lengths = None
    if len(data.parts) == 1:
        x = data.numbers(names["x"])
        if x.ndim == 1:
            x = x[:, None]
    else:
        x, lengths = _padded(data, names["x"], batch_major, padding)
        if not batch_major:
            x = x.swapaxes(0, 1)
        if lengths.min() == lengths.max():
            lengths = None
    if "lengths" in names:
        data.numbers(names["lengths"])
        lengths = data.column(names["lengths"])
    return x, lengths


def _padded(data: Data, name: str, batch_major: bool, padding: str | None) -> tuple[Array, Array]:
    """[sequences, steps, features] and the lengths, from parts that are each [T], [T, I] or a batch."""
    batches: list[Array] = []
    for place, part in enumerate(data.parts):
        array = data.numbers(name, place)
        if array.ndim not in (1, 2, 3) or not array.size:
            raise UsageError(f"{name} in {part.name} has shape {array.shape}. Save a sequence as [steps, features].")
        if array.ndim < 3:
            array = array.reshape(1, len(array), -1)
        elif not batch_major:
            array = array.swapaxes(0, 1)
        if batches and array.shape[2] != batches[0].shape[2]:
            first = data.parts[0]
            raise UsageError(
                f"{name} has shape {part.arrays[name].shape} in {part.name}, and {first.arrays[name].shape} in "
                f"{first.name}. Save each sequence as [steps, features], with the same features."
            )
        batches.append(array)
    every = [sequence for batch in batches for sequence in batch]
    lengths = np.array([len(sequence) for sequence in every])
    shape = len(every), int(lengths.max()), every[0].shape[1]
    if np.prod(shape) > MAX_VALUES:
        raise UsageError(f"Padded, {data.name} has shape {shape}; the limit is {MAX_VALUES:,} values. Give less of it.")
    x = np.zeros(shape)
    for row, sequence in zip(x, every):
        start = len(row) - len(sequence) if padding == "left" else 0
        row[start : start + len(sequence)] = sequence
    return x, lengths
