"""The optimiser's options mean what they do in PyTorch: in the engine, in the exported step, and under the probe."""

import copy
import random
import runpy
from pathlib import Path

import pytest
import torch

import halfwise
from driving import PROGRAMS, answer, complaint, convert, found

SOURCE = """
import torch
from torch import nn

class Round(torch.autograd.Function):
    forward = staticmethod(lambda context, x: (8 * x).round() / 8)
    backward = staticmethod(lambda context, gradient: gradient * BOOST * BOOST)

class Model(nn.Sequential):
    def forward(self, x):
        y = super().forward(x)
        return Round.apply(y) if BOOST else y

def build():
    torch.manual_seed(0)
    inputs = list(torch.randn(3, 16, 4))
    model = Model(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 4))
    return dict(model=model, inputs=inputs, targets=[2 * x for x in inputs], loss=nn.functional.mse_loss)
"""
STEPS = 6


def source(boost):
    Path("model.py").write_text(f"BOOST = {boost}\n{SOURCE}")
    return runpy.run_path("model.py")["build"]()


def random_settings(seed):
    chance = random.Random(seed)
    own = {"momentum": 0.9} if seed % 2 else {"betas": (0.8, 0.95), "eps": 1e-4}
    own |= {"lr": 0.03, "weight_decay": chance.choice([0, 0.1])}
    loop = {
        "clip_norm": chance.choice([0.5, 100]),
        "accumulate": chance.choice([1, 2]),
        "warmup": chance.choice([0, 4]),
    }
    words = [f"--{key.replace('_', '-')}={value}" for key, value in (own | loop).items()]
    return own, loop, [f"--optimizer={'sgd' if seed % 2 else 'adamw'}", *words]


def eager_losses(built, own, clip_norm, accumulate, warmup):
    model, losses = copy.deepcopy(built["model"]), []
    optimizer = (torch.optim.SGD if "momentum" in own else torch.optim.AdamW)(model.parameters(), **own)
    for step in range(STEPS):
        optimizer.zero_grad()
        places = [(step * accumulate + part) % 3 for part in range(accumulate)]
        shares = [built["loss"](model(built["inputs"][x]), built["targets"][x]) / accumulate for x in places]
        for share in shares:
            share.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
        optimizer.param_groups[0]["lr"] = own["lr"] * min((step + 1) / max(warmup, 1), 1)
        optimizer.step()
        losses.append(sum(shares).item())
    return losses


@pytest.mark.parametrize("seed", range(6))
def test_the_engine_and_the_exported_step_follow_pytorch(seed):
    built, (own, loop, words) = source(0), random_settings(seed)
    wanted = eager_losses(built, own, **loop)
    halfwise.capture(**built, path="model.pt2", train=True, autocast=False, sizes=False)
    report = answer("train", "model.pt2", f"--steps={STEPS}", "--device=cpu", *words)
    assert report["loss"] == pytest.approx(wanted, rel=1e-5) == report["reference_loss"]

    convert("model.pt2", {}, "step.py", *words)
    step, count = runpy.run_path("step.py")["make_training_step"](built["model"], built["loss"]), loop["accumulate"]
    losses = torch.stack([step(built["inputs"][x % 3], built["targets"][x % 3]) for x in range(STEPS * count)])
    assert losses.view(STEPS, count).mean(1).tolist() == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_a_source_trains_with_its_own_backward_code(seed):
    built, (own, loop, words) = source(1), random_settings(seed)
    report = answer(
        "train", "model.py:build", f"--steps={STEPS}", "--device=cpu", "--set=0=bf16", "--record=r.h5", *words
    )
    assert report["reference_loss"] == pytest.approx(eager_losses(built, own, **loop), rel=1e-5)
    assert report["reference_loss"] != report["loss"] == pytest.approx(report["reference_loss"], rel=0.05)
    assert answer("report", "r.h5")["loss"] == report["loss"]


def test_a_gradient_penalty_through_own_backward_code_trains_on_a_server():
    penalty = """
class Penalised(Model):
    def forward(self, x):
        y = super().forward(x := x.detach().requires_grad_())
        return y + torch.autograd.grad(y.square().sum(), x, create_graph=True)[0].square().mean()

def penalised():
    return build() | {"model": Penalised(*build()["model"])}
"""
    Path("model.py").write_text(f"BOOST = 1\n{SOURCE}{penalty}")
    wanted = eager_losses(runpy.run_path("model.py")["penalised"](), {"lr": 0.01}, 1e9, 1, 0)
    engine = f"--engine={PROGRAMS / 'halfwise-engine'}"
    report = answer("train", "model.py:penalised", f"--steps={STEPS}", "--lr=0.01", "--device=cpu", engine, status=0)
    assert report["loss"] == pytest.approx(wanted, rel=1e-5) and any("under the probe" in x for x in report["notes"])


@pytest.mark.parametrize("master", [[], ["--master-weights"]])
def test_own_backward_code_that_overflows_is_named_and_a_scale_mends_it(master):
    source(3e3)
    words = ["train", "model.py:build", "--device=cpu", "--set=*=fp16", "--optimizer=sgd", "--lr=1e-9", *master]
    cause = answer(*words, "--steps=2", status=1)["breakdown"]
    assert (cause["phase"], cause["op"]) == ("backward", "Round") and "BOOST" in cause["code"]
    assert answer(*words, "--steps=2", "--loss-scale=1024", status=1)["skipped_steps"] == [0, 1]
    scaled = answer(*words, "--steps=2", "--loss-scale=0.0001")
    assert scaled["breakdown"] is None and scaled["scale"] == pytest.approx([1e-4] * 2)
    assert scaled["loss"] == pytest.approx(scaled["reference_loss"], rel=0.02)
    assert "error" not in [severity for severity, _, _ in found(scaled)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--optimizer=adamw", "--momentum=0.9"], "AdamW has no --momentum"),
        (["--optimizer=sgd", "--eps=1"], "SGD has no --eps"),
        (["--betas=0.9"], "two numbers"),
        (["--accumulate=0"], "number of batches"),
        (["--clip-norm=-1"], "norm to clip to"),
    ],
)
def test_a_bad_option_is_named(words, cause):
    assert cause in complaint("train", "example:diverging_volumes", *words)
