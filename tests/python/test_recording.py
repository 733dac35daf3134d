"""Whatever runs in eager PyTorch is recorded, and a run of its source is what PyTorch gives."""

import copy
import dataclasses
import json
import random
import runpy
import textwrap
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import halfwise
from driving import HALF, Lambda, answer, assert_bit_equal, complaint, convert, eager, found, rule_options, run, train
from halfwise.live.subjects import named_outputs
from halfwise.live.workloads import Workload
from halfwise.runtime import PLAN_DTYPES
from warm_engine import WarmEngine

HEAD = """
import ctypes, dataclasses
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8)
    def forward(self, x):
        return step(self, x)

def build():
    torch.manual_seed(0)
    return Model().eval(), torch.randn(12, 8)
"""
IDIOMS = {
    "float": "def step(self, x): y = self.a(x); return self.c(self.b(y) / float(y.abs().max()))",
    "item": "def step(self, x): y = self.a(x); return self.b(y) * (2 / y.abs().max().item())",
    "tolist": "def step(self, x): return self.b(x) * max(self.a(x)[0].tolist())",
    "numpy": """
        def step(self, x):
            y = self.a(x)
            return self.b(y[torch.from_numpy(np.argsort(y.float().numpy()[:, 0], kind="stable"))])""",
    "a write through NumPy": """
        def step(self, x):
            y = self.a(x).double()
            y.numpy()[5, 3] += 1
            return self.b(y.to(x.dtype))""",
    "a kernel that PyTorch does not see": """
        def step(self, x):
            y = self.a(x)
            out = torch.empty_like(y)
            ctypes.memmove(out.data_ptr(), y.data_ptr(), y.nbytes)
            return self.b(out)""",
    "experts": """
        def step(self, x):
            choice, out = self.a(x)[:, :2].argmax(1), torch.zeros_like(x)
            for index, expert in enumerate([self.b, self.c]):
                (rows,) = torch.where(choice == index)
                if len(rows):
                    out[rows] = expert(x[rows]).view(rows.shape[0], 8)
            return out""",
    "a loop": """
        def step(self, x):
            y = self.a(x)
            while y.abs().max().item() > 0.05:
                y = 0.5 * y
            return self.b(y)""",
    "a custom operator": """
        @torch.library.custom_op("recorded::smooth", mutates_args=())
        def smooth(x: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(np.tanh(x.double().numpy())).to(x.dtype)
        def step(self, x): return self.c(smooth(self.b(self.a(x))))""",
    "a custom operator that writes": """
        @torch.library.custom_op("recorded::halve", mutates_args=("x",))
        def halve(x: torch.Tensor, by: torch.Tensor) -> None:
            x.div_(by.abs() + 2)
        def step(self, x): y = self.a(x); halve(y[3:], x[0]); return self.b(y)""",
    "cond": "def step(self, x): y = self.a(x); return torch.cond(y.sum() > 0, torch.sin, torch.cos, (self.b(y),))",
    "flex attention": """
        from torch.nn.attention.flex_attention import flex_attention
        def step(self, x):
            q, k, v = (layer(x)[None, None] for layer in (self.a, self.b, self.c))
            return flex_attention(q, k, v, lambda score, b, h, i, j: score + (i - j) * 0.1)""",
    "ctc": """
        def step(self, x):
            scores = self.a(x).log_softmax(-1).view(6, 2, 8)
            return F.ctc_loss(scores, torch.tensor([[1, 2], [3, 3]]), torch.tensor([6, 5]), torch.tensor([2, 1]))""",
    "dataclasses": """
        @dataclasses.dataclass
        class Pair:
            first: torch.Tensor
            second: torch.Tensor
        def step(self, x): return Pair(self.a(x), self.b(x))""",
    "a child's dtype": "def step(self, x): return self.a(x).to(self.b.weight.dtype).mul(1.001).to(x.dtype) + self.b(x)",
    "a derivative": """
        @torch.enable_grad()
        def step(self, x):
            x = x.detach().requires_grad_()
            return torch.autograd.grad(self.b(self.a(x).tanh()).square().sum(), x)[0]""",
    "vmap and jacrev": "def step(self, x): return torch.func.vmap(torch.func.jacrev(lambda row: self.a(row).sin()))(x)",
    "a sparse constant": "def step(self, x): return self.b(torch.sparse.mm(LINKS, self.a(x).float()).to(x.dtype))\n"
    "LINKS = torch.eye(12).roll(1, 0).to_sparse()",
    "random numbers": """
        def step(self, x):
            own = torch.Generator().manual_seed(5)
            y = F.dropout(self.a(x), 0.5, True) + torch.rand_like(x)
            return self.b(y) + torch.randn(x.shape, generator=own, dtype=x.dtype)""",
    "a running sum": "def step(self, x): return self.b(self.a(x).repeat(40, 1).cumsum(0) / float(x.max()))",
    "identity": "def step(self, x): y = x.to(x.dtype); return self.a(y) if y is x else self.b(y)",
}


def write_source(code):
    Path("mine.py").write_text(HEAD + textwrap.dedent(code))
    return runpy.run_path("mine.py")["build"]()


def live_outputs(model, x, rules):
    Path("plan.json").write_text(
        json.dumps({"halfwise_plan": 1, "rules": [{"match": match, "dtype": dtype} for match, dtype in rules]})
    )
    planned = halfwise.apply(copy.deepcopy(model), "plan.json")
    torch.manual_seed(0)
    with torch.no_grad():
        return [tensor.detach() for _, tensor in named_outputs(planned(x.clone()))]


def saved_outputs():
    saved = load_file("outputs.safetensors")
    return [saved[str(i)].clone() for i in range(len(saved))]


@pytest.fixture(scope="module")
def engine():
    with WarmEngine("") as warm:
        yield warm


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("idiom", IDIOMS)
def test_a_run_is_the_live_models_under_random_plans(engine, idiom):
    model, x = write_source(IDIOMS[idiom])
    engine.open("model.pt2", Workload.of(model, x))
    chance = random.Random(idiom)
    mixed = [[(match, chance.choice([*PLAN_DTYPES])) for match in ("*", *chance.sample("abc", 2))] for _ in range(2)]
    for rules in [[("*", "fp16")], *mixed]:
        report = engine.run(rules, exact=True, save_outputs=str(Path("outputs.safetensors").absolute()))
        assert report["verified"] is True, (rules, report["verification"])
        assert_bit_equal(saved_outputs(), live_outputs(model, x, rules))
        for options in ({}, {"predicts": True}):
            engine.run([*rules, ("c", "bf16")][: 3 + len(options)], **options)
        assert engine.run(rules)["verified"] is True


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("idiom", [name for name in IDIOMS if name not in ("identity", "random numbers")])
def test_a_capture_is_right_or_says_that_the_path_has_changed(engine, idiom):
    model, x = write_source(IDIOMS[idiom])
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    engine.open("model.pt2")
    for rules in ([], [("*", "bf16")], [("*", "fp16"), ("b", "fp32")], [("a", "bf16")]):
        report = engine.run(rules, exact=True, fixes=False, save_outputs=str(Path("outputs.safetensors").absolute()))
        if "path_changed" in [kind for _, kind, _ in found(report)]:
            assert rules
        else:
            assert_bit_equal(saved_outputs(), live_outputs(model, x, rules))


@pytest.mark.parametrize("idiom", ["item", "experts", "a custom operator", "a custom operator that writes", "cond"])
def test_pytorch_loads_a_capture(idiom):
    model, x = write_source(IDIOMS[idiom].replace("recorded::", "loaded::"))
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    assert_bit_equal(eager(torch.export.load("model.pt2").module(), x), eager(model, x))


def test_pytorch_loads_a_capture_with_a_block_of_autocast_and_refuses_another_branch():
    def code(self, x, gain, nothing):
        with torch.autocast("cpu", torch.bfloat16):
            y = self.fc(x)
        return y * gain * self.scale + self.plain if x.sum() > 0 else x

    model = Lambda(code, fc=nn.Linear(2, 2), scale=nn.Buffer(torch.ones(2), persistent=False), plain=torch.ones(2))
    model.empty = nn.Parameter(torch.ones(0))
    halfwise.capture(model, (torch.ones(1, 2), 1.5, None), "model.pt2", autocast=False, sizes=False)
    program = torch.export.load("model.pt2").module()
    assert_bit_equal(
        eager(program, torch.rand(1, 2).fill_(3), 1.5, None), eager(model, torch.full((1, 2), 3.0), 1.5, None)
    )
    with pytest.raises(RuntimeError, match="another branch"):
        program(-torch.ones(1, 2), 1.5, None)


def test_a_number_from_item_follows_new_inputs_and_new_weights():
    model, x = write_source(IDIOMS["item"])
    convert("mine.py:build", {}, "out.pt2")
    assert_bit_equal(eager(torch.export.load("out.pt2").module(), 3 * x[:5]), eager(model, 3 * x[:5]))

    halfwise.capture(model, x, "model.pt2", torch.sum, train=True, autocast=False, sizes=False)
    report, stepper, losses = train({}, 3, "sgd", 0.01), torch.optim.SGD(model.parameters(), 0.01), []
    for _ in range(3):
        stepper.zero_grad()
        (loss := model(x).sum()).backward()
        losses.append(loss.item())
        stepper.step()
    assert (report["loss"], report["findings"]) == (losses, [])


def test_an_opaque_step_is_named_measured_fixed_and_searched_and_no_program_holds_it():
    write_source("""
        @torch.library.custom_op("opaque::cube", mutates_args=())
        def cube(x: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(x.double().numpy() ** 3).to(x.dtype)
        def step(self, x): return self.c(cube(self.a(x) * 60) / 1e5) + self.b(x)""")
    report = answer("run", "mine.py:build", *rule_options(HALF), status=1)
    assert (report["findings"][0]["op"], report["fix"]["safe"], report["fix"]["verified"]) == (
        "opaque.cube",
        True,
        True,
    )
    assert "cannot see inside opaque.cube, at mine.py" in " ".join(report["notes"])
    searched = answer("search", "mine.py:build", "--tolerance=0.01", status=0)
    assert searched["verified"] is True

    assert "it calls opaque.cube" in complaint("convert", "mine.py:build", "-o", "out.pt2")
    assert not Path("out.pt2").exists() and convert("mine.py:build", {"b": "bf16"}, "out.safetensors")["output"]


def test_a_capture_that_no_program_can_hold_says_so_and_is_not_trained():
    model, x = write_source(IDIOMS["numpy"])
    with pytest.warns(UserWarning, match="torch.export.load cannot read it.*mine.py"):
        halfwise.capture(model, x, "model.pt2", torch.sum, train=True)
    assert "cannot compute for other weights" in complaint("train", "model.pt2")


@pytest.mark.parametrize("other", ["fp16", "bf16"])
def test_a_capture_follows_a_cast_to_another_modules_dtype(other):
    model = Lambda(lambda self, x: self.fc((x * 1e5).to(self.fc.weight.dtype) / 1e5), fc=nn.Linear(4, 4))
    halfwise.capture(model, torch.ones(2, 4), "model.pt2", autocast=False, sizes=False)
    report, outputs = run({"fc": other}, "--exact")
    assert_bit_equal(outputs, live_outputs(model, torch.ones(2, 4), [("fc", other)]))
    assert "path_changed" not in [kind for _, kind, _ in found(report)]
    assert ("warning", "path_changed", "") in found(run({"fc": "fp64"}, "--exact")[0])


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("assert y.isfinite().all(), 'broken'", "AssertionError: broken"),
        ("while y.abs().max() > 1: y = y / 2", "not ended"),
    ],
)
def test_a_model_that_fails_under_the_plan_is_an_error_beside_its_cause(check, cause):
    write_source(f"def step(self, x):\n    y = self.a(x) * 1e6\n    {check}\n    return self.b(y / 1e6)")
    report = answer("run", "mine.py:build", *rule_options(HALF), status=1)
    assert [kind for _, kind, _ in found(report)][0 :: len(report["findings"]) - 1] == ["overflow", "model_raises"]
    assert cause in report["findings"][-1]["message"] and report["verified"] is False
    assert (report["fix"]["safe"], report["fix"]["verified"]) == (True, True)


def test_an_exact_run_has_the_zeros_that_rand_draws_in_bf16():
    write_source("def step(self, x): return self.a(x).mean() - torch.rand(20000, dtype=x.dtype).log()")
    assert answer("run", "mine.py:build", "--set=*=bf16", "--exact", status=1)["finite"] is False


def test_a_prediction_needs_no_pass_of_the_plan_and_is_confirmed_by_one(engine):
    model, x = write_source(IDIOMS["a child's dtype"])
    engine.open("model.pt2", Workload.of(model, x))
    engine.run([])
    rules, before = [("*", "fp16"), ("b", "bf16")], engine.recordings
    predicted = engine.run(rules, predicts=True)
    assert (predicted["verified"], predicted["verification_state"]["pending"], engine.recordings) == (
        None,
        True,
        before,
    )
    assert (engine.run(rules)["verified"], engine.recordings) == (True, before + 1)
    assert (engine.run(rules, predicts=True)["verified"], engine.recordings) == (True, before + 1)


@dataclasses.dataclass
class State:
    total: torch.Tensor


def test_a_recording_undoes_what_the_pass_writes():
    def code(self, x, state):
        self.fc.weight.data.clamp_(-0.1, 0.1)
        self.seen += 1
        state.total.add_(x.sum(0))
        return self.fc(x) * self.seen + state.total + torch.rand(2, generator=self.generator)

    model = Lambda(code, fc=nn.Linear(2, 2), seen=torch.zeros(()), generator=torch.Generator().manual_seed(1))
    state, before = State(torch.zeros(2)), [model.fc.weight.detach().clone(), model.generator.get_state()]
    halfwise.capture(model, (torch.ones(3, 2), state), "model.pt2", sizes=False)
    assert_bit_equal([model.fc.weight.data, model.generator.get_state()], before)
    assert (model.seen.item(), state.total.tolist()) == (0, [0, 0])
    assert_bit_equal(run({}, "--exact")[1], [model(torch.ones(3, 2), state).detach()])


def test_the_stand_in_of_a_live_pass_has_cudas_autocast():
    write_source("""
        def step(self, x):
            y = torch.einsum("ij,kj->ik", self.a(x), self.b(x)).softmax(-1)
            z = F.layer_norm(self.c(x), (8,)).to(y.dtype).pow(2).sum(0) + x.norm() + torch.atan2(x[0], self.c(x)[0])
            return y.to(self.c(x).dtype), z, F.cross_entropy(self.c(x), torch.arange(12) % 8), self.c(x).cumsum(0)""")
    for dtype in ("fp16", "bf16"):
        report = answer("run", "mine.py:build", f"--autocast={dtype}", "--save-outputs=outputs.safetensors", status=0)
        assert report["verified"] is True
        assert [x.dtype for x in saved_outputs()] == [PLAN_DTYPES[dtype], *[torch.float32] * 3]


@pytest.mark.parametrize("swallows", [False, True])
def test_a_trace_serves_the_batches_that_take_its_path(engine, swallows):
    finished = []

    def code(self, x):
        try:
            is_positive = bool(x.sum() > 0)
        except BaseException:
            if not swallows:
                raise
            return x
        finished.append(is_positive)
        return self.fc(x) if is_positive else self.fc(-x) * 3

    model = Lambda(code, fc=nn.Linear(2, 2))
    batches = [torch.full((1, 2), value) for value in (1.0, -1.0, 2.0, -2.0)] + [torch.ones(3, 2)]
    engine.open("model.pt2", Workload.of(model, batches, loss=torch.sum))
    finished.clear()
    report = engine.run([("*", "bf16")], exact=True, fixes=False)
    assert (report["verified"], finished) == (True, [True, False, True])
    expected = [live_outputs(model, x, [("*", "bf16")])[0].float().sum().item() for x in batches]
    assert [batch["loss"] for batch in report["batches"]] == pytest.approx(expected, rel=1e-6)


def test_an_opaque_result_is_recorded_for_each_batch(engine):
    model = Lambda(
        lambda self, x: self.fc(torch.quantize_per_tensor(x, 0.5, 0, torch.qint8).dequantize()), fc=nn.Linear(2, 2)
    )
    batches = [torch.ones(1, 2), torch.full((1, 2), 3.0)]
    engine.open("model.pt2", Workload.of(model, batches, loss=torch.sum))
    report = engine.run([], fixes=False)
    assert [batch["loss"] for batch in report["batches"]] == [eager(model, x)[0].sum().item() for x in batches]
