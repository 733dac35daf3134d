"""From a class, a checkpoint and some arrays to a source that every command takes."""

import argparse
import ast
import random
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from driving import answer, command, complaint
from halfwise import HalfwiseError, attaching
from halfwise.attaching.source_writer import write_source
from halfwise.attaching.typed_shapes import input_expressions

LAYERS = """
from torch import nn
def block(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, outputs), nn.Tanh())
"""
MODEL = """
import dataclasses, enum, pathlib, torch
from torch import nn
from my_blocks import block

class Pool(enum.Enum):
    MEAN = 1

@dataclasses.dataclass
class Config:
    width: int
    pool: Pool = Pool.MEAN
    folder: pathlib.Path = pathlib.Path("runs")
    activation: type = nn.ReLU

    @property
    def double(self):
        return 2 * self.width

class Net(nn.Module):
    def __init__(self, cfg, classes, dropout=0.0):
        super().__init__()
        assert cfg.pool is Pool.MEAN and cfg.folder.name == "runs"
        self.body, self.act, self.head = block(4, cfg.double), cfg.activation(), nn.Linear(cfg.double, classes)

    def forward(self, x):
        return {"features": x, "logits": self.head(self.act(self.body(x)))}

class Unused(nn.Module):
    def forward(self, x):
        return x

if __name__ == "__main__":
    import argparse
    sets = {name: Net(Config(3), 5).state_dict(prefix="module.") for name in ("state_dict", "ema")}
    torch.save({"epoch": 3, "cfg": Config(3), "args": argparse.Namespace(classes=5), **sets}, "best.pth")
"""


@pytest.fixture
def project():
    """The loss that each set of weights has on the arrays."""
    Path("my_blocks.py").write_text(LAYERS)
    Path("model.py").write_text(MODEL)
    sys.path.insert(0, "")
    runpy.run_path("model.py", run_name="__main__")
    sys.path.pop(0)
    x, labels = torch.randn(16, 4), torch.arange(16) % 5
    np.savez("val.npz", images=x.double().numpy(), labels=labels.int().numpy())

    def loss(key):
        w = attaching.read_entry("best.pth", key)
        hidden = functional.linear(x, w["module.body.0.weight"], w["module.body.0.bias"]).tanh().relu()
        return functional.cross_entropy(
            functional.linear(hidden, w["module.head.weight"], w["module.head.bias"]), labels
        )

    return lambda key: pytest.approx(loss(key).item(), rel=1e-5)


def written(**choices):
    usual = {"code": "model.py", "weights": "best.pth", "output": "source.py", "method": "forward", "loss": "auto"}
    usual |= dict.fromkeys(["weights_set", "maker", "inputs", "targets"], "") | {"batch_size": 8}
    write_source(usual | {"arguments": None, "shapes": None} | choices)
    return Path(choices.get("output", "source.py")).read_text()


def test_a_class_a_checkpoint_and_arrays_need_no_further_word(project):
    assert (
        answer("attach", "model.py", "--weights", "best.pth", "--inputs", "val.npz")["source"] == "best_source.py:build"
    )
    report = answer("run", "best_source.py:build", "--set=*=bf16", "--verify", status=0)
    assert (report["verified"], report["reference_loss"]) == (True, project("state_dict"))
    assert answer("run", "best_source.py:build", "--weights-set", "ema")["loss"] == project("ema")
    assert "holds more than the model's weights" in complaint("convert", "best_source.py:build", "-o", "best.pth")


def test_typed_shapes_train_on_made_up_targets_and_say_so(project):
    choices = ["--weights=best.pth", "--weights-set=ema", "--class=Net", "--arguments=cfg, checkpoint['args'].classes"]
    notes = answer("attach", "model.py", *choices, "--shapes=6x4", "-o", "typed.py", status=0)["notes"]
    assert all(any(word in note for note in notes) for word in ("inputs are random", "targets are random", "under ema"))
    curve = answer("train", "typed.py:build", "--steps=24", "--lr=0.05", "--reference=none", status=0)["loss"]
    assert sum(curve[-4:]) < sum(curve[:4])


def test_a_failure_shows_the_users_traceback_through_the_sibling(project):
    done = command("attach", "model.py", "--arguments=Config(-1), 5", "--shapes=2x4")
    assert done.returncode == 2
    assert "model_source.py was written" in done.stderr
    frames = [line.split('"')[1] for line in done.stderr.splitlines() if line.startswith("  File")]
    assert [Path(frame).name for frame in frames] == ["model_source.py", "model.py", "my_blocks.py"]


def test_an_edited_source_and_the_users_own_code_are_never_replaced(project):
    assert written() != written(shapes="[2, 4]")
    edited = written() + "# mine\n"
    Path("source.py").write_text(edited)
    for output in ("source.py", "model.py"):
        with pytest.raises(HalfwiseError, match="did not write"):
            written(output=output)
    assert (Path("source.py").read_text(), Path("model.py").read_text()) == (edited, MODEL)


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"weights": ""}, "needs cfg, classes"),
        ({"arguments": "1), print(2"}, "not valid Python"),
        ({"maker": "Net()"}, "no name of a class"),
        ({"shapes": "x=[2, 4], mask=..."}, "also takes mask"),
        ({"shapes": "two by four"}, "is no input"),
        ({"shapes": "[100000, 100000]"}, "one batch"),
        ({"weights_set": "swa"}, "state_dict, ema"),
        ({"inputs": "val.npz", "targets": "few.npy"}, "holds 3 targets"),
        ({"code": "gone.py"}, "does not exist"),
    ],
)
def test_choices_that_cannot_work_are_named_and_write_nothing(project, choices, words):
    np.save("few.npy", np.zeros(3))
    with pytest.raises(HalfwiseError, match=words):
        written(**choices)
    assert not Path("source.py").exists()


def test_names_of_files_and_arrays_stay_text(project):
    odd = "a\"b'\\\n{c}é"
    torch.save({odd: torch.randn(4, 4)}, f"{odd}.pt")
    texts = [node.value for node in ast.walk(ast.parse(written(inputs=f"{odd}.pt"))) if isinstance(node, ast.Constant)]
    assert {odd, f"{odd}.pt"} <= {*texts}


def test_an_entry_is_rebuilt_without_running_anything():
    class Trap:
        def __reduce__(self):
            return subprocess.call, (["touch", "ran"],)

    torch.save({"args": argparse.Namespace(rate=np.float32(0.5), sizes=(1, 2), trap=Trap())}, "best.pth")
    args = attaching.read_entry("best.pth", "args")
    assert (args.rate, args["sizes"], [*vars(args)]) == (0.5, (1, 2), ["rate", "sizes", "trap"])
    assert not Path("ran").exists()


def test_a_file_in_a_package_finds_its_relative_imports():
    Path("my_project/nets").mkdir(parents=True)
    Path("my_project/sizes.py").write_text("WIDTH = 7\n")
    Path("my_project/nets/small.py").write_text("from ..sizes import WIDTH\n")
    assert attaching.import_file("my_project/nets/small.py").WIDTH == 7


def test_any_spelling_of_a_shape_makes_that_shape():
    chance = random.Random(0)
    for _ in range(200):
        sizes = [chance.randint(1, 6) for _ in range(chance.randint(2, 4))]
        spellings = [
            str(sizes),
            str(tuple(sizes)),
            str(sizes)[1:-1],
            "x".join(map(str, sizes)),
            f"x = int64{sizes} < 3",
        ]
        [(_, code)] = input_expressions(chance.choice(spellings))
        assert [*eval(code).shape] == sizes


@pytest.mark.parametrize(
    ("loss", "shape"),
    [("cross_entropy", (2, 5)), ("cross_entropy", (2, 5, 5)), ("nll_loss", (2, 5, 3, 3)), ("mse_loss", (2, 1))],
)
def test_made_up_targets_suit_their_loss(loss, shape):
    output = torch.randn(shape)
    [target] = attaching.random_targets(torch.nn.Identity(), [output], loss)
    classes_second = output.movedim(-1, 1) if len(shape) == 3 else output
    assert attaching.standard_loss(loss)((output, None), target) == getattr(functional, loss)(classes_second, target)


def test_a_regression_never_broadcasts_its_targets():
    with pytest.raises(HalfwiseError, match="output's shape"):
        attaching.standard_loss("mse_loss")(torch.ones(4, 2), torch.ones(4, 1))


def test_one_logit_stands_for_two_classes():
    logits, mask = torch.randn(2, 1, 3, 3), torch.randint(2, (2, 3, 3), dtype=torch.uint8)
    wanted = functional.binary_cross_entropy_with_logits(logits[:, 0], mask.float())
    assert attaching.standard_loss("cross_entropy")(logits, mask) == wanted


LANGUAGE_MODEL = """
import dataclasses, torch
@dataclasses.dataclass
class Sizes:
    words: int
class Model(torch.nn.Module):
    def __init__(self, config, **options):
        super().__init__()
        self.table, self.heat = torch.nn.Embedding(config.words, config.words), options["heat"]
    def forward(self, idx, targets=None):
        logits = self.table(idx) / self.heat
        return logits, torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
"""


def test_a_model_with_a_loss_of_its_own_and_settings_in_several_entries():
    Path("lm.py").write_text(LANGUAGE_MODEL)
    table, tokens = torch.randn(5, 5), np.arange(12, dtype=np.uint16).reshape(2, 6) % 5
    entries = {"config": {"rate": 1}, "sizes": {"words": 5}, "hyper_parameters": {"heat": 4.0}}
    torch.save({"model": {"table.weight": table}, **entries}, "best.pth")
    np.savez("val.npz", idx=tokens, targets=tokens)
    assert "code.Model(config=code.Sizes(**sizes), **hyper_parameters)" in written(code="lm.py", inputs="val.npz")
    ids = torch.arange(12) % 5
    assert answer("run", "source.py:build")["loss"] == pytest.approx(
        functional.cross_entropy(table[ids] / 4, ids).item()
    )
    assert "code of yours" in complaint("convert", "source.py:build", "-o", "lm.py")
