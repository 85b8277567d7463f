"""A short training script in torch. `--forget-zero-grad` plants a common fault."""

import sys

import torch
from torch import nn

x = torch.randn(64, 10, 4)
targets = x[:, -3:, 0].sum(dim=1, keepdim=True)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 8, batch_first=True)
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        return self.head(self.gru(x)[0][:, -1])


net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
for _ in range(2):
    for batch, wanted in zip(x.split(16), targets.split(16)):
        if "--forget-zero-grad" not in sys.argv:
            optimizer.zero_grad()
        nn.functional.mse_loss(net(batch), wanted).backward()
        optimizer.step()
