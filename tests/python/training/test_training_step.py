"""A plan keeps how it trains, and its Python reproduces the curve in stock PyTorch."""

import copy
import json
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import halfwise
from driving import answer, complaint, convert, train

STEPS = 12
MIXED = {"*": "fp16", "1": "fp32"}


def large_loss(output, target):
    """A loss whose gradients overflow in fp16 at the first dynamic scales."""
    return 32 * functional.cross_entropy(output, target)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 3))
    inputs, targets = list(torch.randn(3, 8, 6)), list(torch.randint(3, (3, 8)))
    path = tmp_path_factory.mktemp("task") / "model.pt2"
    halfwise.capture(model, inputs, path, large_loss, targets, train=True, sizes=False)
    return model, inputs, targets, path


@pytest.mark.parametrize(
    ("rules", "optimizer", "options"),
    [
        ({}, "adamw", ["--autocast=fp16", "--loss-scale=dynamic"]),
        ({}, "sgd", ["--autocast=bf16"]),
        ({"*": "bf16"}, "adamw", []),
        ({"*": "bf16"}, "sgd", ["--master-weights"]),
        (MIXED, "adamw", ["--master-weights", "--loss-scale=dynamic"]),
        (MIXED, "adamw", ["--master-weights", "--loss-scale=100"]),
        (MIXED, "sgd", ["--loss-scale=dynamic"]),
        ({"*": "fp16"}, "sgd", ["--loss-scale=256"]),
        ({"*": "bf16", "0": "fp64"}, "adamw", ["--loss-scale=1000"]),
        ({"*": "bf16", "own:3": "fp16", "3.weight": "bf16", "3.bias": "bf16"}, "adamw", ["--loss-scale=dynamic"]),
    ],
)
def test_the_step_reproduces_the_curve_bit_for_bit(task, rules, optimizer, options):
    model, inputs, targets, path = task
    Path("model.pt2").symlink_to(path)
    shown = train(rules, STEPS, optimizer, 0.01, *options, "--exact", "--reference=none", "--save-plan=plan.json")
    assert bool(shown["skipped_steps"]) == ("--loss-scale=dynamic" in options)
    assert train({}, STEPS, optimizer, 0.01, "--plan=plan.json", "--exact", "--reference=none")["loss"] == shown["loss"]

    convert("model.pt2", {}, "step.py", "--plan=plan.json", f"--optimizer={optimizer}", "--lr=0.01")
    assert "halfwise" not in Path("step.py").read_text()
    step = runpy.run_path("step.py")["make_training_step"](copy.deepcopy(model), large_loss)
    assert [step(inputs[i % 3], targets[i % 3]).item() for i in range(STEPS)] == shown["loss"]


def test_options_overrule_the_plan_and_exports_keep_it(task):
    Path("model.pt2").symlink_to(task[3])
    plan = {"halfwise_plan": 1, "rules": [], "master_weights": True, "loss_scale": 512}
    Path("plan.json").write_text(json.dumps(plan))
    convert("model.pt2", {"*": "fp16"}, "out.safetensors", "--plan=plan.json")
    convert("out.safetensors", {}, "step.py")
    assert all(words in Path("step.py").read_text() for words in ("master weights", "init_scale=512"))

    answer("run", "model.pt2", "--plan=plan.json", "--no-master-weights", "--loss-scale=dynamic", "--save-plan=b.json")
    saved = json.loads(Path("b.json").read_text())
    assert ("master_weights" in saved, saved["loss_scale"]) == (False, "dynamic")


@pytest.mark.parametrize("fault", [{"loss_scale": -1}, {"loss_scale": [1]}, {"master_weights": "yes"}])
def test_a_plan_with_a_setting_that_is_none_is_refused(task, fault):
    Path("plan.json").write_text(json.dumps({"halfwise_plan": 1, "rules": [], **fault}))
    assert next(iter(fault)) in complaint("train", task[3], "--plan=plan.json")
