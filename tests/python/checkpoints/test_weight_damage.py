"""Casts that ruin a tensor with no infinity, and the optimiser's state, which a plan for the model leaves alone."""

import json
import shlex
from pathlib import Path

import h5py
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import Lambda, answer, assert_bit_equal, command, complaint, convert, listed


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(len(shape) + sum(shape)))


def with_share(tensor, share, value):
    tensor[: round(share * len(tensor))] = value
    return tensor


def sinusoids(length, width):
    angles = torch.arange(length)[:, None] * 1e-4 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


SCHEDULE = (1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0)
RUINED = {
    "fp16": {
        "q.lora_B.default.weight": noise(64, 8) * 1e-7,
        "k.lora_up.weight": with_share(noise(64, 8), 0.7, 1e-9),
        "large.weight": noise(700, 1600) * 1e-8,
        "lone.bias": noise(16) * 1e-9,
        "bn.running_var": with_share(torch.ones(32), 0.75, 1e-9),
        "observations.std": with_share(torch.ones(32), 0.04, 1e-8),
        "loss.eps": torch.tensor(1e-8),
        "sampler.alphas_cumprod": SCHEDULE,
        "embed.position_ids": torch.arange(4096.0)[None],
    },
    "bf16": {
        "moe.router.bias": 8 + 0.02 * noise(32),
        "block.expert_bias": -3 + 0.01 * noise(16),
        "sigmas": (1 - SCHEDULE).sqrt(),
        "timesteps": torch.tensor([500.0, 999, 3, 998]),
        "head.grid": torch.cartesian_prod(torch.arange(600) / 600, torch.ones(1)).view(1, 600, 2),
        "pos.freqs": torch.linspace(100, 101, 64),
        "nameless.ab": SCHEDULE,
        "noise_scales": SCHEDULE,
        "schedule.weights": SCHEDULE,
        "diffusion.alpha": 1 - torch.linspace(1e-4, 0.02, 1000),
        "gate.wg.bias": with_share(12 + 0.1 * noise(128), 0.01, 0),
    },
}
HEALTHY = {
    "norm.weight": 1 + 1e-3 * noise(256),
    "sorted_norm.weight": torch.linspace(0.99, 1.01, 256),
    "layer_scale.gamma": torch.full((64,), 1e-6),
    "pruned.weight": with_share(noise(100, 16), 0.8, 1e-20),
    "k_proj.weight": noise(16, 16),
    "k_proj.bias": noise(16) * 1e-9,
    "dead.running_var": with_share(1 + noise(64).abs(), 0.3, 1e-30),
    "v.lora_B.weight": torch.zeros(64, 8),
    "router.bias": 0.01 * noise(256),
    "idle.e_score_correction_bias": torch.full((64,), 7.0),
    "attention.mask": torch.full((32, 32), -torch.inf).triu(1),
    "pos_embed": noise(1, 197, 64),
    "positions.pe": sinusoids(2000, 64),
    "fixed.pos_table": sinusoids(2000, 64),
    "rotary.inv_freq": 5e5 ** -(torch.arange(0, 128, 2) / 128),
    "few.timesteps": torch.arange(0.0, 256),
    "noisy.sigma": 0.017 + 1e-4 * noise(128),
}


@pytest.mark.parametrize("dtype", RUINED)
def test_ruined_tensors_are_told_from_healthy_ones_and_the_printed_rules_keep_them(dtype):
    state = {name: value.clone() for name, value in (HEALTHY | RUINED[dtype]).items()}
    save_file(state, "in.safetensors")
    words = ["convert", "in.safetensors", f"--set=*={dtype}", "-o", "out.safetensors"]
    findings = answer(*words, status=1)["findings"]
    assert {(x["kind"], x["severity"]) for x in findings} == {("weight_destroyed", "error")}
    assert {x["fix"][0]["match"] for x in findings} == RUINED[dtype].keys()
    assert not Path("out.safetensors").exists()

    fix = command(*words).stderr.partition("fix: ")[2].splitlines()[0]
    assert not answer(*words, *shlex.split(fix), status=0)["findings"]
    assert {name for name, x in listed("out.safetensors").items() if x["dtype"] == "fp32"} == RUINED[dtype].keys()


def test_underflow_is_judged_as_the_whole_cast_would_be():
    """Only the start of a tensor is read where that settles it."""
    generator = torch.Generator().manual_seed(3)
    state = {}
    for index in range(60):
        first, rest = 10 ** (-8 + 3 * torch.rand(2, generator=generator))
        state[f"{index}.weight"] = torch.randn(50_000, generator=generator) * with_share(
            rest.repeat(50_000), 0.4, first
        )
    save_file(state, "in.safetensors")
    found = {
        x["module"] for x in answer("convert", "in.safetensors", "--set=*=fp16", "-o", "out", status=1)["findings"]
    }
    errors = {name.split(".")[0]: (x.half().double() - x).norm() / x.double().norm() for name, x in state.items()}
    assert found == {name for name, error in errors.items() if error > 0.05} and 5 < len(found) < 55


@pytest.mark.parametrize("name", ["out.pt", "out.h5", "out", "out.py", "out.pt2"])
def test_every_kind_of_export_asks_first(name):
    model = Lambda(lambda self, x: self.fc(x) * self.alphas_cumprod[:2], fc=nn.Linear(2, 2))
    model.register_buffer("alphas_cumprod", SCHEDULE, persistent=False)
    halfwise.capture(model, torch.ones(1, 2), "model.pt2", autocast=False, sizes=False)
    words = ["convert", "model.pt2", "--set=*=bf16", "-o", name]
    assert answer(*words, "--allow-overflow", status=1)["output"] is None and not Path(name).exists()
    assert answer(*words, "--allow-damage", status=0)["findings"] and Path(name).exists()


def test_an_overflow_and_damage_are_allowed_apart():
    save_file({"a.var": torch.tensor([1e6, 1e-9]), "b.weight": torch.full((2,), 1e-9)}, "in.safetensors")
    words = ["convert", "in.safetensors", "--set=*=fp16", "-o", "out.safetensors"]
    assert "--allow-overflow and --allow-damage" in command(*words).stderr
    assert answer(*words, "--allow-damage", status=1)["overflows"]
    answer(*words, "--allow-overflow", "--set=b=fp32", status=0)


def adam_entry(prefix):
    return {
        f"{prefix}step": torch.tensor(301.0),
        **{f"{prefix}exp_avg{x}": torch.full((2,), 1e-10) for x in ("", "_sq")},
    }


LAYOUTS = {
    "lightning": ("state_dict.fc.", adam_entry("optimizer_states.0.state.0.")),
    "tutorial": ("model_state_dict.fc.", adam_entry("optimizer_state_dict.state.0.")),
    "by name": ("model.fc.", adam_entry("optimizer.state.fc.weight.")),
    "nested": ("state.model.fc.", adam_entry("state.optimizers.AdamW.state.0.")),
    "any key": ("fc.", adam_entry("trainer.state.0.")),
    "adagrad": ("G.fc.", {"solver.state.0.sum": torch.full((2,), 1e-10), "solver.state.0.step": torch.tensor(1.0)}),
    "slots first": ("fc.", {"exp_avg_sq.fc.weight": torch.full((2,), 1e-10)}),
    "beside the weight": ("fc.", {"fc.weight_exp_avg_sq": torch.full((2,), 1e-10)}),
    "the model OPT": ("opt.decoder.optimized_fc.", adam_entry("opt_state.0.")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("match", ["*", "*.*", "*weight*"])
def test_a_broad_rule_means_the_model(layout, match):
    prefix, optimizer = LAYOUTS[layout]
    save_file({f"{prefix}weight": torch.ones(2, 2), **optimizer}, "in.safetensors")
    report = convert("in.safetensors", {match: "fp16"}, "in.safetensors")
    assert not report["mixed"] and any("stays as stored" in note for note in report["notes"])
    assert_bit_equal(load_file("in.safetensors"), {f"{prefix}weight": torch.ones(2, 2).half(), **optimizer})


def test_an_optimiser_by_itself_moves_only_by_name():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.RMSprop(model.parameters(), momentum=0.9, centered=True)
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    torch.save(optimizer.state_dict(), "in.pt")
    assert convert("in.pt", {"*": "bf16"}, "out.pt")["converted"] == 0
    assert "only an optimiser's state" in complaint("convert", "in.pt", "--set=*.0.*=bf16", "-o", "out.pt")
    for match, count in {"state": 8, "state.0.*": 4, "*.square_avg": 2}.items():
        assert convert("in.pt", {match: "bf16"}, "out.pt")["converted"] == count


def test_keras_keeps_its_optimiser():
    with h5py.File("in.weights.h5", "w") as file:
        for name in ("layers/dense/vars/0", "optimizer/vars/0"):
            file[name] = torch.ones(2).numpy()
    convert("in.weights.h5", {}, "out.h5", "--preset=fp16")
    assert [x["dtype"] for x in listed("out.h5").values()] == ["fp16", "fp32"]


def test_dtypes_that_a_plan_saved_for_an_optimiser_do_not_reach_it():
    state = {"fc.weight": torch.ones(2), **adam_entry("optimizer.state.0.")}
    save_file(state, "in.safetensors")
    rules = [{"match": "type:Linear", "dtype": "bf16"}]
    saved = {"rules": rules, "tensors": dict.fromkeys(state, "bf16")}
    Path("plan.json").write_text(json.dumps({"halfwise_plan": 1, "rules": rules, "resolved": saved}))
    assert convert("in.safetensors", {}, "out.safetensors", "--plan=plan.json")["converted"] == 1
