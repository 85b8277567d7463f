import io

import numpy as np
import pytest

from rnnparity.cases.errors import UsageError
from rnnparity.harness.commands.impact.cells.data import Dataset, split, synthetic
from rnnparity.harness.commands.impact.cells.user_data import read_dataset

X = np.random.RandomState(0).randn(40, 5, 3)
LENGTHS, LABELS = np.arange(40) % 5 + 1, np.arange(40) % 2


def saved(folder, **changes):
    arrays = {"x": X, "lengths": LENGTHS, "labels": LABELS} | changes
    np.savez(folder / "data.npz", **{name: array for name, array in arrays.items() if array is not None})
    return folder / "data.npz"


def changed(array, at, value):
    array = array.astype(type(value))
    array[at] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": None, "z": LABELS}, "no array named labels; it has x, lengths, z"),
        ({"x": X[:, :, 0]}, "x has shape (40, 5)"),
        ({"x": X[:, :0]}, "x has shape (40, 0, 3)"),
        ({"x": X.swapaxes(0, 1)}, "looks time-major"),
        ({"lengths": LENGTHS[1:]}, "lengths has shape (39,), but x (40, 5, 3) holds 40"),
        ({"lengths": LENGTHS[:, None] > np.arange(5)}, "If it is a mask"),
        ({"x": X * (LENGTHS[:, None] > np.arange(5))[:, ::-1, None]}, "looks padded on the left"),
        ({"labels": np.eye(2)[LABELS]}, "one-hot"),
        ({"lengths": changed(LENGTHS, 7, 6)}, "lengths[7] is 6. x has only 5 steps"),
        ({"lengths": changed(LENGTHS, 7, 0)}, "lengths[7] is 0"),
        ({"lengths": changed(LENGTHS, 7, 2.5)}, "lengths[7] is 2.5"),
        ({"x": changed(X, (3, 0, 2), np.nan)}, "x[3, 0, 2] is nan"),
        ({"x": changed(X, (3, 0, 2), 1e200)}, "x[3, 0, 2] is 1e+200"),
        ({"labels": changed(LABELS, 4, np.nan)}, "labels[4] is nan"),
        ({"labels": LABELS * 0}, "labels has one class only"),
        ({"labels": LENGTHS}, "labels has 5 values (1, 2, 3, 4, …)"),
        ({"labels": np.arange(40) < 3}, "labels has only 3 of class True"),
        ({"labels": np.array(["a", "b", "c", "a"] * 10)}, "labels has 3 values (a, b, c)"),
        ({"x": X + 0j}, "holds complex128 values"),
        ({"x": np.array([x[:n] for x, n in zip(X, LENGTHS)], object)}, "data.npz holds pickled Python objects"),
    ],
)
def test_bad_arrays_are_named_with_their_fault(tmp_path, changes, message):
    with pytest.raises(UsageError) as refusal:
        read_dataset(saved(tmp_path, **changes))
    assert message in str(refusal.value)
    assert "data.npz" in str(refusal.value)


def test_files_that_are_no_whole_archive_are_refused(tmp_path):
    path, single = saved(tmp_path), io.BytesIO()
    whole = path.read_bytes()
    np.save(single, X)
    for content, message in [
        (b"", "is empty"),
        (single.getvalue(), "no array named labels"),
        (whole[:500], "cut short"),
        (whole[:500] + b"damage" + whole[506:], "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UsageError, match=message):
            read_dataset(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"labels": LABELS == 1, "lengths": LENGTHS.astype(np.uint8)},
        {"labels": 2.0 * LABELS[:, None] - 1, "lengths": LENGTHS.astype(float)},
        {"x": np.asfortranarray(np.pad(X, ((0, 0), (0, 9), (0, 0)))).astype(">f8"), "ids": np.array([{}])},
    ],
)
def test_other_spellings_of_the_same_data_read_the_same(tmp_path, changes):
    data = read_dataset(saved(tmp_path, **changes))
    assert np.array_equal(data.x, X)
    assert data.lengths.tolist() == LENGTHS.tolist()
    assert data.labels.tolist() == (LABELS == 1).tolist()


def test_zeros_on_both_sides_of_a_sequence_are_not_taken_for_padding_on_the_left(tmp_path):
    x = np.zeros_like(X)
    x[4::5] = X[4::5]
    assert np.array_equal(read_dataset(saved(tmp_path, x=x)).x, x)


def test_the_split_shares_no_sequence_and_keeps_a_rare_class_on_both_sides():
    x = np.random.RandomState(0).randn(500, 5, 2) * (1000, 0) + (50, 0.1)
    parts = split(Dataset(x, np.arange(500) % 5 + 1, np.arange(500) < 10), np.random.RandomState(0))
    assert [(len(part), part.labels.sum()) for part in parts] == [(400, 8), (100, 2)]
    assert len({first for part in parts for first in part.x[:, 0, 0]}) == 500
    assert parts[0].x[parts[0].real].std(axis=0) == pytest.approx([1, 0])
    assert not any(part.x[~part.real].any() for part in parts)


def test_the_generated_data_is_ragged_and_padded_with_zeros():
    data = synthetic(np.random.RandomState(0))
    assert len(data) == 15_337
    assert set(data.lengths) == set(range(2, 21))
    assert np.array_equal(data.x.any(axis=2), data.real)
