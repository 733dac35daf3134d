"""The many ways to write a model's inputs, brought to one form."""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from halfwise.errors import CaptureError

TARGET_ARGUMENT = "halfwise_target"


def _is_opaque(leaf: Any) -> bool:
    """Whether torch.export refuses it as an argument."""
    return not isinstance(leaf, torch.Tensor) and type(leaf) not in (type(None), bool, int, float, str)


def _fingerprint(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.shape, leaf.stride(), leaf.dtype
    try:
        return hashlib.sha256(pickle.dumps(leaf)).digest() if _is_opaque(leaf) else leaf
    except Exception:  # such as a lambda
        return id(leaf)


def positional_names(function: Callable[..., Any], count: int) -> list[str]:
    """What an `input:` rule calls the first `count` positional arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [f"args_{i}" for i in range(count)])[:count]


@dataclass(frozen=True)
class Batch:
    """The arguments of one call. A loss function's target travels among them, under TARGET_ARGUMENT."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def tensors(self) -> list[torch.Tensor]:
        return [leaf for leaf in pytree.tree_leaves((self.args, self.kwargs)) if isinstance(leaf, torch.Tensor)]

    def copy(self) -> "Batch":
        """Fresh tensors, since a model may write to its inputs."""
        return self.with_tensors([tensor.detach().clone() for tensor in self.tensors()])

    def with_tensors(self, tensors: list[torch.Tensor]) -> "Batch":
        """The same arguments, with others in the place of `tensors()`."""
        replacements = iter(tensors)
        return Batch(*pytree.tree_map_only(torch.Tensor, lambda _: next(replacements), (self.args, self.kwargs)))

    def without_target(self) -> "Batch":
        return self.without(TARGET_ARGUMENT)

    def without(self, *names: str) -> "Batch":
        return Batch(self.args, {name: value for name, value in self.kwargs.items() if name not in names})

    def signature(self) -> Hashable:
        """Equal for batches that one trace can serve, branches on values aside."""
        leaves, structure = pytree.tree_flatten((self.args, self.kwargs))
        return repr((structure, [*map(_fingerprint, leaves)]))

    def exportable(self) -> "Batch":
        """With None for each argument that is neither a tensor nor a plain value, such as a configuration."""
        return Batch(*pytree.tree_map(lambda x: None if _is_opaque(x) else x, (self.args, self.kwargs)))

    def input_names(self, function: Callable[..., Any]) -> list[str | None]:
        """For each of `tensors()`, the argument that holds it, or None for the loss function's target."""
        named = [*zip(positional_names(function, len(self.args)), self.args, strict=True), *self.kwargs.items()]
        names = [name for name, value in named for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]
        return [None if name == TARGET_ARGUMENT else name for name in names]


def _batch(inputs: Any, target_argument: dict[str, Any]) -> Batch:
    if isinstance(inputs, Mapping):
        return Batch((), {**inputs, **target_argument}).copy()
    if isinstance(inputs, torch.Tensor):
        return Batch((inputs,), target_argument).copy()
    if isinstance(inputs, (tuple, list)):
        return Batch(tuple(inputs), target_argument).copy()
    raise CaptureError(
        f"A batch is a tensor, a tuple of arguments or a dict of keyword arguments, not {type(inputs).__name__}."
    )


def read_batches(inputs: Any, targets: Any, has_loss: bool) -> list[Batch]:
    """`inputs` is one batch or a list of batches, and `targets` follows it."""
    if not isinstance(inputs, list):
        inputs, targets = [inputs], None if targets is None else [targets]

    if not inputs:
        raise CaptureError("There are no inputs. Give at least one batch.")
    if targets is not None and (not isinstance(targets, list) or len(targets) != len(inputs)):
        raise CaptureError(f"There are {len(inputs)} batches, so targets must be a list of {len(inputs)} entries.")
    return [
        _batch(item, {TARGET_ARGUMENT: targets[i]} if has_loss and targets else {}) for i, item in enumerate(inputs)
    ]
