"""Writes small, valid inputs for each fuzz target into FOLDER/TARGET. Targets.cpp describes their forms."""

import argparse
import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import gguf
import numpy as np
import torch
from onnx import TensorProto, helper
from safetensors.torch import save
from torch import nn

import halfwise


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 2, bias=False)
        self.register_buffer("shift", torch.ones(2), persistent=False)

    def forward(self, x):
        with torch.no_grad():
            shift = self.shift * torch.tensor([2.0])
        return self.fc(x).chunk(2)[0].float() + shift


def saved(value, **options):
    buffer = io.BytesIO()
    torch.save(value, buffer, **options)
    return buffer.getvalue()


def pickles():
    base, marked = torch.arange(12.0), torch.ones(2)
    marked.note = "an attribute"
    values = [
        nn.BatchNorm1d(2).state_dict(),
        {
            "a": base[:6],
            "b": base[4:],
            "turned": base.view(3, 4).t(),
            "again": base[:6],
            "bits": base.view(torch.int32),
        },
        {"epoch": 3, "args": argparse.Namespace(w=marked), "ema": [base, {0: base[3:4].expand(5)}], "set": {1.5}},
        {"fc.weight": base.to(torch.float8_e4m3fn), "fc.scale": base[0], "z": torch.ones(2, dtype=torch.cfloat).conj()},
        {"sparse": torch.eye(2).to_sparse(), "empty": torch.zeros(2, 0), "parameter": nn.Parameter(base.half())},
        nn.Sequential(*[nn.Linear(2, 2)] * 2),
    ]
    for value in values:
        for protocol in (2, 4):
            try:
                archive = zipfile.ZipFile(io.BytesIO(saved(value, pickle_protocol=protocol)))
            except RuntimeError:  # two dtypes in one storage
                archive = zipfile.ZipFile(io.BytesIO(saved(dict(list(value.items())[:-1]), pickle_protocol=protocol)))
            yield archive.read("archive/data.pkl")
    yield saved(values[0], _use_new_zipfile_serialization=False)
    yield (
        b"\x80\x02c__torch__\nM\n)\x81}X\x06\x00\x00\x00weight"
        + zipfile.ZipFile(io.BytesIO(saved(base))).read("archive/data.pkl")[2:-1]
        + b"sb."
    )


def with_open_header(whole):
    end = 8 + int.from_bytes(whole[:8], "little")
    return whole[8:end] + b"\n" + whole[end:]


def safetensors():
    tensors = {
        "model.fc.weight": torch.ones(2, 2, dtype=torch.int8),
        "model.fc.scale": torch.ones(()),
        "ema.w": torch.ones(0),
    }
    whole = save(tensors, {"format": "pt"})
    return [whole, with_open_header(whole)]


def in_the_open(path):
    def shortened(pairs):
        return {
            key: value for key, value in pairs if key not in ("stack_trace", "from_node", "torch_fn", "source_fn_stack")
        }

    archive, parts = zipfile.ZipFile(path), []
    for name in archive.namelist():
        content = archive.read(name)
        if name.endswith(".json"):
            content = json.dumps(json.loads(content, object_pairs_hook=shortened), separators=(",", ":")).encode()
        parts.append(b"\n@@@ " + name.split("/", 1)[1].encode() + b"\n" + content)
    return b"".join(parts)


def archives():
    with tempfile.TemporaryDirectory() as folder:
        path, x = Path(folder, "model.pt2"), torch.ones(2, 2)
        torch.export.save(torch.export.export(Model(), (x,)), path)
        yield from (path.read_bytes(), in_the_open(path))
        halfwise.capture(Model(), x, path, autocast=False)
        yield in_the_open(path)


def plans():
    matches = ["*", "type:LayerNorm", "own:block.[01]", "input:x", "block.*.bias", "head.weight"]
    rules = [
        {"match": match, "dtype": dtype} for match, dtype in zip(matches, ["fp16", "fp32", "bf16"] * 2, strict=True)
    ]
    names = ["embed.weight", "block.0.fc.weight", "block.0.fc.bias", "block.1.norm.weight", "head.weight"]
    plain = {"halfwise_plan": 1, "rules": rules}
    whole = plain | {
        "autocast": "bf16",
        "method": "encode",
        "repairs": [{"kind": "no_kernel", "module": "block.0", "op": "aten.stft.default", "source": "a.py:1"}],
        "resolved": {"rules": rules, "autocast": "bf16", "tensors": dict.fromkeys(names, "fp16")},
    }
    return [
        json.dumps(plain).encode(),
        json.dumps(whole).encode(),
        f"// a comment\n{json.dumps(plain)}".encode("utf-16"),
    ]


def ggufs():
    kinds = list(gguf.GGML_QUANT_SIZES.items())
    for start in range(0, len(kinds), 4):
        with tempfile.TemporaryDirectory() as folder:
            writer = gguf.GGUFWriter(Path(folder, "a.gguf"), "llama", split_max_tensors=2 if start % 8 else 0)
            writer.add_array("words", [["a", "bc"], ["d"]])
            writer.add_custom_alignment(8)
            for kind, (_, size) in kinds[start : start + 4]:
                writer.add_tensor(f"blk.{kind.name}", np.ones((1, size), np.uint8), raw_dtype=kind)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
            yield b"".join(path.read_bytes() for path in sorted(Path(folder).iterdir()))


def onnx_models():
    def tensor(name, kind, *shape):
        return helper.make_tensor(name, getattr(TensorProto, kind), shape, np.ones(shape, int).flatten())

    def parts(kind, codes, scales, zeros=None):
        return [tensor("w", kind, *codes), tensor("s", "FLOAT", *scales), tensor("z", kind, *(zeros or scales))]

    node = helper.make_node
    external = TensorProto(name="e", data_type=TensorProto.FLOAT16, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "a.onnx", "offset": "2", "length": "4"}.items():
        external.external_data.add(key=key, value=value)
    scaling = [node("Cast", ["y"], ["c"]), node("Mul", ["a", "s"], ["m"]), node("Mul", ["c", "m"], ["out"])]
    inner = helper.make_graph([node("Constant", [], ["k"], value=tensor("", "DOUBLE", 6))], "", [], [], [external])
    graphs = [
        ([node("DequantizeLinear", [*"wsz"], ["y"], axis=1, block_size=2)], parts("INT4", [2, 5], [2, 3])),
        ([node("Gather", [*"wi"], ["g"]), node("DequantizeLinear", [*"gsz"], ["y"])], parts("UINT8", [2, 3], [])),
        ([node("MatMulInteger", [*"xwqz"], ["y"]), *scaling], parts("INT8", [2, 3], [3])),
        ([node("DynamicQuantizeLSTM", [*"xwwbbbbbszsz"], ["y"])], parts("INT8", [1, 2, 4], [1, 4])),
        (
            [node("MatMulNBits", [*"xwszg"], ["y"], K=7, N=2, bits=4, block_size=4)],
            [*parts("UINT8", [2, 2, 2], [2, 2], [2, 1]), tensor("g", "INT32", 8)],
        ),
        (
            [node("GatherBlockQuantized", [*"wisz"], ["y"], bits=4, block_size=4)],
            parts("UINT8", [2, 4], [2, 2], [2, 1]),
        ),
        ([node("If", ["c"], ["y"], then_branch=inner)], [TensorProto(name="r", data_type=17, raw_data=b"1")]),
    ]
    for nodes, tensors in graphs:
        yield helper.make_model(helper.make_graph(nodes, "", [], [], tensors)).SerializeToString()


def compressed_folders():
    def ones(dtype, *shape):
        return torch.ones(shape).to(dtype)

    words, small = torch.int32, torch.float8_e4m3fn
    packed = {"_packed": ones(words, 2, 1), "_scale": ones(torch.half, 2, 2), "_shape": torch.tensor([2, 8])}
    layers = [
        (
            {"num_bits": 3, "group_size": 4, "symmetric": False},
            packed | {"_zero_point": ones(words, 1, 2), "_g_idx": ones(words, 8)},
        ),
        (
            {"type": "float", "strategy": "block", "block_structure": [2, 3]},
            {"": ones(small, 3, 4), "_scale": torch.ones(2, 2)},
        ),
        (
            {"type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 2},
            {"_packed": ones(torch.uint8, 2, 2), "_scale": ones(small, 2, 2), "_global_scale": torch.ones(1)},
        ),
    ]
    for (weights, parts), target in zip(layers, ["re:.*f[a-c]+$", "Linear", "fc"], strict=True):
        config = {"config_groups": {"a": {"targets": [target], "weights": weights}}, "ignore": ["head"]}
        whole = save({f"fc.weight{name}": values for name, values in parts.items()})
        yield json.dumps({"quantization_config": config}).encode() + b"\n" + with_open_header(whole)


if __name__ == "__main__":
    makers = {"pickle": pickles, "safetensors": safetensors, "pt2": archives, "plan": plans}
    for target, seeds in (makers | {"gguf": ggufs, "onnx": onnx_models, "compressed": compressed_folders}).items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seeds()):
            (folder / f"seed-{index}").write_bytes(seed)
