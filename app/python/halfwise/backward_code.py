"""What a model's code says about its backward pass. Traces are made with gradients off, so they do not show it."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

# Whether gradients are on inside each kind of block.
_BLOCKS: dict[type, Callable[[Any, bool], bool]] = {
    torch.no_grad: lambda block, outside: False,
    torch.enable_grad: lambda block, outside: True,
    torch.set_grad_enabled: lambda block, outside: bool(block.mode),
    torch.inference_mode: lambda block, outside: outside and not block.mode,
}


def _own_functions(base: type) -> Iterator[type]:
    """PyTorch's are left out: checkpointing, for one, changes no gradient."""
    for function in type.__subclasses__(base):
        if isinstance(vars(function).get("forward"), staticmethod) and not function.__module__.startswith("torch."):
            yield function
        yield from _own_functions(function)


class BackwardCode:
    """Follows the model's `no_grad` blocks and their kin, and notes its own autograd functions."""

    def __init__(self) -> None:
        self.own_functions: set[str] = set()
        self._enabled = [True]

    @property
    def gradients_flow(self) -> bool:
        """Whether they would, at this point of a training step."""
        return self._enabled[-1]

    @contextmanager
    def followed(self) -> Iterator[None]:
        with ExitStack() as patches:
            for function in _own_functions(torch.autograd.Function):
                patches.enter_context(mock.patch.object(function, "forward", self._noting(function)))
            for kind, inside in _BLOCKS.items():
                enter, leave = self._following(kind, inside)
                patches.enter_context(mock.patch.multiple(kind, __enter__=enter, __exit__=leave))
            yield

    def _noting(self, function: Any) -> Any:
        plain_forward = function.forward

        @functools.wraps(plain_forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            self.own_functions.add(function.__qualname__)
            return plain_forward(*args, **kwargs)

        return staticmethod(forward)

    def _following(self, kind: Any, inside: Callable[[Any, bool], bool]) -> tuple[Any, Any]:
        plain_enter, plain_leave = kind.__enter__, kind.__exit__

        def enter(block: Any) -> Any:
            self._enabled.append(inside(block, self.gradients_flow))
            return plain_enter(block)

        def leave(block: Any, *details: Any) -> Any:
            self._enabled.pop()
            return plain_leave(block, *details)

        return enter, leave
