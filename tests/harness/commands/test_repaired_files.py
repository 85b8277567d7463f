"""What `repair` writes loads in its own framework, and is B in everything but the mended layers."""

import importlib
import os
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from conftest import COMMAND
from onnx import helper, numpy_helper
from trained import GROUP

from rnnparity.harness.commands.compare.mending import mend_of
from rnnparity.harness.commands.repair import repair_file
from rnnparity.harness.settings import Settings
from rnnparity.implementations.frameworks.keras import editor
from rnnparity.implementations.layers.mending import NoEdit
from rnnparity.implementations.loading.reading import read_model

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]
X = np.random.default_rng(0).standard_normal((5, 2, 4)).astype("float32")


def repair(a, b, out, force=False):
    return repair_file(a, b, Path(out), Settings(cases=10), force)


def gru_weights(layer, order):
    stream = np.random.default_rng(layer)
    gates = {"W": stream.normal(0, 0.4, (3, 4, 4)), "R": stream.normal(0, 0.4, (3, 4, 4))}
    return [numpy_helper.from_array(np.float32(a[order]).reshape(1, 12, 4), f"{k}{layer}") for k, a in gates.items()]


def two_grus(path, swapped=False, resets=(1, 1), **saving):
    """Both layers call one function. The gates of the second may be `swapped`."""
    gru = helper.make_node("GRU", ["x", "W", "R"], ["all"], hidden_size=4)
    gru.attribute.append(helper.make_attribute_ref("linear_before_reset", onnx.AttributeProto.INT))
    gru.attribute[-1].ref_attr_name = "reset"
    body = [gru, helper.make_node("Squeeze", ["all"], ["y"], axes=[1])]
    opsets = [helper.make_opsetid("", 11), helper.make_opsetid("mine", 1)]
    function = helper.make_function("mine", "Block", ["x", "W", "R"], ["y"], body, opsets[:1], ["reset"])
    calls = [
        helper.make_node("Block", [f"x{k}", f"W{k}", f"R{k}"], [f"x{k + 1}"], domain="mine", reset=resets[k])
        for k in (0, 1)
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["time", "batch", 4]) for name in ("x0", "x2"))
    weights = gru_weights(0, [0, 1, 2]) + gru_weights(1, [1, 0, 2] if swapped else [0, 1, 2])
    graph = helper.make_graph(calls, "two", [x], [y], weights)
    onnx.save(helper.make_model(graph, functions=[function], opset_imports=opsets, ir_version=8), path, **saving)
    return path


def output(path):
    return onnxruntime.InferenceSession(path).run(None, {"x0": X})[0]


def test_functions_stay_functions():
    repair(two_grus("a.onnx"), two_grus("b.onnx", swapped=True), "out.onnx")
    assert onnx.load("out.onnx") == onnx.load("a.onnx")


def test_an_edit_inside_a_function_reaches_only_the_call_that_needs_it():
    repair(two_grus("a.onnx", resets=(0, 1)), two_grus("b.onnx", resets=(0, 0)), "out.onnx")
    before, after = onnx.load("b.onnx"), onnx.load("out.onnx")
    assert (after.graph.node[0], after.functions[0]) == (before.graph.node[0], before.functions[0])
    np.testing.assert_array_equal(output("out.onnx"), output("a.onnx"))


def test_external_weights_stay_external_and_no_other_model_s_are_overwritten():
    external = {"save_as_external_data": True, "size_threshold": 0}
    two_grus("a.onnx", location="out.onnx.data", **external)
    expected = output("a.onnx")
    repair("a.onnx", two_grus("b.onnx", swapped=True, location="b.data", **external), "out.onnx")
    os.remove("b.data")
    stored = onnx.load("out.onnx", load_external_data=False).graph.initializer
    assert {tensor.external_data[0].value for tensor in stored} == {"out.onnx.1.data"}
    np.testing.assert_array_equal([output("out.onnx"), output("a.onnx")], [expected, expected])


def state_dicts(**saving):
    torch.manual_seed(0)
    right = torch.nn.LSTM(3, 4).state_dict()
    torch.save(right, "a.pt")
    torch.save({key: torch.cat([w.chunk(4)[k] for k in (0, 2, 1, 3)]) for key, w in right.items()}, "b.pt", **saving)


def test_the_mode_of_the_file_stays():
    state_dicts()
    os.chmod("b.pt", 0o600)
    repair("a.pt", "b.pt", "new.pt")
    repair("a.pt", "b.pt", "b.pt", force=True)
    assert [os.stat(name).st_mode & 0o777 for name in ("new.pt", "b.pt")] == [0o600, 0o600]


def test_a_checkpoint_keeps_its_format_and_its_devices(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
        state_dicts(_use_new_zipfile_serialization=False)
    repair("a.pt", "b.pt", "out.pt")
    places = set()
    torch.load("out.pt", map_location=lambda storage, place: places.add(place) or storage)
    assert (places, zipfile.is_zipfile("out.pt")) == ({"cuda:1"}, False)


def test_a_closed_terminal_leaves_no_draft():
    two_grus("a.onnx"), two_grus("b.onnx", swapped=True)
    child = subprocess.Popen([COMMAND, "repair", "a.onnx", "b.onnx", "out.onnx"], stderr=subprocess.PIPE, text=True)
    while not any(path.is_file() and path.stat().st_size for path in Path().rglob("*out.onnx")):
        assert child.poll() is None
        time.sleep(0.01)
    child.send_signal(signal.SIGHUP)
    assert "Traceback" not in child.communicate(timeout=60)[1]
    assert sorted(os.listdir()) == ["a.onnx", "b.onnx"]


def with_adam(package, path, reset_after):
    """Three GRUs of one shape, of which the first is frozen and the last has the given reset. Each slot is marked."""
    keras = importlib.import_module(package)
    options = [{"trainable": False}, {}, {"reset_after": reset_after}]
    layers = [keras.layers.GRU(4, return_sequences=True, **{"reset_after": False} | own) for own in options]
    model = keras.Sequential([keras.Input((None, 4)), *layers])
    stream = np.random.default_rng(0)
    model.set_weights([stream.normal(0, 0.4, w.shape) if w.shape[0] == 4 else 0 * w for w in model.get_weights()])
    model.compile(keras.optimizers.Adam(), "mse")
    model.optimizer.build(model.trainable_variables)
    for number, slot in enumerate(model.optimizer.variables[2:]):
        slot.assign(np.full(slot.shape, number, "float32"))
    model.save(path)
    return model


@pytest.mark.parametrize(
    ("package", "suffix", "reset_after"),
    [("keras", ".keras", True), ("keras", ".h5", False), ("tf_keras", ".keras", False), ("tf_keras", ".h5", True)],
)
def test_a_keras_model_can_go_on_training(package, suffix, reset_after):
    with_adam(package, f"a{suffix}", reset_after), with_adam(package, f"b{suffix}", not reset_after)
    mend = mend_of(*(read_model(name + suffix).layers[-1] for name in "ab"))
    editor.edit(Path(f"b{suffix}"), Path(f"out{suffix}"), [mend])
    original, mended = (importlib.import_module(package).models.load_model(name + suffix) for name in ("a", "out"))
    np.testing.assert_allclose(mended(X), original(X), atol=1e-6)
    for expected, slot in zip(original.optimizer.variables, mended.optimizer.variables, strict=True):
        np.testing.assert_array_equal(slot.numpy(), expected.numpy())


def test_a_file_that_keras_would_refuse_is_not_written(monkeypatch):
    with_adam("keras", "a.keras", True), with_adam("keras", "b.keras", False)
    monkeypatch.setattr(editor, "slots_of", lambda *_: [], raising=False)
    with pytest.raises(NoEdit, match="does not load it"):
        repair("a.keras", "b.keras", "out.keras")
    assert sorted(os.listdir()) == ["a.keras", "b.keras"]
