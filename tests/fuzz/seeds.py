"""Writes small, valid inputs for each fuzz target into FOLDER/TARGET. Targets.cpp describes their forms."""

import argparse
import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import torch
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


def safetensors():
    tensors = {
        "model.fc.weight": torch.ones(2, 2, dtype=torch.int8),
        "model.fc.scale": torch.ones(()),
        "ema.w": torch.ones(0),
    }
    whole = save(tensors, {"format": "pt"})
    end = 8 + int.from_bytes(whole[:8], "little")
    return [whole, whole[8:end] + b"\n" + whole[end:]]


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


if __name__ == "__main__":
    for target, seeds in {"pickle": pickles, "safetensors": safetensors, "pt2": archives, "plan": plans}.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seeds()):
            (folder / f"seed-{index}").write_bytes(seed)
