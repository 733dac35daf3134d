"""A repair's finding shows the user's line, and the replacement that it offers works with no Halfwise."""

import inspect
import runpy
import textwrap
from pathlib import Path

import pytest
import torch
from torch import nn

import halfwise
from driving import Lambda, answer, command, eager, rule_options, run

EXAMPLES = Path(__file__).parents[3] / "resources/examples"
MODEL = """
import torch
from torch import nn
import torch.nn.functional as F

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.gru, self.lstm = nn.Parameter(torch.randn(4, 4)), nn.GRU(4, 4), nn.LSTM(4, 4)
        self.layers = nn.ModuleList([nn.Linear(4, 4)])

    def forward(self, x):
{}
        return y
"""


def mended(path, findings):
    """The file's text with each finding's statement replaced, as a user would paste it."""
    text = Path(path).read_text()
    for finding in findings:
        line = text.splitlines()[int(finding["source"].rpartition(":")[2]) - 1]
        first = (
            next(x for x in text.splitlines() if x.strip() == finding["code"].splitlines()[0])
            if "\n" in finding["code"]
            else line
        )
        indentation = first[: len(first) - len(first.lstrip())]
        old, new = (textwrap.indent(finding[key], indentation) for key in ("code", "replacement"))
        assert old in text
        text = text.replace(old, new)
    Path("mended.py").write_text(text)
    return "mended.py"


def in_half(model, inputs):
    return eager(model.half(), *(x.half() for x in inputs))


def fed_half(model, inputs):
    return eager(model, *(x.half() for x in inputs))


def under_autocast(model, inputs):
    with torch.autocast("cpu", torch.float16):
        return eager(model, *inputs)


@pytest.mark.parametrize(
    ("name", "attempt", "replacement"),
    [
        ("mask_embedding", under_autocast, "x[hidden] = self.mask_embedding.to(x.dtype)"),
        ("spectral_loss", in_half, "sound.float(), WINDOW, HOP, window=self.window.float()"),
        ("half_volumes", fed_half, "self.stem(x.to(next(self.stem.parameters()).dtype))"),
        ("lstm_state", in_half, "(state.to(x.dtype), state.clone().to(x.dtype))"),
    ],
)
def test_an_example_runs_with_its_replacement(name, attempt, replacement):
    def outputs(path, how):
        source = runpy.run_path(path)["build"]()
        first = source["inputs"][0]
        return how(source["model"].eval(), first if isinstance(first, tuple) else (first,))

    [finding] = answer("run", f"example:{name}", "--no-fixes", status=0)["findings"]
    assert replacement in finding["replacement"]
    assert replacement in (EXAMPLES.parents[1] / "docs/debugging.md").read_text()
    with pytest.raises(RuntimeError):
        outputs(EXAMPLES / f"{name}.py", attempt)
    wanted = outputs(EXAMPLES / f"{name}.py", lambda model, inputs: eager(model, *inputs))
    got = outputs(mended(EXAMPLES / f"{name}.py", [finding]), attempt)
    torch.testing.assert_close(got, wanted, check_dtype=False, rtol=0.03, atol=0.03)


def test_the_resnet_example_runs_with_its_replacements():
    timm = pytest.importorskip("timm")
    findings = answer("run", "example:resnet_norms", "--no-fixes", status=0)["findings"]
    model, x = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), torch.randn(1, 3, 64, 64)
    wanted = eager(model, x)
    for layer in (model.conv1, model.fc):
        layer.weight.data = layer.weight.data.bfloat16()
    with pytest.raises(RuntimeError):
        eager(model, x)

    scope = dict(vars(inspect.getmodule(model)))
    methods = textwrap.dedent(inspect.getsource(model.forward_features) + inspect.getsource(model.forward_head))
    for finding in findings:
        methods = methods.replace(finding["code"], finding["replacement"])
    exec(methods, scope)
    model.__class__ = type(
        "Mended", (type(model),), {name: scope[name] for name in ("forward_features", "forward_head")}
    )
    torch.testing.assert_close(eager(model, x), wanted, rtol=0.05, atol=0.2)


@pytest.mark.parametrize(
    ("code", "replacement"),
    [
        ("y = x @ (torch.eye(4) + 1)", "y = x @ ((torch.eye(4) + 1).to(x.dtype))"),
        (
            "y = F.linear(x.float(), weight=self.weight)",
            "F.linear(x.float().to(self.weight.dtype), weight=self.weight)",
        ),
        ("é = 'ü'; y = x.mm(torch.eye(4))", "é = 'ü'; y = x.mm(torch.eye(4).to(x.dtype))"),
        ("y = (\n    x.relu()\n    .matmul(torch.eye(4))\n)", "    .matmul(torch.eye(4).to(x.dtype))"),
        ("y = x.masked_fill(x > 0, -1e9)", "y = x.masked_fill(x > 0, torch.finfo(x.dtype).min)"),
        ("y = torch.einsum('ab,bc->ac', x, torch.eye(4))", "x, torch.eye(4).to(x.dtype))"),
        ("y = x.clamp(min=-1e6, max=1e6)", "max=min(1e6, torch.finfo(x.dtype).max)"),
        ("y = x.clone()\ny[0] = 1e9", "y[0] = torch.finfo(y.dtype).max"),
        ("y = torch.linalg.inv(x + 9 * torch.eye(4, dtype=x.dtype))", ").float()).to(x.dtype)"),
        ("y = 1 + self.layers[0](x.float())", "1 + self.layers[0](x.float().to(self.layers[0].weight.dtype))"),
        ("y, _ = self.gru(x, hx=torch.zeros(1, 4))", "hx=torch.zeros(1, 4).to(x.dtype)"),
        ("h = (torch.zeros(1, 4), torch.ones(1, 4))\ny, _ = self.lstm(x, h)", "tuple(t.to(x.dtype) for t in h)"),
        ("for y in x.mm(torch.eye(4)):\n    pass", "for y in x.mm(torch.eye(4).to(x.dtype)):"),
    ],
)
def test_each_form_of_statement_gets_a_replacement_that_needs_no_repair(code, replacement, tmp_path):
    (tmp_path / "model.py").write_text(MODEL.format(textwrap.indent(code, " " * 8)))
    x = torch.randn(4, 4)
    halfwise.capture(runpy.run_path(tmp_path / "model.py")["Model"](), x, "model.pt2", autocast=False, sizes=False)
    [finding] = answer("run", "model.pt2", "--set=*=fp16", "--exact", "--no-fixes", "--reference=none")["findings"]
    assert replacement in finding["replacement"]
    assert in_half(runpy.run_path(mended("model.py", [finding]))["Model"](), [x])[0].dtype == torch.float16


def test_the_terminal_shows_both_lines_and_a_model_of_pytorchs_own_classes_neither(tmp_path):
    (tmp_path / "model.py").write_text(MODEL.format("        y = x.mm(torch.eye(4))"))
    halfwise.capture(runpy.run_path(tmp_path / "model.py")["Model"](), torch.ones(4, 4), "model.pt2", autocast=False)
    assert "line:  y = x.mm(torch.eye(4))\n  write: y = x.mm(" in command("run", "model.pt2", "--set=*=fp16").stdout

    halfwise.capture(nn.Linear(4, 4), torch.ones(4, 4), "model.pt2", autocast=False)
    [finding] = answer("run", "model.pt2", *rule_options({"weight": "fp16"}), "--no-fixes")["findings"]
    assert (finding["code"], finding["replacement"]) == (None, None)


def test_no_replacement_casts_the_statistics_that_a_norm_updates():
    def code(self, x):
        return nn.functional.batch_norm(x, self.mean, self.variance, self.gain, None, self.training)

    model = Lambda(code, gain=nn.Parameter(torch.ones(4)))
    model.register_buffer("mean", torch.zeros(4))
    model.register_buffer("variance", torch.ones(4))
    for training in (True, False):
        halfwise.capture(model, torch.randn(8, 4), "model.pt2", train=training, autocast=False, sizes=False)
        (finding,) = run({"*": "fp16", "gain": "fp32"})[0]["findings"]
        assert (finding["kind"], finding["replacement"] is None) == ("dtype_mismatch", training)
