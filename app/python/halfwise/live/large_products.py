"""Speeds up the eager passes over a large model that a capture needs only for guards or labels."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from halfwise._torch_compat import pytree
from halfwise.runtime import HALVES, cast_floats, is_convertible

_PRODUCTS = {functional.linear, torch.addmm, torch.matmul, torch.Tensor.matmul, torch.Tensor.__matmul__}
_PRODUCTS |= {torch.conv1d, torch.conv2d, torch.conv3d}
_SMALLEST_LARGE = 2**19
_VALUES_AT_ONCE = 2**22


class LargeProductReached(BaseException):
    """Ends a pass at its first large product. The model's `except Exception` lets it through."""


def _linear_by_rows(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Computes `linear` in fp32 on a few rows of the weight at a time. A whole vocabulary could take gigabytes."""
    wide, rows = input.float(), max(1, _VALUES_AT_ONCE // weight.shape[-1])
    weights = weight.split(rows)
    biases = [None] * len(weights) if bias is None else bias.float().expand(len(weight)).split(rows)
    parts = [functional.linear(wide, w.float(), b).to(weight.dtype) for w, b in zip(weights, biases, strict=True)]
    return torch.cat(parts, -1)


class LargeProducts(TorchFunctionMode):
    """A mode for matrix products and convolutions with a large weight. With `stops`, the first one ends the pass.

    Otherwise it computes those in fp16 or bf16 as the engine does on a CPU: in fp32, rounded once. PyTorch's own
    kernels take up to 64 times as long.
    """

    def __init__(self, stops: bool = False) -> None:
        super().__init__()
        self._stops = stops

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        floats = [*filter(is_convertible, pytree.tree_leaves((args, kwargs)))] if func in _PRODUCTS else []
        weight = next((x for x in floats if isinstance(x, nn.Parameter) and x.numel() >= _SMALLEST_LARGE), None)
        if weight is not None and self._stops:
            raise LargeProductReached
        is_slow = weight is not None and weight.is_cpu and weight.dtype in HALVES and "out" not in kwargs
        if not is_slow or len({x.dtype for x in floats}) > 1 or torch.is_autocast_enabled("cpu"):
            return func(*args, **kwargs)
        if func is functional.linear and floats[1].dim() == 2:
            return _linear_by_rows(*args, **kwargs)
        return func(*cast_floats(args, torch.float32), **cast_floats(kwargs, torch.float32)).to(floats[0].dtype)
