"""Writes a small LSTM classifier, a port of it with a fault, and labelled data. It needs only NumPy and ONNX.

ONNX stores an LSTM's gates as i, o, f, g. In port.onnx they were left in torch's order, which is i, f, g, o.
"""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

random = np.random.RandomState(0)
W, R, HEAD = (random.uniform(-1, 1, shape).astype("f") for shape in [(4, 8, 4), (4, 8, 8), (8, 1)])


def save_model(path, gates):
    nodes = [
        helper.make_node("Transpose", ["x"], ["steps_first"], perm=[1, 0, 2]),
        helper.make_node("LSTM", ["steps_first", "W", "R"], ["", "last"], name="lstm", hidden_size=8),
        helper.make_node("Squeeze", ["last", "axis"], ["h"]),
        helper.make_node("MatMul", ["h", "head"], ["score"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", "steps", 4])
    score = helper.make_tensor_value_info("score", onnx.TensorProto.FLOAT, ["batch", 1])
    stored = {"W": W[gates].reshape(1, 32, 4), "R": R[gates].reshape(1, 32, 8), "head": HEAD, "axis": np.array([0])}
    tensors = [numpy_helper.from_array(array, name) for name, array in stored.items()]
    graph = helper.make_graph(nodes, "classifier", [x], [score], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


if __name__ == "__main__":
    save_model("original.onnx", gates=[0, 1, 2, 3])
    save_model("port.onnx", gates=[0, 2, 3, 1])
    x = random.randn(200, 12, 4).astype("f")
    (scores,) = onnxruntime.InferenceSession("original.onnx").run(None, {"x": x})
    np.savez("labelled.npz", x=x, labels=scores[:, 0] + random.normal(0, 0.2, 200) > 0)
