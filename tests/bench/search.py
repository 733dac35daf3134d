"""Searches Flan-T5 for an fp16 plan, beside the list of fp32 modules that transformers ships for it."""

import copy
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from timing import output_of
from torch.utils._pytree import tree_leaves

import halfwise

PROGRAM = Path(os.environ["HALFWISE_PROGRAMS"], "halfwise")
TOLERANCE = 0.0015
TARGETS = {"small": 159, "base": 515}  # MB
PAIRS = {
    "translate English to French: The last train leaves the harbour shortly before midnight.": (
        "Le dernier train quitte le port peu avant minuit."
    ),
    "summarize: After three dry summers the village dug a second well, and the orchards have since recovered.": (
        "A second well saved the orchards."
    ),
}


def outputs_of(model, batch):
    return [leaf.double() for leaf in tree_leaves(model(**batch)) if isinstance(leaf, torch.Tensor)]


def in_eager(model, batch, wanted):
    """Returns the model's size in MB, and the worst relative error of its outputs in eager PyTorch."""
    size = sum(tensor.nbytes for tensor in [*model.parameters(), *model.buffers()])
    pairs = zip(outputs_of(model, batch), wanted, strict=True)
    return size / 1e6, max(((got - want).norm() / want.norm()).item() for got, want in pairs)


def compare(size, folder):
    name = f"google/flan-t5-{size}"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = dict(tokenizer(list(PAIRS), text_target=list(PAIRS.values()), padding=True, return_tensors="pt"))
    batch["labels"] = batch["labels"].masked_fill(batch["labels"] == tokenizer.pad_token_id, -100)
    batch["use_cache"] = False
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32).eval()
    halfwise.capture(model, batch, folder / "model.pt2", autocast=False, sizes=False)

    start = time.perf_counter()
    options = [f"--tolerance={TOLERANCE}", "--target=fp16", "--device=cpu", "--json", "-o", folder / "plan.json"]
    report = json.loads(output_of(PROGRAM, "search", folder / "model.pt2", *options))
    seconds = time.perf_counter() - start

    wanted = outputs_of(model, batch)
    ours = in_eager(halfwise.apply(copy.deepcopy(model), folder / "plan.json"), batch, wanted)
    shipped = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float16).eval()
    theirs = in_eager(shipped, batch, wanted)
    print(
        f"| {name} | {ours[0]:.1f} MB | {TARGETS.get(size, '')} | {theirs[0]:.1f} MB | {ours[0] / theirs[0]:.2f} "
        f"| {report['error']:.5f} | {ours[1]:.5f} | {theirs[1]:.5f} | {report['passes']} | {len(report['rules'])} "
        f"| {seconds:.0f} s |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Model | Plan | Target | Shipped | Ratio | Error | In eager | Shipped, in eager | Passes | Rules | Time |")
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for chosen in sys.argv[1:] or TARGETS:
            compare(chosen, Path(scratch))
