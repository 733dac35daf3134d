"""Converts a model's weights for eager passes under a plan, and leaves the stored ones as they are."""

import torch
from torch import nn

from halfwise.io.scratch import Scratch

_ALIGNMENT = 64


class WeightCopies:
    """Makes fresh copies of weights for one pass after another. A copy in a scratch file reuses that file.

    Kernels choose their order of addition by alignment, which a mapped checkpoint does not keep. With `aligned`,
    misaligned weights are copied too.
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
