"""Buffers that a forward pass updates: averages that stop moving, and the statistics of a repaired norm."""

import copy
import json
import random
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn

import halfwise
from driving import Lambda, assert_bit_equal, command, found, rule_options, run, train, under_saved_plan

BF16 = {"0": "bf16"}


def assigning(self, x, rate):
    self.state = (1 - rate) * self.state + rate * x


def assigning_data(self, x, rate):
    self.state.data = (1 - rate) * self.state.data + rate * x


def by_index(self, x, rate):
    self.state[:2] += rate * (x[:2] - self.state[:2])


UPDATES = {
    "lerp_": lambda self, x, rate: self.state.lerp_(x, rate),
    "mul_ and add_": lambda self, x, rate: self.state.mul_(1 - rate).add_(x, alpha=rate),
    "copy_": lambda self, x, rate: self.state.copy_(self.state + rate * (x - self.state)),
    "through fp32": lambda self, x, rate: self.state.copy_(self.state.float().lerp_(x.float(), rate)),
    "out": lambda self, x, rate: torch.lerp(self.state, x, rate, out=self.state),
    "foreach": lambda self, x, rate: torch._foreach_lerp_([self.state], [x], rate),
    "assigned": assigning,
    "data assigned": assigning_data,
    "by index": by_index,
}


def tracker(update, rate, start, frozen_parameter=False):
    def code(self, x):
        y = x * self.state.clone()
        with torch.no_grad():
            update(self, x.mean(0), rate)
        return y

    module = Lambda(code)
    if frozen_parameter:
        module.state = nn.Parameter(torch.full((4,), start), requires_grad=False)
    else:
        module.register_buffer("state", torch.full((4,), start))
    return module


def captured(first, x):
    model = nn.Sequential(first, nn.Linear(4, 1)).train()
    halfwise.capture(model, x, "model.pt2", torch.mean, train=True, autocast=False, sizes=False)
    return model


def under(model, rules):
    plan = {"halfwise_plan": 1, "rules": [{"match": match, "dtype": dtype} for match, dtype in rules.items()]}
    Path("plan.json").write_text(json.dumps(plan))
    return under_saved_plan(model)


def losses_at_rest(model, x, steps):
    return [model(x).mean().item() for _ in range(steps)]


def stalls(rules, steps, *options):
    report = train(rules, steps, "sgd", 0, *options)
    return [f["module"] for f in report["findings"] if (f["kind"], f["op"]) == ("update_lost", "buffer")]


@pytest.mark.parametrize("way", UPDATES)
def test_an_average_that_stops_moving(way):
    x = torch.full((2, 4), 3.0)
    model = captured(tracker(UPDATES[way], 5e-4, 1.0), x)
    assert len(set(losses_at_rest(under(model, BF16), x, 8))) == 1
    report = train(BF16, 8, "sgd", 0, "--master-weights")
    assert found(report) == [("warning", "update_lost", "0")]
    assert report["reference_loss"] == pytest.approx(losses_at_rest(model, x, 8), rel=1e-6)


def test_a_frozen_teacher_and_a_counter_stop_moving_too():
    captured(tracker(assigning_data, 5e-4, 1.0, frozen_parameter=True), torch.full((2, 4), 3.0))
    assert stalls(BF16, 5, "--reference=none") == ["0"]
    captured(tracker(lambda self, x, rate: self.state.add_(1), 0, 250.0), torch.ones(2, 4))
    assert [stalls(rules, steps) for rules, steps in [(BF16, 6), (BF16, 8), ({"0": "fp16"}, 8)]] == [[], ["0"], []]


def test_an_assignment_that_widens_its_buffer_keeps_it_moving():
    x = torch.full((2, 4), 3.0)
    model = captured(tracker(lambda self, x, rate: assigning(self, x.float(), rate), 0.25, 1.0), x)
    report = train(BF16, 40, "sgd", 0, "--exact")
    assert report["findings"] == []
    assert report["loss"] == pytest.approx(losses_at_rest(under(model, BF16), x, 40), rel=1e-6)


def test_an_assignment_leaves_the_old_values_to_the_backward_pass():
    def code(self, x):
        y = self.fc(x) * self.state
        self.state = self.state + 1
        return y

    model, x = Lambda(code, fc=nn.Linear(4, 4)), torch.full((2, 4), 50.0)
    model.register_buffer("state", torch.ones(4))
    halfwise.capture(model, x, "model.pt2", torch.mean, train=True, autocast=False, sizes=False)
    report = train({"*": "fp16"}, 3, "sgd", 0, "--loss-scale=dynamic")
    assert report["skipped_steps"]
    assert report["reference_loss"] == pytest.approx(losses_at_rest(model, x, 3), rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_an_average_is_reported_if_and_only_if_it_ends_far_off(seed):
    chance = random.Random(seed)
    rate, start = [0.3, 0.1, 0.002][seed % 3], chance.uniform(1, 2)
    x = torch.full((2, 4), start * (1.002 if seed == 5 else chance.uniform(1.3, 2)))
    model = captured(tracker(UPDATES["lerp_"], rate, start), x)
    settled = under(model, BF16)
    losses_at_rest(settled, x, 2000)
    is_far_off = (settled[0].state.float() / x[0] - 1).abs().max() > 0.05
    assert is_far_off == (seed == 2)
    assert [stalls(BF16, steps) for steps in (3, 80)] == [["0"] * int(is_far_off)] * 2


def test_running_statistics_stall_at_a_small_momentum_only():
    batches = [torch.randn(32, 4) * 1.3 + 2 for _ in range(3)]
    captured(nn.BatchNorm1d(4), batches)
    assert stalls(BF16, 100) == []
    captured(nn.BatchNorm1d(4, momentum=1e-3), batches)
    assert (stalls(BF16, 20), stalls(BF16 | {"0.running_*": "fp32"}, 20)) == (["0"], [])


@pytest.mark.parametrize(
    ("norm", "odd"),
    [(nn.BatchNorm1d, "norm.running_*"), (nn.BatchNorm1d, "norm.weight"), (nn.InstanceNorm1d, "norm.weight")],
)
def test_a_repaired_norm_updates_its_statistics_everywhere(norm, odd):
    layer = norm(4, momentum=1e-3 if "running" in odd else 0.5, affine=True, track_running_stats=True)
    model = Lambda(
        lambda self, x: self.norm(x) + self.norm.running_var[:, None].clone().to(x.dtype), norm=layer
    ).train()
    x, rules = torch.randn(3, 4, 8) * 2 + 1, {"*": "bf16", odd: "fp32"}
    halfwise.capture(model, x, "model.pt2", torch.mean, train=True, autocast=False)
    assert run(rules, "--exact")[0]["repairs"]
    for name in ("plan.py", "export.pt2"):
        assert command("convert", "model.pt2", "--plan=plan.json", "-o", name).returncode == 0
    ways = [
        under_saved_plan(model),
        runpy.run_path("plan.py")["apply_plan"](copy.deepcopy(model)),
        torch.export.load("export.pt2").module(),
        torch.compile(under_saved_plan(model), backend="aot_eager"),
    ]
    losses = [[way(x).float().mean().item() for _ in range(10)] for way in ways]
    assert losses == [train(rules, 10, "sgd", 0, "--exact")["loss"]] * len(ways)
    losses_at_rest(model, x, 10)
    for way in ways:
        torch.testing.assert_close(way.norm.running_var.float() - 1, layer.running_var - 1, rtol=0.02, atol=0)


def test_a_repaired_call_fills_each_of_its_out_arguments():
    def code(self, x):
        product, q, r = x.new_zeros(4, 4), x.new_empty(0), x.new_zeros(4, 4)
        torch.mm(x, self.table, out=product)
        torch.linalg.qr(product, out=(q, r))
        return q @ r

    model, x = Lambda(code, table=nn.Parameter(torch.randn(4, 4), requires_grad=False)), torch.randn(4, 4)
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    rules = {"*": "fp16", "table": "fp32"}
    (shown,) = run(rules, "--exact")[1]
    torch.testing.assert_close(shown.float(), x @ model.table, rtol=0, atol=0.02)
    for name in ("plan.py", "export.pt2"):
        assert command("convert", "model.pt2", *rule_options(rules), "-o", name).returncode == 0
    pasted = runpy.run_path("plan.py")["apply_plan"](copy.deepcopy(model))
    for way in (under_saved_plan(model), pasted, torch.export.load("export.pt2").module()):
        assert_bit_equal(way(x), shown)
