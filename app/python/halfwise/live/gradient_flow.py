"""Tracks which tensors would require a gradient in a training step, during a pass that runs with gradients off."""

import inspect
import os
from collections import OrderedDict
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle
from torch.utils.weak import WeakIdKeyDictionary

from halfwise._torch_compat import view_base, without_function_modes
from halfwise.base.tensors import tensors_in
from halfwise.base.user_code import model_line
from halfwise.live.gradient_hooks import hook_name, may_change_gradient
from halfwise.runtime import destinations_of

_is_grad_enabled = torch.is_grad_enabled  # a training pass replaces the function
_HOOK_METHODS = (torch.Tensor.register_hook, torch.Tensor.register_post_accumulate_grad_hook)


def _is_asked_by_model(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code.co_name == "__torch_function__":
        frame = frame.f_back
    return frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] not in ("torch", "halfwise")


def _ends_history(name: str) -> bool:
    """Whether the function's result owes nothing to the values of its arguments, as far as autograd goes."""
    return name in ("detach", "data", "grad") or name.startswith("new_") or name.endswith("_like")


class GradientFlow(TorchFunctionMode):
    """A mode that marks each tensor that would require a gradient. `is_enabled` says whether gradients would be on.

    With `as_in_training`, the model's code reads `requires_grad` and `grad_fn` as it would in training. A hook that the
    model puts on a tensor is not registered. If it may change a gradient, its name is added to `own_code`.
    """

    def __init__(self, is_enabled: Callable[[], bool], as_in_training: bool, own_code: set[str]) -> None:
        super().__init__()
        self._is_enabled = is_enabled
        self._as_in_training = as_in_training
        self._own_code = own_code
        self._derived: Any = WeakIdKeyDictionary()

    def reaches(self, value: Any) -> bool:
        """Whether a tensor in the value would require a gradient."""
        with without_function_modes():
            tensors = tensors_in(value)
            # A view that is made with gradients off inherits the flag of its base, and has no history all the same.
            return any(x in self._derived or (x.requires_grad and view_base(x) is None) for x in tensors)

    def follow(self, before: list[torch.Tensor], after: list[torch.Tensor]) -> None:
        """Notes that each tensor in `after` was made from the one in `before` by a call that this mode has not seen."""
        for old, new in zip(before, after, strict=True):
            if new is not old and self.reaches(old):
                self._derived[new] = True

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.autograd.backward, torch.Tensor.backward):  # which leaves gradients in the parameters
            line = os.path.basename(model_line(inspect.currentframe(), None))
            self._own_code.add(f"the call of backward at {line}")
        if func in _HOOK_METHODS or func is torch.Tensor.retain_grad:
            handle = self._note_hook(args[1]) if args[1:] and self.reaches(args[0]) else RemovableHandle(OrderedDict())
            return func(*args, **kwargs) if _is_grad_enabled() and args[0].requires_grad else handle

        name = getattr(func, "__name__", "")
        name = getattr(func.__self__, "__name__", "") if name in ("__get__", "__set__") else name
        is_query = name in ("requires_grad", "grad_fn") and len(args) == 1 and self._as_in_training
        if is_query and args[0] in self._derived and _is_asked_by_model(inspect.currentframe()):
            node = SimpleNamespace(register_hook=self._note_hook, register_prehook=self._note_hook)
            return True if name == "requires_grad" else node

        result = func(*args, **kwargs)
        if name == "requires_grad_" or (name == "requires_grad" and len(args) > 1):
            if [True, *args[1:], *kwargs.values()][-1]:
                self._derived[args[0]] = True
        elif self._is_enabled() and not _ends_history(name):
            self._pass_on((args, kwargs), result, destinations_of(func, args, kwargs))
        return result

    def _pass_on(self, arguments: Any, result: Any, written: list[torch.Tensor]) -> None:
        tensors = tensors_in(result) + written
        if not tensors or not self.reaches(arguments):
            return
        with without_function_modes():
            for tensor in tensors + [base for base in map(view_base, written) if base is not None]:
                if tensor.is_floating_point() or tensor.is_complex():
                    self._derived[tensor] = True

    def _note_hook(self, hook: Any) -> RemovableHandle:
        if may_change_gradient(hook):
            line = os.path.basename(model_line(inspect.currentframe(), None))
            self._own_code.add(f"the hook {hook_name(hook)} at {line}")
        return RemovableHandle(OrderedDict())
