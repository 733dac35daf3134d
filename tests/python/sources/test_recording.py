"""Whatever runs in eager PyTorch is recorded, and a run of its source is what PyTorch gives."""

import collections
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
    "a list of tensors": """
        def step(self, x):
            y = self.a(x)
            return self.b(y) * torch.tensor([[y.max()], [2.5]]).sum().to(y.dtype) + y.new_tensor([y[0, :1]] * 8)""",
    "a typed constructor": "def step(self, x): return self.b(x) * torch.FloatTensor([self.a(x).max()]).to(x.dtype)",
    "a size from a tensor": """
        def step(self, x):
            places = torch.arange((self.a(x)[:, 0] > 0).sum())
            return self.b(x)[: places.size(0)] * places[:, None]""",
    "the type of a number": "def step(self, x): return self.b(x) if np.isscalar(self.a(x).max().item()) else x * 2",
    "a pool of threads": """
        from concurrent.futures import ThreadPoolExecutor
        def step(self, x):
            with ThreadPoolExecutor(2) as pool:
                return self.c(sum(pool.map(lambda layer: layer(x), (self.a, self.b))))""",
    "a thread": """
        import threading
        def step(self, x):
            made = []
            worker = threading.Thread(target=lambda: made.append(self.a(x).detach()))
            worker.start(), worker.join()
            return self.b(made[0])""",
    "a caught failure": """
        def step(self, x):
            y = self.a(x).float()
            try:
                return torch.linalg.cholesky(-y @ y.T)
            except RuntimeError:
                return self.b(x)""",
    "nested tensors": """
        def step(self, x):
            rows = torch.nested.as_nested_tensor([self.a(x)[:2], x[:3]], layout=torch.jagged)
            return self.b(rows).values() + torch.nested.as_nested_tensor([self.c(x)[:5]]).to_padded_tensor(0)[0]""",
    "a write through NumPy to an older tensor": """
        KEPT = torch.zeros(12, 8)
        def step(self, x):
            KEPT.numpy()[:] = self.a(x).float().numpy()
            return self.b(KEPT.to(x.dtype))""",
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


def test_a_plan_that_the_traces_cannot_follow_is_recorded_and_not_predicted(engine):
    engine.open("model.pt2", Workload.of(*write_source(IDIOMS["a child's dtype"])))
    engine.run([])
    assert engine.run([("*", "fp16"), ("b", "bf16")], predicts=True)["verified"] is True


def test_a_prediction_needs_no_pass_of_the_plan_and_is_confirmed_by_one(engine):
    model, x = write_source("def step(self, x): return self.a(x) + self.b(x)")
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


READS = {
    "a branch": lambda y: y * (2 if y.sum() > 0 else 3),
    "text": lambda y: y * float(f"{y.max():.2f}"),
    "a quantised tensor": lambda y: torch.quantize_per_tensor(y, 0.5, 0, torch.qint8).dequantize(),
    "DLPack": lambda y: torch.from_dlpack(torch.to_dlpack(y + 1)),
    "a list of tensors": lambda y: y * torch.tensor([y.max(), y.min()]).sum(),
    "a sparse tensor's count": lambda y: y * y.relu().to_sparse().values().numel(),
    "the axes after a squeeze": lambda y: y * (y[0, :2] > 0).nonzero().squeeze().dim(),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("read", READS)
def test_each_batch_and_the_reference_have_their_own_values_after_a_large_product(engine, read):
    model = Lambda(lambda self, x: READS[read](self.fc(x)), fc=nn.Linear(256, 256))
    batches = [torch.randn(1, 256) * scale for scale in (1, -2, 3, -4)]
    engine.open("model.pt2", Workload.of(model, batches, loss=torch.sum))
    report = engine.run([("fc", "fp64")], exact=True, fixes=False)
    losses = [[batch[key] for batch in report["batches"]] for key in ("loss", "reference_loss")]
    wanted = [live_outputs(model, x, [("fc", "fp64")])[0] for x in batches], [eager(model, x)[0] for x in batches]
    assert (report["verified"], losses) == (True, [[y.sum().item() for y in outputs] for outputs in wanted])


class Cache:
    def __init__(self):
        self.layers, self.calls = [{"keys": collections.deque()}], 0

    def grown(self, keys):
        self.layers[0]["keys"].append(keys)
        self.calls += 1
        return torch.cat([*self.layers[0]["keys"]]).sum(0) * self.calls


def test_every_pass_starts_from_the_same_state_of_attributes_and_arguments(engine):
    def code(self, x, given):
        self.total.data = self.total + 1
        return self.own["cache"].grown(self.fc(x)) + given.grown(x) * self.total

    model, given = Lambda(code, fc=nn.Linear(2, 2), own={"cache": Cache()}, total=torch.zeros(())), Cache()
    wanted = eager(copy.deepcopy(model), torch.ones(3, 2), Cache())[0].sum().item()
    engine.open("model.pt2", Workload.of(model, [(torch.ones(3, 2), given)] * 2, loss=torch.sum))
    report = engine.run([("*", "fp64")], fixes=False)
    assert [(batch["loss"], batch["reference_loss"]) for batch in report["batches"]] == [
        pytest.approx((wanted, wanted))
    ] * 2
    assert (given.calls, len(given.layers[0]["keys"]), model.own["cache"].calls, model.total.item()) == (0, 0, 0, 0)


def test_a_tensor_that_is_passed_twice_is_one_in_a_run_and_two_in_a_program(engine):
    model, x = Lambda(lambda self, x, y: self.fc(x) * (2 if x is y else 3) + y, fc=nn.Linear(2, 2)), torch.ones(1, 2)
    engine.open("model.pt2", Workload.of(model, (x, x), loss=torch.sum))
    assert engine.run([])["loss"] == eager(model, x, x)[0].sum().item()
    halfwise.capture(model, (x, x), "whole.pt2", autocast=False)
    assert_bit_equal(eager(torch.export.load("whole.pt2").module(), x, 5 * x), eager(model, x, 5 * x))


def test_a_list_of_tensors_follows_new_inputs_in_a_program():
    model, x = write_source(IDIOMS["a list of tensors"])
    convert("mine.py:build", {}, "out.pt2")
    assert_bit_equal(eager(torch.export.load("out.pt2").module(), 3 * x), eager(model, 3 * x))
