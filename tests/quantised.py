"""Generated models with one layer that is quantised far too coarsely, and the converters' own ways to quantise them."""

import copy
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

FEATURES = 6


class Stack(nn.Module):
    """Some dense and recurrent layers, each with a name of its own, and a head on every step or on the last."""

    def __init__(self, seed):
        super().__init__()
        stream = np.random.default_rng(seed)
        torch.manual_seed(seed)
        kinds = [*["dense"] * stream.integers(2), *stream.choice(["lstm", "gru"], stream.integers(1, 4))]
        kinds += ["dense"] * stream.integers(1, 3)
        width, self.names = FEATURES, []
        for place, kind in enumerate(kinds):
            size = int(stream.choice([12, 16, 24, 32]))
            make = {"dense": nn.Linear, "lstm": nn.LSTM, "gru": nn.GRU}[kind]
            self.add_module(f"{kind}{place}", make(width, size, **({} if kind == "dense" else {"batch_first": True})))
            self.names.append(f"{kind}{place}")
            width = size
        self.activation = [torch.relu, torch.tanh][stream.integers(2)]
        self.last_step_only = bool(stream.integers(2))
        with torch.no_grad():  # trained layers amplify what they inherit
            for weight in self.parameters():
                weight *= stream.uniform(1.5, 3.5) if weight.ndim > 1 else 1
        self.eval()

    def forward(self, x):
        for name in self.names:
            if name == self.names[-1]:
                return getattr(self, name)(x[:, -1] if self.last_step_only else x)
            x = self.activation(getattr(self, name)(x)) if "dense" in name else getattr(self, name)(x)[0]


def coarse(weight, bits):
    step = abs(weight).max() / (2 ** (bits - 1) - 1)
    return (weight / step).round() * step


def with_a_coarse_layer(model, seed):
    """Return a copy in which one layer's matrices have three or four bits, and that layer's name."""
    stream, model = np.random.default_rng(seed + 1000), copy.deepcopy(model)
    name, bits = stream.choice(model.names), stream.integers(3, 5)
    for weight in getattr(model, name).parameters():
        if weight.ndim > 1:
            weight.data = coarse(weight.data, bits)
    return model, str(name)


def inputs(seed=0, rows=6, steps=30):
    return np.random.default_rng(seed).normal(size=(rows, steps, FEATURES)).astype(np.float32)


def export(model, path, example=None, names=(("x",), ("y",)), free=None):
    example = example or (torch.zeros(1, 5, FEATURES),)
    free = free or {"x": {0: "batch", 1: "steps"}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model, example, path, input_names=names[0], output_names=names[1], dynamic_axes=free, dynamo=False
        )
    return path


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._feeds = iter(feeds)

    def get_next(self):
        return next(self._feeds, None)


def in_onnx_statically(source, target, feeds, **options):
    quantization.quantize_static(source, target, Reader(feeds), reduce_range=True, **options)
    return onnx.load(target)


def in_onnx_dynamically(source, target, **options):
    quantization.quantize_dynamic(source, target, reduce_range=True, **options)
    return onnx.load(target)


def in_torch_dynamically(model, layers=frozenset((nn.LSTM, nn.GRU, nn.Linear))):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.ao.quantization.quantize_dynamic(model, set(layers))


WAYS = ("torch", "onnx dynamic", "onnx static", "torch against onnx")


def pair(seed, way, folder: Path):
    """Return the original, its int8 copy with one coarse layer, and that layer's name."""
    original = Stack(seed)
    spoilt, name = with_a_coarse_layer(original, seed)
    if way == "torch":
        return original, in_torch_dynamically(spoilt), name
    source, target = export(spoilt, folder / "spoilt.onnx"), folder / "int8.onnx"
    if way == "onnx static":
        narrow = in_onnx_statically(source, target, [{"x": inputs(rows=6)}])
    else:
        narrow = in_onnx_dynamically(source, target)
    if way == "torch against onnx":
        return original, narrow, name
    return onnx.load(export(original, folder / "float.onnx")), narrow, name
