"""Small files that stand for enormous ones, and numbers that a graph cannot hold, are refused as bad input."""

import json
import resource
import struct
import subprocess
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import halfwise
from driving import PROGRAMS, Lambda, answer, complaint, listed
from halfwise.errors import HalfwiseError
from halfwise.io.tensor_files import read_tensors

ADDRESS_SPACE = 1_500_000_000


def capped(*words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))

    return subprocess.run([PROGRAMS / "halfwise", *words], capture_output=True, text=True, timeout=60, preexec_fn=cap)


def refusal(*words):
    done = capped(*words)
    assert done.returncode == 2, done.stderr
    return done.stderr


def with_entry_edited(path, ending, edit):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("edited.pt2", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in entries.items():
            archive.writestr(name, edit(content.decode()) if name.endswith(ending) else content)
    return "edited.pt2"


@pytest.mark.parametrize(
    "instructions", [b"]", b"(", b"2", b"\x94", b"\x85", b"\x8c\x01a", b"20", b"2a"], ids=lambda codes: codes.hex()
)
def test_a_flood_of_pickled_values(instructions):
    with zipfile.ZipFile("a.pt", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a/data.pkl", b"\x80\x04]" + instructions * (60_000_000 // len(instructions)) + b".")
    assert "Halfwise's limit" in refusal("inspect", "a.pt")
    with pytest.raises(HalfwiseError, match="compressed pickle"):
        read_tensors(Path("a.pt"))


def test_a_long_history_beside_the_weights_opens():
    torch.save({"w": torch.ones(2), "losses": [0.5] * 2_000_000}, "a.pt")
    assert capped("inspect", "a.pt").returncode == 0


@pytest.mark.parametrize("item", ["0,", "{},", '"",', "[[]],"])
def test_a_flood_of_json_values(item):
    flood = f"[{item * 15_000_000}0]"
    save_file({"w": torch.ones(1)}, "a.safetensors")
    Path("plan.json").write_text(f'{{"halfwise_plan": 1, "rules": [], "pins": {flood}}}')
    assert "700.0 MB" in refusal("convert", "a.safetensors", "--plan", "plan.json", "-o", "out.pt")
    Path("index.json").write_text(f'{{"weight_map": {flood}}}')
    assert "700.0 MB" in refusal("inspect", "index.json")
    header = f'{{"w": {{"dtype": "F32", "shape": {flood}}}}}'.encode()
    Path("b.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    assert "700.0 MB" in refusal("inspect", "b.safetensors")


def test_names_that_make_millions_of_modules():
    save_file({f"{index}{'.a' * 190}": torch.ones(0) for index in range(8_000)}, "a.safetensors")
    assert "modules" in refusal("inspect", "a.safetensors")


@pytest.mark.parametrize(
    ("count", "shape", "chunks"),
    [(1, (2**20, 2**20), (64, 64)), (1, (2**40,), None), (100, (2**27,), None), (1, (10**4, 10**4), (1, 1))],
    ids=["chunked", "contiguous", "many", "tiny chunks"],
)
def test_datasets_that_were_never_written(count, shape, chunks):
    with h5py.File("a.h5", "w") as file:
        for index in range(count):
            file.create_dataset(str(index), shape, "f4", chunks=chunks)
    assert "never written" in refusal("inspect", "a.h5", "--stats")
    assert "never written" in refusal("convert", "a.h5", "-o", "out.pt")


def test_a_broadcast_or_a_header_beyond_all_reason():
    torch.save({"w": torch.ones(1).expand(10**6, 10**6)}, "a.pt")
    assert "4.0 TB" in refusal("inspect", "a.pt", "--stats")
    with pytest.raises(HalfwiseError, match="far more than it stores"):
        read_tensors(Path("a.pt"))
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("w.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)})
    assert "beyond" in refusal("inspect", "a.npz")


def test_repeats_within_reason_are_read():
    torch.save({"w": torch.full((1,), 2.0).expand(2000, 2000)}, "a.pt")
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("w", (600, 600), "f4", chunks=(4, 4), fillvalue=2)[0, 0] = 1
    assert listed("a.pt", "--stats")["w"]["stats"]["max"] == 2
    assert [listed("a.h5", "--stats")["w"]["stats"][key] for key in ("min", "max")] == [1, 2]


def test_numbers_and_types_in_a_capture():
    model = Lambda(lambda self, x: (self.fc(x) + torch.zeros(2, 2)).transpose(0, 1), fc=nn.Linear(2, 2))
    halfwise.capture(model, torch.ones(2, 2), "model.pt2", autocast=False, sizes=False)
    answer("run", with_entry_edited("model.pt2", ".json", str), status=0)

    def with_argument(operator, name, value):
        def edit(text):
            trace = json.loads(text)
            [node] = [node for node in trace["graph"]["nodes"] if f".{operator}." in node["target"]]
            given = value or node["inputs"][0]["arg"]
            node["inputs"] = [x for x in node["inputs"] if x["name"] != name] + [{"name": name, "arg": given}]
            return json.dumps(trace)

        return complaint("run", with_entry_edited("model.pt2", "traces/0.json", edit))

    assert "2.5 is not a whole number" in with_argument("zeros", "size", {"as_ints": [2.5, 2]})
    assert "between" in with_argument("transpose", "dim0", {"as_int": 2**63})
    assert "between 1 and 4" in with_argument("zeros", "memory_format", {"as_memory_format": 5})
    assert "4294967303" in with_argument("zeros", "dtype", {"as_scalar_type": 2**32 + 7})
    assert "'dtype' that is no" in with_argument("zeros", "dtype", {"as_int": 99})
    assert "'dim0' that is no int" in with_argument("transpose", "dim0", {"as_float": 0.5})
    assert "'dim0' that is no int" in with_argument("transpose", "dim0", {"as_none": True})
    assert "Tensor in the place of int" in with_argument("transpose", "dim0", None)
    assert "unknown argument 'dim2'" in with_argument("transpose", "dim2", {"as_int": 0})

    for old, new in [('"stored": 0', '"stored": 0.5'), ('"form": 0', f'"form": {2**64}'), ("[2, 2]", "[2, 2.5]")]:

        def edit(text, old=old, new=new):
            return json.dumps(json.loads(text)).replace(old, new)

        assert "whole number" in complaint("run", with_entry_edited("model.pt2", "capture.json", edit))

    flooded = with_entry_edited("model.pt2", "traces/0.json", lambda text: f'{{"a": [{"{}," * 9_000_000}0], {text[1:]}')
    assert "700.0 MB" in complaint("run", flooded)
