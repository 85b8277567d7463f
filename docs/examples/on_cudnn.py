"""in_session.py with torch's LSTM, which takes the steps first, as cuDNN does. It is still fed the batch first."""

import numpy as np
import torch
from torch import nn
from visits import visits

events, bought = map(torch.tensor, visits(1600, seed=0))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 12)
        self.lstm.bias_hh_l0.requires_grad_(False)  # LSTMCell has one bias
        self.head = nn.Linear(12, 1)

    def forward(self, x):
        steps, _ = self.lstm(x)
        return self.head(steps[:, -1])[:, 0]


net = Net()
optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
for _ in range(2):
    for rows in np.split(np.arange(1600), 50):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(net(events[rows]), bought[rows]).backward()
        optimizer.step()
