"""torch's `nn.LSTM`, `nn.GRU` and `nn.RNN`."""

from typing import Any

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ....cases.problem import Outputs, Problem, named
from .tensors import to_tensor, with_gradients


def build_layer(problem: Problem, batch_first: bool = False, device: str = "cpu") -> Any:
    """The torch module that holds the problem's weights."""
    kinds: dict[str, tuple[Any, dict[str, object]]] = {
        "lstm": (torch.nn.LSTM, {"proj_size": problem.proj}),
        "gru": (torch.nn.GRU, {}),
        "rnn-tanh": (torch.nn.RNN, {"nonlinearity": "tanh"}),
        "rnn-relu": (torch.nn.RNN, {"nonlinearity": "relu"}),
    }
    kind, extra = kinds[problem.cell]
    layer = kind.__new__(kind)
    # Drawing weights that are overwritten would take as long as running them, and advance the caller's random stream.
    vars(layer)["reset_parameters"] = lambda: None
    layer.__init__(
        problem.x.shape[2],
        problem.hidden,
        num_layers=problem.layers,
        bias=problem.bias,
        batch_first=batch_first,
        bidirectional=problem.directions == 2,
        dtype=getattr(torch, problem.dtype),
        device=device,
        **extra,
    )
    del layer.reset_parameters
    with torch.no_grad():
        for name, array in named(problem.weights, problem.directions).items():
            getattr(layer, name).copy_(torch.tensor(array))
    return layer


def run_layer(layer: Any, problem: Problem, device: str = "cpu") -> Outputs:
    """Call a torch RNN module, with its own weights, on the problem's data."""
    tracked, batch_first = problem.cotangents is not None, layer.batch_first
    data = {"x": problem.x, "h0": problem.h0, "c0": problem.c0}
    inputs = {name: to_tensor(a, problem.dtype, device, tracked) for name, a in data.items() if a is not None}
    state = (inputs["h0"], inputs["c0"]) if "c0" in inputs else inputs.get("h0")
    x = inputs["x"].transpose(0, 1).contiguous() if batch_first else inputs["x"]
    with torch.set_grad_enabled(tracked):
        if problem.lengths is None:
            y, final = layer(x, state)
        else:
            y, final = layer(pack_padded_sequence(x, problem.lengths.tolist(), batch_first, False), state)
            y, _ = pad_packed_sequence(y, batch_first, total_length=problem.steps)
    outputs = {"y": y.transpose(0, 1) if batch_first else y}
    outputs |= zip("hc", final if problem.cell == "lstm" else (final,))
    return with_gradients(outputs, inputs | dict(layer.named_parameters()), problem.cotangents)


class TorchLayers:
    def __init__(self, batch_first: bool = False, onednn: bool = True, device: str = "cpu") -> None:
        self.batch_first, self.onednn, self.device = batch_first, onednn, device

    def run(self, problem: Problem) -> Outputs:
        before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, self.onednn
        try:
            return run_layer(build_layer(problem, self.batch_first, self.device), problem, self.device)
        finally:
            torch.backends.mkldnn.enabled = before

    def about(self) -> dict[str, str]:
        return {"device": self.device, "torch": str(torch.__version__)}
