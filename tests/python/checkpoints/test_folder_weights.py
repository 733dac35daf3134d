"""Which of a model folder's files are its weights."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from driving import answer, complaint, listed


def folder_of(*names, config=None):
    """Each file holds one tensor, named after it. An index lists the shards of its own variant."""
    folder = Path("model")
    folder.mkdir()
    for name in names:
        if name.endswith(".json"):
            shards = [x for x in names if "-of-" in x and ("fp16" in x) == ("fp16" in name)]
            (folder / name).write_text(json.dumps({"weight_map": {shard: shard for shard in shards}}))
        else:
            (torch.save if name.endswith(".bin") else save_file)({name: torch.ones(1)}, folder / name)
    (folder / "config.json").write_text(json.dumps({"model_type": "a", "limit": [0, float("inf")]} | (config or {})))
    return folder


def shards(stem, extension):
    return [f"{stem}-0000{number}-of-00002.{extension}" for number in (1, 2)]


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        (["model.fp16.safetensors"], ["pytorch_model.fp16.bin", "optimizer.bin", "adapter_model.safetensors"]),
        (["pytorch_model.bin"], ["model.fp16.safetensors"]),
        (shards("model.fp16", "safetensors"), ["model.safetensors.index.fp16.json"]),
        (shards("pytorch_model.fp16", "bin"), ["pytorch_model.bin.index.fp16.json"]),
        (shards("diffusion_pytorch_model.fp16", "bin"), ["diffusion_pytorch_model.bin.index.fp16.json"]),
        (shards("diffusion_pytorch_model", "fp16.bin"), ["diffusion_pytorch_model.bin.fp16.index.json"]),
        (
            shards("model", "safetensors"),
            ["model.safetensors.index.json", "model.safetensors.index.fp16.json", *shards("model.fp16", "safetensors")],
        ),
    ],
)
def test_a_variant_counts_where_there_is_no_default(wanted, others):
    assert [*listed(folder_of(*wanted, *others))] == wanted


def test_several_variants_are_ambiguous():
    index = "model.safetensors.index.fp16.json"
    folder = folder_of("model.bf16.safetensors", index, *shards("model.fp16", "safetensors"))
    assert f"ambiguous: model.bf16.safetensors and {index}" in complaint("inspect", folder)
    assert [*listed(folder / index)] == shards("model.fp16", "safetensors")
    for name in ("model.bf16.safetensors", index):
        (folder / name).unlink()
    assert f"Download {index}" in complaint("inspect", folder)


@pytest.mark.parametrize(
    ("named", "wanted"),
    [
        ("NaN.safetensors", ["NaN.safetensors"]),
        ("tuned.safetensors.index.json", shards("tuned", "safetensors")),
        (None, ["model.safetensors"]),
        ("absent.safetensors", "is missing"),
        ("../model/NaN.safetensors", "inside that folder"),
    ],
)
def test_the_configuration_names_the_weights(named, wanted):
    files = ["model.safetensors", "NaN.safetensors", "tuned.safetensors.index.json", *shards("tuned", "safetensors")]
    inner = {"text_config": {"transformers_weights": "other.safetensors"}}
    folder = folder_of(*files, config=inner | {"transformers_weights": named})
    assert wanted in complaint("inspect", folder) if isinstance(wanted, str) else [*listed(folder)] == wanted


def test_an_adapter_beside_its_base_is_named():
    folder = folder_of("model.safetensors", "adapter_model.bin")
    [note] = answer("inspect", folder)["notes"]
    assert note.startswith("The adapter adapter_model.bin lies beside these weights and is not among them")
    (folder / "model.safetensors").unlink()
    assert answer("inspect", folder)["notes"] == []
