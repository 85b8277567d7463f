"""The diagnosis on real frameworks' own conventions."""

import pytest

from rnnparity.harness import compare


@pytest.mark.parametrize(
    ("a", "b", "cell", "expected"),
    [
        (
            "tf1-cell:forget_bias=1",
            "cudnn-model:feed=batch-major",
            "lstm",
            {("forget-bias", 1, "tf1-cell:forget_bias=1"), ("axes-swapped", "swapped", "cudnn-model:feed=batch-major")},
        ),
        ("tf1-cell", "torch", "gru", {("gru-reset-placement", None, "tf1-cell")}),
    ],
    ids=["the swap to cuDNN", "a TF1 GRU against torch's"],
)
def test_each_side_gets_its_own_causes(a, b, cell, expected):
    assert {(c.id, c.value, c.side) for c in compare(a, b, cell=cell, cases=10).causes} == expected


@pytest.mark.parametrize(("keras", "slope"), [("tf-keras", 0.2), ("keras-torch", 1 / 6)])
def test_each_keras_has_its_own_hard_sigmoid(keras, slope):
    result = compare(f"{keras}:recurrent_activation=hard_sigmoid", cell="lstm", cases=10)
    assert [(cause.id, cause.value) for cause in result.causes] == [("gate-activation", slope)]
