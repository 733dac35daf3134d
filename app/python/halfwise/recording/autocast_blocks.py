"""Follows the `torch.autocast` blocks of a model's own code, which a trace keeps apart from the plan's autocast."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from halfwise._torch_compat import as_if_with_gpu
from halfwise.base.dtypes import dtype_name


@contextmanager
def autocast_state(device: str, dtype: torch.dtype | None) -> Iterator[None]:
    """Turns autocast on or off, also for a device that is not present."""
    enabled, earlier = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
    torch.set_autocast_enabled(device, dtype is not None)
    torch.set_autocast_dtype(device, dtype or earlier)
    try:
        yield
    finally:
        torch.set_autocast_enabled(device, enabled)
        torch.set_autocast_dtype(device, earlier)


def autocast_dtype(device: str) -> torch.dtype | None:
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


class AutocastBlocks:
    """Counts the open blocks for each type of device. `is_paused` says when Halfwise's own code opens one."""

    def __init__(self, is_paused: Callable[[], bool]) -> None:
        self.open: Counter[str] = Counter()
        self.was_used = False
        self._is_paused = is_paused

    def tags(self) -> dict[str, str | None]:
        """Returns the dtype of the innermost block for each device that has one, or None if it turns autocast off."""
        dtypes = {device: autocast_dtype(device) for device in sorted(self.open)}
        return {device: dtype_name(dtype) if dtype else None for device, dtype in dtypes.items()}

    @contextmanager
    def followed(self, as_on_gpu: bool, planned: torch.dtype | None) -> Iterator[None]:
        """With `as_on_gpu`, the model's code finds CUDA's autocast available, and set to the `planned` dtype."""
        enter, leave = torch.autocast.__enter__, torch.autocast.__exit__

        def entering(block: Any) -> Any:
            if not self._is_paused() and block.device in ("cpu", "cuda"):
                self.open[block.device] += 1
                self.was_used = self.was_used or block.device == "cuda"
            return enter(block)

        def leaving(block: Any, *details: Any) -> Any:
            if not self._is_paused():
                self.open -= Counter([block.device])
            return leave(block, *details)

        with mock.patch.multiple(torch.autocast, __enter__=entering, __exit__=leaving), ExitStack() as gpu:
            if as_on_gpu:
                gpu.enter_context(as_if_with_gpu())
                gpu.enter_context(autocast_state("cuda", planned))
            yield
