"""Suggests a class, arguments and inputs for "Attach a Model", from a user's checkpoint and code, which is not run."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from halfwise.attaching.entries import EntryRestorer, stored_entries
from halfwise.errors import HalfwiseError
from halfwise.io.tensor_files import Tensors
from halfwise.io.weights import read_weights

_CONFIGURATION = re.compile(r"cfg|conf|args|params|opts?$|options|settings", re.IGNORECASE)
_KEYWORDS = re.compile(r"hyper_?param|hparams|kwargs|(model|init)_args")
_TOKENS = re.compile(r"emb|wte|token")
_BATCH_SIZE = 4

Definition = ast.ClassDef | ast.FunctionDef


def definitions(code: Path) -> dict[str, Definition]:
    if not code.is_file():
        raise HalfwiseError(f"{code} does not exist. Check the path.")
    try:
        tree = ast.parse(code.read_bytes(), str(code))
    except (SyntaxError, ValueError) as error:
        raise HalfwiseError(f"{code} is not valid Python.") from error.with_traceback(None)
    return {node.name: node for node in tree.body if isinstance(node, Definition)}


def _methods(node: Definition, defined: dict[str, Definition]) -> dict[str, ast.FunctionDef]:
    """Returns a class's methods by name, with those that it inherits within the file."""
    if not isinstance(node, ast.ClassDef):
        return {}
    bases = [defined[name] for name in map(ast.unparse, node.bases) if name in defined]
    earlier = [_methods(base, defined) for base in reversed(bases) if base.lineno < node.lineno]
    own = {item.name: item for item in node.body if isinstance(item, ast.FunctionDef)}
    return {name: method for methods in (*earlier, own) for name, method in methods.items()}


def _parameters(function: ast.FunctionDef | None, skipped: int) -> dict[str, bool]:
    """Returns whether each parameter is required, leaving out the first `skipped`."""
    if function is None:
        return {}
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    required = {p.arg: i < len(positional) - len(given.defaults) for i, p in enumerate(positional) if i >= skipped}
    return required | {p.arg: default is None for p, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)}


def method_parameters(code: Path, name: str, method: str) -> dict[str, bool]:
    defined = definitions(code)
    return _parameters(_methods(defined[name], defined).get(method), 1) if name in defined else {}


def _is_source(node: Definition) -> bool:
    """Whether the definition is a function with no required arguments that returns a model with its inputs."""
    results = [part.value for part in ast.walk(node) if isinstance(part, ast.Return) and part.value]
    pairs = any(isinstance(result, ast.Tuple) and len(result.elts) == 2 for result in results)
    named = any(re.search(r"\binputs(=|':)", ast.unparse(result)) for result in results)
    return isinstance(node, ast.FunctionDef) and (pairs or named) and not any(_parameters(node, 0).values())


def _holds_weights(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or (isinstance(value, Mapping) and any(map(_holds_weights, value.values())))


def _reference(key: str) -> str:
    return key if key.isidentifier() else f"checkpoint[{key!r}]"


def _configuration(groups: dict[str, Any], defined: dict[str, Definition]) -> str:
    """Suggests code for a configuration: a dataclass of the file's made from a fitting dict, or the likeliest entry."""
    for node in defined.values():
        fields = {ast.unparse(item.target) for item in node.body if isinstance(item, ast.AnnAssign)}
        for key, group in groups.items():
            if type(group) is dict and group and group.keys() <= fields and not getattr(node, "bases", True):
                return f"{node.name}(**{_reference(key)})"
    return next(map(_reference, groups), "...")


def _arguments(
    function: ast.FunctionDef | None, skipped: int, settings: dict[str, Any], defined: dict[str, Definition]
) -> str:
    """Suggests a constructor's arguments: each from the entry or the field of its name, or a whole configuration."""
    groups = {key: value for key, value in settings.items() if isinstance(value, Mapping)}
    groups = dict(sorted(groups.items(), key=lambda group: not _CONFIGURATION.search(group[0])))
    spread = next((key for key in groups if function and function.args.kwarg and _KEYWORDS.search(key)), None)
    arguments = []
    for name, required in _parameters(function, skipped).items():
        fields = [f"{_reference(key)}[{name!r}]" for key, group in groups.items() if name in group]
        if spread and name in groups[spread]:
            continue
        if required and _CONFIGURATION.search(name) and not fields and type(settings.get(name, {})) is dict:
            own = {name: settings[name]} if name in settings else {}
            arguments.append(f"{name}={_configuration(own | groups, defined)}")
        elif name in settings or fields:
            arguments.append(f"{name}={name if name in settings else fields[0]}")
        elif required:
            arguments.append(f"{name}=...")
    return ", ".join(arguments + ([f"**{_reference(spread)}"] if spread else []))


def _shape(weights: Tensors) -> str:
    """Guesses the shape of an input from the first matrix or kernel among the weights."""
    name, first = next(((k, x) for k, x in weights.items() if x.dim() > 1 and "weight" in k), ("", torch.empty(1, 1)))
    if first.dim() == 2 and _TOKENS.search(name):
        return f"int64[{_BATCH_SIZE}, 16]<{len(first)}"
    if "weight_ih" in name:
        return f"[{_BATCH_SIZE}, 16, {first.shape[1]}]"
    sides = {3: [128], 4: [224 if first.shape[-1] > 5 else 32] * 2, 5: [16] * 3}.get(first.dim(), [])
    return str([_BATCH_SIZE, first.shape[1], *sides])


def _candidate_rank(node: Definition, defined: dict[str, Definition], weights: Tensors) -> tuple[float, ...]:
    """Ranks a class by how well its attributes match the weights' names, and then by whether no other class uses it."""
    parts = ast.walk(_methods(node, defined).get("__init__", ast.Pass()))
    attributes = {part.attr for part in parts if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)}
    depths = [next((i for i, part in enumerate(key.split(".")) if part in attributes), None) for key in weights]
    found = [depth for depth in depths if depth is not None]
    classes = [other for other in defined.values() if other is not node and isinstance(other, ast.ClassDef)]
    used = any(getattr(part, "id", "") == node.name for other in classes for part in ast.walk(other))
    is_module = "forward" in _methods(node, defined)
    return len(found), -sum(found), is_module, not used, len(attributes), node.lineno


def outline(code: Path, checkpoint: Path | None, chosen: str) -> dict[str, Any]:
    """Lists the classes and functions that could make the model, likeliest first, and the checkpoint's settings."""
    defined = definitions(code)
    weights = read_weights(checkpoint, chosen) if checkpoint else {}
    entries = stored_entries(checkpoint) if checkpoint else {}
    settings = {key: EntryRestorer()(x) for key, x in entries.items() if not _holds_weights(x)}

    candidates = [node for node in defined.values() if isinstance(node, ast.FunctionDef) or node.bases]
    candidates.sort(key=lambda node: _candidate_rank(node, defined, weights), reverse=True)
    makers = []
    for node in candidates:
        methods = _methods(node, defined)
        is_function = isinstance(node, ast.FunctionDef)
        constructor = node if isinstance(node, ast.FunctionDef) else methods.get("__init__")
        entries_of = dict.fromkeys(["forward", *(name for name in methods if not name.startswith("_"))])
        shapes = {}
        for method in entries_of:
            needed = [name for name, required in _parameters(methods.get(method), 1).items() if required]
            first, *others = needed or [""]
            shapes[method] = ", ".join([f"{first}={_shape(weights)}".lstrip("="), *(f"{name}=..." for name in others)])
        makers.append(
            {
                "name": node.name,
                "is_source": _is_source(node),
                "arguments": _arguments(constructor, 0 if is_function else 1, settings, defined),
                "methods": [{"name": method, "shapes": text} for method, text in shapes.items()],
            }
        )
    return {"makers": makers, "entries": [*map(_reference, settings)]}
