"""The start of the Python process that the command line and the window ask. It answers in the engine's format.

It may run in any environment that a user names, so it imports nothing until it has checked that one.
"""

from __future__ import annotations

import gc
import json
import os
import platform
import re
import shlex
import signal
import struct
import sys
import warnings
from typing import Any

PROTOCOL_VERSION = 1
BAD_INPUT = 2
SYSTEM_FAILURE = 3
OLDEST_PYTHON = (3, 10)
OLDEST_TORCH = (2, 11)

_HEADER = struct.Struct("<4sII")
_CHOOSE = "choose another interpreter (--python, or the Python field in the window)"
_DISTRIBUTIONS = {"PIL": "pillow", "cv2": "opencv-python", "skimage": "scikit-image", "sklearn": "scikit-learn"}
_DISTRIBUTIONS["yaml"] = "pyyaml"


def install_advice(requirement: str) -> str:
    """The next step, for a package that this interpreter lacks."""
    wanted = shlex.quote(_DISTRIBUTIONS.get(requirement, requirement))
    return f"Either {_CHOOSE}, or run: {shlex.quote(sys.executable)} -m pip install {wanted}"


def _obstacle() -> str | None:
    if sys.version_info < OLDEST_PYTHON:
        return (
            f"{sys.executable} is Python {platform.python_version()}, and Halfwise needs 3.10 or later, so {_CHOOSE}."
        )
    warnings.filterwarnings("ignore", "Failed to initialize NumPy")
    try:
        import torch
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            return f"{sys.executable} has no PyTorch. {install_advice('torch')}"
        return f"{sys.executable} cannot import torch ({type(error).__name__}: {error}). Mend that, or {_CHOOSE}."
    version = str(getattr(torch, "__version__", "of no known version"))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
        return (
            f"{sys.executable} has PyTorch {version}, and Halfwise needs 2.11 or later. {install_advice('torch>=2.11')}"
        )
    return None


def main() -> int:
    """Does the one job that comes on standard input."""
    _, _, length = _HEADER.unpack(sys.stdin.buffer.read(_HEADER.size))
    job = json.loads(sys.stdin.buffer.read(length))
    # Whatever the user's code prints must not land among the messages, and it must not wait for an answer.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdin = open(os.devnull)  # noqa: SIM115
    # Unwinding removes the half-written file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def send(**message: Any) -> None:
        sys.stdout.flush()
        body = json.dumps(message).encode()
        channel.write(_HEADER.pack(b"HWMS", PROTOCOL_VERSION, len(body)) + body)
        channel.flush()

    try:
        send(type="progress", fraction=-1, stage="Importing PyTorch")
        gc.disable()  # the imports make many objects, and little garbage
        value, complaint = None, _obstacle()
        if complaint is None:
            from halfwise.jobs import perform

            gc.enable()
            value, complaint = perform(job, send)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except MemoryError:
        advice = "Python ran out of memory. Use smaller batches or, if it was the GPU's, the CPU."
        send(type="error", status=SYSTEM_FAILURE, message=advice)
        return 0
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if complaint is None:
        send(type="result", value=value)
    else:
        send(type="error", status=BAD_INPUT, message=complaint)
    return 0
