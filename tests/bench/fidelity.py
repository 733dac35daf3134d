"""Prints the table in docs/performance.md: pretrained models, verified under fp16, bf16 and five random mixed plans."""

import argparse
import json
import os
import random
import subprocess
from pathlib import Path

import skimage

MODELS = [
    "google/flan-t5-small",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-MiniLM-L6-v2",
    "openai/whisper-tiny",
    "facebook/wav2vec2-base-960h",
    "google/vit-base-patch16-224",
    "facebook/detr-resnet-50",
    "timm:resnet50.a1_in1k",
]
# PyTorch's half kernels take up to a minute for one photograph on a CPU.
ONE_PHOTOGRAPH = {"google/vit-base-patch16-224", "facebook/detr-resnet-50", "timm:resnet50.a1_in1k"}
DTYPES = ["fp16", "bf16", "fp32", "fp64"]
MIXED_PLANS, MOVED_MODULES = 5, 8


def run(model, rules, *options):
    command = [Path(os.environ["HALFWISE_PROGRAMS"], "halfwise"), "run", model, "--device=cpu", "--no-fixes", "--json"]
    if model in ONE_PHOTOGRAPH:
        command += ["--data", Path(skimage.data_dir, "astronaut.png")]
    done = subprocess.run([*command, *options, *(f"--set={rule}" for rule in rules)], capture_output=True, text=True)
    if done.returncode > 1:
        raise SystemExit(f"{model} under {rules}: {done.stderr}")
    return json.loads(done.stdout)


def outcome(report):
    return "equal" if report["verified"] else "differs"


def row(model):
    paths = [module["path"] for module in run(model, [], "--reference=none")["modules"][1:]]
    chance = random.Random(model)
    plans = [["*=fp16"], ["*=bf16"]]
    for index in range(MIXED_PLANS):
        moved = [f"{path}={chance.choice(DTYPES)}" for path in chance.sample(paths, MOVED_MODULES)]
        plans.append([f"*={DTYPES[index % len(DTYPES)]}", *moved])
    reports = [run(model, rules, "--exact") for rules in plans]

    uniform = [f"{outcome(report)}, {float(report['error']):.2%}" for report in reports[:2]]
    outcomes = [outcome(report) for report in reports[2:]]
    mixed = ", ".join(f"{outcomes.count(word)} {word}" for word in ("equal", "differs") if word in outcomes)
    return f"| `{model}` | {len(reports[0]['batches'])} | {' | '.join(uniform)} | {mixed} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    print("| Model | Batches | fp16 | bf16 | Five mixed plans |\n|---|---|---|---|---|")
    for name in parser.parse_args().models:
        print(row(name), flush=True)
