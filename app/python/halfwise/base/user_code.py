"""Tells the user's code from PyTorch's and Halfwise's, so that errors and traces name the user's own lines."""

import functools
import linecache
import logging
import os
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from types import FrameType

import torch

from halfwise.base.environment import install_advice
from halfwise.errors import HalfwiseError, first_line

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))

LIBRARY_PREFIXES = (os.path.dirname(torch.__file__) + os.sep, PACKAGE_FOLDER + os.sep, "<frozen", "<string>")
LIBRARY_FILES = (os.sep + "contextlib.py", os.sep + "functools.py", os.path.join("importlib", "__init__.py"))


@contextmanager
def quiet() -> Iterator[None]:
    """Silences logging, warnings and standard error, where each pass would repeat the same lines."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stderr(StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


@functools.cache
def is_model_code(filename: str) -> bool:
    """Whether a file belongs to the user or to a model library, and not to PyTorch, Halfwise or Python's wrappers."""
    return not filename.startswith(LIBRARY_PREFIXES) and not filename.endswith(LIBRARY_FILES)


def model_frame(frame: FrameType | None, outermost: FrameType | None) -> FrameType | None:
    """Returns the innermost frame of the model's code, from `frame` out to `outermost`, or None."""
    while frame is not None and frame is not outermost:
        if is_model_code(frame.f_code.co_filename):
            return frame
        frame = frame.f_back
    return None


def model_line(frame: FrameType | None, outermost: FrameType | None) -> str:
    """Returns "file:line" of `model_frame`, or an empty text.

    A model that is made of torch.nn's classes alone has no such frame, and gets the line of the innermost `forward`.
    """
    found = model_frame(frame, outermost)
    while found is None and frame is not None and frame is not outermost:
        found = frame if frame.f_code.co_name == "forward" else None
        frame = frame.f_back
    return f"{found.f_code.co_filename}:{found.f_lineno}" if found else ""


def code_at(source: str) -> str:
    """Returns the text of "file:line", which may lie in a notebook's cell, or an empty text."""
    file, _, line = source.rpartition(":")
    return linecache.getline(file, int(line or 0)).strip()[:1000]


def describe(error: BaseException) -> str:
    """Returns the exception's first line, after the place and the text of the user's line that raised it, if any."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_model_code(frame.filename)]
    if not frames:
        return first_line(error)
    where = frames[-1]
    code = linecache.getline(where.filename, where.lineno or 0).strip()
    return f"{where.filename}:{where.lineno}\n    {code}\n{first_line(error)}"


def _users_traceback(error: BaseException) -> str:
    """Formats the traceback without PyTorch's and Halfwise's frames. Empty if all others are in installed packages."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_model_code(frame.filename)]
    if all("-packages" + os.sep in frame.filename for frame in frames) and not isinstance(error, SyntaxError):
        return ""
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    return "\n\nTraceback (most recent call last):\n" + "".join(lines).rstrip()[:20000]


def explanation(error: Exception) -> str:
    """Returns the text that the user sees for a failed job.

    That is the error's message, or advice if a package is missing, with the traceback if the user's own code raised.
    """
    cause = error.__cause__ or error
    message = str(error)
    if isinstance(cause, ModuleNotFoundError) and cause.name and "." not in cause.name:
        message = f"This needs the package {cause.name}, which is missing. {install_advice(cause.name)}"
    return message + ("" if isinstance(cause, HalfwiseError) else _users_traceback(cause))
