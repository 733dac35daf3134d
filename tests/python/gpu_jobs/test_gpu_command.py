"""tests/gpu/run, the one command for a real card, rehearsed on the simulated one."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from card.report import write_report
from card.steps import Step, run_steps
from driving import PROGRAMS

ROOT = Path(__file__).parents[3]


def rows_of(report):
    cells = [line[2:-2].split(" | ") for line in Path(report).read_text().splitlines() if line.startswith("| ")]
    return {row[0]: row[1:] for row in cells}


def test_a_rehearsal_passes_from_a_servers_folder_and_says_that_it_was_one(gpu):
    subprocess.run([ROOT / "installer/pack", PROGRAMS.parent, "server"], check=True, capture_output=True)
    environment = {name: value for name, value in os.environ.items() if name != "HALFWISE_PROGRAMS"}
    done = subprocess.run(["server/tests/gpu/run", "--models=llama"], env=environment, capture_output=True, text=True)
    report, rows = Path("gpu-report.md").read_text(), rows_of("gpu-report.md")
    assert done.returncode == 0, done.stderr + report
    assert (
        "The device was simulated" in report and "times mean nothing" in report and "Left out on request: t5" in report
    )
    for check in ("llama, fp16 autocast", "llama, AdamW under fp16 autocast", "The fault", "llama in bf16"):
        assert rows[check][1] == "passed"
    for check in ("KernelBandwidth", "index_add in bf16", "A tiny transformer, first pass"):
        assert rows[check][1] == "not judged"
    assert gpu.take().where(program="engine").products("Half")


def test_without_a_gpu_it_fails_and_still_writes_its_report(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run([ROOT / "tests/gpu/run", "--steps=kernels", "--report=mine.md"], capture_output=True)
    assert done.returncode == 1 and rows_of("mine.md")["KernelOnDeviceTest"][1] == "FAILED"
    assert "simulated" not in Path("mine.md").read_text()


def has_ended(process):
    status = Path(f"/proc/{process}/stat")
    return not status.exists() or status.read_text().rpartition(")")[2].split()[0] == "Z"


def test_a_step_that_hangs_or_crashes_keeps_its_rows_and_stops_no_other(tmp_path):
    def step(title, seconds, then):
        row = json.dumps({"check": f"{title}'s row", "result": "a | b\nc", "outcome": "passed"})
        return Step(title, seconds, ["sh", "-c", f'printf "%s\\n" "$0" >>"$CARD_ROWS"; {then}', row])

    steps = [
        step("Hang", 1, "sleep 600 & echo $! >child; wait"),
        step("Crash", 60, "echo last words; kill -SEGV $$"),
        Step("Silence", 60, [sys.executable, "-c", ""]),
        step("Sound", 60, "cp report.md before.md"),
    ]
    sections = run_steps(steps, tmp_path, lambda found: write_report(tmp_path / "report.md", [], found))
    assert [section.outcome for section in sections] == ["FAILED", "FAILED", "FAILED", "passed"]
    assert [x.rows[-1].result for x in sections[:2]] == ["Stopped at its limit of 1 s", "Ended by signal 11"]
    assert (
        rows_of("report.md")["Hang's row"] == ["a \\| b c", "passed"] and "last words" in Path("report.md").read_text()
    )
    assert rows_of("before.md")["Sound"][0] == "not run yet" and "has not finished" in Path("before.md").read_text()
    deadline = time.monotonic() + 30
    while not has_ended(int(Path("child").read_text())):
        assert time.monotonic() < deadline
        time.sleep(0.05)
