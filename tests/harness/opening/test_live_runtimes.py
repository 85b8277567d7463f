"""Sessions, interpreters and compiled models, as people have them in a notebook."""

import numpy as np
import onnxruntime
import pytest
from firmware import Amp, causes, export, log, port, signal

from rnnparity import compare

MODEL, X = Amp(), signal(60)


def in_openvino(path, compiled):
    from rnnparity.implementations.frameworks.openvino.program import openvino

    model = openvino.Core().read_model(path)
    return openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}) if compiled else model


@pytest.mark.parametrize(
    "opened",
    [onnxruntime.InferenceSession, lambda path: in_openvino(path, False), lambda path: in_openvino(path, True)],
    ids=["session", "OpenVINO model", "compiled model"],
)
def test_a_live_runtime_is_a_side(opened):
    live = opened(export(MODEL, "amp.onnx"))
    assert compare(live, log(port(MODEL, X)), data=X[None]).equivalent
    assert causes(compare(live, log(port(MODEL, X, block=20)), data=X[None])) == {"state-reset": 20}


def test_a_session_is_compared_with_its_original():
    assert compare(MODEL, onnxruntime.InferenceSession(export(MODEL, "amp.onnx")), cases=20).equivalent


def test_an_interpreter_is_a_side_and_keeps_its_sizes():
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    function = tf.function(lambda x: tf.tanh(tf.cumsum(x, axis=1))).get_concrete_function(tf.TensorSpec((1, None, 2)))
    interpreter = Interpreter(model_content=tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    shape = interpreter.get_input_details()[0]["shape"].tolist()
    options = {"cases": 20, "data": signal(9, 2)[None]}
    assert compare(lambda x: np.tanh(np.cumsum(x, axis=1)), interpreter, **options).equivalent
    assert compare(lambda x: np.tanh(x), interpreter, **options).verdict == "different"
    assert interpreter.get_input_details()[0]["shape"].tolist() == shape
