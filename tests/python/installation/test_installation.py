"""What `cmake --install` puts in place, which is what the .deb holds."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from driving import PROGRAMS, answer

ROOT = Path(__file__).parents[3]


@pytest.fixture
def prefix():
    subprocess.run(["cmake", "--install", PROGRAMS.parent, "--prefix", "first"], check=True, capture_output=True)
    return Path("first").rename("moved since").absolute()


def installed(prefix, *words, **environment):
    home = {"HOME": str(Path.cwd()), "PATH": "/usr/bin:/bin", **environment}
    return subprocess.run([prefix / "bin/halfwise", *words], capture_output=True, text=True, env=home)


def test_it_converts_with_no_pytorch_and_runs_with_one(prefix):
    save_file({"w": torch.ones(2)}, "in.safetensors")
    nowhere = {"HALFWISE_PYTHON": "/nowhere"}
    assert installed(prefix, "convert", "in.safetensors", "--preset=bf16", "-o", "out.pt", **nowhere).returncode == 0
    assert torch.load("out.pt")["w"].dtype == torch.bfloat16
    example = prefix / "lib/halfwise/share/halfwise/examples/overflowing_norm.pt2"
    refused = installed(prefix, "run", example, **nowhere)
    assert refused.returncode == 3 and refused.stderr.count("halfwise doctor --install") == 1

    done = installed(prefix, "run", example, "--preset=fp16", "--json", HALFWISE_PYTHON=sys.executable)
    assert json.loads(done.stdout)["findings"][0]["module"] == "blocks.3.norm"
    engine = (prefix / "lib/halfwise/bin/halfwise-engine.bin").read_bytes()
    assert os.fsencode(Path(torch.__file__).parent / "lib") not in engine


def test_its_installer_of_pytorch_has_its_parts(prefix):
    refused = installed(prefix, "doctor", "--install", HALFWISE_TORCH="9.9.9+cu126")
    assert refused.returncode == 3 and "Name a build of that release" in refused.stderr


def test_it_watches_a_program_in_an_environment_without_halfwise(prefix):
    code = "import torch; torch.nn.Linear(1, 1)(torch.full((1,), torch.nan))"
    done = installed(prefix, "watch", "--json", "--", sys.executable, "-c", code, HALFWISE_PYTHON="/nowhere")
    report = json.loads(done.stdout)
    assert report["breakdown"]["op"] == "input" and Path(report["snapshot"]).exists()


def test_the_manual_page_and_the_completion_know_the_options(prefix):
    page = subprocess.check_output(["gzip", "-dc", prefix / "share/man/man1/halfwise.1.gz"], text=True)
    assert ".SS compare" in page and r"\-\-allow\-overflow" in page

    def completions(*words):
        script = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _halfwise; echo "${COMPREPLY[@]}"'
        file = prefix / "share/bash-completion/completions/halfwise"
        return subprocess.check_output(["bash", "-c", script, "-", file, prefix / "bin/halfwise", *words], text=True)

    assert completions("co").split() == ["compare", "convert"]
    assert completions("convert", "x", "--o").split() == ["--output", "--only-sample", "--optimizer"]
    assert completions("run", "--device", "c").split() == ["cpu", "cuda"]


def test_the_packages_agree_on_their_versions():
    version = re.search(r'^version = "(.*)"', (ROOT / "app/python/pyproject.toml").read_text(), re.MULTILINE)[1]
    assert version == answer("doctor")["version"]
    pins = "".join((ROOT / name).read_text() for name in ["pyproject.toml", "installer/requirements.txt"])
    assert len(set(re.findall(r"torch==([\d.]+)", pins))) == 1
