"""`search --budget`: its plans fit, keep their pins, and are never worse than one format everywhere."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

import halfwise
from driving import answer, assert_bit_equal, complaint, convert
from low_bit_models import llama, logits_of, shown, stored

SAMPLES = ("--data=lines.txt", "--device=cpu")


def search(budget, *options, status=0):
    return answer("search", "model", f"--budget={budget}", *SAMPLES, "-o", "found.json", *options, status=status)


@pytest.mark.parametrize("dtype, rounding", [(torch.bfloat16, "gptq"), (torch.float32, "nearest")], ids=str)
def test_the_winner_has_the_size_and_the_values_of_its_export(dtype, rounding):
    llama(dtype, tie_word_embeddings=True)
    report = search("200kB", "--rounding", rounding)
    assert report["met"] and report["verified"]
    assert report["kl_divergence"] == min(
        sum(x["kl_divergence"] for x in plan["batches"]) / len(plan["batches"]) for plan in report["tried"]
    )
    assert any(plan["plain"] for plan in report["tried"])
    assert [plan["bytes"] for plan in report["frontier"]] == sorted(plan["bytes"] for plan in report["frontier"])

    convert("model", {}, "out", "--plan=found.json", "--no-verify")
    assert 190_000 < report["bytes"] == sum(x.nbytes for x in stored("out").values()) <= 200_000
    assert_bit_equal(logits_of("out"), shown({}, "--plan=found.json")[1])


def test_the_estimate_comes_near_the_run():
    llama(torch.float32)
    [single] = [plan for plan in search("220kB", "--formats=int4_g32_asym")["tried"] if plan["plain"]]
    measured = sum(x["kl_divergence"] for x in single["batches"]) / len(single["batches"])
    assert single["estimate"] == pytest.approx(measured, rel=0.5)


def test_little_memory_gives_the_same_plan(monkeypatch):
    llama()
    roomy = search("250kB", "--formats=int4_g64,int6_g64,int8")
    monkeypatch.setenv("HALFWISE_MEMORY", "100kB")
    tight = search("250kB", "--formats=int4_g64,int6_g64,int8")
    assert (tight["rules"], tight["kl_divergence"]) == (roomy["rules"], pytest.approx(roomy["kl_divergence"], rel=1e-3))


def test_pins_formats_and_a_metric():
    llama()
    options = (
        "--formats=int4_g64,int8",
        "--pin=lm_head",
        "--set=*.0.self_attn.k_proj=fp8_channel",
        "--metric=agreement",
    )
    report = search("280kB", *options)
    layers = {x["module"]: x.get("format") for x in json.loads(Path("found.json").read_text())["resolved"]["layers"]}
    assert layers.pop("lm_head") is None
    assert {layers.pop(f"model.layers.0.self_attn.{name}_proj") for name in "qkv"} == {"fp8_channel"}
    assert set(layers.values()) == {"int4_g64", "int8_channel"}
    assert report["runtimes"] == ["transformers", "vllm", "older vllm"]
    assert report["metrics"]["agreement"]["plan"] == max(
        plan["metrics"]["agreement"]["plan"] for plan in report["tried"]
    )


def test_nothing_fits():
    llama()
    report = search("10kB", status=1)
    assert not report["met"] and report["bytes"] > 100_000 and report["error"] is None
    assert not Path("found.json").exists()
    assert "cannot split" in complaint("search", "model", "--budget=1MB", "--formats=int4_g48", *SAMPLES)
    assert "--budget" in complaint("search", "model", "--tolerance=0.1", "--formats=int8")


def test_the_bits_go_to_the_layer_that_needs_them():
    class Branches(nn.Module):
        def __init__(self):
            super().__init__()
            self.loud, self.quiet = nn.Linear(64, 64, bias=False), nn.Linear(64, 64, bias=False)

        def forward(self, x):
            return self.loud(x) + self.quiet(x) / 100

    halfwise.capture(Branches().bfloat16(), torch.randn(16, 64).bfloat16(), "model.pt2", autocast=False, sizes=False)
    report = answer("search", "model.pt2", "--budget=6500", "--formats=int4_channel,int8,int6_channel", status=0)
    chosen = {rule["match"]: rule["dtype"] for rule in report["rules"]}
    assert (chosen.get("loud", chosen["*"]), chosen.get("quiet", chosen["*"])) == ("int8_channel", "int4_channel")
    assert report["estimate"] == pytest.approx(report["error"], rel=0.6)


def test_a_pinned_format_picks_the_dtype_that_it_loads_in_and_a_dtype_rule_is_refused():
    llama(torch.float16)
    assert "--target" in complaint("search", "model", "--budget=300kB", "--set=*=bf16")
    report = search("300kB", "--formats=int4_g64", "--set=*.down_proj=nvfp4")
    assert report["rules"][0] == {"match": "*", "dtype": "bf16"} and "nvfp4" in report["formats"]
