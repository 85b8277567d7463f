"""The whole models that are timed. Run as a script, it writes their exports, right and wrong, and one example."""

import numpy as np
import torch
from torch import nn


class Enhancer(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.enter, self.leave, self.activation = nn.Linear(257, 256), nn.Linear(256, 257), activation
        self.gru = nn.GRU(256, 256, 2, batch_first=True)

    def forward(self, x):
        return x * self.activation(self.leave(self.gru(self.enter(x).relu())[0]))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(16, 64, batch_first=True), nn.Linear(64, 1)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


class Transcriber(nn.Module):
    """A speech recogniser of 9 million weights: strided convolutions on mel frames, and three bidirectional GRUs."""

    def __init__(self):
        super().__init__()
        self.listen = nn.Sequential(nn.Conv1d(80, 384, 5, 2, 2), nn.GELU(), nn.Conv1d(384, 384, 5, 1, 2), nn.GELU())
        self.gru = nn.GRU(384, 384, 3, batch_first=True, bidirectional=True)
        self.spell = nn.Linear(768, 1024)

    def forward(self, x):
        heard = self.listen(x.transpose(1, 2)).transpose(1, 2)
        return self.spell(self.gru(heard)[0]).log_softmax(-1)


def transcriber():
    torch.manual_seed(0)
    return Transcriber().eval()


def enhancer(activation=torch.sigmoid):
    torch.manual_seed(0)
    return Enhancer(activation).eval()


def classifier():
    torch.manual_seed(0)
    return Classifier().eval()


def export(model, x, path):
    torch.onnx.export(model, x, path, input_names=["x"], dynamic_axes={"x": {0: "batch", 1: "time"}}, dynamo=False)


if __name__ == "__main__":
    import onnx

    np.savez("speech.npz", x=torch.randn(4, 300, 80))
    export(transcriber(), torch.randn(1, 300, 80), "transcriber.onnx")
    second = torch.rand(1, 126, 257)
    np.savez("second.npz", x=second)
    export(classifier(), torch.rand(1, 50, 16), "m.onnx")
    export(enhancer(), second, "right.onnx")
    export(enhancer(torch.tanh), second, "activation.onnx")
    exported = onnx.load("right.onnx")
    first = next(node for node in exported.graph.node if node.op_type == "GRU")
    next(one for one in first.attribute if one.name == "linear_before_reset").i = 0
    onnx.save(exported, "attribute.onnx")
