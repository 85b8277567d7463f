"""A table in Parquet. It is read as a table in text is, unless a column holds lists: then each column is an array.

Where the lists differ in length, each row is an example of its own, as each file of a folder is.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet, types

from ....cases.dtypes import Array
from ....cases.errors import UsageError
from ..parts import Part, some
from ..stored import Arrays, Index, Stored, stacked
from .columns import as_features, feature_columns

_VALUES_AT_ONCE = 500_000
_RAGGED_ROWS_AT_ONCE = 256
_MOST_RAGGED_ROWS = 200_000
_RAGGED = (
    "holds lists of different lengths. Only the outermost may differ, in a single file of up to "
    f"{_MOST_RAGGED_ROWS:,} rows. Pad them and add a column called lengths, or give such a file."
)


class _Ragged(Exception):
    """The lists of a column differ in length."""


def open_parquet(path: Path) -> Part:
    with parquet.ParquetFile(path) as file:
        if not file.metadata.num_rows:
            raise UsageError(f"{path} has no rows. Save it again.")
        features = _features(file.schema_arrow)
        arrays: Arrays = {}
        if features:
            arrays["x"] = as_features(_matrix(file, features), features)
        unread = []
        ragged: dict[str, list[Stored]] = {}
        for place, column in enumerate(file.schema_arrow):
            if column.name in features:
                continue
            name = f"column {place + 1}" if column.name in arrays else column.name
            if _holds_lists(column.type):
                try:
                    arrays[name] = _lists(file, column.name)
                except _Ragged:
                    arrays[name] = _refused((file.metadata.num_rows, 1), f"{name} in {path} {_RAGGED}")
                    with contextlib.suppress(_Ragged):
                        ragged[name] = _sequences(file, column.name, path)
            elif _is_number(column.type) or types.is_boolean(column.type):
                arrays[name] = Stored.of(_numbers(_whole_column(file, column.name)))
            elif _is_text(column.type):
                texts = _whole_column(file, column.name).cast(pa.string()).fill_null("")
                arrays[name] = Stored.of(np.array(texts.to_pylist()))
            else:
                unread.append(column.name)
    notes = []
    if unread:
        notes.append(f"Not read in {path}, as they hold neither numbers nor text: {some(unread)}.")
    return Part(str(path), arrays, tuple(notes), _rows(path, arrays, ragged))


def _rows(path: Path, arrays: Arrays, ragged: dict[str, list[Stored]]) -> tuple[Part, ...]:
    rows = []
    for place, sequences in enumerate(zip(*ragged.values())):
        row = {name: column.row(place) for name, column in arrays.items()}
        rows.append(Part(f"{path}, row {place + 1}", row | dict(zip(ragged, sequences))))
    return tuple(rows)


def _features(schema: Any) -> list[str]:
    if any(map(_holds_lists, schema.types)):
        return []
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    numeric = [place for place, column in enumerate(schema) if _is_number(column.type) and column.name not in index]
    return [schema.names[place] for place in feature_columns(schema.names, numeric)]


def _is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def _is_text(kind: Any) -> bool:
    """Categories and times count as text, as they do in a CSV file."""
    return "string" in str(kind).partition("<")[0] or types.is_dictionary(kind) or types.is_temporal(kind)


def _is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _holds_lists(kind: Any) -> bool:
    """Tell whether the column holds lists of numbers, at any depth."""
    if not _is_list(kind):
        return False
    inner = kind.value_type
    return _is_number(inner) or types.is_boolean(inner) or _holds_lists(inner)


def _whole_column(file: Any, name: str) -> Any:
    return file.read([name]).column(name).combine_chunks()


def _numbers(values: Any) -> Array:
    """A missing value becomes NaN, so a column that has one is never of whole numbers."""
    if types.is_decimal(values.type) or (values.null_count and not types.is_floating(values.type)):
        values = values.cast(pa.float64(), safe=False)
    return np.asarray(values.to_numpy(zero_copy_only=False))


def _batches(file: Any, names: list[str], values_in_a_row: int) -> Iterator[Any]:
    yield from file.iter_batches(1 + _VALUES_AT_ONCE // max(values_in_a_row, 1), columns=names)


def _matrix(file: Any, names: list[str]) -> Stored:
    def blocks() -> Iterator[Array]:
        for batch in _batches(file, names, len(names)):
            yield np.stack([_numbers(batch.column(name)) for name in names], axis=1)

    # The type is known only at the end, since a value may be missing in any block.
    dtype = np.result_type(*{block.dtype for block in blocks()})
    return stacked(block.astype(dtype, copy=False) for block in blocks())


def _lists(file: Any, name: str) -> Stored:
    """Read the column as [rows, steps] or [rows, steps, features]."""

    def blocks(row_shape: tuple[int, ...]) -> Iterator[Array]:
        for batch in _batches(file, [name], math.prod(row_shape)):
            block = _rectangular(batch.column(name))
            if block.shape[1:] != row_shape:
                raise _Ragged
            yield block

    row_shape = _rectangular(next(file.iter_batches(1, columns=[name])).column(name)).shape[1:]
    dtype = np.result_type(*{block.dtype for block in blocks(row_shape)})
    return stacked(block.astype(dtype, copy=False) for block in blocks(row_shape))


def _sequences(file: Any, name: str, path: Path) -> list[Stored]:
    """Read each row of the column as [steps] or [steps, features]."""
    if file.metadata.num_rows > _MOST_RAGGED_ROWS:
        raise _Ragged
    lengths = []
    for batch in file.iter_batches(_RAGGED_ROWS_AT_ONCE, columns=[name]):
        lengths += batch.column(name).value_lengths().fill_null(0).to_pylist()

    def blocks() -> Iterator[Array]:
        for batch in file.iter_batches(_RAGGED_ROWS_AT_ONCE, columns=[name]):
            if len(values := batch.column(name).flatten()):
                yield _rectangular(values)

    forms = {(block.shape[1:], block.dtype) for block in blocks()}
    if len({shape for shape, _ in forms}) != 1:
        raise _Ragged
    dtype = np.result_type(*(dtype for _, dtype in forms))
    steps = stacked(block.astype(dtype, copy=False) for block in blocks())

    def take(start: int, stop: int, index: Index) -> Array:
        return steps.read(slice(start, stop))[index]

    sequences, start = [], 0
    for row, length in enumerate(lengths, 1):
        shape = length, *steps.shape[1:]
        if length:
            sequences.append(Stored(shape, dtype, functools.partial(take, start, start + length), one_sequence=True))
        else:
            empty = f"{name} in {path} has no steps in row {row:,}. Remove that row."
            sequences.append(_refused((1, *shape[1:]), empty))
        start += length
    return sequences


def _refused(shape: tuple[int, ...], message: str) -> Stored:
    """An array that is refused only when it is read, so that a column which nothing uses refuses nothing."""

    def refuse(index: Index) -> Array:
        raise UsageError(message)

    return Stored(shape, np.dtype(np.float64), refuse)


def _rectangular(values: Any) -> Array:
    shape = [len(values)]
    while _is_list(values.type):
        lengths = set(values.value_lengths().unique().to_pylist())
        if len(lengths) != 1 or None in lengths:
            raise _Ragged
        shape.append(lengths.pop())
        values = values.flatten()
    return _numbers(values).reshape(shape)
