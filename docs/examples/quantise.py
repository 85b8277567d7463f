"""Export a small speaker encoder, and quantise it twice: whole, and with its LSTM left in float."""

import numpy as np
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(20, 48, batch_first=True), nn.Linear(48, 32, bias=False)
        # Trained layers often have a few large weights. They make the step of int8 too coarse for the others.
        self.lstm.weight_ih_l0.data[0, 0] = 25

    def forward(self, frames):
        return self.head(self.lstm(frames)[0].mean(dim=1))


torch.manual_seed(0)
frames = torch.randn(16, 40, 20)
np.save("frames.npy", frames.numpy())
names = {"input_names": ["frames"], "output_names": ["voice"], "dynamic_axes": {"frames": {0: "batch", 1: "steps"}}}
torch.onnx.export(Encoder().eval(), (frames,), "float.onnx", dynamo=False, **names)
quantize_dynamic("float.onnx", "int8.onnx", reduce_range=True)
quantize_dynamic("float.onnx", "mixed.onnx", reduce_range=True, nodes_to_exclude=["/lstm/LSTM"])
