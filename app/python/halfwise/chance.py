"""Random choices that a graph cannot repeat: dropped layers, and draws from NumPy or Python."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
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


def foreign_state() -> Any:
    """Changes whenever NumPy's or Python's own generator draws."""
    return random.getstate(), [np.asarray(part).tobytes() for part in np.random.get_state()]


@contextmanager
def frozen_chance(model: nn.Module) -> Iterator[None]:
    """Every layer runs, and those generators start alike, so that all traces of a model agree."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(0)
        np.random.seed(0)
        for owner, name in layer_drops(model):
            undo.enter_context(mock.patch.object(owner, name, 0.0))
        yield
