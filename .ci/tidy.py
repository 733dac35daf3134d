"""Runs clang-tidy on the project's C++ files, skipping those that passed before with the same content and headers."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@cache
def identity(path: Path) -> str:
    """The content of a file of the project, and the size and age of any other."""
    if path.is_relative_to(ROOT):
        return hashlib.sha256(path.read_bytes()).hexdigest() if "build" not in path.relative_to(ROOT).parts else ""
    return f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}"


def is_own(source: Path, build: Path) -> bool:
    """A C++ file of the project, or one that only includes a group of them."""
    return source.parent.name == "Unity" or (source.suffix == ".cpp" and not source.is_relative_to(build))


def main(build: Path, passed: Path) -> int:
    passed.mkdir(parents=True, exist_ok=True)
    settings = output_of("clang-tidy", "--version") + (ROOT / ".clang-tidy").read_text()

    def check(entry: dict[str, str]) -> bool:
        words = entry["command"].split()
        headers = output_of("ninja", "-C", build, "-t", "deps", words[words.index("-o") + 1]).splitlines()[1:]
        inputs = [identity((build / header.strip()).resolve()) for header in headers if header.strip()]
        key = "\n".join([settings, entry["command"].replace(str(ROOT), ""), *inputs])
        stamp = passed / hashlib.sha256(key.encode()).hexdigest()
        if inputs and stamp.exists():
            return True
        result = subprocess.run(
            ["clang-tidy", "--quiet", "-p", build, entry["file"]], capture_output=True, text=True, check=False
        )
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_text())
    own = [entry for entry in entries if is_own(Path(entry["file"]), build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, own)).count(False)
    print(f"clang-tidy: {len(own) - failures} of {len(own)} translation units are clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
