"""Failures whose messages are written for the user.

`halfwise.start` imports this module before it has checked the interpreter, so it needs neither PyTorch nor Python 3.10.
"""

from __future__ import annotations

import errno
import os
import traceback
from collections.abc import Iterator, Sequence

BAD_INPUT = 2
SYSTEM_FAILURE = 3
CANCELLED = 130


class HalfwiseError(Exception):
    """A failure whose message names the cause and the next step. Unless a subclass says otherwise, the input is bad."""


class SystemFailure(HalfwiseError):
    """The system failed, as when a disk is full."""


class CaptureError(HalfwiseError):
    """The model's forward pass could not be recorded."""


def listing(items: Sequence[str], shown: int = 3) -> str:
    """Joins the first `shown` items with commas, and says how many more there are."""
    return ", ".join(items[:shown]) + (f", and {len(items) - shown} more" if len(items) > shown else "")


def first_line(error: BaseException) -> str:
    """Returns the exception's type and the first line of its message."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:400]}" if lines else type(error).__name__


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the exception, and then each earlier one that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def is_from_signal_handler(error: BaseException) -> bool:
    """Whether a signal's handler raised the error. Python gives a handler the frame that it interrupts."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for place, callee in enumerate(frames[1:]):
        arguments = [x for value in callee.f_locals.values() for x in (value if type(value) is tuple else (value,))]
        if any(argument is frames[place] for argument in arguments) and any(type(x) is int for x in arguments):
            return True
    return False


def lack_of_room(error: BaseException) -> str | None:
    """Returns the system's message if a full disk, a quota or a size limit caused the error, and otherwise None.

    It compares texts, since libraries in C++ and Rust pass on no error number.
    """
    phrases = [*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "No usable temporary directory"]
    return next((phrase for cause in causes(error) for phrase in phrases if phrase in str(cause)), None)
