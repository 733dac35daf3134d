"""The console scripts of the wheel. Each replaces its own process with a C++ program that the wheel holds."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PROGRAMS = Path(__file__).with_name("programs") / "bin"


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(PROGRAMS / name, [name, *sys.argv[1:]], {**os.environ, "HALFWISE_PIP_PYTHON": sys.executable})


def halfwise() -> NoReturn:
    _become("halfwise")


def engine() -> NoReturn:
    _become("halfwise-engine")
