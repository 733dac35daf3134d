"""Reads a checkpoint's entries beside its weights, such as a configuration, in a form that a constructor accepts.

Nothing that the file names is imported or called. An object gets its own class only if the model's code has that class,
and is otherwise a `Settings`.
"""

import enum
import os
import struct
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from halfwise.errors import HalfwiseError, listing
from halfwise.io.inert_pickle import Inert
from halfwise.io.tensor_files import reading, saved_object

_NUMPY_SCALARS = {"f8": "d", "f4": "f", "f2": "e", "i8": "q", "i4": "i", "b1": "?"}


class Settings(dict[Any, Any]):
    """Stands in for a Namespace, a dataclass or an OmegaConf: `x.width`, `x["width"]`, `vars(x)` and `**x` all work."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.__dict__ = self


def stored_entries(path: Path) -> dict[str, Any]:
    """Returns the entries of a `torch.save` file of a mapping, with objects as `Inert`. Empty for other files."""
    with reading(path):
        if path.is_dir() or path.suffix in (".npz", ".keras", ".pt2"):
            return {}
        with open(path, "rb") as file:
            start = file.read(9)
        saved = saved_object(path) if start.startswith((b"PK", b"\x80")) and start[8:] != b"{" else None
    return {key: value for key, value in saved.items() if isinstance(key, str)} if isinstance(saved, Mapping) else {}


class EntryRestorer:
    """Turns the `Inert` objects in an entry into usable ones. `code` is the module whose classes they may take."""

    def __init__(self, code: ModuleType | None = None) -> None:
        self._known = vars(code) if code else {}
        self._made: dict[int, Any] = {}

    def _real(self, module: str, name: str) -> Any:
        """Looks a name up among the classes of the model's code, or the classes and functions of torch.nn."""
        is_layer = module.startswith(("torch.nn.", "torch._C._nn"))
        found = vars(sys.modules[module]).get(name) if is_layer and module in sys.modules else self._known.get(name)
        return found if is_layer or isinstance(found, type) else None

    def __call__(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Inert):
            return self._real(*value.origin) or ".".join(value.origin)
        if type(value) in (list, tuple):
            return type(value)(map(self, value))
        if not isinstance(value, dict):
            return value
        if id(value) not in self._made:
            self._made[id(value)] = None  # for a reference back to it
            items = {key: self(item) for key, item in value.items()}
            self._made[id(value)] = self._object(value, items) if isinstance(value, Inert) else type(value)(items)
        return self._made[id(value)]

    def _object(self, value: Inert, items: dict[Any, Any]) -> Any:
        (module, name), arguments = value.origin, value.arguments
        if module.startswith("pathlib"):
            return Path(*arguments)
        if name == "getattr" and isinstance(owner := self(arguments[0]), enum.EnumMeta):
            return owner.__members__.get(arguments[1])
        if value.origin == ("torch", "device"):
            return torch.device("cpu")
        if module.startswith("numpy") and name == "scalar" and arguments[0].arguments[0] in _NUMPY_SCALARS:
            content = arguments[1] if isinstance(arguments[1], bytes) else arguments[1].arguments[0].encode("latin1")
            return struct.unpack(_NUMPY_SCALARS[arguments[0].arguments[0]], content)[0]

        parts = value.state if isinstance(value.state, tuple) else [value.state]  # a class with slots saves two
        state = {key: item for part in parts if isinstance(part, dict) for key, item in part.items()}
        if module.startswith("omegaconf"):
            content = self(state.get("_content", state.get("_val")))
            return Settings(content) if isinstance(content, dict) else content
        kind, attributes = self._real(module, name), {key: self(item) for key, item in state.items()}
        if isinstance(kind, enum.EnumMeta):
            return kind(*self(arguments))
        if not isinstance(kind, type) or any("__new__" in vars(base) for base in kind.__mro__[:-1]):
            return Settings(attributes | items)
        made: Any = object.__new__(kind)
        for key, item in attributes.items():
            object.__setattr__(made, key, item)
        return made


def read_entry(path: str | os.PathLike[str], key: str, code: ModuleType | None = None) -> Any:
    """Returns one entry of a `torch.save` file. `code` is the model's module, whose classes the entry may have."""
    entries = stored_entries(Path(path))
    if key not in entries:
        raise HalfwiseError(f"{path} has no entry named {key!r}. It has: {listing([*entries], 8) or 'none'}.")
    return EntryRestorer(code)(entries[key])
