"""Keeps Python's garbage collector from dominating work that makes many objects and little garbage."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Suits recordings. Each full collection would walk all that the libraries have imported."""
    earlier = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *earlier[1:])
    try:
        yield
    finally:
        gc.set_threshold(*earlier)


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Suits imports. No collection looks at what the block has made, until `collect_all`."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def collect_all() -> None:
    gc.unfreeze()
    gc.collect()
    gc.freeze()
