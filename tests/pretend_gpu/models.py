"""Models, cells and kernels as users write them. Some are wrong only on the GPU, and some only off it."""

import torch
from torch import nn

from . import as_cuda  # noqa: F401

torch.manual_seed(0)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DECAY = torch.rand(6)
MIXING = {"out": torch.randn(6, 6)}


class Net(nn.Module):
    def __init__(self, layer=nn.LSTM, dropout=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.conv, self.head = nn.Embedding(20, 6), nn.Conv1d(6, 6, 1), nn.Linear(8, 3)
        self.rnn = layer(6, 8, 2, batch_first=True, dropout=dropout)

    def forward(self, x):
        return self.head(self.rnn(x)[0])


class Branching(Net):
    def forward(self, x):
        y = self.rnn(x)[0]
        return self.head(y.contiguous() if y.is_cuda else y)


class Convolving(Net):
    def forward(self, x):
        return self.conv(x.transpose(1, 2)).transpose(1, 2).cumsum(1)


class Speaking(Net):
    def forward(self, x, speaker, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x + self.embed(speaker)[:, None], lengths, True)
        return self.head(self.rnn(packed)[1][0][-1])


class Faulty(Net):
    def forward(self, x):
        y = self.rnn(x)[0]
        return self.head(y.abs() if y.is_cuda else y)


class Dropping(Net):
    def forward(self, x):
        return self.head(self.rnn.train(x.is_cuda)(x)[0])


class Split(Net):
    """Its first layer stays on the CPU."""

    def __init__(self):
        super().__init__()
        self.rnn.cuda(), self.head.cuda()

    def forward(self, x):
        return super().forward((x @ self.embed.weight[:6]).cuda())


class OwnForward(nn.LSTM):
    def forward(self, x):
        return super().forward(2 * x)


def net():
    return Net()


def branching():
    return Branching()


def convolving():
    return Convolving()


def speaking():
    return Speaking()


def faulty():
    return Faulty()


def dropping():
    return Dropping(dropout=0.5)


def subclassed():
    return Net(OwnForward, dropout=0.5)


def scripted():
    return torch.jit.script(Net(dropout=0.5))


def placing_itself():
    return Net().to(DEVICE)


def needing_a_gpu():
    return Net().cuda()


def scan(x):
    states = [x[:, 0]]
    for step in x.unbind(1)[1:]:
        states.append(DECAY * states[-1] + step)
    return torch.stack([state @ MIXING["out"] for state in states], 1)


def plain(x):
    return x.tanh().cumsum(1)


def right_on_both(x):
    return x.tanh().contiguous().cumsum(1) if x.is_cuda else plain(x)


def wrong_on_gpu(x):
    return x.cumsum(1).tanh() if x.is_cuda else plain(x)


def wrong_on_cpu(x):
    return x.cumsum(1).tanh() if x.device.type == "cpu" else plain(x)


def only_on_gpu(x):
    assert x.is_cuda
    return plain(x)


def back_on_cpu(x):
    return plain(x.cpu()).cuda() if x.is_cuda else plain(x)


def unstable_on_gpu(x):
    offset = 3000.0 if x.is_cuda else 0.0
    return ((x.tanh() + offset) - offset).cumsum(1) * 1.1


def cell(x: torch.Tensor, h0, w_ih, w_hh, b_ih, b_hh):
    states = [h0]
    for step in x:
        states.append(torch.tanh(step @ w_ih.T + b_ih + states[-1] @ w_hh.T + b_hh))
    return torch.stack(states[1:]), states[-1]


def cell_wrong_on_gpu(x: torch.Tensor, h0, w_ih, w_hh, b_ih, b_hh):
    return cell(x, h0, w_ih, w_hh.T if x.is_cuda else w_hh, b_ih, b_hh)


def packing_cell(x: torch.Tensor, lengths, w_ih, w_hh, b_ih, b_hh):
    packed = nn.utils.rnn.pack_padded_sequence(x.contiguous() if x.is_cuda else x, lengths, enforce_sorted=False)
    first = x.new_zeros(1, x.shape[1], len(w_hh))
    y = torch._VF.rnn_tanh(packed.data, packed.batch_sizes, first, [w_ih, w_hh, b_ih, b_hh], True, 1, 0.0, False, False)
    return nn.utils.rnn.pad_packed_sequence(packed._replace(data=y[0]), total_length=len(x))[0]


class Cell(nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.from_x, self.from_h = nn.Linear(input_size, hidden_size), nn.Linear(hidden_size, hidden_size)
        self.register_buffer("gain", torch.ones(hidden_size))

    def forward(self, x, h):
        return torch.tanh(self.from_x(x) + self.gain * self.from_h(h))


class CellWrongOnGpu(Cell):
    def forward(self, x, h):
        return super().forward(x, 0.5 * h if x.is_cuda else h)
