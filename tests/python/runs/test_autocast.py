"""Runs under `torch.autocast`: the CPU's own with --exact, and otherwise CUDA's."""

import copy
import json
import shlex
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import halfwise
from driving import (
    Lambda,
    answer,
    assert_bit_equal,
    command,
    complaint,
    convert,
    eager,
    found,
    run,
    scale,
    train,
    under_saved_plan,
)
from halfwise.live.plans import resolve
from halfwise.runtime import Plan, make_boundaries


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


def test_a_linear_layer_on_a_transposed_input_takes_eager_pytorchs_kernel():
    model, x = Lambda(lambda self, x: self.dense(x.mT), dense=nn.Linear(96, 80, bias=False)), torch.randn(3, 96, 50)
    halfwise.capture(model, x, "model.pt2", sizes=False)
    _, outputs = run({}, "--autocast=fp16", "--exact")
    with torch.autocast("cpu", torch.float16):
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
    assert (found(report), report["findings"][0]["no_autocast"]) == ([("error", "overflow", "")], ["*"])
    assert "no trace under this autocast" in report["notes"][0]
    assert "fp16 or bf16" in complaint("run", "model.pt2", "--autocast", "fp32")


def captured_peak():
    """`up` makes values beyond fp16, which `act` and the root hand on, and `down` brings back."""
    model = Lambda(
        lambda self, x: self.last(self.down(self.act(self.up(self.first(x))))),
        first=scale(1.5),
        up=scale(1000),
        act=nn.ReLU(),
        down=scale(1e-3),
        last=scale(0.5),
    )
    x = torch.tensor([[100.0], [300.0]])
    halfwise.capture(model, x, "model.pt2", loss=lambda y, target: (y - target).mean() / 1e3, targets=x, sizes=False)
    return model, x


def test_an_overflow_is_fixed_by_leaving_autocast_and_every_file_keeps_that():
    model, x = captured_peak()
    report = run({}, "--autocast=fp16")[0]
    [finding], fix = report["findings"], report["fix"]
    assert (finding["fix"], finding["no_autocast"]) == ([], ["down", "up"])
    assert (fix["rules"], fix["no_autocast"], fix["safe"]) == ([], ["down", "up"], True)
    printed = command("run", "model.pt2", "--autocast=fp16").stdout
    options = shlex.split(printed.partition("fix: ")[2].splitlines()[0])
    report, shown = run({}, "--autocast=fp16", *options, "--exact", "--record=run.h5", "--report=run.html")
    assert not report["findings"] and not answer("report", "run.h5")["findings"]
    wanted = "--autocast fp16 --no-autocast down --no-autocast up"
    assert wanted in Path("run.html").read_text()

    convert("model.pt2", {}, "out.safetensors", "--plan=plan.json")
    assert wanted in command("inspect", "out.safetensors").stdout
    convert("out.safetensors", {}, "again.safetensors")
    assert_bit_equal(eager(halfwise.load(copy.deepcopy(model), "again.safetensors"), x), shown)
    assert train({}, 2, "sgd", 1e-9, "--plan=plan.json")["first_nonfinite_step"] is None
    assert train({}, 2, "sgd", 1e-9, "--autocast=fp16")["first_nonfinite_step"] == 0
    notes = answer("search", "model.pt2", "--plan=plan.json", "--tolerance=0.1")["notes"]
    assert any("exceptions to autocast" in note for note in notes)

    # Without autocast the matches stay in the plan, and do nothing.
    assert_bit_equal(run({}, "--plan=plan.json", "--autocast=none")[1], eager(model, x))
    assert json.loads(Path("plan.json").read_text())["no_autocast"] == ["down", "up"]


def test_a_half_module_under_autocast_is_both_moved_and_taken_out():
    captured_peak()
    fix = run({"*": "fp16"}, "--autocast=fp16")[0]["fix"]
    assert fix["safe"] and fix["no_autocast"] == ["down", "up"] and {rule["dtype"] for rule in fix["rules"]} == {"fp32"}


@pytest.mark.parametrize(
    ("kind", "dtype", "code"),
    [
        ("underflow", "fp16", lambda self, x: (x * 1e-5) @ (x * 1e-5) * 1e10),
        ("precision_loss", "bf16", lambda self, x: functional.linear(x + 300, torch.eye(8) - torch.eye(8).roll(1, 0))),
    ],
)
def test_a_warning_is_fixed_by_leaving_autocast(kind, dtype, code):
    halfwise.capture(nn.Sequential(Lambda(code)), torch.rand(8, 8), "model.pt2", sizes=False)
    report = run({}, f"--autocast={dtype}")[0]
    finding = report["findings"][0]
    assert (finding["kind"], finding["fix"], finding["no_autocast"]) == (kind, [], ["0"])
    assert report["fix"]["error"] < 1e-5


def test_a_match_that_reaches_no_module_is_refused():
    model, _ = captured_peak()
    assert "Add --autocast" in complaint("run", "model.pt2", "--no-autocast=up")
    assert "nearest names are: down" in complaint("run", "model.pt2", "--autocast=fp16", "--no-autocast=dwn")
    assert "only a module" in complaint("run", "model.pt2", "--autocast=fp16", "--no-autocast=up.weight")
    for matches, message in ((["dwn"], "nearest names are: down"), ("up", "a list of matches")):
        Path("plan.json").write_text(json.dumps({"halfwise_plan": 1, "rules": [], "no_autocast": matches}))
        assert message in complaint("run", "model.pt2", "--plan=plan.json")
        with pytest.raises(halfwise.HalfwiseError, match=message):
            under_saved_plan(model)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("match", ["block", "own:block", "own:"])
def test_a_checkpointed_call_is_repeated_with_the_same_autocast(match, reentrant):
    plan = {"halfwise_plan": 1, "rules": [], "autocast": "bf16", "no_autocast": [match]}
    Path("plan.json").write_text(json.dumps(plan))
    block = Lambda(lambda self, x: self.fc(x @ x.T @ x), fc=nn.Linear(4, 4))
    model, x = Lambda(None, first=nn.Linear(4, 4), block=block), torch.randn(3, 4)

    def gradients(call):
        model.code = lambda self, x: call(self.block, self.first(x))
        planned = under_saved_plan(model)
        planned(x).float().square().sum().backward()
        return [parameter.grad for parameter in planned.parameters()]

    checkpointed = gradients(lambda block, y: checkpoint(block, y, use_reentrant=reentrant))
    assert_bit_equal(checkpointed, gradients(lambda block, y: block(y)))
    assert not torch.is_autocast_enabled("cpu")


def test_the_boundaries_of_a_trace_leave_autocast_too():
    model = nn.Sequential(nn.Linear(4, 4), Lambda(lambda self, x: (x, x @ x.T, self.fc(x)), fc=nn.Linear(4, 4)))
    plan = Plan(autocast=torch.bfloat16, no_autocast=("own:1",))
    for module, boundary in make_boundaries(model, plan, resolve(model, plan), repair=False, for_trace=True).items():
        module.register_forward_pre_hook(boundary.enter, with_kwargs=True)
        module.register_forward_hook(boundary.leave)
    assert [x.dtype for x in eager(model, torch.randn(3, 4))] == [torch.float32, torch.float32, torch.bfloat16]
