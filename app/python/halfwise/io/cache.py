"""Makes folders in Halfwise's cache. The C++ programs list, limit and clear them."""

import fcntl
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO


def cache_folder(name: str) -> Path:
    """Returns a subfolder of the cache. Creates it if needed, and closes the cache to other users."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "halfwise")
    (root / name).mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # some file systems have no modes
        root.chmod(root.stat().st_mode & ~0o077)
    return root / name


def _locked(folder: Path) -> IO[bytes]:
    lock = open(folder / "lock", "a+b")  # noqa: SIM115
    with suppress(OSError):  # some file systems have no locks
        fcntl.flock(lock, fcntl.LOCK_SH)
    return lock


def new_entry(area: str, prefix: str) -> tuple[Path, IO[bytes]]:
    """Returns a new folder in the cache and its lock file. The folder stays while any process has that file open."""
    folder = Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=cache_folder(area)))
    return folder, _locked(folder)


def lasting_entry(area: str, name: str, label: str) -> tuple[Path, IO[bytes]]:
    """Like `new_entry`, for a folder that later commands find again, until the cache's limit displaces it."""
    folder = cache_folder(area) / name
    folder.mkdir(mode=0o700, exist_ok=True)
    lock = _locked(folder)
    (folder / "lock").write_text(label)
    (folder / "receipt.json").write_text('{"dependencies": [], "hub_file": null}')
    return folder, lock
