"""An exact run equals eager PyTorch bit for bit."""

import copy
import random
import runpy

import pytest
import torch
from torch import nn

import halfwise
from driving import (
    HALF,
    Lambda,
    answer,
    assert_bit_equal,
    convert,
    eager,
    examine,
    found,
    modules,
    rule_options,
    run,
    under_saved_plan,
)
from halfwise.runtime import PLAN_DTYPES
from small_models import image_model, language_model, values_outside_arguments


@pytest.mark.parametrize("build", [language_model, image_model, values_outside_arguments])
def test_random_plans_and_their_exports(build):
    model, x = build()
    halfwise.capture(model, x, "model.pt2")
    for name, dtype in PLAN_DTYPES.items():
        plain = eager(copy.deepcopy(model).to(dtype), x.to(dtype) if x.is_floating_point() else x)
        assert_bit_equal(run({"*": name}, "--exact")[1], plain)

    chance = random.Random(1)
    names = [name for name, _ in [*model.named_modules(), *model.named_parameters()] if name]
    for _ in range(6):
        rules = {match: chance.choice(list(PLAN_DTYPES)) for match in ["*", *chance.sample(names, 3)]}
        shown = run(rules, "--exact")[1]
        assert_bit_equal(shown, eager(under_saved_plan(model), x))
        convert("model.pt2", {}, "plan.py", "--plan=plan.json")
        assert_bit_equal(shown, eager(runpy.run_path("plan.py")["apply_plan"](copy.deepcopy(model)), x))

    answer("convert", "model.pt2", *rule_options(rules), "-o", "out.safetensors", status=0)
    fresh = build()[0]
    objects = list(map(id, fresh.parameters()))
    assert_bit_equal(shown, eager(halfwise.load(fresh, "out.safetensors"), x))
    assert list(map(id, fresh.parameters())) == objects


def test_an_empty_plan_reports_the_stored_dtypes_and_their_error():
    model = Lambda(lambda self, x: self.b(self.a(x).float()), a=nn.Linear(4, 4).half(), b=nn.Linear(4, 4))
    report = examine(model, torch.randn(2, 4).half(), {}, "--exact")
    assert [module["dtype"] for module in report["modules"]] == ["fp16", "fp16", "fp32"]
    assert 0 < report["error"] < 1e-2


def test_the_cpu_rounds_a_half_product_once_as_a_gpu_does():
    model, x = nn.Conv1d(64, 4, 9), torch.randn(2, 64, 32)
    halfwise.capture(model, x, "model.pt2")
    wanted = copy.deepcopy(model).bfloat16().float()(x.bfloat16().float()).bfloat16()
    assert_bit_equal(run({"*": "bf16"})[1], [wanted])


def test_a_plain_export_with_a_free_batch_size():
    def code(self, x):
        y = self.conv(x) + torch.zeros(1, dtype=x.dtype)
        return {"y": self.norm(y).view(x.shape[0] * 2, -1), "loss": y.square().mean()}

    model, x = Lambda(code, conv=nn.Conv1d(2, 4, 3), norm=nn.BatchNorm1d(4)).eval(), torch.randn(3, 2, 8)
    program = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    torch.export.save(program, "model.pt2")
    report, outputs = run({**HALF, "type:BatchNorm1d": "fp64"}, "--exact")
    assert_bit_equal(outputs, eager(under_saved_plan(model), x))
    assert report["loss"] == outputs[1].item()
    assert "plain torch.export" in report["notes"][0]


def test_losses_and_errors_are_per_batch_and_shapes_may_differ():
    model, loss = nn.Sequential(nn.Linear(4, 3)), nn.functional.cross_entropy
    inputs, targets = [torch.randn(2, 4), torch.randn(5, 4)], [torch.tensor([0, 1]), torch.tensor([2] * 5)]
    halfwise.capture(model, inputs, "model.pt2", loss=loss, targets=targets)
    report = run({"*": "bf16"}, "--exact", "--reference", "fp64")[0]
    narrow, wide = copy.deepcopy(model).bfloat16(), copy.deepcopy(model).double()
    for batch, x, target in zip(report["batches"], inputs, targets, strict=True):
        got, wanted = narrow(x.bfloat16()), wide(x.double())
        assert batch["loss"] == loss(got.float(), target).item()
        assert batch["reference_loss"] == loss(wanted.float(), target).item()
        assert batch["error"] == pytest.approx(((got - wanted).norm() / wanted.norm()).item())
    assert modules(report)["0"]["error"] == report["error"] == max(batch["error"] for batch in report["batches"])

    unreferenced = run({"*": "bf16"}, "--reference", "none", "--repeat", 2)[0]
    assert (unreferenced["error"], unreferenced["reference_loss"], len(unreferenced["pass_seconds"])) == (None, None, 2)
    assert unreferenced["first_pass_seconds"] > 0


def test_each_batch_follows_its_own_branch_and_a_changed_one_is_reported():
    model = Lambda(lambda self, x: x * 2 if x.max() > 1 else x[:, : int((x > 0).sum())] * 3)
    batches = [torch.tensor([[1.0001, 0.0]]), torch.tensor([[0.5, 0.0]])]
    halfwise.capture(model, batches, "model.pt2", loss=torch.sum)
    assert [batch["loss"] for batch in run({})[0]["batches"]] == [model(x).sum().item() for x in batches]
    assert found(run(HALF)[0]) == [("warning", "path_changed", "")]
    assert "the program keeps the captured one" in " ".join(convert("model.pt2", HALF, "half.pt2")["notes"])


def test_a_run_and_its_reference_share_their_dropout():
    halfwise.capture(nn.Dropout(), torch.randn(1000), "model.pt2", train=True)
    report, [output] = run(HALF)
    assert 400 < (output == 0).sum() < 600
    assert report["error"] < 1e-3
