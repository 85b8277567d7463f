"""Small recurrences to build right and faulty models from, in NumPy and in torch."""

import numpy as np
import torch
from torch import nn

_STREAM = np.random.RandomState(3)
W, U = _STREAM.randn(3, 6).astype("f"), (0.3 * _STREAM.randn(6, 6)).astype("f")
X = _STREAM.randn(5, 12, 3).astype("f")


def loop(x, gain=1.0):
    """[batch, steps, 3] to [batch, steps, 6]."""
    state, states = np.zeros((len(x), 6), x.dtype), []
    for step in range(x.shape[1]):
        state = np.tanh(x[:, step] @ W + gain * state @ U)
        states.append(state)
    return np.stack(states, axis=1)


class Net(nn.Module):
    """A GRU and a dense head, with the same weights each time. `tail` is applied to the result."""

    def __init__(self, tail=lambda y: y):
        super().__init__()
        torch.manual_seed(5)
        self.gru, self.head, self.tail = nn.GRU(3, 7, batch_first=True), nn.Linear(7, 4), tail

    def forward(self, x):
        return self.tail(self.head(self.gru(x)[0]))


def exported(model, path, inputs=None, free=None):
    inputs = inputs or {"x": torch.tensor(X)}
    free = free or {name: {0: "batch", 1: "steps"} for name in inputs}
    torch.onnx.export(model, tuple(inputs.values()), path, input_names=list(inputs), dynamic_axes=free, dynamo=False)
    return path


def causes(result):
    return [cause.id for cause in result.causes]


def rows(result, check):
    """The statuses of the ledger's rows of one check."""
    return {row.status for section in result.sections for row in section.ledger if row.check == check}
