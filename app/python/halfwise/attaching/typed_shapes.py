"""Parses inputs as a user types them: "8, 3, 32, 32", or "ids=int64[8, 16]<1000, mask=bool[8, 16], causal=True"."""

import ast
import math
import re

from halfwise.base.dtypes import parse_plan_dtype
from halfwise.errors import HalfwiseError

_MOST_VALUES = 2**30
_USUAL_BOUND = 2
_NAME = re.compile(r"\s*([^\W\d]\w*)\s*=(.*)", re.DOTALL)
_SHAPE = re.compile(r"([a-z][\w.]*)?\s*[\[(]([\d\s,x\u00d7]*)[\])]\s*(?:<\s*(\d+))?|(\d+(?:\s*[x\u00d7]\s*\d+)+)")


def _split(text: str) -> list[str]:
    """Splits the text at the commas outside brackets and quotes."""
    if re.fullmatch(r"\s*\d+[\d\s,]*", text):
        return [f"[{text}]"]
    return [item for item in re.findall(r"""(?:\[[^\]]*\]|\([^)]*\)|"[^"]*"|'[^']*'|[^,;])+""", text) if item.strip()]


def _expression(text: str) -> str:
    if not (shape := _SHAPE.fullmatch(text.lower())):
        return repr(ast.literal_eval(text))
    kind, sizes = shape[1] or "fp32", [int(size) for size in re.findall(r"\d+", shape[2] or shape[4] or "")]
    if not 0 < math.prod(sizes) <= _MOST_VALUES:
        raise HalfwiseError(f"The input {text} would have {math.prod(sizes):,} values. Use the shape of one batch.")
    if kind == "bool":
        return f"torch.ones({sizes}, dtype=torch.bool)"
    if kind in ("int", "int64", "long") or (shape[3] and not shape[1]):
        return f"torch.randint({int(shape[3] or _USUAL_BOUND)}, {sizes})"
    if kind in ("int8", "int16", "int32", "uint8"):
        return f"torch.randint({int(shape[3] or _USUAL_BOUND)}, {sizes}, dtype=torch.{kind})"
    try:
        dtype = str(parse_plan_dtype(kind))
    except HalfwiseError:
        raise HalfwiseError(
            f"The input {text} has the dtype {kind!r}. Use fp16, bf16, fp32, fp64, int8 to int64, uint8 or bool."
        ) from None
    return f"torch.randn({sizes}{'' if dtype == 'torch.float32' else ', dtype=' + dtype})"


def input_expressions(text: str) -> list[tuple[str, str]]:
    """Returns the name of each input, which may be empty, and the Python expression that makes it."""
    inputs = []
    for item in _split(text):
        named = _NAME.fullmatch(item)
        try:
            inputs.append((named[1] if named else "", _expression((named[2] if named else item).strip())))
        except (ValueError, SyntaxError):
            raise HalfwiseError(
                f"{item.strip()!r} is no input. Write a shape such as x=[8, 3, 32, 32] or ids=int64[8, 16]<1000, or a "
                "plain value such as causal=True."
            ) from None
    if not inputs:
        raise HalfwiseError("The model needs inputs. Name a file of them, or type a shape such as [8, 3, 32, 32].")
    return inputs
