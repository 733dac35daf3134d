"""`halfwise bench`: what it reports with no GPU. No test depends on how long anything takes."""

from pathlib import Path

import pytest

from driving import answer, command, complaint

WEIGHTS = 512 * 512 * 4
SOURCE = """
import torch
from torch import nn
def build():
    model = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(4)))
    return {"model": model, "inputs": torch.ones(2, 512), "loss": lambda output: output.square().mean()}
def sharing():
    model, table = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), torch.ones(2)
    for layer in model:
        layer.register_buffer("table", table)
    return model, torch.ones(2, 2)
def bare():
    return nn.LSTM(2, 2), (torch.ones(2, 2),)
"""


@pytest.fixture(autouse=True)
def source(isolated):
    Path("model.py").write_text(SOURCE)


def variants(*options):
    report = answer("bench", "model.py:build", "--device=cpu", *options, status=0)
    assert all(variant["estimated"] and variant["seconds"] > 0 for variant in report["variants"])
    return {variant["name"]: variant for variant in report["variants"]}


def in_layers(variant):
    return pytest.approx(variant["peak_bytes"] / WEIGHTS, abs=0.1)


def test_inference_holds_the_weights_and_counts_the_casts():
    found = variants("--set=*=bf16", "--set=1=fp32")
    assert (in_layers(found["plan"]), in_layers(found["fp32"])) == (2.5, 4)
    assert found["autocast"]["peak_bytes"] > found["fp32"]["peak_bytes"]
    assert [found[name]["casts"] for name in ("plan", "fp32", "autocast")] == [3, 0, 5]


def test_a_step_holds_gradients_and_master_weights_too():
    found = variants("--set=*=bf16", "--master-weights", "--train", "--optimizer=sgd")
    assert in_layers(found["fp32"]) == 8
    assert found["plan"]["peak_bytes"] / WEIGHTS >= 2 + 2 + 4 + 4


def test_a_buffer_that_two_modules_share_is_no_refusal():
    done = command("bench", "model.py:sharing", "--device=cpu", "--set=*=bf16")
    assert done.returncode == 0 and "refuses" not in done.stdout + done.stderr


def test_a_cpu_claims_no_speed_up():
    text = command("bench", "model.py:build", "--device=cpu", "--set=*=bf16").stdout
    assert all(words in text for words in ("Memory, estimated", "say nothing about a speed-up"))
    assert "faster" not in text


def test_what_cannot_be_measured_is_refused():
    assert "needs a loss" in complaint("bench", "model.py:bare", "--train")
    assert "live model" in complaint(
        "bench", Path(answer("doctor")["executable"]).parents[1] / "share/halfwise/examples/overflowing_norm.pt2"
    )


def test_compared_plans_are_measured_too():
    stored, half = answer("compare", "model.py:build", "stored", "bf16", "--measure", "--device=cpu", status=0)["plans"]
    assert stored["estimated"] and stored["seconds"] > 0 and half["seconds"] > 0
    assert 4 * WEIGHTS <= stored["peak_bytes"] == pytest.approx(2 * half["peak_bytes"], rel=0.05)
