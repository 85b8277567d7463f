"""A small model, and a port of it in NumPy with faults that can be switched on. The port shares no code with it."""

from pathlib import Path

import numpy as np
import torch
from torch import nn


class Amp(nn.Module):
    def __init__(self, inputs=1, outputs=1):
        super().__init__()
        torch.manual_seed(3)
        self.lstm, self.head = nn.LSTM(inputs, 10, batch_first=True), nn.Linear(10, outputs)
        self.lstm.weight_ih_l0.data *= 5
        self.lstm.weight_hh_l0.data *= 2.5
        self.eval()

    def forward(self, x):
        return self.head(self.lstm(x)[0])


class OneStep(nn.Module):
    """The same model for one frame, with its state as inputs and outputs."""

    def __init__(self, amp):
        super().__init__()
        self.amp = amp

    def forward(self, x, h, c):
        y, (h, c) = self.amp.lstm(x[:, None], (h, c))
        return self.amp.head(y[:, 0]), h, c


def export(model, path, batch=None, steps=None):
    """An axis is free unless its size is given."""
    free = {axis: name for axis, (name, size) in enumerate([("batch", batch), ("steps", steps)]) if size is None}
    example = torch.zeros(batch or 2, steps or 5, model.lstm.input_size)
    torch.onnx.export(model, (example,), path, dynamo=False, input_names=["x"], dynamic_axes={"x": free})
    return path


def export_one_step(model, path):
    example = torch.zeros(1, model.lstm.input_size), torch.zeros(1, 1, 10), torch.zeros(1, 1, 10)
    names = {"input_names": ["x", "h", "c"], "output_names": ["y", "h_out", "c_out"]}
    torch.onnx.export(OneStep(model), example, path, dynamo=False, **names)
    return path


def signal(steps=200, features=1, seed=0):
    waves = 0.4 * np.sin(np.arange(steps)[:, None] / (4 + np.arange(features)))
    return np.float32(waves + 0.2 * np.random.default_rng(seed).normal(size=(steps, features)))


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def port(model, x, order="ifgo", forget=0.0, gate=sigmoid, tanh=np.tanh, block=0, leak=1.0, clip=np.inf):
    """From [steps, inputs] to [steps, outputs]."""
    w, r, input_bias, state_bias, head, head_bias = (tensor.numpy() for tensor in model.state_dict().values())
    h = c = np.zeros(10)
    y = []
    for step, now in enumerate(x):
        if block and step % block == 0:
            h = c = np.zeros(10)
        z = dict(zip(order, np.split(w @ now + r @ h + input_bias + state_bias, 4)))
        c = np.clip(leak * gate(z["f"] + forget) * c + gate(z["i"]) * tanh(z["g"]), -clip, clip)
        h = gate(z["o"]) * tanh(c)
        y.append(head @ h + head_bias)
    return np.float32(y)


def library(model, **faults):
    """The port as a function that can be called, and shows nothing of its weights."""
    return lambda x: np.stack([port(model, row, **faults) for row in np.asarray(x)])


def log(y, name="device.log", digits=5):
    """Returns the side."""
    lines = [
        f"I ({40 + 3 * step}) amp: y[{step}] = {' '.join(f'{v:.{digits}f}' for v in row)}" for step, row in enumerate(y)
    ]
    Path(name).write_text("\n".join(["boot 2.1.0, 2 cores", *lines, "done in 31 ms"]))
    return f"outputs:{name}"


def causes(result):
    return {cause.id: cause.value for cause in result.causes}
