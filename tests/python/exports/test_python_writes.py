"""The files that Python writes: their modes, and a disk with no room for them."""

import os
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch import nn

import halfwise
from driving import PROGRAMS, command

SOURCE = """
import torch
def build():
    return torch.nn.Linear(1, 500), torch.ones(500, 1)
def fills_the_disk():
    with open("/dev/full", "w") as log:
        log.write("text")
"""


def capture(path="model.pt2"):
    halfwise.capture(nn.Linear(600, 600), torch.ones(1, 600), path, autocast=False, sizes=False)


@contextmanager
def files_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_replaced_file_keeps_its_mode(mode):
    Path("model.pt2").touch()
    os.chmod("model.pt2", mode)
    capture()
    assert os.stat("model.pt2").st_mode & 0o777 == mode and os.stat("model.pt2").st_size > 0


def test_a_write_protected_file_stays():
    Path("model.pt2").write_text("earlier")
    os.chmod("model.pt2", 0o444)
    with pytest.raises(halfwise.HalfwiseError, match="write-protected"):
        capture()
    assert os.listdir() == ["model.pt2"] and Path("model.pt2").read_text() == "earlier"


def test_a_capture_that_finds_no_room_at_any_point_leaves_the_earlier_file():
    capture()
    earlier = Path("model.pt2").read_bytes()
    for size in (0, 100, 9000, 20000, len(earlier) // 2, len(earlier) - 100):
        with pytest.raises(halfwise.HalfwiseError, match="File too large"), files_up_to(size):
            capture()
        assert os.listdir() == ["model.pt2"] and Path("model.pt2").read_bytes() == earlier


@pytest.mark.cold
def test_a_job_that_finds_no_room_is_the_systems_failure():
    Path("source.py").write_text(SOURCE)
    words = [PROGRAMS / "halfwise", "run", "source.py:build", "--device=cpu"]
    with files_up_to(2000):
        done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 3 and "File too large" in done.stderr and done.stderr.count("\n") == 1
    assert not [*Path("cache").rglob("*.part"), *Path("cache").glob("*/scratch/*")]


def test_a_full_disk_in_the_users_code_is_the_systems_failure():
    Path("source.py").write_text(SOURCE)
    done = command("run", "source.py:fills_the_disk")
    assert done.returncode == 3 and "No space left" in done.stderr and "Traceback" not in done.stderr
    assert not [*Path("cache").glob("*/captures/*")]
