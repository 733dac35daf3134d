"""Losses of precision, the fixes that findings offer, and what a wide run forecasts."""

import shlex

import pytest
import torch
from torch import nn

import halfwise
from driving import HALF, Lambda, answer, command, examine, fix_of, found, run, scale


def residual_stream():
    """Its sum passes 65504 in the second block, and a norm brings it back."""

    def block():
        return Lambda(lambda self, x: x + self.up(x.sign()), up=scale(4e4))

    norm = Lambda(lambda self, x: x / x.abs().max())
    return Lambda(
        lambda self, x: self.head(self.norm(self.blocks(x))),
        blocks=nn.Sequential(*(block() for _ in range(4))),
        norm=norm,
        head=scale(2),
    )


@pytest.mark.parametrize("reference", ["fp32", "none"])
def test_a_fix_moves_the_whole_path_of_a_large_value_to_fp32(reference):
    report = examine(residual_stream(), torch.ones(2, 1), HALF, "--reference", reference)
    assert found(report) == [("error", "overflow", "blocks.1")]
    assert found(run({**HALF, "blocks.1": "fp32"})[0]) == [("error", "overflow", "blocks.1")]

    fixed = run({**HALF, **fix_of(report["findings"][0])})[0]
    assert (found(fixed), fixed["modules"][-1]["dtype"]) == ([], "fp16")
    assert report["fix"]["safe"]
    assert report["fix"]["error"] == (fixed["error"] if reference == "fp32" else None)
    assert run(HALF, "--no-fixes")[0]["fix"] is None


def test_a_printed_fix_is_safe_to_paste_whatever_the_names():
    model = nn.Sequential()
    model.add_module("it's $(a) [b]*", Lambda(lambda self, x: x * x / x))
    halfwise.capture(model, torch.tensor([300.0]), "model.pt2", autocast=False, sizes=False)
    [line] = [line for line in command("run", "model.pt2", "--set=*=fp16").stdout.splitlines() if "fix: " in line]
    assert answer("run", "model.pt2", "--set=*=fp16", *shlex.split(line)[1:], status=0)["findings"] == []


def positions(self, x):
    angles = torch.arange(len(x)).to(x.dtype)
    return x * angles.cos()


def test_a_loss_of_precision_is_named_at_the_innermost_module_and_its_worst_operation():
    model = nn.Sequential(nn.Sequential(nn.Tanh(), Lambda(positions)), nn.Tanh())
    report = examine(model, torch.ones(1024), {"*": "bf16"})
    finding = report["findings"][0]
    assert found(report) == [("warning", "precision_loss", "0.1"), ("error", "result_wrong", "")]
    assert finding["op"] == "aten.cos.default"
    assert finding["source"] == f"{__file__}:{positions.__code__.co_firstlineno + 2}"
    assert found(run({"*": "bf16", **fix_of(finding)})[0]) == found(run(HALF)[0]) == []
    assert found(run({"*": "bf16"}, "--reference", "none")[0]) == []


def test_fp64_is_not_blamed_for_the_references_own_error():
    model, x = Lambda(lambda self, x: (x + 1e4) - 1e4), torch.rand(100)
    assert found(examine(model, x, {"*": "fp64"})) == []
    assert found(run({}, "--reference", "fp64")[0]) == [("warning", "precision_loss", "")]


def near_zero(module):
    if isinstance(module, nn.Linear):
        module.load_state_dict({"weight": torch.ones(1, 1), "bias": -torch.ones(1)})


def test_neither_a_wide_module_nor_a_relu_is_blamed_for_the_rounding_before_it():
    model = nn.Sequential(nn.Tanh(), Lambda(lambda self, x: x.pow(6)))
    assert found(examine(model, torch.randn(1000), {"0": "bf16"})) == []
    report = examine(nn.Sequential(nn.Linear(1, 1), nn.ReLU()).apply(near_zero), torch.tensor([[-9], [1.003]]))
    assert report["modules"][2]["error"] > 0.01
    assert ("warning", "precision_loss", "1") not in found(report)


@pytest.mark.parametrize(
    ("model", "x", "kind"),
    [
        (nn.Sequential(scale(1e-4), scale(1e4)), torch.full((2, 1), 1e-4), "underflow"),
        (nn.Sequential(scale(1e5), nn.Tanh()), torch.full((2, 1), 1e-3), "weight_overflow"),
        (nn.Sequential(Lambda(lambda self, x: nn.functional.normalize(x))), torch.zeros(2, 1), "nan"),
        (nn.Sequential(Lambda(lambda self, x: x.masked_fill(x < 0, -1e9).exp())), torch.randn(4), "constant_overflow"),
    ],
)
def test_each_kind_has_a_fix_that_removes_it(model, x, kind):
    finding = [finding for finding in examine(model, x)["findings"] if finding["kind"] != "result_wrong"][-1]
    assert (finding["kind"], bool(finding["source"])) == (kind, True)
    assert run({**HALF, **fix_of(finding)})[0]["findings"] == []


def test_an_fp32_run_forecasts_where_half_dtypes_would_first_fail():
    def code(self, x):
        safe = x.float().pow(2).mean().rsqrt().to(x.dtype)
        masked = x.masked_fill(x < 0, torch.finfo(x.dtype).min)
        return safe, masked, self.large(x) * 2, self.small(x * 1e-6)

    model, x = Lambda(code, large=scale(1e5), small=scale(1e-5)), torch.tensor([[300.0], [-300], [0.5]])
    report = examine(model, x, {})
    assert report["findings"] == []
    assert [(p["dtype"], p["kind"], p["module"], p["count"]) for p in report["forecast"]] == [
        ("fp16", "weight_overflow", "large", 1),
        ("fp16", "overflow", "large", 2),
        ("fp16", "underflow", "small", 3),
    ]
    assert run(HALF)[0]["forecast"] is None
