"""Hugging Face folders, read and written in C++, against transformers."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import save_file

from driving import answer, assert_bit_equal, complaint, convert, listed


def tiny_llama():
    sizes = {
        "vocab_size": 64,
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))


def index_of(folder):
    return json.loads(Path(folder, "model.safetensors.index.json").read_text())


def assert_loads_as(folder, model):
    assert_bit_equal(transformers.AutoModelForCausalLM.from_pretrained(folder).state_dict(), model.state_dict())


def test_shards_stay_or_are_cut_anew():
    model = tiny_llama()
    model.save_pretrained("in", max_shard_size="8KB")
    Path("in/tokenizer.json").write_text("{}")
    Path("in/tf_model.h5").write_text("the weights again")
    model.bfloat16()

    assert convert("in", {"*": "bf16"}, "out")["left_out"] == ["tf_model.h5"]
    assert index_of("out")["weight_map"] == index_of("in")["weight_map"]
    assert index_of("out")["metadata"]["total_size"] == index_of("in")["metadata"]["total_size"] // 2
    assert Path("out/tokenizer.json").read_text() == "{}"
    assert_loads_as("out", model)

    convert("in", {"*": "bf16"}, "out", "--max-shard-size", "10KB")
    assert set(index_of("out")["weight_map"].values()) == {path.name for path in Path("out").glob("*.safetensors")}
    assert len(answer("inspect", "out")["shards"]) == 2
    assert_loads_as("out", model)

    convert("out", {}, "out", "--max-shard-size", "1GB")
    assert [path.name for path in Path("out").glob("model*")] == ["model.safetensors"]
    assert_loads_as("out", model)


def test_bin_shards_behind_the_links_of_the_hubs_cache():
    model, repository = tiny_llama(), Path("models--org--tiny")
    snapshot = repository / "snapshots/abc123"
    model.config.save_pretrained(snapshot)
    (repository / "blobs").mkdir()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc123")
    state = model.state_dict()
    places = {name: f"pytorch_model-0000{1 + index % 2}-of-00002.bin" for index, name in enumerate(state)}
    for index, shard in enumerate(sorted(set(places.values()))):
        part = {name: state[name] for name in state if places[name] == shard}
        torch.save(part, repository / f"blobs/{index}", _use_new_zipfile_serialization=index == 0)
        (snapshot / shard).symlink_to(f"../../blobs/{index}")
    (snapshot / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))

    convert(repository, {"*": "fp16"}, "out")
    assert not any(path.is_symlink() or path.suffix == ".bin" for path in Path("out").iterdir())
    assert_loads_as("out", model.half())

    (repository / "blobs/1").unlink()
    assert "is a link to ../../blobs/1" in complaint("inspect", snapshot)


@pytest.fixture
def shards():
    Path("in").mkdir()
    save_file({"a": torch.ones(1), "b": torch.zeros(2)}, "in/one.safetensors", {"author": "x"})
    save_file({"b": torch.ones(3)}, "in/two.safetensors")
    return lambda **places: Path("in/model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def test_the_index_decides_where_each_tensor_comes_from(shards):
    shards(a="one.safetensors", b="two.safetensors")
    for path in ("in", "in/model.safetensors.index.json"):
        assert {name: tensor["shape"] for name, tensor in listed(path).items()} == {"a": [1], "b": [3]}
    assert "index does not list" in convert("in", {"*": "fp16"}, "out")["left_out"][0]
    assert safe_open("out/model-00001-of-00002.safetensors", "pt").metadata()["author"] == "x"
    assert "is a shard of a checkpoint" in complaint("convert", "in", "-o", "in/one.safetensors")


@pytest.mark.parametrize(
    "places, cause",
    [
        ({"a": "one.safetensors", "b": "three.safetensors"}, "three.safetensors is missing"),
        ({"a": "two.safetensors"}, "lacks a"),
        ({"a": "../one.safetensors"}, "outside its own folder"),
        ({"a": 1}, "is no index"),
    ],
)
def test_an_index_that_does_not_fit_its_shards(shards, places, cause):
    shards(**places)
    assert cause in complaint("inspect", "in")


def test_a_folder_that_is_no_export_is_never_written_into():
    tiny_llama().save_pretrained("in")
    before = {path: path.read_bytes() for path in Path("in").iterdir()}
    assert "is no earlier export" in complaint("convert", "in", "--set=*=fp16", "-o", "in")
    assert {path: path.read_bytes() for path in Path("in").iterdir()} == before


def test_another_models_tokenizer_does_not_linger_in_an_export():
    tiny_llama().save_pretrained("in")
    Path("in/special_tokens_map.json").write_text("{}")
    convert("in", {}, "out")
    Path("in/special_tokens_map.json").unlink()
    convert("in", {}, "out")
    assert not Path("out/special_tokens_map.json").exists()
    Path("out/special_tokens_map.json").write_text("{}")
    assert "holds special_tokens_map.json" in complaint("convert", "in", "-o", "out")


def test_a_folder_of_checkpoints_names_those_that_have_weights():
    Path("run/iter_1/mp_rank_00").mkdir(parents=True)
    Path("run/logs").mkdir()
    torch.save({}, "run/iter_1/mp_rank_00/model_optim_rng.pt")
    assert "Open one of its folders: iter_1." in complaint("inspect", "run")
