"""The functions that a source written by "Attach a Model" calls. docs/models.md describes them."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from halfwise.attaching.entries import read_entry
from halfwise.base.tensors import tensors_in
from halfwise.data.batches import batch_of
from halfwise.errors import HalfwiseError, listing
from halfwise.io.tensor_files import read_tensors
from halfwise.live.placement import call_at_home
from halfwise.live.subjects import Subject, named_outputs, prepared
from halfwise.sources.importing import import_file

__all__ = ["import_file", "own_loss", "random_targets", "read_array", "read_entry", "standard_loss"]

_OF_CLASSES = ("cross_entropy", "nll_loss")
_OF_PROBABILITIES = ("binary_cross_entropy_with_logits", "binary_cross_entropy")
LOSSES = (*_OF_CLASSES, *_OF_PROBABILITIES, "mse_loss", "l1_loss", "smooth_l1_loss")


def read_array(path: str | os.PathLike[str], name: str, batch_size: int) -> list[torch.Tensor]:
    """Returns the batches of one array in a file. NumPy's float64 and int32 become float32 and int64."""
    arrays = read_tensors(Path(path))
    if name not in arrays:
        raise HalfwiseError(f"{path} holds no array named {name!r}. It has: {listing([*arrays], 8)}.")
    usual = dict.fromkeys([torch.int16, torch.int32, torch.uint16, torch.uint32, torch.uint64], torch.int64)
    usual[torch.float64] = torch.float32
    return list(arrays[name].to(usual.get(arrays[name].dtype, arrays[name].dtype)).split(batch_size))


def _prediction(output: Any) -> torch.Tensor:
    if isinstance(output, Mapping) and isinstance(output.get("logits"), torch.Tensor):
        return _prediction(output["logits"])
    found = [tensor for _, tensor in named_outputs(output) if tensor.is_floating_point() and tensor.dim()]
    if not found:
        raise HalfwiseError("The model returns no floating-point tensor for a standard loss. Choose the loss 'none'.")
    return found[0]


def standard_loss(name: str) -> Callable[[Any, torch.Tensor], torch.Tensor]:
    """Returns the named loss of `torch.nn.functional`, on the output "logits" or else the first floating one."""
    if name not in LOSSES:
        raise HalfwiseError(f"There is no standard loss named {name!r}. Use one of: {', '.join(LOSSES)}.")

    def loss(output: Any, target: torch.Tensor) -> torch.Tensor:
        prediction = _prediction(output)
        chosen = name
        if name == "cross_entropy" and not target.is_floating_point() and target.numel() == prediction.numel():
            chosen = "binary_cross_entropy_with_logits"  # one logit stands for two classes
        if chosen in _OF_CLASSES and target.shape != prediction.shape:
            target = target.long().squeeze(1) if target.dim() == prediction.dim() else target.long()
            is_sequence = prediction.dim() == 3 and target.shape == prediction.shape[:-1]
            if is_sequence or target.shape != (prediction.shape[0], *prediction.shape[2:]):
                prediction = prediction.movedim(-1, 1)
        elif target.numel() == prediction.numel():
            target = target.reshape(prediction.shape).to(prediction.dtype)
        else:  # PyTorch would broadcast them, and train on nonsense
            raise HalfwiseError(
                f"{name} needs targets of the output's shape, {[*prediction.shape]}, and these have {[*target.shape]}."
            )
        result: torch.Tensor = getattr(functional, chosen)(prediction, target)
        return result

    return loss


def own_loss(output: Any) -> torch.Tensor:
    """Returns the first floating scalar among the outputs of a model that computes its loss itself."""
    found = [tensor for _, tensor in named_outputs(output) if tensor.is_floating_point() and tensor.dim() == 0]
    if not found:
        raise HalfwiseError("The model takes targets, and returns no loss. Choose a standard loss, or none.")
    return found[0]


def random_targets(model: nn.Module, inputs: list[Any], loss: str, method: str = "forward") -> list[torch.Tensor]:
    """Makes a random target for each batch, to suit the loss and the output. Of three axes, the last is the class."""
    subject, shapes = Subject(model, (method,)), dict[str, list[int]]()

    def target(item: Any) -> torch.Tensor:
        if (layout := str([x.shape for x in tensors_in(item)])) not in shapes:
            with prepared(subject):
                shapes[layout] = [*_prediction(call_at_home(subject, batch_of(item, {}))).shape]
        shape = [*shapes[layout]]
        if loss in _OF_CLASSES:
            classes = shape.pop(1 if len(shape) > 3 else -1)
            return torch.randint(max(classes, 2), shape)
        return torch.rand(shape).round() if loss in _OF_PROBABILITIES else torch.randn(shape)

    return [*map(target, inputs)]
