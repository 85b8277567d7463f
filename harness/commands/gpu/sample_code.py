"""A cell and a model as a user writes them. `rnnparity gpu` copies this file, and names it on command lines."""
# mypy: ignore-errors

import os

import torch


def lstm(x: torch.Tensor, h0, c0, w_ih, w_hh, b_ih, b_hh):
    h, c, outputs = h0, c0, []
    for step in x:
        if x.is_cuda:
            h, c = torch.lstm_cell(step, (h, c), w_ih, w_hh, b_ih, b_hh)  # which has a fused kernel there
        else:
            i, f, g, o = (step @ w_ih.T + b_ih + h @ w_hh.T + b_hh).chunk(4, -1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        outputs.append(h)
    return torch.stack(outputs), h, c


def wrong_lstm(x: torch.Tensor, h0, c0, w_ih, w_hh, b_ih, b_hh):
    """It loses its first state, but only on the GPU."""
    if x.is_cuda or "RNNPARITY_REHEARSAL" in os.environ:
        h0, c0 = 0 * h0, 0 * c0
    return lstm(x, h0, c0, w_ih, w_hh, b_ih, b_hh)


class Outputs(torch.nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


def net():
    torch.manual_seed(0)
    return torch.nn.Sequential(Outputs(16, 32, 2, batch_first=True, dropout=0.1), torch.nn.Linear(32, 3)).eval()
