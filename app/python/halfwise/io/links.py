"""Links: entries of a capture whose bytes stay in a checkpoint's files. See docs/formats.md."""

import bisect
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from halfwise.base.tensors import spanned_bytes
from halfwise.errors import HalfwiseError

LINKS = "halfwise/links.json"

_BYTES_COMPARED = 4096


@dataclass(frozen=True)
class LinkedFile:
    """A file that links point into, with the size and the time that tell whether it has changed."""

    path: str
    size: int
    modified: int
    """The time of the last change, in nanoseconds."""

    @staticmethod
    def at(path: str) -> "LinkedFile | None":
        try:
            status = os.stat(path)
        except OSError:
            return None
        return LinkedFile(path, status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class Link:
    """A range of bytes in a file."""

    file: LinkedFile
    offset: int
    size: int


class MappedFiles:
    """The files that this process has mapped now. They tell where a tensor lies on disk, whichever library read it."""

    def __init__(self) -> None:
        try:
            lines = Path("/proc/self/maps").read_text("utf-8", "replace").split("\n")
        except OSError:
            lines = []
        self._ranges: list[tuple[int, int, int, str]] = []
        for addresses, _, offset, _, _, *path in (line.split(maxsplit=5) for line in lines if "/" in line):
            start, end = (int(address, 16) for address in addresses.split("-"))
            self._ranges.append((start, end, int(offset, 16), path[0]))

    def _holding(self, tensor: torch.Tensor) -> Link | None:
        """Returns the bytes from which the tensor was mapped, if any, whether or not it has been written to since."""
        if type(tensor.data) is not torch.Tensor or not tensor.is_cpu or tensor.layout != torch.strided:
            return None
        address, size = tensor.data_ptr(), len(spanned_bytes(tensor))
        index = bisect.bisect(self._ranges, address, key=lambda mapping: mapping[0]) - 1
        if index < 0 or not size:
            return None
        start, end, offset, path = self._ranges[index]
        file = LinkedFile.at(path) if address + size <= end else None
        return Link(file, offset + address - start, size) if file else None

    def link_for(self, tensor: torch.Tensor, stored: torch.Tensor) -> Link | None:
        """Returns the bytes on disk that can stand for `tensor`, or None.

        `stored` must have the values of `tensor`, and be as a checkpoint's reader returned it.
        """
        is_alike = (tensor.dtype, tensor.shape, tensor.stride()) == (stored.dtype, stored.shape, stored.stride())
        if not is_alike or not (link := self._holding(stored)):
            return None
        start = spanned_bytes(stored)[:_BYTES_COMPARED]
        with open(link.file.path, "rb") as file:  # a reader may have swapped the bytes in its own pages
            return link if os.pread(file.fileno(), len(start), link.offset) == start else None


def describe_links(links: Mapping[str, Link]) -> dict[str, Any]:
    """Returns the content of a capture's links.json."""
    files = {file: index for index, file in enumerate(dict.fromkeys(link.file for link in links.values()))}
    entries = {entry: [files[link.file], link.offset, link.size] for entry, link in links.items()}
    return {"files": [*map(asdict, files)], "entries": entries}


def parse_links(description: dict[str, Any], capture: Path) -> dict[str, Link]:
    """Reads a capture's links.json. Refuses the capture if a linked file has changed or gone."""
    files = [LinkedFile(**file) for file in description["files"]]
    for file in files:
        if (found := LinkedFile.at(file.path)) != file:
            raise HalfwiseError(
                f"{capture} leaves its weights in {file.path}, which has {'changed' if found else 'moved or gone'} "
                "since it was captured. Capture the model again."
            )
    return {entry: Link(files[index], offset, size) for entry, (index, offset, size) in description["entries"].items()}
