"""Results on published trained models."""

import shutil

import numpy as np
import onnx
import pytest
from published import fetched
from trained import GROUP, cause_ids

from rnnparity.cases.forms import reorder
from rnnparity.harness import UsageError, assert_consistent, check, compare
from rnnparity.harness.commands.convert import convert_model
from rnnparity.harness.commands.inspect import inspect_model

pytestmark = [GROUP, pytest.mark.fetched, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("model_1_weights.pt", [("lstm", 150, 150, 1)] * 2),
        ("pretrained.pt", [("lstm", inputs, 256, 1) for inputs in (40, 256, 256)]),
        ("nn-img-sensitive-lstm.h5", [("lstm", 4, 384, 2)]),
        ("orth-phon-enc256-dec256-training.h5", [("gru", 31, 256, 2), ("gru", 32, 256, 1)]),
        ("silero_vad_16k_sequence.onnx", [("lstm", 128, 128, 1)]),
        ("silero_vad.onnx", [("lstm", 128, 128, 1)] * 2),
        ("silero_vad_16k.safetensors", [("lstm", 128, 128, 1)]),
        ("model.h5", [("lstm", inputs, 128, 1) for inputs in (257, 128, 256, 128)]),
        ("model_1.onnx", [("lstm", inputs, 128, 1) for inputs in (257, 128)]),
    ],
)
def test_layers(name, layers):
    record = inspect_model(fetched(name))
    assert [(one.cell, one.input_size, one.hidden_size, one.directions) for one in record.layers] == layers
    assert not record.not_read


@pytest.mark.parametrize(("name", "message"), [("model-1.pt", "needs code"), ("silero_vad.jit", "TorchScript")])
def test_refusals(name, message):
    with pytest.raises(UsageError, match=message):
        inspect_model(fetched(name))


def test_dtln_is_its_export_in_the_layers_that_they_share():
    result = compare(fetched("model.h5"), fetched("model_1.onnx"))
    assert [(one.name, one.verdict) for one in result.sections] == [
        ("lstm vs lstm_4", "equivalent"),
        ("lstm_1 vs lstm_5", "equivalent"),
    ]
    assert result.equivalent
    assert any("Unpaired" in note and "lstm_2" in note and "lstm_3" in note for note in result.notes)


@pytest.fixture
def swapped(tmp_path):
    model = onnx.load(fetched("model_1.onnx"))
    for tensor in model.graph.initializer:
        if tensor.name in ("lstm_5_W", "lstm_5_R", "lstm_5_B"):
            stored = onnx.numpy_helper.to_array(tensor)[0]
            parts = np.split(stored, 2 if stored.ndim == 1 else 1)
            swapped = np.concatenate([reorder(part, "iofg", "ifog") for part in parts])
            tensor.CopyFrom(onnx.numpy_helper.from_array(swapped[None], tensor.name))
    onnx.save(model, tmp_path / "swapped.onnx")
    return tmp_path / "swapped.onnx"


def test_dtln_streams_alike_in_onnx_and_tflite(swapped):
    result = compare(fetched("model_1.onnx"), fetched("model_1.tflite"))
    assert (result.headline, [link.role for link in result.binding][:2]) == ("equivalent", ["values", "state"])
    location = compare(swapped, fetched("model_1.tflite"), cases=10).location
    assert (location.where, location.layer) == ("inside", "lstm_5")


def test_dtln_in_int8_is_only_coarser_and_does_not_hide_a_fault(swapped):
    right, coarse, allow = fetched("model_1.onnx"), fetched("model_quant_1.tflite"), ["reduced-precision"]
    assert cause_ids(compare(right, coarse)) == allow
    assert compare(right, coarse, allow=allow).equivalent
    assert compare(swapped, coarse, allow=allow).verdict == "different"


def test_silero_streams_alike_in_torchscript_and_onnx():
    data = {"x": np.random.RandomState(0).normal(0, 0.1, (1, 576)), "sr": np.array(16000)}
    result = compare(f"{fetched('silero_vad.jit')}:_model", fetched("silero_vad.onnx"), data=data, trust=True)
    assert result.headline == "equivalent"
    assert ["output.1 → state", "stateN → state"] in [link.names for link in result.binding]


@pytest.mark.parametrize("name", ["model_1.onnx", "model_1.tflite", "model_quant_1.tflite"])
def test_dtln_is_consistent(name):
    assert check(fetched(name))


@pytest.mark.parametrize(
    ("name", "samples"), [("silero_vad.onnx", 576), ("silero_vad.jit", 512), ("silero_vad_16k_sequence.onnx", 0)]
)
def test_silero_is_consistent(name, samples):
    data = {"x": np.random.RandomState(0).normal(0, 0.1, (1, samples)), "sr": np.array(16000)}
    assert_consistent(fetched(name), data=data if samples else None, trust=True)


def test_dtln_with_two_gates_swapped_in_one_layer(swapped):
    result = compare(fetched("model.h5"), swapped, cases=30)
    assert [section.verdict for section in result.sections] == ["equivalent", "different"]
    assert [(cause.id, cause.sections) for cause in result.causes] == [("gate-order", ["lstm_1 vs lstm_5"])]


def test_silero():
    whole = fetched("silero_vad.onnx")
    assert set(cause_ids(compare(fetched("silero_vad_16k.safetensors"), whole, cases=30))) == {"different-weights"}
    result = compare(fetched("silero_vad_16k_sequence.onnx"), whole, cases=30, scope="layers")
    assert (result.verdict, "then_branch" in result.sections[0].name) == ("equivalent", True)


def test_resemblyzer_is_its_own_conversion(tmp_path):
    convert_model(fetched("pretrained.pt"), tmp_path / "m.onnx", None)
    assert compare(fetched("pretrained.pt"), tmp_path / "m.onnx").equivalent
    # Over so many steps, float32 drifts by 1e-4.
    np.savez(tmp_path / "long.npz", x=np.random.RandomState(0).normal(size=(1000, 1, 40)))
    assert compare(fetched("pretrained.pt"), tmp_path / "m.onnx", inputs=tmp_path / "long.npz").equivalent


@pytest.mark.parametrize("out", ["m.pt", "m.keras"])
def test_deepac_converts_to_what_keras_2_makes_of_it(tmp_path, out):
    import h5py
    import tf_keras

    source = fetched("nn-img-sensitive-lstm.h5")
    # Keras's loader wants every layer that has weights, so it gets a copy without the dense one.
    with h5py.File(shutil.copy(source, tmp_path / "lstm.h5"), "r+") as file:
        file.attrs["layer_names"] = [b"bidirectional_1"]
    layer = tf_keras.layers.Bidirectional(tf_keras.layers.LSTM(384))
    tf_keras.Sequential([tf_keras.Input((None, 4)), layer]).load_weights(tmp_path / "lstm.h5")
    convert_model(source, tmp_path / out, None)
    assert compare(layer, tmp_path / out, cases=12).equivalent


def test_pincelate_converts_only_to_formats_with_its_conventions(tmp_path):
    source = fetched("orth-phon-enc256-dec256-training.h5")
    for layer in inspect_model(source).layers:
        assert (layer.conventions["reset"], "gate-activation" in layer.assumed) == ("before", True)
        assert layer.conventions["gate-activation"] == "hard_sigmoid (slope 0.2)"
    with pytest.raises(UsageError, match="reset gate before"):
        convert_model(source, tmp_path / "m.pt", None)
    convert_model(source, tmp_path / "m.onnx", None)
    assert compare(source, tmp_path / "m.onnx", cases=20).equivalent
