"""The entry of the Python process that does one job for the command line or the window.

It may run in any environment that a user names, so it imports PyTorch only after it has checked that environment.
docs/formats.md describes the messages.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import struct
import sys
from collections.abc import Callable
from typing import Any

from halfwise.base.environment import interpreter_problem
from halfwise.errors import BAD_INPUT, SYSTEM_FAILURE, causes, lack_of_room

PROTOCOL_VERSION = 1

_HEADER = struct.Struct("<4sII")


def _answer(job: dict[str, Any], send: Callable[..., None]) -> dict[str, Any]:
    """Does the job, and returns the final message: its result or its error."""
    if job["type"] == "revision":  # it precedes each use of a hub model's capture, so it does without PyTorch
        from halfwise.io.hub_files import is_newest

        return {"type": "result", "value": is_newest(job["hub_file"])}
    send(type="progress", fraction=-1, stage="Importing PyTorch")
    gc.disable()  # the imports make many objects, and little garbage
    if problem := interpreter_problem():
        return {"type": "error", "status": BAD_INPUT, "message": problem}
    from halfwise.worker.jobs import perform

    gc.enable()
    return perform(job, send)


def main() -> int:
    """Does the one job that comes on standard input, and returns the exit status."""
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
