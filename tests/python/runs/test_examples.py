"""The everyday failures: a run names the place, and its fix cures it. test_replacements.py mends their code."""

import json
import re
import runpy
from pathlib import Path

import pytest
import torch

import halfwise
from driving import answer, assert_bit_equal, complaint, eager, fix_of, found, modules, rule_options

ROOT = Path(__file__).parents[3]


def edited(name, *edit):
    """Runs an example's file after replacing one piece of its text, and returns its globals."""
    code = (ROOT / f"resources/examples/{name}.py").read_text()
    assert not edit or code.count(edit[0]) == 1
    Path("example.py").write_text(code.replace(*edit) if edit else code)
    return runpy.run_path("example.py")


def built(name):
    """Returns an example's model and the arguments of its first batch."""
    source = edited(name)["build"]()
    first = source["inputs"][0]
    return source["model"].eval(), first if isinstance(first, tuple) else (first,)


@pytest.mark.parametrize(
    ("name", "refusal", "finding"),
    [
        ("mask_embedding", "Index put requires the source and destination dtypes match", ("dtype_mismatch", "")),
        ("spectral_loss", "Half", ("no_kernel", "criterion")),
        ("half_volumes", "should be the same", ("dtype_mismatch", "stem.0")),
        ("lstm_state", "", ("dtype_mismatch", "lstm")),
    ],
)
def test_an_example_that_pytorch_refuses(name, refusal, finding):
    report = answer("run", f"example:{name}", "--device", "cpu", "--verify", "--save-plan", "plan.json", status=0)
    assert (found(report), report["verified"]) == ([("warning", *finding)], True)
    assert f"{name}.py:" in report["findings"][0]["source"]
    assert re.search(refusal, report["findings"][0]["message"], re.IGNORECASE)
    assert report["error"] < 0.01
    model, inputs = built(name)
    assert all(output.isfinite().all() for output in eager(halfwise.apply(model, "plan.json"), *inputs))

    fixed = answer("run", f"example:{name}", "--device", "cpu", *rule_options(fix_of(report["findings"][0])), status=0)
    assert fixed["findings"] == []


def test_the_volumes_diverge_in_plain_pytorch_too():
    def last_loss(*edit):
        model, batches = edited("half_volumes", *edit)["build_untrained"]()
        optimizer = torch.optim.SGD(model.half().parameters(), lr=1.5)
        for step in range(100):
            volumes, labels = batches[step % len(batches)]
            optimizer.zero_grad()
            (loss := model(volumes.half(), labels)["loss"]).backward()
            optimizer.step()
        return loss

    cure = "logits.float().softmax(1)"
    assert last_loss().isnan()
    assert last_loss("logits.softmax(1)", cure) < 0.02
    assert cure in (ROOT / "docs/debugging.md").read_text()


def test_resnet_norms_are_all_found_by_type_and_not_by_name():
    timm = pytest.importorskip("timm")
    by_name = answer("run", "example:resnet_norms", "--no-fixes", status=0)
    assert found(by_name) == [("warning", "dtype_mismatch", "conv1"), ("warning", "dtype_mismatch", "fc")]
    narrow = [path for path, m in modules(by_name).items() if m["type"] == "BatchNorm2d" and m["dtype"] != "fp64"]
    assert narrow == [f"layer{n}.0.downsample.1" for n in (2, 3, 4)]

    answer("run", "example:resnet_norms", "--set", "type:BatchNorm2d=fp64", "--no-fixes", "--save-plan", "plan.json")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    stored, parameters = model.fc.weight.detach().clone(), list(model.parameters())
    halfwise.apply(model, "plan.json")
    assert all(now is before for now, before in zip(model.parameters(), parameters, strict=True))
    assert {m.running_var.dtype for m in model.modules() if isinstance(m, torch.nn.BatchNorm2d)} == {torch.float64}
    assert_bit_equal(model.fc.weight.detach(), stored.bfloat16())
    assert eager(model, torch.ones(1, 3, 32, 32))[0].dtype == torch.float32


def test_an_unknown_example_lists_the_known_ones():
    message = complaint("run", "example:")
    for example in json.loads((ROOT / "resources/examples/examples.json").read_text()):
        assert f"example:{example['name']}" in message
