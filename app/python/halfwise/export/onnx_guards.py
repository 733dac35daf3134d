"""Makes an ONNX graph refuse the inputs that it does not hold for. ONNX has no assertion, and PyTorch's are dropped."""

import ast
import functools
from typing import Any

GUARD_NODE = "inputs_take_another_branch_or_size_than_exported"
"""The name of the node that fails, which is all that ONNX Runtime's error can tell."""

_OPERATORS = {
    ast.Add: "Add",
    ast.Sub: "Sub",
    ast.Mult: "Mul",
    ast.Mod: "Mod",
    ast.Pow: "Pow",
    ast.Eq: "Equal",
    ast.Lt: "Less",
    ast.LtE: "LessOrEqual",
    ast.Gt: "Greater",
    ast.GtE: "GreaterOrEqual",
    ast.And: "And",
    ast.Or: "Or",
    ast.BitAnd: "And",
    ast.BitOr: "Or",
    ast.Not: "Not",
    ast.USub: "Neg",
}
_FUNCTIONS = {"max": "Max", "min": "Min", "torch.sym_max": "Max", "torch.sym_min": "Min"}


class Guards:
    """Collects conditions on a graph's inputs. `sizes` has the input and the axis for each text of a size."""

    def __init__(self, graph: Any, sizes: dict[str, tuple[Any, int]]) -> None:
        self._graph = graph
        self._sizes = sizes
        self.conditions: list[Any] = []
        """Boolean scalars of the graph, which must all be true."""

    def require(self, text: str) -> bool:
        """Adds a condition on sizes, given as Python. Returns False if it is beyond integer arithmetic."""
        try:
            self.conditions.append(self._value_of(ast.parse(text, mode="eval").body))
        except KeyError:
            return False
        return True

    def enforce(self) -> None:
        """Makes each output depend on a lookup that is out of bounds where a condition fails.

        ONNX Runtime raises at that on a CPU. A GPU's kernel reads zero, and the floating outputs then become NaN.
        """
        import onnx_ir as ir

        if not self.conditions:
            return
        holds = functools.reduce(functools.partial(self._node, "And"), self.conditions)
        index = self._node("Cast", self._node("Not", holds), to=ir.DataType.INT64)
        found = self._node("Gather", self._constant([1]), index)
        found.producer().name = GUARD_NODE
        passes = self._node("Cast", found, to=ir.DataType.BOOL)
        factor = self._node("Where", passes, self._constant(1.0), self._constant(float("nan")))
        for place, output in enumerate(self._graph.outputs):
            if output.dtype == ir.DataType.BOOL:
                gated = self._node("And", output, passes)
            else:
                scale = factor if output.dtype.is_floating_point() else found
                gated = self._node("Mul", output, self._node("Cast", scale, to=output.dtype))
            gated.type, gated.shape = output.type, output.shape
            self._graph.outputs[place] = gated

    def _node(self, kind: str, *inputs: Any, **attributes: Any) -> Any:
        import onnx_ir as ir

        self._graph.append(node := ir.node(kind, inputs, attributes))
        return node.outputs[0]

    def _constant(self, value: Any) -> Any:
        return self._node(
            "Constant", **{{int: "value_int", list: "value_ints", float: "value_float"}[type(value)]: value}
        )

    def _value_of(self, part: ast.expr) -> Any:
        """Adds the nodes that compute an expression. Raises KeyError for one that has none."""
        if isinstance(part, ast.Constant) and type(part.value) is int:
            return self._constant(part.value)
        if isinstance(part, ast.UnaryOp):
            return self._node(_OPERATORS[type(part.op)], self._value_of(part.operand))
        if isinstance(part, ast.BinOp):
            return self._binary(part.op, self._value_of(part.left), self._value_of(part.right))
        if isinstance(part, ast.BoolOp):
            return functools.reduce(functools.partial(self._binary, part.op), map(self._value_of, part.values))
        if isinstance(part, ast.Compare):
            sides = [*map(self._value_of, [part.left, *part.comparators])]
            return functools.reduce(functools.partial(self._node, "And"), map(self._binary, part.ops, sides, sides[1:]))
        if isinstance(part, ast.Call):
            return self._node(_FUNCTIONS[ast.unparse(part.func)], *map(self._value_of, part.args))
        value, axis = self._sizes[ast.unparse(part)]
        return self._node("Gather", self._node("Shape", value), self._constant(axis))

    def _binary(self, operator: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(operator, ast.NotEq):
            return self._node("Not", self._node("Equal", left, right))
        if isinstance(operator, ast.FloorDiv):  # Div rounds towards zero
            return self._node("Div", self._node("Sub", left, self._node("Mod", left, right)), right)
        return self._node(_OPERATORS[type(operator)], left, right)
