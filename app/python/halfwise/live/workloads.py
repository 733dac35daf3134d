"""A workload: a model with its batches, checked and ready to be captured or run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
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

_LABELS = "labels"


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
        return Workload(subject, read_batches(inputs, targets, loss is not None), notes)

    def has_loss(self) -> bool:
        return self.subject.loss is not None or _LABELS in self.batches[0].kwargs

    def without_loss(self) -> "Workload":
        batches = [batch.without_target().without(_LABELS) for batch in self.batches]
        return replace(self, subject=replace(self.subject, loss=None), batches=batches)
