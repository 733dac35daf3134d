"""Finds the statement of the model's code behind each operation, from which the engine writes a replacement.

A site holds the statement's text and the places of its floating operands. docs/formats.md has the fields.
"""

import ast
import functools
import inspect
import itertools
import linecache
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

import torch
from torch import nn

from halfwise.base.tensors import tensors_in
from halfwise.runtime import PLAN_DTYPES, is_convertible

Pairs = list[tuple[ast.expr, Any]]

_LONGEST_STATEMENT = 2000
_FLOATING = frozenset(PLAN_DTYPES.values())
_FP16_LIMIT = torch.finfo(torch.float16).max


@functools.lru_cache(64)
def _expressions_by_line(text: str) -> dict[int, list[tuple[ast.stmt, ast.expr]]]:
    """Returns the calls, operators and subscripts that cover each line of a file, each with its statement."""
    found: dict[int, list[tuple[ast.stmt, ast.expr]]] = {}
    try:
        pending: list[tuple[ast.AST, Any]] = [(ast.parse(text), None)]
    except (SyntaxError, ValueError):  # the file has changed since it was imported
        return found
    while pending:
        node, statement = pending.pop()
        statement = node if isinstance(node, ast.stmt) else statement
        if isinstance(node, (ast.Call, ast.BinOp, ast.Subscript)):
            for line in range(node.lineno, (node.end_lineno or 0) + 1):
                found.setdefault(line, []).append((statement, node))
        pending += [(child, statement) for child in ast.iter_child_nodes(node)]
    return found


def _called_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return str(getattr(node.func, "attr", getattr(node.func, "id", "")))
    if isinstance(node, ast.Subscript):
        return "__setitem__" if isinstance(node.ctx, ast.Store) else "__getitem__"
    return "matmul" if isinstance(getattr(node, "op", None), ast.MatMult) else ""


def _is_called(name: str, node: ast.expr) -> bool:
    """Whether the expression calls a function of that name. The name of `torch.linalg.inv` is linalg_inv."""
    called = _called_name(node)
    return name in (called, f"__{called}__", *(f"{space}_{called}" for space in ("linalg", "fft", "special")))


@functools.lru_cache(4096)
def _locate(file: str, code: CodeType, instruction: int, line: int, name: str) -> tuple[ast.stmt, ast.expr] | None:
    """Finds the expression that an instruction evaluates. Python 3.10 knows no columns, so there `name` must tell."""
    candidates = _expressions_by_line("".join(linecache.getlines(file))).get(line, [])
    if not hasattr(code, "co_positions"):
        named = [pair for pair in candidates if _is_called(name, pair[1])]
        return named[0] if len(named) == 1 else None
    _, last, start, end = next(itertools.islice(code.co_positions(), instruction // 2, None))
    ending = [pair for pair in candidates if (pair[1].end_lineno, pair[1].end_col_offset) == (last, end)]
    # The position of a method call over several lines begins at the method's name.
    exact = [pair for pair in ending if pair[1].col_offset == start]
    return next(iter(exact or [pair for pair in ending if isinstance(pair[1], ast.Call)]), None)


def _argument_pairs(node: ast.Call, args: tuple[Any, ...], kwargs: dict[str, Any], names: list[str]) -> Pairs:
    """Pairs the expressions of a call's arguments with their values.

    `names` lists the function's parameters, since torch's Python functions pass some positional ones on by keyword.
    """
    by_name = {**dict(zip(names, args, strict=False)), **kwargs}
    values = [*args, *(by_name.get(name) for name in names[len(args) :])]
    if args and isinstance(args[-1], (tuple, list)) and len(args) < len(node.args) == len(args) - 1 + len(args[-1]):
        values = [*args[:-1], *args[-1]]  # einsum packs its operands
    plain = itertools.takewhile(lambda argument: not isinstance(argument, ast.Starred), node.args)
    return [*zip(plain, values, strict=False), *((k.value, by_name[k.arg]) for k in node.keywords if k.arg in by_name)]


def _operation_pairs(statement: ast.stmt, node: ast.expr, func: Any, args: Any, kwargs: dict[str, Any]) -> Pairs:
    """Pairs each operand's expression with its value. Empty if the expression does not itself call the operation."""
    name = getattr(func, "__name__", "")
    if isinstance(node, ast.BinOp) and len(args) == 2:
        return [*zip([node.left, node.right], args[::-1] if name.startswith("__r") else args, strict=True)]
    if not _is_called(name, node):
        return []
    if isinstance(node, ast.Subscript):
        assigns = isinstance(statement, ast.Assign) and statement.targets == [node]
        return [(node.value, args[0]), (statement.value, args[2])] if assigns else []  # type: ignore[attr-defined]
    assert isinstance(node, ast.Call)
    parameters = inspect.signature(func).parameters.values() if inspect.isfunction(func) else ()
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    if isinstance(node.func, ast.Attribute) and getattr(torch.Tensor, name, None) is func:
        return [(node.func.value, args[0]), *_argument_pairs(node, args[1:], kwargs, names[1:])]
    return _argument_pairs(node, args, kwargs, names)


def _unpacked(pairs: Pairs) -> Iterator[tuple[ast.expr, Any]]:
    for node, value in pairs:
        items = node.elts if isinstance(node, (ast.Tuple, ast.List)) else None
        if items is None or not isinstance(value, (tuple, list)):
            yield node, value
        elif len(items) == len(value) and not any(isinstance(item, ast.Starred) for item in items):
            yield from _unpacked([*zip(items, value, strict=True)])


class _Text:
    """The text of a statement without its indentation, or of a block's head. Places count UTF-8 bytes, as in `ast`."""

    def __init__(self, file: str, statement: ast.stmt, node: ast.expr) -> None:
        self.is_simple = not hasattr(statement, "body")
        last = (statement if self.is_simple else node).end_lineno
        first = min(statement.lineno, node.lineno)
        lines = [line.rstrip("\r\n").encode() for line in linecache.getlines(file)[first - 1 : last]]
        indentation = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
        self._starts, self.content = {}, b""
        for number, line in enumerate(lines, first):
            kept = line.removeprefix(indentation)
            self._starts[number] = len(self.content) + len(kept) - len(line)
            self.content += kept + b"\n"

    def span(self, node: ast.expr) -> list[int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return [self._starts[node.lineno] + node.col_offset, self._starts[node.end_lineno] + node.end_col_offset]


def _form(node: ast.expr, value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return "several"
    if not isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)):
        return "compound"
    return "call" if any(isinstance(part, ast.Call) for part in ast.walk(node)) else "name"


def _is_floating(value: Any) -> bool:
    return is_convertible(value) or (isinstance(value, (tuple, list)) and {*map(is_convertible, value)} == {True})


def _weight_of(callee: str, module: nn.Module) -> str:
    """Returns a Python expression for the module's first parameter, or an empty text if it has none."""
    name = next((name for name, _ in module.named_parameters()), None)
    return "" if name is None else f"next({callee}.parameters())" if "." in name else f"{callee}.{name}"


@dataclass(slots=True)
class Use:
    """One evaluation of a site, with the operand that each tensor came from."""

    index: int
    site: dict[str, Any]
    place: tuple[int, int]
    origins: dict[int, tuple[int, torch.Tensor]]

    def is_at(self, frame: FrameType) -> bool:
        """Whether the frame is still evaluating this site, so that only PyTorch's code has run since."""
        return self.place == (id(frame), frame.f_lasti)

    def follow(self, before: list[torch.Tensor], after: list[torch.Tensor]) -> None:
        """Gives each tensor in `after` the operand of the one in `before` that it replaces, as at a boundary."""
        for old, new in zip(before, after, strict=False):
            if id(old) in self.origins:
                self.origins[id(new)] = (self.origins[id(old)][0], new)

    def tag(self, tensors: list[torch.Tensor]) -> list[int]:
        """Returns the site's index, and then the operand of each floating tensor among a call's tensors, or -1."""
        return [self.index, *[self.origins.get(id(x), (-1,))[0] for x in tensors if x.dtype in _FLOATING]]

    def note_result(self, tensors: list[torch.Tensor], result: Any) -> None:
        """Notes whether the result is a tensor. One that is made of a single tensor counts as that tensor's operand."""
        gives_tensor = self.site["gives_tensor"] = is_convertible(result)
        if gives_tensor and "callee" in self.site and len(floats := [*filter(is_convertible, tensors)]) == 1:
            self.follow(floats, [result])


def _kind(value: Any) -> Any:
    """Returns what a site's description depends on in an argument."""
    if isinstance(value, torch.Tensor):
        return value.dtype
    if type(value) in (tuple, list):
        return tuple(map(_kind, value))
    return (abs(value) > _FP16_LIMIT) * (1 if value > 0 else -1) if type(value) in (int, float) else None


_Description = tuple[dict[str, Any], list[tuple[int, int]]]
"""A site, and for each of the call's tensors that is an operand of the site, its position and that operand's index."""


class Sites:
    """Collects the sites of one trace."""

    def __init__(self, known: dict[Hashable, _Description | None] | None = None) -> None:
        self.described: list[dict[str, Any]] = []
        self._known = {} if known is None else known
        self._indices: dict[int, int] = {}

    def for_new_trace(self) -> "Sites":
        """Returns an empty collection that need not describe again what this one or its relatives have."""
        return Sites(self._known)

    def of_operation(
        self,
        frame: FrameType,
        func: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        tensors: list[torch.Tensor],
        dtype: torch.dtype,
    ) -> Use | None:
        """`tensors` are those among the arguments, and `dtype` is that of the module whose code is running."""
        name = getattr(func, "__name__", "")
        key = (frame.f_code, frame.f_lasti, name, dtype, _kind((*args, *kwargs.values())))
        if key not in self._known:
            found = _find(frame, name)
            self._known[key] = found and _describe(
                frame, *found, _operation_pairs(*found, func, args, kwargs), tensors, dtype
            )
        return self._use(frame, self._known[key], tensors)

    def of_module(
        self,
        frame: FrameType,
        path: str,
        module: nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        tensors: list[torch.Tensor],
        dtype: torch.dtype,
    ) -> Use | None:
        """Returns the site of a module's call, which stands for the operations inside a module of torch.nn."""
        key: Any = (frame.f_code, frame.f_lasti, type(module), dtype, _kind((*args, *kwargs.values())))
        if key not in self._known:
            self._known[key] = None
            found = _find(frame, path.rpartition(".")[2])
            if found and isinstance(node := found[1], ast.Call):
                is_direct = len(node.args) == len(args) and {keyword.arg for keyword in node.keywords} == {*kwargs}
                pairs = _argument_pairs(node, args, kwargs, []) if is_direct else []
                self._known[key] = _describe(frame, *found, pairs, tensors, dtype, module)
        return self._use(frame, self._known[key], tensors)

    def _use(self, frame: FrameType, description: _Description | None, tensors: list[torch.Tensor]) -> Use | None:
        if description is None:
            return None
        site, operands = description
        index = self._indices.setdefault(id(site), len(self.described))
        if index == len(self.described):
            self.described.append(site)
        origins = {id(tensors[place]): (operand, tensors[place]) for place, operand in operands if place < len(tensors)}
        return Use(index, site, (id(frame), frame.f_lasti), origins)


def _find(frame: FrameType, name: str) -> tuple[ast.stmt, ast.expr] | None:
    return _locate(frame.f_code.co_filename, frame.f_code, frame.f_lasti, frame.f_lineno, name)


def _describe(
    frame: FrameType,
    statement: ast.stmt,
    node: ast.expr,
    pairs: Pairs,
    tensors: list[torch.Tensor],
    dtype: torch.dtype,
    module: nn.Module | None = None,
) -> _Description | None:
    text = _Text(frame.f_code.co_filename, statement, node)
    if len(text.content) > _LONGEST_STATEMENT:
        return None
    pairs = list(_unpacked(pairs))
    operands = [(part, value) for part, value in pairs if _is_floating(value)]
    numbers = [(part, value) for part, value in pairs if type(value) in (int, float)]
    alike = [name for name, x in frame.f_locals.items() if is_convertible(x) and x.dtype == dtype]
    site = {
        "text": text.content.decode().rstrip(),
        "simple": text.is_simple,
        "expression": text.span(node),
        "operands": [[*text.span(part), _form(part, value)] for part, value in operands],
        "constants": [[*text.span(part), x < 0] for part, x in numbers if _FP16_LIMIT < abs(x) < math.inf],
        "witness": next(filter(str.isidentifier, alike), ""),
        "knows_torch": frame.f_globals.get("torch") is torch,
    }
    if module is not None and isinstance(node, ast.Call):
        site.update(
            callee=text.span(node.func),
            arguments=[text.span(argument) for argument in node.args] if not node.keywords else [],
            weight=_weight_of(ast.unparse(node.func), module),
        )
    origins = {id(x): index for index, (_, value) in enumerate(operands) for x in tensors_in(value)}
    return site, [(place, origins[id(x)]) for place, x in enumerate(tensors) if id(x) in origins]
