"""Temporary changes to a user's model, each undone on the way out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

from halfwise._torch_compat import buffer_table, parameter_table
from halfwise.base.tensors import is_storable


def own_tensors(module: nn.Module) -> list[tuple[str, torch.Tensor]]:
    """Returns the module's parameters and then its buffers, by name, without those of its children."""
    named = [*parameter_table(module).items(), *buffer_table(module).items()]
    return [(name, tensor) for name, tensor in named if tensor is not None]


def stored_tensors(model: nn.Module) -> Iterator[tuple[str, nn.Module, str, torch.Tensor]]:
    """Yields the path, the owner, the key and the tensor for each name of a weight that a capture holds."""
    for path, module in model.named_modules(remove_duplicate=False):
        for key, tensor in own_tensors(module):
            if is_storable(tensor):
                yield f"{path}.{key}" if path else key, module, key, tensor


@contextmanager
def preserved(model: nn.Module) -> Iterator[None]:
    """Restores on exit each attribute, hook and tensor that the block assigned, such as a cache of `forward`."""
    saved = [
        (
            module,
            dict(vars(module)),
            [(value, value.copy()) for value in vars(module).values() if isinstance(value, (dict, list, set))],
        )
        for module in model.modules()
    ]
    try:
        yield
    finally:
        for module, attributes, containers in saved:
            vars(module).clear()
            vars(module).update(attributes)
            for container, content in containers:
                if isinstance(container, list):
                    container[:] = content
                elif type(container).__module__ in ("builtins", "collections"):
                    container.clear()
                    container.update(content)


def replace_tensors(model: nn.Module, make: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Puts `make(tensor)` in the place of each parameter and buffer, keeping ties. Call it under `preserved`."""
    made: dict[int, torch.Tensor] = {}
    for module in model.modules():
        for name, tensor in own_tensors(module):
            if id(tensor) not in made:
                new = make(tensor)
                if new is not tensor and isinstance(tensor, nn.Parameter):
                    new = nn.Parameter(new, tensor.requires_grad)
                made[id(tensor)] = new
            setattr(module, name, made[id(tensor)])
