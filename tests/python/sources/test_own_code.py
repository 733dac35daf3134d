"""What a user's source may return, and their own environment."""

import dataclasses
import os
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

import halfwise
from driving import Lambda, answer, assert_bit_equal, complaint, listed, modules, run

SOURCE = """
import torch
import only_theirs
def build():
    data = torch.utils.data.TensorDataset(torch.randn(8, 4), torch.arange(8) % 2)
    model = torch.nn.Sequential(torch.nn.Linear(4, only_theirs.WIDTH), torch.nn.LayerNorm(only_theirs.WIDTH))
    return {"model": model, "inputs": torch.utils.data.DataLoader(data, 4), "loss": torch.nn.CrossEntropyLoss()}
"""


def environment(name, **files):
    """An interpreter that finds these modules first."""
    Path(name, "bin").mkdir(parents=True)
    for module, code in files.items():
        Path(name, f"{module}.py").write_text(code)
    program = Path(name, "bin/python")
    program.write_text(f'#!/bin/sh\nPYTHONPATH="{Path(name).absolute()}:$PYTHONPATH" exec "{sys.executable}" "$@"\n')
    program.chmod(0o755)
    return name


def missing(name):
    return f"raise ModuleNotFoundError(name={name!r})"


def test_an_environment_with_nothing_but_pytorch_captures_verifies_and_exports():
    Path("model.py").write_text(SOURCE)
    message = complaint("run", "model.py:build")
    assert all(words in message for words in ("package only_theirs", "--python", "import only_theirs"))

    absent = {name: missing(name) for name in ("numpy", "safetensors", "transformers", "h5py")}
    theirs = ["model.py:build", "--python", environment("their env", only_theirs="WIDTH = 2", **absent), "--set=0=bf16"]
    before = sorted(Path("their env").rglob("*.py"))
    assert answer("convert", *theirs, "--verify", "-o", "out.pt2", status=0)["verified"]
    assert torch.export.load("out.pt2").module()(torch.ones(3, 4)).shape == (3, 2)
    assert sorted(Path("their env").rglob("*.py")) == before


@pytest.mark.parametrize(
    ("torch_code", "words"),
    [
        ("__version__ = '2.9.1+cu126'", ["PyTorch 2.9.1+cu126", "2.11 or later", "pip install 'torch>=2.11'"]),
        (missing("torch"), ["has no PyTorch", "pip install torch"]),
        ("raise OSError('libcudnn is gone')", ["cannot import torch", "libcudnn is gone"]),
    ],
)
@pytest.mark.cold
def test_an_environment_that_cannot_serve_gets_its_next_step(torch_code, words):
    Path("model.py").write_text(SOURCE)
    message = complaint("run", "model.py:build", "--python", environment("old", torch=torch_code))
    assert all(word in message for word in words)


def test_what_is_no_interpreter_is_refused():
    Path("model.py").write_text(SOURCE)
    assert "no program" in complaint("run", "model.py:build", "--python", "gone/python")
    assert "does not answer as Python" in complaint("run", "model.py:build", "--python", "true")


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 3)

    def forward(self, x, mask=1):
        return self.layer(x * mask)


@pytest.mark.parametrize(
    ("item", "masks"),
    [
        (lambda x, mask, y: (x, y), False),
        (lambda x, mask, y: (x, mask, y), True),
        (lambda x, mask, y: ((x, mask), y), True),
        (lambda x, mask, y: ({"x": x, "mask": mask}, y), True),
        (lambda x, mask, y: {"x": x, "mask": mask, "label": y, "path": "a.png"}, True),
        (lambda x, mask, y: {"image": x, "target": y}, False),
    ],
)
def test_a_loaders_items_are_divided_into_inputs_and_targets(item, masks):
    model, columns = Masked(), (torch.randn(8, 4), torch.rand(8, 4), torch.arange(8) % 3)
    loader = DataLoader([item(*row) for row in zip(*columns, strict=True)], 4)
    halfwise.capture(model, loader, "model.pt2", functional.cross_entropy, autocast=False, sizes=False)
    wanted = functional.cross_entropy(model(*columns[: 1 + masks]), columns[2])
    assert run({})[0]["loss"] == pytest.approx(wanted.item(), rel=1e-5)


def test_a_captured_model_goes_on_averaging_its_gradients():
    averaged = []

    def average(state, bucket):
        averaged.append(torch.futures.Future())
        averaged[-1].set_result(bucket.buffer())
        return averaged[-1]

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        model, x = nn.parallel.DistributedDataParallel(nn.Linear(4, 4)), torch.ones(2, 4)
        model.register_comm_hook(None, average)
        with torch.autocast("cpu"):
            loss = model(x).sum()
            halfwise.capture(model, x, "model.pt2")
        loss.backward()
        model(x).sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    assert len(averaged) == 2 and model.module.bias.grad.tolist() == [4] * 4


def test_wrappers_are_seen_through_and_stay_on():
    inner = Lambda(lambda self, x: self.b(self.a(x)), a=torch.compile(nn.Linear(4, 4)), b=nn.Linear(4, 2))
    inner.b.compile()
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        wrapped = torch.compile(nn.parallel.DistributedDataParallel(inner))
        keys = [*wrapped.state_dict()]
        halfwise.capture(wrapped, torch.ones(2, 4), "model.pt2", autocast=False)
        assert [*listed("model.pt2")] == ["a.weight", "a.bias", "b.weight", "b.bias"]
        assert modules(run({"a": "bf16"})[0])["a"]["type"] == "Linear"
        with pytest.raises(halfwise.HalfwiseError, match="Apply the plan first"):
            halfwise.apply(wrapped, "plan.json")
    finally:
        torch.distributed.destroy_process_group()
    halfwise.apply(torch.compile(inner), "plan.json")
    assert ([*wrapped.state_dict()], inner.a.weight.dtype) == (keys, torch.bfloat16)


@dataclasses.dataclass
class Options:
    factor: float


def test_arguments_that_are_no_tensors_reach_the_model():
    model = Lambda(lambda self, x, options, then, name, times: then(x * options.factor).repeat(times) + len(name))
    x = torch.randn(3)
    halfwise.capture(model, [(x, Options(f), torch.tanh, "ab", 2) for f in (2.0, 3.0)], "model.pt2", lambda y: y.sum())
    report, [output] = run({})
    assert_bit_equal(output, (x * 2).tanh().repeat(2) + 2)
    assert report["loss"] == pytest.approx(sum(((x * f).tanh() + 2).sum().item() for f in (2, 3)), rel=1e-5)


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setitem(os.environ, "GLOO_SOCKET_IFNAME", "lo")


def test_targets_that_do_not_suit_the_loss_are_named_as_the_cause():
    halfwise.capture(
        Masked(), torch.ones(1, 4), "model.pt2", functional.cross_entropy, torch.tensor([0]), autocast=False
    )
    torch.save({"x": torch.ones(1, 4), "target": torch.tensor([7])}, "inputs.pt")
    assert "The loss function fails" in complaint("run", "model.pt2", "--inputs=inputs.pt")
