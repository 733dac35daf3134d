"""Finds the `halfwise` program for the functions that start it."""

import os
import shutil
import sysconfig
from pathlib import Path

from halfwise.base.user_code import PACKAGE_FOLDER
from halfwise.errors import HalfwiseError


def halfwise_program() -> str:
    checkout = Path(PACKAGE_FOLDER).parents[2] / "run"
    installed = Path(sysconfig.get_path("scripts"), "halfwise")  # by pip, in an environment that need not be active
    places = [str(installed), "halfwise", str(checkout)]
    found = os.environ.get("HALFWISE_EXECUTABLE") or next(filter(None, map(shutil.which, places)), None)
    if not found:
        raise HalfwiseError("The halfwise program is not on the PATH. Set HALFWISE_EXECUTABLE to its path.")
    return str(found)
