"""What ./run sets up and when: the real scripts and programs, in a checkout whose build only copies them."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from driving import PROGRAMS
from mock_machine import INSTALLER, ROOT, mock_environment, script

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Miniature LANGUAGES NONE)
function(part target file)
    add_custom_command(OUTPUT ${target}.stamp bin/${file} DEPENDS parts/${file}.in
        COMMAND cp --remove-destination ${PROJECT_SOURCE_DIR}/parts/${file}.in bin/${file}
        COMMAND touch ${target}.stamp
        COMMAND echo ${target} >> ${PROJECT_SOURCE_DIR}/../built.log)
    add_custom_target(${target} DEPENDS ${target}.stamp)
endfunction()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
part(halfwise halfwise)
part(probe libprobe)
add_custom_target(halfwise_search)
if(HALFWISE_GUI)
    part(halfwise-gui halfwise-gui)
endif()
if(HALFWISE_PYTHON)
    add_custom_target(halfwise_engine)
    part(halfwise-engine halfwise-engine)
    part(examples halfwise-python)
endif()
"""
BIN = Path("check out/build/release/bin")
ENVIRONMENT = Path("cache/halfwise/venv")
EXAMPLE = PROGRAMS.parent / "share/halfwise/examples/overflowing_norm.pt2"


@pytest.fixture(autouse=True)
def checkout(monkeypatch, tmp_path):
    folder = tmp_path / "check out"
    shutil.copytree(INSTALLER, folder / "installer")
    for name in ["run", "CMakePresets.json"]:
        shutil.copy(ROOT / name, folder)
    (folder / "CMakeLists.txt").write_text(PROJECT)
    for name in ["halfwise-engine", "halfwise-python"]:
        script(folder / f"parts/{name}.in", f"exec '{PROGRAMS / name}' \"$@\"")
    script(folder / "parts/halfwise-gui.in", "echo the window")
    script(folder / "parts/libprobe.in", "")
    shutil.copy(PROGRAMS / "halfwise", folder / "parts/halfwise.in")
    mock_environment(ENVIRONMENT)
    script(Path("mocks/nvidia-smi"), "exit 9")
    script(Path("mocks/dpkg-query"), 'shift 2; for name; do echo "ii $name"; done | grep -vFf not-installed')
    script(Path("mocks/sudo"), 'exec "$@"')
    script(Path("mocks/apt-get"), 'echo "$*" >>apt.log')
    Path("not-installed").write_text("nothing\n")
    for name in ["HALFWISE_PYTHON", "HALFWISE_TORCH"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "mocks"), prepend=os.pathsep)
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    save_file({"w": torch.ones(2)}, "w.safetensors")


def run(*words, status=0, program="check out/run", **variables):
    done = subprocess.run([program, *words], capture_output=True, text=True, env=os.environ | variables, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def taken(log):
    """Returns the lines that a log has gained since the last call."""
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    Path(log).write_text("")
    return lines


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_stalled(*words):
    """Starts a command, and returns it with the /proc folder of its download once that hangs."""
    Path("stalled").touch()
    process = subprocess.Popen(["check out/run", *words], stdout=subprocess.DEVNULL, start_new_session=True)
    wait_until(lambda: Path("stalled").read_text().endswith("\n") or process.poll() is not None)
    assert process.returncode is None
    return process, Path("/proc", Path("stalled").read_text().strip())


def has_ended(process):
    try:
        return (process / "stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_each_command_sets_up_only_what_it_needs():
    Path("not-installed").write_text("qt6-base-dev\n")
    run("inspect", "w.safetensors")
    run("convert", "w.safetensors", "--preset=bf16", "-o", "out.pt")
    assert run("diff", "w.safetensors", "w.safetensors").stderr == ""
    assert (taken("built.log"), taken("installs.log"), taken("apt.log")) == (["halfwise"], [], [])

    run("watch", "--", "true", status=3)  # this probe is only a file, which the program then misses
    assert (taken("built.log"), taken("installs.log")) == (["probe"], [])

    assert run("--engine=elsewhere").stdout == "the window\n"
    assert (taken("built.log"), taken("installs.log")) == (["halfwise-gui"], [])
    assert taken("apt.log")[-1].endswith(" qt6-base-dev")

    run("run", EXAMPLE)
    assert sorted(taken("built.log")) == ["examples", "halfwise-engine"]
    assert "--no-deps torch==" in taken("installs.log")[1]
    assert run("run", EXAMPLE).stderr == "" and not taken("built.log") and not taken("installs.log")


def test_an_engine_that_is_out_of_date_is_never_used():
    run("doctor", "--install")
    assert not (BIN / "../pending").exists()
    taken("built.log")
    script(Path("check out/parts/halfwise-engine.in"), "echo the new engine >&2; exit 1")
    run("inspect", "w.safetensors")
    assert not taken("built.log") and not (BIN / "halfwise-engine").exists()
    done = run("run", EXAMPLE, status=3, program=BIN / "halfwise", XDG_CACHE_HOME=str(Path.cwd() / "another"))
    assert "the new engine" in done.stderr and not Path("another/halfwise/venv").exists()


def test_a_deleted_cache_does_not_stop_the_commands_that_need_none():
    run("run", EXAMPLE)
    shutil.rmtree("cache")
    taken("built.log")
    run("inspect", "w.safetensors")
    assert not taken("built.log") and not ENVIRONMENT.exists() and (BIN / "../pending/engine").exists()


def test_a_failed_download_is_explained_once_and_tried_again():
    said = run("run", EXAMPLE, status=3, FAILING_INSTALLER="uv").stderr
    assert said.count("Check the network") == 1 and "no route" in said and "halfwise-failure" not in said
    half_installed = ENVIRONMENT / "lib/python3.11/site-packages/torch-1.dist-info"
    half_installed.mkdir(parents=True)
    run("run", EXAMPLE)
    assert not half_installed.exists()


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130), (os.kill, signal.SIGKILL, -signal.SIGKILL)],
)
def test_an_interrupted_set_up_leaves_no_process_and_goes_on_later(send, number, status):
    process, download = start_stalled("run", EXAMPLE)
    send(process.pid, number)
    assert process.wait(60) == status
    wait_until(lambda: has_ended(download))
    Path("stalled").unlink()
    run("run", EXAMPLE)


def test_pytorch_downloads_while_the_window_compiles_and_no_longer():
    Path("stalled").touch()
    project = Path("check out/CMakeLists.txt")
    script(Path("mocks/slow"), f"until [ -s '{Path.cwd()}/stalled' ]; do sleep 0.02; done")
    slow = "if(HALFWISE_GUI)\nadd_custom_command(OUTPUT halfwise-gui.stamp APPEND COMMAND slow)\nendif()\n"
    project.write_text(PROJECT + slow)
    assert run().stdout == "the window\n"
    assert has_ended(Path("/proc", Path("stalled").read_text().strip()))


def test_commands_at_the_same_time_share_one_set_up():
    first, download = start_stalled("run", EXAMPLE)
    assert "Waiting" not in run("inspect", "w.safetensors").stderr
    with subprocess.Popen(["check out/run", "run", EXAMPLE], stderr=subprocess.PIPE, text=True) as second:
        assert "Waiting for another set-up" in second.stderr.readline()
        Path("stalled").unlink()
        os.kill(int(download.name), signal.SIGKILL)
        assert (first.wait(60), second.wait(120)) == (3, 0)
    assert sorted(taken("built.log")) == ["examples", "halfwise", "halfwise-engine", "probe"]


def test_uv_gets_the_users_settings_for_pip():
    Path("wheels").mkdir()
    Path("pip.conf").write_text(
        "[global]\nindex-url = https://a.invalid/simple\ntimeout = 7\n"
        "extra-index-url =\n  https://b.invalid\n  https://c.invalid\n[install]\ncert = /my.pem\n"
    )
    text = 'set -euo pipefail; unset SSL_CERT_FILE "${!PIP_@}" "${!UV_@}"; export "${@:1}"; source "$0"; provide_python'
    settings = ["PIP_CONFIG_FILE=pip.conf", "PIP_FIND_LINKS=wheels gone", "PIP_TIMEOUT=9", "PIP_NO_INDEX=yes"]
    run("-c", text, INSTALLER / "setup.sh", *settings, program="bash")
    assert "--no-index" in taken("installs.log")[-1]
    assert {
        "UV_DEFAULT_INDEX=https://a.invalid/simple",
        "UV_INDEX=https://b.invalid https://c.invalid",
        "UV_FIND_LINKS=wheels",
        "UV_HTTP_TIMEOUT=9",
        "SSL_CERT_FILE=/my.pem",
    } <= set(taken("uv-variables"))


def test_progress_begins_before_the_environment_exists():
    text = 'set -euo pipefail; source "$0"; reports_to_parent=1; choose_python; '
    text += "sleep 1 & download=$!; await_download 0 1000"
    shutil.rmtree("cache")
    said = run("-c", text, INSTALLER / "setup.sh", program="bash").stderr
    assert said.startswith("halfwise-progress 0 Installing PyTorch: 0.0 of ")
