"""Each kind of program runs whole in its real runtime, passes when it is right, and is caught when it is not."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from trained import GROUP, cause_ids, randomised
from zoo import export, made

from rnnparity.harness import UsageError, assert_equivalent, check, compare
from rnnparity.harness.commands.inspect import inspect_model
from rnnparity.harness.commands.repair import repair_file
from rnnparity.harness.settings import Settings
from rnnparity.implementations.frameworks.openvino.program import openvino

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]


def scripted(entry):
    torch.jit.trace(entry.model, tuple(entry.inputs.values())).save("m.jit")
    return "m.jit"


def exported(entry):
    batch = {"x": {0: torch.export.Dim("batch", max=16)}}
    torch.export.save(torch.export.export(entry.model, tuple(entry.inputs.values()), dynamic_shapes=batch), "m.pt2")
    return "m.pt2"


def in_openvino(entry, compress=False):
    openvino.save_model(openvino.Core().read_model(export(entry, "m.onnx")), "m.xml", compress_to_fp16=compress)
    return "m.xml"


def prefixed(prefix):
    return lambda entry: f"{prefix}:{export(entry, 'm.onnx')}"


@pytest.mark.parametrize(
    "save",
    [scripted, exported, in_openvino, prefixed("openvino"), prefixed("onnx-reference")],
    ids=["TorchScript", "pt2", "OpenVINO", "openvino:", "onnx-reference:"],
)
def test_an_export_in_its_runtime(save):
    right, options = made("classifier"), {"cases": 10, "trust": True, "data": made("classifier").inputs}
    assert compare(right.model, save(right), **options).headline == "equivalent"
    result = compare(right.model, save(made("classifier", lambda n, x: zoo.last(n, 1.001 * x))), **options)
    assert (result.verdict, result.causes) == ("different", [])


def test_openvino_can_be_shaken_and_tapped_and_its_default_file_is_half():
    faulty = export(made("classifier", lambda n, x: zoo.last(n, x).tanh()), "b.onnx")
    assert compare(in_openvino(made("classifier")), faulty, cases=10).location.where == "after"
    assert cause_ids(compare(made("gru").model, in_openvino(made("gru"), True), cases=10)) == ["reduced-precision"]


def test_openvino_with_its_state_inside():
    entry = made("streaming")
    entry.inputs = {"x": torch.randn(1, 1, 12), "h": torch.zeros(1, 1, 20), "c": torch.zeros(1, 1, 20)}
    model = openvino.Core().read_model(export(entry, "m.onnx", free=False, output_names=["y", "h_next", "c_next"]))
    importlib.import_module("openvino._offline_transformations").apply_make_stateful_transformation(
        model, {"h": "h_next", "c": "c_next"}
    )
    openvino.save_model(model, "m.xml", compress_to_fp16=False)
    assert_equivalent("m.onnx", "m.xml", cases=10)
    assert inspect_model("m.xml").holds_state and inspect_model("m.onnx").state == {"h_next": "h", "c_next": "c"}


def test_openvino_ignores_the_lengths_where_the_axes_are_free():
    """A fault of OpenVINO's: this test is to notice its fix."""
    entry = made("packed text")
    for free, causes in ((True, ["reverse-over-padding"]), (False, [])):
        result = compare(entry.model, f"openvino:{export(entry, 'm.onnx', free)}", cases=14)
        assert (cause_ids(result), result.equivalent) == (causes, not causes)


def test_openvinos_telemetry_never_loads():
    code = (
        "import sys, rnnparity.implementations.frameworks.openvino.program\n"
        "print([name for name, module in sys.modules.items() if name.startswith('openvino_telemetry') and module])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("save", [scripted, exported])
def test_a_file_that_can_run_code_needs_trust(save):
    with pytest.raises(UsageError, match="--trust"):
        compare(export(made("classifier"), "a.onnx"), save(made("classifier")))


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    return importlib.import_module(request.param)


def sequential(keras, *layers, shape=(None, 6), batch=None):
    return randomised(keras.Sequential([keras.Input(shape, batch_size=batch), *layers]))


def ported(keras, **options):
    """The zoo's classifier, with its weights copied as people do."""
    model = sequential(keras, keras.layers.LSTM(24, **options), keras.layers.Dense(3))
    w, r, b_ih, b_hh, head, offset = (p.detach().numpy() for p in made("classifier").model.parameters())
    model.set_weights([w.T, r.T, b_ih + b_hh, head.T, offset])
    return model


def test_keras_against_torch(keras):
    model = ported(keras)
    weights = model.get_weights()
    result = assert_equivalent(model, made("classifier").model, cases=10)
    assert (result.scope, result.sections[0].tensors[-1].name[:2]) == ("whole", "d_")
    forgot_batch_first = made("classifier", lambda n, x: n.head(n.rnn(x.transpose(0, 1))[0][-1])).model
    with pytest.raises(AssertionError, match=r"axes-swapped +torch Net"):
        assert_equivalent(model, forgot_batch_first, cases=10)
    assert all(map(np.array_equal, weights, model.get_weights()))
    backwards = compare(model, ported(keras, go_backwards=True), cases=10)
    assert (backwards.verdict, backwards.location.where) == ("different", "inside")


def test_a_mask_by_zeros_against_lengths():
    import keras

    reader = made("tagger", lambda n, tokens, lengths: zoo.tagging(n, tokens, lengths)).model
    layers = keras.layers
    both = layers.Bidirectional(layers.LSTM(16, return_sequences=True))
    model = sequential(keras, layers.Embedding(50, 8, mask_zero=True), both, layers.Dense(5), shape=(None,))
    table, *rnn, head, offset = (p.detach().numpy() for p in reader.parameters())
    cells = [a for k in (0, 4) for a in (rnn[k].T, rnn[k + 1].T, rnn[k + 2] + rnn[k + 3])]
    model.set_weights([table, *cells, head.T, offset])
    assert compare(model, reader, cases=10).headline == "equivalent"
    reader.wiring = lambda n, tokens, lengths: zoo.every(n, n.embed(tokens))
    assert cause_ids(compare(model, reader, cases=10)) == ["lengths-ignored"]


def test_outputs_at_padded_steps_are_not_hidden():
    import keras

    def masked(zeros):
        layer = keras.layers.GRU(4, return_sequences=True, zero_output_for_mask=zeros)
        return sequential(keras, keras.layers.Masking(), layer)

    assert compare(masked(True), masked(False), cases=10).verdict == "different"
    layers = compare(masked(True), masked(False), cases=10, scope="layers")
    assert layers.headline == "layers equivalent" and any("zeros at padded steps" in note for note in layers.notes)


def test_a_stateful_keras_model_streams_and_keeps_its_state(keras):
    def built(**options):
        layer = keras.layers.GRU(5, return_sequences=True, stateful=bool(options))
        return sequential(keras, layer, keras.layers.Dense(2), **options)

    whole, frame = built(), built(shape=(1, 6), batch=1)
    frame(np.ones((1, 1, 6), np.float32))
    before = frame.layers[0].states[0].numpy().copy()
    assert "frame by frame" in " ".join(assert_equivalent(whole, frame, cases=10).sections[0].notes)
    assert before.any() and np.array_equal(before, frame.layers[0].states[0].numpy())


@pytest.mark.parametrize(("package", "name"), [("keras", "m.keras"), ("tf_keras", "M.H5")])
def test_a_keras_file(package, name):
    ported(importlib.import_module(package)).save(name.lower())
    Path(name.lower()).rename(name)
    assert compare(name, made("classifier").model, cases=10).headline == "equivalent"


def test_a_lambda_and_a_saved_model_run_only_with_trust():
    import tf_keras

    ported(tf_keras).save("saved")
    negated = ported(tf_keras)
    negated.add(tf_keras.layers.Lambda(lambda y: -y))
    negated.save("m.h5")
    for path, verdict in (("saved", "equivalent"), ("m.h5", "different")):
        result = compare(made("classifier").model, path, cases=10)
        assert (result.headline, "--trust" in result.partial) == ("inconclusive", True)
        assert compare(made("classifier").model, path, cases=10, trust=True).headline == verdict


def lite(model, **options):
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    vars(converter).update(options)
    Path("m.tflite").write_bytes(converter.convert())
    return "m.tflite"


def fixed(keras, **options):
    layers = keras.layers.LSTM(16, return_sequences=True, **options), keras.layers.Dense(4)
    return sequential(keras, *layers, shape=(8, 12), batch=1)


def test_tflite_as_a_loop_and_as_a_fused_operator(keras):
    path = lite(fixed(keras))
    assert compare(fixed(keras), path, cases=10).headline == "equivalent"
    assert compare(path, fixed(keras, recurrent_activation="hard_sigmoid"), cases=10).verdict == "different"
    record = inspect_model(path)
    assert [(one.dtype, one.shape) for one in record.inputs] == [("float32", [1, 8, 12])]
    if keras.__name__ == "tf_keras":
        assert [(layer.cell, layer.hidden_size) for layer in record.layers] == [("lstm", 16)] and record.holds_state
        assert compare(fixed(keras), path, cases=10, scope="layers", allow=["cell-clip"]).equivalent


def test_tflite_in_full_int8():
    import tensorflow as tf
    import tf_keras

    x = np.random.RandomState(0).uniform(-1, 1, (40, 8, 12)).astype(np.float32)
    types = {"inference_input_type": tf.int8, "inference_output_type": tf.int8}
    path = lite(
        fixed(tf_keras),
        optimizations=[tf.lite.Optimize.DEFAULT],
        representative_dataset=lambda: ([row[None]] for row in x),
        **types,
    )
    assert cause_ids(compare(fixed(tf_keras), path, data=x, cases=14)) == ["reduced-precision"]
    options = {"data": x, "cases": 14, "allow": ["reduced-precision"]}
    assert compare(fixed(tf_keras), path, **options).equivalent
    assert compare(fixed(tf_keras, go_backwards=True), path, **options).verdict == "different"


@pytest.mark.parametrize(("package", "suffix"), [("keras", ".keras"), ("tf_keras", ".h5")])
def test_a_keras_gru_with_torchs_gate_order_and_other_settings_is_repaired(package, suffix):
    keras, entry = importlib.import_module(package), made("gru")
    layer = keras.layers.GRU(20, return_sequences=True, activation="softsign", name="mine")
    model = sequential(keras, layer, keras.layers.Dense(1), shape=(None, 7))
    w, r, b_ih, b_hh, head, offset = (p.detach().numpy() for p in entry.model.parameters())
    model.set_weights([w.T, r.T, np.stack([b_ih, b_hh]), head.T, offset])
    model.save(f"b{suffix}")
    said = repair_file(export(entry, "a.onnx"), f"b{suffix}", out := Path(f"out{suffix}"), Settings(cases=10))
    assert "gate-order, cell-activation undone" in said[0] and "as whole models" in said[-1]
    x, loaded = entry.inputs["x"], keras.models.load_model(out)
    np.testing.assert_allclose(loaded(x.numpy()), entry.model(x).detach(), atol=1e-6)
    assert loaded.layers[0].name == "mine"


def test_keras_models_alone():
    import keras
    import tf_keras

    def pooled(package):
        layers = package.layers
        parts = layers.Embedding(9, 3, mask_zero=True), layers.GRU(4, return_sequences=True)
        return check(sequential(package, *parts, layers.GlobalAveragePooling1D(), shape=(None,)), cases=10)

    assert all(one.holds for one in pooled(tf_keras).properties[:4])
    # A finding: Keras 3's recurrent layers do not hand the mask on. When this fails, Keras has been fixed.
    assert cause_ids(pooled(keras)) == ["lengths-ignored"]
    stateful = sequential(keras, keras.layers.GRU(3, return_sequences=True, stateful=True), batch=2)
    result = check(stateful, cases=10)
    assert (cause_ids(result), result.properties[4].holds) == (["state-leaks-between-calls"], True)
