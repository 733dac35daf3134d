"""The model inside DistributedDataParallel, DataParallel and `torch.compile`, whose names plans and captures use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


def unwrapped(model: nn.Module) -> nn.Module:
    compiled = getattr(sys.modules.get("torch._dynamo.eval_frame"), "OptimizedModule", ())
    if isinstance(model, (nn.parallel.DistributedDataParallel, nn.DataParallel)):
        return unwrapped(model.module)
    return unwrapped(model.get_submodule("_orig_mod")) if isinstance(model, compiled) else model


def unwrap_children(model: nn.Module) -> list[tuple[nn.Module, str, nn.Module]]:
    """At any depth. Returns each wrapper that was taken out, after its parent and its name."""
    taken = []
    for name, child in list(model._modules.items()):
        if child is not None:
            inner = model._modules[name] = unwrapped(child)
            taken += [(model, name, child)] * (inner is not child) + unwrap_children(inner)
    return taken


@contextmanager
def bare(model: nn.Module) -> Iterator[nn.Module]:
    """The model with no wrapper around or within it, for the time being."""
    inner = unwrapped(model)
    taken = unwrap_children(inner)
    try:
        yield inner
    finally:
        for parent, name, wrapper in taken:
            parent._modules[name] = wrapper
