"""Formulas in the sizes of a model's inputs, as plain data: a number, a symbol's name, or [operator, operands...]."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import fx

from halfwise._torch_compat import is_operator

Formula = Any

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _folded(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(function, operands)


# By the names of their classes in SymPy and in PyTorch.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _folded(operator.add),
    "Mul": _folded(operator.mul),
    "Max": _folded(torch.sym_max),
    "Min": _folded(torch.sym_min),
    "And": _folded(operator.and_),
    "Or": _folded(operator.or_),
    "Not": torch.sym_not,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "ToFloat": torch.sym_float,
    "TruncToInt": torch.sym_int,
    "FloorToInt": math.floor,
    "CeilToInt": math.ceil,
    **dict.fromkeys(["FloorDiv", "CleanDiv"], operator.floordiv),
    **dict.fromkeys(["Mod", "PythonMod"], operator.mod),
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], operator.truediv),
    **dict.fromkeys(["Pow", "PowByNatural", "FloatPow"], operator.pow),
}


def formula_of(expression: Any) -> Formula:
    """Returns the formula of a SymPy expression."""
    if expression.is_Symbol:
        return str(expression)
    if expression.is_Integer or expression.is_Float:
        return int(expression) if expression.is_Integer else float(expression)
    return [type(expression).__name__, *map(formula_of, expression.args)]


def operator_nodes(module: fx.GraphModule) -> Iterator[fx.Node]:
    """Yields the nodes of the operators that the model calls, in order, also within no_grad and autocast blocks."""
    for node in module.graph.nodes:
        if node.op == "get_attr" and isinstance(block := getattr(module, node.target, None), fx.GraphModule):
            yield from operator_nodes(block)
        elif is_operator(node.target) and "halfwise_module" in node.meta.get("custom", {}):
            yield node


def formula_in(value: Any) -> Formula:
    """Returns the formula of a size or of the node that computes one, and None for any other value."""
    value = value.meta.get("val") if isinstance(value, fx.Node) else value
    return formula_of(value.node.expr) if isinstance(value, SYMBOLIC) else value if type(value) is int else None


def is_about_strides(condition: Any) -> bool:
    """Whether a SymPy relation only says that two sizes differ, or that one is over 1.

    PyTorch asks that to work out strides, and keeps the answer as a condition, although its operators take any size.
    """
    if not condition.is_Relational or condition.rel_op == "==":
        return False
    if condition.rel_op == "!=":
        return True
    smaller, larger = condition.lts, condition.gts
    if condition.rel_op in ("<=", ">="):
        return bool(smaller == 2)
    return bool(smaller == 1 or (not smaller.is_number and (larger / smaller).as_numer_denom()[1] == 1))


def symbols_in(formula: Formula) -> set[str]:
    if isinstance(formula, list):
        return {symbol for operand in formula[1:] for symbol in symbols_in(operand)}
    return {formula} if isinstance(formula, str) else set()


def evaluate(formula: Formula, sizes: Mapping[str, Any]) -> Any:
    """Computes a formula on integers or on a trace's symbolic sizes. Raises KeyError for an unknown name."""
    if isinstance(formula, list):
        return _OPERATORS[formula[0]](*(evaluate(operand, sizes) for operand in formula[1:]))
    return sizes[formula] if isinstance(formula, str) else formula
