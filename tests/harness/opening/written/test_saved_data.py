"""Data as people save it gives what the clean arrays give."""

import numpy as np
import pytest

from rnnparity.harness import UsageError
from rnnparity.harness.commands.compare.layers.inputs import read_inputs
from rnnparity.harness.commands.impact.cells.user_data import read_dataset

STREAM = np.random.RandomState(0)
LENGTHS, LABELS = np.arange(30) % 5 + 1, np.arange(30) % 2
REAL = (np.arange(5) < LENGTHS[:, None])[..., None]
X = STREAM.randn(30, 5, 2) * REAL
LEFT = np.stack([np.roll(one, 5 - length, axis=0) for one, length in zip(X, LENGTHS)])
FORMS = {
    "capitals": ({"X": X, "seq_len": LENGTHS, "y": LABELS}, None),
    "text": ({"x": X, "lengths": LENGTHS, "labels": np.array(["ham", "spam"])[LABELS]}, None),
    "columns": ({"x": X, "lengths": LENGTHS[:, None], "y": LABELS[:, None]}, None),
    "NaN after the lengths": ({"x": np.where(REAL, X, np.nan), "lengths": LENGTHS, "y": LABELS}, None),
    "NaN for lengths": ({"x": np.where(REAL, X, np.nan), "y": LABELS}, None),
    "NaN on the left": ({"x": np.where(REAL[:, ::-1], LEFT, np.nan), "y": LABELS}, None),
    "on the left": ({"x": LEFT, "lengths": LENGTHS, "y": LABELS}, "left"),
}


@pytest.mark.parametrize(("arrays", "padding"), FORMS.values(), ids=FORMS)
def test_for_training_and_as_inputs(arrays, padding, tmp_path):
    np.savez(path := tmp_path / "d.npz", **arrays)
    data, inputs = read_dataset(path, padding), read_inputs(path, True, padding)[0]
    np.testing.assert_equal([data.x, data.lengths, data.labels], [X, LENGTHS, LABELS])
    np.testing.assert_equal([inputs.x.swapaxes(0, 1), inputs.lengths], [X, LENGTHS])


def test_without_lengths_every_step_is_real(tmp_path):
    np.savez(tmp_path / "d.npz", X, LABELS)
    np.save(tmp_path / "x.npy", X)
    assert set(read_dataset(tmp_path / "d.npz").lengths) == {5}
    np.testing.assert_equal(read_inputs(tmp_path / "x.npy", False, None)[0].x, X)


@pytest.mark.parametrize("read", [read_dataset, lambda path: read_inputs(path, True, None)])
@pytest.mark.parametrize(("x", "words"), [(LEFT, "--padding left"), (np.where(X > 1, np.nan, X), "NaN")])
def test_what_cannot_be_told_is_asked(read, x, words, tmp_path):
    np.savez(path := tmp_path / "d.npz", x=x, lengths=LENGTHS, labels=LABELS)
    with pytest.raises(UsageError, match=words):
        read(path)
