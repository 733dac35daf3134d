"""The weights that an eager pass under a plan computes with."""

import torch
from torch import nn

from halfwise.scratch import Scratch

_ALIGNMENT = 64


class WeightCopies:
    """Fresh copies for one pass after another. Those that lie in files keep their files.

    Kernels choose their order of addition by alignment, which a mapped checkpoint does not keep. `aligned` restores it.
    """

    def __init__(self, aligned: bool) -> None:
        self._aligned = aligned
        self._scratch = Scratch()
        self._files: dict[tuple[int, torch.dtype], torch.Tensor | None] = {}

    def of(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if type(tensor) is not nn.Parameter:  # a pass may write to a buffer
            return tensor.to(dtype, copy=not isinstance(tensor, nn.Parameter))
        is_misplaced = self._aligned and tensor.layout == torch.strided and tensor.data_ptr() % _ALIGNMENT
        if tensor.dtype == dtype and not is_misplaced:
            return tensor
        if (key := (id(tensor), dtype)) not in self._files:
            self._files[key] = self._scratch.file_for(tensor, dtype)
        place = self._files[key]
        return tensor.to(dtype, copy=True) if place is None else place.copy_(tensor)
