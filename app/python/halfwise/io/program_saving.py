"""Saves an exported program whose weights need not fit in memory.

`torch.export.save` alone would copy each weight.
"""

import json
import struct
import warnings
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO
from unittest import mock

import torch
from torch import nn

from halfwise.base.tensors import spanned_bytes, tensor_meta
from halfwise.io.links import Link

_WEIGHTS = "data/weights/"
_SMALLEST_STREAMED = 2**20
_ALIGNMENT = 64
# A local header, with its field for 64-bit sizes and the head of the field that pads it.
_HEADER_BYTES = 30 + 20 + 4
_PADDING_FIELD = b"FB"


def open_aligned(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Opens a new entry whose content has the alignment of a PyTorch tensor, so that the engine can use it in place."""
    entry = zipfile.ZipInfo(name)
    padding = -(archive.start_dir + _HEADER_BYTES + len(name.encode())) % _ALIGNMENT
    entry.extra = struct.pack(f"<2sH{padding}x", _PADDING_FIELD, padding)
    return archive.open(entry, "w", force_zip64=True)


@dataclass
class OpenArchive:
    """A .pt2 file that is still being written."""

    zip: zipfile.ZipFile
    root: str
    links: dict[str, Link] = field(default_factory=dict)
    """The entries that were not written, since their bytes stay in other files."""

    def add(self, entry: str, tensor: torch.Tensor, link: Link | None = None) -> None:
        if link:
            self.links[entry] = link
            return
        with open_aligned(self.zip, self.root + entry) as content:
            content.write(spanned_bytes(tensor))

    def drop(self, entry: str) -> None:
        """Removes an entry from the zip's directory. Its bytes stay in the file, where no reader finds them."""
        self.zip.filelist.remove(self.zip.NameToInfo.pop(self.root + entry))


def _is_streamed(tensor: torch.Tensor) -> bool:
    """Whether Halfwise writes this weight itself. PyTorch writes the buffers, since it keeps their shared memory."""
    if tensor.layout == torch.strided and not tensor.numel():
        return True  # torch.export.save fails on an empty view of a mapped file
    is_plain = type(tensor) is nn.Parameter and tensor.is_cpu and tensor.layout == torch.strided
    return is_plain and tensor.nbytes >= _SMALLEST_STREAMED


def _add_weights(archive: OpenArchive, weights: dict[str, torch.Tensor]) -> None:
    """Writes the weights, and points the archive's table at them instead of the placeholder that PyTorch saved."""
    table = next(x for x in archive.zip.namelist() if x.startswith(archive.root + _WEIGHTS) and x.endswith(".json"))
    content = json.loads(archive.zip.read(table))
    archive.drop(table.removeprefix(archive.root))
    archive.drop(_WEIGHTS + content["config"][next(iter(weights))]["path_name"])
    entries: dict[tuple[object, ...], str] = {}
    for name, tensor in weights.items():
        key = (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
        if key not in entries:
            entries[key] = f"weight_apart_{len(entries)}"
            archive.add(_WEIGHTS + entries[key], tensor)
        content["config"][name].update(
            path_name=entries[key],
            is_param=isinstance(tensor, nn.Parameter),
            tensor_meta=tensor_meta(tensor),
        )
    archive.zip.writestr(table, json.dumps(content))


def save_program(program: torch.export.ExportedProgram, file: IO[bytes], extra_files: dict[str, str]) -> OpenArchive:
    """Writes the program, and returns the archive, which the caller completes and closes."""
    state = program.state_dict
    streamed = {name: tensor for name, tensor in state.items() if _is_streamed(tensor)}
    with warnings.catch_warnings(), mock.patch.dict(state, dict.fromkeys(streamed, nn.Parameter(torch.zeros(1)))):
        warnings.filterwarnings("ignore", "No complete tensor found")
        torch.export.save(program, file, extra_files=extra_files)
    with ExitStack() as on_failure:
        opened = on_failure.enter_context(zipfile.ZipFile(file, "a"))
        archive = OpenArchive(opened, opened.namelist()[0].partition("/")[0] + "/")
        if streamed:
            _add_weights(archive, streamed)
        on_failure.pop_all()
    return archive
