"""Reads a plan and resolves it on a live model, as core/plan does on a checkpoint. See docs/plans.md."""

import difflib
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from halfwise.base.dtypes import dtype_name
from halfwise.base.model_state import own_tensors
from halfwise.errors import HalfwiseError
from halfwise.io.plan_files import autocast_at, dtype_at, read_plan_json
from halfwise.runtime import NamedModules, Plan, Resolution, Rules, is_convertible, modules_matching, split_match


def _saved_repairs(plan: dict[str, Any], rules: Rules, subject: str) -> list[dict[str, str]] | None:
    """Returns the repairs that a plan file lists, or None if it lists none or was edited since it was saved."""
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
    if resolved.get("no_autocast", []) != plan.get("no_autocast", []):
        return None
    repairs = plan["repairs"]
    if not isinstance(repairs, list) or not all(
        isinstance(repair, dict) and [*map(type, repair.values())] == [str] * 4 for repair in repairs
    ):
        raise HalfwiseError(f'{subject} has a damaged list of "repairs". Remove it.')
    return repairs


def parse_plan(content: str | bytes, subject: str) -> Plan:
    """Reads the text of a plan file. `subject` names the file in an error."""
    plan = read_plan_json(content, subject)
    rules = [(x["match"], dtype_at(x["dtype"], f"{subject}, rule {n}")) for n, x in enumerate(plan["rules"], 1)]
    repairs = _saved_repairs(plan, rules, subject)
    named = plan.get("method")
    methods = tuple(x for x in (named if isinstance(named, list) else [named]) if isinstance(x, str))
    return Plan(
        rules,
        autocast_at(plan.get("autocast"), subject),
        methods or ("forward",),
        None if repairs is None else frozenset((repair["module"], repair["kind"], repair["op"]) for repair in repairs),
        no_autocast=tuple(plan.get("no_autocast", ())),
    )


def _own_floats(module: nn.Module) -> list[tuple[str, torch.Tensor]]:
    return [(name, tensor) for name, tensor in own_tensors(module) if is_convertible(tensor)]


def _check_glob(match: str) -> None:
    if "[^" in match or "[[:" in match:  # a shell reads these otherwise than fnmatch does
        raise HalfwiseError(f"{match!r} has [^...] or [[:class:]], which a plan does not know. Use [!0] or [0-9].")


def _unmatched(match: str, modules: NamedModules) -> HalfwiseError:
    kind, glob = split_match(match)
    names = {type(module).__name__ if kind == "type" else path for path, module in modules}
    nearest = difflib.get_close_matches(glob, names - {""}, cutoff=0)
    return HalfwiseError(f"{match!r} matches nothing in this model. The nearest names are: {', '.join(nearest)}.")


def check_no_autocast(plan: Plan, resolution: Resolution) -> None:
    """Raises for a match of the plan's `no_autocast` that reaches none of the resolved model's modules."""
    for match in plan.no_autocast:
        _check_glob(match)
        if not modules_matching(match, resolution.names):
            raise _unmatched(match, resolution.names)


def resolve(model: nn.Module, rules: Rules, prefix: str = "", outer: str = "") -> Resolution:
    """Returns the dtypes that the rules give to the model's modules and tensors. Call it before any is converted.

    `prefix` begins the model's names and not those in the rules. `outer` begins those in the rules, where the model is
    one part of a nested checkpoint; rules for the other parts may then match nothing.
    """
    modules = [
        ((outer + path.removeprefix(prefix)).removesuffix("."), module)
        for path, module in model.named_modules(remove_duplicate=False)
    ]
    around = [(outer[:end], model) for end, character in enumerate(outer) if character == "."]
    tensors = [(f"{path}.{name}" if path else name, x) for path, module in modules for name, x in _own_floats(module)]
    owners: dict[torch.Tensor, set[nn.Module]] = {}
    for _, module in modules:
        for _, tensor in _own_floats(module):
            owners.setdefault(tensor, set()).add(module)

    resolution = Resolution(stored_dtypes(model), names=modules + around)
    for match, dtype in rules:
        _check_glob(match)
        kind, glob = split_match(match)
        if kind == "input":
            resolution.inputs.append((glob, dtype))
            continue
        reached = modules_matching(match, modules if kind else resolution.names)
        moved = {tensor for name, tensor in tensors if not kind and fnmatchcase(name, glob)}
        if not reached and not moved and not outer:
            raise _unmatched(match, modules)

        moved |= {tensor for module in reached for _, tensor in _own_floats(module)}
        sharers = {owner for tensor in moved if len(owners[tensor]) > 1 for owner in owners[tensor]}
        moved |= {tensor for module in sharers for _, tensor in _own_floats(module)}
        resolution.modules.update(dict.fromkeys(reached | sharers, dtype))
        resolution.reached |= reached | sharers
        resolution.tensors.update(dict.fromkeys(moved, dtype))
    return resolution


def stored_dtypes(model: nn.Module) -> dict[nn.Module, torch.dtype]:
    """Returns each module's dtype under an empty plan: that of its first own floating parameter, else its parent's.

    A root with no such parameter takes the dtype of the model's first.
    """
    dtypes: dict[nn.Module, torch.dtype] = {}

    def visit(module: nn.Module, inherited: torch.dtype) -> None:
        if module not in dtypes:
            dtypes[module] = next((p.dtype for p in module.parameters(recurse=False) if is_convertible(p)), inherited)
            for child in module.children():
                visit(child, dtypes[module])

    visit(model, next((p.dtype for p in model.parameters() if is_convertible(p)), torch.float32))
    return dtypes
