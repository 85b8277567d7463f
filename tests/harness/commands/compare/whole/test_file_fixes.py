"""A fix for an exported file is an edit in that file's terms, and names `repair` only where that works."""

import shlex
from pathlib import Path

import onnx
import pytest
import torch
import zoo
from trained import GROUP
from zoo import export, made

from rnnparity.harness import compare
from rnnparity.harness.commands.repair import repair_file
from rnnparity.harness.settings import Settings

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]


def with_attribute(source, path, name, value):
    model = onnx.load(source)
    (node,) = (node for node in model.graph.node if node.op_type == "GRU")
    kept = [one for one in node.attribute if one.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, onnx.helper.make_attribute(name, value)])
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("name", "value", "for_b", "for_a"),
    [
        ("linear_before_reset", 0, "linear_before_reset=1", "linear_before_reset=0"),
        (
            "activations",
            ["HardSigmoid", "Tanh"],
            "activations=[Sigmoid, Tanh]",
            "activations=[HardSigmoid, Tanh] and activation_alpha=[0.2] and activation_beta=[0.5]",
        ),
    ],
)
def test_an_attribute_is_named_with_its_value_and_the_command_works(name, value, for_b, for_a):
    plain = export(made("gru"), "plain.onnx")
    changed = with_attribute(plain, "my model.onnx", name, value)
    for a, b, edit in ((plain, changed, for_b), (changed, plain, for_a)):
        (cause,) = compare(a, b, cases=10).causes
        fix, _, command = cause.fix.partition("; or run: rnnparity repair ")
        assert fix == f"set {edit} on the GRU node"
    a, b, out = shlex.split(command)
    repair_file(a, b, Path(out), Settings(cases=10))
    assert compare(changed, out, cases=10)


def test_repair_is_not_named_where_it_would_leave_a_gap():
    other_head = export(made("gru", lambda n, x: zoo.every(n, x).tanh()), "b.onnx")
    result = compare(
        export(made("gru"), "a.onnx"), with_attribute(other_head, "b.onnx", "linear_before_reset", 0), cases=10
    )
    assert "linear_before_reset=1" in str(result) and "repair" not in str(result)


def test_a_fault_in_the_wiring_has_its_fix_in_the_graph_and_in_the_code():
    faulty = made("gru")
    faulty.model.rnn.batch_first = False
    (cause,) = compare(made("gru").model, export(faulty, "b.onnx"), data=faulty.inputs, cases=10).causes
    assert "Transpose with perm=[1, 0, 2]" in cause.fix and "batch_first=True" in cause.fix


def test_tflite_s_fixes_are_in_the_converter_s_terms():
    import tensorflow as tf
    import tf_keras

    layer = torch.nn.LSTM(3, 4)
    torch.save(layer.state_dict(), "a.pt")
    w_ih, w_hh, b_ih, b_hh = (one.detach().numpy() for one in layer.parameters())
    model = tf_keras.Sequential([tf_keras.Input((5, 3), batch_size=1), tf_keras.layers.LSTM(4)])
    b_ih[4:8] += 1
    model.set_weights([w_ih.T, w_hh.T, b_ih + b_hh])
    Path("b.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    fixes = {cause.id: cause.fix for cause in compare("a.pt", "b.tflite", cases=10).causes}
    assert fixes["forget-bias"].startswith("in the Keras layer that it was converted from")
    assert "cellClip" in fixes["cell-clip"] and "repair" not in str(fixes)
