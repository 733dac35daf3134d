"""What goes wrong while every value stays finite: choices, the casts of inputs, and results that are plainly wrong."""

import copy

import pytest
import torch
from torch import nn

import halfwise
from driving import HALF, Lambda, answer, command, eager, examine, fix_of, found, modules, run, scale, under_saved_plan

BF16 = {"*": "bf16"}


def of_kind(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def distance(got, wanted):
    return ((got.double() - wanted.double()).norm() / wanted.double().norm()).item()


def outputs_of(report):
    return {output["name"]: output for output in report["outputs"]}


def classifier(offset):
    head = nn.Linear(8, 20)
    head.bias.data += offset
    code = lambda self, x: {"scores": (scores := self.head(x)), "label": self.pick(scores)}  # noqa: E731
    return Lambda(code, head=head, pick=Lambda(lambda self, x: x.argmax(-1)))


def test_a_changed_label_has_its_share_and_a_fix_that_restores_it():
    model, x = classifier(100), torch.randn(50, 8).bfloat16().float()
    report = examine(model, x, BF16, "--exact")
    changed = (eager(under_saved_plan(model), x)[1] != eager(model, x)[1]).sum().item()
    assert found(report) == [("error", "choice_changed", "pick")] and report["findings"][0]["count"] == changed > 5
    assert (
        outputs_of(report)["label"]["changed"] == changed / 50
        and f"({changed * 2}%)" in report["findings"][0]["message"]
    )
    assert torch.equal(run({**BF16, **fix_of(report["findings"][0])}, "--exact")[1][1], eager(model, x)[1])


@pytest.mark.parametrize(
    "route",
    [
        lambda scores: scores.topk(2).indices,
        lambda scores: scores.argsort(descending=True)[:, :2],
        lambda scores: scores.max(-1, keepdim=True).indices,
    ],
    ids=["topk", "argsort", "max"],
)
def test_the_router_is_blamed_and_not_the_experts(route):
    router = Lambda(lambda self, x: route(self.gate(x) + 50), gate=nn.Linear(8, 16))
    model = Lambda(
        lambda self, x: x + self.experts(self.router(x)).sum(1) / 50, router=router, experts=nn.Embedding(16, 8)
    )
    report = examine(model, torch.randn(64, 8).bfloat16().float(), BF16)
    assert found(report) == [("warning", "choice_changed", "router")] and modules(report)["experts"]["error"] > 0.3


def test_positions_are_a_choice_once_they_are_integers():
    places = Lambda(lambda self, x: (torch.arange(600) + x[0, 0] * 0).to(x.dtype).long())
    model = Lambda(lambda self, x: x + self.table(self.places(x)), places=places, table=nn.Embedding(601, 4))
    report = examine(model, torch.ones(600, 4), BF16)
    assert found(report) == [("warning", "choice_changed", "places"), ("error", "result_wrong", "")]
    assert report["findings"][0]["count"] == (torch.arange(600).bfloat16().long() != torch.arange(600)).sum()
    assert "The result is wrong: choices change in places." in command("run", "model.pt2", "--preset=bf16").stdout


def test_a_position_that_rounds_beyond_its_table_is_the_plans_fault():
    places = Lambda(lambda self, x: torch.arange(512).to(x.dtype).long())
    model = Lambda(lambda self, x: x + self.table(self.places(x)), places=places, table=nn.Embedding(512, 4))
    halfwise.capture(model, torch.ones(512, 4), "model.pt2", autocast=False, sizes=False)
    (finding,) = answer("run", "model.pt2", "--preset=bf16", status=1)["findings"]
    assert (finding["kind"], finding["module"]) == ("choice_changed", "places") and "embedding" in finding["message"]
    assert run({**BF16, **fix_of(finding)})[0]["findings"] == []


def test_pixels_that_wrap_are_an_error_and_those_that_round_are_not():
    x = torch.linspace(-1, 1, 257).bfloat16().float()
    for top, severity in [(255.9, "error"), (250, "warning")]:
        model = nn.Sequential(Lambda(lambda self, x, top=top: ((x + 1) / 2 * top).to(torch.uint8)))
        assert found(examine(model, x, BF16, "--exact")) == [(severity, "choice_changed", "0")]


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        (lambda x: (((x.abs() / 8 + 4000) - 4000) * 255).to(torch.uint8), "error"),
        (lambda x: (x.sigmoid() * 255).round().int(), "warning"),
        (lambda x: (x + 100).argmax(-1).to(torch.uint8), "error"),
        (lambda x: (x * 3).sigmoid() > 0.999, "error"),
        (lambda x: (x * 1.1 > 0.3).to(torch.uint8) * 255, "warning"),
        (lambda x: (x + 4).sigmoid().topk(64).indices, "warning"),
    ],
    ids=["black picture", "rounded pixels", "narrow labels", "lost detections", "edge of a mask", "order of a top k"],
)
def test_an_integer_output_is_judged_by_what_it_is(code, severity):
    report = examine(Lambda(lambda self, x: code(x)), torch.randn(64, 64).bfloat16().float(), BF16, "--exact")
    assert [finding["severity"] for finding in of_kind(report, "choice_changed")] == [severity]


def test_a_choice_that_is_written_through_a_view_reaches_the_output():
    def code(self, x):
        tokens = torch.zeros(len(x), 2, dtype=torch.long)
        tokens[:, 1] = self.pick(x + 100)
        return tokens

    report = examine(
        Lambda(code, pick=Lambda(lambda self, x: x.argmax(-1))), torch.rand(40, 9).bfloat16().float(), BF16
    )
    assert found(report) == [("error", "choice_changed", "pick")]


@pytest.mark.parametrize(
    "code",
    [
        lambda self, x: torch.where(x > 0, x, x / 10),
        lambda self, x: x - x.max(-1, keepdim=True).values,
        lambda self, x: x.sort().values,
    ],
    ids=["leaky relu", "unused indices of max", "unused indices of sort"],
)
def test_choices_that_do_no_harm_are_quiet(code):
    assert examine(nn.Sequential(nn.Linear(32, 64), Lambda(code)), torch.randn(256, 32), BF16)["findings"] == []


def test_a_search_changes_no_label_and_keeps_in_fp32_only_what_leads_to_it():
    model = Lambda(
        lambda self, x: (self.other(x), self.labels(x)["label"]), other=nn.Linear(8, 64), labels=classifier(100)
    )
    x = torch.randn(50, 8)
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    report = answer("search", "model.pt2", "--target=bf16", "--tolerance=0.05", "--exact", "-o", "plan.json", status=0)
    planned = under_saved_plan(model)
    assert torch.equal(eager(planned, x)[1], eager(model, x)[1]) and planned.other.weight.dtype == torch.bfloat16
    assert any("argmax" in module["reason"] for module in report["wide"])


class Timed(nn.Module):
    def __init__(self, clock):
        super().__init__()
        self.clock, self.mix = clock, nn.Linear(4, 4)

    def forward(self, sample, moment):
        return self.mix(sample + self.clock(moment).to(sample.dtype))


def siren():
    first = nn.Linear(1, 4)
    nn.init.uniform_(first.weight, 0.5, 1)
    return nn.Sequential(Lambda(lambda self, x: x[:, None]), first, Lambda(lambda self, x: x.sin()))


@pytest.mark.parametrize(
    "clock",
    [
        lambda: Lambda(lambda self, x: (x.float()[:, None] * torch.tensor([1, 0.7, 0.4, 0.2])).cos()),
        siren,
        lambda: Lambda(lambda self, x: self.table(x.long()), table=nn.Embedding(1000, 4)),
        lambda: Lambda(lambda self, x: (x - x.mean())[:, None] / 4),
    ],
    ids=["waves", "linear first", "table", "centred"],
)
def test_an_input_that_collides_is_named_and_its_fix_removes_the_error(clock):
    model, batch = Timed(clock()), {"sample": torch.randn(16, 4), "moment": torch.arange(901.0, 917)}
    report = examine(model, batch, BF16, "--exact")
    (finding,) = of_kind(report, "input_rounded")
    assert (finding["module"], finding["inputs"]) == ("", ["moment"]) and "the input moment" in finding["message"]
    assert report["findings"][0] == finding and report["error"] > 0.1 and not of_kind(report, "precision_loss")
    assert fix_of(finding)["input:moment"] == "fp32" and run({**BF16, **fix_of(finding)}, "--exact")[0]["error"] < 0.02


@pytest.mark.parametrize(("size", "kind"), [(1e6, "overflow"), (1e-9, "underflow"), (3e-7, "input_rounded")])
def test_an_input_beyond_either_end_of_the_range_is_named(size, kind):
    model = Timed(Lambda(lambda self, x: (x.float() / size)[:, None]))
    report = examine(model, {"sample": torch.randn(16, 4), "moment": size * (1 + torch.rand(16))})
    assert (report["findings"][0]["kind"], report["findings"][0]["inputs"]) == (kind, ["moment"])
    assert "input moment" in report["findings"][0]["message"] and "input:moment" in fix_of(report["findings"][0])


def test_a_chaotic_model_is_wrong_and_its_input_is_not_blamed():
    layers = [part for _ in range(30) for part in (nn.Linear(32, 32, bias=False), nn.Tanh())]
    for layer in layers[::2]:
        nn.init.normal_(layer.weight, std=0.8)
    report = examine(nn.Sequential(*layers), torch.randn(8, 32), BF16)
    assert found(report)[-1] == ("error", "result_wrong", "") and not of_kind(report, "input_rounded")


@pytest.mark.parametrize("seed", range(4))
def test_each_output_has_the_error_that_pytorch_gives_it(seed):
    torch.manual_seed(seed)
    offsets = {name: 2.0 ** torch.randint(0, 10, ()).item() for name in ("near", "gloss", "aux_loss")}
    model = Lambda(lambda self, x: {name: (x + offset) - offset for name, offset in offsets.items()})
    x = torch.randn(200)
    report = examine(model, x, BF16, "--exact")
    errors = dict(zip(offsets, map(distance, eager(under_saved_plan(model), x), eager(model, x)), strict=True))
    assert {name: output["error"] for name, output in outputs_of(report).items()} == pytest.approx(errors, rel=1e-4)
    worst = max(("near", "gloss"), key=errors.get)
    expected = ["error"] if errors[worst] > 0.5 else ["warning"] if errors[worst] > 0.1 else []
    assert [finding["severity"] for finding in of_kind(report, "result_wrong")] == expected
    assert f"The error of {worst} is" in command("run", "model.pt2", "--preset=bf16", "--exact").stdout


def test_a_loss_in_a_tuple_is_not_judged_as_a_result():
    code = lambda self, x: (nn.functional.mse_loss(y := x * 1.001, x), y)  # noqa: E731
    report = examine(Lambda(code), torch.randn(64), BF16)
    assert [(x["name"], x["is_loss"]) for x in report["outputs"]] == [("0", True), ("1", False)]
    assert report["outputs"][0]["error"] > 0.5 and not of_kind(report, "result_wrong")


@pytest.mark.parametrize("mask", [-1e4, -1e9])
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_a_finite_mask_neither_hides_an_error_nor_makes_one(dtype, mask):
    for offset, wrong in [(0, False), (8192, True)]:
        model = Lambda(lambda self, x, offset=offset: ((x + offset) - offset).masked_fill(x > 1, mask))
        assert bool(of_kind(examine(model, torch.randn(64), {"*": dtype}), "result_wrong")) == wrong


def test_a_plain_export_names_its_outputs():
    torch.export.save(torch.export.export(classifier(0), (torch.randn(2, 8),)), "model.pt2")
    assert list(outputs_of(run(HALF)[0])) == ["scores", "label"]


@pytest.mark.parametrize("rules", [{}, BF16], ids=["as stored", "bf16"])
def test_a_reference_that_is_not_finite_is_an_error_at_its_cause(rules):
    model = nn.Sequential(scale(1), scale(torch.nan), scale(1))
    report = examine(model, torch.ones(2, 1), rules)
    assert found(report) == [("error", "reference_nonfinite", "1")] and report["error"] is None
    assert "1.weight" in report["findings"][0]["message"]
    assert command("run", "model.pt2").stdout.endswith(
        "The model fails in fp32 too, first in 1. The outputs hold inf or NaN.\n"
    )
    assert answer("run", "model.pt2", "--reference=none", status=1)["findings"][0]["kind"] == "nan"

    model = nn.Sequential(Lambda(lambda self, x: x.masked_fill(x < 0, -torch.inf)), nn.Softmax(-1))
    assert found(examine(model, torch.tensor([[1.0, -1], [-1, -1]]), rules)) == [("error", "reference_nonfinite", "1")]
    assert found(examine(Lambda(lambda self, x: 1 / x), torch.arange(3.0), rules)) == [
        ("error", "reference_nonfinite", "")
    ]
    assert examine(copy.deepcopy(model[0]), torch.tensor([1.0, -1]), rules)["findings"] == []


def test_a_loss_function_that_the_plan_makes_infinite():
    loss = lambda output: (1 - output).log().mean()  # noqa: E731
    halfwise.capture(nn.Sigmoid(), torch.tensor([8.0]), "model.pt2", loss=loss, autocast=False, sizes=False)
    assert "loss function" in answer("run", "model.pt2", "--preset=bf16", status=1)["findings"][0]["message"]


def test_code_that_goes_down_to_fp32_caps_a_run_in_fp64_and_its_reference():
    model = nn.Sequential(nn.Linear(4, 4), Lambda(lambda self, x: x.softmax(-1, dtype=torch.float32).to(x.dtype)))
    assert found(examine(model, torch.randn(2, 4), {"*": "fp64"})) == [("warning", "precision_loss", "1")]
    report = run(HALF, "--reference=fp64")[0]
    assert report["findings"] == [] and "no more exact than fp32" in report["notes"][0]
    in_fp64 = Lambda(lambda self, x: x.double().cumsum(0).to(x.dtype))
    assert examine(in_fp64, torch.randn(4), {"*": "fp32"}, "--reference=fp64")["findings"] == []


def test_what_a_module_keeps_in_fp32_has_a_range_of_its_own():
    norm = Lambda(lambda self, x: (x.float() * x.float().square().mean().rsqrt()).to(x.dtype))
    report = examine(nn.Sequential(norm), torch.tensor([1000.0, 1000]), HALF, "--record=run.h5")
    assert [(x["dtype"], x["abs_max"]) for x in modules(report)["0"]["ranges"]] == [("fp16", 1), ("fp32", 1e6)]
    [row] = [line.split() for line in command("report", "run.h5").stdout.splitlines() if "Lambda" in line]
    assert row[2:4] == ["fp16", "1"]  # the peak leaves out what is kept in fp32
