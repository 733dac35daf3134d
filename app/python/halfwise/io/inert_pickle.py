"""A stand-in for the `pickle` module in `torch.load`, which builds tensors and plain containers and calls nothing else.

`weights_only=True` is as safe, but refuses a training checkpoint over any class that it does not know.
"""

import collections
import pickle
from typing import IO, Any

import torch

from halfwise._torch_compat import TENSOR_BUILDERS, members_of_pickled_module

_BUILDERS: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("builtins", "set"): set,
    ("__builtin__", "set"): set,
    ("torch", "Size"): torch.Size,
    **TENSOR_BUILDERS,
}


class Inert(dict[Any, Any]):
    """Stands in for any class or function that a pickle names and that builds no tensor or plain container.

    It keeps a mapping's items, since weights may be among them.
    """

    origin = ("", "")
    """The module and the name of the class or function that the pickle named."""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.arguments = args

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def _ignore(self, *args: Any) -> "Inert":
        return Inert()

    def __setstate__(self, state: Any) -> None:
        """Keeps the state. A pickled `nn.Module` also becomes a nested dict of its tensors and children."""
        self.state = state
        self.update(members_of_pickled_module(state))

    __call__ = append = extend = add = _ignore


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        return _BUILDERS.get((module, name)) or type("Inert", (Inert,), {"origin": (module, name)})


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
