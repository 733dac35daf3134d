"""Reads a capture or a plain .pt2 file, one tensor at a time and without running anything in it."""

import functools
import io
import json
import os
import pickle
import struct
import zipfile
from pathlib import Path
from typing import Any

import torch

from halfwise._torch_compat import dtype_from_schema
from halfwise.base.dtypes import dtype_named
from halfwise.errors import HalfwiseError, first_line
from halfwise.io.links import LINKS, parse_links

MANIFEST = "halfwise/capture.json"
BATCHES = "halfwise/batches.json"
SIZES = "halfwise/sizes.json"

# Of a zip entry: the lengths of the name and of the further fields that lie between it and the content.
_LOCAL_HEADER = struct.Struct("<26xHH")


def tensor_in(storage: bytearray | torch.UntypedStorage, meta: dict[str, Any]) -> torch.Tensor:
    """Returns the view of `storage` that `meta`, a tensor's description in torch.export's schema, describes."""
    dtype = dtype_from_schema(meta["dtype"])
    shape, strides = ([entry["as_int"] for entry in meta[key]] for key in ("sizes", "strides"))
    return strided_view(storage, dtype, shape, strides, meta["storage_offset"]["as_int"])


def strided_view(
    storage: bytearray | torch.UntypedStorage, dtype: torch.dtype, shape: list[int], strides: list[int], offset: int = 0
) -> torch.Tensor:
    if not len(storage):
        return torch.empty(shape, dtype=dtype)
    if isinstance(storage, bytearray):
        return torch.frombuffer(storage, dtype=dtype).as_strided(shape, strides, offset)
    return torch.empty(0, dtype=dtype).set_(storage).as_strided(shape, strides, offset)


def map_file(path: str | Path) -> torch.UntypedStorage:
    """Maps a whole file. Its pages are copied on write, so a write never reaches the file."""
    return torch.from_file(str(path), shared=False, size=Path(path).stat().st_size, dtype=torch.uint8).untyped_storage()


class CaptureReader:
    """An open .pt2 file. `manifest` is None unless it is a capture. Entry names leave out the archive's root folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.zip = zipfile.ZipFile(path)
        self.root = self.zip.namelist()[0].partition("/")[0] + "/"
        self.entries = [name.removeprefix(self.root) for name in self.zip.namelist()]
        self.manifest: dict[str, Any] | None = self.json(MANIFEST) if MANIFEST in self.entries else None
        self.links = parse_links(self.json(LINKS), path) if LINKS in self.entries else {}
        """The entries whose bytes lie in other files."""
        self._map_file = functools.cache(map_file)
        self.payloads: dict[str, tuple[str, dict[str, Any]]] = {}
        """For each weight and constant, the entry that holds it and its description in torch.export's schema."""
        for folder in ("data/weights/", "data/constants/"):
            for name, payload in self.json(self.find(folder, "_config.json"))["config"].items():
                self.payloads[name] = (folder + payload["path_name"], payload["tensor_meta"])

    def __enter__(self) -> "CaptureReader":
        return self

    def __exit__(self, *details: object) -> None:
        self.zip.close()

    def find(self, start: str, end: str) -> str:
        return next(entry for entry in self.entries if entry.startswith(start) and entry.endswith(end))

    def read(self, entry: str) -> bytearray:
        return bytearray(self.zip.read(self.root + entry))

    def storage(self, entry: str) -> bytearray | torch.UntypedStorage:
        """Returns an entry's bytes. They are mapped from the file unless the entry is compressed."""
        if link := self.links.get(entry):
            path, start, size = link.file.path, link.offset, link.size
        elif (stored := self.zip.getinfo(self.root + entry)).compress_type == zipfile.ZIP_STORED:
            with open(self.path, "rb") as file:
                lengths = _LOCAL_HEADER.unpack(os.pread(file.fileno(), _LOCAL_HEADER.size, stored.header_offset))
            path, start, size = (
                str(self.path),
                stored.header_offset + _LOCAL_HEADER.size + sum(lengths),
                stored.file_size,
            )
        else:
            return self.read(entry)
        part: torch.UntypedStorage = self._map_file(path)[start : start + size]
        return part

    def json(self, entry: str) -> Any:
        return json.loads(self.read(entry))

    def extra_files(self) -> dict[str, str]:
        entries = [entry for entry in self.entries if entry.startswith("extra/")]
        return {entry.removeprefix("extra/"): self.read(entry).decode(errors="replace") for entry in entries}

    def program(self) -> dict[str, Any]:
        """Returns the JSON of the program that `torch.export.load` would load from the archive."""
        return dict(self.json(self.find("models/", ".json")))

    def input_specs(self) -> list[dict[str, Any]]:
        return list(self.program()["graph_module"]["signature"]["input_specs"])

    def tensors(self) -> list[dict[str, Any]]:
        """Lists the parameters and buffers in the form of a manifest's "tensors", also for a plain .pt2 file."""
        if self.manifest:
            return list(self.manifest["tensors"])
        tensors, first_names = [], dict[str, str]()
        for kind, spec in (item for entry in self.input_specs() for item in entry.items()):
            if kind in ("parameter", "buffer"):
                name = spec[f"{kind}_name"]
                first = first_names.setdefault(repr(self.payloads[name]), name)
                tied = None if first == name else first
                tensors.append({"name": name, "persistent": spec.get("persistent", True), "tied_to": tied})
        return tensors

    def weight_names(self) -> list[str]:
        return [tensor["name"] for tensor in self.tensors() if tensor["persistent"] and not tensor["tied_to"]]

    def weight(self, name: str) -> torch.Tensor:
        entry, meta = self.payloads[name]
        return tensor_in(self.storage(entry), meta)

    def tensor(self, description: dict[str, Any]) -> torch.Tensor:
        """Reads a tensor that the manifest describes, into memory with PyTorch's usual alignment."""
        storage, dtype = self.read(description["file"]), dtype_named(description["dtype"])
        return strided_view(storage, dtype, description["shape"], description["strides"]).clone()

    def sample(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Returns the positional and the keyword arguments with which the archive's program was traced."""
        try:
            content = io.BytesIO(self.read(self.find("data/sample_inputs/", ".pt")))
            args, kwargs = torch.load(content, "cpu", weights_only=True)
        except (pickle.UnpicklingError, EOFError, StopIteration) as error:
            raise HalfwiseError(
                f"The sample inputs in {self.path} cannot be read ({first_line(error)}). "
                "Capture the model on tensors, numbers, lists and dicts."
            ) from error
        return tuple(args), dict(kwargs or {})
