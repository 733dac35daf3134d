"""Trains a small mixture of experts in fp16 on features whose scale drifts, until its own softmax makes NaN."""

import torch
from torch import nn


class Router(nn.Module):
    def __init__(self, width, experts):
        super().__init__()
        self.score = nn.Linear(width, experts)

    def forward(self, x):
        odds = self.score(x).exp()
        return odds / odds.sum(-1, keepdim=True)


class Net(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.embed, self.router = nn.Linear(16, width), Router(width, 3)
        self.experts = nn.ModuleList(nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4)) for _ in range(3))

    def forward(self, x):
        x = self.embed(x)
        shares = self.router(x)
        return sum(shares[:, i, None] * expert(x) for i, expert in enumerate(self.experts))


torch.manual_seed(0)
model = Net().half()
optimizer = torch.optim.SGD(model.parameters(), 0.05)
for step in range(60):
    x = torch.randn(32, 16)
    loss = nn.functional.cross_entropy(model((x * 1.055**step).half()).float(), x[:, :4].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.3f}")
