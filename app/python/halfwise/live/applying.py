"""`halfwise.apply` and `halfwise.load`: a plan on a live model."""

import itertools
import json
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from halfwise.base.dtypes import dtype_named
from halfwise.base.wrappers import bare
from halfwise.errors import HalfwiseError, listing
from halfwise.io.export_metadata import read_metadata
from halfwise.io.folder_weights import ADAPTER_PREFIX, ADAPTER_WEIGHTS
from halfwise.io.tensor_files import Tensors, read_tensors
from halfwise.io.weights import best_prefixes
from halfwise.live.formats import QuantisingPlan
from halfwise.live.plans import check_no_autocast, parse_plan, resolve
from halfwise.runtime import Plan, Resolution, convert_model, modules_matching, replace_values, stored_dtypes

Model = TypeVar("Model", bound=nn.Module)

_PLAN_METADATA_KEY = "halfwise_plan"
_NAMES_METADATA_KEY = "halfwise_names"
_BUFFERS_METADATA_KEY = "halfwise_buffers"
_KEPT_METADATA_KEY = "halfwise_kept"


def refuse_fixed_dtypes(model: nn.Module, resolution: Resolution) -> None:
    """Raises if a tensor would change its dtype under DDP, which lays out its buckets by dtype, or under FSDP."""
    changed = [tensor for tensor, dtype in resolution.tensors.items() if tensor.dtype != dtype]
    changed += resolution.roundings
    is_distributed = any(isinstance(module, nn.parallel.DistributedDataParallel) for module in model.modules())
    if is_distributed and any(tensor.requires_grad for tensor in changed):
        raise HalfwiseError("DistributedDataParallel fixes the dtypes. Apply the plan first, and wrap the model then.")
    if any(hasattr(tensor, "placements") for tensor in changed):
        raise HalfwiseError("Sharding fixes the dtypes. Call halfwise.apply on the model first, and shard it then.")


def apply(model: Model, plan: str | os.PathLike[str], *, repair: bool = True) -> Model:
    """Gives the model a plan's dtypes, formats, casts and repairs, in place and one tensor at a time. Returns it.

    With `repair`, a call that PyTorch refuses over its dtypes is repaired as the engine repairs it. Watching for such
    calls costs a little time on each operation, so in eval mode a saved plan limits it to the modules that need it.
    """
    try:
        content = Path(plan).read_bytes()
    except OSError as error:
        raise HalfwiseError(f"{plan} cannot be read: {error.strerror}.") from error
    parsed = parse_plan(content, str(plan))
    with bare(model) as inner:
        resolution = resolve(inner, parsed)
        check_no_autocast(parsed, resolution)
        refuse_fixed_dtypes(model, resolution)
        convert_model(inner, parsed, resolution, repair)
    return model


def _base_prefix(model: nn.Module) -> str:
    """Returns the prefix that transformers adds to the keys of a base model's checkpoint, or "" for other models."""
    name = getattr(model, "base_model_prefix", "")
    return f"{name}." if name else ""


def _match_keys(model: nn.Module, stored: Tensors, naming: Any, path: object) -> tuple[dict[torch.Tensor, str], str]:
    """Returns the export's key for each of the model's tensors, and the keys' common prefix in a nested checkpoint.

    Raises if the file does not fit the model.
    """
    state = {name: x for name, x in model.state_dict(keep_vars=True).items() if isinstance(x, torch.Tensor)}
    base, keys = _base_prefix(model), {}
    outer = "" if naming["keys"] or stored.keys() & state.keys() else best_prefixes(stored, state)[0]
    for key in stored:
        # An export that keeps its source's keys says which of the model's tensors each one is, if any.
        if key.startswith(outer) and (name := naming["keys"].get(key, key.removeprefix(outer))) is not None:
            keys[name if name in state or base + name not in state else base + name] = key

    sources = {tensor: keys[name] for name, tensor in state.items() if name in keys}
    faults = [f"it lacks {name}" for name, x in state.items() if x not in sources and name not in naming["absent"]]
    faults += [f"{key} has another shape" for x, key in sources.items() if stored[key].shape != x.shape]
    surplus = sorted(keys.keys() - state.keys())
    if faults or (surplus and not base):
        faults += [f"the model lacks {name}" for name in surplus]
        raise HalfwiseError(f"{path} does not fit this model: {listing(faults)}. Build the one that it came from.")
    if surplus:  # as in from_pretrained, since old checkpoints hold masks that no model has any more
        warnings.warn(f"The model has no place for {listing(surplus)} of {path}.", stacklevel=4)
    return sources, outer


def _resolve_as_exported(
    model: nn.Module, plan: Plan, outer: str, stored: dict[torch.Tensor, torch.dtype]
) -> Resolution:
    """Resolves the plan under the naming that best explains the stored dtypes.

    The plan of a bare checkpoint names that file's keys, which may lack the base-model prefix, or be nested.
    """
    fitting = []
    for names in itertools.product(dict.fromkeys(["", _base_prefix(model)]), dict.fromkeys(["", outer])):
        with suppress(HalfwiseError):
            fitting.append(resolve(model, plan, *names))
    if not fitting:
        return resolve(model, plan)

    def misfit(found: Resolution) -> tuple[int, int, int]:
        wrong = sum(stored.get(x, dtype) != dtype for x, dtype in found.tensors.items())
        unmatched = sum(not modules_matching(match, found.names) for match in plan.no_autocast)
        return wrong, unmatched, -len(found.reached) if outer else 0

    return min(fitting, key=misfit)


def _restore_buffers(model: nn.Module, described: dict[str, Any]) -> None:
    """Restores non-persistent buffers from the metadata, since a model built in another dtype computes other values."""
    for name, buffer in model.named_buffers():
        if name in described:
            values = torch.frombuffer(
                bytearray.fromhex(described[name]["hex"]), dtype=dtype_named(described[name]["dtype"])
            )
            if values.numel() == buffer.numel():
                replace_values(buffer, values.view(buffer.shape).to(buffer.device, copy=True))


def load(model: Model, path: str | os.PathLike[str], *, repair: bool = True) -> Model:
    """Gives the model the weights and the plan of an exported file or folder, in place. Returns the model.

    `load_state_dict` would cast the weights back to the model's dtypes. A file that does not fit changes nothing.
    """
    with bare(model) as inner:
        _load(inner, model, Path(path), repair)
    return model


def _load(model: nn.Module, wrapped: nn.Module, path: Path, repair: bool) -> None:
    metadata = read_metadata(path)
    if _PLAN_METADATA_KEY not in metadata:
        raise HalfwiseError(f"{path} holds no plan, so Halfwise did not export it. Use load_state_dict.")
    plan = parse_plan(metadata[_PLAN_METADATA_KEY], f"The plan in {path}")
    if isinstance(plan, QuantisingPlan):
        raise HalfwiseError(f"{path} has low-bit formats, which transformers loads by itself. Use from_pretrained.")
    stored = read_tensors(path)
    naming = json.loads(metadata.get(_NAMES_METADATA_KEY, '{"keys": {}, "absent": []}'))
    if adapter := {key for key, name in naming["keys"].items() if key.startswith(ADAPTER_PREFIX) and name}:
        stored |= read_tensors(path / ADAPTER_WEIGHTS[0]) if path.is_dir() and adapter - stored.keys() else {}
        model = getattr(model, "get_base_model", lambda: model)()  # the plan names what lies within a PeftModel
    sources, outer = _match_keys(model, stored, naming, path)

    kept = set(json.loads(metadata.get(_KEPT_METADATA_KEY, "[]")))
    dtypes = {tensor: stored[key].dtype for tensor, key in sources.items() if key not in kept}
    resolution = _resolve_as_exported(model, plan, outer, dtypes)
    if not outer:  # in a nested checkpoint, a match may be meant for another part
        check_no_autocast(plan, resolution)
    for scale in sources.keys() - dtypes.keys():
        resolution.tensors.pop(scale, None)
    refuse_fixed_dtypes(wrapped, resolution)
    _restore_buffers(model, json.loads(metadata.get(_BUFFERS_METADATA_KEY, "{}")))

    def fill(tensor: torch.Tensor) -> None:
        values = stored.pop(sources[tensor])
        dtype = resolution.tensors.get(tensor, values.dtype)  # tied keys may be stored in different dtypes
        replace_values(tensor, torch.empty_like(tensor, dtype=dtype).copy_(values))

    # What no rule reaches runs as the file stores it, and gives its module that dtype, so it is loaded first.
    for tensor in sources.keys() - resolution.tensors.keys():
        fill(tensor)
    resolution.modules = stored_dtypes(model) | {module: resolution.modules[module] for module in resolution.reached}
    convert_model(model, plan, resolution, repair)
    for tensor in sources.keys() & resolution.tensors.keys():
        fill(tensor)
