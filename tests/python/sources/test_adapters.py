"""A PEFT adapter runs and exports with its base model, as layers of its own or merged."""

import copy
import json
import re
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import halfwise
from driving import answer, assert_bit_equal, complaint, convert

TINY = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 20}
IDS = torch.tensor([[3, 7, 11, 5], [4, 4, 19, 8]])
INPUTS = "--inputs=ids.safetensors"


@pytest.fixture(autouse=True)
def inputs(plain_transformers):
    save_file({"input_ids": IDS}, "ids.safetensors")


def tuned(base=None, kind=hf.AutoModelForCausalLM, size=0.1, options=(), tokens=None, **settings):
    """Saves base/ and an adapter/ for it with random weights, and returns PEFT's model."""
    (base or hf.LlamaForCausalLM(hf.LlamaConfig(**TINY))).save_pretrained("base")
    loaded = kind.from_pretrained("base", **dict(options))
    if tokens:
        loaded.resize_token_embeddings(tokens, mean_resizing=False)
    model = peft.get_peft_model(loaded, peft.LoraConfig(r=2, **settings))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += size * torch.randn_like(parameter)
    model.save_pretrained("adapter")
    return model.eval()


@torch.no_grad()
def logits(model):
    return model(input_ids=IDS).logits


def run(source, *options):
    report = answer("run", source, INPUTS, "--device=cpu", "--exact", "--save-outputs=got.safetensors", *options)
    return report, next(x.clone() for x in load_file("got.safetensors").values() if x.dim())


@pytest.mark.parametrize("settings", [{}, {"use_dora": True, "modules_to_save": ["norm"]}])
def test_an_adapter_runs_as_in_peft_by_itself_or_beside_its_base(settings):
    model = tuned(**settings)
    assert_bit_equal(run("adapter")[1], logits(model))
    shutil.copytree("adapter", "base", dirs_exist_ok=True)
    assert_bit_equal(run("base")[1], logits(model))
    report, got = run("base", "--adapter=drop")
    with model.disable_adapter():
        assert_bit_equal(got, logits(model))
    assert "The adapter is dropped" in " ".join(report["notes"])


def test_an_export_holds_the_adapter_beside_its_base_and_loads_as_it_ran():
    model, rules = tuned(), {"*": "bf16", "*.lora_?": "fp32"}
    shutil.copytree("adapter", "base", dirs_exist_ok=True)
    wanted = run("base", "--set=*=bf16", "--set=*.lora_?=fp32")[1]
    for _ in range(2):
        assert convert("base", rules, "out", INPUTS, "--verify")["verified"]
    assert_bit_equal(load_file("out/adapter_model.safetensors"), load_file("adapter/adapter_model.safetensors"))
    assert load_file("out/model.safetensors").keys() == load_file("base/model.safetensors").keys()
    assert_bit_equal(logits(hf.AutoModelForCausalLM.from_pretrained("out", trust_remote_code=True)), wanted)
    assert_bit_equal(logits(halfwise.load(model, "out")), wanted)
    assert_bit_equal(run("out")[1], wanted)

    assert "would remove" in complaint("convert", "out", "--adapter=drop", "-o", "out")
    convert("base", {"*": "fp16"}, "out")
    assert {x.dtype for x in load_file("out/adapter_model.safetensors").values()} == {torch.float16}
    convert("base", {"*": "fp16"}, "out", "--adapter=drop")
    assert not [*Path("out").glob("adapter*")]


def test_merging_rounds_once_and_says_how_much_is_lost():
    tuned(hf.LlamaForCausalLM(hf.LlamaConfig(**TINY)).bfloat16(), size=1e-4)
    base = hf.AutoModelForCausalLM.from_pretrained("base", dtype=torch.float32)
    merged = peft.PeftModel.from_pretrained(copy.deepcopy(base), "adapter").merge_and_unload().state_dict()
    report = convert("adapter", {"*": "bf16"}, "out", "--adapter=merge", INPUTS, "--verify")
    assert report["verified"] and not [*Path("out").glob("adapter*")]
    assert_bit_equal(load_file("out/model.safetensors"), {key: x.bfloat16() for key, x in merged.items()})

    before, after = (torch.cat([x.flatten() for x in state.values()]) for state in (base.state_dict(), merged))
    undone = (after.bfloat16() == before)[after != before].float().mean()
    error = (after.bfloat16() - after).norm() / (after - before).norm()
    said = re.search(r"In bf16, ([\d.]+)%.*? off by ([\d.]+)%", " ".join(report["notes"]))
    assert undone > 0.05 and [*map(float, said.groups())] == pytest.approx(
        [100 * float(x) for x in (undone, error)], abs=0.06
    )


@pytest.mark.parametrize("way", ["keep", "merge"])
def test_an_adapter_brings_its_own_head(way):
    base, kind = hf.BertForMaskedLM(hf.BertConfig(**TINY)), hf.AutoModelForSequenceClassification
    model = tuned(base, kind, options={"num_labels": 3}, task_type="SEQ_CLS", modules_to_save=["pooler"])
    convert("adapter", {}, "out", f"--adapter={way}", INPUTS)
    torch.testing.assert_close(logits(kind.from_pretrained("out")), logits(model))


@pytest.mark.parametrize("way", ["keep", "merge"])
@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["c_attn"], "bias": "all"},
        {"target_modules": ["wte"]},
        {"target_modules": ["lm_head"]},
        {"target_modules": ["c_attn"], "trainable_token_indices": [3, 7]},
        {"target_modules": ["c_attn"], "modules_to_save": ["wte", "lm_head"], "tokens": 23},
    ],
    ids=["biases", "tied table", "tied head", "tokens", "further tokens"],
)
def test_an_adapter_that_changes_its_base_or_one_side_of_a_tie(way, settings):
    model = tuned(hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=2)), **settings)
    convert("adapter", {}, "out", f"--adapter={way}", INPUTS)
    torch.testing.assert_close(logits(hf.AutoModelForCausalLM.from_pretrained("out")), logits(model))


def test_an_adapter_alone_is_exported_alone_and_names_no_local_path():
    model = tuned()
    card = Path("adapter/README.md")
    card.write_text("---\nbase_model: /home/me/base\ntags:\n- base_model:adapter:/home/me/base\n---\n")
    assert convert("adapter", {"*": "fp32"}, "out")["loading"]["loader"] == "adapter"
    assert Path("out/README.md").read_text() == card.read_text().replace("/home/me/", "")
    again = peft.PeftModel.from_pretrained(hf.AutoModelForCausalLM.from_pretrained("base"), "out")
    assert_bit_equal(logits(again), logits(model))
    convert("adapter", {}, "plain", "--adapter=drop", INPUTS)
    assert_bit_equal(load_file("plain/model.safetensors"), load_file("base/model.safetensors"))


def test_a_base_that_is_missing_or_does_not_fit_is_named():
    tuned()
    settings = json.loads(Path("adapter/adapter_config.json").read_text())
    Path("adapter/adapter_config.json").write_text(json.dumps(settings | {"base_model_name_or_path": "/runs/7/base"}))
    assert "base model of this adapter" in " ".join(run("adapter")[0]["notes"])
    hf.LlamaForCausalLM(hf.LlamaConfig(**TINY | {"num_hidden_layers": 2})).save_pretrained("base")
    assert re.search("does not fit .*: it lacks model.layers.1", complaint("run", "adapter", INPUTS))
    assert "holds no PEFT adapter" in complaint("run", "base", "--adapter=merge")
    shutil.rmtree("base")
    assert "/runs/7/base is not here" in complaint("run", "adapter")
