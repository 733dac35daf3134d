"""Checks the interpreter that the user named, which may lack PyTorch or be older than Python 3.10."""

from __future__ import annotations

import platform
import re
import shlex
import sys
import warnings

from halfwise.errors import lack_of_room

OLDEST_PYTHON = (3, 10)
OLDEST_TORCH = (2, 11)

_CHOOSE = "choose another interpreter (--python, or the Python field in the window)"
_DISTRIBUTIONS = {"PIL": "pillow", "cv2": "opencv-python", "skimage": "scikit-image", "sklearn": "scikit-learn"}
_DISTRIBUTIONS["yaml"] = "pyyaml"


def install_advice(requirement: str) -> str:
    """Returns a sentence that tells the user how to get a package which this interpreter lacks."""
    wanted = shlex.quote(_DISTRIBUTIONS.get(requirement, requirement))
    return f"Either {_CHOOSE}, or run: {shlex.quote(sys.executable)} -m pip install {wanted}"


def is_supported_torch(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST_TORCH


def interpreter_problem() -> str | None:
    """Imports PyTorch. Returns why this interpreter cannot run Halfwise's jobs, or None if it can."""
    if sys.version_info < OLDEST_PYTHON:
        return (
            f"{sys.executable} is Python {platform.python_version()}, and Halfwise needs 3.10 or later, so {_CHOOSE}."
        )
    warnings.filterwarnings("ignore", "Failed to initialize NumPy")
    try:
        import torch
    except Exception as error:
        if lack_of_room(error):
            raise
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            return f"{sys.executable} has no PyTorch. {install_advice('torch')}"
        return f"{sys.executable} cannot import torch ({type(error).__name__}: {error}). Mend that, or {_CHOOSE}."
    version = str(getattr(torch, "__version__", "of no known version"))
    if not is_supported_torch(version):
        return (
            f"{sys.executable} has PyTorch {version}, and Halfwise needs 2.11 or later. {install_advice('torch>=2.11')}"
        )
    return None
