"""The work that a user of a GPU waits for, counted on the simulated one."""

from pathlib import Path

import pytest
import torch
from torch import nn

from driving import Lambda, answer, modules
from gpu_models import assert_alike, capture, language_model
from warm_engine import WarmEngine

HALF = ("--set=*=fp16", "--device=cuda")
ON_CPU = ("--set=*=fp16", "--device=cpu", "--exact")


def test_a_run_takes_one_pass_and_two_waits_at_any_depth(gpu):
    for layers in (1, 5):
        report = answer("run", capture(language_model(layers)), *HALF, status=0)
        log = gpu.take()
        assert_alike(report, answer("run", "model.pt2", *ON_CPU))
        assert len(log.reads) <= 2
        assert not log.uploads.where(blocking=True)
        answer("run", "model.pt2", *HALF, "--reference=none", status=0)
        assert len(gpu.take().products("Half")) == 6 * layers + 1


def test_a_closer_look_repeats_only_the_rows_that_have_zeros(gpu):
    first, x = nn.Linear(64, 48, bias=False), torch.rand(32, 64) + 0.5
    first.weight.data.uniform_(0.01, 0.02)[0] = torch.eye(64)[0] / 2**12
    x[3, 0], x[20, 0] = 2**-14, 0
    second = nn.Linear(48, 16, bias=False)
    second.weight.data.abs_()
    report = answer("run", capture(nn.Sequential(first, second), x), *HALF, "--reference=none")
    log = gpu.take()
    assert modules(report)["0"]["underflow"] == 1
    assert len(log.products("Half")) == 2
    assert [entry.operands.split("@")[0] for entry in log.products("Float")] == ["Float[2,64]"]
    assert "Float[64,2]" in log.products("Float")[0].operands


def test_operands_are_held_within_a_part_of_the_memory(simulate):
    """The activations of this pass would not fit the card."""
    model = nn.Sequential(*(Lambda(lambda self, x: x * 0.45) for _ in range(120)))
    capture(model, torch.randn(2**17))
    gpu = simulate(memory=20 * 2**20)
    report = answer("run", "model.pt2", *HALF, "--reference=none", "--no-fixes")
    assert not gpu.take().where(kind="out_of_memory")
    assert_alike(report, answer("run", "model.pt2", *ON_CPU, "--reference=none", "--no-fixes"))
    assert sum(module["underflow"] > 0 for module in report["modules"]) > 10


def test_a_search_waits_a_few_times_a_pass_at_any_depth(gpu):
    for layers in (1, 4):
        goal = ("search", capture(language_model(layers)), "--target=fp16", "--tolerance=0.0005", "-o", "plan.json")
        report = answer(*goal, "--device=cuda")
        assert len(gpu.take().reads) <= 3 * report["passes"]
        found = Path("plan.json").read_text()
        answer(*goal, "--device=cpu", "--exact")
        assert Path("plan.json").read_text() == found


@pytest.mark.parametrize(
    "recipe",
    [
        ["--optimizer=adamw", "--master-weights", "--loss-scale=128"],
        ["--optimizer=sgd", "--momentum=0.9", "--weight-decay=0.1", "--clip-norm=0.1", "--loss-scale=128"],
    ],
    ids=["adamw", "sgd"],
)
def test_a_training_step_has_one_pass_and_the_same_updates_at_any_depth(gpu, recipe):
    launches = []
    for layers in (1, 3):
        training = ("train", capture(language_model(layers)), "--steps=3", "--lr=0.001", "--reference=none", *recipe)
        report = answer(*training, *HALF)
        log = gpu.take()
        assert len(log.reads) <= 3 * 3
        assert len(log.products("Half")) == 3 * 3 * (6 * layers + 1)
        first = next(index for index, entry in enumerate(log) if entry.name.startswith("_foreach"))
        end = next(index for index in range(first, len(log)) if log[index].blocking)
        launches.append(type(log)(log[first:end]).launches)
    assert launches[0] == launches[1]
    assert_alike(report, answer(*training, *ON_CPU))


def test_streamed_weights_go_ahead_through_pinned_memory_and_are_converted_there(gpu, monkeypatch):
    capture(nn.Sequential(*(nn.Linear(300, 300, bias=False) for _ in range(8))), torch.randn(4, 300))
    kept = answer("run", "model.pt2", *HALF, "--reference=none")
    gpu.take()
    monkeypatch.setenv("HALFWISE_MEMORY", "100kB")
    assert_alike(answer("run", "model.pt2", *HALF, "--reference=none"), kept)
    log = gpu.take()
    assert len(log.reads) <= 2
    weights = [index for index, entry in enumerate(log) if entry.name == "upload" and entry.bytes == 4 * 300 * 300]
    assert len(weights) == 8
    assert all(log[index].pinned and log[index].stream != 0 and not log[index].blocking for index in weights)
    products = [log.index(entry) for entry in log.products("Half")[:1]]
    assert weights[1] < products[0] < weights[2]


def test_streamed_weights_that_crowd_the_card_come_one_at_a_time(simulate):
    capture(nn.Sequential(*(nn.Linear(2048, 2048, bias=False) for _ in range(3))), torch.randn(1, 2048))
    gpu = simulate(memory=20 * 2**20)
    answer("run", "model.pt2", *HALF, status=0)
    assert not gpu.take().where(kind="out_of_memory")


def test_a_weight_larger_than_the_pinned_buffers_arrives_whole(gpu):
    layer = nn.Linear(4099, 4099, bias=False)
    capture(layer, torch.randn(1, 4099))
    answer("run", "model.pt2", "--device=cuda", "--save-outputs=gpu.safetensors", "--no-fixes")
    assert sum(entry.bytes for entry in gpu.take().where(kind="pin")) < 65 * 2**20
    answer("run", "model.pt2", "--device=cpu", "--save-outputs=cpu.safetensors", "--no-fixes")
    assert Path("gpu.safetensors").read_bytes() == Path("cpu.safetensors").read_bytes()


def test_python_gets_a_card_that_the_engine_has_emptied(gpu):
    Path("mine.py").write_text(
        "import torch\n"
        "def build():\n"
        "    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Linear(512, 512))\n"
        "    model[0].weight.data *= 1e6\n"
        "    return model, torch.randn(2, 512)\n"
    )
    assert answer("run", "mine.py:build", *HALF, status=1)["fix"]["verified"]
    log, held, turns = gpu.take(), 0, 0
    for entry in log:
        if entry.program == "engine" and entry.is_of_allocator:
            turns += held > 2**19 > entry.reserved
            held = entry.reserved
        elif entry.program == "python" and entry.kind == "launch":
            assert held < 2**16
    assert turns > 0


def test_an_engine_that_stays_gives_its_memory_back_when_asked(gpu):
    with WarmEngine(capture(language_model(2, 128))) as engine:
        before = engine.run([("*", "fp16")], device="cuda")
        assert gpu.take().reserved() > 2**20
        engine.ask({"type": "release"})
        assert gpu.take().reserved() < 2**16
        assert_alike(engine.run([("*", "fp16")], device="cuda"), before)
