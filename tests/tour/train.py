"""Trains a small fp16 classifier on features whose scale drifts upwards, until its own norm overflows."""

import torch
from torch import nn


class RMSNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x):
        variance = x.pow(2).mean(-1, keepdim=True)
        return x / variance.sqrt() * self.weight


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.up, self.down = RMSNorm(width), nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


class Net(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.embed, self.blocks = nn.Linear(16, width), nn.Sequential(Block(width), Block(width))
        self.norm, self.head = RMSNorm(width), nn.Linear(width, 4)

    def forward(self, x):
        return self.head(self.norm(self.blocks(self.embed(x))))


torch.manual_seed(0)
model = Net().half()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(60):
    x = torch.randn(32, 16)
    loss = nn.functional.cross_entropy(model((x * 1.12**step).half()).float(), x[:, :4].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.3f}")
