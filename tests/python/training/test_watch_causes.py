"""The probe names the first cause, and is quiet about inf and NaN that do no harm."""

import random

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import halfwise
from driving import Lambda, found
from halfwise.watching.library import Probe
from watched_loops import Net, batch, cause_of, line_at, loop, spike, watched


@pytest.fixture(autouse=True, params=["at once", "as on a GPU"])
def scans(request, monkeypatch):
    monkeypatch.setattr(Probe.__init__, "__defaults__", (request.param == "as on a GPU",))


def test_an_overflow_has_its_operator_and_line():
    model = Net().half()
    report = watched(lambda: loop(model, before=spike(model, 5)))
    assert cause_of(report) == ("overflow", 5, "forward", "block")
    assert report["breakdown"]["op"] == "aten.mul.Tensor" and "the gain" in line_at(report["breakdown"]["source"])
    assert report["loss"][:5] == pytest.approx(report["result"][:5]) and report["first_nonfinite_step"] == 5


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_planted_at_random_is_found_where_it_was_planted(seed):
    chance = random.Random(seed)
    layer, when, phase = chance.randrange(5), chance.randrange(1, 6), chance.choice(["forward", "backward"])
    now = [0]

    def code(self, x):
        y = self.fc(x).tanh()
        if self is not model[layer] or now[0] != when:
            return y
        return (y - 2).log() if phase == "forward" else y + (y * 0).sqrt()

    model = nn.Sequential(*(Lambda(code, fc=nn.Linear(8, 8)) for _ in range(5)))
    report = watched(lambda: loop(model, before=lambda step, x: now.__setitem__(0, step)))
    assert cause_of(report)[1:] == (when, phase, str(layer))
    assert report["breakdown"]["op"] == ("aten.log.default" if phase == "forward" else "aten.sqrt.default")


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_a_fault_in_own_backward_code_has_both_lines(reentrant):
    class Boost(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())

        @staticmethod
        def backward(context, gradient):
            return gradient * 6e4 * 6e4  # backward

    model = Net().half()
    model.block.code = lambda y: Boost.apply(y)  # forward
    if reentrant is not None:
        model.block = Lambda(lambda self, x: checkpoint(self.inner, x, use_reentrant=reentrant), inner=model.block)
    report = watched(lambda: loop(model, 3))
    assert cause_of(report) == ("overflow", 0, "backward", "block" if reentrant is None else "block.inner")
    assert "# backward" in line_at(report["breakdown"]["source"])
    assert "# forward" in line_at(report["breakdown"]["forward_source"])


@pytest.mark.parametrize("options", [{"foreach": False}, {"foreach": True}])
def test_adam_in_fp16_is_blamed_with_its_epsilon(options):
    model = Net().half()
    optimizer = torch.optim.Adam(model.parameters(), **options)
    report = watched(lambda: loop(model, 3, lambda step, x: x[:, 0].zero_(), optimizer))
    assert cause_of(report) == ("optimizer_nonfinite", 0, "optimizer", "stem")
    assert report["snapshot"].endswith("step0.pt2") and any("as the update has left" in x for x in report["notes"])
    assert "epsilon" in report["breakdown"]["message"] and "addcdiv" in report["breakdown"]["op"]


@pytest.mark.parametrize("spoil", [lambda x: x[3].fill_(torch.nan), lambda x: x.div_(x.std() * 0), lambda x: x.log_()])
def test_a_bad_batch_is_blamed_on_the_batch(spoil):
    report = watched(lambda: loop(Net(), before=lambda step, x: step == 4 and spoil(x)))
    assert cause_of(report)[1] == 4 and report["breakdown"]["op"] == "input"


def test_a_bad_target_is_blamed_on_the_batch():
    def work():
        optimizer = torch.optim.SGD((model := Net()).parameters(), lr=1e-3)
        for step in range(4):
            target = torch.tensor([[1.0]] * 15 + [[float("nan" if step == 2 else 1)]]).to("cpu", copy=True)
            nn.functional.mse_loss(model(batch(model)), target).backward()
            optimizer.step()

    report = watched(work)
    assert cause_of(report)[1] == 2 and report["breakdown"]["op"] == "input"


def test_weights_that_were_bad_from_the_start_are_named():
    model = Net()
    model.block.proj.weight.data[0, 0] = 1e6
    assert cause_of(watched(lambda: loop(model.half(), 2))) == ("weight_overflow", 0, "forward", "block.proj")


HARMLESS = {
    "mask": lambda y: y.masked_fill(torch.arange(8) > 4, -torch.inf).softmax(-1),
    "added mask": lambda y: (y + torch.full((16, 8), -torch.inf, dtype=y.dtype).triu(1)).softmax(-1),
    "lowest": lambda y: (y - 50 + (torch.arange(8) > 4).to(y.dtype) * torch.finfo(y.dtype).min).softmax(-1),
    "saturated": lambda y: y + (y.detach() * 6e4).tanh(),
    "cleaned": lambda y: y + y.detach().log().nan_to_num(0, 0, 0),
    "unused": lambda y: (y.detach() / 0, y)[1],
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_does_no_harm_is_quiet(name):
    model = Net().half()
    model.block.code = HARMLESS[name]
    report = watched(lambda: loop(model))
    assert not [x for x in found(report) if x[1] not in ("update_lost", "gradient_underflow")]
    assert report["snapshot"] is None


def test_an_overflow_that_is_clamped_to_the_limit_is_a_warning():
    model = Net().half().requires_grad_(False)
    model.block.code = lambda y: (y * 6e4).clamp(-6.5e4, 6.5e4) / 1e4
    report = watched(lambda: [model(batch(model)) for _ in range(3)])
    assert found(report) == [("warning", "overflow", "block")] and report["snapshot"] is None


def test_a_row_that_is_masked_whole_is_named_at_the_softmax():
    model = Net()
    model.block.code = lambda y: y.masked_fill(torch.arange(16)[:, None] == 3, -torch.inf).softmax(-1)
    report = watched(lambda: loop(model, 2))
    assert cause_of(report) == ("nan", 0, "forward", "block") and "softmax" in report["breakdown"]["op"]


def scaled_loop(model, steps, fused=False):
    optimizer, scaler, scales = torch.optim.AdamW(model.parameters(), fused=fused), torch.amp.GradScaler("cpu"), []
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(batch(model)).float().square().mean()
        scales.append((scaler.get_scale(), loss.item()))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return scales


@pytest.mark.parametrize("fused", [False, True])
def test_a_scaler_that_finds_its_scale_is_quiet(fused):
    report = watched(lambda: scaled_loop(Net(), 20, fused))
    scales, losses = zip(*report["result"], strict=True)
    assert report["scale"] == [*scales] and report["loss"] == pytest.approx(losses)
    assert report["skipped_steps"] and report["skipped_steps"] == [x for x in range(19) if scales[x + 1] < scales[x]]
    assert not found(report) and report["snapshot"] is None


def test_a_scaler_that_never_recovers_is_an_error():
    model = Net()
    model.block.code = lambda y: y + (y * 0).sqrt()
    report = watched(lambda: scaled_loop(model, 20))
    assert cause_of(report)[1:] == (0, "backward", "block") and report["snapshot"]


def test_inference_has_a_step_for_each_call():
    model = Net().half().eval()

    def work():
        with torch.inference_mode():
            for step in range(6):
                spike(model, 4)(step, None)
                model(batch(model))

    report = watched(work)
    assert cause_of(report) == ("overflow", 4, "forward", "block") and report["loss"] == [None] * 6


def test_every_tenth_step_still_catches_the_fault_and_its_snapshot_names_the_operator():
    model = Net().half()
    report = watched(lambda: loop(model, 15, spike(model, 13)), every=10)
    assert cause_of(report) == ("overflow", 13, "forward", "block") and len(report["loss"]) == 15


@pytest.mark.parametrize("every", [1, 10])
def test_gradients_that_the_program_replaces_are_no_error(every):
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    optimizer.step = (lambda step: lambda: [x.grad.nan_to_num_(0, 0, 0) for x in model.parameters()] and step())(
        optimizer.step
    )

    def before(step, x):
        model.block.code = lambda y: y + (y * 0).sqrt() if step == 3 else y

    report = watched(lambda: loop(model, 5, before, optimizer), every=every)
    assert [severity for severity, _, _ in found(report)] == ["warning"] and report["snapshot"] is None


@pytest.mark.parametrize("number", [torch.inf, torch.nan])
def test_a_python_number_that_is_not_finite_is_no_mask(number):
    model = Net()
    model.block.code = lambda y: y * number
    report = watched(lambda: loop(model, 1))
    assert cause_of(report)[3] == "block" and report["breakdown"]["message"].startswith("aten.mul.Tensor makes")


def test_a_fault_in_a_long_validation_has_its_snapshot():
    model = Net().half()

    def work():
        loop(model, 1)
        with torch.no_grad():
            for call in range(30):
                spike(model, 1)(call, None)
                model(batch(model))

    report = watched(work)
    assert cause_of(report) == ("overflow", 1, "forward", "block") and report["snapshot"]


@pytest.mark.parametrize("clips", [False, True])
def test_the_handling_of_gradients_belongs_to_the_update(clips):
    model = nn.Linear(64, 64).half()

    def work():
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        (model(torch.ones(1, 64).half()).float().sum() * 3000 * clips).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1) if clips else model.bias.grad.div_(model.bias.grad.norm())
        optimizer.step()

    cause = next(x for x in watched(work)["findings"] if x["severity"] == "error")
    assert cause["phase"] == "optimizer" and ("norm" if clips else "div_") in cause["op"]


def test_a_penalty_on_scaled_gradients_is_quiet_while_the_scale_settles():
    model = nn.Linear(8, 1)

    def work():
        optimizer, scaler = torch.optim.Adam(model.parameters()), torch.amp.GradScaler("cpu")
        for _ in range(20):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                loss = model(batch(model)).float().square().mean()
            [gradient] = torch.autograd.grad(scaler.scale(loss), model.weight, create_graph=True)
            for scaled in scaler.scale([loss, (gradient / scaler.get_scale()).norm()]):
                scaled.backward(retain_graph=True)
            scaler.step(optimizer)
            scaler.update()

    report = watched(work)
    assert report["skipped_steps"] and not found(report) and report["loss"][-1] < 100


def test_large_negative_values_are_no_mask():
    model = Net()
    model.block.code = lambda y: (-y.abs() * 1e30).square()
    assert watched(lambda: loop(model, 1))["breakdown"]["message"].startswith("aten.square.default makes infinity")


@pytest.mark.parametrize("every", [1, 10])
def test_a_loss_that_the_program_passes_over_is_found(every):
    model = Net().half()

    def work():
        optimizer, model.block.gain = torch.optim.SGD(model.parameters(), 0), 30
        for step in range(5):
            x = batch(model) * (2e3 if step == 3 else 1)
            (x * 6e4).tanh()
            if (loss := model(x).float().square().mean()).isfinite():
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()

    assert cause_of(watched(work, every=every)) == ("overflow", 3, "forward", "block")


def test_an_update_between_the_watched_steps_is_blamed():
    optimizer = torch.optim.SGD((model := Net()).parameters(), 1e-3)

    def before(step, x):
        optimizer.param_groups[0]["lr"] = torch.nan if step == 3 else 1e-3

    report = watched(lambda: loop(model, 4, before, optimizer), every=10)
    assert cause_of(report)[:3] == ("optimizer_nonfinite", 3, "optimizer")


def test_gradients_that_end_the_program_are_explained():
    model = Net()
    model.block.code = lambda y: y + (y * 0).sqrt()
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    with pytest.raises(RuntimeError), halfwise.watch() as watch:
        model(batch(model)).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True)
        optimizer.step()
    assert cause_of(watch.report) == ("overflow", 0, "backward", "block") and watch.report["snapshot"]


def test_a_value_that_is_written_into_a_weight_is_no_fault_of_the_batch():
    model = Net()
    report = watched(
        lambda: loop(model, 4, lambda step, x: step == 2 and model.stem.weight.data.__setitem__((0, 0), torch.nan))
    )
    assert cause_of(report)[1:] == (2, "forward", "stem") and report["breakdown"]["op"] == "weight"


def test_the_cast_of_autocast_is_an_overflow():
    model = Net().requires_grad_(False)
    report = watched(lambda: torch.autocast("cpu", torch.float16)(model)(batch(model) * 1e5))
    assert cause_of(report) == ("overflow", 0, "forward", "stem")


def test_a_growing_peak_is_foreseen():
    model = Net().half()
    x = batch(model)

    def work():
        with torch.no_grad():
            for step in range(60):
                model.block.gain = 1.15**step
                model(x)

    [finding] = watched(work)["findings"]
    peak = model.block.proj(model.stem(x)).abs().max().item()
    expected = next(step for step in range(200) if peak * 1.15**step > 65504)
    assert finding["kind"] == "overflow_ahead" and finding["limit_step"] == pytest.approx(expected, abs=1)


def test_lost_updates_and_flushed_gradients_are_found():
    model = Net().bfloat16()
    lost = watched(lambda: loop(model, optimizer=torch.optim.AdamW(model.parameters(), 1e-6)))
    assert {kind for _, kind, _ in found(lost)} == {"update_lost"}
    model = Net().half()
    model.head.weight.data *= 1e-4
    model.head.bias.data *= 1e-3
    assert "gradient_underflow" in {kind for _, kind, _ in found(watched(lambda: loop(model, 2)))}


@pytest.mark.parametrize("in_loss", [False, True])
def test_a_dtype_error_is_explained(in_loss):
    model = Net().half()
    weight = torch.ones(8, 8)
    model.block.code = (lambda y: y) if in_loss else (lambda y: y @ weight)
    with pytest.raises(RuntimeError) as raised, halfwise.watch() as watch:
        model(batch(model)).expand(16, 8) @ weight
    assert found(watch.report) == [("error", "dtype_mismatch", "" if in_loss else "block")]
    assert "@ weight" in watch.report["breakdown"]["code"]
    assert not any(entry.path.parent.name == "halfwise" for entry in raised.traceback)


def test_an_error_that_the_program_handles_is_quiet():
    model = Net().half()

    def work():
        with pytest.raises(RuntimeError):
            model(torch.ones(1, 8))
        loop(model, 2)

    report = watched(work)
    assert report["breakdown"] is None and report["snapshot"] is None and len(report["loss"]) == 2
