"""Matches the tensors of a `--weights` checkpoint to those of a model."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from halfwise._torch_compat import COMPILED_CHILD
from halfwise.base.dtypes import dtype_name, same_values
from halfwise.errors import HalfwiseError, listing
from halfwise.io.tensor_files import Tensors, read_tensors
from halfwise.runtime import is_convertible


@dataclass(frozen=True)
class WantedTensor:
    """A tensor of the model that needs values from a checkpoint."""

    names: list[str]
    """The tensor's name, the names that are tied to it, and its key in the model's original checkpoint."""
    shape: list[int]
    dtype: torch.dtype
    optional: bool = False


def _unwrapped(name: str) -> str:
    """Removes from a name what torch.compile inserts at any depth, and DistributedDataParallel at the start."""
    return f".{name}".replace(f".{COMPILED_CHILD}.", ".")[1:].removeprefix("module.")


def _splits(name: str) -> list[tuple[str, str]]:
    """Returns every way to cut a dotted name into a prefix and a rest."""
    return [(name[:i], name[i:]) for i in range(len(name)) if i == 0 or name[i - 1] == "."]


def _rank(prefix: str) -> int:
    """Orders the sets of weights in a training checkpoint: the trained weights first, and their averages last."""
    if re.search("ema|swa|avg|average|teacher|shadow|target", prefix, re.IGNORECASE):
        return 2
    return 0 if re.search("state_dict|model|net|student", prefix) else 1


def best_prefixes(keys: Collection[str], names: Collection[str]) -> tuple[str, str]:
    """Returns the prefix of the keys and the prefix of the names that, once cut off, leave the most of them equal.

    That finds a nested state dict, a wrapper, and a base-model prefix on either side.
    """
    starts: dict[str, list[str]] = {}
    for name in names:
        for start, rest in _splits(name)[:2]:
            starts.setdefault(rest, []).append(start)
    votes = Counter((prefix, start) for key in keys for prefix, rest in _splits(key) for start in starts.get(rest, ()))
    return min(votes, key=lambda pair: (-votes[pair], _rank(pair[0]), len(pair[0])), default=("", ""))


def read_weights(path: Path, chosen: str = "") -> Tensors:
    """Reads a checkpoint, with no wrappers in its keys. A `chosen` key limits it to the weights under that key."""
    stored = read_tensors(path)
    within = {key: tensor for key, tensor in stored.items() if not chosen or key.startswith(chosen + ".")}
    if not within:
        sets = listing([*dict.fromkeys(key.partition(".")[0] for key in stored)], 6)
        raise HalfwiseError(f"{path} holds no weights under {chosen!r}. Its keys begin with: {sets}.")
    return {_unwrapped(key): tensor for key, tensor in within.items()}


def match_weights(path: Path, chosen: str, wanted: list[WantedTensor], notes: list[str]) -> Tensors:
    """Returns the checkpoint's values by each wanted tensor's first name. Refuses a checkpoint that lacks one."""
    stored = read_weights(path, chosen)
    prefix, start = best_prefixes(stored, {_unwrapped(name) for tensor in wanted for name in tensor.names})
    unused = {key for key in stored if key.startswith(prefix)}
    found, faults, missing = {}, [], []
    # A key serves one tensor, so a head never gets the values of a layer with the same name in the base model.
    for tensor in sorted(wanted, key=lambda tensor: not _unwrapped(tensor.names[0]).startswith(start)):
        names = [_unwrapped(name) for name in tensor.names]
        keys = [key for name in names for key in (prefix + name.removeprefix(start), prefix + name) if key in unused]
        unused -= set(keys)
        if not keys:
            missing += [] if tensor.optional else tensor.names[:1]
        elif [*stored[keys[0]].shape] != tensor.shape:
            faults.append(f"{keys[0]} has the shape {[*stored[keys[0]].shape]} and not {tensor.shape}")
        elif other := next((key for key in keys if not same_values(stored[keys[0]], stored[key])), None):
            faults.append(f"{keys[0]} and {other} differ, though the model ties them")
        else:
            found[tensor.names[0]] = stored[keys[0]]

    if missing:
        nearest = difflib.get_close_matches(missing[0], unused or stored, n=2, cutoff=0)
        faults.insert(0, f"it lacks {listing(missing)} (its nearest keys are {' and '.join(nearest)})")
    if faults:
        raise HalfwiseError(f"{path} does not fit this model: {listing(faults)}. Use a checkpoint of this very model.")
    notes.append(f"The weights are those of {path.name}{f', under {prefix[:-1]}' if prefix else ''}.")
    if unused:
        notes.append(f"The model has no place for {listing(sorted(unused))} of {path.name}.")
    _note_rounding({tensor.names[0]: tensor.dtype for tensor in wanted}, found, notes)
    return found


def _note_rounding(dtypes: Mapping[str, torch.dtype], values: Tensors, notes: list[str]) -> None:
    for name, tensor in values.items():
        dtype = dtypes.get(name, tensor.dtype)
        if is_convertible(tensor) and torch.promote_types(tensor.dtype, dtype) != dtype:
            notes.append(f"The {dtype_name(tensor.dtype)} weights were rounded to the model's {dtype_name(dtype)}.")
            return


def is_batch_counter(name: str) -> bool:
    """Whether the name is a batch norm's counter, which old checkpoints lack and no result depends on."""
    return name.endswith("num_batches_tracked")


def load_weights(model: nn.Module, path: Path, notes: list[str], chosen: str = "") -> None:
    """Copies a checkpoint into the model. As in `load_state_dict`, the values take the model's dtypes."""
    names: dict[torch.Tensor, list[str]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if isinstance(tensor, torch.Tensor):
            names.setdefault(tensor, []).append(name)
    wanted = [
        WantedTensor(own, [*tensor.shape], tensor.dtype, is_batch_counter(own[0])) for tensor, own in names.items()
    ]
    found = match_weights(path, chosen, wanted, notes)
    with torch.no_grad():
        for tensor, own in names.items():
            if own[0] in found:
                tensor.copy_(found[own[0]])
