"""Failures whose messages are written for the user."""

import linecache
import logging
import os
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from types import FrameType

import torch

from halfwise.start import install_advice

_PLUMBING = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<frozen", "<string>")
_PLUMBING_FILES = (os.sep + "contextlib.py", os.sep + "functools.py", os.path.join("importlib", "__init__.py"))


class HalfwiseError(Exception):
    """The message names the cause and the next step. Unless a subclass says otherwise, the input is at fault."""


class SystemFailure(HalfwiseError):
    """The system failed, as when a disk is full."""


class CaptureError(HalfwiseError):
    """The model's forward pass could not be recorded."""


@contextmanager
def quiet() -> Iterator[None]:
    """torch.export prints whole graphs and warns about its own workings; our errors say what matters."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stderr(StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def is_model_code(filename: str) -> bool:
    return not filename.startswith(_PLUMBING) and not filename.endswith(_PLUMBING_FILES)


def model_frame(frame: FrameType | None, outermost: FrameType | None) -> FrameType | None:
    """The innermost frame below `outermost` that is neither PyTorch's nor ours."""
    while frame is not None and frame is not outermost:
        if is_model_code(frame.f_code.co_filename):
            return frame
        frame = frame.f_back
    return None


def model_line(frame: FrameType | None, outermost: FrameType | None) -> str:
    """Its "file:line". A model made of torch.nn's classes alone has none, and gets that of the innermost `forward`."""
    found = model_frame(frame, outermost)
    while found is None and frame is not None and frame is not outermost:
        found = frame if frame.f_code.co_name == "forward" else None
        frame = frame.f_back
    return f"{found.f_code.co_filename}:{found.f_lineno}" if found else ""


def listing(items: Sequence[str], shown: int = 3) -> str:
    """The first few, and how many more there are."""
    return ", ".join(items[:shown]) + (f", and {len(items) - shown} more" if len(items) > shown else "")


def first_line(error: BaseException) -> str:
    """The exception's type and the start of its message."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:400]}" if lines else type(error).__name__


def describe(error: BaseException) -> str:
    """What was raised, after the line of the user's code that raised it, if there is one."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_model_code(frame.filename)]
    if not frames:
        return first_line(error)
    where = frames[-1]
    code = linecache.getline(where.filename, where.lineno or 0).strip()
    return f"{where.filename}:{where.lineno}\n    {code}\n{first_line(error)}"


def _users_traceback(error: BaseException) -> str:
    """As Python prints it, without the frames of PyTorch and Halfwise. Empty if none lies outside the packages."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_model_code(frame.filename)]
    if all("-packages" + os.sep in frame.filename for frame in frames) and not isinstance(error, SyntaxError):
        return ""
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    return "\n\nTraceback (most recent call last):\n" + "".join(lines).rstrip()[:20000]


def explanation(error: Exception) -> str:
    """The message, the next step if a package is missing, and the traceback if the user's own code raised."""
    cause = error.__cause__ or error
    message = str(error)
    if isinstance(cause, ModuleNotFoundError) and cause.name and "." not in cause.name:
        message = f"This needs the package {cause.name}, which is missing. {install_advice(cause.name)}"
    return message + ("" if isinstance(cause, HalfwiseError) else _users_traceback(cause))
