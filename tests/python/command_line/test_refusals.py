"""Input that cannot be used ends with a message that names it, and harms no file."""

import json
import struct
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import halfwise
from driving import PROGRAMS, Lambda, answer, command, complaint
from halfwise.start import PROTOCOL_VERSION


def rewrite(path, ending, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, change(content) if name.endswith(ending) else content)


def capture(model, x):
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["a.safetensors", "b.safetensors"], "several checkpoints"),
        (["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"], "index is missing"),
    ],
)
def test_a_folder_with_no_one_checkpoint(names, words):
    Path("folder").mkdir()
    for name in names:
        save_file({name: torch.ones(1)}, f"folder/{name}")
    assert words in complaint("inspect", "folder")


def test_one_shard_is_not_a_folder_and_no_export_replaces_it():
    shard = "model-00001-of-00002.safetensors"
    save_file({"weight": torch.ones(1)}, shard)
    Path("config.json").write_text('{"model_type": "bert"}')
    assert "one shard of a model" in complaint("convert", shard, "-o", "out")
    capture(nn.Linear(1, 1), torch.ones(1))
    assert "is a shard of a checkpoint" in complaint("convert", "model.pt2", "-o", shard)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-o", "out.safetensors"], "safetensors cannot hold"),
        (["-o", "out.keras"], "holds a Keras model's configuration"),
        (["-o", "out.pt", "--max-shard-size=1GB"], "Shards go into a folder"),
        (["-o", "out.pt", "--weights-set=ema"], "Name that checkpoint with --weights"),
    ],
)
def test_a_conversion_that_cannot_be_made(options, words):
    torch.save({"w": torch.ones(2, dtype=torch.complex128)}, "in.pt")
    assert words in complaint("convert", "in.pt", *options)
    assert not list(Path().glob("out*"))


def test_archives_of_another_byte_order_and_of_a_later_halfwise():
    torch.save({"w": torch.ones(2)}, "in.pt")
    rewrite("in.pt", "byteorder", lambda _: b"big")
    assert "big-endian" in complaint("inspect", "in.pt")
    capture(nn.Linear(1, 1), torch.ones(1))
    rewrite("model.pt2", "halfwise/capture.json", lambda text: json.dumps(json.loads(text) | {"halfwise_capture": 99}))
    assert "capture of version 99" in complaint("run", "model.pt2")


def test_a_project_takes_no_options():
    assert "Open it with no options" in complaint("a.halfwise", "--weights=b.pt")


def test_an_export_replaces_neither_a_training_checkpoint_nor_the_capture_behind_it():
    model = nn.Linear(2, 2)
    capture(model, torch.ones(2))
    torch.save({"state_dict": model.state_dict(), "epoch": 3}, "last.ckpt")
    before = [Path(name).read_bytes() for name in ("last.ckpt", "model.pt2")]
    words = ["convert", "model.pt2", "--weights=last.ckpt", "--preset=bf16", "-o"]
    assert "holds more than the model's weights" in complaint(*words, "last.ckpt")
    assert "would write over" in complaint(*words, "model.pt2")
    assert [Path(name).read_bytes() for name in ("last.ckpt", "model.pt2")] == before


def test_a_program_is_refused_for_a_buffer_outside_the_state_dict_too():
    model = Lambda(lambda self, x: x + self.mask)
    model.register_buffer("mask", torch.tensor([-1e9]), persistent=False)
    capture(model, torch.ones(1))
    refused = answer("convert", "model.pt2", "--preset=fp16", "-o", "out.pt2", status=1)
    assert [overflow["tensor"] for overflow in refused["overflows"]] == ["mask"]


def test_a_graph_that_branches_in_torchs_own_way():
    model = Lambda(lambda self, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))
    torch.export.save(torch.export.export(model, (torch.ones(2),)), "model.pt2")
    assert "Run the model's source" in complaint("run", "model.pt2")


def test_a_search_survives_a_plan_that_cannot_run():
    model = Lambda(lambda self, x: self.fc(x).tanh() if x.dtype == torch.float16 else self.fc(x), fc=nn.Linear(2, 2))
    capture(model, [torch.randn(2) for _ in range(3)])
    with zipfile.ZipFile("model.pt2") as archive:
        entries = {name: archive.read(name).replace(b"aten.tanh.", b"mine.fused.") for name in archive.namelist()}
    with zipfile.ZipFile("model.pt2", "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    done = command("search", "model.pt2", "--tolerance=0.01", "--device=cpu")
    assert done.returncode == 0 and "A plan that was tried could not run" in done.stdout, done.stderr


def test_the_engine_is_no_command_and_knows_its_requests():
    engine = PROGRAMS / "halfwise-engine"
    assert "is started by halfwise" in subprocess.run([engine, "--help"], capture_output=True, text=True).stderr
    body = b'{"type": "dance"}'
    with subprocess.Popen([engine], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(struct.pack("<4sII", b"HWMS", PROTOCOL_VERSION, len(body)) + body)
        process.stdin.flush()
        length = struct.unpack("<4sII", process.stdout.read(12))[2]
        assert "Install the same version" in json.loads(process.stdout.read(length))["message"]
