"""`halfwise.show`: captures a live model and opens the window on it."""

import os
import shutil
import subprocess
from typing import Any

from torch import nn

from halfwise.base.programs import halfwise_program
from halfwise.capturing.captures import capture
from halfwise.errors import HalfwiseError, SystemFailure
from halfwise.io.cache import new_entry

# The capture is as large as the model, so it goes when the window does, even if Python has ended by then.
_SHOW_THEN_REMOVE = '"$1" "$2"; status=$?; rm -f -- "$2" "$3/lock"; rmdir -- "$3"; exit $status'


def show(model: nn.Module, inputs: Any, *args: Any, **options: Any) -> "subprocess.Popen[bytes]":
    """Captures the model and opens the window on it. Takes the arguments of `capture`, without the path.

    Returns at once, with the window's process: call `wait()` on it to block until the window is closed.
    """
    program = halfwise_program()
    if not any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")):
        raise HalfwiseError("There is no display for the window. Use halfwise.capture, and open the file elsewhere.")
    try:
        folder, lock = new_entry("captures", "shown")
    except OSError as error:
        raise SystemFailure(
            f"The cache cannot be written: {error.strerror}. Free some space, or set XDG_CACHE_HOME to another folder."
        ) from None
    path = folder / f"{type(model).__name__}.pt2"
    with lock:
        try:
            capture(model, inputs, path, *args, **options)
        except BaseException:
            shutil.rmtree(folder)
            raise
        command = ["/bin/sh", "-c", _SHOW_THEN_REMOVE, "halfwise", program, str(path), str(folder)]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, pass_fds=[lock.fileno()])
