"""Prints the tables on checkpoints in docs/performance.md. Each time is a median, beside a peer's from the same run."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from timing import median_seconds, output_of, row

HALFWISE = Path(os.environ["HALFWISE_PROGRAMS"], "halfwise")
SIDE = 2048  # a matrix of 16 MiB
TENSORS = 128
TURNS = 12

CONVERT = """
import sys, torch
from safetensors.torch import load_file, save_file
save_file({name: x.to(torch.bfloat16) for name, x in load_file(sys.argv[1]).items()}, sys.argv[2])
"""
RANGES = """
import sys, torch
from safetensors.torch import load_file
ranges = [torch.aminmax(x) for x in load_file(sys.argv[1]).values()]
"""


def generate(path, count):
    """Writes a safetensors file of normal weights with a deviation of 0.02, one tensor at a time."""
    size = SIDE * SIDE * 4
    header = json.dumps(
        {
            f"layers.{i}.weight": {"dtype": "F32", "shape": [SIDE, SIDE], "data_offsets": [i * size, (i + 1) * size]}
            for i in range(count)
        }
    ).encode()
    header += b" " * (-len(header) % 8)
    torch.manual_seed(0)
    with open(path, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for _ in range(count):
            file.write(torch.empty(SIDE, SIDE).normal_(std=0.02).numpy())
        file.flush()
        os.fsync(file.fileno())


def write_and_sync(path, content):
    with open(path, "wb", buffering=0) as file:
        for start in range(0, len(content), 4 << 20):
            file.write(content[start : start + (4 << 20)])
        os.fsync(file.fileno())


def in_turns(works, output):
    """Times the works in turns, in every order, since a machine's speed drifts. Each starts with nothing to flush."""
    times = [[] for _ in works]
    for order in itertools.islice(itertools.cycle(itertools.permutations(zip(works, times, strict=True))), TURNS):
        for work, own in order:
            output.unlink(missing_ok=True)
            os.sync()
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return times


def peak_anonymous(*command):
    """Returns the command's peak anonymous memory in MB, sampled every millisecond. Mapped files do not count."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            _, found, rest = Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")
            peak = max(peak, int(rest.split()[0]) if found else 0)
            time.sleep(0.001)
    if process.returncode != 0:
        raise SystemExit(f"{command} failed.")
    return peak * 1024 / 1e6


def converting(source, output):
    return [HALFWISE, "convert", source, "--set", "*=bf16", "-o", output]


def times(source, output):
    print("| What | Time | Peer | Its time | Ratio |\n|---|---|---|---|---|")
    output_of(*converting(source, output))
    result = memoryview(output.read_bytes())
    ours, python, plain = in_turns(
        [
            lambda: output_of(*converting(source, output)),
            lambda: output_of(sys.executable, "-c", CONVERT, source, output),
            lambda: write_and_sync(output, result),
        ],
        output,
    )
    row("convert", statistics.median(ours), "Python: load, cast and save", statistics.median(python))
    row("convert", statistics.median(ours), "A plain write and fsync of the result", statistics.median(plain))
    row("convert, at best", min(ours), "That write, at best", min(plain))

    python = median_seconds(lambda: output_of(sys.executable, "-c", RANGES, source))
    row(
        "inspect",
        median_seconds(lambda: output_of(HALFWISE, "inspect", source)),
        "Python: load, and each range",
        python,
    )
    tensors = [x.clone() for x in load_file(source).values()]
    works = [lambda: output_of(HALFWISE, "inspect", source, "--stats"), lambda: [x.sum() for x in tensors]]
    scanning, summing = map(statistics.median, in_turns(works, output))
    row("inspect --stats", scanning, "torch.sum, in memory", summing)


def memory(source, folder):
    """Each format is written from safetensors, and then rewritten as itself."""
    peaks = {"inspect --stats": peak_anonymous(HALFWISE, "inspect", source, "--stats")}
    for suffix in (".safetensors", ".pt", ".h5"):
        output = folder / f"out{suffix}"
        peaks[f"convert to {suffix}"] = peak_anonymous(*converting(source, output))
        if suffix != ".safetensors":
            peaks[f"convert {suffix} to {suffix}"] = peak_anonymous(
                HALFWISE, "convert", output, "--set=*=fp16", "-o", output
            )
        output.unlink()
    return peaks


def main(scale):
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, output = folder / "in.safetensors", folder / "out.safetensors"
        generate(source, TENSORS)
        times(source, output)
        python = peak_anonymous(sys.executable, "-c", CONVERT, source, output)
        small = memory(source, folder)
        generate(source, TENSORS * scale)
        large = memory(source, folder)
    print(f"\n| Peak anonymous memory | 2 GiB | {2 * scale} GiB |\n|---|---|---|")
    for what in small:
        print(f"| {what} | {small[what]:.0f} MB | {large[what]:.0f} MB |")
    print(f"| Python: load, cast and save | {python:.0f} MB | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10, help="how many times larger the second file is")
    main(parser.parse_args().scale)
