"""Watches a process of a program that `halfwise watch` has started. app/probe/sitecustomize.py calls it."""

import atexit
import json
import multiprocessing.util
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from halfwise._torch_hooks import Listener, hooked, listen_later
from halfwise.base.environment import is_supported_torch
from halfwise.errors import HalfwiseError
from halfwise.watching.link import Link, failure_message

if TYPE_CHECKING:
    from halfwise.watching.session import Session

_lasting = ExitStack()


def open_session(environment: Mapping[str, str]) -> "tuple[Session | None, Link]":
    """Starts the session that the variables of `halfwise watch` ask for. It reports a failure through the link."""
    folder = Path(environment["HALFWISE_WATCH"])
    settings = json.loads((folder / "settings.json").read_bytes())
    link = Link(folder, settings["has_plan"])
    try:
        if not is_supported_torch(torch.__version__):
            raise HalfwiseError(f"The program has PyTorch {torch.__version__}, and Halfwise needs 2.11 or later.")
        # These take a second to import, which a launcher or a helper process is spared.
        from halfwise.watching.library import Probe
        from halfwise.watching.session import Session
        from halfwise.watching.snapshots import Snapshots

        snapshots = Snapshots(Path(environment["HALFWISE_WATCH_SNAPSHOTS"]), folder)
        probe = Probe(Path(environment["HALFWISE_PROBE"]))
        return Session(probe, link, settings["every"], snapshots, settings["stop_on_fault"]), link
    except Exception as error:
        link.send(**failure_message(error))
        return None, link


def _close_at_exit(session: "Session") -> None:
    process = os.getpid()

    def close() -> None:
        if os.getpid() == process:
            session.close(getattr(sys, "last_value", None))

    atexit.register(close)
    multiprocessing.util.Finalize(None, close, exitpriority=0)  # its children skip atexit


def watch_process() -> None:
    """Installs the hooks. A session begins with the first thing that they see, in this process and in each fork."""
    environment = dict(os.environ)

    def start() -> Listener | None:
        if torch.utils.data.get_worker_info() is None:
            with suppress(OSError):  # `halfwise watch` has gone
                session, _ = open_session(environment)
                if session:
                    _close_at_exit(session)
                return session
        return None

    _lasting.enter_context(hooked())
    listen_later(start)
