"""What a training run says about gradients, updates and breakdowns."""

import math

import h5py
import numpy as np
import pytest
import torch
from torch import nn

import halfwise
from driving import HALF, Lambda, answer, command, found, modules, scale, train


def capture(model, x, loss=torch.sum):
    halfwise.capture(model, x, "model.pt2", loss, train=True)


def cause(report):
    finding = report["breakdown"]
    return report["first_nonfinite_step"], finding["step"], finding["phase"], finding["module"], finding["op"]


def test_a_forward_pass_that_overflows_as_the_weights_grow():
    model = nn.Sequential(scale(1), Lambda(lambda self, x: x.exp().log()))
    capture(model, torch.ones(1, 1), lambda y: -y.sum())
    report = train(HALF, 8, "sgd", 3)
    assert report["reference_loss"][4] == pytest.approx(-13)  # and fp16 ends at the exponential of 11.09
    assert cause(report) == (4, 4, "forward", "1", "aten.exp.default")
    assert found(report) == [("error", "overflow", "1")]
    done = command("train", "model.pt2", "--set=*=fp16", "--optimizer=sgd", "--lr=3", "--steps=8")
    assert done.returncode == 1
    assert done.stdout.endswith("The loss is infinite at step 4. The cause is the forward pass of step 4, in 1.\n")


@pytest.mark.parametrize("reference", ["fp32", "none"])
def test_the_backward_pass_is_blamed_at_the_branch_that_overflows(reference):
    def code(self, x):
        shared = self.first(x)
        return self.last(self.calm(shared) + self.steep(shared) + shared)

    capture(Lambda(code, first=scale(1e-3), calm=scale(1), steep=scale(400), last=scale(400)), torch.ones(1, 1))
    report = train(HALF, 3, "sgd", 1e-9, f"--reference={reference}")
    assert cause(report) == (1, 0, "backward", "steep", "aten.linear.default")
    assert found(report) == [("error", "overflow", "steep")]
    assert ("reaches 1.6e5" in report["findings"][0]["message"]) == (reference == "fp32")

    saved = train(HALF, 3, "sgd", 1e-9, f"--reference={reference}", "--loss-scale=0.125", "--master-weights")
    assert (saved["findings"], saved["skipped_steps"], saved["recommended_loss_scale"]) == ([], [], 0.125)


def test_nan_in_the_backward_pass_of_a_finite_loss():
    capture(nn.Sequential(scale(1e-4), Lambda(lambda self, x: (x * x).sqrt())), torch.ones(1, 1))
    assert cause(train(HALF, 2, "sgd", 1e-6)) == (1, 0, "backward", "1", "aten.sqrt.default")


def test_the_optimiser_is_blamed_a_step_before_the_loss_shows_it():
    capture(nn.Sequential(nn.Linear(2, 1, bias=False)), torch.tensor([[1.0, 0.0]]))
    report = train(HALF, 3, "adamw", 1e-3)
    assert cause(report) == (1, 0, "optimizer", "0", "adamw.step")
    assert found(report) == [("error", "optimizer_nonfinite", "0")]
    assert train(HALF, 3, "adamw", 1e-3, "--master-weights")["findings"] == []


def test_a_master_weight_that_outgrows_its_copy_and_a_mean_square_that_overflows():
    capture(nn.Sequential(scale(60000)), torch.full((1, 1), -1.0))
    assert cause(train(HALF, 3, "sgd", 4000, "--master-weights")) == (2, 1, "optimizer", "0", "sgd.step")
    capture(nn.Sequential(scale(1)), torch.full((1, 1), 9000.0))
    stalled = train(HALF, 3, "adamw", 0.1)
    assert (found(stalled), stalled["breakdown"]) == ([("error", "optimizer_nonfinite", "0")], None)
    assert "never move" in stalled["findings"][0]["message"]


def test_a_loss_that_fails_in_fp32_too_is_traced_and_not_laid_on_precision():
    capture(nn.Sequential(scale(1), Lambda(lambda self, x: x.sqrt() * 2)), torch.ones(1, 1))
    report = train({}, 3, "sgd", 2)
    assert cause(report) == (1, 1, "forward", "1", "aten.sqrt.default")
    assert found(report) == [("error", "nan", "1"), ("error", "reference_nonfinite", "1")]
    capture(nn.Sequential(scale(-1)), torch.ones(1, 1), lambda y: y.log().sum())
    assert cause(train({}, 1, "sgd", 1)) == (0, 0, "forward", "", "loss")


def test_an_overflow_that_does_no_harm_stays_a_note():
    capture(nn.Sequential(scale(50), Lambda(lambda self, x: x + x.pow(3).tanh())), torch.ones(1, 1))
    report = train(HALF, 4, "sgd", 0.5)
    assert (found(report), report["loss"]) == ([("note", "overflow", "1")], report["reference_loss"])


def test_an_overflow_is_judged_anew_on_another_batch():
    model = nn.Sequential(scale(1), Lambda(lambda self, x: x[:1].pow(3).tanh() + 1 / x[1:].square() * 9e4))
    capture(model, [torch.tensor([[50.0], [200.0]]), torch.tensor([[50.0], [300.0]])])
    forward = [f for f in train(HALF, 2, "sgd", 0, "--loss-scale=1")["findings"] if f["phase"] == "forward"]
    assert {(f["step"], f["severity"]) for f in forward} == {(0, "note"), (1, "error")}


def test_the_loss_is_traced_past_an_error_that_does_not_reach_it():
    hidden = Lambda(lambda self, x: 12 + 9e4 / x.square())
    capture(nn.Sequential(scale(300), hidden, Lambda(lambda self, x: x.exp())), torch.ones(1, 1))
    assert cause(train(HALF, 1, "sgd", 0)) == (0, 0, "forward", "2", "aten.exp.default")
    capture(nn.Sequential(scale(1)), [torch.ones(1, 1), torch.full((1, 1), torch.nan)])
    assert "already in this step's inputs" in train(HALF, 2, "sgd", 0)["breakdown"]["message"]


def test_a_gradient_that_is_masked_on_its_way_is_not_blamed():
    model = nn.Sequential(scale(1e-3), scale(400), Lambda(lambda self, x: x.relu().sqrt() * 400))
    capture(model, torch.tensor([[1.0], [-1.0]]))
    for reference in ("fp32", "none"):
        assert cause(train({"1": "fp16"}, 1, "sgd", 0, f"--reference={reference}"))[2:4] == ("backward", "1")


def test_the_sum_over_a_values_uses_is_blamed_and_bounds_the_scale():
    fork = Lambda(
        lambda self, x: sum(head(x).float() for head in self.heads), heads=nn.ModuleList(scale(1) for _ in range(6))
    )
    capture(nn.Sequential(scale(1), fork), torch.full((1, 1), 0.01))
    report = train(HALF, 1, "sgd", 0, "--loss-scale=16384")
    assert [(f["module"], f["op"]) for f in report["findings"]] == [("1", "sum")]
    assert train(HALF, 1, "sgd", 0, f"--loss-scale={report['recommended_loss_scale']}")["findings"] == []


def test_a_running_variance_that_overflows_is_found_though_the_loss_is_fine():
    capture(nn.Sequential(nn.BatchNorm1d(1)), torch.tensor([[-2000.0], [2000.0]]), lambda y: y[0].sum())
    report = train(HALF, 2, "sgd", 0.1)
    assert (found(report), report["breakdown"]) == ([("error", "overflow", "0")], None)
    assert "0.running_var" in report["findings"][0]["message"]


def test_a_parameter_may_be_infinite_on_purpose():
    model = Lambda(lambda self, x: (x + self.mask).softmax(0), mask=nn.Parameter(torch.tensor([0, 0, -torch.inf])))
    capture(model, torch.ones(3), lambda y: y[0])
    assert train({}, 3, "adamw", 0.1)["findings"] == []


def test_skips_that_no_scale_ends_are_an_error():
    capture(nn.Sequential(scale(1e-4), Lambda(lambda self, x: (x * x).sqrt())), torch.ones(1, 1))
    report = train(HALF, 20, "sgd", 1e-6, "--loss-scale=dynamic")
    assert [f["op"] for f in report["findings"] if f["severity"] == "error"] == ["aten.sqrt.default"]
    assert report["recommended_loss_scale"] is None


def test_scaled_steps_that_overflow_are_skipped():
    capture(nn.Sequential(scale(1)), torch.full((1, 1), 4.0))
    dynamic = train(HALF, 5, "sgd", 0.01, "--loss-scale=dynamic")
    assert (dynamic["skipped_steps"], dynamic["scale"]) == ([0, 1, 2], [65536, 32768, 16384, 8192, 8192])
    assert dynamic["loss"] == pytest.approx([4, 4, 4, 4, 3.84], rel=1e-3)
    assert {severity for severity, _, _ in found(dynamic)} == {"note"}
    static = train(HALF, 5, "sgd", 0.01, "--loss-scale=32768")
    assert (static["skipped_steps"], found(static)) == ([0, 1, 2, 3, 4], [("error", "overflow", "0")])
    assert static["recommended_loss_scale"] == 4096


def test_a_scale_saves_the_gradients_of_fp16_parameters_too():
    capture(nn.Sequential(scale(1)), torch.full((1, 1), 1e-4), lambda y: y.sum() * 1e-4)
    plain = train(HALF, 3, "sgd", 1e6)
    assert (found(plain), len(set(plain["loss"]))) == ([("warning", "gradient_underflow", "0")], 1)
    for exact in ([], ["--exact"]):
        scaled = train(HALF, 3, "sgd", 1e6, f"--loss-scale={plain['recommended_loss_scale']}", *exact)
        assert scaled["findings"] == []
        assert scaled["loss"] == pytest.approx(scaled["reference_loss"], rel=2e-3)


@pytest.mark.parametrize(
    "plan", [["--set=*=fp16"], ["--autocast=fp16", "--exact"], ["--set=1=fp16", "--reference=none"]]
)
def test_gradients_that_flush_on_the_way_name_the_cause_and_whom_it_starves(plan):
    model = nn.Sequential(scale(1), scale(1))
    capture(model, torch.ones(4000, 1), lambda y: y.sum() * 1e-8)  # each is too small, though their sum is not
    (finding,) = train({}, 2, "sgd", 1, *plan)["findings"]
    assert (finding["kind"], finding["module"], finding["phase"]) == ("gradient_underflow", "1", "backward")
    assert "0" in finding["also_in"] or "--reference=none" in plan


def test_relus_that_drift_apart_are_no_underflow():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1))
    capture(model, [torch.randn(4, 8) for _ in range(5)], lambda y: (y - 1).square().mean())
    report = train({"*": "bf16"}, 60, "adamw", 0.1, "--master-weights")
    assert (report["findings"], report["recommended_loss_scale"]) == ([], None)
    assert {module["gradients_flushed"] for module in report["modules"]} <= {0, None}


def exponents(values):
    return np.bincount(np.frexp(values[values != 0].float().numpy())[1] + 126, minlength=256)


@pytest.mark.parametrize("seed", range(3))
def test_histograms_and_shares_are_those_of_pytorchs_tensors(seed):
    torch.manual_seed(seed)
    layer, rate = nn.Linear(300, 200, bias=False), 2.0 ** (3 * seed)
    x = (torch.randn(1, 300) * 10 ** (-4 * torch.rand(300))).half().float()
    slopes = (torch.randn(200) * 10 ** (-3 * torch.rand(200))).half().float()
    capture(nn.Sequential(layer), x, lambda y: (y * slopes).sum())
    report = train(HALF, 1, "sgd", rate, "--record=steps.h5")

    true = torch.outer(slopes, x[0])
    narrow, weight = true.half(), layer.weight.detach().half()
    lost = ((weight.float() - rate * narrow.float()).half() == weight) & (narrow != 0)
    with h5py.File("steps.h5") as record:
        own = {name: values[0, 1] for name, values in record["parameter_gradients"].items()}
        assert (own["exponents"] == exponents(narrow)).all()
        assert (own["reference_exponents"] == exponents(true)).all()
        assert own["flushed"] == ((narrow == 0) & (true != 0)).sum() > 0
        assert (own["compared"], own["abs_max"]) == (true.count_nonzero(), narrow.abs().max())
        assert record["updates/lost"][0, 1] == lost.sum() > 0
        assert record["updates/lost_squares"][0, 1] == pytest.approx(
            narrow[lost].double().square().sum().item(), rel=1e-4
        )
    assert modules(report)["0"]["updates_lost"] == lost.sum().item() / narrow.count_nonzero().item()
    peak = max(true.abs().max(), slopes.abs().max())
    assert report["recommended_loss_scale"] == 2 ** math.floor(math.log2(65504 / 2 / peak))


def test_lost_updates_share_a_finding_by_class_and_master_weights_end_them():
    capture(nn.Sequential(scale(1), scale(1), scale(2**-10)), torch.ones(1, 1))
    report = train({"*": "bf16"}, 10, "sgd", 1e-4)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["module"], finding["also_in"], finding["count"]) == ("update_lost", "0", ["1"], 10)
    assert train({"*": "bf16"}, 10, "sgd", 1e-4, "--master-weights")["findings"] == []


def test_the_volumes_diverge_in_fp16_and_train_under_a_mixed_plan():
    answer("capture", "example:diverging_volumes", "--train", "-o", "model.pt2")
    pure = answer("train", "example:diverging_volumes", "--device=cpu", status=1)
    step = pure["first_nonfinite_step"]
    assert cause(pure) == (step, step, "forward", "criterion", "aten.log.default")
    assert pure["loss"][step - 1] < pure["loss"][0] / 10
    assert set(pure["loss"][step:]) == {"nan"}
    mixed = train({"*": "fp16", "criterion": "fp32"}, pure["steps"], pure["optimizer"], pure["lr"])
    assert (mixed["findings"], mixed["loss"][-1]) == ([], pytest.approx(mixed["reference_loss"][-1], rel=0.1))
