"""The weights that an eager pass under a plan computes with, for a model that may be larger than memory."""

import os
import tempfile
from pathlib import Path

import torch
from torch import nn

from halfwise.errors import HalfwiseError
from halfwise.links import MappedFiles

_MOST_IN_MEMORY = 2**30
_ALIGNMENT = 64


def _in_scratch_file(like: torch.Tensor) -> torch.Tensor:
    """The file has no name once it is mapped, so it goes with the tensor. /tmp may itself be memory."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "halfwise", "scratch")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, like.nbytes)  # a full disk would otherwise end the process
            values = torch.from_file(file.name, shared=True, size=like.numel(), dtype=like.dtype)
    except OSError as error:
        raise HalfwiseError(
            f"A copy of the weights cannot be written to {folder}: {error.strerror}. "
            "Make room there, or set XDG_CACHE_HOME to a folder on another disk."
        ) from error
    return values.as_strided(like.shape, like.stride())


class WeightCopies:
    """Converts each parameter once. Copies of those that lie in files go to files too, past the first GiB.

    Kernels choose their order of addition by alignment, which a checkpoint does not keep. `aligned` restores it.
    """

    def __init__(self, aligned: bool) -> None:
        self._aligned = aligned
        self._files = MappedFiles()
        self._copies: dict[tuple[int, torch.dtype], torch.Tensor] = {}
        self._bytes = 0

    def of(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if not isinstance(tensor, nn.Parameter):
            return tensor.to(dtype, copy=True)  # a pass may write to it
        if not self._files.holding(tensor):
            return tensor.to(dtype)
        if tensor.dtype == dtype and not (self._aligned and tensor.data_ptr() % _ALIGNMENT):
            return tensor
        if (key := (id(tensor), dtype)) not in self._copies:
            like = torch.empty_like(tensor, dtype=dtype, device="meta")
            self._bytes += like.nbytes
            fits = self._bytes <= _MOST_IN_MEMORY
            place = torch.empty_like(like, device="cpu") if fits else _in_scratch_file(like)
            self._copies[key] = place.copy_(tensor)
        return self._copies[key]
