"""Trial steps are those of a training loop in eager PyTorch."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import halfwise
from driving import Lambda, answer, complaint, rule_options, train

OPTIMIZERS = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}


def squared(output, target):
    return (output - target).square().mean()


def captured(model, shape=(6, 4), autocast=False, inputs=None):
    """Three batches, with targets of the output's shape."""
    batches = inputs or [torch.randn(shape) for _ in range(3)]
    with torch.no_grad():
        targets = [torch.randn_like(copy.deepcopy(model)(x.clone())) for x in batches]
    halfwise.capture(model, batches, "model.pt2", squared, targets, train=True, autocast=autocast)
    return list(zip(batches, targets, strict=True))


def under(model, rules):
    plan = {"halfwise_plan": 1, "rules": [{"match": match, "dtype": dtype} for match, dtype in rules.items()]}
    Path("plan.json").write_text(json.dumps(plan))
    return halfwise.apply(copy.deepcopy(model), "plan.json").train()


def eager_steps(model, rules, data, steps, optimizer, rate, master=False, scale=1):
    """Trains in eager PyTorch, and returns the losses and gradient norms. Master copies start from stored values."""
    planned = under(model, rules)
    pairs = [
        (own, stored.detach().clone().requires_grad_() if master and own.element_size() == 2 else own)
        for own, stored in zip(planned.parameters(), model.parameters(), strict=True)
    ]
    stepper, losses, norms = OPTIMIZERS[optimizer]([kept for _, kept in pairs], lr=rate), [], []
    for step in range(steps):
        x, target = data[step % len(data)]
        loss = squared(planned(x.clone()).float(), target)
        planned.zero_grad()
        (loss * scale).backward()
        for own, kept in pairs:
            kept.grad = None if own.grad is None else own.grad.to_dense().to(kept.dtype) / scale
        norms.append(sum(kept.grad.abs().double().square().sum() for _, kept in pairs if kept.grad is not None) ** 0.5)
        stepper.step()
        with torch.no_grad():
            for own, kept in pairs:
                own.copy_(kept)
        losses.append(loss.item())
    return losses, [float(norm) for norm in norms]


def block():
    return nn.Sequential(nn.Linear(4, 40), nn.BatchNorm1d(40), nn.GELU(), nn.Linear(40, 900), nn.Linear(900, 3))


@pytest.mark.parametrize("seed", range(3))
def test_random_plans_and_recipes_give_pytorchs_curves_bit_for_bit(seed):
    torch.manual_seed(seed)
    chance, model = random.Random(seed), block()
    data = captured(model)
    for optimizer, rate in (("sgd", 2**-7), ("adamw", 1e-3)):
        for master in (False, True):
            dtypes = ["bf16", "fp32", "fp64"] + ["fp16"] * (master or optimizer == "sgd")
            rules = {
                "*": chance.choice(dtypes[::3]),
                **{name: chance.choice(dtypes) for name in chance.sample("0134", 2)},
            }
            scale = 64 if master else 1
            options = ["--master-weights", "--loss-scale=64"] * master
            report = train(rules, 6, optimizer, rate, "--exact", *options)
            losses, norms = eager_steps(model, rules, data, 6, optimizer, rate, master, scale)
            assert report["loss"] == losses, (rules, optimizer, master)
            assert report["gradient_norm"] == pytest.approx(norms, rel=1e-5)
            assert report["reference_loss"] == eager_steps(model, {}, data, 6, optimizer, rate)[0]


def test_autocast_with_a_dynamic_scale_is_what_gradscaler_does():
    torch.manual_seed(0)
    model = block()
    data = captured(model, autocast=True, inputs=[torch.randn(2, 4) * 30 for _ in range(3)])
    report = train({}, 10, "adamw", 0.01, "--exact", "--autocast=fp16", "--loss-scale=dynamic")

    stepper, scaler, losses, scales = (
        torch.optim.AdamW(model.parameters(), lr=0.01),
        torch.amp.GradScaler("cpu"),
        [],
        [],
    )
    for step in range(10):
        x, target = data[step % 3]
        with torch.autocast("cpu", torch.float16):
            output = model(x)
        losses.append((loss := squared(output.float(), target)).item())
        scales.append(scaler.get_scale())
        stepper.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(stepper)
        scaler.update()
    assert (report["loss"], report["scale"]) == (losses, scales)
    scales.append(scaler.get_scale())
    assert report["skipped_steps"] == [step for step in range(10) if scales[step + 1] < scales[step]]
    assert report["skipped_steps"]


@pytest.mark.parametrize("exact", [[], ["--exact"]])
def test_autocast_sums_the_gradients_of_a_weights_uses_in_half(exact):
    model = Lambda(lambda self, x: self.a(x).float() + self.a(x).float(), a=nn.Linear(1, 1, bias=False))
    halfwise.capture(model, torch.full((1, 1), 40000.0), "model.pt2", torch.sum, train=True)
    with torch.autocast("cpu", torch.float16):
        model(torch.full((1, 1), 40000.0)).sum().backward()
    assert model.a.weight.grad.isinf()
    assert train({}, 1, "sgd", 0, "--autocast=fp16", *exact)["gradient_norm"] == ["inf"]


def teacher(self, x):
    with torch.no_grad():
        fixed = self.a(x)
        with torch.enable_grad():
            free = self.b(x)
    return self.a(x).tanh() * fixed + free


def averaging(self, x):
    with torch.no_grad():
        self.mean.mul_(0.5).add_(x.mean(0))
    return self.a(x - self.mean)


def reassigning(self, x):
    self.mean = self.mean * 0.5 + x.mean(0)
    return self.a(x - self.mean)


def clipping(self, x):
    with torch.no_grad():
        self.a.weight.clamp_(-0.2, 0.2)
    return self.a(x)


def in_place(self, x):
    y = self.a(x)
    y[:, 1:3] *= 2
    y += self.b(x)
    return y.relu_()


def switched(self, x):
    torch.set_grad_enabled(False)
    fixed = self.a(x)
    torch.set_grad_enabled(True)
    with torch.set_grad_enabled(torch.is_grad_enabled() and self.training):
        return self.b(x) * fixed


def assigning(self, x):
    self.a.weight.data = self.a.weight.data.clamp(-0.2, 0.2)
    return self.a(x)


def checkpointed(reentrant):
    return pair(lambda self, x: torch.utils.checkpoint.checkpoint(self.a, self.b(x), use_reentrant=reentrant))


def with_mean(code):
    model = Lambda(code, a=nn.Linear(4, 4))
    model.register_buffer("mean", torch.ones(4))
    return model


def pair(code):
    return Lambda(code, a=nn.Linear(4, 4), b=nn.Linear(4, 4))


def tied():
    model = pair(lambda self, x: self.b(self.a(x).tanh()))
    model.b.weight = model.a.weight
    return model


def frozen():
    model = pair(lambda self, x: self.b(self.a(x)))
    model.a.requires_grad_(False)
    return model


HABITS = {
    "no_grad": lambda: pair(teacher),
    "decorated": lambda: pair(lambda self, x: self.a(x) * torch.no_grad()(self.a)(x)),
    "detach": lambda: pair(lambda self, x: self.a(x) * self.a(x).detach() + self.b(x)),
    "data": lambda: pair(lambda self, x: self.a(x) * self.a(x).data),
    "data written": lambda: pair(
        lambda self, x: nn.functional.linear(x, self.a.weight, self.b.bias.data.mul_(0.5) * 1)
    ),
    "buffer written": lambda: with_mean(averaging),
    "buffer assigned": lambda: with_mean(reassigning),
    "weight written": lambda: pair(clipping),
    "in place": lambda: pair(in_place),
    "tied": tied,
    "frozen": frozen,
    "checkpointed": lambda: checkpointed(False),
    "checkpointed, reentrant": lambda: checkpointed(True),
    "switched": lambda: pair(switched),
    "data assigned": lambda: pair(assigning),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)),
    "recurrent": lambda: Lambda(lambda self, x: self.lstm(x[None])[0], lstm=nn.LSTM(4, 5)),
    "complex": lambda: Lambda(
        lambda self, x: torch.fft.irfft(torch.fft.rfft(x) * self.w), w=nn.Parameter(torch.randn(3, dtype=torch.cfloat))
    ),
    "sparse": lambda: Lambda(lambda self, x: self.table((x > 0).long()), table=nn.Embedding(3, 2, sparse=True)),
    "channels last": lambda: Lambda(
        lambda self, x: self.conv(x.view(1, 2, 3, 4)), conv=nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
    ),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_models_habits_train_as_in_pytorch(habit):
    torch.manual_seed(0)
    model = HABITS[habit]()
    data = captured(model)
    report = train({}, 6, "adamw", 0.05, "--exact")
    losses, norms = eager_steps(model, {}, data, 6, "adamw", 0.05)
    assert report["loss"] == pytest.approx(losses, rel=1e-5)
    assert report["gradient_norm"] == pytest.approx(norms, rel=1e-5)
    assert (report["findings"], report["notes"]) == ([], [])


def test_the_stand_in_rounds_where_a_gpu_does():
    torch.manual_seed(0)
    model = block()
    data = captured(model)
    for dtype, within in (("fp16", 2e-3), ("bf16", 2e-2)):
        losses = train({"*": dtype}, 8, "sgd", 0.01)["loss"]
        assert losses == pytest.approx(eager_steps(model, {"*": dtype}, data, 8, "sgd", 0.01)[0], rel=within)
        assert losses != eager_steps(model, {}, data, 8, "sgd", 0.01)[0]


@pytest.mark.parametrize(
    "noise", [nn.Dropout(0.5), Lambda(lambda self, x: x + torch.randn_like(x) * torch.rand_like(x))]
)
def test_each_step_draws_anew_and_the_reference_draws_the_same(noise):
    torch.manual_seed(0)
    captured(nn.Sequential(nn.Linear(4, 4), noise), inputs=[torch.randn(3, 4)])
    for dtype in ("bf16", "fp64"):
        report = train({"*": dtype}, 5, "sgd", 0)
        assert np.std(report["reference_loss"]) > 0.05
        assert report["loss"] == pytest.approx(report["reference_loss"], rel=0.015)


def test_what_a_graph_cannot_repeat_is_said():
    def code(self, x):
        for layer in (self.a, self.b):
            x = x if torch.rand([]) < self.layerdrop else layer(x)
        return x + torch.tensor(np.random.rand(4), dtype=x.dtype)

    model = pair(code)
    model.layerdrop = 0.99
    captured(model)
    report = train({"*": "fp64"}, 4, "sgd", 0.01)
    assert [module["gradient_dtype"] for module in report["modules"][1:]] == ["fp64", "fp64"]
    assert report["loss"] == pytest.approx(report["reference_loss"], rel=1e-5)
    assert (report["findings"], model.layerdrop) == ([], 0.99)
    for words in ("Layer drop", "NumPy"):
        assert sum(words in note for note in report["notes"]) == 1


def test_a_source_is_captured_for_training_and_a_capture_in_eval_mode_says_so():
    Path("source.py").write_text(
        "import torch\n"
        "def build():\n"
        "    model = torch.nn.Sequential(torch.nn.Linear(4, 9), torch.nn.Dropout()).eval()\n"
        "    return dict(model=model, inputs=torch.ones(2, 4), loss=lambda y: y.square().mean())\n"
    )
    live = answer("train", "source.py:build", "--steps=3", "--lr=0")
    assert (len(set(live["loss"])), live["notes"]) == (3, [])
    answer("capture", "source.py:build", "-o", "model.pt2")
    still = train({}, 3, "sgd", 0)
    assert len(set(still["loss"])) == 1
    assert "eval mode" in still["notes"][0]


def test_training_changes_neither_the_model_nor_its_export():
    captured(block())
    before = Path("model.pt2").read_bytes()
    answer("convert", "model.pt2", "--set=0=bf16", "-o", "before.safetensors")
    report = train({"0": "bf16"}, 9, "adamw", 1e-3)
    assert report["loss"][6] < report["loss"][0]
    answer("convert", "model.pt2", "--set=0=bf16", "-o", "after.safetensors")
    assert Path("model.pt2").read_bytes() == before
    assert Path("after.safetensors").read_bytes() == Path("before.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--steps=0", "no number of steps"),
        ("--steps=2.5", "no number of steps"),
        ("--lr=-1", "no learning rate"),
        ("--lr=nan", "no learning rate"),
        ("--optimizer=adam", "sgd or adamw"),
        ("--loss-scale=0", "no loss scale"),
        ("--loss-scale=auto", "none, dynamic"),
        ("--record=no/where.h5", "folder does not exist"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(option, words):
    assert words in complaint("train", "timm:resnet18", option)


def test_a_model_that_cannot_train_is_refused_with_the_cause():
    x = torch.ones(1, 4)
    for model, loss, words in [
        (nn.Linear(4, 4), None, "needs a loss"),
        (nn.Linear(4, 4).requires_grad_(False), torch.sum, "nothing to train"),
        (nn.Linear(4, 4), lambda y: y.detach().sum(), "detach"),
        (Lambda(lambda self, x: self.a(x).exp().add_(1), a=nn.Linear(4, 4)), torch.sum, "inplace operation"),
    ]:
        halfwise.capture(model, x, "model.pt2", loss, train=True, autocast=False, sizes=False)
        assert words in complaint("train", "model.pt2", *rule_options({"*": "bf16"}), "--record=never.h5")
        assert not Path("never.h5").exists()
