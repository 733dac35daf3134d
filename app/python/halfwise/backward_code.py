"""What a model's code says about its backward pass. Traces are made with gradients off, so they do not show it."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import nn

# Whether gradients are on inside each kind of block.
_BLOCKS: dict[type, Callable[[Any, bool], bool]] = {
    torch.no_grad: lambda block, outside: False,
    torch.enable_grad: lambda block, outside: True,
    torch.set_grad_enabled: lambda block, outside: bool(block.mode),
    torch.inference_mode: lambda block, outside: outside and not block.mode,
}


def _own_functions(base: type[Any]) -> Iterator[type[Any]]:
    """PyTorch's are left out: checkpointing, for one, changes no gradient."""
    subclasses: list[type[Any]] = type.__subclasses__(base)
    for function in subclasses:
        if isinstance(vars(function).get("forward"), staticmethod) and not function.__module__.startswith("torch."):
            yield function
        yield from _own_functions(function)


def _caller() -> str:
    """The module that called the function which asks."""
    return str(sys._getframe(2).f_globals.get("__name__"))


def has_gradient_hooks(model: nn.Module) -> bool:
    owners = [*model.modules(), *model.parameters()]
    return any(getattr(owner, name, None) for owner in owners for name in ("_backward_hooks", "_backward_pre_hooks"))


class BackwardCode:
    """Follows the model's `no_grad` blocks and their kin, and notes its own autograd functions."""

    def __init__(self, train: bool) -> None:
        self.own_functions: set[str] = set()
        self.gradients_flow = True
        """Whether they would, at this point of a training step."""
        self._train = train

    @contextmanager
    def followed(self) -> Iterator[None]:
        with ExitStack() as patches:
            for function in _own_functions(torch.autograd.Function):
                patches.enter_context(mock.patch.object(function, "forward", self._noting(function)))
            for kind, inside in _BLOCKS.items():
                patches.enter_context(mock.patch.multiple(kind, **self._following(kind, inside)))
            if self._train:
                patches.enter_context(mock.patch.object(torch, "is_grad_enabled", self._answering()))
            yield

    def _answering(self) -> Callable[[], bool]:
        """The model hears what it would in training, and PyTorch itself the truth."""
        truth = torch.is_grad_enabled
        return lambda: truth() if _caller().partition(".")[0] == "torch" else self.gradients_flow

    def _noting(self, function: Any) -> Any:
        plain_forward = function.forward

        @functools.wraps(plain_forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            self.own_functions.add(function.__qualname__)
            return plain_forward(*args, **kwargs)

        return staticmethod(forward)

    def _following(self, kind: Any, inside: Callable[[Any, bool], bool]) -> dict[str, Any]:
        """Each method calls the plain one first, since that may use another of these classes."""
        plain = {name: getattr(kind, name) for name in ("__init__", "__call__", "__enter__", "__exit__")}

        def enter(block: Any) -> None:
            if kind is not torch.set_grad_enabled:
                block.flowed = self.gradients_flow
            plain["__enter__"](block)
            # A checkpoint's own block only puts the work off until the backward pass.
            self.gradients_flow = block.flowed if _caller() == "torch.utils.checkpoint" else inside(block, block.flowed)

        def leave(block: Any, *details: Any) -> None:
            plain["__exit__"](block, *details)
            self.gradients_flow = getattr(block, "flowed", True)

        # `set_grad_enabled` acts as soon as it is made, and takes that back if it then decorates a function.
        def make(block: Any, mode: bool) -> None:
            plain["__init__"](block, mode)
            block.flowed, self.gradients_flow = self.gradients_flow, bool(mode)

        def decorate(block: Any, function: Any) -> Any:
            self.gradients_flow = block.flowed
            return plain["__call__"](block, function)

        more = {"__init__": make, "__call__": decorate} if kind is torch.set_grad_enabled else {}
        return {"__enter__": enter, "__exit__": leave, **more}
