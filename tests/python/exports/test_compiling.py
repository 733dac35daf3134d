"""A model under a plan goes on into torch.compile, torch.export and DistributedDataParallel."""

import copy
import json
import runpy
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.jit._script import script  # PyTorch 2.16 has no public name for it

import halfwise
from driving import PROGRAMS, Lambda, assert_bit_equal, convert, eager, run

EXAMPLES = Path(__file__).parents[3] / "resources/examples"
MIXED = {"*": "bf16", "1": "fp32"}

WORKER = """
import sys, torch, halfwise
from torch import distributed, nn
rank = int(sys.argv[1])
distributed.init_process_group("gloo", store=distributed.FileStore("store", 2), rank=rank, world_size=2)
model, batches = torch.load("task.pt", weights_only=False)
wrapped = nn.parallel.DistributedDataParallel(halfwise.apply(model, "plan.json"))
for _ in range(2):
    wrapped.zero_grad()
    wrapped(batches[rank]).float().square().mean().backward()
torch.save([parameter.grad for parameter in model.parameters()], f"gradients{rank}.pt")
distributed.destroy_process_group()
"""


@pytest.fixture(autouse=True)
def fresh_compiler():
    yield
    torch.compiler.reset()
    assert not torch._C._len_torch_function_stack() and not torch.is_autocast_enabled("cpu")


def planned(model, rules, **more):
    rules = [{"match": match, "dtype": dtype} for match, dtype in rules.items()]
    Path("plan.json").write_text(json.dumps({"halfwise_plan": 1, "rules": rules, **more}))
    return halfwise.apply(copy.deepcopy(model), "plan.json")


def small():
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 2))


@pytest.mark.parametrize(
    ("rules", "more"),
    [
        (MIXED, {}),
        ({"input:input": "bf16"}, {}),
        ({}, {"autocast": "bf16"}),
        ({}, {"autocast": "bf16", "no_autocast": ["3"]}),
        ({}, {"autocast": "bf16", "no_autocast": ["own:", "1"]}),
    ],
)
def test_one_whole_graph_gives_the_eager_outputs_and_gradients(rules, more):
    model, x, graphs = planned(small(), rules, **more), torch.randn(3, 4), []

    def results(function):
        output = function(x)
        return output, torch.autograd.grad(output.sum(), [*model.parameters()])

    compiled = torch.compile(lambda x: model(x), backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    for _ in range(2):
        assert_bit_equal(results(compiled), results(model))
    assert len(graphs) == 1
    program = torch.export.export(model.eval(), (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)).module()
    assert_bit_equal(eager(program, x[:2]), eager(model, x[:2]))


@pytest.mark.parametrize("breaks", [False, True])
def test_the_models_own_autocast_block_holds_in_a_module_that_left_autocast(breaks):
    def code(self, x):
        if breaks:
            torch._dynamo.graph_break()
        with torch.autocast("cpu", enabled=False):
            wide = self.fc(x)
        return wide, self.fc(x), x @ x

    model = planned(nn.Sequential(Lambda(code, fc=nn.Linear(4, 4))), {}, autocast="bf16", no_autocast=["own:0"])
    x = torch.randn(4, 4)
    outputs = eager(torch.compile(lambda x: model(x), backend="aot_eager", fullgraph=not breaks), x)
    assert [output.dtype for output in outputs] == [torch.float32, torch.bfloat16, torch.float32]
    assert_bit_equal(outputs, eager(model, x))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_torchscript_submodule_gets_no_boundary():
    model = nn.Sequential(nn.Linear(4, 4), script(nn.Linear(4, 4)))
    assert eager(planned(model, {"0": "fp64"}), torch.randn(3, 4))[0].dtype == torch.float32


def test_the_default_compiler_runs_a_mixed_plan():
    model, x = planned(small(), MIXED).eval(), torch.randn(3, 4)
    torch.testing.assert_close(eager(torch.compile(model), x), eager(model, x), rtol=0.05, atol=0.05)


def test_a_graph_break_and_a_write_to_an_argument_change_nothing():
    def code(self, x):
        y = self.first(x)
        self.clip(y)
        torch._dynamo.graph_break()
        return self.last(y)

    model = Lambda(code, first=nn.Linear(4, 4), clip=nn.ReLU(inplace=True), last=nn.Linear(4, 4))
    model, x = planned(nn.Sequential(model), {"0.clip": "fp64", "0.last": "bf16"}), torch.randn(3, 4)
    assert_bit_equal(eager(torch.compile(model, backend="aot_eager"), x), eager(model, x))


@pytest.mark.parametrize(
    ("name", "rules", "options"),
    [
        ("mask_embedding", {}, ["--autocast=bf16"]),
        ("spectral_loss", {"*": "bf16"}, []),
        ("half_volumes", {"input:x": "bf16"}, []),
        ("lstm_state", {"*": "bf16"}, []),
    ],
)
def test_repairs_are_compiled_and_exported_too(name, rules, options):
    source = runpy.run_path(EXAMPLES / f"{name}.py")["build"]()
    first = source["inputs"][0]
    inputs = first if isinstance(first, tuple) else (first,)
    halfwise.capture(source["model"], inputs, "model.pt2", autocast=bool(options), sizes=False)
    report, shown = run(rules, *options, "--exact", "--no-fixes")
    assert report["findings"]
    model = halfwise.apply(source["model"].eval(), "plan.json")
    torch.testing.assert_close(eager(torch.compile(model, backend="aot_eager"), *inputs), shown, rtol=0.02, atol=0.02)
    assert_bit_equal(eager(torch.export.export(model, inputs).module(), *inputs), shown)


@pytest.mark.parametrize("rules", [{"*": "bf16"}, {"*": "bf16", "1": "fp32", "3.weight": "fp32"}])
def test_exported_python_compiles_into_one_graph(rules):
    model, x = small().eval(), torch.randn(3, 4)
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    convert("model.pt2", rules, "plan.py")
    model = runpy.run_path("plan.py")["apply_plan"](model)
    assert_bit_equal(eager(torch.compile(lambda x: model(x), backend="eager", fullgraph=True), x), eager(model, x))


def test_two_processes_average_their_gradients(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    stored, batches = small(), torch.randn(2, 5, 4)
    model = planned(stored, MIXED)
    torch.save((stored, batches), "task.pt")
    workers = [subprocess.Popen([PROGRAMS / "halfwise-python", "-c", WORKER, str(rank)]) for rank in range(2)]
    assert [worker.wait(200) for worker in workers] == [0, 0]

    alone = [torch.autograd.grad(model(x).float().square().mean(), [*model.parameters()]) for x in batches]
    for rank in range(2):
        assert_bit_equal(torch.load(f"gradients{rank}.pt"), [a / 2 + b / 2 for a, b in zip(*alone, strict=True)])


def test_a_plan_holds_for_a_call_that_bypasses_the_root():
    model = Lambda(lambda self, x: self.head(self.body(x)), body=small(), head=nn.Linear(2, 2))
    halfwise.capture(model, torch.ones(3, 4), "model.pt2", autocast=False, sizes=False)
    rules, x = {"*": "bf16", "body": "fp64"}, torch.randn(3, 4)
    convert("model.pt2", rules, "plan.py")
    wanted = copy.deepcopy(model.body).double()(x.double()).bfloat16()
    for converted in (planned(model, rules), runpy.run_path("plan.py")["apply_plan"](copy.deepcopy(model))):
        assert_bit_equal(converted.body(x), wanted)
