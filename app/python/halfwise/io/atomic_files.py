"""Writes a file whole or not at all."""

import io
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from halfwise.errors import HalfwiseError, SystemFailure, lack_of_room


class _WatchedFile(io.FileIO):
    """A file that remembers its first failed write, which PyTorch's zip writer hides behind an error of its own."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            self.failure = self.failure or error
            raise


def _replaceable(path: Path) -> os.stat_result | None:
    """Returns the status of the file at `path`, or None if there is none. Refuses a file that must not be replaced."""
    if not path.exists():
        return None
    previous = path.stat()
    if not stat.S_ISREG(previous.st_mode):
        raise HalfwiseError(f"{path} is not a regular file. Name a file to write.")
    if not previous.st_mode & 0o222 or not os.access(path, os.W_OK):  # root may write to any file
        raise HalfwiseError(f"{path} is write-protected, so it was not replaced. Name another file.")
    return previous


def _copy_access(descriptor: int, previous: os.stat_result) -> None:
    """Gives the open file the owner, the group and the mode of the file that it will replace, as far as allowed."""
    mode = previous.st_mode & 0o777
    try:
        os.fchown(descriptor, previous.st_uid if os.geteuid() == 0 else -1, previous.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG  # those rights were given to another group
    with suppress(OSError):  # some file systems have no modes
        os.fchmod(descriptor, mode)


def _create(temporary: Path, path: Path) -> _WatchedFile:
    """Creates the temporary file, which is never more readable than the file at `path` that it will replace."""
    try:
        previous = _replaceable(path)
        descriptor = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if previous else 0o666)
    except OSError as error:
        kind = SystemFailure if lack_of_room(error) else HalfwiseError
        raise kind(f"{path} cannot be written: {error.strerror}. Choose another folder.") from None
    if previous:
        _copy_access(descriptor, previous)
    return _WatchedFile(descriptor, "r+")


def _write_failure(path: Path, error: OSError) -> SystemFailure:
    advice = " Free some space, or choose another disk." if lack_of_room(error) else ""
    return SystemFailure(f"Writing {path} failed: {error.strerror}. Nothing was overwritten.{advice}")


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """Yields a file that takes the name `path` once all of it is on the disk. A replaced file's mode is kept."""
    temporary = path.with_name(f".halfwise-{secrets.token_hex(4)}.part")
    raw = _create(temporary, path)
    try:
        with io.BufferedRandom(raw) as file:
            yield file
            file.flush()
            if raw.failure:
                raise raw.failure
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except Exception as error:
        if failure := raw.failure or (error if isinstance(error, OSError) else None):
            raise _write_failure(path, failure) from None
        raise
    finally:
        temporary.unlink(missing_ok=True)
