"""The cache serves only what is current and whole, keeps to its limit, and is its owner's alone."""

import os
import random
import subprocess
import time
from pathlib import Path

import h5py
import pytest
import torch
import transformers
from safetensors.torch import save_file
from torch import nn

import halfwise
from driving import PROGRAMS, answer, assert_bit_equal, complaint, run, scale

CACHE = Path("cache/halfwise")
WAITING_SOURCE = """
import os, time, torch
def build():
    open("started", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.05)
    return torch.nn.Linear(2, 2), torch.ones(1, 2)
"""


def captures():
    return sorted(CACHE.rglob("*.pt2"))


def flip_a_bit(path, chance):
    """Flips one bit of the file and keeps its size and time, as a bad disk does."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def save_weight(path, value):
    if path.endswith(".h5"):
        with h5py.File(path, "w") as file:
            file["weight"] = torch.full((1, 1), value).numpy()
    else:
        save_file({"weight": torch.full((1, 1), value)}, path)
    os.utime(path, (1e9, 1e9))


def output_with(*options):
    return run({}, *options)[1][0].item()


def planted_entry(name, size, idle_seconds):
    folder = CACHE / "captures" / name
    folder.mkdir(parents=True)
    (folder / "lock").touch()
    (folder / "receipt.json").write_text('{"dependencies": [], "hub_file": null}')
    with open(folder / "model.pt2", "wb") as file:
        file.truncate(size)  # which takes no room
    for path in (*folder.iterdir(), folder):
        os.utime(path, (0, time.time() - idle_seconds))
    return folder


@pytest.fixture
def graph():
    halfwise.capture(scale(1), torch.ones(1, 1), "model.pt2", autocast=False, sizes=False)


@pytest.mark.parametrize("path", ["weights.safetensors", "weights.h5"])
def test_weights_of_the_same_size_and_time_are_read_and_the_old_copy_goes(graph, path):
    for value in (2.0, 3.0):
        save_weight(path, value)
        assert output_with("--weights", path) == value
    [kept] = captures()
    assert output_with("--weights", path) == 3.0 and captures() == [kept]
    assert len([*CACHE.rglob("*.h5")]) == path.endswith(".h5")


def test_a_shard_behind_an_unchanged_index_is_read(graph):
    Path("weights.index.json").write_text('{"weight_map": {"weight": "shard.safetensors"}}')
    for value in (2.0, 3.0):
        save_weight("shard.safetensors", value)
        assert output_with("--weights", "weights.index.json") == value


def test_a_flipped_bit_in_any_file_of_the_cache_changes_no_result(graph):
    save_weight("weights.h5", 5.0)
    chance = random.Random(0)
    assert output_with("--weights", "weights.h5") == 5.0
    for pattern in ("*.pt2", "*.pt2", "*.h5", "*.pt2.crc32", "captures/*/receipt.json"):
        [path] = CACHE.rglob(pattern)
        flip_a_bit(path, chance)
        assert output_with("--weights", "weights.h5") == 5.0
        assert not path.exists()


def test_damaged_further_traces_are_made_again():
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], image_size=8)
    transformers.ResNetModel(config).save_pretrained("net")
    words = ["run", "net", "--device=cpu", "--autocast=bf16"]
    error = answer(*words)["error"]
    [traces], kept = CACHE.rglob("*.traces"), captures()
    flip_a_bit(traces, random.Random(0))
    damaged = traces.read_bytes()
    assert answer(*words)["error"] == error > 0
    assert traces.read_bytes() != damaged and captures() == kept


def test_the_limit_holds_and_what_was_used_longest_ago_goes_first(graph, monkeypatch):
    entries = [planted_entry(f"entry-{index}", 4 * 10**9, 60 * index) for index in (1, 2, 3)]
    forgotten = planted_entry("forgotten", 1, 31 * 86400)
    save_weight("weights.safetensors", 2.0)
    output_with("--weights", "weights.safetensors")
    assert [path.exists() for path in (*entries, forgotten)] == [True, True, False, False]
    listed = answer("cache", status=0)
    assert listed["bytes"] == sum(path.stat().st_size for path in CACHE.rglob("*") if path.is_file())
    assert listed["limit"] == 10**10 and listed["entries"][0]["name"] == "model.pt2"

    monkeypatch.setenv("HALFWISE_CACHE_SIZE", "100")
    assert output_with("--weights", "weights.safetensors") == 2.0
    assert answer("cache", status=0)["entries"] == []
    monkeypatch.setenv("HALFWISE_CACHE_SIZE", "much")
    assert "HALFWISE_CACHE_SIZE" in complaint("cache")


def test_an_earlier_cache_is_closed_and_loses_its_abandoned_files(graph):
    old, new = CACHE / "captures/old.pt2", CACHE / "scratch/new.safetensors"
    for path in (old, new):
        path.parent.mkdir(parents=True)
        path.write_text("values")
    os.utime(old, (0, time.time() - 7200))
    CACHE.chmod(0o755)
    save_weight("weights.safetensors", 2.0)
    output_with("--weights", "weights.safetensors")
    assert (old.exists(), new.exists(), CACHE.stat().st_mode & 0o777) == (False, True, 0o700)


def test_clearing_spares_a_running_command_and_the_installed_packages():
    installed = CACHE / "venv/bin/python"
    installed.parent.mkdir(parents=True)
    installed.write_text("no part of the cache")
    idle = planted_entry("idle", 1000, 0)
    Path("source.py").write_text(WAITING_SOURCE)
    words = [PROGRAMS / "halfwise", "run", "source.py:build", "--device=cpu"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as running:
        while not Path("started").exists() and running.poll() is None:
            time.sleep(0.05)
        try:
            cleared = answer("cache", "--clear", status=0)
        finally:
            Path("go").touch()
    assert running.returncode == 0 and not idle.exists() and cleared["freed"] >= 1000
    assert [(entry["name"], entry["in_use"]) for entry in cleared["entries"]] == [("source.py:build", True)]
    assert answer("cache", "--clear", status=0)["bytes"] == 0
    assert [path for path in CACHE.rglob("*") if path.is_file()] == [installed]


def test_a_shown_model_stays_while_its_window_is_open(monkeypatch):
    Path("window").write_text(f'#!/bin/sh\n"{PROGRAMS}/halfwise" cache --clear\ncp "$1" model.pt2\n')
    Path("window").chmod(0o700)
    monkeypatch.setenv("HALFWISE_EXECUTABLE", str(Path("window").resolve()))
    monkeypatch.setenv("DISPLAY", ":0")
    assert halfwise.show(nn.ReLU(), torch.ones(1), autocast=False, sizes=False).wait() == 0
    assert CACHE.stat().st_mode & 0o777 == 0o700
    assert_bit_equal(run({})[1], [torch.ones(1)])
