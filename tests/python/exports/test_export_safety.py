"""Whatever goes wrong during an export, every file is either as it was or whole."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from driving import PROGRAMS, command, complaint, convert, listed

NAMES = ["out.safetensors", "out.pt", "out.h5", "out"]


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def earlier_export(name):
    save_file({"w": torch.ones(2)}, "small.safetensors")
    convert("small.safetensors", {}, name)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("rewrites", [False, True], ids=["new", "rewritten"])
def test_a_full_disk(name, rewrites):
    earlier_export(name)
    save_file({"w": torch.ones(300_000)}, "in.safetensors")
    source = name.replace("out", "source") if rewrites else "in.safetensors"
    convert("in.safetensors", {}, source)
    before = files()
    done = subprocess.run(
        [PROGRAMS / "halfwise", "convert", source, "--set=*=fp64", "-o", name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3 and "Free some space" in done.stderr
    assert files() == before


def started_export(name):
    """Starts a long export, and returns its process once that has written something. A stride of 0 makes it long."""
    torch.save({"w": torch.ones(2048).expand(500_000, 2048)}, "in.pt")
    process = subprocess.Popen(
        [PROGRAMS / "halfwise", "convert", "in.pt", "--set=*=fp16", "-o", name], stderr=subprocess.PIPE, text=True
    )
    while int(Path(f"/proc/{process.pid}/io").read_text().split()[3]) < 1_000_000:
        assert process.poll() is None
        time.sleep(0.001)
    return process


@pytest.mark.parametrize("name", ["out.safetensors", "out.h5", "out"])
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "interrupt"])
def test_a_kill(name, stop):
    earlier_export(name)
    before = files()
    with started_export(name) as process:
        process.send_signal(stop)
        process.communicate()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    after = files()
    del after["in.pt"]
    assert after == before


def test_a_source_that_is_cut_short_meanwhile():
    with started_export("out.safetensors") as process:
        os.truncate("in.pt", 0)
        assert "has changed since it was opened" in process.stderr.read()
    assert process.returncode == 2 and list(files()) == ["in.pt"]


@pytest.mark.parametrize("name", NAMES)
def test_an_export_over_its_source(name):
    earlier_export(name)
    convert(name, {"*": "fp64"}, name)
    assert listed(name, "--stats")["w"]["dtype"] == "fp64" and listed(name, "--stats")["w"]["stats"]["min"] == 1


def test_not_over_a_source_that_would_lose_something():
    torch.save({"epoch": 3, "w": torch.ones(2)}, "misnamed.safetensors")
    save_file({"w": torch.ones(2)}, "misnamed.bin", {"author": "x"})
    before = files()
    assert "would lose epoch" in complaint("convert", "misnamed.safetensors", "-o", "misnamed.safetensors")
    assert "would lose the metadata's author" in complaint("convert", "misnamed.bin", "-o", "misnamed.bin")
    assert files() == before


@pytest.mark.parametrize("name", NAMES)
def test_an_overflow_is_refused_unless_allowed(name):
    save_file({"a": torch.ones(2), "b": torch.tensor([1e5, torch.inf])}, "in.safetensors")
    done = command("convert", "in.safetensors", "--set=*=fp16", "-o", name)
    assert done.returncode == 1 and "b: 1 value beyond" in done.stderr and not Path(name).exists()
    convert("in.safetensors", {"*": "fp16"}, name, "--allow-overflow")
    assert listed(name, "--stats")["b"]["stats"]["inf"] == 2


@pytest.mark.parametrize("name", ["in.safetensors", "in.pt", "legacy.pt", "in.h5"])
def test_a_cut_at_any_place_is_named(name):
    torch.save({"a": torch.ones(300), "b": torch.ones(3)}, "legacy.pt", _use_new_zipfile_serialization=False)
    if name != "legacy.pt":
        save_file(torch.load("legacy.pt", weights_only=False), "first.safetensors")
        convert("first.safetensors", {}, name)
    whole = Path(name).read_bytes()
    for length in [*range(2, 40, 3), *range(40, len(whole), len(whole) // 25), len(whole) - 1]:
        Path("cut").write_bytes(whole[:length])
        assert "incomplete" in complaint("inspect", "cut"), length


def test_a_zero3_save_is_named():
    torch.save({"module": {"fc.weight": torch.empty(0), "fc.bias": torch.ones(2)}}, "in.pt")
    assert "zero_to_fp32.py" in complaint("inspect", "in.pt")
