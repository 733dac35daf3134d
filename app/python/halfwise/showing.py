"""`halfwise.show`: from a live model to the window."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from torch import nn

from halfwise.capturing import capture
from halfwise.errors import HalfwiseError
from halfwise.scratch import cache_folder

# The capture is as large as the model, so it goes when the window does, even if Python has ended by then.
_SHOW_THEN_REMOVE = '"$1" "$2"; status=$?; rm -f -- "$2"; rmdir -- "$3"; exit $status'


def _program() -> str:
    checkout = Path(__file__).parents[3] / "run"
    installed = Path(sysconfig.get_path("scripts"), "halfwise")  # by pip, in an environment that need not be active
    places = [str(installed), "halfwise", str(checkout)]
    found = os.environ.get("HALFWISE_EXECUTABLE") or next(filter(None, map(shutil.which, places)), None)
    if not found:
        raise HalfwiseError("The halfwise program is not on the PATH. Set HALFWISE_EXECUTABLE to its path.")
    return str(found)


def show(model: nn.Module, inputs: Any, *args: Any, **options: Any) -> "subprocess.Popen[bytes]":
    """Captures the model and opens the window on it. Takes the arguments of `capture`, without the path.

    Returns at once, with the window's process: call `wait()` on it to block until the window is closed.
    """
    program = _program()
    if not any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")):
        raise HalfwiseError("There is no display for the window. Use halfwise.capture, and open the file elsewhere.")
    cache = cache_folder("captures")
    cache.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(prefix="shown-", dir=cache), f"{type(model).__name__}.pt2")
    try:
        capture(model, inputs, path, *args, **options)
    except BaseException:
        path.parent.rmdir()
        raise
    command = ["/bin/sh", "-c", _SHOW_THEN_REMOVE, "halfwise", program, str(path), str(path.parent)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
