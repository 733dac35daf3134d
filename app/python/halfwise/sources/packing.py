"""Finds what would keep transformers from loading a model out of a compressed-tensors folder."""

import copy
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from halfwise.io.origins import Origin


def _without_values(model: nn.Module) -> Any:
    """Returns a copy whose tensors hold nothing, and count as loaded, so that transformers does not initialise them."""
    copies: dict[int, Any] = {}
    for tensor in (*model.parameters(), *model.buffers()):
        empty = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        copies[id(tensor)] = nn.Parameter(empty, requires_grad=False) if isinstance(tensor, nn.Parameter) else empty
        vars(copies[id(tensor)])["_is_hf_initialized"] = True
    return copy.deepcopy(model, copies)


def layers_with_plain_weights(model: nn.Module) -> list[str]:
    """Returns the linear layers whose `weight` the model's own code reads while it is loaded, as T5's does.

    A packed layer has none. This takes each away in a copy, and gives back those that are asked for.
    """
    found: list[str] = []
    with suppress(Exception), torch.random.fork_rng(devices=[]):  # loading the export finds whatever this does not
        outline = _without_values(model)
        layers = {x: (path, x.weight) for path, x in outline.named_modules() if isinstance(x, nn.Linear)}
        for module in outline.modules():
            vars(module).pop("_is_hf_initialized", None)
        for layer in layers:
            del layer.weight
        while True:
            try:
                outline.initialize_weights()
                break
            except AttributeError as error:
                asked: Any = error.obj
                path, asked.weight = layers.pop(asked)
                found.append(path)
    return found


def joined_parameters(model: nn.Module, origin: Origin, missing: Collection[str]) -> list[str]:
    """Returns the parameters that the loader makes from several of the checkpoint's, as it does for experts."""
    state = model.state_dict(keep_vars=True)
    stored = {state[name] for name in (*origin.names.values(), *missing) if name in state}
    return [name for name, x in model.named_parameters() if x not in stored] if origin.extras else []
