"""Writes a small audio model, a test sound, and the logs of a device that runs a port of the model.

The device here is a NumPy loop. In wrong.log it clears its state for each block of 64 samples.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

random = np.random.RandomState(0)
W, R, HEAD = (random.uniform(-1, 1, shape).astype("f") for shape in [(32, 1), (32, 8), (8, 1)])


def save_model():
    nodes = [
        helper.make_node("LSTM", ["x", "W", "R"], ["states"], hidden_size=8),
        helper.make_node("Squeeze", ["states", "axis"], ["h"]),
        helper.make_node("MatMul", ["h", "head"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["steps", "batch", 1]) for name in "xy")
    stored = {"W": W[None], "R": R[None], "head": HEAD, "axis": np.array([1])}
    graph = helper.make_graph(nodes, "amp", [x], [y], [numpy_helper.from_array(a, name) for name, a in stored.items()])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), "amp.onnx")


def run_device(samples, block):
    lines = ["boot ok"]
    for n, sample in enumerate(samples):
        if n % block == 0:
            h = c = np.zeros(8)
        i, o, f, g = np.split(W[:, 0] * sample + R @ h, 4)
        c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
        lines.append(f"[{n / 16:.2f} ms] y[{n}] = {h @ HEAD[:, 0]:.6f}")
    return "\n".join(lines)


if __name__ == "__main__":
    sound = np.float32(0.5 * np.sin(np.arange(400) / 7) + random.normal(0, 0.1, 400))
    save_model()
    np.savetxt("in.csv", sound)
    Path("wrong.log").write_text(run_device(sound, block=64))
    Path("mended.log").write_text(run_device(sound, block=len(sound)))
