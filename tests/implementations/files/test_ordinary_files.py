"""Files as other versions, training scripts and model hubs leave them."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from trained import GROUP, as_read, assert_same_outputs, exported, randomised, torch_layer, torch_output

from rnnparity.harness import UsageError, assert_equivalent
from rnnparity.implementations.layers.assumptions import Assumptions
from rnnparity.implementations.loading.reading import read_model

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def described(spec, *assumed):
    layers = read_model(str(spec), Assumptions(assumed)).layers
    return [(layer.described(), [one.w_hh.tolist() for one in layer.weights]) for layer in layers]


def three_lstms(keras):
    options = {}, {}, {"activation": "relu", "recurrent_activation": "hard_sigmoid", "go_backwards": True}
    layers = [keras.layers.LSTM(4, return_sequences=True, **own) for own in options]
    return randomised(keras.Sequential([keras.Input((None, 3)), *layers]))


def test_an_archive_whose_groups_count_in_twos():
    import h5py
    import tf_keras

    three_lstms(tf_keras).save("new.keras")
    shutil.unpack_archive("new.keras", "old", "zip")
    with h5py.File("old/model.weights.h5", "r+") as file:
        for now, then in (("lstm", "lstm"), ("lstm_1", "lstm_2"), ("lstm_2", "lstm_4")):
            file.move(f"layers/{now}", f"_layer_checkpoint_dependencies/{then}")
    assert described(shutil.make_archive("old", "zip", "old")) == described("new.keras")


def test_a_folder_shards_and_weights_that_name_no_version():
    import h5py
    import keras

    model = three_lstms(keras)
    model.save("m.keras"), model.save("folder", zipped=False), model.save_weights("m.weights.h5")
    model.save_weights("parts.weights.json", max_shard_size=4e-7)
    assert described("folder") == described("m.keras")
    assert assert_equivalent("folder", "m.keras", cases=10, pin={"steps": 3}).scope == "whole"
    assert described("parts.weights.json") == described("m.weights.h5") and len(list(Path().glob("parts_*"))) > 1
    with h5py.File("m.weights.h5", "r+") as file:
        del file["vars"].attrs["name"]  # as before Keras 3.6
    model = read_model("m.weights.h5", Assumptions(["gate-activation=hard_sigmoid"]))
    assert model.layers[0].declared.slope == 1 / 6 and "hard_sigmoid_keras2" in model.layers[0].remarks[0]
    assert any("slope 0.167" in note and "hard_sigmoid_keras2" in note for note in model.notes())
    next(Path().glob("parts_*")).unlink()
    with pytest.raises(UsageError, match="keeps its weights in parts_"):
        read_model("parts.weights.json")


def test_the_checkpoint_of_a_fitted_model_and_its_export():
    import keras
    import tensorflow as tf

    both = keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=True))
    model = keras.Sequential([keras.Input((None, 3)), both, keras.layers.SimpleRNN(2)])
    model.compile("adam", "mse")
    model.optimizer.apply([tf.ones_like(one) for one in model.trainable_weights], model.trainable_weights)
    model.save("m.keras"), model.export("saved", verbose=False)
    assert described(tf.train.Checkpoint(model=model).write("fitted")) == described("saved") == described("m.keras")


def test_bfloat16_in_a_process_that_has_not_met_it():
    import keras
    from safetensors.torch import save_file

    save_file(torch_layer().bfloat16().state_dict(), "m.safetensors")
    keras.Sequential(
        [keras.Input((None, 3)), keras.layers.GRU(2, recurrent_initializer="ones", dtype="bfloat16")]
    ).save("m.keras")
    for name in ("m.safetensors", "m.keras"):
        done = subprocess.run([Path(sys.executable).with_name("rnnparity"), "inspect", name], capture_output=True)
        assert b"bfloat16" in done.stdout, done.stderr


@pytest.mark.parametrize(
    "beside", [np.float64(0.9), np.arange(3), argparse.Namespace(rate=0.1, out=Path("runs"))], ids=type
)
def test_plain_data_beside_a_state_dict(beside):
    import torch

    torch.save({"model": torch_layer().state_dict(), "more": beside}, "m.pt")
    assert_same_outputs(as_read(read_model("m.pt").layers), torch_output(torch_layer()))


@pytest.mark.parametrize("in_nodes", [False, True])
def test_external_data_behind_a_link(in_nodes):
    import onnx

    model = onnx.load(exported("whole.onnx", torch_layer()))
    for tensor in list(model.graph.initializer) if in_nodes else ():
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
        model.graph.initializer.remove(tensor)
    onnx.save(
        model,
        "blob",
        "protobuf",
        save_as_external_data=True,
        location="data",
        size_threshold=50,
        convert_attribute=True,
    )
    Path("snapshot").mkdir()
    Path("data").rename("other")
    for name, target in (("m.onnx", "../blob"), ("data", "../other")):
        Path("snapshot", name).symlink_to(target)
    assert described("snapshot/m.onnx") == described("whole.onnx")
    assert assert_equivalent("snapshot/m.onnx", "whole.onnx", scope="whole", cases=10).scope == "whole"
    Path("other").unlink()
    with pytest.raises(UsageError, match="keeps its weights in data"):
        read_model("snapshot/m.onnx")


@pytest.mark.parametrize("spec", ["12:30/m.npz", "12:30/m.npz:rnn", "torch:best.npz", "12:30:00"])
def test_a_path_with_colons(spec):
    Path("12:30").mkdir()
    arrays = {f"rnn.{name}": one.numpy() for name, one in torch_layer().state_dict().items()}
    with open(spec.removesuffix(":rnn"), "wb") as file:
        np.savez(file, **arrays)
    assert assert_equivalent(spec, cases=10).scope == "layers"
