"""Keeps the reference's observations in the capture's cache entry, for the next plan."""

import hashlib
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from halfwise.errors import HalfwiseError
from halfwise.evaluation.observing import Observation
from halfwise.io.atomic_files import atomic_file


def _name_for(key: Any) -> str:
    return hashlib.sha256(repr(key).encode(errors="replace")).hexdigest()[:24]


class ReferenceStore:
    """A context with a file for each batch, of at most `budget` bytes in all. Results under other `settings` go."""

    def __init__(self, folder: Path, settings: Any, budget: int) -> None:
        self.reused = 0
        self._folder = folder / _name_for(settings)
        self._writer = ThreadPoolExecutor(1)  # the disk then works while the plan runs
        self._writing: Future[None] | None = None
        self._left = 0
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            for other in {*folder.iterdir()} - {self._folder}:
                shutil.rmtree(other, ignore_errors=True)
            held = sum(file.stat().st_size for file in self._folder.iterdir())
            self._left = min(budget - held, shutil.disk_usage(self._folder).free // 2)

    def __enter__(self) -> "ReferenceStore":
        return self

    def __exit__(self, *details: object) -> None:
        self._writer.shutdown()

    def load(self, key: Any) -> Observation | None:
        try:
            found = Observation(**torch.load(self._folder / _name_for(key), "cpu", weights_only=True, mmap=True))
        except Exception:  # it is missing or damaged, and is made again
            return None
        self.reused += 1
        return found

    def save(self, key: Any, seen: Observation) -> None:
        storages = {
            x.untyped_storage().data_ptr(): x.untyped_storage() for x in seen.scores + seen.embeddings + seen.values
        }
        size = sum(storage.nbytes() for storage in storages.values()) + 2**12 + 8 * sum(map(len, seen.replies))
        if size > self._left:
            return
        self._left -= size
        if self._writing:  # or waiting observations would pile up in memory
            self._writing.result()
        self._writing = self._writer.submit(self._write, self._folder / _name_for(key), seen)

    @staticmethod
    def _write(path: Path, seen: Observation) -> None:
        with suppress(OSError, RuntimeError, HalfwiseError), atomic_file(path) as file:
            torch.save(vars(seen), file)
