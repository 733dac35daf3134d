"""Finds the model inside DistributedDataParallel, DataParallel and `torch.compile`. Plans use the inner names."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from halfwise._torch_compat import COMPILED_CHILD, child_table, is_compiled_wrapper


def unwrapped(model: nn.Module) -> nn.Module:
    """Returns the module inside any wrappers around `model`, or else `model` itself."""
    if isinstance(model, (nn.parallel.DistributedDataParallel, nn.DataParallel)):
        return unwrapped(model.module)
    return unwrapped(model.get_submodule(COMPILED_CHILD)) if is_compiled_wrapper(model) else model


def unwrap_children(model: nn.Module) -> list[tuple[nn.Module, str, nn.Module]]:
    """Replaces each wrapped submodule with its inner module. Returns (parent, name, wrapper) for each."""
    taken = []
    for name, child in list(child_table(model).items()):
        if child is not None:
            inner = child_table(model)[name] = unwrapped(child)
            taken += [(model, name, child)] * (inner is not child) + unwrap_children(inner)
    return taken


@contextmanager
def bare(model: nn.Module) -> Iterator[nn.Module]:
    """Yields the model with no wrapper around or within it, and puts the inner wrappers back on exit."""
    inner = unwrapped(model)
    taken = unwrap_children(inner)
    try:
        yield inner
    finally:
        for parent, name, wrapper in taken:
            child_table(parent)[name] = wrapper
