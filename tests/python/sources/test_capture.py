"""`halfwise.capture` and `halfwise capture`."""

import copy
import json
import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import halfwise
from driving import Lambda, answer, assert_bit_equal, complaint, run


def test_the_model_is_left_as_it_was_and_the_file_is_a_valid_pt2():
    def code(self, x):
        self.calls.append(1)
        self.last = self.norm(x)
        return self.last if x.sum() > -99 else x

    model, x = Lambda(code, norm=nn.BatchNorm1d(3), calls=[]), torch.randn(4, 3)
    state, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    parameters = list(map(id, model.parameters()))
    halfwise.capture(model, x, "training.pt2", train=True)
    halfwise.capture(model, x, "model.pt2")

    assert_bit_equal([model.state_dict(), torch.get_rng_state()], [state, generator])
    assert (model.training, model.calls, hasattr(model, "last")) == (True, [], False)
    assert (list(map(id, model.parameters())), dict(model.norm._forward_hooks)) == (parameters, {})
    assert_bit_equal(torch.export.load("model.pt2").module()(x)[0], model.eval()(x))


def test_a_data_loader_gives_inputs_and_targets_to_another_method():
    class Model(nn.Linear):
        def doubled(self, x):
            return self(x) * 2

    model, x, y = Model(3, 1), torch.randn(6, 3), torch.randn(6, 1)
    halfwise.capture(model, DataLoader(TensorDataset(x, y), 3), "model.pt2", loss=nn.MSELoss(), method="doubled")
    assert run({})[0]["loss"] == pytest.approx(nn.functional.mse_loss(model.doubled(x), y).item())


@pytest.mark.parametrize(
    ("code", "options", "cause"),
    [
        (lambda self, x: x @ torch.ones(7), {}, r"plain PyTorch too, at .*test_capture.py:\d+"),
        (lambda self, x: None, {}, "holds no tensor"),
        (lambda self, x: x, {"loss": lambda y: y}, "one value"),
        (lambda self, x: x, {"targets": torch.ones(2)}, "without a loss"),
        (lambda self, x: x, {"method": "encode"}, "no method"),
    ],
)
def test_a_failed_capture_names_its_cause_and_keeps_the_old_file(code, options, cause):
    Path("model.pt2").write_text("earlier work")
    with pytest.raises(halfwise.CaptureError, match=cause):
        halfwise.capture(Lambda(code), torch.ones(2), "model.pt2", **options)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"model.pt2": "earlier work"}


@pytest.mark.cold
def test_a_python_source_may_print_and_import_its_siblings():
    Path("code").mkdir()
    Path("code/layers.py").write_text("from torch.nn import Linear\nprint('loading')\n")
    Path("code/net.py").write_text(
        "import torch, layers\n"
        "def build(): return layers.Linear(2, 2), [torch.ones(1, 2)] * 3\n"
        "def broken(): return 1 / 0\n"
    )
    assert answer("capture", "code/net.py:build", "-o", "model.pt2", status=0)["batches"] == 3
    assert "net.py:3" in complaint("run", "code/net.py:broken")
    assert "must end in .pt2" in complaint("capture", "code/net.py:build", "-o", "model.onnx")
    assert "holds no model code" in complaint("capture", "model.pt2", "-o", "again.pt2")


@pytest.mark.cold
def test_a_hugging_face_folder_is_captured_once():
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic")
    transformers.ResNetForImageClassification(config).save_pretrained("net")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained("net")

    report = answer("run", "net", "--set", "*=bf16", status=0)
    assert report["loss"] == pytest.approx(report["reference_loss"], rel=0.05)
    assert "built-in photographs" in report["notes"][0]
    [cached] = Path("cache").rglob("*.pt2")
    written = cached.stat().st_mtime_ns
    assert answer("run", "net", status=0)["error"] == 0
    assert cached.stat().st_mtime_ns == written


def rewritten(entry, change):
    """A copy of model.pt2 in which `change` has edited one JSON entry."""
    with zipfile.ZipFile("model.pt2") as source, zipfile.ZipFile("edited.pt2", "w") as edited:
        for name in source.namelist():
            content = source.read(name)
            edited.writestr(name, json.dumps(change(json.loads(content))) if name.endswith(entry) else content)
    return "edited.pt2"


def test_graphs_that_cannot_be_run_are_refused():
    def calling(target):
        return lambda trace: json.loads(json.dumps(trace).replace("aten.tanh.default", target))

    halfwise.capture(nn.Tanh(), torch.ones(2), "model.pt2")
    assert "only computes" in complaint("run", rewritten("traces/0.json", calling("aten.from_file.default")))
    assert "mine.fused" in complaint("run", rewritten("traces/0.json", calling("mine.fused.default")))
    assert "Update Halfwise" in complaint("run", rewritten("capture.json", lambda m: {**m, "halfwise_capture": 4}))
    assert "damaged" in complaint("run", rewritten("capture.json", lambda m: {**m, "forms": []}))
    Path("cut.pt2").write_bytes(Path("model.pt2").read_bytes()[:-100])
    assert "incomplete" in complaint("inspect", "cut.pt2")


def test_a_source_may_change_the_working_directory():
    Path("elsewhere").mkdir()
    body = "os.chdir('elsewhere'); return torch.nn.Linear(1, 1), (torch.ones(1),)"
    Path("m.py").write_text(f"import os, torch\ndef build(): {body}\n")
    torch.save({"models": [{"weight": torch.full((1, 1), 7.0), "bias": torch.zeros(1)}]}, "best.pt")
    answer("capture", "m.py:build", "--weights=best.pt", "-o", "out.pt2", status=0)
    assert torch.export.load("out.pt2").state_dict["weight"].item() == 7
