"""Records hold every measurement, h5py reads them, and Halfwise opens them again with no engine."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from torch import nn

import halfwise
from driving import HALF, PROGRAMS, answer, command, complaint, run, train

MANUAL = Path(__file__).parents[3] / "docs/formats.md"


@pytest.fixture(autouse=True)
def model():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
    layers.add_module("<b>é/", nn.Linear(3, 3))
    layers[2].weight = layers[0].weight
    batches = [torch.randn(2, 3) for _ in range(2)]
    halfwise.capture(
        layers, batches, "model.pt2", lambda y: y.square().sum() * 4, train=True, autocast=False, sizes=False
    )


def reopened(path, *options):
    """Runs `report` with a copy of the program that has no engine and no Python beside it, and with no model."""
    Path("model.pt2").unlink(missing_ok=True)
    Path("alone").mkdir(exist_ok=True)
    program = shutil.copy(PROGRAMS / "halfwise", "alone")
    return subprocess.run([program, "report", path, *options], capture_output=True, text=True)


def assert_documented(record):
    names = [*record.attrs]
    record.visititems(lambda name, item: names.append(name.split("/")[-1]))
    assert [name for name in names if f"`{name}`" not in MANUAL.read_text()] == []


@pytest.mark.parametrize("options", [["--loss-scale=dynamic", "--master-weights"], ["--reference=none"]])
def test_a_training_record(options):
    report = train(HALF, 9, "adamw", 0.01, "--record=steps.h5", *options)
    with h5py.File("steps.h5") as record:
        assert (record.attrs["halfwise_record"], record.attrs["kind"]) == (2, "train")
        assert json.loads(record.attrs["plan"])["rules"] == [{"match": "*", "dtype": "fp16"}]
        assert [*record["modules/path"].asstr()] == ["", "0", "1", "2", "<b>é/"]
        np.testing.assert_array_equal(record["steps/loss"], [float(loss) for loss in report["loss"]])
        assert record["steps/skipped"][:].nonzero()[0].tolist() == report["skipped_steps"]
        assert record["activations/abs_max"].shape == (9, 5)
        assert 0 < record["activations/abs_max"][0, 2] <= 1
        counts = record["activation_gradients"]
        others = counts["zeros"][:] + counts["inf"][:] + counts["nan"][:]
        np.testing.assert_array_equal(counts["exponents"][:].sum(2) + others, counts["count"])
        assert_documented(record)
    again = reopened("steps.h5", "--json")
    assert json.loads(again.stdout) == report
    assert again.returncode == (report["breakdown"] is not None)
    assert "'halfwise report'" in command("inspect", "steps.h5").stdout


def test_a_record_of_forward_passes():
    report, _ = run(HALF, "--record=run.h5")
    with h5py.File("run.h5") as record:
        assert record.attrs["kind"] == "run"
        assert record["batches/loss"][:].tolist() == [batch["loss"] for batch in report["batches"]]
        assert record["activations/error"][:].tolist() == [module["error"] for module in report["modules"]]
        assert_documented(record)
    printed = command("run", "model.pt2", "--set=*=fp16", "--device=cpu").stdout
    assert json.loads(reopened("run.h5", "--json").stdout) == report
    assert reopened("run.h5").stdout == printed


def engine_after_some_steps(process):
    """Waits until the command's engine has sent some training steps, and returns the engine's process id."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            if int(Path(f"/proc/{child}/io").read_text().split("wchar:")[1].split()[0]) > 200_000:
                return int(child)
        time.sleep(0.02)
    pytest.fail("The engine made no steps.")


@pytest.mark.parametrize(("name", "status", "words"), [("SIGINT", 130, "Cancelled"), ("SIGKILL", 3, "killed")])
def test_stopping_keeps_the_steps_so_far(name, status, words):
    arguments = [
        PROGRAMS / "halfwise",
        "train",
        "model.pt2",
        "--steps=1e7",
        "--device=cpu",
        "--record=part.h5",
        "--json",
    ]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        engine = engine_after_some_steps(process)
        os.kill(engine if name == "SIGKILL" else process.pid, signal.Signals[name])
        output, errors = process.communicate(timeout=60)
    report = json.loads(output)
    assert (process.returncode, report["complete"], words in errors) == (status, False, True)
    assert report["loss"][:5] == train({}, 5, "adamw", 1e-3)["loss"]
    assert json.loads(reopened("part.h5", "--json").stdout) == report


def test_a_record_never_takes_the_place_of_an_input():
    assert "which this run reads" in complaint("train", "model.pt2", "--record=./model.pt2")
    assert answer("inspect", "model.pt2")["runnable"]


def test_what_is_no_whole_record_is_refused():
    train({}, 3, "sgd", 0.01, "--record=good.h5")
    assert "no record" in complaint("report", "model.pt2")
    for edit, words in [
        (lambda record: record.attrs.modify("halfwise_record", 3), "version 3"),
        (lambda record: record.attrs.modify("outline", "{}"), "damaged"),
        (lambda record: record.pop("steps/scale"), "steps/scale is missing"),
        (lambda record: record["steps/skipped"].resize((1,)), "wrong shape"),
    ]:
        with h5py.File(shutil.copy("good.h5", "bad.h5"), "r+") as record:
            edit(record)
        assert words in complaint("report", "bad.h5")

    content, chance = Path("good.h5").read_bytes(), random.Random(0)
    for _ in range(40):
        damaged = bytearray(content[: chance.choice([None, chance.randrange(len(content))])])
        for _ in range(20):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        Path("bad.h5").write_bytes(damaged)
        assert command("report", "bad.h5").returncode in (0, 2)
