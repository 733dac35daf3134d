"""Records the curves of docs/training.md in a folder, and prints their table."""

import json
import os
import subprocess
import sys
from pathlib import Path

SAMPLES, WORDS = 32, 45
SHOWN = [0, 1, 10, 25, 49]
RUNS = {
    "fp32": [],
    "fp16": ["--set=*=fp16"],
    "bf16": ["--set=*=bf16"],
    "autocast": ["--autocast=fp16", "--loss-scale=dynamic"],
    "master": ["--set=*=fp16", "--master-weights", "--loss-scale=dynamic"],
}


def write_samples(path):
    """Returns running text that every checkout has."""
    words = (Path(__file__).parents[2] / "LICENSE").read_text().split()[100:]
    path.write_text("".join(" ".join(words[i * WORDS : (i + 1) * WORDS]) + "\n" for i in range(SAMPLES)))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    write_samples(folder / "text.txt")
    program = Path(os.environ["HALFWISE_PROGRAMS"], "halfwise")
    common = [
        "distilbert/distilgpt2",
        "--data",
        folder / "text.txt",
        "--steps=50",
        "--lr=5e-5",
        "--device=cpu",
        "--json",
    ]
    print("| Run | Options |", *(f"Step {step} |" for step in SHOWN), "Skipped | Findings | Recommended scale |")
    for name, options in RUNS.items():
        command = [program, "train", *common, *options, "--record", folder / f"{name}.h5"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode > 1:
            raise SystemExit(done.stderr)
        report = json.loads(done.stdout)
        losses = [f"{float(report['loss'][step]):.3f}" for step in SHOWN]
        kinds = ", ".join(dict.fromkeys(f["kind"] for f in report["findings"] if f["severity"] != "note"))
        cells = [name, " ".join(options), *losses, report["skipped_steps"], kinds, report["recommended_loss_scale"]]
        print("|", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit("Name the folder for the records.")
    main(Path(sys.argv[1]).absolute())
