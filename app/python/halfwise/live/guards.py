"""Guards: the places where a model's Python code reads a tensor's value, as in `if mask.any():`.

A trace that is to take the branches of an earlier pass replays the values which that pass read.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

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

# Integers mostly decide shapes and loops. Every plan changes floats, so the recorder treats those otherwise.
_READERS = {torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.__int__, torch.Tensor.__index__}

GUARD_FUNCTIONS = {*_CONDITIONS, *_READERS}


class UnrecordedGuard(BaseException):
    """A trace met a guard with no recorded value. The model's `except Exception` lets it through."""


def is_guard(func: Any, args: tuple[Any, ...]) -> bool:
    """Whether the call hands Python a bool or an integer that comes from a tensor's values."""
    if func in _CONDITIONS or func is torch.Tensor.__int__:
        return True
    return func in _READERS and not args[0].is_floating_point() and not args[0].is_complex()


def guard_condition(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], value: Any) -> torch.Tensor:
    """Returns a boolean tensor that is true if the guard's call would give `value` again."""
    if func in _CONDITIONS:
        return torch.eq(_CONDITIONS[func](*args, **kwargs), value)
    integers = args[0].long() if args[0].is_floating_point() else args[0]
    if not integers.numel():
        return torch.eq(torch.ones_like(integers).sum(), 0)
    return torch.eq(integers, integers.new_tensor(value)).all()


class GuardReplay:
    """Hands the recorded values of each line's guards to a trace, in order."""

    def __init__(self, guard_values: GuardValues) -> None:
        self._guard_values = guard_values
        self._asked: Counter[str] = Counter()

    def has_next(self, line: str) -> bool:
        return self._asked[line] < len(self._guard_values.get(line, ()))

    def next(self, line: str) -> Any:
        if not self.has_next(line):
            raise UnrecordedGuard(line)
        self._asked[line] += 1
        return self._guard_values[line][self._asked[line] - 1]
