"""The names that Halfwise gives to dtypes."""

import math
from typing import Any

import torch
from torch.utils import _pytree as pytree

from halfwise.errors import HalfwiseError

PLAN_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}
HALVES = (torch.float16, torch.bfloat16)
_SPELLINGS = ["fp16 f16 float16 half", "bf16 bfloat16", "fp32 f32 float32 float single", "fp64 f64 float64 double"]


def is_convertible(value: object) -> bool:
    """Whether a plan may change this value: integer, boolean, complex and fp8 tensors never change."""
    return isinstance(value, torch.Tensor) and value.dtype in PLAN_DTYPES.values()


def dtype_name(dtype: torch.dtype) -> str:
    """The spelling of reports and files, such as "bf16", "int64" or "fp8_e4m3"."""
    for name, known in PLAN_DTYPES.items():
        if known == dtype:
            return name
    name = str(dtype).removeprefix("torch.")
    return name.replace("float8", "fp8").removesuffix("fn").removesuffix("fnu")


def dtype_named(name: str) -> torch.dtype:
    """The inverse of `dtype_name`."""
    return next(x for x in vars(torch).values() if isinstance(x, torch.dtype) and dtype_name(x) == name)


def parse_plan_dtype(text: object) -> torch.dtype:
    """A plan's dtype as people type it."""
    name = str(text).strip().lower().removeprefix("torch.")
    for dtype, spellings in zip(PLAN_DTYPES.values(), _SPELLINGS, strict=True):
        if name in spellings.split():
            return dtype
    raise HalfwiseError(f"{text!r} is not a dtype that a plan can assign. Use fp16, bf16, fp32 or fp64.")


def cast_floats(value: Any, dtype: torch.dtype) -> Any:
    """Casts the floating tensors in nested containers."""
    return pytree.tree_map_only(torch.Tensor, lambda x: x.to(dtype) if is_convertible(x) else x, value)


def saturated(value: Any, dtype: torch.dtype) -> Any:
    limit = torch.finfo(dtype).max
    too_large = isinstance(value, (int, float)) and limit < abs(value) < math.inf
    return math.copysign(limit, value) if too_large else value


def same_values(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """Whether `other` has the tensor's very bits, once it is rounded to its dtype."""
    if tensor.shape != other.shape or (tensor.dtype != other.dtype and not is_convertible(other)):
        return False
    ours, theirs = (x.detach().cpu().reshape(-1).view(torch.uint8) for x in (tensor, other.to(tensor.dtype)))
    # Eight bytes at a time is several times as fast.
    if len(ours) and len(ours) % 8 == ours.storage_offset() % 8 == theirs.storage_offset() % 8 == 0:
        ours, theirs = ours.view(torch.int64), theirs.view(torch.int64)
    return torch.equal(ours, theirs)
