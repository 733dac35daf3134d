"""One table of plans holds the commands and `halfwise.apply` to each other."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import command
from halfwise.errors import HalfwiseError

RULES = [{"match": "fc0", "dtype": "fp16"}]
REPAIR = {"kind": "dtype_mismatch", "module": "", "op": "aten.mm.default", "source": ""}
RESOLVED = {"rules": RULES, "tensors": {"fc0.weight": "fp16", "fc1.weight": "fp32", "é.weight": "fp32"}}
PROJECT = {"halfwise_project": 1, "title": "A", "model": {"source": "a.pt2"}, "runs": True, "device": "cpu"}


def plan(**keys):
    return json.dumps({"halfwise_plan": 1, "rules": RULES} | keys, ensure_ascii=False)


def rule(**keys):
    return plan(rules=[RULES[0] | keys])


# Each moves the one module that is named beside it to fp16.
TAKEN = [
    *((text, "fc0") for text in [
        plan(),
        "// ours\r\n/* \"a\"\n */" + plan().replace(",", ", // and\n", 1) + " // end",
        b"// caf\xe9\n" + plan().encode(),
        plan().encode("utf-8-sig"),
        plan(pins=["😀 // /*"]).encode("utf-16"),
        b"\xfe\xff" + plan().encode("utf-16-be"),
        plan(halfwise_plan=1.0),
        rule(dtype=" Torch.Float16\t"),
        rule(dtype="HALF"),
        *(plan(autocast=value) for value in (None, "none", " None ", "BF16")),
        *(plan(loss_scale=value) for value in (None, "Dynamic", "none", 1024, 0.5, "1e3", " 8. ")),
        plan(master_weights=None, method=None, pins=[], resolved=None),
        plan(method=["forward", 3]),
        plan(repairs=[REPAIR], resolved=RESOLVED),
        plan(repairs=3),
        plan(**PROJECT, plans=[{"name": "kept", "plan": json.loads(plan())}]),
        rule(match="fc[!1]"),
    ]),
    (rule(match="?"), "é"),
    (rule(match="[é]").encode("utf-16"), "é"),
]  # fmt: skip

# Both messages hold the words beside it.
REFUSED = [
    (plan(auto_cast="bf16"), ['"auto_cast"', '"autocast"']),
    (plan(Autocast="bf16"), ['"Autocast"', '"autocast"']),
    ('{"halfwise_plan": 1, "rule": []}', ['"rule"', '"rules"']),
    ('{"halfwise-plan": 1, "rules": []}', ['"halfwise-plan"', '"halfwise_plan"']),
    (rule(dytpe="fp16"), ["rule 1", '"dytpe"', '"dtype"']),
    (plan(resolved=RESOLVED | {"tensor": {}}), ['"tensor"', '"tensors"']),
    (plan(title="A"), ['"title"']),
    (plan(**PROJECT, exakt=True), ['"exakt"', '"exact"']),
    (plan(**PROJECT, plans=[{"name": "a", "plan": json.loads(plan(pin=[]))}]), ['"pin"', '"pins"']),
    (plan(halfwise_plan=2, new=1), ["Update Halfwise"]),
    *((text, ["not a plan"]) for text in ("[]", "{}", plan(rules={}))),
    *((plan(halfwise_plan=value), ["not a plan"]) for value in ("1", True)),
    *((text, ["rule 1"]) for text in (rule(match=0), rule(dtype=16), rule(dtype="fp16\xa0"), plan(rules=["*=fp16"]))),
    *((plan(autocast=value), ["utocast"]) for value in ("", False, 0, "fp32", [])),
    *((plan(loss_scale=value), ["loss_scale"]) for value in (0, -1, True, 1e39, "inf", "+8", "1_0", "")),
    *((rule(match=glob), ["[!0]"]) for glob in ("fc[^1]", "fc[[:digit:]]")),
    (plan(master_weights=1), ["master_weights"]),
    *((plan(pins=value), ["pins"]) for value in (None, "fc0", [1])),
    (plan(resolved=RESOLVED | {"tensors": {"fc0.weight": "int8"}}), ["fc0.weight", "int8"]),
    *((plan(repairs=value, resolved=RESOLVED), ["repairs"]) for value in (None, [{"kind": "a"}], [REPAIR | {"op": 1}])),
    *((text, ["not valid JSON"]) for text in [
        plan()[:-1] + ",}",
        plan() + "/* open",
        plan() + "\0",
        plan().encode("utf-16-le"),
        plan().encode("utf-32"),
        rule(match="é").encode("latin-1"),
        rule(match="X").replace("X", r"\ud800"),
        plan(method=float("nan")),
        plan(method=7).replace("7", "1e999"),
    ]),
    (plan(method=7).replace("7", "[" * 200 + "]" * 200), ["128 levels"]),
]  # fmt: skip


def model_and_conversion(content):
    model = nn.ModuleDict({name: nn.Linear(1, 1, bias=False) for name in ("fc0", "fc1", "é")})
    save_file(model.state_dict(), "a.safetensors")
    Path("plan.json").write_bytes(content.encode() if isinstance(content, str) else content)
    return model, command("convert", "a.safetensors", "--plan", "plan.json", "-o", "out.safetensors")


@pytest.mark.parametrize(("content", "moved"), TAKEN, ids=range(len(TAKEN)))
def test_both_take_it(content, moved):
    model, done = model_and_conversion(content)
    assert done.returncode == 0, done.stderr
    for state in (load_file("out.safetensors"), halfwise.apply(model, "plan.json").state_dict()):
        assert [name for name, x in state.items() if x.dtype == torch.float16] == [f"{moved}.weight"]


@pytest.mark.parametrize(("content", "words"), REFUSED, ids=range(len(REFUSED)))
def test_both_refuse_it(content, words):
    model, done = model_and_conversion(content)
    with pytest.raises(HalfwiseError) as refusal:
        halfwise.apply(model, "plan.json")
    assert done.returncode == 2
    for message in (done.stderr, str(refusal.value)):
        assert all(word in message for word in words), message
