"""Holds a model to its golden file. `pytest --rnnparity-record` writes that file."""

from rnnparity import assert_equivalent


def test_the_model_is_unchanged():
    assert_equivalent("unchanged.npz", "original.onnx", cases=10)
