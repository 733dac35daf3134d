"""How quickly the window answers, beside Qt's stock widgets doing the same in the same run."""

import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from functools import reduce
from pathlib import Path

import torch
from passes import gpt2
from safetensors.torch import save_file
from timing import ROUNDS, print_table, seconds_of
from torch import nn

import halfwise


def write_experts(path):
    """Writes a checkpoint of 100,224 tensors, named as in a mixture of experts with 8-bit weights."""
    names = [
        f"model.layers.{layer}.mlp.experts.{expert}.{part}_proj.{tensor}"
        for layer in range(58)
        for expert in range(288)
        for part in ["gate", "up", "down"]
        for tensor in ["weight", "weight_scale"]
    ]
    save_file({name: torch.randn(4, 4) for name in names}, path)


def capture_tower(path):
    """Captures a model of 2,001 modules."""
    blocks = [nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 64), nn.GELU()) for _ in range(500)]
    halfwise.capture(nn.Sequential(*blocks), torch.randn(32, 64), path, autocast=False, sizes=False)


class Level(nn.Module):
    """200 modules in one level of the graph, which `connect` calls."""

    def __init__(self, connect):
        super().__init__()
        self.connect = connect
        self.layers = nn.ModuleList(nn.Bilinear(8, 8, 8) for _ in range(200))

    def forward(self, x, side):
        return self.connect(self.layers, x, side)


LEVELS = {
    "in a chain": lambda layers, x, side: reduce(lambda x, layer: layer(x, x), layers, x),
    "that all take a mask": lambda layers, x, side: reduce(lambda x, layer: layer(x, side), layers, x),
    "with a residual sum after every other": lambda layers, x, side: reduce(
        lambda x, pair: x + pair[1](pair[0](x, x), side), zip(layers[::2], layers[1::2], strict=True), x
    ),
    "side by side, as experts are": lambda layers, x, side: torch.stack([layer(x, x) for layer in layers]).sum(0),
    "as experts that are summed in turn": lambda layers, x, side: sum(layer(x, x) * side for layer in layers),
}


def graph_rows(folder):
    for name, connect in LEVELS.items():
        inputs = torch.randn(4, 8), torch.randn(4, 8)
        halfwise.capture(Level(connect), inputs, file := Path(folder, "level.pt2"), autocast=False, sizes=False)
        found = measure(folder, ["graph", file])
        peer = "Graphviz alone, on a chain of as many nodes"
        yield row(f"Lay out and draw 200 modules {name}", found["level"], peer, found["stock-level"], "200 ms")


def measure(folder, *jobs, rounds=ROUNDS):
    """Runs WindowBench's jobs. Returns their figures by name, and each process's time under its job's name."""
    environment = {**os.environ, "XDG_CONFIG_HOME": folder, "XDG_DATA_HOME": folder, "XDG_RUNTIME_DIR": folder}
    figures = defaultdict(list)

    def run(job):
        command = [Path(os.environ["HALFWISE_PROGRAMS"], "WindowBench"), *job]
        for line in subprocess.check_output(command, env=environment, text=True).splitlines():
            name, seconds = line.split()
            figures[name].append(float(seconds))

    for job in jobs * rounds:
        figures[job[0]].append(seconds_of(lambda job=job: run(job)))
    return figures


def row(name, own, peer_name, peer, target, summary=statistics.median):
    own, peer = summary(own) * 1e3, summary(peer) * 1e3
    return [name, f"{peer_name}: {peer:,.0f} ms", f"**{own:,.0f} ms** ({own / peer:.2f})", target]


def rows(folder):
    found = measure(folder, ["paint"], ["stock-paint"])
    yield row("Start to first paint", found["paint"], "A window of one label", found["stock-paint"], "500 ms")

    write_experts(file := Path(folder, "experts.safetensors"))
    found = measure(folder, ["tree", file], ["stock-tree", file])
    for name, own, peer, target in [
        ("Open 100,224 tensors", "open", "open", "1,000 ms"),
        ("Filter them by a word, with 16,704 matches", "word", "word", "100 ms"),
        ("Filter them by a glob, with 288", "glob", "glob", "100 ms"),
        ("Drop the whole model on a lane", "fp16Lane", "drop", "100 ms"),
        ("Drag those 16,704 modules over a lane, for its preview", "hover-fp32Lane", "drop", ""),
        ("Drop them there", "fp32Lane", "drop", "100 ms"),
    ]:
        yield row(name, found[own], "Qt's stock tree", found[f"stock-{peer}"], target)

    capture_tower(tower := Path(folder, "tower.pt2"))
    halfwise.capture(*gpt2(), pretrained := Path(folder, "gpt2.pt2"), autocast=False, sizes=False)
    for name, file in {"GPT-2": pretrained, "2,001 modules": tower}.items():
        found = measure(folder, ["stalls", file], rounds=3)
        yield row(f"Longest stall in a run of {name}", found["stall"], "One repaint", found["repaint"], "50 ms")
        yield row("The worst of those 9 runs", found["stall"], "One repaint", found["repaint"], "50 ms", max)

    yield from graph_rows(folder)


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        print_table(rows(scratch))
