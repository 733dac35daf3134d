"""The files that the released version wrote open whole. tests/released/README.md says how each was made."""

import json
import runpy
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import answer, assert_bit_equal, eager

RELEASED = Path(__file__).parents[2] / "released"
Tiny = runpy.run_path(str(RELEASED / "tiny.py"))["Tiny"]

EXACT = ["--device=cpu", "--exact"]
PLAN_FORMS = ["plan.json", *(f"plan-{form}.json" for form in ("comments", "bom", "utf16le", "utf16be"))]
# What plan.json gives each tensor.
DTYPES = {"blank": torch.float32, "gain": torch.bfloat16}
DTYPES |= dict.fromkeys(["inner.weight", "inner.bias", "outer.weight"], torch.float16)
DTYPES |= dict.fromkeys(["norm.weight", "norm.bias"], torch.float64)


def stored_json(name):
    return json.loads((RELEASED / name).read_bytes())


def portable(plan):
    """The part of a saved plan that any export of it has: not the checkpoint's tensors, nor the code's folder."""
    repairs = [repair | {"source": Path(repair["source"]).name} for repair in plan["repairs"]]
    return {key: value for key, value in plan.items() if key != "resolved"} | {"repairs": repairs}


def batch(index):
    samples = load_file(RELEASED / "batches.safetensors")
    return (samples[f"{index}.x"], samples[f"{index}.hidden"]), samples[f"{index}.target"]


def captured_model():
    stored = {key.replace("ln.", "norm."): x for key, x in load_file(RELEASED / "weights.safetensors").items()}
    del stored["unused"]
    model = Tiny().eval()
    model.load_state_dict(stored | {"outer.weight": stored["inner.weight"]})
    return model


def tensors_of(model):
    return model.state_dict() | {"gain": model.gain}


def assert_has_planned_tensors(tensors):
    assert_bit_equal(tensors, {name: x.to(DTYPES[name]) for name, x in tensors_of(captured_model()).items()})


def assert_is_stored_output(output):
    """Allows for bf16's rounding, since processors differ in the order of their sums."""
    torch.testing.assert_close(output, load_file(RELEASED / "outputs.safetensors")["0"], rtol=1e-2, atol=1e-2)


def known_part(found, wanted):
    """`found` without the keys that `wanted` lacks, which later versions may add."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return {key: known_part(value, wanted[key]) for key, value in found.items() if key in wanted}
    if isinstance(found, list) and isinstance(wanted, list) and len(found) == len(wanted):
        return [*map(known_part, found, wanted)]
    return found


def plan_as_read(name):
    """What the commands make of a plan file, from the metadata of an export."""
    save_file({key: x.clone() for key, x in captured_model().state_dict().items()}, "in.safetensors")
    answer("convert", "in.safetensors", "--plan", RELEASED / name, "-o", "out.safetensors", status=0)
    with safe_open("out.safetensors", "pt") as export:
        return json.loads(export.metadata()["halfwise_plan"])


@pytest.mark.parametrize("name", [*PLAN_FORMS, "project.halfwise"])
def test_a_plan_keeps_its_rules_settings_and_repairs(name):
    assert portable(plan_as_read(name)) == portable(stored_json("plan.json"))
    # The file has no class names, so only the plan's "resolved" can give the norm its dtype.
    assert {key: x.dtype for key, x in load_file("out.safetensors").items()} | {"gain": torch.bfloat16} == DTYPES

    model = halfwise.apply(captured_model(), RELEASED / name)
    assert_has_planned_tensors(tensors_of(model))
    assert_is_stored_output(*eager(model, *batch(0)[0]))


def test_a_plan_keeps_its_autocast():
    name = "plan-autocast.json"
    assert portable(plan_as_read(name)) == portable(stored_json(name))
    [output] = eager(halfwise.apply(captured_model(), RELEASED / name), *batch(0)[0])
    assert output.dtype == torch.bfloat16


def test_a_project_for_a_server_is_a_plan_too():
    plan = plan_as_read("project-remote.halfwise")
    assert (plan["rules"], plan["method"]) == ([{"match": "*", "dtype": "bf16"}], ["encode", "decode"])


def test_a_project_keeps_its_named_plans():
    plans = answer("compare", RELEASED / "capture1.pt2", RELEASED / "project.halfwise", *EXACT, status=0)["plans"]
    assert [(plan["name"], plan["bytes"], plan["errors"], plan["warnings"]) for plan in plans] == [
        ("under autocast", 120, 0, 1),
        ('half, "plain"', 48, 1, 0),
        ("stored", 96, 0, 0),
    ]


def test_a_capture_keeps_its_weights_batches_branches_and_loss():
    saving = ["--save-plan=saved.json", "--save-outputs=out.safetensors"]
    report = answer("run", RELEASED / "capture1.pt2", "--plan", RELEASED / "plan.json", *EXACT, *saving, status=0)
    assert json.loads(Path("saved.json").read_text()) == stored_json("plan.json")
    assert_is_stored_output(load_file("out.safetensors")["0"])

    model = captured_model()
    losses = [nn.functional.mse_loss(*eager(model, *inputs), target).item() for inputs, target in map(batch, (0, 1))]
    assert [figures["reference_loss"] for figures in report["batches"]] == pytest.approx(losses)
    assert report["notes"] == ["A note."]
    [repair] = [finding for finding in report["findings"] if finding["kind"] == "dtype_mismatch"]
    assert repair["replacement"] == "y[hidden] = self.blank.to(y.dtype)"


def test_a_capture_exports_a_program_for_other_batch_sizes():
    answer("convert", RELEASED / "capture1.pt2", "--plan", RELEASED / "plan.json", *EXACT, "-o", "out.pt2", status=0)
    inputs = torch.randn(5, 3), torch.arange(5) == 2
    wanted = eager(halfwise.apply(captured_model(), RELEASED / "plan.json"), *inputs)
    assert_bit_equal(eager(torch.export.load("out.pt2").module(), *inputs), wanted)


def test_a_linked_capture_keeps_its_weights_keys_and_files():
    weights = RELEASED / "weights.safetensors"
    with zipfile.ZipFile(RELEASED / "capture2.pt2") as original, zipfile.ZipFile("moved.pt2", "w") as copy:
        for entry in original.infolist():
            content = original.read(entry)
            if entry.filename.endswith("links.json"):
                links = json.loads(content)
                links["files"][0].update(path=str(weights), modified=weights.stat().st_mtime_ns)
                content = json.dumps(links)
            copy.writestr(entry, content)

    answer("convert", "moved.pt2", "--plan", RELEASED / "plan.json", *EXACT, "-o", "folder/", status=0)
    assert_bit_equal(load_file("folder/model.safetensors"), load_file(RELEASED / "export/model.safetensors"))
    assert json.loads(Path("folder/config.json").read_text()) == {"width": 3}


@pytest.mark.parametrize(("kind", "options", "status"), [("run", ["--operations=*"], 1), ("train", [], 0)])
def test_a_record_gives_the_figures_and_findings_that_it_gave(kind, options, status):
    report = answer("report", RELEASED / f"{kind}.h5", *options, "--csv=table.csv", status=status)
    wanted = stored_json(f"{kind}.json")
    assert known_part(report, wanted) == wanted
    assert Path("table.csv").read_bytes() == (RELEASED / f"{kind}.csv").read_bytes()


@pytest.mark.parametrize("name", ["export.safetensors", "export.pt", "export.h5", "export"])
def test_an_export_loads_with_its_plan_buffers_and_repairs(name):
    assert portable(answer("inspect", RELEASED / name)["plan"]) == portable(stored_json("plan.json"))
    model = Tiny().eval()
    model.gain.zero_()
    halfwise.load(model, RELEASED / name)
    assert_has_planned_tensors(tensors_of(model))
    assert_is_stored_output(*eager(model, *batch(0)[0]))


def test_an_exported_program_keeps_its_plan_and_runs():
    program = RELEASED / "export.pt2"
    assert portable(answer("inspect", program)["plan"]) == portable(stored_json("plan.json"))
    answer("run", program, *EXACT, "--save-outputs=out.safetensors", status=0)
    assert_is_stored_output(load_file("out.safetensors")["0"])


def test_an_export_keeps_the_scale_of_quantised_weights():
    model = nn.ModuleDict({"fc": nn.Linear(2, 2)})
    model.fc.weight = nn.Parameter(torch.zeros(2, 2, dtype=torch.float8_e4m3fn), requires_grad=False)
    model.fc.register_buffer("weight_scale", torch.tensor(0.0))
    halfwise.load(model, RELEASED / "export-quantised.safetensors")
    assert_bit_equal([model.fc.weight_scale, model.fc.bias], [torch.tensor(0.1), torch.ones(2, dtype=torch.bfloat16)])
    assert_bit_equal(model.fc.weight.float(), torch.ones(2, 2))
