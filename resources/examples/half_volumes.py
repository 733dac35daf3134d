"""A 3-D segmentation network of convolutions, PReLU and batch normalisation, in the manner of V-Net.

Its data loader saves memory by keeping the volumes in fp16, while the weights stay fp32. The first convolution then
raises: "Input type and weight type should be the same".

Trained in fp16 it learns for a while, and then its loss is NaN. That loss keeps each probability below 1 - 1e-7, which
in fp16 is 1. So once the network is sure of a voxel, it takes the logarithm of zero.
"""

from typing import Any

import torch
from torch import nn

SIDE = 16
EPSILON = 1e-7


def stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm3d(outputs), nn.PReLU(outputs)
    )


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = stage(1, 8)
        self.body = stage(8, 8)
        self.head = nn.Conv3d(8, 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = self.stem(x)
        logits: torch.Tensor = self.head(features + self.body(features))
        return logits


class FocalLoss(nn.Module):
    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        inside = EPSILON + (1 - 2 * EPSILON) * logits.softmax(1)[:, 1]
        missed = labels * (1 - inside) * inside.log()
        invented = (1 - labels) * inside * (1 - inside).log()
        return -(missed + invented).mean()


class Task(nn.Module):
    """The network with its loss, so that `.half()` converts both."""

    def __init__(self) -> None:
        super().__init__()
        self.network = Segmenter()
        self.criterion = FocalLoss()

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": self.criterion(self.network(x), labels)}


def batch() -> tuple[torch.Tensor, torch.Tensor]:
    """Two volumes of noise with a ball in each, and where the balls are."""
    grid = torch.stack(torch.meshgrid(*[torch.arange(SIDE)] * 3, indexing="ij"), -1)
    ball = (grid - 4 - 8 * torch.rand(2, 1, 1, 1, 3)).square().sum(-1) < 16
    return ball[:, None] + 0.7 * torch.randn(2, 1, SIDE, SIDE, SIDE), ball.long()


def build() -> dict[str, Any]:
    """Trains the network for a moment, and returns it with four unseen batches."""
    torch.manual_seed(0)
    model = Segmenter()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for volumes, labels in (batch() for _ in range(40)):
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(volumes), labels))
        optimizer.step()

    inputs, targets = zip(*(batch() for _ in range(4)), strict=True)
    return {"model": model, "inputs": list(inputs), "targets": list(targets), "loss": nn.functional.cross_entropy}


def build_untrained() -> tuple[nn.Module, list[Any]]:
    torch.manual_seed(0)
    return Task(), [batch() for _ in range(8)]
