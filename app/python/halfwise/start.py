"""The start of the Python process that the command line and the window ask. It answers in the engine's format.

It may run in any environment that a user names, so it imports nothing until it has checked that one.
"""

from __future__ import annotations

import errno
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
from collections.abc import Callable, Iterator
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


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The exception, and those that were being handled when it was raised."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def lack_of_room(error: BaseException) -> str | None:
    """The system's words, if a full disk or a limit lies behind it. Libraries in C++ and Rust pass on only those."""
    phrases = [*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "No usable temporary directory"]
    return next((phrase for cause in causes(error) for phrase in phrases if phrase in str(cause)), None)


def _obstacle() -> str | None:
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
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
        return (
            f"{sys.executable} has PyTorch {version}, and Halfwise needs 2.11 or later. {install_advice('torch>=2.11')}"
        )
    return None


def _answer(job: dict[str, Any], send: Callable[..., None]) -> dict[str, Any]:
    """The last message."""
    if job["type"] == "revision":  # it precedes each use of a hub model's capture, so it does without PyTorch
        from halfwise.hub_files import is_newest

        return {"type": "result", "value": is_newest(job["hub_file"])}
    send(type="progress", fraction=-1, stage="Importing PyTorch")
    gc.disable()  # the imports make many objects, and little garbage
    if obstacle := _obstacle():
        return {"type": "error", "status": BAD_INPUT, "message": obstacle}
    from halfwise.jobs import perform

    gc.enable()
    return perform(job, send)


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
        answer = _answer(job, send)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except MemoryError:
        advice = "Python ran out of memory. Use smaller batches or, if it was the GPU's, the CPU."
        answer = {"type": "error", "status": SYSTEM_FAILURE, "message": advice}
    except Exception as error:
        if not (cause := lack_of_room(error)):
            raise
        file = next((f" {x.filename}" for x in causes(error) if isinstance(x, OSError) and x.filename), " a file")
        advice = f"Python could not write{file}: {cause}. Free some space, or raise the limit."
        answer = {"type": "error", "status": SYSTEM_FAILURE, "message": advice}
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    send(**answer)
    return 0
