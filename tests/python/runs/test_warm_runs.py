"""What the engine keeps between runs, or has no room to keep, changes no result."""

import random

import pytest
import torch
from torch import nn

import halfwise
from driving import Lambda, assert_bit_equal, complaint, run
from warm_engine import WarmEngine


def block(self, x):
    """Writes to values that have passed a boundary, directly and through a view, and reads a child's weight."""
    y = self.norm(self.conv(x))
    kept = self.same(y[:, :2])
    y += x
    y[:, 1:].mul_(300)
    return self.act(y) + kept.mean() + self.head.weight.t().sum() * 1e-3 + self.head(y.mean((2, 3))).mean()


def network():
    def one():
        members = {"conv": nn.Conv2d(8, 8, 3, padding=1), "norm": nn.BatchNorm2d(8), "act": nn.ReLU(inplace=True)}
        return Lambda(block, same=nn.Identity(), head=nn.Linear(8, 8), **members)

    def attend(self, x):
        x = self.blocks(x).flatten(2).transpose(1, 2) * 1e-3
        return self.out(self.attention(x, x.flip(1), x.flip(1))[0]) + self.tied(x)

    attention = nn.MultiheadAttention(8, 2, batch_first=True)
    model = Lambda(attend, blocks=nn.Sequential(one(), one()), attention=attention, out=nn.Linear(8, 8))
    model.tied = nn.Linear(8, 8)
    model.tied.weight = model.out.weight
    return model.eval()


@pytest.fixture
def paths():
    torch.manual_seed(0)
    model = network()
    halfwise.capture(model, [torch.randn(2, 8, 6, 6) for _ in range(2)], "model.pt2", autocast=False, sizes=False)
    return [path or "*" for path, _ in model.named_modules()]


def test_a_warm_run_equals_a_fresh_one_under_any_budget(paths):
    choose = random.Random(9)
    dtypes = ["fp16", "bf16", "fp32", "fp64"]
    requests = [([], {}), ([("*", "fp16")], {})]
    for _ in range(14):
        rules = [*requests[-1][0], (choose.choice(paths), choose.choice(dtypes))]
        changes = [{}, {}, {}, {"reference": "fp64"}, {"reference": "none"}, {"exact": True}]
        requests.append((rules, choose.choice(changes)))

    with WarmEngine("model.pt2", HALFWISE_MEMORY="0") as forgetful:
        fresh = [forgetful.run(rules, preview=False, **options) for rules, options in requests]
        assert any("streaming" in stage for stage in forgetful.stages)
    assert any(finding["kind"] == "overflow" for report in fresh for finding in report["findings"])
    for budget in ["1GB", "1MB", "12kB"]:
        with WarmEngine("model.pt2", HALFWISE_MEMORY=budget) as engine:
            for (rules, options), wanted in zip(requests, fresh, strict=True):
                assert engine.run(rules, **options) == wanted, (budget, rules, options)


def test_the_preview_holds_the_figures_of_the_report(paths):
    with WarmEngine("model.pt2") as engine:
        engine.run([])
        report = engine.run([("*", "fp16")])
    assert report["findings"] and not engine.preview["findings"]
    assert engine.preview["batches"] == report["batches"]
    for early, late in zip(engine.preview["modules"], report["modules"], strict=True):
        assert early | {"own_error": None} == late | {"own_error": None}


@pytest.mark.parametrize("rules", [{"*": "bf16"}, {"*": "fp16", "blocks": "fp32", "attention.in_proj_bias": "fp64"}])
def test_streamed_weights_give_the_same_outputs_and_repairs(paths, monkeypatch, rules):
    held = run(rules)
    monkeypatch.setenv("HALFWISE_MEMORY", "0")
    streamed = run(rules)
    assert streamed[0] == held[0]
    assert_bit_equal(streamed[1], held[1])


def test_a_streamed_weight_that_overflows_is_found(monkeypatch):
    model = nn.Linear(3, 1)
    model.weight.data[0, :2] = 1e5
    halfwise.capture(model, torch.ones(1, 3), "model.pt2", autocast=False, sizes=False)
    monkeypatch.setenv("HALFWISE_MEMORY", "0")
    assert [(found["kind"], found["count"]) for found in run({"*": "fp16"})[0]["findings"]] == [("weight_overflow", 2)]

    monkeypatch.setenv("HALFWISE_MEMORY", "plenty")
    assert "HALFWISE_MEMORY is 'plenty', which is no size" in complaint("run", "model.pt2")


@pytest.mark.parametrize("budget", ["0", "1GB"])
def test_a_weight_of_a_vocabularys_size_is_widened_band_by_band(monkeypatch, budget):
    # Sums of small integers are exact in fp32, in any order.
    model = nn.Linear(1030, 66001, device="meta")
    model.weight = nn.Parameter(torch.randint(-9, 9, model.weight.shape, dtype=torch.int8).bfloat16())
    model.bias = nn.Parameter(torch.randint(-9, 9, model.bias.shape).bfloat16())
    x = torch.randint(-9, 9, (2, 3, 1030)).bfloat16()
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    monkeypatch.setenv("HALFWISE_MEMORY", budget)
    with torch.no_grad():
        assert_bit_equal(run({}, "--reference=none")[1], [model.float()(x.float()).bfloat16()])
