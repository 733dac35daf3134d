"""The model that is loaded is the one that a folder or a hub holds: its dtypes, its files and its revision."""

import json
import re
from pathlib import Path

import diffusers
import pytest
import timm
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

from driving import PROGRAMS, answer, assert_bit_equal, complaint, convert
from halfwise.io.folder_weights import default_weights
from halfwise.sources.loading import load_source
from halfwise.sources.request import Request
from mock_hub import commit_of, files_in, serving

TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 20}


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**TINY))


def autoencoder():
    return diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2, sample_size=8)


def stored_as(path, dtype_of):
    """Writes the file again, with values that a narrower dtype would round."""
    stored = {key: (x.float() + torch.rand(x.shape) / 50).to(dtype_of(key)) for key, x in load_file(path).items()}
    save_file(stored, path, {"format": "pt"})
    return stored


def loaded(source):
    return load_source(Request(str(source)), train=False)


@pytest.fixture
def hub(monkeypatch):
    """Serves a mock hub from hub/. The library reads these variables on import, so tests that use it are `cold`."""
    with serving(Path("hub").absolute()) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(Path("downloads").absolute()))
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        save_file({"input_ids": torch.randint(20, (2, 4))}, "ids.safetensors")
        yield server


@pytest.mark.parametrize(
    ("configured", "norms", "others"),
    [
        (torch.bfloat16, torch.float32, torch.bfloat16),
        (torch.float32, torch.bfloat16, torch.float32),
        (torch.float32, torch.float16, torch.float16),
        (torch.float16, torch.bfloat16, torch.bfloat16),
    ],
)
def test_tensors_that_no_rule_reaches_are_exported_and_run_as_stored(configured, norms, others):
    llama().to(configured).save_pretrained("llama")
    stored = stored_as("llama/model.safetensors", lambda key: norms if "norm" in key else others)
    assert convert("llama", {"type:Embedding": "fp64"}, "out.safetensors", "--verify", "--device=cpu")["verified"]
    embedding = "model.embed_tokens.weight"
    assert_bit_equal(load_file("out.safetensors"), stored | {embedding: stored[embedding].double()})
    assert answer("run", "llama", "--device=cpu", "--verify", status=0)["verified"]

    convert("llama", {"type:LlamaForCausalLM": "fp32"}, "wide.safetensors")
    assert_bit_equal(load_file("wide.safetensors"), {key: x.float() for key, x in stored.items()})


def test_a_diffusers_component_keeps_its_mix_of_dtypes():
    autoencoder().save_pretrained("vae")
    path = "vae/diffusion_pytorch_model.safetensors"
    stored = stored_as(path, lambda key: torch.float32 if "norm" in key else torch.bfloat16)
    assert convert("vae", {"quant_conv": "bf16"}, "out.safetensors", "--verify", "--device=cpu")["verified"]
    assert_bit_equal(load_file("out.safetensors"), stored)


def test_a_timm_folder_keeps_its_dtype():
    Path("net").mkdir()
    timm.models.save_for_hf(timm.create_model("test_vit"), "net", safe_serialization=True)
    stored = stored_as("net/model.safetensors", lambda key: torch.bfloat16)
    workload = loaded("net")
    assert_bit_equal(dict(workload.subject.model.state_dict()), stored)
    assert workload.batches[0].args[0].dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ("model.fp16.safetensors pytorch_model.bin", "pytorch_model.bin"),
        ("model.fp16.safetensors model.fp32.safetensors pytorch_model.fp32.bin", "model.fp32.safetensors"),
        ("model.ema-00001-of-00002.safetensors model.safetensors.index.ema.json", "model.safetensors.index.ema.json"),
        ("model.fp16-00001-of-00002.safetensors adapter_model.safetensors", None),
    ],
)
def test_the_default_weights_among_a_folders_files(names, wanted):
    assert default_weights(names.split()) == wanted


def test_the_weights_that_the_configuration_names_are_loaded_and_linked():
    llama().save_pretrained("llama")
    tuned = llama().state_dict()
    save_file(tuned, "llama/tuned.safetensors", {"format": "pt"})
    config = Path("llama/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"transformers_weights": "tuned.safetensors"}))
    workload = loaded("llama")
    assert_bit_equal(workload.subject.model.state_dict(), tuned)
    assert workload.origin.names.keys() == workload.origin.links.keys() == tuned.keys()


@pytest.mark.cold
def test_a_hub_model_is_captured_once_for_each_revision(hub, monkeypatch):
    def exported():
        convert("acme/tiny", {}, "out.safetensors", "--inputs=ids.safetensors")
        [capture] = Path("cache").rglob("*.pt2")
        return load_file("out.safetensors"), capture

    llama().save_pretrained("hub/acme/tiny")
    first = exported()[1]
    assert exported()[1] == first
    Path("hub/acme/tiny/model.safetensors").unlink()
    newer = llama().half()
    newer.save_pretrained("hub/acme/tiny", variant="fp16")
    weights, second = exported()
    assert_bit_equal(weights, dict(newer.state_dict()))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert exported()[1] == second != first


def paths_of_main(hub):
    """The requests that asked for the default branch."""
    return [x for x in hub.requests if "/main" in x or re.fullmatch(r"/api/models/[^/]+/[^/]+", x)]


@pytest.mark.cold
def test_a_branch_is_followed_and_a_commit_is_never_asked_about(hub, monkeypatch):
    def exported(revision):
        convert("acme/tiny", {}, "out.safetensors", "--inputs=ids.safetensors", f"--revision={revision}")
        return load_file("out.safetensors")

    def captures():
        return set(Path("cache").rglob("*.pt2"))

    branch = Path("hub/acme/tiny@refs%2Fpr%2F1")
    llama().save_pretrained("hub/acme/tiny")
    first, second = llama(), llama()
    first.save_pretrained(branch)
    commit = commit_of(files_in(branch))
    assert_bit_equal(exported("refs/pr/1"), dict(first.state_dict()))
    second.save_pretrained(branch)
    assert_bit_equal(exported("refs/pr/1"), dict(second.state_dict()))
    assert_bit_equal(exported(commit), dict(first.state_dict()))
    assert not paths_of_main(hub)
    both = captures()
    assert len(both) == 2
    assert any(x["name"] == "acme/tiny@refs/pr/1" for x in answer("cache")["entries"])

    hub.requests.clear()
    assert_bit_equal(exported(commit), dict(first.state_dict()))
    assert not hub.requests
    assert_bit_equal(exported("refs/pr/1"), dict(second.state_dict()))
    assert sum("acme/tiny" in x for x in hub.requests) == 1

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_bit_equal(exported("refs/pr/1"), dict(second.state_dict()))
    assert captures() == both
    answer("cache", "--clear")
    assert_bit_equal(exported("refs/pr/1"), dict(second.state_dict()))
    assert "'v9' of acme/tiny has not been downloaded" in complaint("run", "acme/tiny", "--revision=v9")


SCALING_CODE = """
import torch, transformers

class Config(transformers.PretrainedConfig):
    model_type = "own"

class Net(transformers.PreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.gain = torch.nn.Parameter(torch.ones(1))
        self.post_init()

    def forward(self, input_ids, **others):
        return input_ids * self.gain * self.config.factor * {factor}
"""


@pytest.mark.cold
def test_code_configuration_tokenizer_and_side_files_come_from_the_revision(hub):
    for name, (code, config, token, gain) in {"own": (1, 1, 1, 1.0), "own@v2": (2, 3, 5, 7.0)}.items():
        folder = Path("hub/acme", name)
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "word": token}, "?"))
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?").save_pretrained(folder)
        (folder / "net.py").write_text(SCALING_CODE.format(factor=code))
        classes = {"AutoConfig": "net.Config", "AutoModel": "net.Net"}
        (folder / "config.json").write_text(json.dumps({"model_type": "own", "factor": config, "auto_map": classes}))
        save_file({"gain": torch.tensor([gain])}, folder / "model.safetensors", {"format": "pt"})
    Path("words.txt").write_text("word")
    options = ["--revision=v2", "--trust-remote-code", "--data=words.txt"]
    report = answer("run", "acme/own", *options, f"--engine={PROGRAMS / 'halfwise-engine'}", status=0)
    assert report["modules"][0]["abs_max"] == 2 * 3 * 5 * 7
    convert("acme/own", {}, "out", *options)
    for name in ("net.py", "tokenizer.json"):
        assert Path("out", name).read_bytes() == Path("hub/acme/own@v2", name).read_bytes()
    assert not paths_of_main(hub)


@pytest.mark.cold
def test_a_timm_model_has_the_revisions_configuration_and_weights(hub):
    repository = timm.get_pretrained_cfg("test_vit").hf_hub_id
    for name, classes in ((repository, 1000), (repository + "@v2", 3)):
        Path("hub", name).mkdir(parents=True)
        model = timm.create_model("test_vit", num_classes=classes)
        timm.models.save_for_hf(model, Path("hub", name), safe_serialization=True)
    convert("timm:test_vit", {}, "out.safetensors", "--revision=v2")
    assert_bit_equal(load_file("out.safetensors"), dict(model.state_dict()))
    assert not paths_of_main(hub)


@pytest.mark.cold
def test_a_pipelines_component_comes_from_the_revision(hub):
    for name in ("pipe", "pipe@v2"):
        model = autoencoder()
        model.save_pretrained(f"hub/acme/{name}/vae")
        Path(f"hub/acme/{name}/model_index.json").write_text('{"vae": ["diffusers", "AutoencoderKL"]}')
    convert("acme/pipe", {}, "out.safetensors", "--component=vae", "--revision=v2")
    assert_bit_equal(load_file("out.safetensors"), dict(model.state_dict()))
    assert not paths_of_main(hub)


@pytest.mark.cold
def test_an_unknown_revision_is_refused_with_the_known_ones(hub):
    for name in ("tiny", "tiny@v1"):
        llama().config.save_pretrained(f"hub/acme/{name}")
    assert "no branch, tag or commit named 'v9'. It has: main, v1." in complaint("run", "acme/tiny", "--revision=v9")
    assert "no model named acme/gone" in complaint("run", "acme/gone", "--revision=v1")


def test_a_revision_is_refused_where_it_cannot_apply():
    llama().save_pretrained("llama")
    save_file({"weight": torch.ones(1)}, "bare.safetensors")
    kinds = {"llama": "a local folder", "bare.safetensors": "a local file", "net.py:build": "a Python source"}
    for source, kind in (kinds | {"example:lstm_state": "an example", "./gone": "no hub id"}).items():
        for words in ([], ["run"], ["convert", "-o", "out.safetensors"]):
            assert f"{source} is {kind}" in complaint(*words, source, "--revision=v1")
    assert "cannot name a branch" in complaint("run", "acme/tiny", "--revision=../v1")
    assert "--revision applies to a model. Name one" in complaint("--revision=v1")
    assert "with no options" in complaint("work.halfwise", "--revision=v1")
    assert "is a local folder" in complaint("run", "timm:local-dir:llama", "--revision=v1")
    assert "Give one of them" in complaint("run", "timm:hf-hub:acme/net@v2", "--revision=v1")


@pytest.mark.cold
def test_a_sentence_transformer_keeps_its_further_modules_with_their_weights(hub):
    folder = Path("hub/acme/embedder")
    transformers.BertModel(transformers.BertConfig(**TINY)).save_pretrained(folder)
    (folder / "modules.json").write_text(json.dumps([{"path": x} for x in ("", "1_Pooling", "dense", "3_Normalize")]))
    for name in ("1_Pooling", "dense"):
        (folder / name).mkdir()
        (folder / name / "config.json").write_text(json.dumps({"name": name}))
    save_file({"linear.weight": torch.rand(8, 8)}, folder / "dense/model.safetensors")
    convert("acme/embedder", {"*": "bf16"}, "out", "--inputs=ids.safetensors")
    for name in ("modules.json", "1_Pooling/config.json", "dense/config.json", "dense/model.safetensors"):
        assert Path("out", name).read_bytes() == (folder / name).read_bytes()


@pytest.mark.cold
@pytest.mark.parametrize(("build", "gated"), [(llama, "*"), (llama, "*.safetensors"), (autoencoder, "*.safetensors")])
def test_a_gated_model_says_how_to_get_access(hub, build, gated):
    build().save_pretrained("hub/acme/closed")
    hub.gated = gated
    message = complaint("run", "acme/closed")
    assert f"{hub.server_port}/acme/closed" in message and "hf auth login" in message and "gated" in message
