"""Reads a plan and resolves it on a live model, as core/plan does on a checkpoint. See docs/plans.md."""

import difflib
from typing import Any

import torch
from torch import nn

from halfwise.base.dtypes import dtype_name
from halfwise.base.low_bit import Format
from halfwise.errors import HalfwiseError
from halfwise.io.plan_files import autocast_at, dtype_at, precision_at, read_plan_json, rounds_by_gptq
from halfwise.live.formats import QuantisingPlan, add_formats
from halfwise.runtime import NamedModules, Plan, Resolution, modules_matching, resolve_rules, split_match


def _saved_repairs(
    plan: dict[str, Any], rules: list[tuple[str, torch.dtype | Format]], subject: str
) -> list[dict[str, str]] | None:
    """Returns the repairs that a plan file lists, or None if it lists none or was edited since it was saved."""
    resolved = plan.get("resolved")
    if not isinstance(resolved, dict) or not isinstance(resolved.get("tensors"), dict):
        return None
    saved = resolved.get("rules")
    spelled = [{"match": match, "dtype": x.name if isinstance(x, Format) else dtype_name(x)} for match, x in rules]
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
    rules = [(x["match"], precision_at(x["dtype"], f"{subject}, rule {n}")) for n, x in enumerate(plan["rules"], 1)]
    repairs = _saved_repairs(plan, rules, subject)
    named = plan.get("method")
    methods = tuple(x for x in (named if isinstance(named, list) else [named]) if isinstance(x, str))
    parsed = Plan(
        [(match, x) for match, x in rules if isinstance(x, torch.dtype)],
        autocast_at(plan.get("autocast"), subject),
        methods or ("forward",),
        None if repairs is None else frozenset((repair["module"], repair["kind"], repair["op"]) for repair in repairs),
        no_autocast=tuple(plan.get("no_autocast", ())),
    )
    formats = [(match, x if isinstance(x, Format) else None) for match, x in rules]
    is_calibrated = rounds_by_gptq(plan, subject)
    if len(parsed.rules) == len(rules):
        return parsed
    return QuantisingPlan(**vars(parsed), formats=formats, is_calibrated=is_calibrated, codes=plan.get("codes") or {})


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


def resolve(model: nn.Module, plan: Plan, prefix: str = "", outer: str = "") -> Resolution:
    """Does as `resolve_rules`, adds the plan's formats, and raises for a faulty match.

    With `outer`, rules for other parts may match nothing.
    """
    for match, _ in plan.formats if isinstance(plan, QuantisingPlan) else plan.rules:
        _check_glob(match)
    resolution = resolve_rules(model, plan.rules, prefix, outer)
    if resolution.unmatched and not outer:
        raise _unmatched(resolution.unmatched[0], resolution.names)
    if isinstance(plan, QuantisingPlan):
        add_formats(model, plan, resolution)
    return resolution
