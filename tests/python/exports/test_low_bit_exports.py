"""A compressed-tensors folder gives in plain transformers what the run showed, or is refused."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import halfwise
from driving import assert_bit_equal, command, complaint, convert, rule_options
from low_bit_models import EXACT, TOKENS, llama, loaded, logits_of, saved, shown, stored

EVERY_KIND = {
    "*": "int8",
    "*.0.self_attn": "nvfp4+a",
    "*.0.self_attn.o_proj": "fp8_tensor+a",
    "*.0.mlp": "mxfp4+a",
    "*.0.mlp.down_proj": "fp8_block+a",
    "*.1.self_attn": "int8_g32_asym+a",
    "*.1.self_attn.o_proj": "mxfp8",
    "*.1.mlp": "int3_g32_asym+a",
    "*.1.mlp.down_proj.weight": "int5_channel",
}


@pytest.mark.parametrize("rounding", ["nearest", "gptq"])
def test_a_folder_of_every_kind_gives_the_runs_bits(rounding):
    llama()
    _, logits = shown(EVERY_KIND, "--rounding", rounding)
    report = convert("model", {}, "out", "--plan=plan.json", "--max-shard-size=40kB")
    assert_bit_equal(logits_of("out"), logits)
    assert report["loading"]["loader"] == "compressed"
    index = json.loads(Path("out/model.safetensors.index.json").read_text())
    assert index["weight_map"].keys() == stored("out").keys()
    assert index["metadata"]["total_size"] == sum(x.nbytes for x in stored("out").values())


def test_a_saved_plan_converts_a_bare_folder_without_python(monkeypatch):
    llama(tie_word_embeddings=True)
    _, logits = shown({"*": "int4_g32_asym", "*.1.mlp": "nvfp4"})
    checked = convert("model", {"*": "int4_g32_asym", "*.1.mlp": "nvfp4"}, "checked")
    assert checked["loading"]["verified"]
    monkeypatch.setenv("PYTHONHOME", "/nowhere")
    convert("model", {}, "out", "--plan=plan.json")
    assert_bit_equal(stored("out"), stored("checked"))
    assert_bit_equal(logits_of("out"), logits)
    assert json.loads(Path("out/config.json").read_text())["quantization_config"]["ignore"] == ["lm_head"]

    convert("model", {"*.down_proj": "int8", "*.o_proj": "bf16"}, "edited", "--plan=plan.json")
    assert stored("edited")["model.layers.0.mlp.down_proj.weight_packed"].shape == (128, 64)
    assert "model.layers.0.self_attn.o_proj.weight" in stored("edited")


def test_a_saved_plan_knows_the_layers_behind_other_keys():
    llama(tie_word_embeddings=True)
    save_file(
        {key.removeprefix("model."): x for key, x in load_file("model/model.safetensors").items()},
        "model/model.safetensors",
        {"format": "pt"},
    )
    _, logits = shown({"model.layers.*": "int6_g64"})
    convert("model", {}, "out", "--plan=plan.json")
    assert "layers.0.mlp.up_proj.weight_packed" in stored("out")
    assert_bit_equal(logits_of("out"), logits)


def test_a_plan_for_another_model_is_refused():
    llama()
    shown({"*": "int8"})
    weights = load_file("model/model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, "model/model.safetensors")
    assert "lm_head" in complaint("convert", "model/model.safetensors", "--plan=plan.json", "-o", "out")


def test_a_format_as_a_preset_converts_a_local_folder():
    llama()
    assert convert("model", {}, "out", "--preset=int8", "--no-verify")["output"] == "out"
    assert "lm_head.weight_packed" in stored("out")


def test_a_saved_plan_reaches_every_layer_of_a_deeper_model():
    llama()
    shown({"model.layers.*": "int8"})
    config = transformers.AutoConfig.from_pretrained("model", num_hidden_layers=3)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained("deeper")
    assert "model.layers.2" in complaint("convert", "deeper/model.safetensors", "--plan=plan.json", "-o", "out")
    convert("deeper", {}, "out", "--plan=plan.json", "--no-verify")
    assert "model.layers.2.mlp.up_proj.weight_packed" in stored("out")


def test_buffers_that_transformers_keeps_in_fp32_are_named():
    llama(torch.float32)
    report = convert("model", {"*": "bf16", "model.layers.*": "mxfp4"}, "out")
    assert report["loading"]["verified"] is None and "inv_freq" in " ".join(report["notes"])
    _, logits = shown({"*": "bf16", "*inv_freq": "fp32", "model.layers.*": "mxfp4"})
    assert_bit_equal(logits_of("out"), logits)


@pytest.mark.parametrize(
    "rules, options, words",
    [
        ({"model.layers.*": "nvfp4"}, [], "*=bf16"),
        ({"model.norm": "bf16", "model.layers.*": "int8"}, [], "one dtype"),
        ({"model.layers.*": "int8"}, ["--autocast=bf16"], "autocast"),
        ({"model.layers.*": "int4_g48"}, [], "Groups of 128, 64"),
    ],
)
def test_what_would_load_wrongly_is_refused(rules, options, words):
    assert words in complaint("convert", llama(torch.float32), *rule_options(rules), *options, "-o", "out")
    assert not Path("out").exists()


def test_conv1d_is_refused_by_name():
    saved(transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=100, n_embd=32, n_layer=1, n_head=2)))
    assert "Conv1D" in complaint("convert", "model", "--set=*=int8", "-o", "out")


def test_split_siblings_are_warned_of():
    done = command("convert", llama(), "--set=*=int4", "--set=*.1.mlp.up_proj=int8", "--no-verify", "-o", "out")
    assert (
        done.returncode == 0 and "vLLM joins model.layers.1.mlp.gate_proj and model.layers.1.mlp.up_proj" in done.stdout
    )


SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
PAIR = {"input_ids": TOKENS, "decoder_input_ids": TOKENS[:, :5].clone()}
ARCHITECTURES = {
    "BertForMaskedLM": ({"vocab_size": 100, **SMALL}, {}),
    "GPTNeoXForCausalLM": ({"vocab_size": 100, **SMALL}, {}),
    "MixtralForCausalLM": ({"vocab_size": 100, "num_key_value_heads": 1, "num_local_experts": 2, **SMALL}, {}),
    "ViTForImageClassification": (
        {"image_size": 16, "patch_size": 8, **SMALL},
        {"pixel_values": torch.ones(1, 3, 16, 16).bfloat16()},
    ),
    "T5ForConditionalGeneration": (
        {
            "vocab_size": 100,
            "d_model": 32,
            "d_ff": 64,
            "d_kv": 16,
            "num_layers": 1,
            "num_heads": 2,
            "decoder_start_token_id": 0,
        },
        PAIR,
    ),
}


REFUSALS = {
    "MixtralForCausalLM": "joins several of the checkpoint's tensors",
    "T5ForConditionalGeneration": "is packed",
}


@pytest.mark.parametrize(
    "name, precision", [*((name, "int4_g16_asym") for name in ARCHITECTURES), ("T5ForConditionalGeneration", "fp8")]
)
def test_other_architectures_load_rightly_or_are_refused(name, precision):
    kind, (options, inputs) = getattr(transformers, name), ARCHITECTURES[name]
    saved(kind(kind.config_class(**options)), **inputs)
    _, logits = shown({"*": precision})
    if name in REFUSALS and precision != "fp8":
        assert REFUSALS[name] in complaint("convert", "model", "--plan=plan.json", "-o", "out")
        assert not Path("out").exists()
        return
    convert("model", {}, "out", "--plan=plan.json")
    with torch.no_grad():
        assert_bit_equal(loaded("out", kind)(**load_file("inputs.safetensors")).logits, logits)


def test_a_folder_that_fails_its_check_leaves_the_earlier_export(monkeypatch):
    llama()
    convert("model", {"*": "int8"}, "out", "--no-verify")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    Path("model/odd.py").write_text(
        "import transformers\n\n\n"
        "class Odd(transformers.LlamaForCausalLM):\n"
        "    def forward(self, input_ids, labels=None, **options):\n"
        "        result = super().forward(input_ids)\n"
        "        result.logits = result.logits + hasattr(self.lm_head, 'weight_scale')\n"
        "        return result\n"
    )
    config = json.loads(Path("model/config.json").read_text())
    Path("model/config.json").write_text(
        json.dumps(config | {"architectures": ["Odd"], "auto_map": {"AutoModelForCausalLM": "odd.Odd"}})
    )
    monkeypatch.setenv("HF_MODULES_CACHE", "modules")
    message = complaint("convert", "model", "--trust-remote-code", "--set=*=int4", "-o", "out")
    assert "Nothing was written" in message and "disagrees with the run" in message
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_an_export_is_for_transformers_alone():
    llama()
    shown({"*": "int4_g32", "*.mlp": "fp8"})
    convert("model", {}, "out", "--plan=plan.json")
    with pytest.raises(halfwise.HalfwiseError, match="from_pretrained"):
        halfwise.load(loaded("model"), "out")
    message = complaint("run", "out", "--inputs=inputs.safetensors", *EXACT)
    assert "compressed-tensors" in message and "halfwise diff" in message
