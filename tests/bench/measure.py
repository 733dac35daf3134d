"""Prints a table of times, each a median, beside that of a peer measured in the same run."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch

import halfwise

REPEATS = 9


def median_seconds(work, repeats=REPEATS):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def output_of(*command):
    return subprocess.run(command, capture_output=True, check=True).stdout


def row(name, seconds, peer, peer_seconds):
    print(
        f"| {name} | {seconds * 1e3:.0f} ms | {peer} | {peer_seconds * 1e3:.0f} ms | {seconds / peer_seconds:.3g} |",
        flush=True,
    )


def start_up(script, program):
    with_set_up, alone = (median_seconds(lambda path=path: output_of(path, "--version")) for path in (script, program))
    print(f"\nWith nothing to do, ./run adds {with_set_up - alone:.2f} s to halfwise --version ({alone:.3f} s).")


def watched_passes(program, folder):
    model, x = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), torch.randn(2, 3, 224, 224)
    halfwise.capture(model, x, folder / "model.pt2")
    for dtype in ("fp32", "fp16", "bf16"):
        options = ["--set", f"*={dtype}", "--device", "cpu", "--reference", "none", "--repeat", str(REPEATS), "--json"]
        watched = json.loads(output_of(program, "run", folder / "model.pt2", *options))["pass_seconds"]
        row(f"Watched pass, {dtype}", statistics.median(watched), "Eager fp32 pass", median_seconds(lambda: model(x)))
    wide = median_seconds(lambda: model(x))
    model.half()
    row("Eager fp16 pass, for comparison", median_seconds(lambda: model(x.half()), 3), "Eager fp32 pass", wide)


def main():
    script, program = sys.argv[1:]
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| What | Time | Peer | Its time | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        watched_passes(program, Path(folder))
    start_up(script, program)


if __name__ == "__main__":
    main()
