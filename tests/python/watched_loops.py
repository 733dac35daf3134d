"""A small model and a training loop for the tests of watching."""

import linecache

import torch
from torch import nn

import halfwise


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(8, 8)
        self.code = lambda y: y
        self.gain = 1.0

    def forward(self, x):
        return self.code(self.proj(x)) * self.gain  # the gain


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.block, self.head = nn.Linear(8, 8), Block(), nn.Linear(8, 1)

    def forward(self, x):
        return self.head(self.block(self.stem(x)) + x)


def batch(model):
    return 4 * torch.randn(16, 8).to(next(model.parameters()).dtype)


def loop(model, steps=8, before=lambda step, x: None, optimizer=None):
    """Trains, and returns the losses. `before` may change the model or the batch."""
    optimizer, losses = optimizer or torch.optim.SGD(model.parameters(), lr=1e-3), []
    for step in range(steps):
        before(step, x := batch(model))
        optimizer.zero_grad()
        (loss := model(x).float().square().mean()).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def spike(model, when):
    return lambda step, x: setattr(model.block, "gain", 6e4 if step == when else 1.0)


def watched(work, model=None, **options):
    """Returns the report on `work()`, with its result under "result"."""
    with halfwise.watch(model, "run.h5", **options) as watch:
        result = work()
    assert watch.report["program"]["probe_failure"] is None
    return watch.report | {"result": result}


def cause_of(report):
    """Returns the kind, step, phase and module of the one error."""
    assert [x for x in report["findings"] if x["severity"] == "error"] == [report["breakdown"]]
    return tuple(report["breakdown"][key] for key in ("kind", "step", "phase", "module"))


def line_at(source):
    file, _, number = source.rpartition(":")
    return linecache.getline(file, int(number))
