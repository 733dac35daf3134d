"""Resolves the low-bit formats of a plan on a live model, as core/plan/LinearLayers does on a checkpoint."""

import functools
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import torch
from torch import nn

from halfwise.base.low_bit import Format, decoded_weight, global_scale, rounded_input, rounded_weight
from halfwise.errors import HalfwiseError
from halfwise.io.tensor_files import read_tensors
from halfwise.runtime import Plan, Resolution, is_convertible, modules_matching, split_match

_JOINED_BY_VLLM = {"q_proj": "qkv", "k_proj": "qkv", "v_proj": "qkv", "gate_proj": "gate_up", "up_proj": "gate_up"}


@dataclass(frozen=True)
class QuantisingPlan(Plan):
    """A plan with low-bit formats. `rules` has only its dtypes."""

    formats: list[tuple[str, Format | None]] = field(default_factory=list)
    """Every rule in order, with None for one that gives a dtype, and so takes formats off."""
    is_calibrated: bool = False
    codes: dict[str, str] = field(default_factory=dict)
    """The file with GPTQ's codes for each weight, by name."""


def _linear_layers(model: nn.Module) -> dict[nn.Linear, str]:
    """Returns the path of each linear layer whose weight is a matrix that no other module has."""
    owners: dict[torch.Tensor, set[nn.Module]] = {}
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            owners.setdefault(parameter, set()).add(module)
    return {
        module: path
        for path, module in model.named_modules()
        if isinstance(module, nn.Linear)
        for name, weight in module.named_parameters(recurse=False)
        if name == "weight"
        and len(owners[weight]) == 1
        and is_convertible(weight)
        and weight.dim() == 2
        and weight.numel()
    }


def _formats_of(layers: dict[nn.Linear, str], plan: QuantisingPlan, resolution: Resolution) -> dict[nn.Linear, Format]:
    weights = [(f"{path}.weight".removeprefix("."), module) for path, module in resolution.names if module in layers]
    formats: dict[nn.Module, Format | None] = {}
    for match, kind in plan.formats:
        named = {module for name, module in weights if not split_match(match)[0] and fnmatchcase(name, match)}
        reached = (modules_matching(match, resolution.names) | named) & layers.keys()
        if kind and not reached:
            raise HalfwiseError(f"'{match}={kind.name}' reaches no torch.nn.Linear that has a weight of its own.")
        formats |= dict.fromkeys(reached, kind)
    chosen = {layer: kind for layer in layers if (kind := formats.get(layer))}
    for layer, kind in chosen.items():
        if layer.weight.shape[1] % (kind.group or 1):
            raise HalfwiseError(
                f"{layers[layer]} is {layer.weight.shape[1]} wide, which {kind.name} cannot split into groups of "
                f"{kind.group}."
            )
    return chosen


def _from_codes(kind: Format, path: Path, weight: torch.Tensor) -> torch.Tensor:
    return decoded_weight(kind, read_tensors(path), weight.dtype).to(weight.device)


def add_formats(model: nn.Module, plan: QuantisingPlan, resolution: Resolution) -> None:
    """Adds to a resolution of the plan's dtypes what its formats do to weights and inputs."""
    layers = _linear_layers(model)
    formats = _formats_of(layers, plan, resolution)
    joined = {
        x: (path.rpartition(".")[0], _JOINED_BY_VLLM.get(path.rpartition(".")[2], x)) for x, path in layers.items()
    }
    peaks: dict[object, list[torch.Tensor]] = {}
    for layer, kind in formats.items():
        if kind.scaling == "nv" and not plan.is_calibrated:
            dtype = resolution.tensors.get(layer.weight, layer.weight.dtype)
            peaks.setdefault(joined[layer], []).append(layer.weight.detach().abs().max().to(dtype))

    for layer, kind in formats.items():
        if kind.rounds_inputs:
            resolution.input_roundings[layer] = functools.partial(rounded_input, kind)
        if not plan.is_calibrated:
            overall = global_scale(peaks[joined[layer]]) if kind.scaling == "nv" else None
            resolution.roundings[layer.weight] = functools.partial(rounded_weight, kind, overall=overall)
        elif path := plan.codes.get(f"{layers[layer]}.weight".removeprefix(".")):
            resolution.roundings[layer.weight] = functools.partial(_from_codes, kind, Path(path))
        else:
            raise HalfwiseError(
                "The plan rounds by GPTQ, whose codes come from a run on its calibration samples. Export it with "
                "'halfwise convert', and load that folder."
            )
