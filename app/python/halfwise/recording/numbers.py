"""Numbers that Python takes from tensors, followed through its arithmetic and back into operators.

A trace can then compute such a number anew under another plan or on other inputs. Any use that cannot be followed,
such as a comparison or `float()`, becomes a guard.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch

from halfwise.recording.graph import Graph
from halfwise.recording.schema import LITERALS, Json, number_argument

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_OTHER_METHODS = (
    *("int", "float", "index", "hash", "abs", "round", "floor", "ceil", "trunc", "pos"),
    *("and", "rand", "or", "ror", "xor", "lshift", "rshift", "divmod", "rdivmod"),
)


class Followed:
    """A number with the node that computes it. `make` adds that node, and returns its name."""

    def __init__(self, graph: Graph, value: Any, make: Callable[[], str]) -> None:
        self.value = value
        self._graph = graph
        self._make = make
        self._name = ""
        self._is_guarded = False

    @staticmethod
    def of(graph: Graph, value: float, make: Callable[[], str]) -> "Followed":
        return (_FollowedFloat if isinstance(value, float) else _FollowedInt)(graph, value, make)

    def argument(self) -> Json:
        self._name = self._name or self._make()
        return number_argument(self._name, self.value)

    def guarded(self) -> Any:
        """Returns the plain number, on which the trace then depends."""
        if not self._is_guarded:
            self._is_guarded = True
            self.argument()
            self._graph.guard_number(self._name, self.value)
        return self.value

    def _apply(self, name: str, *operands: Any) -> Any:
        if not all(isinstance(x, Followed) or type(x) in (int, float, bool) for x in operands):
            is_tensor = any(isinstance(x, torch.Tensor) for x in operands)
            return NotImplemented if is_tensor else getattr(operator, name)(*map(plain_number, operands))
        value = getattr(operator, name)(*(x.value if isinstance(x, Followed) else x for x in operands))

        def make() -> str:
            inputs = [x.argument() if isinstance(x, Followed) else LITERALS[type(x)](x) for x in operands]
            return self._graph.add_number(f"_operator.{name}", dict(zip("ab", inputs, strict=False)), value)

        result = Followed.of(self._graph, value, make)
        return result.guarded() if name in _COMPARISONS else result

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Lets `isinstance(x.item(), float)` hold, as it does in a plain pass."""
        return type(self.value)

    def __neg__(self) -> Any:
        return self._apply("neg", self)

    def __bool__(self) -> bool:
        return bool(self._apply("ne", self, 0))

    def __repr__(self) -> str:
        return repr(self.value)

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "node":
            raise AttributeError(name)
        return getattr(self.guarded(), name)


def plain_number(value: Any) -> Any:
    return value.guarded() if isinstance(value, Followed) else value


def _add_methods() -> None:
    for name in (*_ARITHMETIC, *_COMPARISONS):
        setattr(Followed, f"__{name}__", lambda self, other, name=name: self._apply(name, self, other))
    for name in _ARITHMETIC:
        setattr(Followed, f"__r{name}__", lambda self, other, name=name: self._apply(name, other, self))
    for name in (f"__{name}__" for name in _OTHER_METHODS):
        setattr(Followed, name, lambda self, *more, name=name: getattr(self.guarded(), name)(*map(plain_number, more)))


_add_methods()


# PyTorch's bindings take these two base classes wherever they take a number, and then pass the call to the recorder.
class _FollowedInt(Followed, torch.SymInt):
    pass


class _FollowedFloat(Followed, torch.SymFloat):
    pass


class GivenNumbers:
    """The followed numbers that one call into PyTorch has got. Its operators see plain ones, so values must tell."""

    def __init__(self) -> None:
        self.followed: list[Followed] = []
        self._literals: list[float] = []
        self._found: set[int] = set()

    def unwrapped(self, value: Any) -> Any:
        """Returns nested arguments with plain numbers in the place of followed ones."""
        if isinstance(value, Followed):
            self.followed.append(value)
            return value.value
        if type(value) in (int, float):
            self._literals.append(value)
        elif type(value) in (tuple, list, torch.Size):
            return type(value)([self.unwrapped(item) for item in value])
        elif type(value) is dict:
            return {key: self.unwrapped(item) for key, item in value.items()}
        elif type(value) is slice:
            return slice(*self.unwrapped((value.start, value.stop, value.step)))
        return value

    def argument_for(self, value: float) -> Json | None:
        """Returns the followed number that an operator's argument is, if nothing else in the call can be."""
        matches = {id(x): x for x in self.followed if x.value == value}
        # The bindings add a 0 or a 1 of their own, as the start and the step of a slice.
        if len(matches) != 1 or value in self._literals or (type(value) is int and value in (0, 1)):
            return None
        self._found |= matches.keys()
        return matches.popitem()[1].argument()

    def guard_others(self) -> None:
        """Guards the numbers that no operator has been seen to take."""
        for number in self.followed:
            if id(number) not in self._found:
                number.guarded()
