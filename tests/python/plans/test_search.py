"""The plans that a search finds, checked in eager PyTorch, and each module's own error."""

import itertools
import json
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import halfwise
from driving import HALF, PROGRAMS, Lambda, answer, command, complaint, eager, examine, modules, run, under_saved_plan


def capture(model, inputs, **more):
    halfwise.capture(model.eval(), inputs, "model.pt2", autocast=False, sizes=False, **more)


def search(*options, status=0, model="model.pt2"):
    """With PyTorch's own kernels, so that eager PyTorch gives the very same error."""
    report = answer("search", model, "--device=cpu", "--exact", "-o", "plan.json", *options, status=status)
    assert report["passes"] <= 30
    return report


def error_of(planned, model, x):
    pairs = zip(eager(planned, x), eager(model, x), strict=True)
    return max(((got.double() - want).norm() / want.norm()).item() for got, want in pairs)


def reasons(report):
    return {module["path"]: module["reason"] for module in report["wide"]}


def block(gain=1.0):
    """With a gain, its middle values are large and its result is not."""
    return Lambda(
        lambda self, x: x + self.down(self.up(x) * gain) / gain / 4,
        up=nn.Linear(16, 16, bias=False),
        down=nn.Linear(16, 16, bias=False),
    )


def branches(weights):
    """A sum in which each branch counts, and so errs, by its weight."""
    parts = nn.ModuleList(nn.Linear(32, 32, bias=False) for _ in weights)
    return Lambda(lambda self, x: sum(w * part(x) for w, part in zip(weights, self.parts, strict=True)), parts=parts)


@pytest.mark.parametrize("depth", [3, 40])
def test_the_path_of_a_large_value_is_wide_and_the_leaf_beside_it_is_not(depth):
    model, x = nn.Sequential(*(block(1e6 if i == 1 else 1) for i in range(depth))), torch.randn(4, 16)
    capture(model, x)
    report = search("--tolerance=2%")
    assert reasons(report).keys() == {"1", "1.down"}
    assert reasons(report)["1"].startswith("reaches 1.") and reasons(report)["1"].endswith("fp16 ends at 65504")
    assert [rule["match"] for rule in report["rules"]] == ["*", "1.down", "own:1"]
    planned = under_saved_plan(model)
    assert report["error"] == pytest.approx(error_of(planned, model, x), rel=1e-4)
    assert report["bytes"] == sum(parameter.nbytes for parameter in planned.parameters())
    assert {tried["plain"]: tried["error"] for tried in report["tried"]}["fp16"] == "inf"


def test_headroom_keeps_values_away_from_the_limit():
    capture(nn.Sequential(Lambda(lambda self, x: (x * 4e4) / 4e4), nn.Linear(2, 2)), torch.ones(1, 2))
    wary = search("--tolerance=0.01")
    assert "ends at 65504, under 2 times that" in reasons(wary)["0"]
    assert any(note.startswith("Plain fp16 passes on these batches, but 0 reaches 40000") for note in wary["notes"])
    assert search("--tolerance=0.01", "--headroom=1.5")["rules"] == [{"match": "*", "dtype": "fp16"}]


def test_no_plan_with_fewer_bytes_passes():
    model, x = branches([1, 0.02, 1, 0.02, 0.02]), torch.randn(16, 32)
    capture(model, x)
    report = search("--target=bf16", "--tolerance=5e-4")
    assert reasons(report).keys() == {"", "parts.0", "parts.2"}
    assert reasons(report)["parts.0"].startswith("bf16 would add an error of about 0.")
    for root, wide in itertools.product(["bf16", "fp32"], range(5)):
        assert run({"*": "bf16", "own:": root, f"parts.{wide}": "fp32"}, "--no-fixes")[0]["error"] > 5e-4


def test_a_size_buys_the_least_error():
    capture(branches([0.02, 1, 0.02, 0.02]), torch.randn(16, 32))
    least = 4 * 32 * 32 * 2
    report = search(f"--max-bytes={least + 3000}")
    assert (report["bytes"], reasons(report).keys()) == (least + 2048, {"", "parts.1"})
    assert search("--max-bytes=1MB")["error"] == 0
    assert not search(f"--max-bytes={least}", "--tolerance=1e-5", status=1)["met"]

    saved = Path("plan.json").read_text()
    hopeless = search("--max-bytes=1kB", status=1)
    assert hopeless["bytes"] == least and "8,192 bytes" in hopeless["notes"][-1]
    assert Path("plan.json").read_text() == saved


def test_pins_stay_and_a_tolerance_that_they_rule_out_says_so():
    model = branches([1, 1, 1])
    capture(model, torch.randn(16, 32))
    report = search("--tolerance=0.1", "--pin=parts.0", "--pin=parts.1=bf16")
    assert reasons(report) == {"parts.0": "pinned"}
    dtypes = [torch.float32, torch.bfloat16, torch.float16]
    assert [part.weight.dtype for part in under_saved_plan(model).parts] == dtypes
    assert json.loads(Path("plan.json").read_text())["pins"] == ["parts.0", "parts.1"]

    done = command("search", "model.pt2", "--plan=plan.json", "--tolerance=1e-5", "-o", "other.json")
    assert done.returncode == 1 and not Path("other.json").exists()
    assert "No plan was found that meets the tolerance" in done.stdout and "is not pinned" in done.stdout


def test_tied_modules_move_together():
    embed, head = nn.Embedding(50, 16), nn.Linear(16, 50, bias=False)
    head.weight = embed.weight
    model, x = nn.Sequential(embed, block(), head), torch.randint(50, (2, 6))
    capture(model, x)
    report = search("--tolerance=0.01", "--pin=2")
    assert reasons(report) == {"0": "pinned", "2": "pinned"}
    assert report["bytes"] == 50 * 16 * 4 + 2 * 16 * 16 * 2


def test_held_out_batches_are_reported_with_the_measures_of_a_classifier():
    model = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 5))
    inputs, targets = [torch.randn(64, 16) for _ in range(4)], [torch.randint(5, (64,)) for _ in range(4)]
    capture(model, inputs, loss=functional.cross_entropy, targets=targets)
    unseen = search("--target=bf16", "--tolerance=0.05")["held_out"]
    got, want = eager(under_saved_plan(model), inputs[3])[0].double(), eager(model, inputs[3])[0].double()
    divergence = functional.kl_div(got.log_softmax(1), want.log_softmax(1), log_target=True, reduction="batchmean")
    assert unseen == pytest.approx(
        {
            "batches": 1,
            "error": ((got - want).norm() / want.norm()).item(),
            "loss": functional.cross_entropy(got, targets[3]).item(),
            "reference_loss": functional.cross_entropy(want, targets[3]).item(),
            "top1_agreement": (got.argmax(1) == want.argmax(1)).double().mean().item(),
            "kl_divergence": divergence.item(),
        },
        rel=1e-4,
    )

    capture(model, inputs[0], loss=functional.mse_loss, targets=torch.randn(64, 5))
    regression = search("--tolerance=0.05")
    assert regression["loss"] and regression["held_out"] is regression["top1_agreement"] is None


def test_a_plan_that_fails_held_out_gets_more_fp32_and_says_so():
    model, inputs = nn.Sequential(block(), block(1e3)), [torch.randn(4, 16), torch.randn(4, 16) * 200]
    capture(model, inputs)
    report = search("--tolerance=0.01")
    assert report["held_out"] is None and any("the first choice had an error of inf" in x for x in report["notes"])
    assert reasons(report).keys() == {"1", "1.down"}
    assert max(error_of(under_saved_plan(model), model, x) for x in inputs) <= 0.01


def softmax_of_nothing(self, x):
    """Its first row is masked whole, which is harmless while the mask is finite."""
    mask = (torch.arange(4)[:, None] == 0).to(x.dtype) * -1e30
    return self.weigh(self.inner(x), mask)


def written_over(self, x):
    """Autograd would refuse this: it needs the result that is written to."""
    y = self.inner(x).sigmoid()
    y += 100
    return self.weigh(y.sub_(100).exp_().add_(1))


@pytest.mark.parametrize(
    ("code", "part", "wide"),
    [
        (softmax_of_nothing, lambda self, x, mask: (x + mask).softmax(-1) + x, "weigh"),
        (lambda self, x: self.inner(x) + self.weigh(x), lambda self, x: (x * 1e-10) / (x * 1e-10), "weigh"),
        (lambda self, x: self.inner(x) + self.weigh(x), lambda self, x: (x * 3000).long() % 2, "weigh"),
        (lambda self, x: self.inner(x) + self.weigh(x).detach(), lambda self, x: (x * 500).sin(), "weigh"),
        (written_over, lambda self, x: x.log(), ""),
    ],
    ids=["mask", "division of flushed values", "no gradient", "detached", "writes"],
)
def test_what_gradients_miss_is_found_all_the_same(code, part, wide):
    model, x = Lambda(code, inner=nn.Linear(16, 16), weigh=Lambda(part)), torch.randn(4, 16) / 8
    capture(model, x)
    report = search("--tolerance=0.005")
    assert wide in reasons(report) and "inner" not in reasons(report)
    assert not any("without gradients" in note for note in report["notes"])
    assert error_of(under_saved_plan(model), model, x) <= 0.005


def test_a_layer_that_only_inherits_infinity_stays_narrow():
    front = Lambda(lambda self, x: (x + 1e-10).log())
    capture(nn.Sequential(front, nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4)), torch.rand(4, 16).tril())
    report = search("--tolerance=0.01")
    assert reasons(report) == {"0": "in a trial, aten.log.default made infinity in fp16"}


def test_a_fault_in_every_layer_takes_no_pass_for_each():
    def layer():
        norm = Lambda(lambda self, x: x / (x.norm(dim=-1, keepdim=True) + 1e-8))
        return Lambda(lambda self, x: x + self.mix(self.norm(x)), norm=norm, mix=nn.Linear(4, 4, bias=False))

    capture(nn.Sequential(*(layer() for _ in range(24))), torch.randn(4, 4).tril(-1))
    report = search("--tolerance=0.05")
    assert reasons(report).keys() == {f"{index}.norm" for index in range(24)} and report["passes"] < 12


def test_a_choice_that_flips_keeps_what_leads_to_it_wide():
    def nearest(self, x):
        return self.codes((x @ self.codes.weight.T).argmax(-1))

    codebook = Lambda(nearest, codes=nn.Embedding(64, 16))
    capture(nn.Sequential(nn.Linear(16, 16), codebook, nn.Linear(16, 64), nn.Linear(64, 64)), torch.randn(4000, 16))
    assert {"0", "1.codes"} == reasons(search("--target=bf16", "--tolerance=0.008")).keys() - {"", "1"}
    looked_up = modules(run({"0": "bf16"}, "--no-fixes")[0])["1.codes"]
    assert looked_up["error"] > 0.01 and looked_up["own_error"] == 0


def test_code_that_only_inference_allows_keeps_its_gradients():
    def code(self, x):
        gate, value = self.inner(x).chunk(2, -1)
        counts = torch.histc((x // 1).float(), 8, -4, 4).cumsum(0, dtype=torch.int32)
        return gate.sigmoid_() * value + self.table(counts % 4).sum()

    capture(Lambda(code, inner=nn.Linear(16, 16), table=nn.Embedding(4, 2, max_norm=1)), torch.randn(4, 16))
    assert search("--tolerance=0.05")["notes"] == []


def test_a_loss_near_zero_can_be_ignored():
    def code(self, x):
        scores = self.inner(x) + torch.tensor([9.0, 0, 0, 0], dtype=x.dtype)
        return {"loss": functional.cross_entropy(scores, torch.zeros(len(x), dtype=torch.long)), "scores": scores}

    capture(Lambda(code, inner=nn.Linear(16, 4)), torch.randn(4, 16))
    strict = search("--target=bf16", "--tolerance=0.01")
    assert strict["wide"] and any("that of the loss" in note for note in strict["notes"])
    lenient = search("--target=bf16", "--tolerance=0.01", "--ignore-loss")
    assert lenient["wide"] == lenient["notes"] == [] and lenient["top1_agreement"] == 1


def test_a_finite_mask_in_an_output_does_not_swamp_its_error():
    code = lambda self, x: self.coarse(self.inner(x)).masked_fill(x > 1, -1e9)  # noqa: E731
    capture(Lambda(code, inner=nn.Linear(16, 16), coarse=Lambda(lambda self, x: (x + 100) - 100)), torch.randn(4, 16))
    assert list(reasons(search("--target=bf16", "--tolerance=0.01"))) == ["coarse"]


def test_a_model_with_no_backward_pass_is_still_searched():
    code = lambda self, x: torch.igamma(self.inner(x).abs() + 1, x.abs())  # noqa: E731
    model, x = Lambda(code, inner=nn.Linear(16, 16)), torch.randn(4, 16)
    capture(model, x)
    report = search("--tolerance=0.05")
    assert report["wide"] == [] and any("without gradients" in note for note in report["notes"])


def test_running_statistics_count_as_weights():
    norm = nn.BatchNorm1d(16)
    norm.running_mean += 300.1
    model = Lambda(lambda self, x: self.norm(x) + self.side(x) / 1e4, norm=norm, side=nn.Linear(16, 16))
    capture(model, torch.full((4, 16), 301.0))
    assert reasons(search("--tolerance=0.01")).keys() == {"norm"}


def test_a_source_is_verified():
    Path("net.py").write_text(
        "import torch\ndef build():\n    return torch.nn.Sequential(torch.nn.Linear(4, 4)).eval(), torch.randn(2, 4)\n"
    )
    assert search("--tolerance=0.01", "--verify", model="net.py:build")["verified"] is True


def test_an_interrupted_search_writes_nothing():
    capture(nn.Sequential(*(block() for _ in range(8))), [torch.randn(2000, 16) for _ in range(8)])
    words = [PROGRAMS / "halfwise", "search", "model.pt2", "--tolerance=3e-4", "-o", "plan.json"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while process.poll() is None and not children.read_text():
            time.sleep(0.01)  # until the engine has started
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert not list(Path().glob("*plan.json*"))


def test_bad_requests_name_their_cause():
    capture(nn.Sequential(nn.Linear(2, 2)), torch.ones(1, 2))
    for options, cause in [
        ([], "needs a goal"),
        (["--tolerance=-1"], "is no tolerance"),
        (["--tolerance=nan"], "is no tolerance"),
        (["--max-bytes=lots"], "is no size"),
        (["--tolerance=1", "--headroom=0.5"], "is no headroom"),
        (["--tolerance=1", "--target=fp32"], "fp16 or bf16"),
        (["--tolerance=1", "--reference=none"], "against the reference"),
        (["--tolerance=1", "--pin=1"], "matches nothing"),
        (["--tolerance=1", "--verify"], "a file holds none"),
        (["--tolerance=1", "-o", "model.pt2"], "would write over"),
    ]:
        assert cause in complaint("search", "model.pt2", *options)
    for code, cause in [(lambda self, x: x.argmax(), "no floating tensor"), (lambda self, x: (-x).sqrt(), "hold NaN")]:
        capture(Lambda(code), torch.ones(2))
        assert cause in complaint("search", "model.pt2", "--tolerance=1")


def test_own_error_is_that_on_clean_inputs():
    model = nn.Sequential(nn.Linear(16, 16), Lambda(lambda self, x: (x + 100) - 100), nn.Linear(16, 16), nn.ReLU(True))
    x = torch.randn(8, 16)
    report = modules(examine(model, x, HALF, "--exact", "--no-fixes"))
    for path, module in model.named_children():
        clean, x = x.clone(), eager(module, x)[0]
        alone = eager(under_saved_plan(model)[int(path)], clean.half())[0]
        assert report[path]["own_error"] == pytest.approx(((alone - x).norm() / x.norm()).item(), rel=1e-3)
    assert report["2"]["inherited_error"] == report["1"]["error"] > 30 * report["2"]["own_error"]
    assert report[""]["own_error"] < report[""]["error"] / 30
