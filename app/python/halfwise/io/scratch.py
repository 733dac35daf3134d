"""Keeps tensors in mapped temporary files, where together they may be larger than memory."""

import os
import re
import tempfile
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from halfwise.io.cache import cache_folder

_SMALLEST_IN_FILE = 2**16
# What loaders make, join and convert weights with.
_MAKERS = {torch.empty, torch.cat, torch.stack, torch.Tensor.to, torch.Tensor.contiguous, torch.Tensor.clone}


def memory_budget(usual: float = 2**30) -> float:
    """Returns HALFWISE_MEMORY in bytes, or `usual`. A value that is no size is left for the engine to refuse."""
    typed = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]?)(ib|b|)\s*", os.environ.get("HALFWISE_MEMORY", "").lower())
    if not typed:
        return usual
    return float(typed[1]) * float(1024 if typed[3] == "ib" else 1000) ** ["", *"kmgt"].index(typed[2])


def _in_file(like: torch.Tensor) -> torch.Tensor | None:
    """Returns an uninitialised tensor that is mapped from a new file, or None if the cache has no room for it.

    The file is unlinked at once, so it goes with the tensor. It avoids /tmp, which may be held in memory.
    """
    try:
        with tempfile.NamedTemporaryFile(dir=cache_folder("scratch")) as file:
            os.posix_fallocate(file.fileno(), 0, like.nbytes)  # a full disk would otherwise end the process
            values = torch.from_file(file.name, shared=True, size=like.numel(), dtype=like.dtype, device="cpu")
    except (OSError, RuntimeError):
        return None
    return values.new_empty(0).set_(values.untyped_storage(), 0, like.shape, like.stride())


class LoadingIntoScratch(TorchFunctionMode):
    """A mode around a library's model loader. The weights that the loader allocates take memory up to a budget, and
    the later ones get files in the cache while that has room."""

    def __init__(self) -> None:
        super().__init__()
        self._left = memory_budget()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        is_new = func in _MAKERS and "out" not in kwargs and not (args and result is args[0])
        if not is_new or type(result) is not torch.Tensor or result.requires_grad or result.is_quantized:
            return result
        if not result.is_cpu or result.layout != torch.strided or result.nbytes < _SMALLEST_IN_FILE:
            return result
        self._left -= result.nbytes
        place = _in_file(torch.empty_like(result, device="meta")) if self._left < 0 else None
        return result if place is None else place if func is torch.empty else place.copy_(result)
