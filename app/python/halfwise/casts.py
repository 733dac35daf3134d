"""The casts at one boundary."""

from typing import Any

import torch
from torch.utils import _pytree as pytree

from halfwise.dtypes import is_convertible


def _break_if_written(context: Any) -> None:
    """Runs while Dynamo traces. A graph cannot ask for a tensor's version, so such a call is left to eager hooks."""
    if context.get_local("copy").as_fake()._version:
        context.graph_break("A module writes to an argument that the plan casts.")


def _versioned_copy(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A tensor made in inference mode keeps no version, and only that shows a write."""
    if torch.compiler.is_dynamo_compiling() or not torch.is_inference_mode_enabled():
        return tensor.to(dtype)
    with torch.inference_mode(False), torch.no_grad():
        return tensor.to(dtype)


class Casts:
    """Casts each tensor once, however often it occurs."""

    def __init__(self) -> None:
        self._made: list[tuple[torch.Tensor, torch.Tensor, int]] = []

    def cast(self, value: Any, dtype: torch.dtype | None) -> Any:
        """A container with nothing to cast stays the same object."""
        leaves, structure = pytree.tree_flatten(value)
        if dtype is None or all(not is_convertible(leaf) or leaf.dtype == dtype for leaf in leaves):
            return value
        return pytree.tree_unflatten([self._once(x, dtype) if is_convertible(x) else x for x in leaves], structure)

    def copy_back(self) -> None:
        for original, copy, version in self._made:
            if torch.compiler.is_dynamo_compiling():
                torch._dynamo.comptime.comptime(_break_if_written)
            elif copy._version != version:
                original.copy_(copy)

    def _once(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if tensor.dtype == dtype:
            return tensor
        for original, copy, _ in self._made:
            if original is tensor and copy.dtype == dtype:
                return copy
        copy = _versioned_copy(tensor, dtype)
        self._made.append((tensor, copy, 0 if torch.compiler.is_dynamo_compiling() else copy._version))
        return copy
