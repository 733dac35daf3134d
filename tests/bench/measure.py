"""Prints the table of speed and scale, or the parts of it that are named. Each peer is measured in the same run."""

import importlib
import itertools
import sys

import torch
from timing import print_table

PARTS = ["first_answer", "passes", "evaluation", "gpu", "scale"]

if __name__ == "__main__":
    parts = sys.argv[1:] or PARTS
    if unknown := [part for part in parts if part not in PARTS]:
        raise SystemExit(f"There is no benchmark '{unknown[0]}'. The comment in tests/bench/run lists them.")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print_table(itertools.chain.from_iterable(importlib.import_module(part).rows() for part in parts))
