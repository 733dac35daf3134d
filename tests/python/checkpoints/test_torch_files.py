"""torch.save files, read and written in C++, against torch.load."""

import argparse
import collections
import io
import itertools
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import answer, assert_bit_equal, complaint, convert, listed

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}
LAYOUTS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


def save(value, zipped=True, **options):
    torch.save(value, "in.pt", _use_new_zipfile_serialization=zipped, **options)
    return "in.pt"


def load(path):
    return torch.load(path, weights_only=False)


def net():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def random_view(chance, storages):
    base = chance.choice(storages)
    shape = [chance.randint(0 if chance.random() < 0.1 else 1, 4) for _ in range(chance.randint(0, 3))]
    return base.as_strided(shape, [chance.randint(0, 6) for _ in shape], chance.randint(0, 40))


@LAYOUTS
@pytest.mark.parametrize("seed", range(8))
def test_random_views_convert_as_pytorch_casts_them(seed, zipped):
    chance = random.Random(seed)
    storages = [torch.randn(100).to(chance.choice(list(DTYPES.values()))) for _ in range(3)]
    state = {f"t{index}": random_view(chance, storages) for index in range(20)}
    source = save(state, zipped, pickle_protocol=chance.choice([2, 3, 4, 5]))
    firsts = {name: tensor["tied_to"] or name for name, tensor in listed(source).items()}
    rules = {name: chance.choice(list(DTYPES)) for name in sorted(set(firsts.values())) if chance.random() < 0.7}
    wanted = {name: x.to(DTYPES.get(rules.get(firsts[name]), x.dtype)) for name, x in state.items()}

    convert(source, rules, "out.pt")
    convert(source, rules, "out.safetensors")
    assert_bit_equal(load("out.pt"), wanted)
    assert_bit_equal(load_file("out.safetensors"), wanted)


@LAYOUTS
def test_views_that_move_together_keep_their_storage_and_strides(zipped):
    base = torch.randn(12)
    convert(save({"a": base[2:6], "b": base.view(3, 4).t()}, zipped), {"*": "bf16"}, "out.pt")
    a, b = torch.load("out.pt", weights_only=True).values()
    assert a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    assert (a.storage_offset(), b.stride()) == (2, (1, 4))


def training_checkpoint():
    model = net()
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(5, 3)).sum().backward()
    optimizer.step()
    return {
        "epoch": 7,
        "args": argparse.Namespace(lr=0.1, sizes=(1, 2**70), path=Path("data")),
        "history": np.arange(3.0),
        "counts": collections.defaultdict(list, seen={1, 2}),
        "model": model.state_dict(),
        "model_ema": net().state_dict(),
        "optimizer": optimizer.state_dict(),
    }


@LAYOUTS
def test_a_training_checkpoint_shows_its_sets_and_keeps_the_rest(zipped):
    before = training_checkpoint()
    report = answer("inspect", save(before, zipped))
    assert [(s["path"], s["kind"]) for s in report["sets"]] == [
        ("model", "model"),
        ("model_ema", "ema"),
        ("optimizer", "optimizer"),
    ]
    report = convert("in.pt", {"model": "fp16"}, "out.pt")
    assert not report["left_out"] and not report["mixed"]

    after = load("out.pt")
    assert list(after) == list(before)
    assert [after[key] for key in ("epoch", "args", "counts")] == [before[key] for key in ("epoch", "args", "counts")]
    assert after["history"].tolist() == [0, 1, 2]
    assert after["model"]._metadata == before["model"]._metadata
    assert_bit_equal(
        after["model"], {key: x.half() if x.is_floating_point() else x for key, x in before["model"].items()}
    )
    assert_bit_equal(after["model_ema"], before["model_ema"])
    assert_bit_equal(after["optimizer"]["state"], before["optimizer"]["state"])
    assert after["optimizer"]["param_groups"] == before["optimizer"]["param_groups"]


def test_another_format_names_what_it_leaves_out():
    report = convert(save(training_checkpoint()), {"*": "bf16"}, "out.safetensors")
    assert report["left_out"] == ["epoch", "args", "history", "counts", "optimizer.param_groups"]
    assert any("optimiser's state" in note for note in report["notes"])


@LAYOUTS
def test_a_whole_module_stays_one_and_matches_by_class(zipped):
    model = net().eval()
    model.append(model[2])
    model[0].bias.requires_grad_(False)
    model[0].register_buffer("hidden", torch.ones(2), persistent=False)
    model[0].plain = torch.ones(2)
    convert(save(model, zipped), {"*": "fp16", "type:BatchNorm1d": "fp32"}, "out.pt")

    again = load("out.pt")
    model[0].half(), model[2].half()
    assert_bit_equal(again.state_dict(), model.state_dict())
    assert again[3] is again[2] and not again.training and not again[0].bias.requires_grad
    assert (type(again[0].weight), again[0].hidden.dtype, again[0].plain.dtype) == (
        nn.Parameter,
        torch.half,
        torch.float,
    )


class Tagged(torch.Tensor):
    pass


def test_unusual_tensors_survive():
    marked = torch.randn(2)
    marked.note = "kept"
    z = torch.randn(2, dtype=torch.complex64)
    state = {
        "marked": marked,
        "tagged": torch.randn(2).as_subclass(Tagged),
        "conj": z.conj(),
        "neg": z.conj().imag.clone(),
    }
    convert(
        save(state | {"sparse": torch.eye(3).to_sparse(), "meta": torch.empty(2, device="meta")}),
        {"*": "fp16"},
        "out.pt",
    )
    after = load("out.pt")
    assert (after["marked"].note, type(after["tagged"]), after["meta"].is_meta) == ("kept", Tagged, True)
    assert_bit_equal([after["marked"], after["sparse"].to_dense()], [marked.half(), torch.eye(3).half()])

    convert("in.pt", {}, "out.safetensors")
    assert_bit_equal(load_file("out.safetensors")["conj"], z.conj().resolve_conj())


def test_dtypes_that_no_plan_changes_stay_byte_for_byte():
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 complex64 float8_e4m3fn float8_e5m2"
    raw = torch.randint(0, 256, (2, 16), dtype=torch.uint8)
    state = {name: (raw % 2 if name == "bool" else raw.clone()).view(getattr(torch, name)) for name in names.split()}
    save_file(state, "0.safetensors")
    route = ["0.safetensors", "1.pt", "2.pt", "3.h5", "4.h5", "5.safetensors"]
    for source, destination in itertools.pairwise(route):
        convert(source, {"*": "fp16"}, destination)
    for got in (torch.load("2.pt", weights_only=True), load_file(route[-1])):
        assert {name: (x.dtype, x.view(torch.uint8).tolist()) for name, x in got.items()} == {
            name: (x.dtype, x.view(torch.uint8).tolist()) for name, x in state.items()
        }


@pytest.mark.parametrize(
    "weight, scales",
    [
        ("fc.weight", ["fc.weight_scale_inv", "fc.input_scale"]),
        ("fc.qweight", ["fc.scales"]),
        ("fc.weight", ["fc.SCB"]),
        ("fc.weight", ["fc.weight.absmax", "fc.weight.quant_map"]),
        ("fc.weight.quant_state.bitsandbytes__nf4", ["fc.weight", "fc.weight.absmax"]),
        ("fc.B", ["fc.s"]),
    ],
    ids=["fp8 blocks", "GPTQ", "bitsandbytes int8", "bitsandbytes 4-bit", "packed into floats", "Marlin"],
)
def test_the_scales_of_quantised_weights_stay(weight, scales):
    others = {name: torch.ones(2) for name in ("fc.bias", "norm.scale", "logit_scale")}
    state = {weight: torch.ones(2, 2, dtype=torch.int8), **others, **{name: torch.tensor([1e-9]) for name in scales}}
    convert(save(state), {"*": "fp16"}, "out.pt")
    assert_bit_equal(load("out.pt"), state | {name: x.half() for name, x in others.items()})
    assert "quantised" in complaint("convert", "in.pt", f"--set={scales[-1]}=fp16", "-o", "out.pt")


def repacked(source, destination, compression, extra=0):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(destination, "w", compression) as new:
        for name in old.namelist():
            with new.open(name, "w", force_zip64=True) as entry:
                entry.write(old.read(name))
        for index in range(extra):
            new.writestr(f"in/extra/{index}", "")


@pytest.mark.parametrize("compression, extra", [(zipfile.ZIP_DEFLATED, 0), (zipfile.ZIP_STORED, 70_000)])
def test_compressed_and_zip64_archives(compression, extra):
    state = {"w": torch.randn(1200, 1000).t(), "b": torch.randn(5)[2:]}
    repacked(save(state), "packed.pt", compression, extra)
    convert("packed.pt", {"*": "bf16"}, "out.pt")
    assert_bit_equal(torch.load("out.pt", weights_only=True, mmap=True), {k: x.bfloat16() for k, x in state.items()})
    with zipfile.ZipFile("out.pt") as archive:
        assert archive.testzip() is None and len(archive.namelist()) > extra


def test_torchscript_is_listed_by_the_parameters_that_its_code_declares():
    tensors = io.BytesIO()
    torch.save(
        {"weight": torch.arange(4.0), "mean": torch.ones(2), "cache": torch.zeros(3), "training": False}, tensors
    )
    with zipfile.ZipFile(tensors) as old, zipfile.ZipFile("script.pt", "w") as new:
        for name in old.namelist():
            content = old.read(name)  # the dict becomes the state of a module
            new.writestr(
                name,
                b"\x80\x02c__torch__.net\nNet\n)\x81" + content[2:-1] + b"b." if name.endswith(".pkl") else content,
            )
        new.writestr("archive/constants.pkl", pickle.dumps((), 2))
        code = 'class Net(Module):\n  __parameters__ = ["weight", ]\n  __buffers__ = ["mean", ]\n'
        new.writestr("archive/code/__torch__/net.py", code)
    convert("script.pt", {"type:Net": "fp16"}, "out.pt")
    assert answer("inspect", "out.pt")["format"] == "torchscript"
    assert {name: x["dtype"] for name, x in listed("out.pt").items()} == {"weight": "fp16", "mean": "fp16"}
    assert zipfile.ZipFile("out.pt").read("archive/code/__torch__/net.py").decode() == code


@pytest.mark.parametrize("name", ["out.safetensors", "out.pt", "out.h5", "out"])
def test_an_export_reopens_and_loads_with_its_plan(name):
    model, x = net().eval(), torch.randn(5, 3)
    convert(save(model.state_dict()), {"*": "bf16", "1": "fp32"}, name)
    assert [rule["match"] for rule in answer("inspect", name)["plan"]["rules"]] == ["*", "1"]

    loaded = halfwise.load(net().eval(), name)
    model[0].bfloat16(), model[2].bfloat16()
    assert_bit_equal(loaded(x), model[2](model[1](model[0](x.bfloat16()).float()).bfloat16()))


@LAYOUTS
def test_a_models_saved_plan_fits_the_sets_of_its_training_checkpoint(zipped):
    halfwise.capture(net().eval(), torch.randn(5, 3), "model.pt2", autocast=False)
    answer("run", "model.pt2", "--set=*=bf16", "--set=type:BatchNorm1d=fp32", "--save-plan", "plan.json")
    before = training_checkpoint()
    answer("convert", save(before, zipped), "--plan", "plan.json", "-o", "out.pt")

    narrowed = {name.split(".")[0] for name, tensor in listed("out.pt").items() if tensor["dtype"] == "bf16"}
    assert narrowed == {"model", "model_ema"}
    loaded = halfwise.load(net(), "out.pt")
    assert_bit_equal(
        [loaded[0].weight, loaded[1].weight], [before["model"]["0.weight"].bfloat16(), before["model"]["1.weight"]]
    )


def rewritten_archive(edit):
    torch.export.save(torch.export.export(net().eval(), (torch.randn(5, 3),)), "good.pt2")
    with zipfile.ZipFile("good.pt2") as old, zipfile.ZipFile("other.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)) if "/models/" in name else old.read(name))
    return "other.pt2"


def test_a_graph_of_an_unknown_schema_still_gives_its_weights():
    path = rewritten_archive(lambda program: program.replace(b'"major": 8', b'"major": 99'))
    report = answer("inspect", path)
    assert not report["runnable"] and "schema version 99" in report["notes"][0]
    assert convert(path, {}, "out.safetensors")["left_out"] == ["the graph"]
    assert_bit_equal(load_file("out.safetensors"), dict(torch.export.load("good.pt2").state_dict))
    assert "schema version 99" in complaint("run", path)


class Branching(nn.Linear):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda y: y @ self.weight, lambda y: y + 1, (x,))


def test_a_graph_with_an_operator_that_cannot_run_says_so():
    torch.export.save(torch.export.export(Branching(2, 2), (torch.ones(1, 2),)), "in.pt2")
    report = answer("inspect", "in.pt2")
    assert not report["runnable"] and "cannot be run" in report["notes"][0] and len(report["tensors"]) == 2


def test_a_program_keeps_its_extra_files_and_is_not_written_over():
    torch.export.save(torch.export.export(nn.Linear(2, 2), (torch.ones(1, 2),)), "in.pt2", extra_files={"labels": "é"})
    assert convert("in.pt2", {}, "out.pt")["left_out"] == ["the graph", "extra/labels"]
    assert "is the source itself" in complaint("convert", "in.pt2", "-o", "in.pt2")
    convert("in.pt2", {"*": "bf16"}, "out.pt2")
    torch.export.load("out.pt2", extra_files=(extra := {"labels": ""}))
    assert extra["labels"] == "é" and answer("inspect", "out.pt2")["plan"]["rules"] == [{"match": "*", "dtype": "bf16"}]


def test_a_file_with_no_values_is_not_exported():
    assert "no tensors with values, only w" in complaint(
        "convert", save({"w": torch.empty(2, device="meta")}), "-o", "out"
    )
