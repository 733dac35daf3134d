"""The model behind the released files. Captures and plans name its lines, so add to it only at the end."""

import torch
from torch import nn


class Tiny(nn.Module):
    """Has tied weights, a buffer outside the state dict, a guard, and a write that mixed dtypes need a repair for."""

    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(3, 3)
        self.norm = nn.LayerNorm(3)
        self.outer = nn.Linear(3, 3, bias=False)
        self.outer.weight = self.inner.weight
        self.blank = nn.Parameter(torch.randn(3))
        self.register_buffer("gain", torch.tensor([0.1, 3e5, 1.0]), persistent=False)

    def forward(self, x, hidden):
        y = self.inner(x)
        if hidden.any():
            y[hidden] = self.blank
        return self.outer(self.norm(y * self.gain).to(y.dtype))
