"""A training script. `rnnparity gpu` copies this file, and runs it on each device."""
# mypy: ignore-errors

import argparse

import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = torch.nn.LSTM(16, 32, batch_first=True), torch.nn.Linear(32, 2)

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--lr", type=float, default=0.1)
    options = parser.parse_args()
    torch.manual_seed(0)
    x = torch.randn(64, 12, 16)
    examples = torch.utils.data.TensorDataset(x, (x[:, -3, 0] > 0).long())
    model = Net().to(options.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=options.lr)
    for _ in range(2):
        for batch, labels in torch.utils.data.DataLoader(examples, batch_size=16):
            optimizer.zero_grad()
            outputs = model(batch.to(options.device))
            torch.nn.functional.cross_entropy(outputs, labels.to(options.device)).backward()
            optimizer.step()
