"""HDF5, Keras and .npz files, read and written in C++, against h5py and NumPy."""

import json
import random
import zipfile

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from driving import answer, assert_bit_equal, complaint, convert, listed


def as_safetensors(source, rules=None):
    convert(source, rules or {}, "all.safetensors")
    return load_file("all.safetensors")


def native(array):
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))


@pytest.mark.parametrize("seed", range(6))
def test_any_layout_of_a_dataset_converts_and_keeps_it(seed):
    chance, arrays = random.Random(seed), {}
    with h5py.File("in.h5", "w", libver=chance.choice(["earliest", ("v110", "v110")]), track_order=seed % 2) as file:
        for index in range(12):
            shape = [chance.randint(0, 9) for _ in range(chance.randint(0, 3))] if index else [3, 700, 600]
            array = arrays[f"g{index % 3}/d{index}"] = np.array(
                torch.randn(shape).numpy(), chance.choice(["<f2", "<f4", ">f4", ">f8"])
            )
            options = {"compression": chance.choice([None, "gzip", "lzf"]), "shuffle": chance.random() < 0.5}
            file.create_dataset(f"g{index % 3}/d{index}", data=array, **(options if array.ndim and array.size else {}))
    assert_bit_equal(as_safetensors("in.h5"), {name.replace("/", "."): native(array) for name, array in arrays.items()})

    convert("in.h5", {"*": "fp16"}, "out.h5")
    with h5py.File("in.h5") as before, h5py.File("out.h5") as after:
        assert list(after) == list(before)
        for name, array in arrays.items():
            assert_bit_equal(native(after[name][...]), native(array).half())
            for setting in ("chunks", "compression", "shuffle", "maxshape"):
                assert getattr(after[name], setting) == getattr(before[name], setting)


@pytest.mark.parametrize("chunks", [(2, 5, 700), (3, 2000, 10), (1, 1, 1700)])
def test_chunks_that_cut_across_the_pieces(chunks):
    values = torch.arange(3 * 2000 * 1700).view(3, 2000, 1700).float()[:, : 2000 if chunks[1] > 5 else 300]
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("w", data=values.numpy(), chunks=chunks)
    convert("in.h5", {"*": "fp64"}, "out.h5")
    with h5py.File("out.h5") as file:
        assert torch.equal(native(file["w"][...]), values.double())


def test_all_that_is_no_tensor_survives_in_hdf5():
    with h5py.File("in.h5", "w", userblock_size=512) as file:
        file.attrs.update(model_config="é" * 100_000, layer_names=np.array([b"a", b"bc"]), empty=h5py.Empty("f"))
        kernel = file.create_dataset("dense/kernel", data=np.ones(4, "f4"), fillvalue=0.5, maxshape=(None,))
        kernel.attrs.update(units=4, owner=file["dense"].ref)
        file["tied"], file["soft"], file["far"] = kernel, h5py.SoftLink("/dense"), h5py.ExternalLink("other.h5", "/w")
        file["dense/loop"] = file["/"]
        file["words"], file["records"] = ["a", "é"], np.array([(1, 2.5)], "i4,f8")
        file["references"] = np.array([kernel.ref], h5py.ref_dtype)
    with open("in.h5", "r+b") as raw:
        raw.write(b"a preamble")
    assert {name: tensor["tied_to"] for name, tensor in listed("in.h5").items()} == {
        "dense.kernel": None,
        "tied": "dense.kernel",
    }

    assert not convert("in.h5", {"tied": "fp16"}, "out.h5")["left_out"]
    with h5py.File("out.h5") as file:
        kernel = file["dense/kernel"]
        assert (kernel.dtype, kernel.fillvalue, kernel.maxshape, kernel.attrs["units"]) == ("f2", 0.5, (None,), 4)
        assert file["tied"] == kernel == file[file["references"][0]] and file[kernel.attrs["owner"]] == file["soft"]
        assert (file.attrs["model_config"], file.attrs["layer_names"].tolist()) == ("é" * 100_000, [b"a", b"bc"])
        assert (list(file["words"].asstr()), file["records"][0].item()) == (["a", "é"], (1, 2.5))
        assert file.get("far", getlink=True).filename == "other.h5" and file["dense/loop"] == file["/"]
    with open("out.h5", "rb") as raw:
        assert raw.read(10) == b"a preamble"
    left_out = " ".join(convert("in.h5", {}, "out.pt")["left_out"])
    assert all(word in left_out for word in ("model_config", "words", "records", "soft"))


def keras_archive(kernel):
    with h5py.File("model.weights.h5", "w") as file:
        file["layers/dense/vars/0"] = kernel.view(torch.int16).numpy().view("V2")
        file["layers/dense/vars/0"].attrs["dtype"] = "bfloat16"
        file["layers/dense/vars/1"] = np.ones(2, "f4")
    with zipfile.ZipFile("model.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({"class_name": "Sequential"}))
        archive.write("model.weights.h5")


def test_keras_stores_bf16_as_opaque_bytes_with_an_attribute():
    kernel = torch.randn(3, 2).bfloat16()
    keras_archive(kernel)
    for source in ("model.keras", "model.weights.h5"):
        assert_bit_equal(as_safetensors(source)["layers.dense.vars.0"], kernel)

    convert("model.keras", {"*.0": "fp32", "*.1": "bf16"}, "out.keras")
    with zipfile.ZipFile("out.keras") as archive, h5py.File(archive.open("model.weights.h5")) as file:
        assert json.loads(archive.read("config.json")) == {"class_name": "Sequential"}
        wide, narrow = file["layers/dense/vars"].values()
        assert_bit_equal(native(wide[...]), kernel.float())
        assert (dict(wide.attrs), narrow.dtype, dict(narrow.attrs)) == ({}, "V2", {"dtype": "bfloat16"})
    assert answer("inspect", "out.keras")["plan"]
    assert convert("model.keras", {}, "out.weights.h5")["left_out"] == ["config.json"]
    assert "configuration" in complaint("convert", "model.weights.h5", "-o", "other.keras")


def test_a_keras_asset_named_like_a_pickle_is_not_taken_for_the_checkpoint():
    keras_archive(torch.ones(3, 2).bfloat16())
    with zipfile.ZipFile("model.keras", "a") as archive:
        archive.writestr("assets/data.pkl", b"\x80\x02}.")
    assert answer("inspect", "model.keras")["format"] == "keras"


def test_an_older_keras_file_has_bf16_with_no_attribute():
    kernel = torch.randn(3, 2).bfloat16()
    with h5py.File("in.h5", "w") as file:
        file["kernel"] = kernel.view(torch.int16).numpy().view("V2")
    assert not listed("in.h5")
    with h5py.File("in.h5", "a") as file:
        file.attrs["keras_version"] = "3.0.0"
    assert_bit_equal(as_safetensors("in.h5"), {"kernel": kernel})
    assert "Keras cannot load bf16" in convert("in.h5", {}, "out.h5")["notes"][0]


def test_any_name_comes_back_from_hdf5():
    state = {name: torch.randn(2) for name in ("a", "a.b", "a/b", "a_b", ".", "..x", "x.", "é 名", "c..d")}
    save_file(state, "in.safetensors")
    convert("in.safetensors", {}, "out.h5")
    assert_bit_equal(as_safetensors("out.h5"), state)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_arrays_in_any_order_of_axes_and_bytes(save):
    values = torch.randn(30, 40, 5).numpy()
    arrays = {
        "c": values,
        "fortran": np.asfortranarray(values),
        "big": values.astype(">f8"),
        "scalar": np.array(2.5, "f2"),
    }
    arrays |= {"block/steps": np.arange(3), "z": values.astype(">c8"), "none": np.zeros((0, 2), "f4")}
    save("in.npz", **arrays, config=np.array({"a": 1}), words=np.array(["a"]))
    wanted = {name.replace("/", "."): native(array) for name, array in arrays.items()}
    assert_bit_equal(
        as_safetensors("in.npz", {"*": "bf16"}),
        {k: x.bfloat16() if x.is_floating_point() else x for k, x in wanted.items()},
    )
    assert convert("in.npz", {}, "out.pt")["left_out"] == ["config", "words"]
