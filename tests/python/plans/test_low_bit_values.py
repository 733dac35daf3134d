"""The engine, the live model and the writer give a format the values that the compressed-tensors library does."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

import halfwise
from driving import (
    Lambda,
    answer,
    assert_bit_equal,
    complaint,
    eager,
    found,
    modules,
    rule_options,
    run,
    under_saved_plan,
)
from halfwise.base.low_bit import Format
from low_bit_models import library_values

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}
MX = {"type": "float", "strategy": "group", "group_size": 32, "scale_dtype": torch.uint8}
ARGUMENTS = {
    **{f"int{bits}_channel": {"num_bits": bits, "strategy": "channel"} for bits in (2, 5, 8)},
    **{f"int{bits}_g{size}": {"num_bits": bits, "group_size": size} for bits, size in ((3, 64), (4, 4), (7, 256))},
    **{f"int{bits}_g32_asym": {"num_bits": bits, "group_size": 32, "symmetric": False} for bits in (2, 4, 6, 8)},
    "fp8_tensor": {"type": "float", "strategy": "tensor"},
    "fp8_channel": {"type": "float", "strategy": "channel"},
    "fp8_block": {"type": "float", "strategy": "block", "block_structure": [128, 128]},
    "mxfp8": MX,
    "mxfp4": MX | {"num_bits": 4},
    "nvfp4": MX | {"num_bits": 4, "strategy": "tensor_group", "group_size": 16, "scale_dtype": torch.float8_e4m3fn},
}


def hard_values(rows, seed):
    """Rows of many sizes, with zeros, one sign only, exact ties, and peaks on either side of MX's threshold."""
    generator = torch.Generator().manual_seed(seed)
    values = torch.randn(rows, 256, generator=generator, dtype=torch.float64)
    values *= 2.0 ** torch.randint(-24, 6, (rows, 1), generator=generator)
    values[0], values[1, 64:128], values[2], values[3] = 0, 0, values[2].abs(), -values[3].abs()
    values[4], values[5] = torch.arange(256) / 2 - 64, torch.arange(256) % 29 / 4
    values[6], values[7] = (values[6] / values[6].abs().max()).sign() * 1.75, values[7].sign() * 1.7421875
    return values


def side_by_side(names, dtype, seed):
    """A model with one layer for each format, which returns every layer's result."""
    layers = nn.ModuleList(nn.Linear(256, 150, bias=False) for _ in names)
    for layer in layers:
        layer.weight.data = hard_values(150, seed).to(dtype)
    return Lambda(lambda self, x: [layer(x) for layer in self.layers], layers=layers)


@pytest.mark.parametrize("seed, dtype", enumerate(DTYPES.values()), ids=DTYPES)
def test_every_weight_has_the_librarys_values(seed, dtype):
    model, identity = side_by_side(ARGUMENTS, dtype, seed), torch.eye(256, dtype=dtype)
    halfwise.capture(model, identity, "model.pt2", autocast=False, sizes=False)
    _, outputs = run({f"layers.{index}": name for index, name in enumerate(ARGUMENTS)}, "--exact", "--no-fixes")
    live = under_saved_plan(model)
    for (name, arguments), layer, planned, output in zip(
        ARGUMENTS.items(), model.layers, live.layers, outputs, strict=True
    ):
        wanted = library_values(layer.weight.data, arguments)
        assert torch.equal(output.T, wanted), name
        assert torch.equal(planned.weight, wanted), name


@pytest.mark.parametrize("seed, dtype", enumerate(DTYPES.values()), ids=DTYPES)
def test_the_engine_and_the_live_model_quantise_inputs_alike(seed, dtype):
    names = ["int4_g32+a", "fp8", "fp8_block+a", "mxfp8+a", "mxfp4+a", "nvfp4+a"]
    model, x = side_by_side(names, dtype, seed), hard_values(12, seed + 10).to(dtype).view(3, 4, 256) / 64
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    _, outputs = run({f"layers.{index}": name for index, name in enumerate(names)}, "--exact", "--no-fixes")
    assert_bit_equal(outputs, eager(under_saved_plan(model), x))
    _, without = run({"*": "int4_g32"}, "--exact", "--no-fixes")
    assert not torch.equal(outputs[0], without[0])


@pytest.mark.parametrize(
    "name",
    [
        "INT8",
        "fp8",
        "int4+a",
        "int3_g16_asym+a",
        "nvfp4",
        "int4_g064",
        "int4_channel_asym",
        "fp8_g128",
        "int4_g4294967296",
    ],
)
def test_python_and_the_programs_read_the_same_names(name):
    halfwise.capture(nn.Linear(128, 2), torch.ones(1, 128), "model.pt2", autocast=False, sizes=False)
    if kind := Format.named(name.lower()):
        assert modules(run({"*": name})[0])[""]["format"] == kind.name
    else:
        assert name in complaint("run", "model.pt2", f"--set=*={name}")


class Subclass(nn.Linear):
    pass


class Linear(nn.Module):
    """No layer of PyTorch's, whatever its name."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(32, 32))

    def forward(self, x):
        return x @ self.weight


def test_a_format_reaches_only_linear_layers_with_a_weight_of_their_own():
    parts = {"table": nn.Embedding(32, 32), "own": Subclass(32, 32), "other": Linear(), "head": nn.Linear(32, 32)}
    model, tokens = nn.Sequential(*parts.values()), torch.arange(8)
    model[3].weight = model[0].weight
    halfwise.capture(model, tokens, "model.pt2", autocast=False, sizes=False)
    report, outputs = run({"*": "int4_g16"}, "--exact")
    assert {path: x["format"] for path, x in modules(report).items() if "format" in x} == {"1": "int4_g16"}
    assert_bit_equal(outputs, eager(under_saved_plan(model), tokens))
    assert "tied" in complaint("run", "model.pt2", "--set=3=int8")
    assert "Embedding" in complaint("run", "model.pt2", "--set=0=int8")
    assert "Groups of 32, 16 and 8" in complaint("run", "model.pt2", "--set=*=int4")


def test_a_weight_that_is_not_finite_is_refused_by_name():
    model = nn.Sequential(nn.Linear(16, 2))
    model[0].weight.data[1, 3] = 1e6
    halfwise.capture(model, torch.ones(1, 16), "model.pt2", autocast=False, sizes=False)
    assert "0.weight cannot go to int8_channel: in fp16" in complaint(
        "run", "model.pt2", "--set=*=fp16", "--set=0=int8"
    )


def with_an_outlier_channel():
    """Layers whose third gets one huge input channel, which its weight ignores."""
    model = nn.Sequential(*(nn.Linear(64, 64, bias=False) for _ in range(5)))
    model[1].weight.data[7] *= 400
    model[2].weight.data[:, 7] = 0
    halfwise.capture(model, torch.randn(32, 64), "model.pt2", autocast=False, sizes=False)


def test_the_layer_that_a_format_ruins_is_named_and_taken_back():
    with_an_outlier_channel()
    report, _ = run({"*": "int8+a"})
    assert found(report)[0] == ("warning", "format_loss", "2")
    assert report["findings"][0]["fix"] == [{"match": "2", "dtype": "fp32"}]
    assert report["fix"]["error"] < report["error"] / 10
    assert not found(run({"*": "int8"})[0])


def test_the_estimates_show_why_a_layer_suffers():
    with_an_outlier_channel()
    report = answer("formats", "model.pt2", "--formats=int8+a,int4_g32_asym,int4_g128", status=0)
    layer = report["layers"][2]
    assert [x["channel"] for x in layer["input_channels"]["outliers"]] == [7]
    assert layer["formats"][0]["inputs"]["flushed"] > 0.3 > 10 * report["layers"][0]["formats"][0]["inputs"]["flushed"]
    assert layer["formats"][2] is None
    assert max(report["layers"], key=lambda x: x["formats"][0]["harm"]) is layer


def test_work_that_takes_no_formats_says_so():
    halfwise.capture(
        nn.Linear(8, 2), torch.ones(1, 8), "model.pt2", loss=lambda y: y.sum(), autocast=False, sizes=False
    )
    rules = rule_options({"*": "int8"})
    assert "Training takes dtypes alone" in complaint("train", "model.pt2", *rules)
    assert "Watching takes dtypes alone" in complaint("watch", *rules, "--", "true")
    for name in ("out.safetensors", "out.pt2", "out.py", "out.onnx"):
        assert "Name a folder" in complaint("convert", "model.pt2", *rules, "-o", name)
    assert "Only transformers" in complaint("convert", "model.pt2", *rules, "-o", "out")

    Path("gptq.json").write_text(
        json.dumps({"halfwise_plan": 1, "rules": [{"match": "*", "dtype": "int8"}], "rounding": "gptq"})
    )
    with pytest.raises(halfwise.HalfwiseError, match="GPTQ"):
        halfwise.apply(nn.Linear(8, 2), "gptq.json")
