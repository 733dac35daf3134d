"""Records `self.buffer = value` in a trace, so that training carries the value into the next step."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from halfwise._torch_compat import buffer_table


@contextmanager
def recorded_assignments() -> Iterator[None]:
    """Records each assignment to a buffer as `value.expand_as(buffer)`, which computes nothing. See docs/formats.md."""
    originals: dict[tuple[int, str], torch.Tensor | None] = {}

    def record(module: nn.Module, name: str, value: torch.Tensor | None) -> None:
        buffers = buffer_table(module)
        buffer = originals.setdefault((id(buffers), name), buffers.get(name))
        if buffer is not None and value is not None and value is not buffer and value.shape == buffer.shape:
            torch.ops.aten.expand_as.default(value, buffer)

    with nn.modules.module.register_module_buffer_registration_hook(record):
        yield
