"""Runs under `torch.autocast`: the CPU's own with --exact, and otherwise CUDA's."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import halfwise
from driving import Lambda, assert_bit_equal, complaint, eager, found, run, under_saved_plan


def rotary():
    """Enters its fp32 block only when autocast is on, as Llama does, so a plain trace has no sign of the block."""

    def angles(self, x):
        positions = torch.arange(300, device=x.device)[:, None].float()
        if not torch.is_autocast_enabled(x.device.type):
            return (positions @ self.rates.float()).cos().to(x.dtype)
        with torch.autocast(x.device.type, enabled=False):
            return (positions @ self.rates.float()).cos().to(x.dtype)

    inner = Lambda(angles)
    inner.register_buffer("rates", torch.tensor([[1.0, 0.5, 0.25, 0.125]]))
    return Lambda(
        lambda self, x: self.out(self.angles(self.fc(x)) * x), fc=nn.Linear(4, 4), angles=inner, out=nn.Linear(4, 4)
    )


@pytest.mark.parametrize("rules", [{}, {"*": "bf16"}, {"angles": "fp64", "out": "bf16"}])
def test_an_exact_run_is_the_cpus_autocast_and_a_saved_plan_keeps_it(rules):
    model, x = rotary().eval(), torch.randn(300, 4)
    halfwise.capture(model, x, "model.pt2")
    report, outputs = run(rules, "--exact", "--autocast", "bf16")
    assert_bit_equal(outputs, eager(under_saved_plan(model), x))
    assert (report["autocast"], report["notes"]) == ("bf16", [])
    assert run(rules, "--autocast", "bf16")[0]["error"] < 0.02
    if not rules:
        with torch.autocast("cpu", torch.bfloat16):
            assert_bit_equal(outputs, eager(model, x))


def test_a_cpu_that_stands_in_follows_cudas_lists_also_inside_composite_operators():
    def code(self, x):
        y = self.fc(x)
        wide = y.softmax(-1)
        return y, wide, y.square(), y.sum(), functional.pad(y[None], (1, 1), "reflect"), x.to(wide.dtype)

    model, x = Lambda(code, fc=nn.Linear(4, 4)), torch.randn(4, 4)
    halfwise.capture(model, x, "model.pt2")
    outputs = run({}, "--autocast", "fp16")[1]
    half, wide = torch.float16, torch.float32
    assert [output.dtype for output in outputs] == [half, wide, wide, wide, half, wide]
    assert_bit_equal(outputs[0], copy.deepcopy(model.fc).half().float()(x.half().float()).half())
    assert run({}, "--autocast", "fp16", "--exact")[1][1].dtype == half


def test_what_cuda_bans_under_autocast_is_repaired():
    model = Lambda(
        lambda self, x: functional.binary_cross_entropy(self.fc(x).sigmoid(), x.sigmoid()), fc=nn.Linear(4, 4)
    )
    halfwise.capture(model, torch.randn(4, 4), "model.pt2")
    report = run({}, "--autocast", "fp16")[0]
    assert "unsafe to autocast" in report["findings"][0]["message"]
    assert (len(report["findings"]), report["error"] < 1e-2) == (1, True)


def test_a_cuda_block_in_the_model_applies_to_a_gpu_alone():
    def code(self, x):
        with torch.autocast("cuda", torch.float16):
            return x @ x

    halfwise.capture(Lambda(code), torch.ones(2, 2), "model.pt2")
    assert (run({})[1][0].dtype, run({}, "--exact")[1][0].dtype) == (torch.float16, torch.float32)


def test_an_overflow_under_autocast_is_found_and_a_missing_trace_is_noted():
    halfwise.capture(Lambda(lambda self, x: x @ x), torch.full((2, 2), 300.0), "model.pt2", autocast=False)
    report = run({}, "--autocast", "fp16")[0]
    assert (found(report), report["findings"][0]["fix"]) == ([("error", "overflow", "")], [])
    assert "no trace under this autocast" in report["notes"][0]
    assert "fp16 or bf16" in complaint("run", "model.pt2", "--autocast", "fp32")
