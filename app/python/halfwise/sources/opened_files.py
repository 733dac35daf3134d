"""Records the files that a user's source reads while it builds its model, so that no result overwrites one."""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

import torch

_recordings: list[set[str]] = []


def _note(path: object) -> None:
    if _recordings and isinstance(path, (str, bytes, os.PathLike)):
        _recordings[-1].add(os.path.abspath(os.fsdecode(path)))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and arguments[2] & os.O_ACCMODE != os.O_WRONLY:
        _note(arguments[0])


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_audit)  # an audit hook cannot be removed


def _noting(reader: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(reader, updated=())
    def noting(*args: Any, **kwargs: Any) -> Any:
        for argument in (*args, *kwargs.values()):
            _note(argument)
        return reader(*args, **kwargs)

    if isinstance(reader, type):  # it stays a class, which an annotation may join with `|`
        return type(reader.__name__, (), {"__new__": lambda _, *args, **kwargs: noting(*args, **kwargs)})
    return noting


def _native_readers() -> Iterator[tuple[Any, str]]:
    """Yields (owner, name) of the readers that open files outside Python, where no audit hook sees it."""
    yield from [(owner, "load") for owner in (torch.jit, torch.export) if hasattr(owner, "load")]
    with suppress(ImportError):
        yield importlib.import_module("h5py").File, "__init__"
    with suppress(ImportError):
        safe_open = importlib.import_module("safetensors").safe_open
        modules = list(sys.modules.values())
        yield from [(x, "safe_open") for x in modules if getattr(x, "__dict__", {}).get("safe_open") is safe_open]


@contextmanager
def opened_files() -> Iterator[list[str]]:
    """Yields a list that, on exit, holds the files read and the modules imported, except installed libraries."""
    _install_audit_hook()
    files: list[str] = []
    with ExitStack() as patches:
        for owner, name in list(_native_readers()):
            patches.enter_context(mock.patch.object(owner, name, _noting(getattr(owner, name))))
        earlier = set(sys.modules)
        _recordings.append(seen := set[str]())
        patches.callback(_recordings.pop)
        yield files
        for name in sys.modules.keys() - earlier:
            _note(getattr(sys.modules[name], "__dict__", {}).get("__file__"))
    libraries = tuple(os.path.join(prefix, "lib", "") for prefix in (sys.prefix, sys.base_prefix))
    files += sorted(path for path in seen if not path.startswith(libraries) and os.path.isfile(path))
