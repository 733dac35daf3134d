"""Times a training step under `halfwise watch` beside the plain one and two other tools, and measures its memory.

Each tool has a process of its own, and all take their steps in turn, so that the machine's moods reach them alike. The
mean covers all steps, with the probe's start in the first.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = Path(os.environ["HALFWISE_PROGRAMS"], "halfwise")
# The turns, the steps in a turn, and the targets of the two ways to watch.
MODELS = {"distilgpt2": (20, 1, 1.15, 1.05), "tiny": (25, 20, 1.5, None)}
TOOLS = {"plain": None, "watch": [], "watch --every 10": ["--every=10"], "detect_anomaly": None, "underflow": None}


def serve(name, tool):
    """For each line on standard input, makes that many steps and prints their time."""
    import torch
    import transformers
    from transformers.debug_utils import DebugUnderflowOverflow

    torch.manual_seed(0)
    if name == "distilgpt2":
        model, shape = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), (1, 128)
    elif name == "tiny":
        config = transformers.GPT2Config(n_layer=6, n_embd=32, n_head=2, vocab_size=100, bos_token_id=0, eos_token_id=0)
        model, shape = transformers.GPT2LMHeadModel(config), (1, 32)
    else:
        model, shape = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)), None
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=5e-5)
    if tool == "underflow":
        DebugUnderflowOverflow(model)
    print(flush=True)
    with torch.autograd.set_detect_anomaly(tool == "detect_anomaly"):
        for line in sys.stdin:
            start = time.perf_counter()
            for _ in range(int(line)):
                optimizer.zero_grad()
                ids = torch.randint(100, shape) if shape else None
                loss = (
                    model(ids, labels=ids, use_cache=False).loss if shape else model(torch.randn(4, 8)).square().mean()
                )
                loss.backward()
                optimizer.step()
            print(time.perf_counter() - start, flush=True)


@contextlib.contextmanager
def started(name, tool):
    with tempfile.TemporaryDirectory() as folder:
        watch = [] if TOOLS[tool] is None else [PROGRAM, "watch", f"--record={folder}/run.h5", *TOOLS[tool], "--"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([*watch, sys.executable, __file__, name, tool], **pipes) as process:
            process.stdout.readline()
            process.record = Path(folder, "run.h5")
            yield process
            summary = process.communicate()[0]
            assert process.returncode == 0 and (not watch or "The loss went" in summary), summary


def seconds(process, steps):
    print(steps, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def speed(name):
    turns, steps, *targets = MODELS[name]
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(started(name, tool)) for tool in TOOLS]
        times = [[seconds(process, steps) for process in processes] for _ in range(turns)]
    totals = [*map(sum, zip(*times, strict=True))]
    print(f"\n| {name}, over a plain step of {totals[0] / turns / steps * 1e3:,.1f} ms | Mean | Median turn | Target |")
    print("|---|---|---|---|")
    for place, (tool, target) in enumerate(zip([*TOOLS][1:], [*targets, None, None], strict=True), 1):
        median = statistics.median(turn[place] / turn[0] for turn in times)
        print(f"| {tool} | {totals[place] / totals[0]:.2f} | {median:.2f} | {target or ''} |", flush=True)


def megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024 / 1e6


def memory():
    print("\n| Steps | The program | `halfwise watch` | Both, over those after 1,000 | Record |\n|---|---|---|---|---|")
    with started("two layers", "watch") as process:
        child, _ = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        done, first = 0, None
        for steps in (1000, 10_000, 100_000):
            seconds(process, steps - done)
            time.sleep(4)  # for the record's next version
            done, sizes = steps, [megabytes(child), megabytes(process.pid)]
            first = first or sum(sizes)
            cells = f"{sizes[0]:.0f} MB | {sizes[1]:.1f} MB | {sum(sizes) / first:.3f}"
            print(f"| {steps:,} | {cells} | {process.record.stat().st_size / 1e6:.1f} MB |", flush=True)


if __name__ == "__main__":
    if sys.argv[-1] in TOOLS:
        serve(*sys.argv[1:])
    else:
        for part in sys.argv[1:] or [*MODELS, "memory"]:
            memory() if part == "memory" else speed(part)
