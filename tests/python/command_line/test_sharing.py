"""What the command line gives to people: operations, comparisons, reports, sheets, colour and help."""

import csv
import json
import os
import pty
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import PROGRAMS, Lambda, answer, command, complaint

ODD_NAME = '=<script>"a,b"'


class Square(nn.Module):
    def forward(self, x):
        return x * x


@pytest.fixture
def model():
    model = nn.Sequential()
    for name, module in {"fc": nn.Linear(8, 8), ODD_NAME: Square(), "norm": nn.LayerNorm(8)}.items():
        model.add_module(name, module)
    model.x = 1000 * torch.randn(16, 8)
    halfwise.capture(
        model, model.x, "model.pt2", loss=nn.functional.mse_loss, targets=torch.ones(16, 8), autocast=False, sizes=False
    )
    return model


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def on_a_terminal(*words, **environment):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    with subprocess.Popen([PROGRAMS / "halfwise", *words], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError):  # which is how a terminal ends
            while True:
                output += screen.read(4096)
    return output.decode()


def test_operations_histograms_and_headroom_are_those_of_pytorch(model):
    report = answer("run", "model.pt2", "--preset=fp16", "--exact", "--device=cpu", "--operations=fc", status=1)
    values = model.fc.half()(model.x.half()).detach().double().abs()
    (operation,) = report["operations"]
    assert (operation["op"], operation["abs_max"], operation["values"]) == ("aten.linear.default", values.max(), 128)
    modules = {module["path"]: module for module in report["modules"]}
    exponents = values[values > 0].log2().floor().long()
    first = exponents.min().item()
    assert modules["fc"]["exponents"] == {"first": first, "counts": torch.bincount(exponents - first).tolist()}
    assert modules["fc"]["headroom"] == pytest.approx(65504 / values.max().item())
    assert modules[ODD_NAME]["headroom"] == 0 and modules["fc"]["peak"] == values.max()

    assert "return x * x" in command("run", "model.pt2", "--operations=type:Square").stdout
    assert "operations" not in answer("run", "model.pt2")
    assert "matches nothing" in complaint("run", "model.pt2", "--operations=fcc")


def test_a_peak_leaves_out_masks_and_wider_results():
    def masked(_, x):
        return x.masked_fill(x < 0, torch.finfo(x.dtype).min), (x.float() * 1e6).mean().sign()

    halfwise.capture(Lambda(masked), torch.tensor([-2.0, 4.0]), "model.pt2", autocast=False, sizes=False)
    (root,) = answer("run", "model.pt2", "--preset=fp16")["modules"]
    assert (root["abs_max"], root["peak"], root["headroom"]) == (4e6, 4, 65504 / 4)


def test_a_report_and_a_sheet_keep_names_as_text_and_come_from_a_record_too(model):
    files = ["--report=a.html", "--csv=a.csv", "--record=run.h5"]
    report = answer("run", "model.pt2", "--preset=fp16", *files, status=1)
    page = Page("a.html")
    assert f"First overflow in {ODD_NAME}" in page.text and "return x * x" in page.text
    assert "svg" in page.tags and "script" not in page.tags and not {"src", "href"} & page.attributes
    with open("a.csv", newline="") as file:
        rows = {row["path"]: row for row in csv.DictReader(file)}
    assert int(rows["'" + ODD_NAME]["overflow"]) == report["findings"][0]["count"]
    assert float(rows["fc"]["error"]) == next(each["error"] for each in report["modules"] if each["path"] == "fc")

    answer("report", "run.h5", "--report=b.html", "--csv=b.csv", status=1)
    assert Page("b.html").text == page.text and Path("b.csv").read_text() == Path("a.csv").read_text()
    assert "would write over" in complaint("run", "model.pt2", "--report=model.pt2")
    assert "would write over" in complaint("report", "run.h5", "--csv=run.h5")
    assert "would write over" in complaint("run", "model.pt2", "--save-outputs=model.pt2")
    assert "--report and --csv would both write" in complaint("run", "model.pt2", "--report=one", "--csv=./one")

    losses = answer("train", "model.pt2", "--steps=3", "--report=c.html", "--csv=c.csv")["loss"]
    with open("c.csv", newline="") as file:
        assert [float(row["loss"]) for row in csv.DictReader(file)] == losses
    assert "Training: as stored" in Page("c.html").text


def test_plans_are_compared_as_their_own_runs_measure_them(model):
    plan = {"halfwise_plan": 1, "rules": [{"match": "fc", "dtype": "bf16"}]}
    Path("mine.json").write_text(json.dumps(plan))
    project = {**plan, "halfwise_project": 1, "model": {"source": "x"}, "plans": [{"name": "kept", "plan": plan}]}
    Path("work.halfwise").write_text(json.dumps(project))
    words = ["stored", "fp16", "bf16,norms-fp32", "mine.json", "work.halfwise"]
    plans = answer("compare", "model.pt2", *words, "--report=a.html", status=0)["plans"]
    assert [(each["name"], each["bytes"], each["errors"] > 0) for each in plans] == [
        ("stored", 352, False),
        ("fp16", 176, True),
        ("bf16,norms-fp32", 208, False),
        ("mine", 208, False),
        ("kept", 208, False),
    ]
    alone = answer("run", "model.pt2", "--plan=work.halfwise")
    assert (plans[4]["error"], plans[4]["loss"]) == (alone["error"], alone["loss"])
    assert "bf16,norms-fp32" in Page("a.html").text
    assert "no preset 'fp61'" in complaint("compare", "model.pt2", "fp61")
    assert "--measure runs the live model" in complaint("compare", "model.pt2", "fp16", "--measure")


def test_presets_apply_to_a_bare_checkpoint_before_its_rules():
    model = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.Linear(2, 2))
    save_file(model.state_dict(), "in.safetensors")
    answer("convert", "in.safetensors", "--set=2=bf16", "--preset=fp16,norms-fp32", "-o", "out.safetensors", status=0)
    dtypes = {name[0]: tensor.dtype for name, tensor in load_file("out.safetensors").items() if "bias" in name}
    assert dtypes == {"0": torch.float16, "1": torch.float32, "2": torch.bfloat16}


def test_a_folder_that_is_named_like_a_function_runs_no_code():
    Path("x.py").write_text("open('ran', 'w')")
    Path("x.py:f").mkdir()
    Path("x.py:f/config.json").write_text("{}")
    save_file({"w": torch.ones(1)}, "x.py:f/model.safetensors")
    complaint("run", "x.py:f/model.safetensors")
    assert not Path("ran").exists()


def test_colour_and_progress_are_for_terminals_alone(model):
    words = ["run", "model.pt2", "--preset=fp16"]
    piped, shown = command(*words), on_a_terminal(*words)
    assert "\x1b" not in piped.stdout + piped.stderr
    assert "\x1b[31mNot safe. First overflow" in shown and "% Running batch" in shown
    assert piped.stdout in re.sub(r"\x1b\[[0-9;]*m", "", shown).replace("\r\n", "\n")
    assert not re.search(r"\x1b\[[0-9;]*m", on_a_terminal(*words, NO_COLOR="1"))


def test_every_example_in_the_help_uses_options_that_its_command_has():
    listed = command("--help").stdout.split("Subcommands:")[1].split("Examples:")[0]
    names = re.findall(r"^  ([a-z]+) {3,}", listed, re.MULTILINE)
    helps = {name: command(name, "--help").stdout.split("Examples:") for name in names}
    assert len(helps) > 10
    for name, (_, examples) in helps.items():
        assert f"halfwise {name}" in examples
        for used, rest in re.findall(r"halfwise (\w+)(.*)", examples):
            assert all(option in helps[used][0] for option in re.findall(r"--[a-z-]+", rest.partition(" -- ")[0]))
