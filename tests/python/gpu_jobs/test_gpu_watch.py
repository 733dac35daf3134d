"""The probe on the simulated GPU: it names the same causes as on a CPU, and waits once a step."""

import json
import os
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from driving import answer, command, found
from watched_loops import cause_of, line_at


@pytest.fixture(autouse=True)
def importable(monkeypatch, isolated):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)


PROGRAM = """
import sys, torch
from watched_loops import *

torch.manual_seed(0)
device, model = sys.argv[1], Net().half()
model.to(device)
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
for step in range(6):
    model.block.code = lambda y: (y * 6e4).sin() if step == 4 else y  # the sine
    optimizer.zero_grad()
    model(batch(model).to(device)).float().square().mean().backward()
    optimizer.step()
"""


@pytest.mark.cold
def test_a_program_has_the_same_cause_as_on_a_cpu_and_a_snapshot_that_repeats_it(gpu):
    Path("train.py").write_text(PROGRAM)
    on_cpu, on_gpu = (
        json.loads(command("watch", "--json", f"--record={x}.h5", "--", sys.executable, "train.py", x).stdout)
        for x in ("cpu", "cuda")
    )
    assert cause_of(on_gpu) == ("overflow", 4, "forward", "block") and on_gpu["breakdown"] == on_cpu["breakdown"]
    assert "the sine" in line_at(on_gpu["breakdown"]["source"])
    assert on_gpu["loss"] == pytest.approx(on_cpu["loss"])
    assert gpu.take().launches["sin"] >= 1
    assert found(answer("run", on_gpu["snapshot"], "--device=cuda"))[0] == ("error", "overflow", "block")


@pytest.mark.parametrize(
    ("devices", "dtype", "kernels"), [(1, "float32", True), (1, "bfloat16", False), (2, "bfloat16", True)]
)
def test_a_step_waits_once_for_each_device(simulate, monkeypatch, devices, dtype, kernels):
    monkeypatch.setenv("DTYPE", dtype)
    gpu = simulate(devices, kernels=kernels)

    @gpu.python
    def _():
        import os

        from watched_loops import Net, watched

        model = Net().to("cuda", getattr(torch, os.environ["DTYPE"]))
        last = torch.device("cuda", torch.cuda.device_count() - 1)
        model.head.to(last).register_forward_pre_hook(lambda _, inputs: inputs[0].to(last))
        optimizer, x = torch.optim.AdamW(model.parameters(), 1e-6), torch.randn(16, 8).to(model.stem.weight)

        def work():
            for _ in range(6):
                torch.cuda.empty_cache()  # marks the step in the log
                optimizer.zero_grad()
                model(x).float().square().mean().backward()
                optimizer.step()

        kinds = {finding["kind"] for finding in watched(work)["findings"]}
        assert kinds == ({"update_lost"} if x.dtype == torch.bfloat16 else set())

    log = gpu.take()
    starts = [place for place, entry in enumerate(log) if entry.kind == "empty_cache" and entry.device == 0]
    waits = [entry.device for entry in log[starts[2] : starts[5]] if entry.blocking]
    assert sorted(waits) == sorted([*range(devices)] * 3)
    assert {entry.device for entry in log.where(name="halfwise_scan")} == (set(range(devices)) if kernels else set())


def test_a_fault_is_followed_from_one_device_to_the_next_in_both_directions(simulate):
    @simulate(devices=2).python
    def _():
        from watched_loops import Net, cause_of, watched

        def report_on(spoiled, code):
            model = Net().to("cuda:0")
            model.head.to("cuda:1").register_forward_pre_hook(lambda _, inputs: inputs[0].to("cuda:1"))
            getattr(model, spoiled).register_forward_hook(lambda *call: code(call[2]))
            optimizer = torch.optim.SGD(model.parameters(), 1e-3)
            report = watched(lambda: [model(torch.randn(16, 8).cuda()).sum().backward(), optimizer.step()])
            assert [x.device.index for x in model.parameters()] == [0, 0, 0, 0, 1, 1]
            return report

        forward = report_on("stem", lambda y: (y - 100).log())
        assert cause_of(forward) == ("nan", 0, "forward", "stem") and forward["snapshot"], forward["notes"]
        backward = report_on("head", lambda y: y + (y * 0).sqrt())
        assert cause_of(backward)[1:] == (0, "backward", "head") and backward["breakdown"]["op"] == "aten.sqrt.default"

    assert found(answer("run", "run-step0.pt2", "--device=cuda:0,1"))[0][::2] == ("error", "stem")
    again = answer("train", "run-step0-2.pt2", "--steps=1", "--device=cuda")["breakdown"]
    assert (again["phase"], again["module"], again["op"]) == ("backward", "head", "aten.sqrt.default")


def test_autocast_and_a_loss_scaler_on_a_stream_of_the_program_compute_the_same_bits(simulate):
    gpu = simulate(kernels=True)

    @gpu.python
    def _():
        import copy

        from watched_loops import Net, watched

        def work(model):
            torch.manual_seed(1)
            optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler()
            side, scales = torch.cuda.Stream(), []
            for _ in range(12):
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side), torch.autocast("cuda"):
                    optimizer.zero_grad()
                    scaler.scale(model(4 * torch.randn(16, 8, device="cuda")).square().mean()).backward()
                torch.cuda.current_stream().wait_stream(side)
                scales.append(scaler.get_scale())
                scaler.step(optimizer)
                scaler.update()
            torch.cuda.synchronize()
            return scales

        model = Net().cuda()
        work(plain := copy.deepcopy(model))
        report = watched(lambda: work(model))
        assert report["scale"] == report["result"] and report["skipped_steps"] and not report["findings"]
        torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)

    assert {entry.stream for entry in gpu.take().products("Half")} == {1, 2}


def test_a_snapshot_leaves_the_memory_and_the_generator_of_the_gpu_as_they_were(gpu):
    @gpu.python
    def _():
        import gc

        from watched_loops import Net, spike, watched

        def work():
            torch.manual_seed(1)
            model = Net()
            model.head = nn.Sequential(nn.Linear(8, 2**14), nn.Dropout(), nn.Linear(2**14, 1))
            model.to("cuda", torch.half).requires_grad_(False)
            for step in range(3):
                spike(model, 1)(step, None)
                model(4 * torch.randn(16, 8).to("cuda", torch.half))
            del model
            return torch.rand(3, device="cuda").tolist(), torch.cuda.memory_allocated() // 2**17

        gc.disable()
        plain, report = work(), watched(work)
        assert report["snapshot"] and report["result"] == plain, (report["result"], plain)
