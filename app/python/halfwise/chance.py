"""Random choices that a graph cannot repeat: dropped layers, and draws from NumPy or Python."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from torch import nn


def layer_drops(model: nn.Module) -> list[tuple[Any, str]]:
    """The settings, of modules and of their configurations, that make training skip layers at random."""
    owners = {id(owner): owner for module in model.modules() for owner in (module, vars(module).get("config"))}
    return [
        (owner, name)
        for owner in owners.values()
        for name, value in getattr(owner, "__dict__", {}).items()
        if name.replace("_", "").lower().endswith("layerdrop") and isinstance(value, float) and value > 0
    ]


def _generators() -> list[tuple[Any, Any, Any]]:
    """How to read, set and seed Python's own generator, and NumPy's where PyTorch has found that package."""
    numpy = sys.modules.get("numpy")
    found = [(numpy.random.get_state, numpy.random.set_state, numpy.random.seed)] if numpy else []
    return [(random.getstate, random.setstate, random.seed), *found]


def foreign_state() -> bytes:
    """Changes whenever one of them draws."""
    return pickle.dumps([read() for read, _, _ in _generators()])


def seed_foreign_generators() -> None:
    for _, _, seed in _generators():
        seed(0)


@contextmanager
def frozen_chance(model: nn.Module) -> Iterator[None]:
    """Every layer runs, and those generators start alike, so that all traces of a model agree."""
    with ExitStack() as undo:
        for read, restore, _ in _generators():
            undo.callback(restore, read())
        seed_foreign_generators()
        for owner, name in layer_drops(model):
            undo.enter_context(mock.patch.object(owner, name, 0.0))
        yield
