"""Watched fp16 passes on a GPU, as multiples of the eager fp16 pass there.

It needs nothing but PyTorch and the built programs, so the models are spelled out here and have random weights.
"""

import tempfile
from pathlib import Path

import torch
from timing import in_turns, watched_seconds
from torch import nn

import halfwise


class Block(nn.Module):
    def __init__(self, width, causal):
        super().__init__()
        self.causal = causal
        self.norm, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        heads = [part.unflatten(-1, (-1, 64)).transpose(1, 2) for part in self.qkv(self.norm(x)).chunk(3, -1)]
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=self.causal)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def transformer(batch, length, words, causal):
    """Returns a model of the size of GPT-2 or BERT, and its input. The causal one ends in scores for the words."""
    blocks, head = [Block(768, causal) for _ in range(12)], [nn.Linear(768, words, bias=False)] if causal else []
    model = nn.Sequential(nn.Embedding(words, 768), *blocks, nn.LayerNorm(768), *head)
    return model, torch.randint(words, (batch, length))


def normalised(inputs, outputs, size, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        first, second = normalised(inputs, width, 1), normalised(width, width, 3, stride)
        self.body = nn.Sequential(first, nn.ReLU(True), second, nn.ReLU(True), normalised(width, 4 * width, 1))
        self.skip = nn.Identity() if inputs == 4 * width else normalised(inputs, 4 * width, 1, stride)

    def forward(self, x):
        return self.body(x).add_(self.skip(x)).relu_()


def resnet50(batch):
    layers, inputs = [normalised(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate([3, 4, 6, 3]):
        for index in range(depth):
            layers.append(Bottleneck(inputs, 64 << stage, 2 if stage > 0 and index == 0 else 1))
            inputs = 256 << stage
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))
    return model, torch.randn(batch, 3, 224, 224)


MODELS = {
    "GPT-2's shape, 1 x 128": lambda: transformer(1, 128, 50257, True),
    "GPT-2's shape, 8 x 1024": lambda: transformer(8, 1024, 50257, True),
    "BERT's shape, 32 x 512": lambda: transformer(32, 512, 30522, False),
    "ResNet-50, 64 images": lambda: resnet50(64),
}


def row_of(name, model, x, device):
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        capture = Path(folder, "model.pt2")
        halfwise.capture(model.eval(), x, capture, autocast=False, sizes=False)
        model.to(device, torch.float16)
        x = x.to(device, torch.float16 if x.is_floating_point() else x.dtype)

        def eager():
            model(x).flatten()[0].item()  # which waits for the device

        own = in_turns(lambda: watched_seconds(capture, "fp16", device), eager)
    return [f"{name}, watched in fp16 on {device}", "Eager fp16 there: 1", own, "Below 1.17 to 1.35"]


def rows():
    if not torch.cuda.is_available():
        yield ["Watched passes on a GPU", "", "Not measured: there is no GPU", "Below 1.17 to 1.35"]
        return
    for name, make in MODELS.items():
        torch.manual_seed(0)
        yield row_of(name, *make(), "cuda")
