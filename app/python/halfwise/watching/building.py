"""Finds the probe's ATen part for the running PyTorch, and compiles it if none has been built."""

import fcntl
import hashlib
import os
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import torch

from halfwise.errors import SystemFailure
from halfwise.io.cache import lasting_entry

MAIN_LIBRARY = "libhalfwise-probe.so"
_ATEN_LIBRARY = "libhalfwise-probe-aten.so"


def _compile(folder: Path, sources: list[Path], output: Path) -> None:
    root = Path(torch.__file__).parent
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    options = ["-std=c++20", "-O2", "-DNDEBUG", "-w", "-shared", "-fPIC", "-I", folder / "sources"]
    options += [f"-D_GLIBCXX_USE_CXX11_ABI={torch.compiled_with_cxx11_abi():d}", "-isystem", root / "include"]
    libraries = [folder / MAIN_LIBRARY, "-L", root / "lib", "-ltorch_cpu", "-lc10"]
    unit = b"".join(path.read_bytes() for path in sources if path.suffix == ".cpp")
    part = output.with_suffix(f".{os.getpid()}.part")
    subject = f"PyTorch {torch.__version__} needs a part of the probe compiled for it"
    try:
        command = [*compiler, *options, "-x", "c++", "-", "-x", "none", *libraries, "-o", part]
        done = subprocess.run([*map(str, command)], input=unit, capture_output=True, check=False)
    except OSError as error:
        raise SystemFailure(
            f"{subject}, and {compiler[0]} cannot be run: {error.strerror}. Install g++, or name a compiler in CXX."
        ) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or ["with no message"]
        raise SystemFailure(f"{subject}, and {compiler[0]} fails: {next((x for x in lines if 'error' in x), lines[0])}")
    part.replace(output)


def aten_library(folder: Path) -> Path:
    """Returns the library's path. `folder` holds the probe. Of several ranks, one compiles and the others wait."""
    if (folder / "built-for.txt").read_text().strip() == torch.__version__:
        return folder / _ATEN_LIBRARY
    sources = sorted(path for path in (folder / "sources").rglob("*") if path.is_file())
    content = [f"{torch.__version__} {torch.version.git_version}".encode(), *(path.read_bytes() for path in sources)]
    name = "probe-" + hashlib.sha256(b"".join(content)).hexdigest()[:16]
    entry, lock = lasting_entry("captures", name, f"The probe for PyTorch {torch.__version__}")
    with lock, open(entry / "compiling", "ab") as turn:
        with suppress(OSError):  # some file systems have no locks
            fcntl.flock(turn, fcntl.LOCK_EX)
        if not (entry / _ATEN_LIBRARY).exists():
            _compile(folder, sources, entry / _ATEN_LIBRARY)
    return entry / _ATEN_LIBRARY
