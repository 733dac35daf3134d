"""Finds whether a model's code goes another way at a size of 0 or 1. A trace takes every free size to be at least 2."""

import inspect
import itertools
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import CodeType
from typing import Any
from unittest import mock

import torch
from torch import fx

from halfwise.base.user_code import is_model_code
from halfwise.capturing.size_formulas import (
    SYMBOLIC,
    Formula,
    evaluate,
    formula_in,
    formula_of,
    operator_nodes,
    symbols_in,
)

_RELATIONS = {"eq": "Equality", "ne": "Unequality", "lt": "StrictLessThan", "le": "LessThan"}
_RELATIONS |= {"gt": "StrictGreaterThan", "ge": "GreaterThan"}
# The tracer records these or not, depending on sizes and strides, and they change no value.
_IDENTITIES = {"aten.alias.default", "aten.contiguous.default"}


@dataclass(frozen=True)
class Comparison:
    """A comparison of a symbolic size that the model's code made."""

    place: tuple[CodeType, int]
    """The function and the instruction that made the comparison."""
    relation: str
    operands: tuple[Any, Any]

    def formula(self) -> Formula:
        return [self.relation, *(formula_of(x.node.expr) if isinstance(x, SYMBOLIC) else x for x in self.operands)]


@contextmanager
def recorded_comparisons() -> Iterator[list[Comparison]]:
    """Yields a list that collects the model's comparisons of symbolic sizes. PyTorch itself records only some."""
    comparisons: list[Comparison] = []

    def recording(relation: str, compare: Callable[..., Any]) -> Callable[..., Any]:
        def method(size: Any, other: Any) -> Any:
            frame: Any = inspect.currentframe()
            while (frame := frame.f_back).f_code.co_name == "__bool__":  # as in `if size - 1:`
                pass
            if is_model_code(frame.f_code.co_filename) and isinstance(other, (int, float, *SYMBOLIC)):
                comparisons.append(Comparison((frame.f_code, frame.f_lasti), relation, (size, other)))
            return compare(size, other)

        return method

    with ExitStack() as patches:
        for kind, (name, relation) in itertools.product((torch.SymInt, torch.SymFloat), _RELATIONS.items()):
            patches.enter_context(
                mock.patch.object(kind, f"__{name}__", recording(relation, vars(kind)[f"__{name}__"]))
            )
        yield comparisons


def turning_symbols(comparisons: list[Comparison], sample: dict[str, int], small: int) -> set[str]:
    """Returns the symbols that change the outcome of a comparison when they go from `small + 1` to `small`."""
    turning: set[str] = set()
    for formula in {repr(formula): formula for formula in map(Comparison.formula, comparisons)}.values():
        symbols = sorted(symbols_in(formula) & sample.keys())
        for symbol, others in itertools.product(symbols, (sample, dict.fromkeys(sample, 1))):
            try:
                if len({bool(evaluate(formula, others | {symbol: size})) for size in (small, small + 1)}) > 1:
                    turning.add(symbol)
            except (KeyError, ArithmeticError):
                turning.add(symbol)
    return turning


def symbols_of_reshaped_axes(program: torch.export.ExportedProgram, sample: dict[str, int]) -> set[str]:
    """Returns the symbols that, at a size of 1, give some result another shape than its formula says."""
    found: set[str] = set()
    for node in operator_nodes(program.graph_module):
        arguments: Any = node.args
        if str(node.target).startswith("aten.squeeze") and (shape := arguments[0].meta["val"].shape):
            axes = arguments[1] if len(arguments) > 1 else range(len(shape))
            found.update(*(symbols_in(formula_in(shape[axis])) for axis in ([axes] if type(axes) is int else axes)))
        elif node.target is torch.ops.aten.slice.Tensor and len(arguments) > 1:  # x[:2] is taken to have two rows
            whole, part = (formula_in(x.meta["val"].shape[arguments[1]]) for x in (arguments[0], node))
            for symbol in symbols_in(whole):
                with suppress(KeyError, ArithmeticError):
                    if not 0 <= evaluate(part, sample | {symbol: 1}) <= evaluate(whole, sample | {symbol: 1}):
                        found.add(symbol)
    return found


def computation(program: torch.export.ExportedProgram, sizes: dict[str, int]) -> list[Any]:
    """Returns the program's calls and results at the given sizes, in a form that is equal for equivalent traces."""
    calls: list[Any] = []
    positions: dict[fx.Node, Any] = {}

    def described(node: fx.Node) -> Any:
        if isinstance(value := node.meta.get("val"), (*SYMBOLIC, int, float)):
            try:
                return evaluate(formula_in(value), sizes) if isinstance(value, SYMBOLIC) else value
            except KeyError:
                return "a size that depends on values"
        if node.target is operator.getitem:
            return fx.node.map_arg(node.args, described)
        return positions.get(node, node.name if node.graph is program.graph and node.op == "placeholder" else None)

    for node in operator_nodes(program.graph_module):
        if isinstance(node.meta.get("val"), (*SYMBOLIC, int)) or str(node.target).startswith(
            ("aten._assert", "aten.sym_")
        ):
            continue
        call = (str(node.target), *fx.node.map_arg((node.args, node.kwargs), described))
        if call[0] in _IDENTITIES or _is_whole_slice(node, sizes):
            positions[node] = call[1][0]
        else:
            positions[node] = f"%{len(calls)}"
            calls.append(call)
    return [*calls, fx.node.map_arg(program.graph.output_node().args, described)]


def _is_whole_slice(node: Any, sizes: dict[str, int]) -> bool:
    if node.target is not torch.ops.aten.slice.Tensor:
        return False
    with suppress(KeyError):
        before, after = (
            [evaluate(formula_in(size), sizes) for size in x.meta["val"].shape] for x in (node.args[0], node)
        )
        return before == after
    return False
