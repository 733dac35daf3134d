"""A mixed folder carries its plan as code, which transformers runs only when it is trusted, and Halfwise never."""

import copy
import json
import os
from pathlib import Path

import pytest
import torch
import transformers as hf
from safetensors.torch import save_file

import halfwise
from driving import answer, assert_bit_equal, convert, rule_options

TINY = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 20}
MIXED = {"*": "bf16", "model.layers.1.mlp": "fp32"}
IDS = torch.tensor([[3, 7, 11, 5], [4, 4, 19, 8]])
OWN_CODE = """
import torch, transformers

class OwnConfig(transformers.PretrainedConfig):
    model_type = "own"

class OwnModel(transformers.PreTrainedModel):
    config_class = OwnConfig

    def __init__(self, config):
        super().__init__(config)
        self.table, self.head = torch.nn.Embedding(20, 8), torch.nn.Linear(8, 3)
        self.post_init()

    def forward(self, input_ids):
        return {"logits": self.head(self.table(input_ids))}
"""


@pytest.fixture(autouse=True)
def inputs(plain_transformers):
    save_file({"input_ids": IDS}, "ids.safetensors")


def saved(model, folder="in"):
    model.eval().save_pretrained(folder)
    return model


def llama(**options):
    return saved(hf.LlamaForCausalLM(hf.LlamaConfig(**TINY, **options)))


def planned(model, rules, **more):
    listed = [{"match": match, "dtype": dtype} for match, dtype in rules.items()]
    Path("plan.json").write_text(json.dumps({"halfwise_plan": 1, "rules": listed, **more}))
    return halfwise.apply(copy.deepcopy(model), "plan.json")


def assert_alike(got, wanted, **inputs):
    assert type(got).__name__ == type(wanted).__name__
    for tensors in (torch.nn.Module.named_parameters, torch.nn.Module.named_buffers):
        assert_bit_equal(dict(tensors(got)), dict(tensors(wanted)))
    with torch.no_grad():
        first, second = (next(iter(model(**inputs or {"input_ids": IDS}).values())) for model in (got, wanted))
    assert_bit_equal(first, second)


def config_of(folder):
    return json.loads(Path(folder, "config.json").read_text())


@pytest.mark.parametrize("rules", [MIXED, {"model.embed_tokens": "fp16"}, {"*": "fp16", "*.norm.weight": "fp32"}])
def test_a_bare_folder_with_tied_weights_loads_as_planned_and_generates(rules):
    model = llama(tie_word_embeddings=True)
    sizes = convert("in", rules, "out")["loading"]
    loaded = hf.AutoModelForCausalLM.from_pretrained("out", trust_remote_code=True)
    assert type(loaded) is hf.LlamaForCausalLM
    assert_alike(loaded, planned(model, rules))
    assert_bit_equal(*(x.generate(IDS, max_new_tokens=5, do_sample=False) for x in (loaded, planned(model, rules))))

    plain = hf.AutoModelForCausalLM.from_pretrained("out")
    assert plain(IDS).logits.isfinite().all()
    assert [sizes["bytes"], sizes["plain_bytes"]] == [sum(x.nbytes for x in m.parameters()) for m in (loaded, plain)]
    with pytest.raises(ValueError, match="Unrecognized configuration class"):  # as a pipeline expects, with no prompt
        hf.AutoModelForCTC.from_pretrained("out")
    loaded.save_pretrained("again")
    assert "auto_map" not in config_of("again")


def test_no_weight_is_ever_wider_than_planned_while_it_loads():
    llama()
    convert("in", MIXED, "out")
    seen = []
    hook = torch.nn.modules.module.register_module_parameter_registration_hook(
        lambda _module, _name, x: None if x is None or x.is_meta else seen.append(x.nbytes)
    )
    with hook:
        loaded = hf.AutoModelForCausalLM.from_pretrained("out", trust_remote_code=True)
    assert sum(seen) == sum(x.nbytes for x in loaded.parameters())


def test_the_base_model_alone_gets_the_plan_of_the_model_with_a_head():
    model = llama()
    convert("in", MIXED, "out")
    wanted = planned(model.model, {"*": "bf16", "layers.1.mlp": "fp32"})
    assert_alike(hf.AutoModel.from_pretrained("out", trust_remote_code=True), wanted)


def test_keys_that_transformers_converts_keep_their_dtypes():
    config = hf.MixtralConfig(**TINY, num_key_value_heads=2, num_local_experts=2, num_experts_per_tok=1)
    model = saved(hf.MixtralForCausalLM(config))
    convert("in", {"*": "bf16", "model.layers.1.block_sparse_moe": "fp32"}, "out")
    wanted = planned(model, MIXED)
    assert_alike(hf.AutoModelForCausalLM.from_pretrained("out", trust_remote_code=True), wanted)


def test_autocast_alone_needs_the_code_too():
    model = llama()
    convert("in", {}, "out", "--autocast=bf16")
    loaded = hf.AutoModelForCausalLM.from_pretrained("out", trust_remote_code=True)
    assert_alike(loaded, planned(model, {}, autocast="bf16"))
    assert loaded(IDS).logits.dtype == torch.bfloat16


def test_an_export_of_an_export_replaces_or_drops_the_code():
    model = llama()
    convert("in", MIXED, "out")
    convert("out", {"lm_head": "fp32"}, "out")
    wanted = planned(model, MIXED)
    wanted.lm_head.float()
    loaded = hf.AutoModelForCausalLM.from_pretrained("out", trust_remote_code=True)
    assert {x: p.dtype for x, p in loaded.named_parameters()} == {x: p.dtype for x, p in wanted.named_parameters()}

    hf.AutoModelForCausalLM.from_pretrained("out").save_pretrained("tuned")  # names the code, and lacks it
    for source, destination in [("out", "copy"), ("tuned", "other"), ("out", "out")]:
        assert not convert(source, {"*": "fp16"}, destination)["left_out"]
        assert sorted(os.listdir(destination)) == sorted(os.listdir("in"))
        assert config_of(destination) == config_of("in") | {"dtype": "float16"}


def test_a_model_with_code_of_its_own_keeps_it_and_halfwise_runs_only_that():
    Path("in").mkdir()
    Path("in/own.py").write_text(OWN_CODE)
    own = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    Path("in/config.json").write_text(json.dumps({"model_type": "own", "auto_map": own}))
    weights = {"table.weight": torch.randn(20, 8), "head.weight": torch.randn(3, 8), "head.bias": torch.randn(3)}
    save_file(weights, "in/model.safetensors", {"format": "pt"})
    model = hf.AutoModel.from_pretrained("in", trust_remote_code=True)
    trusting = ["--trust-remote-code", "--inputs=ids.safetensors", "--device=cpu", "--verify"]
    for folder, rules in [("first/out", {"table": "fp16"}), ("second/out", {"table": "bf16"})]:
        Path(folder).parent.mkdir()
        assert convert("in", rules, folder, *trusting)["verified"]
        assert_alike(hf.AutoModel.from_pretrained(folder, trust_remote_code=True), planned(model, rules))

    Path("first/out/halfwise_plan.py").write_text("raise SystemExit('The code of the plan has run.')")
    assert answer("run", "first/out", *trusting, status=0)["verified"]
    convert("first/out", {"*": "fp16"}, "uniform")
    assert config_of("uniform")["auto_map"] == own


def test_code_that_the_run_did_not_trust_stays_out_of_the_check_and_of_the_plan():
    llama(auto_map={"AutoModelForCausalLM": "own.Model"})
    Path("in/own.py").write_text("raise SystemExit('Code that nobody has trusted has run.')")
    assert convert("in", MIXED, "out", "--inputs=ids.safetensors", "--device=cpu", "--verify")["verified"]


def test_verifying_loads_the_folder_both_ways_and_gives_the_difference():
    model = llama()
    options = ["--inputs=ids.safetensors", "--device=cpu", "--exact", "--verify"]
    for folder, rules in [("mixed", MIXED), ("uniform", {"*": "bf16"})]:
        report = answer("convert", "in", *rule_options(rules), "-o", folder, *options, status=0)
        assert report["verified"], report["notes"]
        with torch.no_grad():
            plain, wanted = (
                x(IDS).logits.float() for x in (hf.AutoModelForCausalLM.from_pretrained(folder), planned(model, rules))
            )
        assert report["loading"]["plain_error"] == pytest.approx(float((plain - wanted).norm() / wanted.norm()), 1e-3)
        assert report["loading"]["error"] == 0
    assert any("inv_freq" in note for note in report["notes"])


def test_a_folder_whose_model_cannot_be_built_is_written_unverified():
    llama()
    Path("in/config.json").write_text('{"model_type": "unheard_of", "limit": Infinity, "auto_map": null}')
    report = convert("in", MIXED, "out", "--verify")
    assert report["verified"] is None
    assert any("unverified" in note for note in report["notes"])
    assert config_of("out")["auto_map"] == {"AutoConfig": "halfwise_plan.PlannedConfig"}


def test_an_export_that_memory_cannot_hold_is_written_unverified(monkeypatch):
    llama()
    monkeypatch.setenv("HALFWISE_MEMORY", "10kB")
    report = convert("in", MIXED, "out", "--inputs=ids.safetensors", "--device=cpu", "--verify")
    assert report["verified"] is None
    assert any("unverified" in note and "memory" in note for note in report["notes"])
