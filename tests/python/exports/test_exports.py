"""Every kind of export does what the run showed, and a model under a plan can be trained."""

import copy
import json
import pickle
import runpy
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.utils.checkpoint import checkpoint

import halfwise
from driving import HALF, Lambda, answer, assert_bit_equal, complaint, eager, rule_options, run
from small_models import image_model, language_model, mixed_as_stored, values_outside_arguments

STOCK_PYTORCH = """
import runpy, sys, torch
from torch.utils._pytree import tree_leaves
module = torch.export.load("out.pt2").module()
with torch.no_grad():
    torch.save(tree_leaves(module(torch.load("x.pt"))), "outputs.pt")
runpy.run_path("plan.py")["apply_plan"]
assert not any(name.startswith("halfwise") for name in sys.modules)
"""


def needing_repairs():
    """Under fp16 with `row` in fp32, PyTorch refuses a write, a product, a constant, an inverse and an LSTM's input."""

    def code(self, x):
        y = x * 2
        y[x[:, 0] > 0] = self.row
        weights = (y @ self.row).masked_fill(x[0] > 1, -1e9).softmax(-1)
        inverse = torch.linalg.inv(y + 9 * torch.eye(4, dtype=y.dtype))
        return {"weights": weights, "sequence": self.inner(inverse)}

    inner = Lambda(lambda self, x: self.lstm(x.float())[0], lstm=nn.LSTM(4, 4))
    return Lambda(code, row=nn.Parameter(torch.rand(4)), inner=inner).eval(), torch.randn(4, 4)


CASES = [
    (needing_repairs, {**HALF, "row": "fp32"}, []),
    (language_model, {**HALF, "attention": "fp64", "head": "bf16"}, []),
    (language_model, {"norm": "fp64"}, ["--autocast", "bf16"]),
    (image_model, {"*": "bf16", "relu": "fp32", "input:x": "fp16"}, []),
    (values_outside_arguments, {"first": "bf16"}, []),
    (mixed_as_stored, {"c": "fp64"}, []),
]


def with_snippet(model):
    code = Path("plan.py").read_text()
    assert "import halfwise" not in code
    return runpy.run_path("plan.py")["apply_plan"](copy.deepcopy(model))


@pytest.mark.parametrize(("build", "rules", "options"), CASES)
def test_a_program_a_snippet_and_weights_all_do_what_was_shown(build, rules, options):
    model, x = build()
    halfwise.capture(model, x, "model.pt2", autocast=bool(options))
    shown = run(rules, "--exact", *options)[1]
    answer("convert", "model.pt2", *rule_options(rules), *options, "--exact", "-o", "out.pt2", status=0)
    for name in ("plan.py", "out.safetensors"):
        answer("convert", "model.pt2", "--plan=plan.json", "-o", name, status=0)

    assert_bit_equal(eager(torch.export.load("out.pt2").module(), x), shown)
    assert_bit_equal(eager(with_snippet(model), x), shown)
    assert_bit_equal(eager(halfwise.load(build()[0], "out.safetensors"), x), shown)
    if build is needing_repairs:
        torch.save(x, "x.pt")
        subprocess.run([sys.executable, "-I", "-c", STOCK_PYTORCH], check=True)
        assert_bit_equal(torch.load("outputs.pt"), shown)


class Coder(nn.Module):
    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)
        self.register_buffer("gain", torch.tensor(24**0.5).to(dtype), persistent=False)

    def encode(self, x):
        return self.b(self.a(x) * self.gain).sin()


def test_exports_hold_for_another_method_and_for_buffers_that_no_checkpoint_has():
    model, x = Coder().eval(), torch.randn(8, 4)
    halfwise.capture(model, x, "model.pt2", method="encode", autocast=False)
    shown = run({**HALF, "b": "fp32", "input:x": "fp16"}, "--exact")[1]
    for name in ("plan.py", "out.safetensors"):
        answer("convert", "model.pt2", "--plan", "plan.json", "-o", name, status=0)
    apply_plan = runpy.run_path("plan.py")["apply_plan"]
    for converted in (apply_plan(apply_plan(model)), halfwise.load(Coder(torch.bfloat16), "out.safetensors")):
        assert_bit_equal(eager(copy.deepcopy(converted).encode, x), shown)


def test_a_plan_in_one_dtype_is_a_few_lines_that_cast_a_repeated_input_once():
    model = Lambda(lambda self, x, again, filled: filled.append(x is again) or self.fc(x), fc=nn.Linear(2, 2))
    save_file(model.state_dict(), "in.safetensors")
    answer("convert", "in.safetensors", "--set=*=bf16", "-o", "plan.py", status=0)
    assert len(Path("plan.py").read_text().splitlines()) < 20
    x, filled = torch.ones(2), []
    assert (with_snippet(model)(x, x, filled).dtype, filled) == (torch.bfloat16, [True])


def test_a_later_plan_takes_the_place_of_an_earlier_one_also_after_pickling():
    model, x = Coder(), torch.randn(8, 4)
    save_file(model.state_dict(), "in.safetensors")
    answer("convert", "in.safetensors", "--set=b=fp64", "-o", "plan.py", status=0)
    earlier = halfwise.apply(copy.deepcopy(model), write_plan({"a": "fp64", "input:x": "fp16"}, method="encode"))
    earlier = pickle.loads(pickle.dumps(earlier))
    wanted = model.b(copy.deepcopy(model.a).double()(x.half().double()).float() * model.gain).sin()
    assert_bit_equal(earlier.encode(x), wanted)
    assert_bit_equal(with_snippet(earlier).encode(x), with_snippet(model).encode(x))


def test_a_name_stays_text_in_a_snippet():
    name = 'a"]\n$DTYPES \\ [*]'
    model = nn.Sequential()
    model.add_module(name, nn.Linear(1, 1))
    save_file(model.state_dict(), "in.safetensors")
    answer("convert", "in.safetensors", "--set", "a*bias=fp64", "-o", "plan.py", status=0)
    assert [parameter.dtype for parameter in with_snippet(model).parameters()] == [torch.float32, torch.float64]


def test_a_program_keeps_names_and_ties_drops_the_loss_and_refuses_another_branch():
    model = Lambda(lambda self, x: self.b(self.a(x)) if x.sum() > 0 else x, a=nn.Linear(2, 2), b=nn.Linear(2, 2))
    model.b.weight = model.a.weight
    x = torch.ones(3, 2)
    halfwise.capture(model, {"x": x}, "model.pt2", loss=nn.functional.mse_loss, targets=x, autocast=False)
    answer("convert", "model.pt2", "--set", "a=bf16", "-o", "out.pt2", status=0)
    program = torch.export.load("out.pt2")
    assert_bit_equal(program.state_dict, dict(model.bfloat16().state_dict()))
    assert answer("inspect", "out.pt2")["bytes"] == 2 * (4 + 2 + 2)
    assert_bit_equal(program.module()(x=x), model(x.bfloat16()).float())
    with pytest.raises(RuntimeError, match="another branch"):
        program.module()(x=-x)


def test_exports_that_cannot_be_made_leave_nothing_behind():
    halfwise.capture(nn.BatchNorm1d(1).apply(lambda norm: norm.running_var.fill_(1e5)), torch.ones(2, 1), "model.pt2")
    save_file({"w": torch.ones(1)}, "in.safetensors")
    for name in ("out.pt2", "folder"):
        assert answer("convert", "model.pt2", "--set", "*=fp16", "-o", name, status=1)["output"] is None
    assert "weights only" in complaint("convert", "in.safetensors", "-o", "out.pt2")
    assert "folder does not exist" in complaint("convert", "model.pt2", "-o", "nowhere/out.pt2")
    assert {path.name for path in Path().iterdir()} - {"cache"} == {"model.pt2", "in.safetensors"}


def test_a_saved_plan_lists_its_repairs_until_it_is_edited():
    model, x = needing_repairs()
    halfwise.capture(model, x, "model.pt2", autocast=False)
    run({"*": "fp32"})
    assert json.loads(Path("plan.json").read_text())["repairs"] == []
    edited = {**json.loads(Path("plan.json").read_text()), "rules": [{"match": "*", "dtype": "fp16"}]}
    Path("edited.json").write_text(json.dumps(edited))
    assert_bit_equal(eager(halfwise.apply(copy.deepcopy(model), "edited.json"), x), run(HALF, "--exact")[1])

    save_file(model.state_dict(), "in.safetensors")
    carried = answer("convert", "in.safetensors", "--plan", "plan.json", "-o", "out.safetensors")
    assert {repair["kind"] for repair in carried["repairs"]} == {"constant_overflow", "no_kernel", "dtype_mismatch"}
    unchecked = answer("convert", "in.safetensors", "--plan", "edited.json", "-o", "out.safetensors")
    assert (unchecked["repairs"], "unchecked" in " ".join(unchecked["notes"])) == (None, True)


def write_plan(rules, **more):
    listed = [{"match": match, "dtype": dtype} for match, dtype in rules.items()]
    Path("plan.json").write_text(json.dumps({"halfwise_plan": 1, "rules": listed, **more}))
    return "plan.json"


@pytest.mark.parametrize("reentrant", [False, True])
def test_training_through_boundaries_repairs_and_checkpoints(reentrant):
    def middle(self, x):
        y = self.wide(x)
        y[:1] = self.row
        return y * x

    def code(self, x, checkpointed):
        x = self.first(x)
        return checkpoint(self.middle, x, use_reentrant=reentrant) if checkpointed else self.middle(x)

    inner = Lambda(middle, wide=nn.Linear(4, 4), row=nn.Parameter(torch.ones(4)))
    model, x = Lambda(code, first=nn.Linear(4, 4), middle=inner), torch.randn(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    halfwise.apply(model, write_plan({"middle": "bf16", "middle.wide": "fp64", "middle.row": "fp32"}))

    plain = torch.autograd.grad(model(x, False).square().mean(), list(model.parameters()))
    losses = []
    for step in range(20):
        optimizer.zero_grad()
        losses.append(model(x, True).square().mean())
        losses[-1].backward()
        if step == 0:
            assert_bit_equal([parameter.grad for parameter in model.parameters()], list(plain))
        optimizer.step()
    assert losses[-1] < losses[0] * 0.7


def test_a_model_under_a_plan_survives_an_interrupt_and_can_be_captured():
    def code(self, x):
        if x.sum() > 99:
            raise KeyboardInterrupt
        return self.fc(x)

    model, x = nn.Sequential(Lambda(code, fc=nn.Linear(2, 2))), torch.ones(1, 2)
    halfwise.apply(model, write_plan({"*": "bf16", "0": "fp64"}))
    before = eager(model, x)
    with pytest.raises(KeyboardInterrupt):
        model(x * 99)
    assert_bit_equal(eager(model, x), before)
    assert not torch.overrides.has_torch_function((x,))
    halfwise.capture(model, x, "model.pt2", autocast=False)
    assert_bit_equal(run({}, "--exact")[1], before)


def test_a_repair_draws_its_random_numbers_once():
    attention = nn.MultiheadAttention(4, 1, dropout=0.5)
    model = Lambda(lambda self, x: (self.attention(x, x, x)[0], torch.rand(1)), attention=attention)
    x, draws = torch.randn(3, 4), []
    for candidate in (model, halfwise.apply(copy.deepcopy(model), write_plan({"attention.out_proj": "fp64"}))):
        torch.manual_seed(1)
        draws.append(candidate(x))
    torch.testing.assert_close(*draws)


def test_apply_holds_no_second_copy_of_the_weights():
    model = nn.Sequential(*(nn.Linear(8, 8, bias=False) for _ in range(5)))
    old = [weakref.ref(parameter.untyped_storage()) for parameter in model.parameters()]
    alive = []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.Tensor.to:
                alive.append(sum(storage() is not None for storage in old))
            return func(*args, **(kwargs or {}))

    with Watching():
        halfwise.apply(model, write_plan(HALF))
    assert alive == [5, 4, 3, 2, 1]


def test_show_opens_the_window_on_a_capture_and_then_removes_it(monkeypatch):
    Path("window").write_text('#!/bin/sh\ncp "$1" model.pt2\n')
    Path("window").chmod(0o700)
    monkeypatch.setenv("HALFWISE_EXECUTABLE", str(Path("window").resolve()))
    monkeypatch.setenv("DISPLAY", ":0")
    assert halfwise.show(nn.Linear(2, 2), torch.ones(1, 2), loss=torch.sum, autocast=False).wait() == 0
    assert run({})[0]["loss"] is not None
    assert list(Path("cache/halfwise/captures").iterdir()) == []

    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(halfwise.HalfwiseError, match="no display"):
        halfwise.show(nn.Linear(2, 2), torch.ones(1, 2))
