"""Training that stays finite and learns nothing, or the wrong thing, is never called fine."""

import copy

import pytest
import torch
from torch import nn

import halfwise
from driving import HALF, Lambda, command, found, scale, train

MIXED = ("--master-weights", "--loss-scale=dynamic")


def capture(model, x, loss=torch.sum):
    halfwise.capture(model, x, "model.pt2", loss, train=True, autocast=False, sizes=False)


def errors(report):
    return [(f["kind"], f["module"], f["phase"], f["op"]) for f in report["findings"] if f["severity"] == "error"]


def half_gradient(model, x, factor):
    half = copy.deepcopy(model).half()
    (half(x.half()).float().sum() * factor).backward()
    return half[0].weight.grad


@pytest.mark.parametrize("options", [MIXED, (*MIXED, "--reference=none"), ("--loss-scale=8",), ()])
def test_an_overflow_that_spoils_only_the_gradients_is_their_cause(options):
    model, x = nn.Sequential(scale(1), Lambda(lambda self, x: x.cosh().reciprocal())), torch.tensor([[13.0], [1.0]])
    assert all(half_gradient(model, x, 2.0**power).isnan() for power in (-20, 0, 10))
    capture(model, x)
    report = train(HALF, 2, "sgd", 0.01, *options)
    assert errors(report)[0] == ("overflow", "1", "forward", "aten.cosh.default")
    assert ("note", "forward") not in [(f["severity"], f["phase"]) for f in report["findings"]]
    assert report["recommended_loss_scale"] is None
    assert options or report["breakdown"]["phase"] == "forward"


def test_one_batch_that_no_scale_saves_is_an_error_among_steps_that_pass():
    model = nn.Sequential(scale(1), Lambda(lambda self, x: torch.atan2(x, 3 * x.detach())))
    assert not half_gradient(model, torch.tensor([[1e-3]]), 2.0**-10).isfinite()
    capture(model, [torch.ones(1, 1), torch.tensor([[1e-3]]), torch.ones(1, 1)], lambda y: y.sum() / 64)
    report = train(HALF, 3, "sgd", 0.01, *MIXED)
    assert (report["skipped_steps"], errors(report)) == ([1], [("overflow", "1", "backward", "aten.atan2.default")])


def test_a_derivative_that_overflows_to_zero():
    model, x = nn.Sequential(scale(1), Lambda(lambda self, x: x.asinh())), torch.tensor([[400.0]])
    assert half_gradient(model, x, 1) == 0  # and it is 1 in fp32
    capture(model, x)
    assert errors(train(HALF, 2, "sgd", 0.1)) == [("overflow", "1", "backward", "aten.asinh.default")]
    assert train({"*": "bf16"}, 2, "sgd", 0.1)["findings"] == []


def test_a_run_too_short_for_the_scale_says_so_and_a_longer_one_is_fine():
    capture(nn.Sequential(scale(1)), torch.full((1, 1), 40.0))
    options = ["train", "model.pt2", "--set=*=fp16", "--optimizer=sgd", *MIXED]
    short, long = command(*options, "--steps=6"), command(*options, "--steps=7")
    assert (short.returncode, long.returncode) == (1, 0)
    assert "too short for the scale to settle" in " ".join(short.stdout.split())
    assert "6 steps were skipped" in long.stdout


def test_skips_that_begin_late_and_do_not_end():
    capture(nn.Sequential(scale(1)), [torch.full((1, 1), x) for x in (1.0, 1.0, *[500.0] * 6)], lambda y: y.sum() / 4)
    gravest = {steps: found(train(HALF, steps, "sgd", 1e-3, *MIXED))[0][0] for steps in (4, 5, 7)}
    assert gravest == {4: "note", 5: "warning", 7: "error"}


def test_a_reference_that_fails_alone_is_an_error():
    # fp16 rounds the weight up to 1, so only the reference takes the root of a negative number.
    capture(nn.Sequential(scale(0.9999), Lambda(lambda self, x: (x - 1).detach().sqrt() + x)), torch.ones(1, 1))
    report = train(HALF, 1, "sgd", 0.1)
    assert (report["loss"], errors(report)) == ([1], [("reference_nonfinite", "1", "forward", "aten.sqrt.default")])

    capture(nn.Sequential(scale(1), Lambda(lambda self, x: (x * x).sqrt())), torch.zeros(1, 1))
    report = train(HALF, 2, "sgd", 0.1, *MIXED)
    assert ("reference_nonfinite", "1", "backward", "aten.sqrt.default") in errors(report)
