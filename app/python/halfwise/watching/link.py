"""The connection from a watched process to `halfwise watch`. docs/formats.md describes the messages."""

import json
import os
import socket
import struct
import sys
from pathlib import Path
from typing import Any

import torch

from halfwise.errors import HalfwiseError, first_line, is_from_signal_handler

_LENGTH = struct.Struct("<I")
_PATIENCE_SECONDS = 60


def _greeting() -> dict[str, Any]:
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    named = os.environ.get("RANK", "")
    rank = torch.distributed.get_rank() if is_distributed else int(named) if named.isdecimal() else 0
    script = os.path.basename(sys.argv[0]) if sys.argv else ""
    return {"type": "hello", "rank": rank, "program": "" if script.startswith("-") else script}


def failure_message(error: Exception) -> dict[str, str]:
    """Returns the message on a failure of the probe. Raises the error again if it is the program's own."""
    if is_from_signal_handler(error):
        raise error
    return {"type": "failure", "message": str(error) if isinstance(error, HalfwiseError) else first_line(error)}


class Outbox:
    """Collects messages in `waiting`, each after its length. The first is a greeting."""

    has_plan = False

    def __init__(self) -> None:
        self.waiting = bytearray()
        self._has_greeted = False

    def send_bytes(self, message: bytes) -> None:
        if not self._has_greeted:
            self._has_greeted = True
            self.send(**_greeting())
        self.waiting += _LENGTH.pack(len(message)) + message

    def send(self, **message: Any) -> None:
        self.send_bytes(json.dumps(message, ensure_ascii=False).encode(errors="replace"))

    def answer(self) -> Any:
        """Waits for the answer to the last message. There is none unless the watching program has a plan."""
        return None


class Link(Outbox):
    """Sends each message at once, to the socket in `folder`. Raises OSError if the watching program has gone."""

    def __init__(self, folder: Path, has_plan: bool) -> None:
        super().__init__()
        self._folder, self.has_plan = folder, has_plan
        self._socket: socket.socket | None = None

    def send_bytes(self, message: bytes) -> None:
        super().send_bytes(message)
        while self.waiting:  # an interrupt leaves the rest for the next call
            del self.waiting[: self._connection().send(self.waiting, socket.MSG_NOSIGNAL)]

    def answer(self) -> Any:
        if not self.has_plan:
            return None
        with self._connection().makefile("rb") as file:
            return json.loads(file.read(*_LENGTH.unpack(file.read(_LENGTH.size))))

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _connection(self) -> socket.socket:
        if self._socket is None:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.settimeout(_PATIENCE_SECONDS)
            folder = os.open(self._folder, os.O_PATH)
            try:  # a socket's path may have about a hundred bytes, and the folder's may be longer
                self._socket.connect(f"/proc/self/fd/{folder}/socket")
            finally:
                os.close(folder)
        return self._socket
