"""An exported folder holds what the model needs, and nothing of the user's machine."""

import json
import os
from pathlib import Path

import torch
from safetensors.torch import save_file

from driving import convert


def folder_with(files):
    for name, content in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".safetensors"):
            save_file({"w": torch.ones(2)}, Path("in", name))
        else:
            Path("in", name).write_text(content if isinstance(content, str) else json.dumps(content))


def exported():
    return {str(path.relative_to("out")) for path in Path("out").rglob("*") if path.is_file()}


def test_only_what_the_model_needs_is_copied_and_the_rest_is_listed():
    needed = {
        "model.safetensors": "",
        "config.json": {"model_type": "x", "auto_map": {"AutoModel": "modeling_x.XModel"}, "script": "train.py"},
        "modeling_x.py": "from .layers.attention import A\nfrom . import helpers\n",
        "layers/attention.py": "from ..shared import (\n    B,\n)\n",
        "modules.json": [{"path": "1_Pooling"}, {"path": "2_Dense"}],
        **dict.fromkeys(["helpers.py", "shared.py", "1_Pooling/config.json", "2_Dense/model.safetensors"], ""),
        **dict.fromkeys(["spiece.model", "additional_chat_templates/tools.jinja", "LICENSE", "README.md"], ""),
    }
    private = [".env", "train.py", "optimizer.pt", "wandb_config.json", "tokenizer_corpus.txt", "1_Pooling/notes.txt"]
    folder_with(needed | dict.fromkeys([*private, "data/a.jsonl", "wandb/config.json", ".git/config"], ""))
    Path("secret").write_text("key")
    os.symlink("../secret", "in/vocab.txt")
    os.symlink("spiece.model", "in/tokenizer.model")
    report = convert("in", {"*": "fp16"}, "out")
    assert exported() == {*needed, "tokenizer.model"}
    assert set(report["left_out"]) == {*private, "data/", "wandb/", ".git/", "vocab.txt"}
    assert any("link" in note and "vocab.txt" in note for note in report["notes"])


def test_configurations_name_no_local_path_and_the_new_weights():
    cached = "/home/me/.cache/hub/models--org--base/snapshots/abc"
    config = {
        "model_type": "x",
        "train-files": ["/home/me/a.csv", "b"],
        "transformers_weights": "model.safetensors",
        "_name_or_path": "/home/me/runs/best/",
    }
    tokens = {"sep_token": "/a/b", "added": {"1": {"content": "/x/y"}}}
    folder_with(
        {
            "config.json": config | {"text_config": {"_name_or_path": cached}},
            "tokenizer_config.json": tokens | {"tokenizer_file": "/home/me/tokenizer.json"},
        }
    )
    save_file({"a": torch.ones(4), "b": torch.ones(4)}, "in/model.safetensors")
    convert("in", {}, "out", "--max-shard-size=16")
    assert json.loads(Path("out/config.json").read_text()) == {
        "model_type": "x",
        "transformers_weights": "model.safetensors.index.json",
        "_name_or_path": "best",
        "train-files": ["a.csv", "b"],
        "text_config": {"_name_or_path": "org/base"},
    }
    assert json.loads(Path("out/tokenizer_config.json").read_text()) == tokens | {"tokenizer_file": None}


def test_an_adapter_goes_with_its_own_weights_and_not_with_its_base():
    folder_with({"adapter_config.json": {"r": 8}, "adapter_model.safetensors": ""})
    convert("in", {"*": "fp16"}, "adapter")
    assert sorted(os.listdir("adapter")) == ["adapter_config.json", "adapter_model.safetensors"]

    folder_with({"config.json": {"model_type": "x"}, "model.safetensors": ""})
    report = convert("in", {"*": "fp16"}, "out", "--adapter=drop")
    assert exported() == {"config.json", "model.safetensors"}
    assert report["left_out"] == ["adapter_config.json", "adapter_model.safetensors"]
    assert any("without the adapter" in note for note in report["notes"])


def test_a_pipeline_leaves_the_same_behind():
    parts = ("unet", "vae")
    needed = {"model_index.json": {"_name_or_path": "/home/me/sd", "unet": [], "vae": []}, "README.md": ""}
    for part in parts:
        needed[f"{part}/config.json"] = {"_diffusers_version": "1", "_name_or_path": f"/home/me/sd/{part}"}
        needed[f"{part}/diffusion_pytorch_model.safetensors"] = ""
    folder_with(needed | dict.fromkeys([".env", "vae/.env", "unet/log.txt", "samples/a.png"], ""))
    report = convert("in", {"*": "fp16"}, "out", "--component=unet")
    assert set(report["left_out"]) == {".env", "vae/.env", "unet/log.txt", "samples/"}
    convert("in", {"*": "bf16"}, "out", "--component=vae")
    assert exported() == needed.keys()
    assert not any(b"/home" in Path("out", name).read_bytes() for name in needed)
