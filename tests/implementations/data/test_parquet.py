"""A table in Parquet is read as the same table in text would be. Its columns may also hold whole sequences."""

import decimal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rnnparity.cases.errors import Unavailable, UsageError
from rnnparity.harness import impact
from rnnparity.implementations.data.reading import open_data
from rnnparity.implementations.data.tables import parquet

X = np.random.RandomState(0).randn(7, 5, 3).astype(np.float32)
LABELS = np.array([0, 1, 2, 2, 1, 0, 1])


@pytest.fixture(autouse=True, params=[4, 1000])
def in_blocks_of_any_size(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet, "_VALUES_AT_ONCE", request.param)


def read(given):
    return {name: stored.read() for name, stored in open_data(given).arrays.items()}


def written(**columns):
    pq.write_table(pa.table(columns), "d.parquet", row_group_size=3)
    return "d.parquet"


@pytest.mark.parametrize("labels", [LABELS, LABELS / 8, np.array(list("abcabca")), pd.Categorical(LABELS)])
def test_it_gives_what_the_same_table_gives_in_text(labels):
    frame = pd.DataFrame({"a": X[:, 0, 0].astype(float), "file": list("pqrstuv"), "b": LABELS * 1000, "label": labels})
    frame.loc[5, "a"] = np.nan
    frame.to_csv("d.csv", index=False)
    frame.to_parquet("d.parquet")
    np.testing.assert_equal(read("d.parquet"), read("d.csv"))
    assert open_data("d.parquet").arrays["x"].remark == "the columns a, b"


@pytest.mark.parametrize("name", [None, "hour"])
def test_the_index_of_pandas_is_no_feature(name):
    pd.DataFrame(X[0], pd.Index([9, 2, 4, 1, 7], name=name), list("abc")).to_parquet("d.parquet")
    x = read("d.parquet")["x"]
    np.testing.assert_equal(x, X[0])
    assert x.dtype == np.float32


def test_whole_numbers_stay_whole_unless_one_is_missing():
    assert read(written(a=[1, 2, 3, 4, 5], b=[5, 6, 7, 8, 9]))["x"].dtype == np.int64
    np.testing.assert_equal(read(written(a=[1, 2, 3, 4, 5, None]))["x"], [1, 2, 3, 4, 5, np.nan])
    np.testing.assert_equal(read(written(a=[decimal.Decimal("1.25"), None]))["x"], [1.25, np.nan])


@pytest.mark.parametrize("kind", [pa.list_(pa.list_(pa.float32())), pa.large_list(pa.list_(pa.float32(), 3))])
def test_a_column_of_lists_has_a_sequence_in_each_row(kind):
    path = written(x=pa.array(X.tolist(), kind), label=LABELS, weight=LABELS / 2)
    np.testing.assert_equal(read(path), {"x": X, "label": LABELS, "weight": LABELS / 2})
    np.testing.assert_equal(open_data(path).arrays["x"].read(slice(2, 6)), X[2:6])


@pytest.mark.parametrize("features", [slice(None), 0])
def test_lists_of_different_lengths_cost_what_a_file_for_each_does(features, monkeypatch):
    monkeypatch.setattr(parquet, "_RAGGED_ROWS_AT_ONCE", 3)
    sequences = [sequence[:steps, features] for sequence, steps in zip(X, [5, 2, 3, 5, 1, 4, 2])]
    path = written(x=[sequence.tolist() for sequence in sequences], label=LABELS)
    parts = open_data(path).parts
    np.testing.assert_equal([part.arrays["x"].read() for part in parts], sequences)
    Path("clips").mkdir()
    for place, sequence in enumerate(sequences):
        np.savez(f"clips/{place}.npz", x=sequence.astype(float), label=LABELS[place])

    def original(x):
        return np.tanh(np.atleast_3d(x).cumsum(1)[:, -1].sum(-1, keepdims=True) * [1, -1, 0.5] + [0, 0, 0.3])

    in_table, in_files = (impact(original, lambda x: original(x[:, :3]), data=data) for data in (path, "clips"))
    assert in_table.examples == 7 and in_table.runs == in_files.runs and in_table.shifts == in_files.shifts


@pytest.mark.parametrize(
    ("last", "said"),
    [(None, "has no steps in row 6"), ([], "has no steps in row 6"), ([[5]], "holds lists of different lengths")],
)
def test_a_row_that_is_no_sequence_like_the_others_is_refused_when_it_is_read(last, said):
    data = open_data(written(x=[[[1, 2]] * 2] * 5 + [last], label=LABELS[:6]))
    assert data.column("label").tolist() == LABELS[:6].tolist()
    with pytest.raises(UsageError, match=rf"x in d\.parquet {said}"):
        data.numbers("x", -1)


def test_a_column_that_is_no_array_is_named():
    data = open_data(written(a=[1.0, 2.0], audio=[{"bytes": b"1"}] * 2, words=[["a"], ["b"]], nothing=[None] * 2))
    assert list(data.arrays) == ["x"]
    assert data.notes == ("Not read in d.parquet, as they hold neither numbers nor text: audio, words, nothing.",)


def test_a_table_without_rows_or_with_damage_is_refused():
    with pytest.raises(UsageError, match="has no rows"):
        open_data(written(a=pa.array([], pa.float32())))
    Path("d.parquet").write_bytes(Path(written(a=LABELS)).read_bytes()[:-9])
    with pytest.raises(UsageError, match="is no parquet file, or is cut short"):
        open_data("d.parquet")


def test_a_missing_library_is_named(monkeypatch):
    written(a=LABELS)
    monkeypatch.delitem(sys.modules, parquet.__name__)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(Unavailable, match=r"needs pyarrow: pip install 'rnnparity\[data\]'"):
        open_data("d.parquet")
