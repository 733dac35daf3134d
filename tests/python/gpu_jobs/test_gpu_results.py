"""What the engine finds on the simulated GPU, whose kernels are the CPU's, against what it finds on the CPU."""

import random
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

import low_bit_models
from driving import PROGRAMS, Lambda, answer, assert_bit_equal, command, complaint, eager, found
from gpu_models import assert_alike, capture, language_model
from warm_engine import WarmEngine

HALF = ("--set=*=fp16", "--device=cuda")
STEPS = [
    lambda x, mask: x * 300,
    lambda x, mask: x.mul_(1e-4),
    lambda x, mask: x.add_(x.flip(0)),
    lambda x, mask: x[:, 2:5].mul_(500).sum(1, keepdim=True) + x,
    lambda x, mask: x.relu_(),
    lambda x, mask: x @ x.mT @ x,
    lambda x, mask: (x.masked_fill(mask, -torch.inf).softmax(1), mask.logical_not_())[0],
    lambda x, mask: x.mul(3).t_().square().t(),
    lambda x, mask: x.float().exp_().to(x.dtype),
    lambda x, mask: x.sqrt(),
]


def test_late_diagnoses_see_the_values_that_later_steps_overwrite(gpu):
    """A property of random chains of steps under random plans, in which most write to what an earlier one read."""

    def chain(self, x):
        mask = torch.eye(6, 8, dtype=torch.bool, device=x.device)
        for step in self.steps:
            x = step(x, mask)
        return x

    chance, kinds = random.Random(3), set()
    with WarmEngine("model.pt2") as engine:
        for number in range(25):
            steps = [Lambda(lambda self, *given, step=step: step(*given)) for step in chance.choices(STEPS, k=6)]
            capture(Lambda(chain, steps=nn.ModuleList(steps)), torch.randn(6, 8))
            engine.open(Path("model.pt2").rename(f"{number}.pt2"))
            rules = [("*", chance.choice(["fp16", "fp32"])), (f"steps.{chance.randrange(6)}", "fp16")]
            rules.append((f"steps.{chance.randrange(6)}", chance.choice(["bf16", "fp32"])))
            options = {"exact": True, "fixes": False, "details": True}
            on_cpu = engine.run(rules, **options)
            assert_alike(engine.run(rules, device="cuda", **options), on_cpu)
            kinds |= {finding["kind"] for finding in on_cpu["findings"]}
    assert kinds >= {"overflow", "underflow"}


@pytest.mark.parametrize(
    "view",
    [
        lambda y, x: y.view(2, -1),
        lambda y, x: y.view_as(x.flatten(1)),
        lambda y, x: torch.ops.aten._unsafe_view(y, [-1]),
    ],
    ids=["view", "view_as", "_unsafe_view"],
)
def test_views_after_attention_take_the_strides_of_the_gpu(gpu, view):
    model = Lambda(lambda self, x: view(functional.scaled_dot_product_attention(x, x, x).contiguous(), x))
    x = torch.randn(2, 3, 5, 8)
    report = answer("run", capture(model, x), "--device=cuda", "--save-outputs=outputs.safetensors", status=0)
    assert not report["repairs"]
    torch.testing.assert_close(load_file("outputs.safetensors")["0"], eager(model, x)[0])


def test_a_look_at_some_rows_counts_what_a_look_at_all_does(gpu):
    """Each product has a few zeros, of which those that the tiny sample makes are flushed values."""

    def products(self, x):
        heads = x.view(40, 2, 2, 4)
        plain = self.dense(x), torch.addmm(self.bias, x.flatten(0, 1), self.square), x @ self.square
        attended = functional.scaled_dot_product_attention(heads, heads, heads, torch.tensor([[-14.0, 0]]).to(x))
        return *plain, x @ x.mT, self.convolution(x), attended

    x = torch.rand(40, 2, 8) + 1
    x[7, 0, 3], x[7, 0, :3], x[7, 0, 4:], x[9, 0, 2], x[9, 1, 2] = 2**-20, 0, 0, 0, 2**-20
    parts = {"dense": nn.Linear(8, 24, bias=False), "convolution": nn.Conv1d(2, 1, 1, bias=False)}
    parts |= {"square": nn.Parameter(torch.rand(8, 24) + 1), "bias": nn.Parameter(torch.zeros(24))}
    parts["dense"].weight.data.uniform_(1, 2)[5, 3] = parts["square"].data[3, 6] = 2**-10
    parts["convolution"].weight.data.fill_(2**-8)
    running = ("run", capture(Lambda(products, **parts), x), "--set=*=fp16", "--reference=none", "--operations=*")
    flushed = [operation["underflow"] for operation in answer(*running, "--device=cuda")["operations"]]
    assert flushed == [operation["underflow"] for operation in answer(*running, "--device=cpu")["operations"]]
    assert sum(count > 0 for count in flushed) == 6
    repeated = gpu.take().products("Float")
    assert len(repeated) >= 5 and not any("[40," in entry.operands or "[80," in entry.operands for entry in repeated)


def test_a_convolution_without_room_is_no_fault_of_the_model(simulate):
    capture(nn.Conv2d(3, 4, 3), torch.randn(1, 3, 8, 8))
    simulate(failing=("convolution Half", "GET was unable to find an engine to execute this computation"))
    done = command("run", "model.pt2", *HALF)
    assert done.returncode == 3 and "Too little free memory" in done.stderr and "no_kernel" not in done.stdout


def test_a_recurrent_layer_in_eval_mode_has_gradients(gpu):
    model = Lambda(lambda self, x: self.head(self.rnn(x)[0]), rnn=nn.LSTM(4, 8, 2, dropout=0.5), head=nn.Linear(8, 2))
    capture(model.eval(), torch.randn(5, 3, 4), loss=functional.mse_loss, targets=torch.zeros(5, 3, 2))
    search = answer("search", "model.pt2", "--target=bf16", "--tolerance=0.002", "-o", "plan.json", "--device=cuda")
    assert not any("without gradients" in note for note in search["notes"])
    losses = [answer("train", "model.pt2", "--steps=3", f"--device={x}", status=0)["loss"] for x in ("cuda", "cpu")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_what_the_model_leaves_on_the_cpu_stays_there(gpu):
    Path("mine.py").write_text(
        "import torch\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return x / torch.tensor(3.1).sqrt() * torch.tensor(0.3) + torch.rand(5).to(x)\n"
        "def build():\n"
        "    return Model(), torch.randn(5)\n"
    )
    assert answer("run", "mine.py:build", *HALF, "--exact", "--reference=none", status=0)["verified"]
    log = gpu.take()
    for name in ("div", "mul"):
        [eagers] = {entry.operands for entry in log.where(program="python", name=name)}
        assert eagers.endswith("[]@cpu") and log.where(program="engine", name=name, operands=eagers)


def test_low_bit_formats_gptq_and_the_harm_estimate_on_two_cards(simulate, monkeypatch):
    model = low_bit_models.llama()
    simulate(devices=2)
    monkeypatch.setenv("HALFWISE_MEMORY", "1MB")
    reports = []
    for place in (["--device=cuda:0,1"], ["--device=cpu", "--exact"]):
        rules = ["--set=*.mlp=int4_g32", "--set=*.self_attn=int8+a", "--rounding=gptq", "--no-fixes"]
        ran = answer("run", model, *rules, "--inputs=inputs.safetensors", *place)
        assert ran["verified"], ran["verification"]
        harm = answer("formats", model, "--formats=int4_g32", "--inputs=inputs.safetensors", place[0])
        reports.append((ran["error"], harm["layers"]))
    assert reports[0][0] == pytest.approx(reports[1][0], rel=0.1)
    assert_alike(reports[0][1], reports[1][1])


def test_a_model_that_fits_no_card_runs_across_two(simulate):
    model, tokens = language_model(8, 256), torch.randint(20, (2, 8))
    size = sum(parameter.nbytes for parameter in model.parameters())
    capture(model, tokens)
    gpu = simulate(memory=[size * 3 // 4, size * 5 // 4])
    report = answer("run", "model.pt2", "--device=cuda:0,1", "--save-outputs=outputs.safetensors", status=0)
    log = gpu.take()
    assert report["device"] == "cuda:0,1"
    assert "The model is split over the GPUs by layers: cuda:1 begins at blocks.3." in report["notes"]
    assert [len(log.where(device=index).products("Float")) for index in (0, 1)] == [3 * 6 + 1, 5 * 6]
    assert sum(entry.bytes for entry in log.uploads) < 1.1 * size
    assert len(log.reads) <= 2 * 2
    assert_bit_equal([x for _, x in sorted(load_file("outputs.safetensors").items())], eager(model, tokens))


@pytest.mark.parametrize("room", ["1GB", "10kB"], ids=["apart", "split"])
def test_each_job_finds_on_two_cards_what_it_finds_on_one(simulate, monkeypatch, room):
    model = language_model(4)
    for layer in model.blocks[1].mlp[::2]:
        layer.weight.data *= 1e3
    capture(model)
    gpu = simulate(devices=2)
    monkeypatch.setenv("HALFWISE_MEMORY", room)
    for job in (
        ["run", "--set=*=fp16"],
        ["train", "--set=*=bf16", "--steps=2", "--clip-norm=1"],
        ["search", "--target=fp16", "--tolerance=0.01", "-o", "plan.json"],
    ):
        on_two = answer(job[0], "model.pt2", *job[1:], "--device=cuda:1,0")
        log = gpu.take()
        assert_alike(on_two, answer(job[0], "model.pt2", *job[1:], "--device=cuda"))
        assert len(log.products("Float")) == len(gpu.take().products("Float"))
        is_apart = room == "1GB" and job[0] != "search"
        assert ("The reference has cuda:0 for itself." in on_two["notes"]) == is_apart
        assert is_apart != bool(log.where(device=0).products("BFloat16" if job[0] == "train" else "Half"))
        assert job[0] != "run" or found(on_two)[0][:2] == ("error", "overflow")


def test_a_wrong_list_of_cards_is_refused(simulate):
    capture(nn.Identity(), torch.ones(1))
    simulate(devices=2)
    assert "The GPUs are cuda:0 to cuda:1" in complaint("run", "model.pt2", "--device=cuda:0,2")
    assert "There is no device 'cuda:0,'" in complaint("run", "model.pt2", "--device=cuda:0,")
    assert "names cuda:1 twice" in complaint("run", "model.pt2", "--device=cuda:1,cuda:1")


def test_a_card_that_pytorch_has_no_code_for_is_passed_over_and_named(simulate, monkeypatch):
    capture(nn.Identity(), torch.ones(1))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(PROGRAMS.parent / "tests/mock-driver"))
    monkeypatch.setenv("MOCK_CUDA_VERSION", "13000")
    monkeypatch.setenv("MOCK_CUDA_GPUS", "35 80")
    simulate(devices=2)
    assert answer("run", "model.pt2")["device"] == "cuda:1"
    assert "no code for cuda:0" in complaint("run", "model.pt2", "--device=cuda:0")
    simulate(devices=1)
    report = answer("run", "model.pt2")
    assert report["device"] == "cpu" and any("no code for cuda:0" in note for note in report["notes"])


@pytest.mark.cold
def test_python_starts_anew_after_a_fault_of_the_gpu(gpu):
    """The first pass on the GPU breaks CUDA for its process, as a device-side assertion does."""
    Path("mine.py").write_text(
        "import pathlib, torch\n"
        "def fail(*given):\n"
        "    raise torch.AcceleratorError('CUDA error: device-side assert triggered')\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        if x.is_cuda and (torch.cuda.synchronize is fail or not pathlib.Path('failed').exists()):\n"
        "            pathlib.Path('failed').touch()\n"
        "            torch.cuda.synchronize = fail\n"
        "            fail()\n"
        "        return x * 2\n"
        "def build():\n"
        "    return Model(), torch.ones(4)\n"
    )
    assert "the GPU is full or has failed" in answer("run", "mine.py:build", *HALF)["verification"]
    assert gpu.take().where(program="python", name="mul", operands="Float[4]@cuda:0 Long[]@cpu")  # the reference
