"""Times a watched training step of distilgpt2 beside a plain one in eager PyTorch, and measures memory by steps."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from timing import median_seconds, output_of, row

import halfwise

PROGRAM = Path(os.environ["HALFWISE_PROGRAMS"], "halfwise")
STEPS, ROUNDS, RATE = 6, 3, 5e-5
SHAPES = [(1, 128), (4, 128)]
OPTIMIZERS = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}
PLANS = {
    "fp32": [],
    "fp16, master weights": ["--set=*=fp16", "--master-weights", "--loss-scale=1024"],
    "pure bf16": ["--set=*=bf16"],
    "fp16 autocast": ["--autocast=fp16", "--loss-scale=1024"],
}


def eager_step(model, batch, optimizer):
    def step():
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()

    return step


def watched_seconds(capture, optimizer, options):
    """Returns the median time of a whole training step in the engine, with its record. The first step warms up."""
    common = [f"--steps={STEPS + 1}", f"--optimizer={optimizer}", f"--lr={RATE}", "--device=cpu", "--reference=none"]
    record = capture.with_suffix(".h5")
    report = json.loads(output_of(PROGRAM, "train", capture, *common, *options, "--record", record, "--json"))
    assert not report["skipped_steps"] and report["first_nonfinite_step"] is None
    return statistics.median(report["step_seconds"][1:])


def steps(folder):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).train()
    model.config.use_cache = False
    text = (Path(__file__).parents[2] / "LICENSE").read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(" ".join(text.split()[:800]), return_tensors="pt")
    print("| Step | Time | Peer | Its time | Ratio |\n|---|---|---|---|---|")
    for count, length in SHAPES:
        ids = tokens.input_ids[0, : count * length].view(count, length)
        batch = {"input_ids": ids, "labels": ids.clone()}
        halfwise.capture(model, batch, folder / "model.pt2", train=True)
        for optimizer, kind in OPTIMIZERS.items():
            if optimizer == "sgd" and count > 1:
                continue
            step = eager_step(model, batch, kind(model.parameters(), lr=RATE))
            peer, watched = [], {plan: [] for plan in PLANS}
            for _ in range(ROUNDS):
                peer.append(median_seconds(step, STEPS))
                for plan, options in PLANS.items():
                    watched[plan].append(watched_seconds(folder / "model.pt2", optimizer, options))
            for plan, times in watched.items():
                what = f"{kind.__name__}, {count} × {length} tokens, {plan}"  # noqa: RUF001
                row(what, statistics.median(times), "Eager fp32 step", statistics.median(peer))


def peak_megabytes(*command):
    """Returns the peak anonymous memory of the command, and that of its engine."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peaks = {}
    while process.poll() is None:
        try:
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            for index, pid in enumerate([process.pid, *children]):
                status = Path(f"/proc/{pid}/status").read_text()
                peaks[index] = max(peaks.get(index, 0), int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6)
            process.wait(0.02)
        except (OSError, IndexError, subprocess.TimeoutExpired):
            continue
    return peaks[0], peaks[1]


def memory(folder):
    capture, record = folder / "volumes.pt2", folder / "volumes.h5"
    output_of(PROGRAM, "capture", "example:diverging_volumes", "--train", "-o", capture)
    print("\n| Steps | Command line | Engine | Record on the disk |\n|---|---|---|---|")
    for count in (100, 1000, 10000):
        options = ["--set=*=bf16", "--master-weights", f"--steps={count}", "--device=cpu", "--record", record]
        client, engine = peak_megabytes(PROGRAM, "train", capture, *options)
        print(f"| {count:,} | {client:.0f} MB | {engine:.0f} MB | {record.stat().st_size / 1e6:.1f} MB |", flush=True)


if __name__ == "__main__":
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["steps", "memory"]:
            {"steps": steps, "memory": memory}[part](Path(scratch))
