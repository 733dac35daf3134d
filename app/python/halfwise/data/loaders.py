"""Divides the items of a DataLoader or a generator into the model's inputs and the loss function's target."""

import inspect
import itertools
from collections.abc import Mapping
from typing import Any

import torch

TARGET_NAMES = ("target", "targets", "labels", "label", "y")


def _divide_mapping(item: Mapping[str, Any], parameters: list[inspect.Parameter], has_loss: bool) -> tuple[Any, Any]:
    declared = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    others = [name for name in item if name not in declared and isinstance(item[name], torch.Tensor)]
    key = next((name for name in TARGET_NAMES if name in others), None)
    if takes_any or any(name in declared for name in item):
        key = key or next((name for name in TARGET_NAMES if name in item), None)
        key = key or (others[0] if len(others) == 1 and not takes_any else None)
        given = {
            name: x for name, x in item.items() if name in declared or (takes_any and (name != key or not has_loss))
        }
        return given, item[key] if key else {name: item[name] for name in others} or None
    # No key names an argument: the model takes the one tensor that is no target, or else the item whole.
    rest = [item[name] for name in others if name != key]
    return (rest[0] if len(rest) == 1 and "batch" not in declared else dict(item),), item[key] if key else dict(item)


def divide_item(item: Any, parameters: list[inspect.Parameter], has_loss: bool) -> tuple[Any, Any]:
    """Returns the inputs for a function with these parameters, and the target or None."""
    if isinstance(item, Mapping):
        return _divide_mapping(item, parameters, has_loss)
    if not isinstance(item, (tuple, list)) or len(item) < 2:
        return item, None
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if isinstance(item[0], torch.Tensor) and sum(p.default is p.empty for p in positional) >= len(item):
        return item, item[-1]
    tensors = [
        *itertools.takewhile(lambda p: p.default is p.empty or not isinstance(p.default, (bool, str)), positional)
    ]
    count = min(len(item) - 1, len(tensors) or len(item))
    return item[0] if count == 1 else item[:count], item[count]
