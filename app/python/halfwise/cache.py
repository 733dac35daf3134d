"""Python's part in the cache, which app/client/Cache.cpp looks after."""

import fcntl
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO


def cache_folder(name: str) -> Path:
    """Makes it if need be, and closes the cache to other users."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "halfwise")
    (root / name).mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # some file systems have no modes
        root.chmod(root.stat().st_mode & ~0o077)
    return root / name


def new_entry(area: str, prefix: str) -> tuple[Path, IO[bytes]]:
    """A folder that stays in the cache while any process has the second result open."""
    folder = Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=cache_folder(area)))
    lock = open(folder / "lock", "x+b")  # noqa: SIM115
    with suppress(OSError):  # some file systems have no locks
        fcntl.flock(lock, fcntl.LOCK_SH)
    return folder, lock
