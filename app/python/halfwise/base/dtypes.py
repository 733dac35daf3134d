"""The names that Halfwise gives to dtypes, and the comparison of tensors across dtypes."""

import torch

from halfwise.errors import HalfwiseError
from halfwise.runtime import PLAN_DTYPES, is_convertible

_SPELLINGS = ["fp16 f16 float16 half", "bf16 bfloat16", "fp32 f32 float32 float single", "fp64 f64 float64 double"]


def dtype_name(dtype: torch.dtype) -> str:
    """Returns the name that reports and files use, such as "bf16", "int64" or "fp8_e4m3"."""
    for name, known in PLAN_DTYPES.items():
        if known == dtype:
            return name
    name = str(dtype).removeprefix("torch.")
    return name.replace("float8", "fp8").removesuffix("fn").removesuffix("fnu")


def dtype_named(name: str) -> torch.dtype:
    """Returns the dtype for which `dtype_name` gives this name."""
    return next(x for x in vars(torch).values() if isinstance(x, torch.dtype) and dtype_name(x) == name)


def parse_plan_dtype(text: object) -> torch.dtype:
    """Reads a dtype that a plan can assign, in any usual spelling, such as "half" or "torch.float16"."""
    name = str(text).strip().lower().removeprefix("torch.")
    for dtype, spellings in zip(PLAN_DTYPES.values(), _SPELLINGS, strict=True):
        if name in spellings.split():
            return dtype
    raise HalfwiseError(f"{text!r} is not a dtype that a plan can assign. Use fp16, bf16, fp32 or fp64.")


def same_values(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """Whether `other`, rounded to the dtype of `tensor`, has exactly the bits of `tensor`."""
    if tensor.shape != other.shape or (tensor.dtype != other.dtype and not is_convertible(other)):
        return False
    ours, theirs = (x.detach().cpu().reshape(-1).view(torch.uint8) for x in (tensor, other.to(tensor.dtype)))
    # Eight bytes at a time is several times as fast.
    if len(ours) and len(ours) % 8 == ours.storage_offset() % 8 == theirs.storage_offset() % 8 == 0:
        ours, theirs = ours.view(torch.int64), theirs.view(torch.int64)
    return torch.equal(ours, theirs)
