"""The jobs of the model's Python on the simulated GPU, and what a capture or an export from the CPU holds for a GPU."""

import json
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

import halfwise
from driving import HALF, Lambda, answer, assert_bit_equal, command, convert, eager, found, run
from halfwise.base.devices import engine_kernels
from halfwise.live.workloads import Workload
from halfwise.recording.passes import Conditions, Recorder

# Branches on the device

ACCELERATED = ("cuda", "xpu")
KERNELS = {"cpu": torch.sin, "cuda": torch.cos}


def is_on_gpu(device):
    return device.type == "cuda"


def kind_of(tensor):
    return tensor.device.type


def zeros_on(size, device):
    return torch.zeros(size, device=device)


class Asking(nn.Linear):
    """Each method whose name starts with `tests` branches on the kind of device, and each with `passes` does not."""

    @property
    def device(self):
        return next(parameter.device for parameter in self.parameters())

    def tests_flag(self, x):
        return x * (2 if x.is_cpu else 3)

    def tests_over_lines(self, x):
        # fmt: off
        return x * (x.device
                    .type
                    == "cuda")
        # fmt: on

    def tests_through_variables(self, x):
        device, _ = x.device, x.dtype
        kind = device.type
        wanted = "cuda"
        return x * (kind == wanted)

    def tests_in_a_constant(self, x):
        return x * (x.device.type in ACCELERATED)

    def tests_in_a_function(self, x):
        return x * is_on_gpu(x.device)

    def tests_a_result(self, x):
        return x * (kind_of(x) != "cpu")

    def tests_a_property(self, x):
        return x * (self.device == torch.device("cpu"))

    def tests_an_attribute(self, x):
        self.kind = f"{x.device}"
        return x * self.kind.startswith("cuda")

    def tests_by_table(self, x):
        return KERNELS[x.device.type](x)

    def tests_by_match(self, x):
        match self.weight.device.type:
            case "cuda":
                return x * 2
        return x * 3

    def tests_index(self, x):
        return x * x.get_device()

    def tests_type(self, x):
        return x * ("cuda" in x.type())

    def tests_machine(self, x):
        return x * torch.cuda.is_available()

    def passes_on(self, x):
        device = x.device
        return zeros_on(2, device) + torch.ones(2, device=self.device).to(x.device) + x

    def passes_if_needed(self, x):
        bias, device = self.bias, x.device
        return x + (bias if bias.device == device and self.device == x.device else bias.to(device))

    def passes_to_autocast(self, x):
        kind = x.device.type if x.device.type != "mps" else "cpu"
        with torch.autocast(kind, enabled=kind not in ("cpu", "cuda")):
            return x * 2

    def passes_type(self, x):
        return self.bias.type(x.type()) + x


@pytest.mark.parametrize("method", [name for name in vars(Asking) if name.startswith(("tests", "passes"))])
def test_only_code_that_tests_its_device_gets_a_guard(method, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    workload = Workload.of(Asking(2, 2), torch.ones(2), method=method)
    nodes = Recorder(workload.subject, Conditions()).record(workload.batches[0]).graph.nodes
    assert any(node["halfwise"].get("guard") == {"device": "cpu"} for node in nodes) == method.startswith("tests")


# TF32


def fp32_settings():
    backends = torch.backends
    owners = (backends, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul)
    return [owner.fp32_precision for owner in owners]


@pytest.mark.parametrize("can_save_state", [True, False])
@pytest.mark.parametrize(
    "setting",
    [
        "torch.backends.fp32_precision = 'tf32'",
        "torch.backends.cudnn.fp32_precision = 'tf32'",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'; torch.backends.cudnn.conv.fp32_precision = 'ieee'",
        "torch.set_float32_matmul_precision('medium')",
    ],
)
def test_a_pass_has_no_tf32_and_leaves_the_users_settings(setting, can_save_state, monkeypatch):
    def note(model, x):
        seen.append((*fp32_settings(), torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32))
        return x + 1

    seen = []
    with engine_kernels(), monkeypatch.context() as older_torch:  # the first also restores the settings for other tests
        if not can_save_state:
            older_torch.delattr(torch.backends.m, "_get_fp32_precision_state", raising=False)
        exec(setting)
        before = fp32_settings()
        halfwise.capture(Lambda(note), torch.ones(2, 2), "model.pt2", autocast=False, sizes=can_save_state)
        assert fp32_settings() == before
    assert seen and all("tf32" not in x and "bf16" not in x and True not in x for x in seen)


# Recording and verifying

SOURCES = """
import functools
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader, TensorDataset

SHIFT = torch.linspace(0, 1, 8)


class Loose(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scale = nn.Linear(8, 8), torch.tensor(3.0)
        self.tables = {"pairs": [(torch.rand(8), torch.rand(8) > 0.5)]}

    def forward(self, x):
        offsets, mask = self.tables["pairs"][0]
        assert self.scale.is_cpu
        return (self.layer(x) / self.scale + offsets + SHIFT).masked_fill(mask, 0)


class PartlyOnCpu(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        self.angles = torch.rand(8)

    def forward(self, x):
        noise = torch.rand(8).to(x.device) + torch.rand_like(x)
        return super().forward(x) * self.angles.cos().to(x.device) + noise


class Packing(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.offsets = nn.LSTM(8, 8, 2, batch_first=True, dropout=0.5), torch.rand(8)

    def forward(self, x, lengths):
        self.lstm.flatten_parameters()
        return self.lstm(pack_padded_sequence(x + self.offsets, lengths, True))[1][0][-1]


class Forces(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(8, 8, 2, dropout=0.5)

    def forward(self, x):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            return torch.autograd.grad(self.gru(x)[0].sum(), x)[0]


class Halved(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: gradient / 2)


class FrozenEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.lstm, self.offsets = nn.Linear(8, 8), nn.LSTM(8, 8), torch.rand(8)

    def train(self, mode=True):
        return super().train(mode) if not mode else self.eval()

    def forward(self, x):
        return self.lstm(Halved.apply(self.first(x) + self.offsets))[0]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.bias = nn.Linear(512, 512), torch.rand(512)

    def forward(self, x, totals, notes):
        totals += x.mean()
        notes.append(x.amax())
        return self.inner(x).tanh() + self.bias


class Stack(nn.Module):
    def __init__(self, reaches_in):
        super().__init__()
        self.blocks, self.reaches_in = nn.ModuleList(Block() for _ in range(8)), reaches_in

    def forward(self, x):
        totals, notes = x.new_zeros(1), []
        for block in self.blocks:
            x = x + block(x, totals, notes)
        x = x * totals + torch.stack(notes).sum()
        return x @ self.blocks[-1].inner.weight if self.reaches_in else x


def loader(width=8, device="cpu"):
    return DataLoader(TensorDataset(torch.randn(6, width).to(device), torch.arange(6).to(device)), batch_size=3)


def loose():
    return {"model": Loose(), "inputs": loader(), "loss": nn.CrossEntropyLoss(torch.rand(8))}


def on_gpu():
    loss = functools.partial(functional.cross_entropy, weight=torch.rand(8))
    return {"model": Loose().cuda(), "inputs": loader(), "loss": loss}


def all_on_gpu():
    return {"model": Loose().cuda(), "inputs": loader(device="cuda"), "loss": functional.cross_entropy}


def partly_on_cpu():
    return PartlyOnCpu(), torch.randn(3, 8)


def packing():
    return Packing(), (torch.randn(3, 4, 8), torch.tensor([4, 2, 1]))


def forces():
    return Forces(), torch.randn(3, 8)


def frozen_encoder():
    return {"model": FrozenEncoder(), "inputs": loader(), "loss": nn.CrossEntropyLoss(torch.rand(8))}


def stack(reaches_in=False):
    return {"model": Stack(reaches_in), "inputs": loader(512), "loss": functional.cross_entropy}


def reaching_stack():
    return stack(True)
"""
BLOCK_BYTES = 512 * 512 * 4


@pytest.fixture(autouse=True)
def sources(isolated):
    Path("mine.py").write_text(SOURCES)


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if "/halfwise/" in name and name.endswith(".json")]
        return {name.partition("/")[2]: json.loads(archive.read(name)) for name in names}


@pytest.mark.parametrize("name", ["loose", "on_gpu", "partly_on_cpu", "packing", "forces"])
def test_a_model_with_tensors_on_the_cpu_is_verified(name, gpu):
    report = answer("run", f"mine.py:{name}", "--set=*=fp16", "--device=cuda", "--verify")
    assert report["verified"] is True, report["notes"]
    log = gpu.take().where(program="python")
    assert log.products("Half")
    assert log.reserved() == 0


def test_a_trace_says_what_lay_on_the_cpu(gpu):
    @gpu.python
    def _():
        from runpy import run_path

        import halfwise

        halfwise.capture(run_path("mine.py")["PartlyOnCpu"]().cuda(), torch.ones(3, 8), "model.pt2", autocast=False)
        torch.manual_seed(0)
        torch.save([torch.get_rng_state(), torch.cuda.get_rng_state()], "states.pt")

    entries = entries_of("model.pt2")
    described = next(x for x in entries.values() if "halfwise_capture" in x)["traces"][0]
    nodes = entries[described["file"]]["graph"]["nodes"]
    on_cpu = [node["target"].split(".")[3] for node in nodes if node["halfwise"].get("on_cpu")]
    assert (described["device"], on_cpu) == ("cuda", ["rand", "cos"])
    assert described["constants_on_cpu"] == [*described["constants"]]
    with zipfile.ZipFile("model.pt2") as archive:
        keys = [node["halfwise"]["random"] for node in nodes if "random" in node["halfwise"]]
        states = [archive.read("model/" + described["constants"][key]["file"]) for key in keys]
    assert states == [bytes(state.tolist()) for state in torch.load("states.pt")]
    assert "axes" in entries["halfwise/sizes.json"]
    assert torch.export.load("model.pt2").module()(torch.ones(3, 8))[0].is_cpu


def test_a_model_on_the_gpu_is_captured_with_a_loader_on_the_cpu_and_left_as_it_was(gpu):
    @gpu.python
    def _():
        from runpy import run_path

        import halfwise

        mine = run_path("mine.py")
        given = mine["loose"]()
        model, loss = given["model"].cuda(), given["loss"]
        halfwise.capture(path="model.pt2", **given)
        assert model.layer.weight.is_cuda
        assert all(x.is_cpu for x in (loss.weight, mine["SHIFT"], *model.tables["pairs"][0]))

    assert gpu.take().products("Float")
    assert "axes" in entries_of("model.pt2")["halfwise/sizes.json"]
    assert run(HALF)[0]["loss"] > 0


def test_a_capture_from_the_cpu_says_that_a_gpu_would_branch_otherwise(gpu):
    halfwise.capture(Lambda(lambda _, x: x * is_on_gpu(x.device)), torch.ones(2), "model.pt2", autocast=False)
    assert ("warning", "path_changed", "") in found(answer("run", "model.pt2", "--set=*=fp16", "--device=cuda"))


def test_a_model_larger_than_the_card_is_recorded_on_it(simulate):
    gpu = simulate(memory=3 * BLOCK_BYTES)

    @gpu.python
    def _():
        from runpy import run_path

        from halfwise.live.workloads import Workload
        from halfwise.recording.passes import Conditions, Recorder

        workload = Workload.of(**run_path("mine.py")["stack"]())
        traces = [
            Recorder(workload.subject, Conditions(device=name, needs_outputs=True)).record(workload.batches[0])
            for name in ("cuda", "cpu")
        ]
        assert traces[0].digests == traces[1].digests

    assert len(gpu.take().products("Float")) >= 8


@pytest.mark.parametrize("failure", ["CUDA error: out of memory", "GET was unable to find an engine to execute this"])
def test_a_full_card_is_neither_repaired_nor_remembered_as_the_models_failure(failure, simulate):
    simulate(failing=("addmm Half", failure))
    done = command("evaluate", "mine.py:loose", "--set=*=fp16", "--device=cuda")
    assert done.returncode == 3 and failure in done.stderr

    @simulate(failing=("addmm Half", failure)).python
    def _():
        from pathlib import Path
        from runpy import run_path

        from halfwise.capturing.captures import write_cached_capture
        from halfwise.capturing.recordings import write_supplement
        from halfwise.live.workloads import Workload
        from halfwise.recording.passes import Conditions
        from halfwise.recording.sites import Sites
        from halfwise.runtime import Plan

        captured = write_cached_capture(
            Workload.of(**run_path("mine.py")["loose"]()), Path("model.pt2"), Sites(), print
        )
        conditions = Conditions(Plan([("*", torch.float16)]), "cuda")
        write_supplement(captured, conditions, None, Path("more.traces"), Sites(), print, print)

    [recording] = next(x for x in entries_of("more.traces").values() if "halfwise_capture" in x)["recordings"]
    assert "failure" not in recording and "the GPU is full" in recording["obstacle"]


# Evaluating, timing and training


def evaluated(name, device):
    words = ("evaluate", f"mine.py:{name}", "--set=*=bf16", "--metric=loss", "--metric=accuracy", "--exact")
    return answer(*words, f"--device={device}")


@pytest.mark.parametrize("name", ["loose", "all_on_gpu"])
def test_an_evaluation_moves_what_the_gpu_needs(name, gpu):
    report = evaluated(name, "cuda")
    log = gpu.take().where(program="python")
    assert log.products("BFloat16")
    assert log.reserved() == {"loose": 0, "all_on_gpu": 6 * 8 * 4 + 6 * 8}[name]  # a data set stays where it is
    assert report["metrics"] == evaluated(name, "cpu")["metrics"]


@pytest.mark.parametrize("name", ["stack", "reaching_stack"])
def test_an_evaluation_splits_the_model_by_the_cards_free_memory(name, simulate):
    gpu = simulate(memory=[6 * BLOCK_BYTES, 18 * BLOCK_BYTES])
    report = evaluated(name, "cuda:0,1")
    log = gpu.take().where(program="python")
    on_each = [log.where(device=index, name="addmm").products("BFloat16") for index in (0, 1)]
    assert report["device"] == "cuda:0,1" and [*map(len, on_each)] == [2 * 2, 2 * 6]
    assert log.reserved(0) == log.reserved(1) == 0
    assert report["metrics"] == evaluated(name, "cpu")["metrics"]


def test_a_benchmark_splits_a_model_that_fits_no_single_card(simulate):
    gpu = simulate(devices=2, memory=6 * BLOCK_BYTES)
    variants = answer("bench", "mine.py:stack", "--set=*=bf16", "--device=cuda:0,1", status=0)["variants"]
    peaks = {variant["name"]: variant["peak_bytes"] / BLOCK_BYTES for variant in variants[:2]}
    assert (peaks["plan"], peaks["fp32"]) == pytest.approx((4, 8), abs=0.3)
    assert gpu.take().where(program="python", device=1).products("BFloat16")


def test_live_training_differentiates_a_recurrent_layer_in_eval_mode_on_one_card(simulate):
    simulate(devices=2)
    words = ("train", "mine.py:frozen_encoder", "--set=*=bf16", "--steps=2")
    on_gpu, on_cpu = (answer(*words, f"--device={device}")["reference_loss"] for device in ("cuda:1", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, rel=1e-4)
    done = command(*words, "--device=cuda:0,1")
    assert done.returncode == 2 and "trains on one GPU" in done.stderr


# Exported programs


def after_attention(model, x):
    """On the CPU, this attention's result is contiguous. On a GPU, it has the positions before the heads."""
    attended = functional.scaled_dot_product_attention(x, x, x).contiguous()
    flat = attended.view_as(x.flatten(1, 2)) * attended.view(2, 12, 8)
    return model.layer(flat) + attended.view(torch.int16).flatten(1, 2)[..., :8].eq(0)


def writing_after_attention(model, x):
    attended = functional.scaled_dot_product_attention(x, x, x).contiguous()
    attended.view(2, -1)[:, 0].fill_(7)
    return model.layer(attended)


def test_a_program_keeps_its_autocast_and_its_views_when_it_is_moved_to_the_gpu(gpu):
    x = torch.randn(2, 3, 4, 8)
    for name, code in (("views", after_attention), ("writes", writing_after_attention)):
        model = Lambda(code, layer=nn.Linear(8, 8))
        halfwise.capture(model, x, "model.pt2")
        convert("model.pt2", {}, f"{name}.pt2", "--autocast=bf16")
        with torch.autocast("cpu", torch.bfloat16):
            [wanted] = eager(model, x)
        torch.save((x, wanted), f"{name}.pt")
        with pytest.warns(UserWarning, match="CUDA is not available"):
            assert_bit_equal(eager(torch.export.load(f"{name}.pt2").module(), x), [wanted])
    for device in ("cpu", "cuda"):
        answer("run", "views.pt2", f"--device={device}", "--save-outputs=outputs.safetensors", status=0)
        assert load_file("outputs.safetensors")["0"].dtype == torch.bfloat16

    @gpu.python
    def _():
        from torch.export.passes import move_to_device_pass

        for name in ("views", "writes"):
            x, wanted = torch.load(f"{name}.pt")
            got = move_to_device_pass(torch.export.load(f"{name}.pt2"), "cuda").module()(x.cuda())
            torch.testing.assert_close(got.cpu(), wanted, atol=0.05, rtol=0.05)
