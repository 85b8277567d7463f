"""`convert`: what it writes loads in the target framework without rnnparity, and what it cannot do it refuses."""

import importlib
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from trained import (
    GROUP,
    as_read,
    assert_same_outputs,
    keras_output,
    onnx_model,
    onnx_output,
    saved,
    torch_layer,
    torch_output,
)

from rnnparity.cases.errors import Unavailable, UsageError
from rnnparity.harness import check, compare
from rnnparity.harness.commands.convert import convert_model
from rnnparity.implementations.frameworks.numpy import writer as npz_writer
from rnnparity.implementations.layers.assumptions import Assumptions
from rnnparity.implementations.loading.reading import read_model

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]
DEEP = {"num_layers": 2, "bidirectional": True}


def converted(source, out, to=None, **options):
    convert_model(source, Path(out), to, **options)
    return out


def onnx_file(*arguments, **attributes):
    onnx.save(onnx_model(*arguments, **attributes), "source.onnx")
    return "source.onnx"


def run_keras(path, package="keras"):
    return keras_output(importlib.import_module(package).models.load_model(path))


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_through_onnx_and_back_to_torch(kind):
    import torch

    layer, blank = torch_layer(kind, **DEEP), torch_layer(kind, seed=1, **DEEP)
    assert_same_outputs(onnx_output(converted(saved("a.pt", layer), "b.onnx")), torch_output(layer))
    blank.load_state_dict(torch.load(converted("b.onnx", "c.PT")))
    np.testing.assert_array_equal(torch_output(blank), torch_output(layer))


@pytest.mark.parametrize(("kind", "out"), [("LSTM", "b.keras"), ("GRU", "b.h5")])
def test_to_keras(kind, out):
    layer = torch_layer(kind, bidirectional=True)
    assert_same_outputs(run_keras(converted(saved("a.pt", layer), out)), torch_output(layer))
    assert sorted(os.listdir()) == ["a.pt", out]


def test_conventions_travel_where_the_target_has_them():
    source = onnx_file("GRU", activations=["HardSigmoid", "Tanh"])
    expected = onnx_output(source)
    assert_same_outputs(run_keras(converted(source, "b.h5"), "tf_keras"), expected)
    assert_same_outputs(onnx_output(converted(converted("b.h5", "c.npz"), "d.onnx")), expected)


def test_the_cudnn_buffer_holds_all_matrices_and_then_all_biases():
    layer = torch_layer(proj_size=2, **DEEP)
    said = convert_model(saved("a.pt", layer), Path("b.bin"), None)
    tensors = sorted(layer.state_dict().items(), key=lambda item: item[0].startswith("bias"))
    np.testing.assert_array_equal(np.fromfile("b.bin", "<f4"), np.concatenate([t.ravel() for _, t in tensors]))
    told = Assumptions(said[1].partition("to read it: ")[2].split()[1::2])
    assert_same_outputs(as_read(read_model("b.bin", told).layers), torch_output(layer))


@pytest.mark.parametrize("out", ["b.pt", "b.onnx", "b.npz", "b.keras"])
def test_separate_layers_stay_separate(out):
    import torch

    source = saved("a.pt", torch.nn.ModuleDict({"one": torch_layer().half(), "two": torch_layer("GRU", inputs=2)}))
    result = compare(source, converted(source, out), cases=10, pin={"steps": 3})
    assert [(section.name, section.verdict) for section in result.sections] == [
        ("one", "equivalent"),
        ("two", "equivalent"),
    ]


@pytest.mark.parametrize(
    ("operator", "attributes", "out", "reason"),
    [
        (
            "GRU",
            {},
            "b.pt",
            "reset gate before the recurrent product, not after it, and torch cannot.*keras or onnx or npz",
        ),
        ("GRU", {}, "b.bin", "reset gate before the recurrent product, not after it, and cuDNN"),
        (
            "LSTM",
            {"activations": ["HardSigmoid", "Tanh", "Tanh"]},
            "b.pt",
            "uses a hard sigmoid with slope 0.2 for its gates",
        ),
        ("LSTM", {"activations": ["Sigmoid", "Relu", "Tanh"]}, "b.keras", "Keras has one for both"),
        ("LSTM", {"peepholes": 1.0}, "b.npz", "peepholes"),
        ("LSTM", {"direction": "reverse"}, "b.pt", "in reverse"),
        ("LSTM", {}, "b.txt", "gives no format"),
        ("LSTM", {}, "missing/b.pt", "no folder"),
    ],
)
def test_refusals_give_the_reason_and_leave_nothing(operator, attributes, out, reason):
    with pytest.raises(UsageError, match=reason):
        converted(onnx_file(operator, **attributes), out)
    assert os.listdir() == ["source.onnx"]


def test_nothing_is_overwritten_unasked():
    source = onnx_file()
    Path("b.npz").write_text("mine")
    with pytest.raises(UsageError, match="--force"):
        converted(source, "b.npz")
    assert Path("b.npz").read_text() == "mine"
    assert read_model(converted(source, "b.npz", force=True)).layers
    with pytest.raises(UsageError, match="the model itself"):
        converted(source, source, force=True)


def test_a_writer_with_a_planted_fault_is_caught_and_the_old_file_stays(monkeypatch):
    right = npz_writer.state_dict
    monkeypatch.setattr(npz_writer, "state_dict", lambda stacks: {k: 1.001 * a for k, a in right(stacks).items()})
    Path("b.npz").write_text("mine")
    with pytest.raises(Unavailable, match="failed verification"):
        converted(onnx_file(), "b.npz", force=True)
    assert (sorted(os.listdir()), Path("b.npz").read_text()) == (["b.npz", "source.onnx"], "mine")


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_an_onnx_file_with_state_and_lengths_streams_and_pads(kind):
    import onnxruntime
    import torch

    layer, x = torch_layer(kind, num_layers=2), np.random.RandomState(0).randn(6, 2, 3).astype(np.float32)
    session = onnxruntime.InferenceSession(converted(saved("a.pt", layer), "b.onnx", inputs=["state", "lengths"]))
    state = {name: np.zeros((2, 2, 5), np.float32) for name in ("h0", "c0")[: 1 + (kind == "LSTM")]}
    for chunk, lengths in ((x[:2], [2, 2]), (x[2:], [4, 1])):
        _, *final = session.run(None, state | {"x": chunk, "lengths": np.array(lengths, np.int32)})
        state = dict(zip(state, final))
    y = layer(torch.tensor(x))[0].detach().numpy()
    np.testing.assert_allclose(state["h0"][-1], [y[5, 0], y[2, 1]], atol=1e-6)
    assert check("b.onnx", cases=10).properties[4].holds
    with pytest.raises(UsageError, match="--with-state is for ONNX"):
        converted("a.pt", "b.npz", inputs=["state"])
