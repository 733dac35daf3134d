"""Ranges, counts and findings name the place where something goes wrong."""

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import halfwise
from driving import (
    HALF,
    Lambda,
    command,
    complaint,
    examine,
    found,
    modules,
    run,
    scale,
)


@pytest.mark.parametrize("reference", ["fp32", "none"])
def test_an_overflow_is_counted_once_where_it_is_made(reference):
    model = nn.Sequential(scale(2), scale(1000), Lambda(lambda self, x: x - x.mean()))
    batches = [torch.tensor([[1.0], [40], [-50]]), torch.tensor([[60.0], [0.5], [0]])]
    report = examine(model, batches, HALF, "--reference", reference)
    assert found(report) == [("error", "overflow", "1")]
    assert (report["findings"][0]["op"], report["findings"][0]["count"]) == ("aten.linear.default", 3)
    assert "1.2e5" in report["findings"][0]["message"]
    assert [(m["abs_max"], m["overflow"]) for m in report["modules"][:3]] == [(60, 0), (120, 0), (2000, 3)]
    assert not report["finite"]

    text = command("run", "model.pt2", "--set", "*=fp16")
    assert text.returncode == 1
    assert text.stdout.endswith("Not safe. First overflow in 1. The outputs hold inf or NaN.\n")


def test_an_overflow_in_place_and_beside_a_mask_is_found_at_its_line():
    def code(self, x):
        y = x.masked_fill(x < 0, -torch.inf)
        y *= 1000
        return y

    report = examine(Lambda(code), torch.tensor([-1.0, 1, 100]))
    assert [(f["op"], f["count"]) for f in report["findings"]] == [("aten.mul_.Tensor", 1)]
    assert report["findings"][0]["source"] == f"{__file__}:{code.__code__.co_firstlineno + 2}"


def test_an_overflow_that_does_no_harm_is_a_note():
    report = examine(Lambda(lambda self, x: x.pow(3).tanh()), torch.tensor([100.0, 0.5]))
    assert found(report) == [("note", "overflow", "")]
    assert command("run", "model.pt2", "--set", "*=fp16").returncode == 0


def test_values_flushed_to_zero_are_counted_but_true_zeros_are_not():
    report = examine(nn.Sequential(scale(1e-4), nn.ReLU()), torch.tensor([[1e-4], [2e-4], [0], [-1e-3]]))
    assert [module["underflow"] for module in report["modules"]] == [0, 2, 0]
    assert found(report) == [("warning", "underflow", "0"), ("error", "result_wrong", "")]


def test_what_only_a_gpu_refuses_is_found_unless_the_run_is_exact():
    rules = {**HALF, "weight": "fp32", "bias": "fp32"}
    [finding] = examine(nn.LayerNorm(4), torch.randn(2, 4), rules)["findings"]
    assert (finding["kind"], finding["device"], "on a GPU" in finding["message"]) == ("dtype_mismatch", "cuda", True)
    exact = run(rules, "--exact")[0]
    assert (found(exact), len(exact["repairs"])) == ([], 1)


def test_what_only_the_cpu_refuses_is_found_only_if_the_run_is_exact():
    report = examine(Lambda(lambda self, x: torch.fft.rfft(x).abs()), torch.randn(8))
    assert (found(report), len(report["repairs"])) == ([], 1)
    assert [(f["kind"], f["device"]) for f in run(HALF, "--exact")[0]["findings"]] == [("no_kernel", "cpu")]


def test_minus_infinity_is_a_mask_only_while_the_outputs_stay_finite():
    x, huge = torch.tensor([300.0, 1]), Lambda(lambda self, x: -x.pow(4))
    assert found(examine(nn.Sequential(huge, nn.Softmax(0)), x)) == [("note", "overflow", "0")]
    assert found(examine(nn.Sequential(huge), x)) == [("error", "overflow", "0")]


def test_writes_through_out_and_back_across_a_boundary_are_watched():
    def square(self, x):
        y = x + 0
        return torch.mul(y, y, out=y)

    x = torch.tensor([[300.0]])
    assert found(examine(Lambda(square), x, HALF, "--reference", "none")) == [("error", "overflow", "")]

    def parent(self, x):
        self.child(x)
        return x - x

    model = Lambda(parent, child=Lambda(lambda self, x: x.mul_(1000).log()))
    assert found(examine(model, x, {**HALF, "child": "fp32"}))[0] == ("error", "overflow", "child")


def test_memory_that_is_not_written_yet_is_not_measured():
    def code(self, x):
        y = torch.empty(64, 128)
        y[:, :64], y[:, 64:] = x, x
        return y

    model = nn.Sequential(Lambda(lambda self, x: (x * 1000).repeat(1, 2)[:, :64] / 1000), Lambda(code))
    assert modules(examine(model, torch.ones(64, 64), {}))["1"]["abs_max"] == 1


def test_outputs_that_no_distance_describes_do_not_pass_for_equal():
    x = torch.tensor([1.0, 1.0001])
    report = examine(Lambda(lambda self, x: x.argmax()), x)
    assert report["error"] is None and report["outputs"][0]["changed"] == 1
    assert command("run", "model.pt2", "--preset=fp16").stdout.endswith("100% of the output has changed.\n")

    report = examine(Lambda(lambda self, x: x[x > 1]), x)
    assert (
        report["error"] == "inf" and "has the shape [0], and [1] in the reference" in report["findings"][-1]["message"]
    )
    assert "nothing like the fp32 reference" in command("run", "model.pt2", "--preset=fp16").stdout
    assert 0 < examine(Lambda(lambda self, x: torch.fft.rfft(x)), torch.randn(8))["error"] < 0.01


def test_a_mask_in_the_outputs_hides_neither_their_error_nor_new_infinities():
    model = Lambda(lambda self, x: (x * x).masked_fill(x < 0, -torch.inf))
    assert examine(model, torch.tensor([-1, 0.1]))["findings"] == []
    assert "that the reference has too, the error is 0.0" in command("run", "model.pt2", "--preset=fp16").stdout
    report = examine(model, torch.tensor([-1, 300.0]))
    assert (found(report), report["notes"]) == ([("error", "overflow", "")], [])


def test_an_index_out_of_range_is_bad_input():
    halfwise.capture(nn.Sequential(nn.Embedding(4, 2)), torch.tensor([1, 3]), "model.pt2", autocast=False, sizes=False)
    save_file({"input": torch.tensor([1, 9])}, "inputs.safetensors")
    assert "Check that the inputs suit the model" in complaint("run", "model.pt2", "--inputs=inputs.safetensors")
