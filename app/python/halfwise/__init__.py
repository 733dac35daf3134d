"""The Python side of Halfwise: capture a model for the engine, and give a model the plan that you settled on."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from halfwise.applying import apply, load
    from halfwise.capturing import capture
    from halfwise.errors import CaptureError, HalfwiseError
    from halfwise.showing import show

__all__ = ["CaptureError", "HalfwiseError", "apply", "capture", "load", "show"]

_MODULES = {"apply": "applying", "load": "applying", "capture": "capturing", "show": "showing"}


def __getattr__(name: str) -> Any:
    """Nothing imports PyTorch before it is used, so that `halfwise.start` can say what an environment lacks."""
    if name not in __all__:
        raise AttributeError(f"module 'halfwise' has no attribute {name!r}")
    return getattr(importlib.import_module("halfwise." + _MODULES.get(name, "errors")), name)


def __dir__() -> "list[str]":
    return __all__
