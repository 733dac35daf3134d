"""Other weights and inputs for a model, Hugging Face folders there and back, and verification."""

import argparse
import json
import shutil
import warnings
from collections import defaultdict, deque
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import Lambda, answer, assert_bit_equal, complaint, eager, found, run
from halfwise.io.tensor_files import read_tensors
from halfwise.io.weights import load_weights
from halfwise.live.subjects import split_target
from halfwise.sources.loading import load_source
from halfwise.sources.request import Request

transformers = pytest.importorskip("transformers")


def classifier():
    return nn.Sequential(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), nn.Linear(4, 2)).eval()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: {f"module._orig_mod.{key}": value for key, value in state.items()},
        lambda state: {
            key.replace("0.", "0._orig_mod.", 1): value for key, value in state.items() if "num_" not in key
        },
        lambda state: {"ema": {k: v * 0 for k, v in state.items()}, "weights": state, "cfg": argparse.Namespace(lr=1)},
        lambda state: {
            "swa": {k: v * 0 for k, v in state.items()},
            "model": defaultdict(list, state),
            "log": deque([1]),
            "mean": np.ones(2),
        },
        lambda state: {"state_dict": {f"net.{key}": value for key, value in state.items()}, "epoch": 3},
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_weights_are_found_through_what_training_wrapped_around_them(wrap, zipped):
    trained, fresh = classifier(), classifier()
    torch.save(wrap(trained.state_dict()), "best.pth", _use_new_zipfile_serialization=zipped)
    load_weights(fresh, Path("best.pth"), [])
    assert_bit_equal(fresh.state_dict(), trained.state_dict())


def test_weights_that_do_not_fit_change_nothing_and_a_pickled_call_is_not_made():
    model, state = classifier(), classifier().state_dict()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    for broken, cause in [
        (
            {key.replace("1.bias", "1.offset"): value for key, value in state.items()},
            r"lacks 0\.1\.bias, 1\.bias.*offset",
        ),
        ({**state, "1.bias": torch.ones(9)}, r"1\.bias has the shape \[9\] and not \[2\]"),
    ]:
        save_file(broken, "other.safetensors")
        with pytest.raises(halfwise.HalfwiseError, match=cause):
            load_weights(model, Path("other.safetensors"), [])
    assert_bit_equal(dict(model.state_dict()), before)

    class Call:
        def __reduce__(self):
            return shutil.copy, ("other.safetensors", "made")

    torch.save({"weights": state, "hook": Call()}, "call.pth")
    assert (len(read_tensors(Path("call.pth"))), Path("made").exists()) == (len(state), False)


def test_a_key_serves_one_tensor_and_tied_names_must_agree():
    backbone = nn.ModuleDict({name: nn.Linear(2, 2) for name in ("a", "b", "fc")})
    model = nn.ModuleDict({"fc": nn.Linear(2, 2), "backbone": backbone})
    save_file(backbone.state_dict(), "backbone.safetensors")
    with pytest.raises(halfwise.HalfwiseError, match=r"lacks fc\.weight"):
        load_weights(model, Path("backbone.safetensors"), [])
    backbone.b.weight = backbone.a.weight
    with pytest.raises(halfwise.HalfwiseError, match="though the model ties them"):
        load_weights(backbone, Path("backbone.safetensors"), [])


def test_a_graph_takes_other_weights_and_inputs():
    model, trained, loss = classifier(), classifier(), nn.functional.cross_entropy
    halfwise.capture(model, torch.randn(4, 3), "model.pt2", loss=loss, targets=torch.zeros(4).long(), autocast=False)
    save_file(trained.state_dict(prefix="module."), "best.safetensors")
    x, y = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9, dtype=np.int32) % 2
    np.savez("inputs.npz", input=x, target=y)
    report, outputs = run({}, "--weights", "best.safetensors", "--inputs", "inputs.npz")
    wanted = trained(torch.tensor(x[:8]).float())
    torch.testing.assert_close(outputs, [wanted[:4]])
    assert report["loss"] == pytest.approx(loss(wanted, torch.tensor(y[:8]).long()).item())
    assert "last 1 of the samples" in report["notes"][1]

    with h5py.File("inputs.h5", "w") as file:
        file["input"] = x[:4].astype(">f4")
    report, outputs = run({}, "--inputs", "inputs.h5")
    assert_bit_equal(outputs, eager(model, torch.tensor(x[:4]).float()))
    assert report["loss"] is None
    np.savez("wide.npz", input=np.ones((4, 5)))
    assert "traced for input fp32[4, 3]" in complaint("run", "model.pt2", "--inputs", "wide.npz")


def test_new_inputs_take_the_form_whose_branch_they_take_or_are_refused():
    model = Lambda(lambda self, x: x + 1 if x.max() < 1 else x * 2 if x.max() < 9 else -x)
    halfwise.capture(model, [torch.zeros(1, 2), torch.ones(1, 2)], "model.pt2", autocast=False)
    save_file({"x": torch.tensor([[3.0, 4], [0, 0.5]])}, "known.safetensors")
    report, outputs = run({}, "--inputs", "known.safetensors")
    assert (outputs[0].tolist(), found(report)) == ([[6, 8]], [])
    save_file({"x": torch.full((1, 2), 99.0)}, "unknown.safetensors")
    assert "never took" in complaint("run", "model.pt2", "--inputs", "unknown.safetensors")


SOURCE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj, self.drop = nn.Linear(4, 4), nn.Dropout()

    def forward(self, x, gain=1):
        return self.drop(self.proj(x.to(self.proj.weight.dtype).sin()) * gain)

def build():
    torch.seed()
    return Net(), [(torch.randn(2, 4), 3), (torch.randn(2, 4), 3)]

class Block(Net):
    def forward(self, x):
        return self.proj((x.to(self.proj.weight.dtype) ** 2 * 3000).sqrt()).tanh()

def overflowing():
    return nn.Sequential(Block()), torch.full((2, 4), 9.0)

def training():
    return dict(model=Net(), inputs=torch.randn(2, 4), train=True)
"""


def test_a_source_is_verified_with_no_flag():
    Path("net.py").write_text(SOURCE)
    plain = answer("run", "net.py:build", "--autocast", "bf16", status=0)
    assert (plain["verified"], plain["retraced"], plain["notes"]) == (True, True, [])
    mixed = answer("convert", "net.py:build", "--set=*=bf16", "--set=proj=fp64", "--verify", "-o", "out.pt2", status=0)
    assert (mixed["verified"], mixed["retraced"]) == (True, True)
    assert answer("run", "net.py:training", status=0)["verified"] is True
    assert answer("search", "net.py:build", "--tolerance=0.1", status=0)["verified"] is True


def test_a_verified_run_offers_a_fix_that_works_in_pytorch():
    Path("net.py").write_text(SOURCE)
    report = answer("run", "net.py:overflowing", "--set=*=fp16", status=1)
    assert (report["fix"]["verified"], report["fix"]["safe"]) == (True, True)
    assert {"match": "0", "dtype": "fp32"} in report["findings"][0]["fix"]


def test_a_source_takes_inputs_of_any_length_and_keeps_its_other_arguments():
    Path("net.py").write_text(SOURCE)
    np.savez("inputs.npz", x=np.ones((5, 4)))
    workload = load_source(Request("net.py:build", inputs=Path("inputs.npz")), train=False)
    assert [(len(x), x.dtype, gain) for x, gain in (batch.args for batch in workload.batches)] == [
        (size, torch.float32, 3) for size in (2, 2, 1)
    ]
    for arrays, cause in [
        ({"z": np.ones((2, 4))}, "no input of the model.*x, gain"),
        ({"x": np.ones((2, 4)), "gain": np.ones(3)}, "x has 2, gain has 3"),
    ]:
        np.savez("inputs.npz", **arrays)
        with pytest.raises(halfwise.HalfwiseError, match=cause):
            load_source(Request("net.py:build", inputs=Path("inputs.npz")), train=False)


@pytest.fixture
def gpt2():
    """Like GPT-2's own folder: its keys lack the base-model prefix, and it holds a mask that the model drops."""
    config = transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained("gpt2")
    state = {**model.transformer.state_dict(), "h.0.attn.bias": torch.ones(1, 1, 4, 4)}
    save_file(state, "gpt2/model.safetensors", {"format": "pt"})
    settings = json.loads(Path("gpt2/config.json").read_text())
    Path("gpt2/config.json").write_text(json.dumps({key: settings[key] for key in settings if key != "dtype"}))
    Path("gpt2/private.json").write_text("{}")
    return state


def test_a_bare_checkpoint_finds_its_config_and_a_folder_keeps_the_files_keys(gpt2):
    plan = ["--set=*=bf16", "--set=*.h.0.mlp=fp32", "--set=*.ln_*=fp32"]
    report = answer("run", "gpt2/model.safetensors", *plan, "--save-plan", "plan.json", status=0)
    assert report["loss"] == pytest.approx(report["reference_loss"], rel=0.01)
    wanted = {
        key: value.to(torch.float32 if ".mlp." in key or "ln_" in key else torch.bfloat16)
        for key, value in gpt2.items()
    }
    for source, folder in (("gpt2", "captured"), ("gpt2/model.safetensors", "bare")):
        answer("convert", source, "--plan", "plan.json", "-o", folder, status=0)
        assert_bit_equal(load_file(f"{folder}/model.safetensors"), wanted)
        assert {path.name for path in Path(folder).iterdir()} == {
            "config.json",
            "generation_config.json",
            "halfwise_plan.py",
            "model.safetensors",
        }
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        assert model.dtype == torch.float32
        with warnings.catch_warnings(record=True):
            halfwise.load(model, folder)
        assert_bit_equal(
            dict(model.transformer.state_dict()), {k: v for k, v in wanted.items() if k != "h.0.attn.bias"}
        )
        assert model.lm_head.weight is model.transformer.wte.weight

    assert "no earlier export" in complaint("convert", "gpt2/model.safetensors", "-o", "gpt2")
    answer("convert", "gpt2/model.safetensors", "--set=*=bf16", "--set=*.ln_*=fp32", "-o", "own.safetensors", status=0)
    with pytest.warns(UserWarning, match="no place for h.0.attn.bias"):
        halfwise.load(model, "own.safetensors")
    assert (model.transformer.ln_f.weight.dtype, model.transformer.h[0].ln_1.weight.dtype) == (
        torch.bfloat16,
        torch.float32,
    )
    answer("convert", "gpt2", "--set=*=fp16", "-o", "captured", status=0)
    assert transformers.AutoModelForCausalLM.from_pretrained("captured").dtype == torch.float16


def test_a_hub_model_takes_other_weights_and_never_runs_without_one(gpt2):
    torch.save({"model": {f"module.{key}": value + 1 for key, value in gpt2.items()}}, "tuned.pth")
    tuned = load_source(Request("gpt2", weights=Path("tuned.pth")), train=False)
    assert_bit_equal(tuned.subject.model.lm_head.weight.detach(), gpt2["wte.weight"] + 1)
    Path("gpt2/config.json").write_text(Path("gpt2/config.json").read_text().replace("{", '{"dtype": "bfloat16",', 1))
    unrounded = load_source(Request("gpt2"), train=False).subject.model
    assert_bit_equal(unrounded.lm_head.weight.detach(), gpt2["wte.weight"])
    save_file({key: value for key, value in gpt2.items() if key != "ln_f.bias"}, "gpt2/model.safetensors")
    assert "lack transformer.ln_f.bias" in complaint("run", "gpt2")


REMOTE_CODE = """
import pathlib, torch, transformers
pathlib.Path("ran").touch()

class Config(transformers.PretrainedConfig):
    model_type = "own"

class Net(transformers.PreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.embed = torch.nn.Embedding(config.vocab_size, 2)
        self.post_init()

    def forward(self, input_ids):
        return self.embed(input_ids)
"""


def test_a_repositorys_code_runs_only_when_it_is_trusted(monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(Path("modules").resolve()))
    Path("own").mkdir()
    Path("own/net.py").write_text(REMOTE_CODE)
    classes = {"AutoConfig": "net.Config", "AutoModel": "net.Net"}
    Path("own/config.json").write_text(json.dumps({"model_type": "own", "vocab_size": 9, "auto_map": classes}))
    save_file({"embed.weight": torch.ones(9, 2)}, "own/model.safetensors", {"format": "pt"})
    assert "--trust-remote-code" in complaint("run", "own")
    assert not Path("ran").exists()
    assert answer("run", "own", "--trust-remote-code", status=0)["modules"][1]["abs_max"] == 1


def test_a_speech_model_gets_built_in_recordings_and_a_loss():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    layers = {"conv_dim": [4], "conv_stride": [160], "conv_kernel": [160], "num_conv_pos_embedding_groups": 1}
    transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**sizes, **layers)).save_pretrained("speech")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained("speech")
    workload = load_source(Request("speech"), train=False)
    lengths = [len(sound) for batch in workload.batches for sound in batch.kwargs["input_values"]]
    assert len({*lengths}) == 3 and max(lengths) > 2 * 16000

    model, batch = workload.subject.model.eval(), workload.batches[0]
    inputs, [target] = split_target(batch.kwargs)
    model.config.ctc_loss_reduction = "mean"
    with torch.no_grad():
        output = model(**inputs, labels=target)
    assert workload.subject.loss(output, target) == pytest.approx(output.loss)
