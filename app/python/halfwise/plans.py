"""Reads a plan and resolves it on a live model, as core/plan does on a checkpoint. See docs/plans.md."""

import difflib
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from halfwise.dtypes import dtype_name, is_convertible
from halfwise.errors import HalfwiseError
from halfwise.model_state import own_tensors
from halfwise.plan_files import autocast_at, dtype_at, read_plan_json

Rules = list[tuple[str, torch.dtype]]


@dataclass(frozen=True)
class Plan:
    rules: Rules = field(default_factory=list)
    autocast: torch.dtype | None = None
    repaired: frozenset[str] | None = None
    """The modules in which a run of this plan needed a repair. None if no run has checked it."""
    methods: tuple[str, ...] = ("forward",)
    """The model's entries, which get the root's casts although no hook sees them."""
    repairs: frozenset[tuple[str, str, str]] = frozenset()
    """The module, the kind and the operator of each repair that the run needed."""


def _saved_repairs(plan: dict[str, Any], rules: Rules, subject: str) -> list[dict[str, str]] | None:
    """They belong to the plan as it was saved, and not to one that was edited since."""
    resolved = plan.get("resolved")
    if not isinstance(resolved, dict) or not isinstance(resolved.get("tensors"), dict):
        return None
    saved, spelled = resolved.get("rules"), [{"match": match, "dtype": dtype_name(dtype)} for match, dtype in rules]
    if not isinstance(saved, list) or saved != spelled[: len(saved) or None]:
        return None
    for name, dtype in resolved["tensors"].items():
        dtype_at(dtype, f"{subject}, tensor {name!r}")
    if "repairs" not in plan or saved != spelled or resolved.get("autocast") != plan.get("autocast"):
        return None
    repairs = plan["repairs"]
    if not isinstance(repairs, list) or not all(
        isinstance(repair, dict) and [*map(type, repair.values())] == [str] * 4 for repair in repairs
    ):
        raise HalfwiseError(f'{subject} has a damaged list of "repairs". Remove it.')
    return repairs


def parse_plan(content: str | bytes, subject: str) -> Plan:
    plan = read_plan_json(content, subject)
    rules = [(x["match"], dtype_at(x["dtype"], f"{subject}, rule {n}")) for n, x in enumerate(plan["rules"], 1)]
    repairs = _saved_repairs(plan, rules, subject)
    named = plan.get("method")
    methods = tuple(x for x in (named if isinstance(named, list) else [named]) if isinstance(x, str))
    return Plan(
        rules,
        autocast_at(plan.get("autocast"), subject),
        None if repairs is None else frozenset(repair["module"] for repair in repairs),
        methods or ("forward",),
        frozenset((repair["module"], repair["kind"], repair["op"]) for repair in repairs or ()),
    )


def _convertible(module: nn.Module) -> list[tuple[str, torch.Tensor]]:
    return [(name, tensor) for name, tensor in own_tensors(module) if is_convertible(tensor)]


@dataclass
class Resolution:
    """What the rules reach. Modules and tensors hash by identity."""

    modules: dict[nn.Module, torch.dtype] = field(default_factory=dict)
    tensors: dict[torch.Tensor, torch.dtype] = field(default_factory=dict)
    inputs: Rules = field(default_factory=list)


def resolve(model: nn.Module, rules: Rules, prefix: str = "", outer: str = "") -> Resolution:
    """With `prefix`, the rules know the model by names that lack it.

    With `outer`, they know it as that part of a nested checkpoint, and those for its other parts match nothing.
    """
    modules = [
        ((outer + path.removeprefix(prefix)).removesuffix("."), module)
        for path, module in model.named_modules(remove_duplicate=False)
    ]
    around = [outer[:end] for end, character in enumerate(outer) if character == "."]
    tensors = [(f"{path}.{name}" if path else name, x) for path, module in modules for name, x in _convertible(module)]
    owners: dict[torch.Tensor, set[nn.Module]] = {}
    for _, module in modules:
        for _, tensor in _convertible(module):
            owners.setdefault(tensor, set()).add(module)

    resolution = Resolution()
    for match, dtype in rules:
        kind, _, glob = match.partition(":") if match.startswith(("type:", "own:", "input:")) else ("", "", match)
        if "[^" in glob or "[[:" in glob:  # a shell reads these otherwise than fnmatch does
            raise HalfwiseError(f"{match!r} has [^...] or [[:class:]], which a plan does not know. Use [!0] or [0-9].")
        if kind == "input":
            resolution.inputs.append((glob, dtype))
            continue
        names = [type(module).__name__ if kind == "type" else path for path, module in modules]
        matched = {module for name, (_, module) in zip(names, modules, strict=True) if fnmatchcase(name, glob)}
        if not kind and any(fnmatchcase(name, glob) for name in around):
            matched.add(model)
        reached = matched if kind == "own" else {inner for module in matched for inner in module.modules()}
        moved = {tensor for name, tensor in tensors if not kind and fnmatchcase(name, glob)}
        if not reached and not moved and not outer:
            nearest = difflib.get_close_matches(glob, set(names) - {""}, cutoff=0)
            raise HalfwiseError(
                f"{match!r} matches nothing in this model. The nearest names are: {', '.join(nearest)}."
            )

        moved |= {tensor for module in reached for _, tensor in _convertible(module)}
        sharers = {owner for tensor in moved if len(owners[tensor]) > 1 for owner in owners[tensor]}
        moved |= {tensor for module in sharers for _, tensor in _convertible(module)}
        resolution.modules.update(dict.fromkeys(reached | sharers, dtype))
        resolution.tensors.update(dict.fromkeys(moved, dtype))
    return resolution


def stored_dtypes(model: nn.Module) -> dict[nn.Module, torch.dtype]:
    """That of a module's first own floating parameter, else its parent's; the root's is that of the model's first."""
    dtypes: dict[nn.Module, torch.dtype] = {}

    def visit(module: nn.Module, inherited: torch.dtype) -> None:
        if module not in dtypes:
            dtypes[module] = next((p.dtype for p in module.parameters(recurse=False) if is_convertible(p)), inherited)
            for child in module.children():
                visit(child, dtypes[module])

    visit(model, next((p.dtype for p in model.parameters() if is_convertible(p)), torch.float32))
    return dtypes
