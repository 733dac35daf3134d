"""Eager passes that a capture needs only for their branches or their labels, made cheap for a large model."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from halfwise.dtypes import HALVES, cast_floats, is_convertible

_PRODUCTS = {functional.linear, torch.addmm, torch.matmul, torch.Tensor.matmul, torch.Tensor.__matmul__}
_PRODUCTS |= {torch.conv1d, torch.conv2d, torch.conv3d}
_SMALLEST_LARGE = 2**19
_VALUES_AT_ONCE = 2**22


class WorkBegins(BaseException):
    """A pass has reached its first large product. No Exception, so that the model's own handlers let it through."""


def _linear_by_rows(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """The weight of a vocabulary can take gigabytes in fp32."""
    wide, rows = input.float(), max(1, _VALUES_AT_ONCE // weight.shape[-1])
    weights = weight.split(rows)
    biases = [None] * len(weights) if bias is None else bias.float().expand(len(weight)).split(rows)
    parts = [functional.linear(wide, w.float(), b).to(weight.dtype) for w, b in zip(weights, biases, strict=True)]
    return torch.cat(parts, -1)


class LargeProducts(TorchFunctionMode):
    """With `stops`, ends the pass at the first product with a large weight.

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
            raise WorkBegins
        is_slow = weight is not None and weight.is_cpu and weight.dtype in HALVES and "out" not in kwargs
        if not is_slow or len({x.dtype for x in floats}) > 1 or torch.is_autocast_enabled("cpu"):
            return func(*args, **kwargs)
        if func is functional.linear and floats[1].dim() == 2:
            return _linear_by_rows(*args, **kwargs)
        return func(*cast_floats(args, torch.float32), **cast_floats(kwargs, torch.float32)).to(floats[0].dtype)
