"""--engine, through a real sshd."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
import torch
from torch import nn

import halfwise
from driving import PROGRAMS, answer, command, complaint
from ssh_server import SshServer, wait_until

ENGINE = PROGRAMS / "halfwise-engine"
# Each process finds its own working folder here, so what the engine has under this path the client has not.
PRIVATE = "/proc/self/cwd"
WIDTH = 768
SOURCE = """
import torch
from torch import nn

def build():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
    return dict(model=model, inputs=torch.randn(2, 4), targets=torch.ones(2, 4), loss=nn.functional.mse_loss)
"""


class Server(SshServer):
    """An SSH server with a home folder of its own, in which the engine starts."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.home = folder / "home"
        self.home.mkdir()

    def engine(self, *options: str, before: str = "true", key: str = "user") -> str:
        home = shlex.quote(str(self.home))
        environment = f"HOME={home} XDG_CACHE_HOME={home}/cache OMP_NUM_THREADS=1"
        start = f"cd {home}; {before}; echo $$ >pid; {environment} exec {shlex.quote(str(ENGINE))}"
        return "--engine=" + self.command(start, *options, key=key)

    def engine_process(self) -> int:
        return int((self.home / "pid").read_text())


def has_ended(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


@pytest.fixture(scope="module")
def capture(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("remote") / "model.pt2"
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 4), nn.LayerNorm(4))
    model.register_buffer("unsaved", torch.ones(1), persistent=False)
    inputs, targets = torch.randn(2, WIDTH) * 1e4, torch.randn(2, 4)
    halfwise.capture(model, inputs, path, loss=nn.functional.mse_loss, targets=targets, autocast=False, sizes=False)
    return path


@pytest.fixture
def server(tmp_path: Path, capture: Path) -> Iterator[Server]:
    server = Server(tmp_path / "server")
    shutil.copy(capture, server.home)
    yield server
    server.close()


def start_training(server: Server) -> subprocess.Popen[str]:
    """Starts a long training run on the server, and returns its process once steps are arriving."""
    words = [PROGRAMS / "halfwise", "train", "model.pt2", "--steps=1000000", "--json", server.engine()]
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: server.bytes_back > 60_000 or process.poll() is not None)
    return process


def ending(process: subprocess.Popen[str], status: int) -> str:
    """Waits for the command to end, checks that it reported its steps so far, and returns its error message."""
    report, message = process.communicate(timeout=120)
    assert process.returncode == status, message
    assert len(json.loads(report)["loss"]) > 0
    return message


def failure(*words: str) -> str:
    done = command(*words)
    assert done.returncode == 3, done.stderr
    return done.stderr


def test_formats_are_estimated_calibrated_and_searched_on_the_server_as_here(server: Server, capture: Path) -> None:
    def results(model: object, *engine: str) -> list[object]:
        options = (model, "--device=cpu", *engine)
        return [
            answer("formats", *options, "--formats=int4_g64,int8")["layers"],
            answer("run", *options, "--set=0=int4_g64", "--rounding=gptq", "--no-fixes")["error"],
            answer("search", *options, "--budget=500kB", "--rounding=gptq", "-o", "found.json")["rules"],
            json.loads(Path("found.json").read_text())["calibration"],
        ]

    assert results(f"{PRIVATE}/model.pt2", server.engine()) == results(capture)


def test_a_model_that_only_the_server_has_runs_as_here_and_no_weights_travel(server: Server, capture: Path) -> None:
    def run(model: object, name: str, *options: str) -> dict[str, object]:
        saving = [f"--save-plan={name}.json", f"--save-outputs={name}.safetensors", f"--record={name}.h5"]
        return answer("run", model, "--device=cpu", "--set=*=fp16", "--set=type:LayerNorm=fp32", *saving, *options)

    here, there = run(capture, "here"), run(f"{PRIVATE}/model.pt2", "there", server.engine())
    for key in ("modules", "findings", "error", "loss"):
        assert there[key] == here[key]
    for suffix in ("json", "safetensors"):
        assert Path(f"there.{suffix}").read_bytes() == Path(f"here.{suffix}").read_bytes()
    assert answer("report", "there.h5")["modules"] == here["modules"]
    assert server.bytes_back < capture.stat().st_size / 20
    assert not list((server.home / "cache").rglob("*.safetensors"))
    wait_until(lambda: has_ended(server.engine_process()))


def test_training_and_search_give_what_they_give_here(server: Server, capture: Path) -> None:
    for words, key in ((["train", "--steps=3", "--set=*=bf16"], "loss"), (["search", "--tolerance=0.01"], "bytes")):
        here = answer(*words, "--device=cpu", capture)
        assert answer(*words, "--device=cpu", f"{PRIVATE}/model.pt2", server.engine())[key] == here[key]


def test_a_source_is_captured_verified_and_timed_on_the_server(server: Server) -> None:
    (server.home / "code.py").write_text(SOURCE)
    report = answer("run", "code.py:build", "--device=cpu", "--autocast=bf16", "--verify", server.engine(), status=0)
    assert report["verified"] is True
    assert report["error"] > 0
    variants = answer("bench", "code.py:build", "--device=cpu", "--set=*=bf16", server.engine(), status=0)["variants"]
    assert all(variant["peak_bytes"] > 0 for variant in variants)
    assert list((server.home / "cache").rglob("*.pt2"))
    assert not list(Path("cache").rglob("*.pt2"))


def test_an_evaluation_takes_the_servers_own_metric_and_writes_its_rows_here(server: Server) -> None:
    (server.home / "code.py").write_text(SOURCE + "def width(output, target): return output.element_size()\n")
    words = ("evaluate", "code.py:build", "--set=*=bf16", "--metric=code.py:width", "--csv=rows.csv")
    width = answer(*words, "--device=cpu", server.engine(), status=0)["metrics"]["width"]
    assert (width["plan"], width["reference"], len(Path("rows.csv").read_text().splitlines())) == (2, 4, 3)


def test_paths_mean_what_the_user_meant(server: Server, capture: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def opened(name: object) -> str:
        return answer("run", name, "--device=cpu", server.engine())["notes"][-1]

    monkeypatch.setenv("HOME", str(Path.cwd() / "my home"))
    for name in ("model.pt2", "~/model.pt2", Path.home() / "model.pt2"):
        assert f"{server.home}/model.pt2 on " in opened(name)
    shutil.copy(capture, ".")  # as on a shared file system
    assert f"{Path.cwd()}/model.pt2 on " in opened("model.pt2")

    message = complaint("run", "typo.pt2", server.engine())
    assert f"{Path.cwd()}/typo.pt2 and {server.home}/typo.pt2" in message
    assert "typo.npz is not on " in complaint("run", "model.pt2", "--inputs=typo.npz", server.engine())
    assert "matches nothing" in complaint("run", f"{PRIVATE}/model.pt2", "--set=typo=fp16", server.engine())
    assert "does not take --engine" in complaint(server.engine(), "inspect", "model.pt2")


def test_a_talkative_login_and_a_long_wait_do_no_harm(server: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HALFWISE_ENGINE_TIMEOUT", "2")
    noise = r"printf 'Welcome to HWMS-cluster 7\nno newline HW'; echo job 7 queued >&2; sleep 3"
    done = command("run", "model.pt2", "--json", server.engine(before=noise))
    assert json.loads(done.stdout)["finite"]
    for words in ("Authorised users only", "Welcome to HWMS-cluster 7", "job 7 queued"):
        assert words in done.stderr


def test_each_failure_to_connect_says_what_to_do(server: Server) -> None:
    def message(engine: str) -> str:
        return failure("run", "model.pt2", engine).partition("halfwise: ")[2]

    assert "check the host's key" in message(server.engine("HostKeyAlias=unknown"))
    assert "The login was refused" in message(server.engine(key="stranger"))
    assert "whole path" in message("--engine=" + server.command("no-halfwise-engine"))
    assert "no ssh -t" in message(server.engine("RequestTTY=force"))
    assert "ssh -n" in message(server.engine("StdinNull=yes", before="exec >/dev/null"))


def test_a_killed_engine_costs_the_rest_of_the_run(server: Server) -> None:
    training = start_training(server)
    os.kill(server.engine_process(), signal.SIGKILL)
    assert "Run again to reconnect" in ending(training, 3)


def test_a_dropped_link_ends_both_sides(server: Server) -> None:
    training = start_training(server)
    server.drop()
    assert "the link to it was lost" in ending(training, 3)
    wait_until(lambda: has_ended(server.engine_process()))


def test_a_link_that_hangs_ends_both_sides(server: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HALFWISE_ENGINE_TIMEOUT", "2")
    training = start_training(server)
    server.freeze()
    assert "has been silent for 2 seconds" in ending(training, 3)
    wait_until(lambda: has_ended(server.engine_process()))


def test_an_interrupt_keeps_the_steps_and_ends_the_engine(server: Server) -> None:
    training = start_training(server)
    training.send_signal(signal.SIGINT)
    assert "Cancelled" in ending(training, 130)
    wait_until(lambda: has_ended(server.engine_process()))


def test_an_interrupt_ends_a_command_that_waits_in_a_queue() -> None:
    waiting = "--engine=sh -c 'echo $$ >new; mv new pid; exec sleep 1000'; true"
    process = subprocess.Popen([PROGRAMS / "halfwise", "run", "model.pt2", waiting], stderr=subprocess.DEVNULL)
    wait_until(Path("pid").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    wait_until(lambda: has_ended(int(Path("pid").read_text())))


def test_a_packed_folder_runs_wherever_it_is_moved(server: Server, capture: Path, tmp_path: Path) -> None:
    pack = [Path(__file__).parents[3] / "installer/pack", PROGRAMS.parent]
    Path("taken").mkdir()
    Path("taken/notes.txt").write_text("mine")
    assert subprocess.run([*pack, "taken"], capture_output=True).returncode == 2
    subprocess.run([*pack, "packed"], check=True)
    folder = Path("packed").rename(server.home / "moved folder")
    program = shlex.quote(str(folder / "bin/halfwise-engine"))
    engine = "--engine=" + server.command(f"XDG_CACHE_HOME={tmp_path}/there OMP_NUM_THREADS=1 LD_DEBUG=files {program}")

    done = command("run", capture, "--device=cpu", "--set=*=bf16", "--json", engine)
    assert json.loads(done.stdout)["modules"] == answer("run", capture, "--device=cpu", "--set=*=bf16")["modules"]
    log = done.stderr[done.stderr.rindex("libexec/halfwise-engine [0];  generating link map") :]
    loaded = [line.partition("calling init: ")[2] for line in log.splitlines() if "calling init: " in line]
    assert f"{folder}/lib/libc.so.6" in loaded
    packages = Path(torch.__file__).parents[1]
    assert [
        path for path in loaded if not path.startswith((str(folder), str(packages))) and "libcuda." not in path
    ] == []

    python = [folder / "bin/halfwise-python", "-c", "import importlib.util as u; print(u.find_spec('halfwise').origin)"]
    assert subprocess.check_output(python, text=True).startswith(str(folder))
    assert (
        len(json.loads(subprocess.check_output([folder / "bin/halfwise", "inspect", capture, "--json"]))["tensors"]) > 4
    )

    older = tmp_path / "older"
    subprocess.run([shutil.which("python3"), "-m", "venv", "--without-pip", older], check=True)
    package = next(older.glob("lib/*/site-packages")) / "torch"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "version.py").write_text("__version__ = '2.9.1+cu128'\n")
    (folder / "python.txt").write_text(f"{older}\n")
    message = failure("run", str(capture), "--engine=" + server.command(program)).partition("did not start")[2]
    assert f"built for PyTorch {torch.__version__.partition('+')[0]}, and {older} has PyTorch 2.9.1." in message
