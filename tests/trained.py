"""Small trained-looking layers and files, made with the real frameworks, for the tests of model files."""

import warnings

import numpy as np
import pytest

from rnnparity.cases.problem import Problem
from rnnparity.implementations.layers.layer import all_weights
from rnnparity.implementations.reference import evaluate

# One process imports the frameworks, once, for all of these tests.
GROUP = pytest.mark.xdist_group("trained")
X = np.random.RandomState(0).uniform(-2, 2, (6, 2, 3)).astype(np.float32)  # [T, B, I]


def torch_layer(kind="LSTM", inputs=3, hidden=5, seed=0, **options):
    import torch

    torch.manual_seed(seed)
    return getattr(torch.nn, kind)(inputs, hidden, **options)


def torch_output(layer, x=X):
    import torch

    with torch.no_grad():
        return layer(torch.tensor(x))[0].numpy()


def saved(path, held):
    import torch

    torch.save(held.state_dict() if hasattr(held, "state_dict") else held, path)
    return str(path)


def exported(path, module, x=X):
    import torch

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (torch.tensor(x),), str(path), dynamo=False)
    return str(path)


def randomised(model, seed=0):
    """Keras starts with biases of 0 and 1, which hide most faults."""
    stream = np.random.RandomState(seed)
    model.set_weights([stream.uniform(-0.7, 0.7, w.shape) for w in model.get_weights()])
    return model


def keras_model(keras, *layers):
    return randomised(keras.Sequential([keras.Input((None, 3)), *layers]))


def keras_output(model, x=X):
    return np.asarray(model(x.swapaxes(0, 1))).swapaxes(0, 1)


def onnx_model(operator="LSTM", peepholes=0.0, edit=None, **attributes):
    """One node with three inputs and five units. `edit` may change the dict of its arrays."""
    from onnx import TensorProto, helper, numpy_helper

    stream = np.random.RandomState(0)
    rows, count = {"LSTM": 20, "GRU": 15, "RNN": 5}[operator], 1 + (attributes.get("direction") == "bidirectional")
    shapes = {"W": (rows, 3), "R": (rows, 5), "B": (2 * rows,)} | ({"P": (15,)} if peepholes else {})
    arrays = {name: stream.uniform(-0.7, 0.7, (count, *shape)) for name, shape in shapes.items()}
    arrays |= {"P": arrays["P"] * peepholes} if peepholes else {}
    arrays = (edit and edit(arrays)) or arrays
    inputs = ["x", "W", "R", "B", *["", "", "", "P"] * bool(peepholes)]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, ["y"], "node", hidden_size=5, **attributes)],
        "graph",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["T", "B", 3])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)


def onnx_output(model, x=X):
    import onnxruntime

    source = model if isinstance(model, str) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    y = session.run(None, {session.get_inputs()[0].name: x})[0]
    return y.swapaxes(1, 2).reshape(*x.shape[:2], -1) if y.ndim == 4 else y


def as_read(layers, x=X):
    """What the reference makes of layers that feed each other."""
    for layer in layers:
        problem = Problem(layer.cell, "float64", x.astype(np.float64), all_weights([layer]), layer.directions)
        x = evaluate(problem, layer.conventions)["y"]
    return x


def assert_same_outputs(got, expected):
    """Six steps of five units in float32; a misread weight moves them by 1e-2 or more."""
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5)


def summary(layers):
    return [(layer.name, layer.cell, layer.input_size, layer.hidden, layer.directions) for layer in layers]


def cause_ids(result):
    return [cause.id for cause in result.causes]
