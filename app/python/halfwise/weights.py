"""`--weights`: which of a checkpoint's tensors is which of the model's."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from halfwise.dtypes import dtype_name, is_convertible, same_values
from halfwise.errors import HalfwiseError, listing
from halfwise.tensor_files import Tensors, read_tensors


@dataclass(frozen=True)
class Wanted:
    """One tensor of the model."""

    names: list[str]
    """Its own, those tied to it, and its key in the model's first checkpoint."""
    shape: list[int]
    dtype: torch.dtype
    optional: bool = False


def _unwrapped(name: str) -> str:
    """torch.compile inserts its part at any depth, and DistributedDataParallel at the top."""
    return f".{name}".replace("._orig_mod.", ".")[1:].removeprefix("module.")


def _splits(name: str) -> list[tuple[str, str]]:
    """Every way to cut a dotted name into a prefix and a rest."""
    return [(name[:i], name[i:]) for i in range(len(name)) if i == 0 or name[i - 1] == "."]


def _rank(prefix: str) -> int:
    """Of several whole sets, the trained weights come first and their averages last."""
    if re.search("ema|swa|avg|average|teacher|shadow|target", prefix, re.IGNORECASE):
        return 2
    return 0 if re.search("state_dict|model|net|student", prefix) else 1


def best_prefixes(keys: Collection[str], names: Collection[str]) -> tuple[str, str]:
    """The start of the keys and the start of the names that, once cut off, leave the most of them equal.

    That finds a nested state dict, a wrapper, and a base-model prefix on either side.
    """
    starts: dict[str, list[str]] = {}
    for name in names:
        for start, rest in _splits(name)[:2]:
            starts.setdefault(rest, []).append(start)
    votes = Counter((prefix, start) for key in keys for prefix, rest in _splits(key) for start in starts.get(rest, ()))
    return min(votes, key=lambda pair: (-votes[pair], _rank(pair[0]), len(pair[0])), default=("", ""))


def read_weights(path: Path, chosen: str = "") -> Tensors:
    """With `chosen`, only the set of weights under that key."""
    stored = read_tensors(path)
    within = {key: tensor for key, tensor in stored.items() if not chosen or key.startswith(chosen + ".")}
    if not within:
        sets = listing([*dict.fromkeys(key.partition(".")[0] for key in stored)], 6)
        raise HalfwiseError(f"{path} holds no weights under {chosen!r}. Its keys begin with: {sets}.")
    return {_unwrapped(key): tensor for key, tensor in within.items()}


def match_weights(path: Path, chosen: str, wanted: list[Wanted], notes: list[str]) -> Tensors:
    """The checkpoint's values by each tensor's first name. Refuses one that leaves any of the model without values."""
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


def is_counter(name: str) -> bool:
    """Checkpoints from before PyTorch had this buffer lack it, and no result depends on it."""
    return name.endswith("num_batches_tracked")


def load_weights(model: nn.Module, path: Path, notes: list[str], chosen: str = "") -> None:
    """As in `load_state_dict`, the values take the model's dtypes."""
    names: dict[torch.Tensor, list[str]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if isinstance(tensor, torch.Tensor):
            names.setdefault(tensor, []).append(name)
    wanted = [Wanted(own, [*tensor.shape], tensor.dtype, is_counter(own[0])) for tensor, own in names.items()]
    found = match_weights(path, chosen, wanted, notes)
    with torch.no_grad():
        for tensor, own in names.items():
            if own[0] in found:
                tensor.copy_(found[own[0]])
