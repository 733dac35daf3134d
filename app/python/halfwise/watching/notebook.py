"""`halfwise.watch`: watches a block of the running program, as `halfwise watch` does a whole one."""

import gc
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

from torch import nn
from torch.optim import Optimizer

from halfwise._torch_hooks import hooked, listening, optimizers
from halfwise.base.programs import halfwise_program
from halfwise.base.wrappers import unwrapped
from halfwise.errors import HalfwiseError
from halfwise.watching.finding import instances_of
from halfwise.watching.program import open_session

_VARIABLES = ("HALFWISE_WATCH", "HALFWISE_WATCH_SNAPSHOTS", "HALFWISE_PROBE")
# The command that stands in for the block. It hands over its variables, and ends with the status that it is sent.
_STAND_IN = "printf '%s\\0' " + " ".join(f'"${name}"' for name in _VARIABLES) + ' >&0; read status; exit "${status:-1}"'


@dataclass
class Watch:
    report: dict[str, Any] = field(default_factory=dict)
    """Once the block has ended, what `halfwise watch --json` prints."""


def _variables_from(connection: socket.socket) -> dict[str, str]:
    """Returns the variables, or nothing if `halfwise watch` has refused to start."""
    received = b""
    while received.count(0) < len(_VARIABLES):
        if not (piece := connection.recv(2**16)):
            return {}
        received += piece
    return dict(zip(_VARIABLES, map(os.fsdecode, received.split(b"\0")), strict=False))


def _forward(lines: IO[bytes]) -> None:
    for line in lines:  # a notebook shows sys.stderr, and not the file behind it
        sys.stderr.write(line.decode(errors="replace"))


@contextmanager
def watch(
    model: nn.Module | None = None,
    record: str | os.PathLike[str] | None = None,
    *,
    every: int = 1,
    stop_on_fault: bool = False,
    window: bool = False,
) -> Iterator[Watch]:
    """Finds the first inf or NaN that does harm within a `with` block. Findings are printed as they come.

    Args:
        model: The main model, whose modules have their plain names. Others are found as they are called.
        record: The .h5 file to write. A snapshot goes beside it, or else into the working folder.
        every: The operators of one step in this many are scanned.
        stop_on_fault: Whether the first fault raises SystemExit.
        window: Whether to open the window, which follows the record.
    """
    if model is not None and not isinstance(model, nn.Module):
        raise HalfwiseError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    options = [f"--every={every}", *["--stop-on-fault"] * stop_on_fault, *["--window"] * window]
    options += [] if record is None else [f"--record={os.fspath(record)}"]
    command = [halfwise_program(), "watch", "--json", *options, "--", "/bin/sh", "-c", _STAND_IN]
    ours, theirs = socket.socketpair()
    with theirs:
        pipe = subprocess.PIPE
        watcher = subprocess.Popen(command, stdin=theirs.fileno(), stdout=pipe, stderr=pipe, start_new_session=True)
    with watcher, ours:
        assert watcher.stdout and watcher.stderr
        if not (variables := _variables_from(ours)):
            message = watcher.stderr.read().decode(errors="replace").strip()
            raise HalfwiseError(message.removeprefix("halfwise: "))
        forwarding = threading.Thread(target=_forward, args=(watcher.stderr,), daemon=True)
        forwarding.start()
        gc.collect()  # or the optimisers of earlier cells would count
        optimizers.update(x for x in instances_of(Optimizer) if type(x).__hash__ is object.__hash__)
        result, error = Watch(), None
        with hooked(), listening(None):
            session, link = open_session(variables)
            try:
                with listening(session):
                    if session and model is not None:
                        session.adopt(unwrapped(model))
                    try:
                        yield result
                    except BaseException as raised:
                        error = raised
                        raise
                    finally:
                        if session:
                            session.close(error)
            finally:
                link.close()
                with suppress(OSError):
                    ours.sendall(b"0\n" if error is None else b"1\n")
                result.report = json.loads(watcher.stdout.read() or "{}")
                forwarding.join()
