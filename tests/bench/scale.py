"""Measures a model that is larger than the memory that it may take, and graphs of growing length."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

LLAMA_3B = {
    "vocab_size": 128256,
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "num_hidden_layers": 26,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
OPERATION_COUNTS = (1000, 3000, 10000)

_SAMPLING_SECONDS = 0.02
_OPERATIONS_PER_BLOCK = 10
_VALUES_AT_ONCE = 2**24


def _write_random(path: Path, shapes: dict[str, torch.Size]) -> None:
    """Writes a bf16 safetensors file in pieces. Norms are 1, and matrices keep the size of what they multiply."""
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * shape.numel()]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shape in shapes.values():
            bound = (3 / shape[-1]) ** 0.5
            for start in range(0, shape.numel(), _VALUES_AT_ONCE):
                piece = torch.ones(min(_VALUES_AT_ONCE, shape.numel() - start))
                piece = piece.uniform_(-bound, bound) if len(shape) > 1 else piece
                file.write(piece.bfloat16().view(torch.int16).numpy().data)


def write_llama(folder: Path, shards: int = 1, **settings: Any) -> Path:
    """Writes a Hugging Face folder with random bf16 weights, by default 3 billion, without holding a whole tensor."""
    import transformers

    config = transformers.LlamaConfig(**LLAMA_3B | settings, dtype="bfloat16", architectures=["LlamaForCausalLM"])
    config.save_pretrained(folder)
    with torch.device("meta"):
        shapes = [(name, x.shape) for name, x in transformers.LlamaForCausalLM(config).named_parameters()]
    torch.manual_seed(0)
    places: dict[str, str] = {}
    for index in range(shards):
        name = f"model-{index + 1:05}-of-{shards:05}.safetensors" if shards > 1 else "model.safetensors"
        part = dict(shapes[index * len(shapes) // shards : (index + 1) * len(shapes) // shards])
        _write_random(folder / name, part)
        places |= dict.fromkeys(part, name)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return folder


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate, self.up, self.down = (nn.Linear(width, width) for _ in range(3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.norm(x)
        mixed = self.gate(normed).sigmoid() * self.up(normed).relu()
        return x + self.down(mixed).tanh() * 0.1


def chain(operations: int, width: int = 32) -> tuple[nn.Module, torch.Tensor]:
    """Returns a model that calls the given number of operators, and its input."""
    blocks = [_Block(width) for _ in range(operations // _OPERATIONS_PER_BLOCK)]
    return nn.Sequential(*blocks), torch.randn(4, width)


@dataclass
class Cost:
    seconds: float
    processor_seconds: float
    peak_bytes: int
    """The peak of anonymous memory, summed over the processes. Mapped files do not count: the system can evict them."""


def _anonymous_bytes(process: int) -> int:
    """Returns the anonymous memory of a process and its descendants."""
    total = 0
    with suppress(OSError, IndexError):  # it has ended
        total += int(Path(f"/proc/{process}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(_anonymous_bytes(int(child)) for child in children.read_text().split())
    return total


def cost_of(command: list[Any], cache: Path) -> Cost:
    start, before, peak = time.perf_counter(), os.times(), 0
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        while process.poll() is None:
            peak = max(peak, _anonymous_bytes(process.pid))
            time.sleep(_SAMPLING_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4]), peak)


def _program() -> Path:
    return Path(os.environ["HALFWISE_PROGRAMS"], "halfwise")


def _bytes_in(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def _large_rows(folder: Path) -> Iterator[list[str]]:
    model, cache = write_llama(folder / "llama", shards=4), folder / "cache"
    peer = f"Its weights: {_bytes_in(model) / 1e9:.2f} GB"
    fp16, cpu = ["--set=*=fp16"], "--device=cpu"
    for what, words, output in [
        ("inspect --stats", ["inspect", model, "--stats"], None),
        ("capture --link-weights", ["capture", model, "--link-weights"], "linked.pt2"),
        ("capture", ["capture", model], "whole.pt2"),
        ("capture, and run against fp32", ["run", model, cpu, "--reference=fp32"], None),
        ("run in fp16 against fp32", ["run", model, *fp16, cpu], None),
        ("convert to fp16", ["convert", model, *fp16], "half"),
        ("convert by class, with a pass for repairs", ["convert", model, *fp16, "--set=type:*Norm=fp32", cpu], "mixed"),
    ]:
        with tempfile.TemporaryDirectory(dir=folder) as place:
            cost = cost_of([_program(), *words, *(["-o", Path(place, output)] if output else [])], cache)
            written = f", writes {_bytes_in(Path(place)) / 1e6:,.0f} MB" if output else ""
        yield [
            f"3B bf16 Llama: {what}",
            peer,
            f"**{cost.peak_bytes / 1e9:.2f} GB**, {cost.seconds:.0f} s{written}",
            "3 GB",
        ]


def _growth_row(what: str, values: list[float], unit: str) -> list[str]:
    """Starting a program costs the same at every length, so it is the slopes that are compared."""
    early, late = ((values[i + 1] - values[i]) / (OPERATION_COUNTS[i + 1] - OPERATION_COUNTS[i]) for i in (0, 1))
    counts, figures = " / ".join(f"{n:,}" for n in OPERATION_COUNTS), " / ".join(f"{x:.4g}" for x in values)
    slope = f"{late / early:.2f}" if early > 0 else "too flat to tell"
    return [f"{what}, {counts} operations", "", f"{figures} {unit}; late slope over early: {slope}", "Linear: about 1"]


def _growth_rows(folder: Path) -> Iterator[list[str]]:
    costs: dict[str, list[Cost]] = {"Capture": [], "Run in fp16 against fp32": []}
    prelude = f"import halfwise, runpy, torch; chain = runpy.run_path({__file__!r})['chain']"
    for count in OPERATION_COUNTS:
        capture = folder / f"chain{count}.pt2"
        code = f"{prelude}; halfwise.capture(*chain({count}), {str(capture)!r}, autocast=False, sizes=False)"
        commands = [sys.executable, "-c", code], [_program(), "run", capture, "--set=*=fp16", "--device=cpu"]
        for found, command in zip(costs.values(), commands, strict=True):
            found.append(cost_of([*command], folder / "cache"))
    export = f"{prelude}; model, x = chain({count}); torch.export.export(model, (x,))"
    peer, own = cost_of([sys.executable, "-c", export], folder / "cache").seconds, costs["Capture"][-1].seconds
    figure = f"**{own / peer:.2f}** ({own:.1f} s)"
    yield [f"Capture of {count:,} operations in four dtypes", f"One `torch.export`: {peer:.1f} s", figure, "21 s"]
    for what, found in costs.items():
        yield _growth_row(f"{what}: processor time", [cost.processor_seconds for cost in found], "s")
        yield _growth_row(f"{what}: anonymous memory", [cost.peak_bytes / 1e6 for cost in found], "MB")


def rows() -> Iterator[list[str]]:
    """Yields the rows of the table: what is measured, its peer, Halfwise's figure and the target."""
    for part in (_large_rows, _growth_rows):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))
