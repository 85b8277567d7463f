"""original.py in torch, as a first draft."""

import numpy as np
import torch
from torch import nn

words = np.random.default_rng(0).integers(1, 40, (1200, 10))
labels = (words[:, -3:] < 20).sum(axis=1) >= 2


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(40, 8)
        self.lstm = nn.LSTM(8, 16)
        self.head = nn.Linear(16, 1)

    def forward(self, words):
        steps, _ = self.lstm(self.embedding(words))
        return self.head(steps[:, -1]).squeeze(1)


net = Net()
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
examples = torch.utils.data.TensorDataset(torch.tensor(words), torch.tensor(labels).float())
for _ in range(3):
    for batch, targets in torch.utils.data.DataLoader(examples, batch_size=32, shuffle=True):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(net(batch), targets).backward()
        optimizer.step()
torch.save(net.state_dict(), "retrained.pt")
