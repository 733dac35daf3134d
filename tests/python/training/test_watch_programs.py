"""`halfwise watch` around whole programs: their output, signals, children and ranks."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import torch

from driving import PROGRAMS, answer, command, complaint, found
from watched_loops import cause_of

pytestmark = pytest.mark.cold


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)


def program(code):
    start = "import os, sys, time, torch\nfrom watched_loops import *\ntorch.manual_seed(0)\n"
    Path("train.py").write_text(start + textwrap.dedent(code))
    return [sys.executable, "train.py"]


def watch(words, *options, status=(0, 1)):
    done = command("watch", "--json", "--record=run.h5", *options, "--", *words)
    assert done.returncode in status, done.stderr
    return json.loads(done.stdout)


def test_the_program_keeps_its_streams_path_workers_and_traceback(monkeypatch):
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("mark = 'own'")
    monkeypatch.setenv("PYTHONPATH", f"{Path('own').absolute()}:{os.environ['PYTHONPATH']}")
    words = program("""
        import sitecustomize
        print(sitecustomize.mark, sys.path, sys.argv, input())
        model, prepare = Net(), torch.nn.Linear(8, 8).requires_grad_(False)
        loader = torch.utils.data.DataLoader(torch.randn(8, 8), 2, num_workers=2, collate_fn=lambda x: prepare(x[0]))
        print(loop(model, 3), [x.sum().item() for x in loader], flush=True)
        model(torch.ones(3))
    """)
    words += ["--json", "a b"]
    plain, watched = (
        subprocess.run([*start, *words], input="typed", capture_output=True, text=True)
        for start in ([], [PROGRAMS / "halfwise", "watch", "--"])
    )
    assert watched.stdout.startswith(plain.stdout) and watched.stderr == plain.stderr
    assert watched.returncode == 3 and "Watched 3 steps of SGD" in watched.stdout and "status 1" in watched.stdout


def test_findings_print_at_once_and_a_signal_reaches_the_program():
    words = program("""
        import signal
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        model = Net().half()
        loop(model, 6, spike(model, 4))
        time.sleep(100)
    """)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([PROGRAMS / "halfwise", "watch", "--json", "--", *words], **pipes) as watcher:
        assert "overflow in block from step 4" in next(line for line in watcher.stderr if "error" in line)
        next(line for line in watcher.stderr if "halfwise-step4.pt2" in line)
        watcher.send_signal(signal.SIGTERM)
        assert json.loads(watcher.stdout.read())["exit_status"] == 7


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once(send):
    code = "import signal, time; signal.signal(2, lambda *_: print('got', flush=True)); print(flush=True); input()"
    start = [PROGRAMS / "halfwise", "watch", "--", sys.executable, "-c", code]
    with subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as watcher:
        watcher.stdout.readline()
        for _ in range(3):
            send(watcher.pid, signal.SIGINT)
            assert watcher.stdout.readline() == b"got\n"
            time.sleep(0.3)
        assert b"got" not in watcher.communicate(b"\n")[0]


def test_the_record_and_the_program_outlive_a_killed_watcher():
    words = program("""
        loop(model := Net(), 5)
        while not os.path.exists("go"):
            time.sleep(0.05)
        print(len(loop(model, 500)))
    """)
    start = [PROGRAMS / "halfwise", "watch", "--record=run.h5", "--", *words]
    with subprocess.Popen(start, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": os.getcwd()}) as watcher:
        while not os.path.exists("run.h5") or len(answer("report", "run.h5")["loss"]) < 5:
            assert watcher.poll() is None
            time.sleep(0.2)
        watcher.kill()
        watcher.wait()
        Path("go").touch()
        assert watcher.stdout.read() == b"500\n"
    report = answer("report", "run.h5", status=3)
    assert len(report["loss"]) == 5 and not report["complete"]


def test_a_plan_from_the_snapshot_mends_the_program():
    words = program("""
        model = Net().half()
        model.block.code = lambda y: (y * 6e4) / 6e4
        loop(model, 3)
    """)
    snapshot = watch(words, status=[1])["snapshot"]
    answer("run", snapshot, "--set=block=fp32", "--save-plan=plan.json", status=0)
    assert watch(words, "--plan=plan.json", status=[0])["first_nonfinite_step"] is None


def test_a_plan_that_does_not_fit_stops_the_program_before_its_first_update():
    words = program("loop(Net(), 3); open('trained', 'w')")
    assert "blok" in complaint("watch", "--set=blok=fp32", "--", *words) and not os.path.exists("trained")


def test_a_dtype_error_gets_its_replacement_line():
    words = program("""
        class Mixed(Net):
            def forward(self, x):
                return self.stem(x) @ torch.ones(8, 1)
        loop(Mixed().half())
    """)
    cause = watch(words, status=[1])["breakdown"]
    assert cause["kind"] == "dtype_mismatch" and "dtype" in cause["replacement"]


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_a_nan_that_ranks_share_is_traced_to_its_own(wrapper):
    words = program(f"""
        from torch.distributed.fsdp import fully_shard
        def work(rank):
            torch.distributed.init_process_group("gloo", "file://" + os.path.abspath("ranks"), rank=rank, world_size=2)
            wrapped = model = Net().half()
            model.head = torch.nn.Sequential(model.head, torch.nn.Tanh())  # so that only the gradients show it
            if "{wrapper}" == "ddp":
                wrapped = torch.nn.parallel.DistributedDataParallel(model)
            else:
                fully_shard(model.block), fully_shard(model)
            loop(wrapped, 6, spike(model, 3 if rank else None))
            torch.distributed.destroy_process_group()
        torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    """)
    report = watch(words, status=[1])
    assert cause_of(report) == ("overflow", 3, "forward", "block") and report["breakdown"]["rank"] == 1
    assert report["program"]["ranks"] == 2 and len(report["loss"]) == 6
    assert bool(report["snapshot"]) == (wrapper == "ddp") != any("sharded" in note for note in report["notes"])


def test_another_pytorch_gets_its_part_compiled(monkeypatch):
    words = program(f"""
        torch.__version__ = type(torch.__version__)("{torch.__version__}.other")
        loop(model := Net().half(), 3, spike(model, 1))
    """)
    monkeypatch.setenv("CXX", "no-compiler")
    assert "no-compiler cannot be run" in watch(words)["program"]["probe_failure"]
    monkeypatch.delenv("CXX")
    assert found(watch(words))[0] == ("error", "overflow", "block")


def test_commands_that_cannot_be_watched():
    assert "cannot be started" in complaint("watch", "--", "no-such-program")
    assert "--" in complaint("watch")
    assert "number of steps" in complaint("watch", "--every=0", "--", "true")
    assert "Nothing was watched" in command("watch", "--", "true").stdout
