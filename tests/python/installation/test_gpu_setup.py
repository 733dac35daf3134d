"""The set-up's choice of PyTorch, with a mock nvidia-smi and mock environments, and `doctor` on a mock driver."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from driving import PROGRAMS, answer, command
from mock_machine import INSTALLER, mock_environment, script

DEFAULT = re.search(r"^torch==(.*)", (INSTALLER / "requirements.txt").read_text(), re.MULTILINE)[1]
LEGACY = "2.14.1+cu126"


def environment_of(build):
    return Path("cache/halfwise", "venv" if build == DEFAULT else "venv-" + build.replace("+", "-")).absolute()


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Gives each build an environment whose Python only logs its arguments, and which cannot reach an index."""
    for build in [DEFAULT, LEGACY, "2.14.1", "2.13.0", "2.11.0+cu128", f"{DEFAULT}+cu130"]:
        mock_environment(environment_of(build))
    for name in ["HALFWISE_PYTHON", "HALFWISE_TORCH", "CUDA_VISIBLE_DEVICES"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PATH", str(tmp_path / "mocks"), prepend=os.pathsep)
    machine(None)


def machine(driver, *capabilities, processor="x86_64"):
    script(Path("mocks/uname"), f"echo {processor}")
    if driver is None:
        text = "echo NVIDIA-SMI has failed; exit 9"
    elif capabilities:
        text = "\n".join(f"echo '{driver}, Card {i}, {capability}'" for i, capability in enumerate(capabilities))
    else:  # too old to know the field
        text = f"case $* in *compute_cap*) echo Field is not valid; exit 2 ;; esac; echo '{driver}, Card 0'"
    script(Path("mocks/nvidia-smi"), text)


def shell(*words, status=0, **variables):
    """Returns a command's output, its messages, and the installers' arguments."""
    Path("installs.log").write_text("")
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == status, done.stderr
    return done.stdout.strip(), done.stderr, Path("installs.log").read_text().splitlines()


def set_up(**options):
    text = 'set -euo pipefail; source "$0"; provide_python; echo "$python ${build##*/}"'
    return shell("bash", "-c", text, INSTALLER / "setup.sh", **options)


def place_of(build):
    folder = "release" if build == DEFAULT else "torch-" + build.replace("+", "-")
    return f"{environment_of(build)}/bin/python {folder}"


@pytest.mark.parametrize(
    ("driver", "capabilities", "build", "words"),
    [
        ("580.65.06", ["7.5"], DEFAULT, "suits driver 580.65.06 with Card 0 (compute capability 7.5)."),
        ("610.47", ["8.9", "10.3", "12.0"], DEFAULT, "which suits"),
        ("580.65.06", ["[N/A]"], DEFAULT, "with Card 0."),
        ("580.65.06", ["7.0"], LEGACY, "needs driver 580 and compute capability 7.5"),
        ("580.65.06", ["9.0", "6.1"], LEGACY, "which suits"),
        ("575.57.08", ["9.0"], LEGACY, "which suits"),
        ("525.60.13", ["5.2"], LEGACY, "which suits"),
        ("570.124.06", ["12.0"], "2.11.0+cu128", "which suits"),
        ("570.124.06", ["8.6", "10.0"], "2.11.0+cu128", "which suits"),
        ("580.65.06", ["12.0", "7.0"], DEFAULT, "leaves out Card 1 (compute capability 7.0)."),
        ("580.65.06", ["12.0", "7.0", "7.0"], LEGACY, "leaves out Card 0 (compute capability 12.0)."),
        ("520.61.05", ["8.0"], DEFAULT, "will run on the CPU"),
        ("470.256.02", [], DEFAULT, "suits driver 470.256.02 with Card 0, so models will run on the CPU"),
        ("580.65.06", ["3.7"], DEFAULT, "will run on the CPU"),
        ("650.10", ["13.0"], DEFAULT, "will run on the CPU"),
    ],
)
def test_the_choice_suits_the_driver_and_the_cards(driver, capabilities, build, words):
    machine(driver, *capabilities)
    place, said, installs = set_up()
    assert place == place_of(build) and words in said
    pins = Path(installs[-1].split()[-1]).read_text().splitlines()
    assert f"torch=={build}" in pins and any(pin.startswith("transformers==") for pin in pins)
    assert len(installs) == 3 and installs[1].endswith(f"--no-deps torch=={build}")
    assert all((f"--torch-backend {build[-5:]}" in line) == ("+" in build) for line in installs[1:])


def test_arm_has_other_architectures():
    machine("580.65.06", "11.0", processor="aarch64")
    assert "which suits" in set_up()[1]
    machine("580.65.06", "7.5", processor="aarch64")
    assert "will run on the CPU" in set_up()[1]


def test_only_another_driver_or_card_changes_the_choice():
    place, said, installs = set_up()
    assert place == place_of(DEFAULT) and installs and "Using PyTorch" not in said
    machine("550.54.15", "8.0")
    place, _, installs = set_up()
    assert place == place_of(LEGACY) and installs
    assert set_up() == (place_of(LEGACY), "", [])
    machine(None)
    assert set_up() == (place_of(LEGACY), "", [])
    machine("580.65.06", "8.0")
    place, said, installs = set_up()
    assert place == place_of(DEFAULT) and f"Using PyTorch {DEFAULT}" in said and not installs


def test_the_user_overrides_the_choice():
    machine("550.54.15", "8.0")
    assert set_up(HALFWISE_TORCH=DEFAULT)[0] == place_of(DEFAULT)
    machine(None)
    assert set_up(HALFWISE_TORCH=LEGACY)[0] == place_of(LEGACY)
    assert set_up()[0] == place_of(DEFAULT)
    assert "such as" in set_up(HALFWISE_TORCH="cu126", status=3)[1]
    assert "2.11 or later" in set_up(HALFWISE_TORCH="2.9.1+cu126", status=3)[1]


def test_a_failed_download_names_the_way_out_and_is_tried_again():
    machine("550.54.15", "8.0")
    _, said, installs = set_up(FAILING_INSTALLER="uv", status=3)
    assert "HALFWISE_TORCH=" in said and installs[-1].startswith("-m uv")
    assert any(line.startswith("-m uv") for line in set_up()[2])


def package_for(release):
    """Lays out a package's scripts around an engine that prints its library path, and returns their folder."""
    programs, shared = Path("package/bin").absolute(), Path("package/share/halfwise")
    shutil.copytree(INSTALLER, shared)
    (shared / "built-for.txt").write_text(f"{release}\ncuda\n\n")
    script(programs / "halfwise-engine.bin", 'echo "${LD_LIBRARY_PATH%%:*}" "$@"')
    shutil.copy(INSTALLER / "launcher.sh", programs / "halfwise-engine").chmod(0o755)
    shutil.copy(INSTALLER / "install-pytorch", programs)
    return programs


def test_a_package_takes_any_build_of_its_release():
    programs = package_for("2.14.1")
    for driver, build in [("580.65.06", "2.14.1"), ("550.54.15", LEGACY), ("580.65.06", "2.14.1")]:
        machine(driver, "8.0")
        assert f"Using PyTorch {build}," in shell(programs / "install-pytorch")[1]
        script(environment_of(build) / "torch/lib/libtorch_cuda.so", "")
        (environment_of(build) / "torch/version.py").write_text(f"__version__ = '{build}'\n")
        assert shell(programs / "halfwise-engine", "word")[0] == f"{environment_of(build)}/torch/lib word"
    machine("580.65.06", "8.0")
    assert set_up()[0] == place_of(DEFAULT)  # a checkout's choice of another release does not hide the package's
    assert "venv-2.14.1" in shell(programs / "halfwise-engine")[0]


def test_a_package_does_not_use_an_unfinished_installation():
    programs = package_for(DEFAULT)
    script(environment_of(DEFAULT) / "torch/lib/libtorch_cuda.so", "")
    (environment_of(DEFAULT) / "torch/version.py").write_text(f"__version__ = '{DEFAULT}'\n")
    shell(programs / "install-pytorch", FAILING_INSTALLER="uv", status=3)
    chosen = {"HALFWISE_PYTHON": str(environment_of(DEFAULT))}
    assert "unfinished installation" in shell(programs / "halfwise-engine", status=3, **chosen)[1]
    shell(programs / "install-pytorch")
    shell(programs / "halfwise-engine", **chosen)


def test_a_package_says_which_other_release_would_suit():
    programs = package_for(DEFAULT)
    machine("550.54.15", "7.0")
    _, said, installs = shell(programs / "install-pytorch")
    assert f"on the CPU. PyTorch {LEGACY} suits it" in said and "--torch-backend" not in installs[-1]
    assert "Name a build of that release" in shell(programs / "install-pytorch", HALFWISE_TORCH=LEGACY, status=3)[1]
    assert "--torch-backend cu130" in shell(programs / "install-pytorch", HALFWISE_TORCH=f"{DEFAULT}+cu130")[2][1]


def test_a_release_that_the_table_lacks_is_not_called_unsuitable():
    programs = package_for("2.13.0")
    machine("580.65.06", "8.0")
    said = shell(programs / "install-pytorch")[1]
    assert "has not been checked against driver 580" in said and "on the CPU" not in said


@pytest.mark.skipif(not torch.__version__.startswith(f"{DEFAULT}+cu13"), reason="needs the default PyTorch")
class TestWithTheDefaultPyTorch:
    def test_the_table_has_its_architectures(self):
        row = shell("bash", "-c", 'source "$0"; echo "${pytorch_builds[0]}"', INSTALLER / "choose-pytorch.sh")[0]
        listed = row.split("|")[3 if os.uname().machine == "aarch64" else 2].split()
        assert listed == re.findall(r"sm_(\d+)", torch._C._cuda_getArchFlags())

    def test_doctor_names_an_old_driver(self, monkeypatch):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(PROGRAMS.parent / "tests/mock-driver"), prepend=os.pathsep)
        monkeypatch.setenv("MOCK_CUDA_VERSION", "12040")
        monkeypatch.setenv("MOCK_CUDA_GPUS", "80")
        done = command("doctor")
        said = " ".join(done.stdout.split())
        assert done.returncode == 3 and "ready" not in said and "No GPU was found" not in said
        assert "Problem: The GPU cannot be used. The NVIDIA driver is too old" in said and "./run sets up" in said
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert [device["name"] for device in answer("doctor", status=0)["devices"]] == ["cpu"]
