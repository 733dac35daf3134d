"""The Python side of Halfwise: capture a model, watch a loop, and give a model the plan that you settled on."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from halfwise.capturing.captures import capture
    from halfwise.capturing.showing import show
    from halfwise.errors import CaptureError, HalfwiseError
    from halfwise.live.applying import apply, load
    from halfwise.watching.notebook import watch

__all__ = ["CaptureError", "HalfwiseError", "apply", "capture", "load", "show", "watch"]

# No subpackage may have one of these names: importing it would replace the function.
_MODULES = {
    "CaptureError": "errors",
    "HalfwiseError": "errors",
    "apply": "live.applying",
    "capture": "capturing.captures",
    "load": "live.applying",
    "show": "capturing.showing",
    "watch": "watching.notebook",
}


def __getattr__(name: str) -> Any:
    """Imports a public name on first use, so that `import halfwise` does not load PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module 'halfwise' has no attribute {name!r}")
    return getattr(importlib.import_module("halfwise." + _MODULES[name]), name)


def __dir__() -> "list[str]":
    return __all__
