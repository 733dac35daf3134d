"""A zip entry that does not fit its checksum is refused wherever its bytes are used, and opening reads headers only."""

import io
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from torch import nn

import halfwise
from driving import answer, assert_bit_equal, complaint, convert, listed
from halfwise.errors import HalfwiseError
from halfwise.io.tensor_files import read_tensors

VALUES = torch.arange(1000.0, 1064.0)


def damage(path, values=VALUES):
    """Changes the lowest bit of one stored value."""
    content = bytearray(Path(path).read_bytes())
    content[content.index(values.numpy().tobytes()) + 8] ^= 1
    Path(path).write_bytes(content)


def deflate(path, checksum=None):
    """Packs the archive again. `checksum` goes in the place of those of its storages and arrays."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
        sums = [x.CRC for x in archive.infolist() if x.filename.endswith(("/data/0", ".npy", "weight_0", ".h5"))]
    for old in sums if checksum is not None else ():
        Path(path).write_bytes(Path(path).read_bytes().replace(struct.pack("<I", old), struct.pack("<I", checksum)))


def linear():
    model = nn.Linear(64, 1, bias=False)
    model.weight.data = VALUES[None].clone()
    return model


def save(name):
    if name.endswith(".npz"):
        np.savez(name, w=VALUES.numpy())
    elif name.endswith(".pt2"):
        torch.export.save(torch.export.export(linear(), (torch.ones(1, 64),)), name)
    elif name.endswith(".keras"):
        with h5py.File(weights := io.BytesIO(), "w") as file:
            file["w"] = VALUES.numpy()
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("model.weights.h5", weights.getvalue())
    else:
        torch.save({"w": VALUES[40:50] if name == "view.pt" else VALUES}, name)
    return name


@pytest.mark.parametrize("is_deflated", [False, True], ids=["stored", "deflated"])
@pytest.mark.parametrize("name", ["a.pt", "view.pt", "a.npz", "a.pt2", "a.keras"])
def test_damaged_values_are_neither_converted_nor_copied_nor_scanned(name, is_deflated):
    save(name)
    deflate(name, checksum=1) if is_deflated else damage(name)
    if not is_deflated or name.endswith((".pt", ".npz")):  # the others are inflated on opening
        assert len(listed(name)) == 1
    own = "out.keras" if name == "a.keras" else "out.pt"
    for options in (["--set", "*=bf16", "-o", own], ["-o", own], ["--set", "*=fp64", "-o", "out.safetensors"]):
        assert "checksum" in complaint("convert", name, *options)
    assert "checksum" in complaint("inspect", name, "--stats")
    assert not [*Path().glob("out.*")]


def test_a_large_entry_and_one_of_integers():
    values = torch.arange(3_000_001, dtype=torch.int32)
    torch.save({"ids": values}, "a.pt")
    convert("a.pt", {}, "out.pt")
    damage("a.pt", values[-5:])
    assert "checksum" in complaint("inspect", "a.pt", "--stats")


def test_a_damaged_name_is_found_on_opening():
    torch.save({"weight": VALUES}, "a.pt")
    Path("a.pt").write_bytes(Path("a.pt").read_bytes().replace(b"weight", b"weighs"))
    assert "checksum" in complaint("inspect", "a.pt")


@pytest.mark.parametrize("is_deflated", [False, True], ids=["stored", "deflated"])
def test_a_checksum_of_zero_is_none(is_deflated):
    with torch.utils.serialization.config.patch("save.compute_crc32", is_deflated):
        save("a.pt")
    if is_deflated:
        deflate("a.pt", checksum=0)
    else:
        assert_bit_equal(read_tensors(Path("a.pt")), {"w": VALUES})
    convert("a.pt", {"*": "fp16"}, "out.pt")
    assert_bit_equal(torch.load("out.pt"), {"w": VALUES.half()})


def test_a_run_refuses_damaged_weights_and_inputs():
    x = VALUES[None] + 0.5
    halfwise.capture(linear(), x, "model.pt2", autocast=False, sizes=False)
    torch.save({"weight": VALUES[None]}, "other.pt")
    answer("run", "model.pt2", status=0)
    damage("other.pt")
    assert "checksum" in complaint("run", "model.pt2", "--weights", "other.pt")
    with pytest.raises(HalfwiseError, match="checksum"):
        read_tensors(Path("other.pt"))

    intact = Path("model.pt2").read_bytes()
    damage("model.pt2")
    assert "checksum" in complaint("run", "model.pt2")
    assert "checksum" in complaint("convert", "model.pt2", "-o", "out.pt2")
    Path("model.pt2").write_bytes(intact.replace(x.numpy().tobytes(), VALUES.numpy().tobytes()))
    assert "checksum" in complaint("run", "model.pt2")
