"""A stand-in for the `pickle` module in `torch.load`, which builds tensors and plain containers and calls nothing else.

`weights_only=True` is as safe, but refuses a training checkpoint over any class that it does not know.
"""

import collections
import pickle
from typing import IO, Any

import torch

_BUILDERS: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("builtins", "set"): set,
    ("__builtin__", "set"): set,
    ("torch", "Size"): torch.Size,
    ("torch._utils", "_rebuild_tensor"): torch._utils._rebuild_tensor,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_tensor_v3"): torch._utils._rebuild_tensor_v3,
    ("torch._utils", "_rebuild_parameter"): lambda data, *_: data,
    ("torch._utils", "_rebuild_parameter_with_state"): lambda data, *_: data,
    ("torch._tensor", "_rebuild_from_type_v2"): lambda build, _type, args, _state: build(*args),
}


class Inert(dict[Any, Any]):
    """Takes the place of any other class or function. It keeps a mapping's items, since weights may be among them."""

    origin = ("", "")
    """The module and the name of what it stands for."""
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
        """A pickled module becomes its state dict, nested."""
        self.state = state
        if isinstance(state, dict) and "_modules" in state:
            hidden = state.get("_non_persistent_buffers_set", ())
            for part in ("_parameters", "_buffers", "_modules"):
                self.update({name: member for name, member in state.get(part, {}).items() if name not in hidden})

    __call__ = append = extend = add = _ignore


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        return _BUILDERS.get((module, name)) or type("Inert", (Inert,), {"origin": (module, name)})


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
