"""Guards: the places where a model's Python code reads a tensor's value, as in `if mask.any():`.

A trace has no values, so it replays those that an eager pass recorded.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from halfwise.base.user_code import model_line

GuardValues = dict[str, list[Any]]
"""The values that the model's code read, by "file:line" and then in order."""

# Each function whose result is a Python bool, with the tensor that says the same.
_CONDITIONS: dict[Any, Callable[..., torch.Tensor]] = {
    torch.Tensor.__bool__: lambda x: x != 0,
    torch.Tensor.is_nonzero: lambda x: x != 0,
    torch.is_nonzero: lambda x: x != 0,
    torch.Tensor.__contains__: lambda x, element: (x == element).any(),
    torch.Tensor.equal: lambda x, y: (x == y).all() if x.shape == y.shape else x.new_zeros((), dtype=torch.bool),
    torch.Tensor.allclose: lambda *args, **kwargs: torch.isclose(*args, **kwargs).all(),
}
_CONDITIONS[torch.equal] = _CONDITIONS[torch.Tensor.equal]
_CONDITIONS[torch.allclose] = _CONDITIONS[torch.Tensor.allclose]

# Integers mostly decide shapes and loops. Floats stay in the graph, since every plan changes them.
_READERS = {torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.__int__, torch.Tensor.__index__}


class UnrecordedGuard(BaseException):
    """A trace met a guard with no recorded value. The model's `except Exception` lets it through."""


def is_guard(func: Any, args: tuple[Any, ...]) -> bool:
    """Whether the call hands Python a bool or an integer that comes from a tensor's values."""
    return func in _CONDITIONS or (func in _READERS and not args[0].is_floating_point() and not args[0].is_complex())


def guard_condition(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], value: Any) -> torch.Tensor:
    """Returns a boolean tensor that is true if the guard's call would give `value` again."""
    if func in _CONDITIONS:
        return torch.eq(_CONDITIONS[func](*args, **kwargs), value)
    return torch.eq(args[0], args[0].new_tensor(value)).all()


class GuardRecorder(TorchFunctionMode):
    """Records the value of each guard during an eager pass. `outermost` is the frame that calls the model."""

    def __init__(self, outermost: FrameType | None) -> None:
        super().__init__()
        self.guard_values: GuardValues = {}
        self._outermost = outermost

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if is_guard(func, args):
            self.guard_values.setdefault(model_line(inspect.currentframe(), self._outermost), []).append(result)
        return result


class GuardReplay:
    """Hands the recorded values of each line's guards to a trace, in order."""

    def __init__(self, guard_values: GuardValues) -> None:
        self._guard_values = guard_values
        self._asked: Counter[str] = Counter()

    def next(self, line: str) -> Any:
        index = self._asked[line]
        self._asked[line] += 1
        if index >= len(self._guard_values.get(line, ())):
            raise UnrecordedGuard(line)
        return self._guard_values[line][index]
