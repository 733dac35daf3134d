"""A workload: a model with its batches, checked and ready to be captured or run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from halfwise.base.wrappers import unwrapped
from halfwise.data.batches import Batch, read_batches
from halfwise.data.loaders import is_loader, read_loader
from halfwise.errors import CaptureError
from halfwise.io.hub_files import HubFile
from halfwise.io.origins import Origin
from halfwise.live.subjects import Subject


def _initialise_lazy_modules(subject: Subject, batch: Batch) -> None:
    """Makes the first call, in which modules such as `LazyLinear` get their weights."""
    modes = {module: module.training for module in subject.model.modules()}
    subject.model.eval()
    with torch.no_grad():
        subject.call(*batch.args, **batch.kwargs)
    for module, is_training in modes.items():
        module.training = is_training


@dataclass
class Workload:
    """A model with its batches, the notes that its reports repeat, and where it came from."""

    subject: Subject
    batches: list[Batch]
    notes: list[str]
    missing: list[str] = field(default_factory=list)
    """The tensors that the checkpoint had no values for. The forward pass must not read them."""
    origin: Origin | None = None
    weights: Path | None = None
    """The checkpoint that was loaded into the model of a Python source."""
    hub_file: HubFile | None = None
    """For a hub model, the file that tells which revision was loaded."""

    @staticmethod
    def of(
        model: nn.Module,
        inputs: Any,
        loss: Callable[..., torch.Tensor] | None = None,
        targets: Any = None,
        train: bool = False,
        method: str = "forward",
        notes: Sequence[str] = (),
    ) -> "Workload":
        """Checks the arguments of `halfwise.capture`, and makes a workload of them."""
        if not isinstance(model, nn.Module):
            raise CaptureError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
        model = unwrapped(model)
        if not callable(getattr(model, method, None)):
            raise CaptureError(f"{type(model).__name__} has no method named {method!r}.")
        if targets is not None and loss is None:
            raise CaptureError("Targets were given without a loss. Pass loss=, or put the labels among the inputs.")
        subject, notes = Subject(model, (method,), loss, train), [*notes]
        if is_loader(inputs):
            inputs, targets = read_loader(inputs, targets, subject.entry(), loss is not None, notes)
        batches = read_batches(inputs, targets, loss is not None)
        if any(map(nn.parameter.is_lazy, [*model.parameters(), *model.buffers()])):
            _initialise_lazy_modules(subject, batches[0].without_target().copy())
        return Workload(subject, batches, notes)
