"""The built programs as a script drives them, and small models to feed them. Each test runs in a folder of its own."""

import copy
import json
import os
import subprocess
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.utils._pytree import tree_leaves

import halfwise

PROGRAMS = Path(os.environ["HALFWISE_PROGRAMS"])
HALF = {"*": "fp16"}


def command(*words):
    return subprocess.run([PROGRAMS / "halfwise", *map(str, words)], capture_output=True, text=True, timeout=600)


def answer(*words, status=(0, 1)):
    done = command(*words, "--json")
    assert done.returncode in (status if isinstance(status, tuple) else (status,)), done.stderr
    return json.loads(done.stdout)


def complaint(*words):
    done = command(*words)
    assert done.returncode == 2, done.stderr
    return done.stderr


def rule_options(rules):
    return [f"--set={match}={dtype}" for match, dtype in rules.items()]


def convert(source, rules, destination, *options):
    return answer("convert", source, *rule_options(rules), "-o", destination, *options, status=0)


def listed(path, *options):
    return {tensor["name"]: tensor for tensor in answer("inspect", path, *options)["tensors"]}


def run(rules, *options):
    """Runs model.pt2 under the rules, and returns the report and the first batch's outputs."""
    saving = ["--save-outputs", "outputs.safetensors", "--save-plan", "plan.json"]
    report = answer("run", "model.pt2", "--device", "cpu", *rule_options(rules), *saving, *options)
    saved = load_file("outputs.safetensors")
    return report, [saved[str(i)].clone() for i in range(len(saved))]


def train(rules, steps, optimizer, rate, *options):
    """Trains model.pt2 under the rules, and returns the report."""
    recipe = [f"--steps={steps}", f"--optimizer={optimizer}", f"--lr={rate}"]
    return answer("train", "model.pt2", "--device=cpu", *rule_options(rules), *recipe, *options)


def examine(model, x, rules=HALF, *options):
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    return run(rules, *options)[0]


def fix_of(finding):
    assert finding["fix"]
    return {rule["match"]: rule["dtype"] for rule in finding["fix"]}


def eager(model, *inputs):
    with torch.no_grad():
        return [leaf for leaf in tree_leaves(model(*copy.deepcopy(inputs))) if isinstance(leaf, torch.Tensor)]


def under_saved_plan(model):
    return halfwise.apply(copy.deepcopy(model), "plan.json")


def assert_bit_equal(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)


def found(report):
    return [(finding["severity"], finding["kind"], finding["module"]) for finding in report["findings"]]


def modules(report):
    return {module["path"]: module for module in report["modules"]}


class Lambda(nn.Module):
    """Calls `code(self, x)`, with the given children and parameters."""

    def __init__(self, code, **members):
        super().__init__()
        self.code = code
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x, *more):
        return self.code(self, x, *more)


def scale(factor):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, factor)
    return layer
