"""GPTQ's codes: better than the nearest, the same whenever a plan is used, and made in little memory."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import halfwise
from driving import answer, assert_bit_equal, complaint, convert, run
from low_bit_models import EXACT, llama, shown, stored

RULES = {"model.layers.*": "int3_g32_asym"}


def textbook_gptq(weight, inputs, bits):
    """The algorithm as its paper has it, with the inverse Hessian, one scale for each row, and in fp64."""
    scales = (weight.abs().amax(1) / ((2**bits - 1) / 2)).double()
    hessian = inputs.double().T @ inputs.double()
    order = hessian.diagonal().argsort(descending=True)
    hessian = hessian[order][:, order] + 0.01 * hessian.diagonal().mean() * torch.eye(len(order))
    upper, rest = torch.linalg.cholesky(hessian.inverse(), upper=True), weight.double()[:, order]
    for k in range(len(order)):
        rounded = (rest[:, k] / scales).round().clamp(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) * scales
        rest[:, k:] -= ((rest[:, k] - rounded) / upper[k, k])[:, None] * upper[k, k:]
    return rest[:, order.argsort()].float()


@pytest.mark.parametrize("rows, width", [(50, 37), (7, 300)])
def test_the_codes_are_those_of_the_textbook(rows, width):
    model, x = nn.Linear(width, rows, bias=False), torch.randn(600, width) @ torch.randn(width, width)
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    _, [got] = run({"*": "int4_channel"}, "--rounding=gptq", "--no-fixes")
    wanted = x @ textbook_gptq(model.weight.data, x, 4).T
    same_rows = torch.isclose(got, wanted, atol=1e-3).all(0)
    assert same_rows.float().mean() > 0.8  # a rounding at a tie changes the rest of its row


def test_a_layer_that_is_called_twice_or_never():
    shared = nn.Linear(32, 32)
    model = nn.Sequential(shared, nn.Tanh(), nn.Linear(32, 32), shared)
    model[1].spare = nn.Linear(32, 4)
    halfwise.capture(model, torch.randn(200, 4) @ torch.randn(4, 32), "model.pt2", autocast=False, sizes=False)
    nearest, gptq = (run({"*": "int3_channel"}, "--no-fixes", f"--rounding={way}")[0] for way in ("nearest", "gptq"))
    assert gptq["error"] < nearest["error"] / 2


def test_a_saved_plan_reproduces_its_codes_whatever_else_changes(monkeypatch):
    llama()
    shown(RULES, "--rounding=gptq", "--data", "lines.txt", "--samples=6")
    convert("model", {}, "first", "--plan=plan.json", "--no-verify")
    assert str(Path.cwd()) not in Path("first/model.safetensors").read_bytes().decode(errors="replace")

    answer("cache", "--clear")
    Path("other.txt").write_text("Quite another text.")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("HALFWISE_MEMORY", "100kB")
    report = convert("model", {}, "second", "--plan=plan.json", "--data=other.txt", "--no-verify")
    assert "GPTQ was calibrated on lines.txt." in report["notes"]
    assert_bit_equal(stored("second"), stored("first"))

    shutil.move("lines.txt", "moved.txt")
    assert "from lines.txt, and fails" in complaint("convert", "model", "--plan=plan.json", "-o", "third")
    assert "other samples" in complaint("convert", "model", "--plan=plan.json", "--data=other.txt", "-o", "third")
    convert("model", {}, "third", "--plan=plan.json", "--data=moved.txt", "--no-verify")
    assert_bit_equal(stored("third"), stored("first"))
    convert("model", {}, "fourth", "--plan=plan.json", "--data=other.txt", "--rounding=gptq", "--no-verify")
    assert not all(torch.equal(x, stored("first")[name]) for name, x in stored("fourth").items())


def test_reports_name_no_cached_codes_and_changed_samples_may_be_given_again():
    llama()
    shown(RULES, "--rounding=gptq", "--data", "lines.txt", "--samples=4", "--report=run.html", "--record=run.h5")
    assert "gptq" in Path("run.html").read_text() and "&quot;codes" not in Path("run.html").read_text()
    assert b'"calibration"' in Path("run.h5").read_bytes() and b'"codes"' not in Path("run.h5").read_bytes()
    shutil.copy("lines.txt", "original.txt")
    Path("lines.txt").write_text("Quite another text.")
    assert "other samples" in complaint("convert", "model", "--plan=plan.json", "-o", "out")
    report = convert("model", {}, "out", "--plan=plan.json", "--data=original.txt", "--no-verify")
    assert "GPTQ was calibrated on original.txt." in report["notes"]


def test_a_folder_with_no_tokenizer_is_calibrated_on_its_own_batches():
    llama()
    for file in Path("model").glob("tokenizer*"):
        file.unlink()
    report = convert("model", RULES, "out", "--rounding=gptq", "--no-verify")
    assert "GPTQ was calibrated on the model's own samples." in report["notes"]


def test_without_data_it_takes_the_built_in_text_and_evaluate_shows_the_gain():
    llama()
    answer(
        "run",
        "model",
        "--set=model.layers.*=int3_g32_asym",
        "--rounding=gptq",
        "--no-fixes",
        "--save-plan=plan.json",
        *EXACT,
    )
    assert json.loads(Path("plan.json").read_text())["calibration"]["data"] == "example:text"
    plans = answer(
        "compare", "model", "plan.json", "int3_g32_asym", "stored", "--data=lines.txt", "--metric=kl", "--device=cpu"
    )["plans"]
    gptq, nearest, as_stored = (plan["metrics"]["kl"]["plan"] for plan in plans)
    assert as_stored < gptq / 10 and gptq < 0.8 * nearest
    assert plans[0]["bytes"] < plans[2]["bytes"] / 3
