"""One table of cases holds the engine, `halfwise.apply` and the exported Python to each other, bit for bit."""

import copy
import runpy
import sys
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
import torch
from torch import nn
from torch.nn import functional

import halfwise
from driving import HALF, Lambda, assert_bit_equal, convert, eager, found, run, under_saved_plan
from small_models import mixed_as_stored

MIXED, NO_KERNEL, CONSTANT = "dtype_mismatch", "no_kernel", "constant_overflow"


@dataclass
class Case:
    build: Callable
    rules: dict
    repairs: set = field(default_factory=set)
    """The module, kind and operator of each repair."""
    wanted: Callable | None = None
    """Computes the outputs by hand from the stored model and its input."""
    autocast: str | None = None
    no_autocast: tuple = ()


def linear(layer, x, dtype):
    return functional.linear(x.to(dtype), layer.weight.to(dtype), layer.bias.to(dtype))


def chain():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)).eval(), torch.randn(3, 4)


def tied_in_fp64(model, x):
    y = model.a(x)
    return [y, linear(model.twin, linear(model.c, model.b(y.float()), torch.float64).float(), torch.float64).float()]


Pair = namedtuple("Pair", ["tensor", "filled"])


@dataclass
class Box:
    tensor: torch.Tensor


def arguments():
    """The callee gets nested tensors, one tensor twice, a list to fill, a dataclass, and a tensor to write to."""

    def callee(self, x, nested, box, target):
        again, filled = nested["pair"]
        filled.append(nested["ids"] + 1)
        target.add_(again)
        return {"thirds": [x / 3, box.tensor / 3], "same": torch.tensor(x is again)}

    def code(self, x):
        filled, target = [], x * 2
        result = self.callee(x, {"pair": Pair(x, filled), "ids": x.argmax(0)}, Box(x), target)
        return *result["thirds"], result["same"], *filled, target

    return Lambda(code, callee=Lambda(callee)).eval(), torch.randn(3, 4)


def arguments_in_bf16(_, x):
    written = (x * 2).bfloat16() + x.bfloat16()
    return [(x.bfloat16() / 3).float(), x / 3, torch.tensor(True), x.argmax(0) + 1, written.float()]


def attention():
    """Fused attention would drop the padded positions and return zeros for them."""

    def code(self, x):
        y = self.attention(x, x, x, need_weights=False)[0]
        return self.encoder(y, src_key_padding_mask=torch.arange(5) >= torch.tensor([[5], [3]]))

    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
    model = Lambda(code, attention=nn.MultiheadAttention(8, 2, batch_first=True), encoder=encoder)
    return model.eval(), torch.randn(2, 5, 8)


def refused_calls():
    """Each child makes one call that PyTorch refuses in fp16, or with its `table` in fp32."""

    def assign(self, x):
        y = x * 2
        y[x[:, 0] > 0] = self.table[0]
        return y

    def write_out(self, x):
        product, q, r = x.new_zeros(4, 4), x.new_empty(0), x.new_zeros(4, 4)
        torch.mm(x, self.table, out=product)
        torch.linalg.qr(product, out=(q, r))
        return product, q, r

    def write_in_place(self, x):
        y = x.clone()
        return y.addmm_(x, self.table).add_(1), y

    calls = {
        "parameter": lambda self, x: x @ self.table,
        "activation": lambda self, x: x @ (self.table / 3),
        "assignment": assign,
        "out": write_out,
        "in_place": write_in_place,
        "inverse": lambda self, x: torch.linalg.inv(x + 9 * torch.eye(4, dtype=x.dtype)),
        "solution": lambda self, x: torch.linalg.solve(self.table / 3 + torch.eye(4), x),
        "mask": lambda self, x: x.masked_fill(x > 0.5, -1e9),
        "long_mask": lambda self, x: x.new_full((70000,), -1e9),
    }
    children = {name: Lambda(call, table=nn.Parameter(torch.rand(4, 4), False)) for name, call in calls.items()}
    children["recurrent"] = Lambda(lambda self, x: self.lstm(x.float())[0], lstm=nn.LSTM(4, 4))
    return Lambda(lambda self, x: [child(x) for child in self.children()], **children).eval(), torch.randn(4, 4)


REFUSED_IN_HALF = {
    ("out", NO_KERNEL, "linalg_qr"),
    ("inverse", NO_KERNEL, "linalg_inv"),
    ("solution", MIXED, "linalg_solve"),
    ("solution", NO_KERNEL, "linalg_solve"),
    ("recurrent.lstm", MIXED, "lstm"),
}
REFUSED_WITH_FP32_TABLES = {
    ("parameter", MIXED, "matmul"),
    ("activation", MIXED, "matmul"),
    ("assignment", MIXED, "index_put_"),
    ("out", MIXED, "mm"),
    ("in_place", MIXED, "addmm_"),
}
REFUSED_CONSTANTS = {("mask", CONSTANT, "masked_fill"), ("long_mask", CONSTANT, "new_full")}


def training_norm():
    def code(self, x):
        return self.norm(x), self.norm.running_mean.clone(), self.norm.running_var.clone()

    return Lambda(code, norm=nn.BatchNorm1d(4)).train(), torch.randn(8, 4) + 3


def norm_in_fp32(model, x):
    y, *statistics = model(x.half().float())
    return [y.half(), *statistics]


def nested():
    """`block` has a product of its own and a child, and gets the result of `first`. `head` is tied to `first`."""

    def block(self, x):
        return self.inner(x @ self.table), x @ self.table

    def code(self, x):
        y, own = self.block(self.first(x))
        return self.head(y), own, x @ x.T

    inner = Lambda(block, inner=nn.Linear(4, 4), table=nn.Parameter(torch.randn(4, 4)))
    model = Lambda(code, first=nn.Linear(4, 4), block=inner, head=nn.Linear(4, 4))
    model.head.weight = model.first.weight
    return model.eval(), torch.randn(3, 4)


def nested_in(first=torch.bfloat16, block=torch.bfloat16, inner=torch.bfloat16, root=torch.bfloat16):
    """Returns the outputs of `nested` by hand, with each module's products in the given dtype."""

    def wanted(model, x):
        own = linear(model.first, x, first).to(block) @ model.block.table.to(block)
        y = linear(model.block.inner, own, inner)
        return [linear(model.head, y, torch.bfloat16), own, x.to(root) @ x.to(root).T]

    return wanted


def block_in_fp16(model, x):
    head, own, square = nested_in(block=torch.half, inner=torch.half)(model, x)
    return [head, own.float(), square]


def own_blocks():
    """The model's own autocast blocks lie around the calls of its modules."""

    def code(self, x):
        with torch.autocast("cpu", enabled=False):
            wide = self.wide(x)
        with torch.autocast("cpu", torch.float16):
            return wide, self.narrow(x)

    inner = Lambda(code, wide=nn.Linear(4, 4), narrow=nn.Linear(4, 4))
    return Lambda(lambda self, x: self.inner(x), inner=inner).eval(), torch.randn(3, 4)


def in_own_blocks(model, x):
    return [model.inner.wide(x), linear(model.inner.narrow, x, torch.float16)]


def without_autocast(*matches, wanted, build=nested, rules=None):
    return Case(build, rules or {}, wanted=wanted, autocast="bf16", no_autocast=matches)


CASES = {
    "one dtype": Case(chain, {"*": "bf16"}, wanted=lambda model, x: [model.bfloat16()(x.bfloat16())]),
    "arguments, results and a named input": Case(
        chain,
        {"*": "bf16", "0": "fp16", "2": "fp64", "input:input": "fp32"},
        wanted=lambda m, x: [linear(m[2], linear(m[0], x, torch.half).bfloat16().tanh(), torch.double).bfloat16()],
    ),
    "a module without its children": Case(
        chain,
        {"own:": "bf16"},
        wanted=lambda m, x: [m[2](m[0](x.bfloat16().float()).bfloat16().float().tanh().bfloat16().float()).bfloat16()],
    ),
    "autocast": Case(
        chain,
        {"2": "fp64"},
        autocast="bf16",
        wanted=lambda m, x: [linear(m[2], linear(m[0], x, torch.bfloat16).tanh(), torch.float64).float()],
    ),
    "a subtree without autocast": without_autocast("block", wanted=nested_in(block=torch.float, inner=torch.float)),
    "a child that returns to autocast": without_autocast("own:block", wanted=nested_in(block=torch.float)),
    "a root without autocast": without_autocast("own:", wanted=nested_in(root=torch.float)),
    "leaving autocast follows no tie": without_autocast("first", wanted=nested_in(first=torch.float)),
    "a class without autocast": without_autocast("type:Lambda", wanted=lambda model, x: list(model(x))),
    "a rule on a module without autocast": without_autocast("block", rules={"block": "fp16"}, wanted=block_in_fp16),
    "own blocks in a module without autocast": without_autocast("own:inner", build=own_blocks, wanted=in_own_blocks),
    "own blocks around modules without autocast": without_autocast("inner.*", build=own_blocks, wanted=in_own_blocks),
    "an empty plan": Case(mixed_as_stored, {}, wanted=lambda model, x: list(model(x))),
    "a tie": Case(mixed_as_stored, {"c": "fp64"}, wanted=tied_in_fp64),
    "containers, repeats and writes": Case(arguments, {"callee": "bf16"}, wanted=arguments_in_bf16),
    "no fused attention": Case(attention, {"*": "bf16", "encoder.layers.0.linear1": "fp32"}),
    "a repair inside a composite function": Case(
        attention, {"encoder.*.out_proj": "fp64"}, {("encoder.layers.0.self_attn", MIXED, "linear")}
    ),
    "repairs in one dtype": Case(refused_calls, {"*": "bf16"}, REFUSED_IN_HALF),
    "repairs of every kind": Case(
        refused_calls, {**HALF, "*.table": "fp32"}, REFUSED_IN_HALF | REFUSED_WITH_FP32_TABLES | REFUSED_CONSTANTS
    ),
    "running statistics": Case(
        training_norm, {**HALF, "norm.running_*": "fp32"}, {("norm", MIXED, "batch_norm")}, norm_in_fp32
    ),
}


@pytest.fixture(scope="module")
def captures():
    """The model, input and capture of each builder, which its cases share."""
    return {}


def outputs_of_export(model, x):
    """Runs plan.py where no part of Halfwise can be imported."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in sys.modules if name.partition(".")[0] == "halfwise"]:
            patch.setitem(sys.modules, name, None)
        return eager(copy.deepcopy(runpy.run_path("plan.py")["apply_plan"](copy.deepcopy(model))), x)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_engine_apply_and_the_export_agree(case, captures, tmp_path):
    key = case.build, case.autocast
    if key not in captures:
        model, x, path = *case.build(), tmp_path / "shared.pt2"
        halfwise.capture(model, x, path, train=model.training, autocast=bool(case.autocast), sizes=False)
        captures[key] = model, x, path
    model, x, path = captures[key]
    (tmp_path / "model.pt2").symlink_to(path)

    options = ["--exact", "--no-fixes", f"--autocast={case.autocast or 'none'}"]
    options += [f"--no-autocast={match}" for match in case.no_autocast]
    report, shown = run(case.rules, *options)
    assert {(x["module"], x["kind"], x["op"].split(".")[1]) for x in report["repairs"]} == case.repairs
    assert {("warning", kind, module) for module, kind, _ in case.repairs} <= set(found(report))
    if case.wanted:
        assert_bit_equal(shown, eager(case.wanted, model, x))

    torch.backends.mha.set_fastpath_enabled(True)  # PyTorch's default
    convert("model.pt2", {}, "plan.py", "--plan=plan.json")
    assert_bit_equal(eager(under_saved_plan(model), x), shown)
    assert_bit_equal(outputs_of_export(model, x), shown)
    applied = under_saved_plan(model)
    with torch.inference_mode():
        assert_bit_equal(eager(applied, x), shown)
    assert torch.backends.mha.get_fastpath_enabled()
    if case.repairs:
        with pytest.raises((RuntimeError, ValueError)):
            eager(halfwise.apply(copy.deepcopy(model), "plan.json", repair=False), x)
