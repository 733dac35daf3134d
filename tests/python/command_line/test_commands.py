"""`inspect`, `convert`, `doctor`, and loading an export."""

import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import PROGRAMS, Lambda, answer, assert_bit_equal, command, complaint
from halfwise.runtime import PLAN_DTYPES


def rounds_doubles_once():
    """Older versions of PyTorch go through fp32 on the way from fp64 to a half format."""
    return torch.tensor(1 + 2**-11 + 2**-40, dtype=torch.float64).half() > 1


@pytest.mark.parametrize("target", PLAN_DTYPES)
def test_conversions_round_as_tensor_to_does(target):
    any_floats = torch.randint(-(2**31), 2**31, (200_000,), dtype=torch.int32).view(torch.float32)
    ties = (any_floats.view(torch.int32) & ~0xFFF).view(torch.float32).double()
    near_ties = ties * (1 + 1e-12 * torch.randn(len(ties), dtype=torch.float64)) if rounds_doubles_once() else ties
    values = torch.cat([any_floats.double(), ties, near_ties])
    stored = {name: values.to(dtype, copy=True) for name, dtype in PLAN_DTYPES.items()}
    untouched = {
        "steps": torch.tensor([2049]),
        "fp8": torch.ones(3).to(torch.float8_e4m3fn),
        "flag": torch.tensor(True),
    }
    save_file({**stored, **untouched}, "in.safetensors")

    answer("convert", "in.safetensors", "--set", f"*={target}", "--allow-overflow", "-o", "out.safetensors", status=0)
    wanted = {name: tensor.to(PLAN_DTYPES[target]) for name, tensor in stored.items()}
    assert_bit_equal(load_file("out.safetensors"), {**wanted, **untouched})


def test_a_conversion_that_overflows_is_refused_with_its_tensors():
    save_file({"var": torch.tensor([1e5, 1e6, 1])}, "in.safetensors")
    result = answer("convert", "in.safetensors", "--set", "*=half", "-o", "out.safetensors", status=1)
    assert (result["output"], result["overflows"]) == (None, [{"tensor": "var", "dtype": "fp16", "count": 2}])
    assert not Path("out.safetensors").exists()
    assert "ends in .safetensors" in complaint("convert", "in.safetensors", "-o", "out.npz")
    assert "no forward pass" in complaint("run", "in.safetensors")


def tied_model():
    model = Lambda(lambda self, x: self.b(self.a(x)) * self.gain, a=nn.Linear(2, 2), b=nn.Linear(2, 2))
    model.b.weight = model.a.weight
    model.register_buffer("gain", torch.tensor([1e5, 1e-9]), persistent=False)
    return model


@pytest.mark.parametrize("plain", [False, True])
def test_inspect_sums_modules_and_counts_ties_once(plain):
    model, x = tied_model(), torch.ones(1, 2)
    if plain:
        torch.export.save(torch.export.export(model, (x,)), "model.pt2")
    else:
        halfwise.capture(model, x, "model.pt2")
    listing = answer("inspect", "model.pt2", "--stats", status=0)
    tensors = {tensor["name"]: tensor for tensor in listing["tensors"]}
    assert (listing["bytes"], tensors["b.weight"]["tied_to"]) == (40, "a.weight")
    assert [(m["path"], m["type"], m["bytes"]) for m in listing["modules"]] == [
        ("", "Lambda", 40),
        ("a", "Linear", 24),
        ("b", "Linear", 24),
    ]
    assert tensors["gain"]["stats"]["fp16"] == {"overflow": 1, "underflow": 1, "subnormal": 0, "error": "inf"}

    answer("convert", "model.pt2", "--set", "a=bf16", "-o", "out.safetensors", status=0)
    assert_bit_equal(load_file("out.safetensors"), dict(model.bfloat16().state_dict()))


def test_names_cannot_drive_the_terminal():
    save_file({"\x1b[2Jw": torch.ones(2, 3)}, "in.safetensors")
    assert command("inspect", "in.safetensors").stdout.splitlines()[2].split()[0] == "\\x1b[2Jw"


def test_an_export_of_an_export_loads_with_both_plans():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2))
    save_file(model.state_dict(), "in.safetensors")
    answer("convert", "in.safetensors", "--set", "0=fp16", "-o", "once.safetensors", status=0)
    answer("convert", "once.safetensors", "--set", "2=fp64", "-o", "twice.safetensors", status=0)
    halfwise.load(model, "twice.safetensors", repair=False)
    assert [layer.weight.dtype for layer in model] == [torch.float16, torch.float32, torch.float64]
    model(torch.ones(1, 2)).sum().backward()
    assert model[0].weight.grad.dtype == torch.float16
    with torch.inference_mode():
        assert model(torch.ones(1, 2)).dtype == torch.float32


def test_an_export_that_does_not_fit_changes_nothing():
    save_file(nn.Linear(2, 3).state_dict(), "in.safetensors")
    answer("convert", "in.safetensors", "--set", "*=fp16", "-o", "out.safetensors", status=0)
    model = nn.Linear(2, 2)
    with pytest.raises(halfwise.HalfwiseError, match="weight has another shape"):
        halfwise.load(model, "out.safetensors")
    with pytest.raises(halfwise.HalfwiseError, match="holds no plan"):
        halfwise.load(model, "in.safetensors")
    assert model.weight.dtype == torch.float32


def test_usage_errors_point_to_help():
    assert "halfwise run --help" in complaint("run", "model.pt2", "--device", "tpu")
    assert "does not exist" in complaint("run", "missing.pt2")


def test_doctor_names_a_python_that_imports_the_bridge():
    result = answer("doctor", status=0)
    assert (result["devices"][0]["name"], result["problems"]) == ("cpu", [])
    subprocess.run([result["python"], "-c", "import halfwise, torch"], env={}, check=True)


def test_only_the_engine_links_libtorch_and_it_keeps_the_gpu():
    def needed(program):
        return subprocess.run(["readelf", "-d", PROGRAMS / program], capture_output=True, text=True, check=True).stdout

    assert "libtorch" not in needed("halfwise") + needed("halfwise-gui")
    assert ("libtorch_cuda.so" in needed("halfwise-engine")) == torch.backends.cuda.is_built()
    assert "libcuda.so" not in needed("halfwise-engine")


def test_a_wide_module_with_no_tensors_makes_an_export_mixed():
    halfwise.capture(nn.Sequential(nn.Linear(2, 2), nn.Softmax(1)), torch.ones(1, 2), "model.pt2")
    uniform = ["convert", "model.pt2", "-o", "out.safetensors", "--set", "*=fp16"]
    assert (answer(*uniform)["mixed"], answer(*uniform, "--set", "1=fp32")["mixed"]) == (False, True)


def test_load_keeps_a_tie_that_the_file_has_split():
    model = tied_model()
    save_file({name: tensor.clone() for name, tensor in model.state_dict().items()}, "in.safetensors")
    answer("convert", "in.safetensors", "--set", "a=bf16", "-o", "out.safetensors", status=0)
    halfwise.load(model, "out.safetensors")
    assert model.b.weight is model.a.weight
    assert {parameter.dtype for parameter in model.parameters()} == {torch.bfloat16}
