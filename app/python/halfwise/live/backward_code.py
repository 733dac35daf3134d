"""Finds what a model's code says about its backward pass, which a trace made with gradients off does not show."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from halfwise.live.gradient_flow import GradientFlow
from halfwise.live.gradient_hooks import hook_name

# Whether gradients are on inside each kind of block.
_BLOCKS: dict[type, Callable[[Any, bool], bool]] = {
    torch.no_grad: lambda block, outside: False,
    torch.enable_grad: lambda block, outside: True,
    torch.set_grad_enabled: lambda block, outside: bool(block.mode),
    torch.inference_mode: lambda block, outside: outside and not block.mode,
}

# PyTorch's own autograd functions and saved-tensor hooks here, such as checkpointing, change no gradient.
_LIBRARY_PREFIXES = ("torch._", "torch.autograd.", "torch.distributed.", "torch.nn.", "torch.utils.")


def _is_own(code: Any) -> bool:
    return not str(getattr(code, "__module__", "")).startswith(_LIBRARY_PREFIXES)


def _subclasses(base: type[Any]) -> Iterator[type[Any]]:
    subclasses: list[type[Any]] = type.__subclasses__(base)
    for subclass in subclasses:
        yield from _subclasses(subclass)  # first, so that none inherits a method that is already patched
        yield subclass


def _caller() -> str:
    """Returns the name of the Python module that called this function's caller."""
    return str(sys._getframe(2).f_globals.get("__name__"))  # noqa: SLF001


class BackwardCode:
    """Follows a model's `no_grad` and similar blocks, and notes its own autograd functions and gradient hooks."""

    def __init__(self, train: bool) -> None:
        self.own_functions: set[str] = set()
        """The names of the model's autograd functions, and of the hooks that it sets during the pass."""
        self.gradients_flow = True
        """Whether gradients would be on at this point of a training step."""
        self._train = train
        self.flow = GradientFlow(lambda: self.gradients_flow, train, self.own_functions)

    @contextmanager
    def followed(self) -> Iterator[None]:
        with ExitStack() as patches:

            def watch(function: type[Any]) -> None:
                if _is_own(function):
                    patches.enter_context(mock.patch.object(function, "forward", self._noting(function)))

            for function in _subclasses(torch.autograd.Function):
                watch(function)
            # Some are defined inside `forward`.
            patches.enter_context(mock.patch.object(torch.autograd.Function, "__init_subclass__", classmethod(watch)))
            packing = torch.autograd.graph.saved_tensors_hooks
            patches.enter_context(mock.patch.object(packing, "__enter__", self._noting_packing(packing.__enter__)))
            for kind, inside in _BLOCKS.items():
                patches.enter_context(mock.patch.multiple(kind, **self._following(kind, inside)))
            if self._train:
                patches.enter_context(mock.patch.object(torch, "is_grad_enabled", self._answering()))
            with self.flow:
                yield

    def _answering(self) -> Callable[[], bool]:
        """Returns an `is_grad_enabled` that tells the model what training would, and tells PyTorch the truth."""
        truth = torch.is_grad_enabled
        return lambda: truth() if _caller().partition(".")[0] == "torch" else self.gradients_flow

    def _noting(self, function: Any) -> Any:
        plain_forward = function.forward

        @functools.wraps(plain_forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            if self.gradients_flow and self.flow.reaches((args, kwargs)):  # otherwise its backward never runs
                self.own_functions.add(function.__name__)
            return plain_forward(*args, **kwargs)

        return staticmethod(forward)

    def _noting_packing(self, plain_enter: Callable[[Any], None]) -> Callable[[Any], None]:
        def enter(block: Any) -> None:
            if self.gradients_flow and _is_own(block.pack_hook):
                self.own_functions.add(f"the hook {hook_name(block.pack_hook)} on saved tensors")
            plain_enter(block)

        return enter

    def _following(self, kind: Any, inside: Callable[[Any, bool], bool]) -> dict[str, Any]:
        """Returns the methods that make a class such as `no_grad` update `gradients_flow`.

        Each calls the original method first, since that may use another of these classes.
        """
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
