"""Parses and checks the JSON of a plan or a project. It takes and refuses the same files as core/plan does."""

import difflib
import json
import math
import re
from typing import Any

import torch

from halfwise.base.dtypes import parse_plan_dtype
from halfwise.base.low_bit import Format
from halfwise.base.text import decode_text
from halfwise.errors import HalfwiseError
from halfwise.runtime import HALVES

PLAN_VERSION = 1
_MAX_PLAN_BYTES = 100_000_000
_MAX_RULES = 250_000
_MAX_DEPTH = 128

_BLANKS = " \t\r\n"
_STRING_OR_COMMENT = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|//[^\r\n]*|/\*.*?\*/|(/.*)', re.DOTALL)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)

_PLAN_KEYS = {
    "rules": "rule",
    "repairs": "repair",
    "resolved": "resolved",
    "calibration": "calibration",
} | dict.fromkeys(
    ("halfwise_plan", "autocast", "no_autocast", "master_weights", "loss_scale", "pins", "method", "rounding", "codes"),
    "",
)
_KEYS: dict[str, dict[str, str]] = {
    "plan": _PLAN_KEYS,
    "rule": dict.fromkeys(("match", "dtype"), ""),
    "repair": dict.fromkeys(("kind", "module", "op", "source"), ""),
    "layer": dict.fromkeys(("module", "weight", "format"), ""),
    "calibration": dict.fromkeys(
        ("data", "inputs", "column", "split", "samples", "max_tokens", "batch_size", "digest"), ""
    ),
    "resolved": {"rules": "rule", "layers": "layer"}
    | dict.fromkeys(("tensors", "as_stored", "autocast", "no_autocast"), ""),
    "project": _PLAN_KEYS
    | {"plans": "named plan"}
    | dict.fromkeys(("halfwise_project", "title", "model", "runs", "engine", "device", "exact", "reference"), ""),
    "named plan": {"name": "", "plan": "plan"},
}
"""The keys of each kind of object. A key's value names the kind of the objects that it holds, or is empty."""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is no finite number")
    return number


def _check_values(value: Any, depth: int = 0) -> None:
    """Refuses what Python's parser takes and the C++ one does not: text that is no valid Unicode, and deep nesting."""
    if isinstance(value, str):
        if re.search("[\ud800-\udfff]", value):
            raise ValueError(f"the text {value[:40]!a} is not valid UTF-8")
    elif isinstance(value, dict | list):
        if depth >= _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} levels deep")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_values(item, depth + 1)


def _parse(content: bytes, subject: str) -> Any:
    if len(content) > _MAX_PLAN_BYTES:
        raise HalfwiseError(f"{subject} takes over 100 MB. Check that it is the plan, and not the checkpoint.")
    try:
        text = decode_text(content, "surrogateescape")  # a comment may be in any encoding
        if "\0" in text:
            raise ValueError("it holds zero bytes")
        # A comment leaves its lines behind, so that an error names the right one.
        bare = _STRING_OR_COMMENT.sub(lambda x: x[1] or x[2] or " " + "\n" * x[0].count("\n"), text)
        plan = json.loads(bare, parse_float=_finite, parse_int=_finite, parse_constant=_finite)
        _check_values(plan)
    except (ValueError, RecursionError) as error:
        raise HalfwiseError(f"{subject} is not valid JSON: {error}. Save it again with --save-plan.") from error
    return plan


def _check_keys(value: Any, kind: str, place: str) -> None:
    known = _KEYS[kind]
    for key, inner in value.items() if isinstance(value, dict) else ():
        if key not in known:
            [nearest] = difflib.get_close_matches(key[:100].lower(), known, n=1, cutoff=0)
            raise HalfwiseError(
                f'{place}: the key {json.dumps(key[:100])} is unknown. The nearest known one is "{nearest}". '
                "Correct it, or remove it."
            )
        if known[key]:
            _check_keys(inner, known[key], f'{place}, "{key}"')
            for number, item in enumerate(inner if isinstance(inner, list) else (), 1):
                _check_keys(item, known[key], f"{place}, {known[key]} {number}")


def _word(value: Any) -> str:
    """Returns a setting's text, trimmed and in lower case, or an empty text unless it is printable ASCII.

    Python's `strip` and `lower` know more characters than the C++ programs do.
    """
    word = value.strip(_BLANKS) if isinstance(value, str) else ""
    return word.lower() if word.isascii() and word.isprintable() else ""


def dtype_at(value: Any, place: str) -> torch.dtype:
    """Reads a dtype from a plan's JSON. `place` begins the message of a refusal."""
    try:
        return parse_plan_dtype(_word(value) or ascii(value)[:100])
    except HalfwiseError as error:
        raise HalfwiseError(f"{place}: {error}") from None


def precision_at(value: Any, place: str) -> torch.dtype | Format:
    """Reads what a rule assigns. `place` begins the message of a refusal."""
    try:
        return Format.named(_word(value)) or dtype_at(value, place)
    except HalfwiseError as error:
        raise HalfwiseError(f"{error} A linear layer also takes a low-bit format, such as int4_g64_asym.") from None


def rounds_by_gptq(plan: dict[str, Any], subject: str) -> bool:
    """Checks a plan's rounding and its calibration."""
    if plan.get("rounding") is not None and _word(plan["rounding"]) not in ("nearest", "gptq"):
        raise HalfwiseError(f'{subject}: "rounding" is nearest or gptq.')
    for key in ("calibration", "codes"):
        texts = {} if plan.get(key) is None else plan[key]
        if not isinstance(texts, dict) or not all(isinstance(text, str) for text in texts.values()):
            raise HalfwiseError(f'{subject}: "{key}" is an object whose values are strings.')
    return _word(plan.get("rounding")) == "gptq"


def autocast_at(value: Any, subject: str) -> torch.dtype | None:
    """Reads the value of a plan's "autocast". `subject` names the plan in a refusal."""
    dtype = None if value is None or _word(value) == "none" else dtype_at(value, f"{subject}, autocast")
    if dtype not in (None, *HALVES):
        raise HalfwiseError(f"{subject} asks for autocast in {_word(value)}. Use fp16 or bf16.")
    return dtype


def _is_loss_scale(value: Any) -> bool:
    number = float(_word(value)) if _NUMBER.fullmatch(_word(value)) else value
    limits = torch.finfo(torch.float32)
    fits = isinstance(number, float) and limits.smallest_normal <= number <= limits.max
    return fits or value is None or _word(value) in ("none", "dynamic")


def _check_settings(plan: dict[str, Any], subject: str) -> None:
    """Checks a plan's lists of matches, and its settings for training, although nothing in Python uses those."""
    if not isinstance(plan.get("master_weights"), bool | None):
        raise HalfwiseError(f'{subject}: "master_weights" is true or false.')
    if not _is_loss_scale(plan.get("loss_scale")):
        raise HalfwiseError(f'{subject}: "loss_scale" is none, dynamic, or a positive number that fits fp32.')
    for key in ("pins", "no_autocast"):
        matches = plan.get(key, [])
        if not isinstance(matches, list) or not all(isinstance(match, str) for match in matches):
            raise HalfwiseError(f'{subject}: "{key}" is a list of matches, as in ["lm_head", "type:LayerNorm"].')


def read_plan_json(content: str | bytes, subject: str) -> dict[str, Any]:
    """Returns a plan's JSON object, in which every key is known and every rule has a match and a dtype."""
    plan = _parse(content.encode() if isinstance(content, str) else content, subject)
    plan = plan if isinstance(plan, dict) else {}
    version, rules = plan.get("halfwise_plan"), plan.get("rules")
    if isinstance(version, float) and version > PLAN_VERSION:
        raise HalfwiseError(f"{subject} is a plan of version {version:g}. Update Halfwise.")
    if "halfwise_plan" in plan or "rules" in plan:
        _check_keys(plan, "project" if "halfwise_project" in plan else "plan", subject)
    if not isinstance(version, float) or not isinstance(rules, list):
        raise HalfwiseError(f'{subject} is not a plan: it needs the number "halfwise_plan" and the list "rules".')
    if len(rules) > _MAX_RULES:
        raise HalfwiseError(f"{subject} has over {_MAX_RULES:,} rules. Match several names with one rule.")
    for number, rule in enumerate(rules, 1):
        if not isinstance(rule, dict) or not isinstance(rule.get("match"), str) or "dtype" not in rule:
            raise HalfwiseError(f'{subject}, rule {number}: a rule needs "match" and "dtype", both as strings.')
    _check_settings(plan, subject)
    return plan
