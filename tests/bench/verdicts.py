"""Prints a table of docs/performance.md: what a default run and an export say of pretrained models in half."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import skimage
from fidelity import MODELS, ONE_PHOTOGRAPH, run


def exports(model, dtype):
    command = [Path(os.environ["HALFWISE_PROGRAMS"], "halfwise"), "convert", model, f"--preset={dtype}", "--json"]
    if model in ONE_PHOTOGRAPH:
        command += ["--data", Path(skimage.data_dir, "astronaut.png")]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([*command, "-o", Path(folder, "out.safetensors")], capture_output=True, text=True)
    if done.returncode > 1:
        raise SystemExit(f"{model} to {dtype}: {done.stderr}")
    return json.loads(done.stdout)["output"] is not None


def cell(model, dtype):
    report = run(model, [f"*={dtype}"])
    results = [output for output in report["outputs"] if not output["is_loss"] and output["error"] is not None]
    worst = max(results, key=lambda output: float(output["error"]))
    kinds = {f"`{f['kind']}` {f['severity']}": None for f in report["findings"] if f["severity"] != "note"}
    refusal = [] if exports(model, dtype) else ["not exported"]
    return ", ".join([f"`{worst['name']}` {float(worst['error']):.2%}", *kinds, *refusal])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    print("| Model | fp16 | bf16 |\n|---|---|---|")
    for name in parser.parse_args().models:
        print(f"| `{name}` | {cell(name, 'fp16')} | {cell(name, 'bf16')} |", flush=True)
