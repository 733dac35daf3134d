"""Finds which numbers in a trace are sizes of its inputs, through one more trace in which those sizes are symbols.

Recorded traces hold plain numbers. The result is the table of sizes.json,
whose fields docs/formats.md lists.
"""

import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any

import torch
from torch import nn

from halfwise._torch_compat import operator_parameters
from halfwise.base.user_code import PACKAGE_FOLDER, describe, quiet
from halfwise.capturing.size_branches import (
    Comparison,
    computation,
    recorded_comparisons,
    symbols_of_reshaped_axes,
    turning_symbols,
)
from halfwise.capturing.size_formulas import (
    SYMBOLIC,
    evaluate,
    formula_in,
    formula_of,
    is_about_strides,
    operator_nodes,
    symbols_in,
)
from halfwise.capturing.symbolic_traces import SymbolicTrace, trace
from halfwise.data.batches import Batch
from halfwise.live.guards import GuardValues, UnrecordedGuard
from halfwise.live.subjects import Subject

_EVERY_AXIS = 64


def with_two_samples(batch: Batch) -> Batch:
    """Repeats the sample of a batch that has only one, since a trace takes every size of 1 as fixed."""
    firsts = [len(tensor) for tensor in batch.tensors() if tensor.dim()]
    if firsts[:1] != [1]:
        return batch
    return batch.with_tensors([torch.cat([x, x]) if x.shape[:1] == (1,) else x for x in batch.tensors()])


def without_last_item(batch: Batch, length: int | None) -> Batch:
    """Returns the batch with the last item cut from each sequence of the given length."""
    return batch.with_tensors([x[:, :-1].clone() if x.shape[1:2] == (length,) else x for x in batch.tensors()])


@contextmanager
def _symbolic_len(model: nn.Module) -> Iterator[None]:
    """Makes `len(x)` in the model's code return a symbolic size. Python's own `len` would fix the batch size."""

    def length(value: Any) -> Any:
        return value.size(0) if isinstance(value, torch.Tensor) and value.dim() else len(value)

    # The files of its classes, and the user's other files.
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    scopes = [getattr(inspect.unwrap(vars(kind).get("forward", len)), "__globals__", {}) for kind in kinds]
    installed = (*site.getsitepackages(), sysconfig.get_path("stdlib"), PACKAGE_FOLDER)
    loaded = [vars(module) for module in list(sys.modules.values()) if isinstance(module, ModuleType)]
    scopes += [scope for scope in loaded if not str(scope.get("__file__") or installed[0]).startswith(installed)]
    with ExitStack() as undo:
        for scope in scopes:
            if "len" not in scope and not str(scope.get("__name__")).startswith("torch."):
                scope["len"] = length
                undo.callback(scope.pop, "len")
        yield


def _operations(traced: SymbolicTrace, symbols: set[str]) -> list[dict[str, Any]]:
    """Lists the calls that take one of the symbols, and those with the same key, with their arguments' formulas."""
    found = []
    for node in operator_nodes(traced.program.graph_module):
        tags, result = node.meta["custom"], node.meta.get("val")
        if result is None or isinstance(result, (*SYMBOLIC, int)):
            continue
        names = [parameter.name for parameter in operator_parameters(node.target)]
        given = {**dict(zip(names, node.args, strict=False)), **node.kwargs}
        formulas = {
            name: [*map(formula_in, value if isinstance(value, (list, tuple)) else [value])]
            for name, value in given.items()
        }
        found.append(
            {
                "key": (tags["halfwise_module"], tags["halfwise_source"], str(node.target)),
                "arguments": {name: items for name, items in formulas.items() if any(x is not None for x in items)},
                "symbols": sorted(symbols & {s for items in formulas.values() for x in items for s in symbols_in(x)}),
            }
        )
    keys = {operation["key"] for operation in found if operation["symbols"]}
    return [operation for operation in found if operation["key"] in keys]


def _is_real(guard: Any) -> bool:
    place = guard.sloc.framework_loc
    is_pytorchs = str(getattr(place, "filename", place)).startswith(os.path.dirname(torch.__file__) + os.sep)
    return not (is_pytorchs and is_about_strides(guard.expr))


def _input_shapes(traced: SymbolicTrace) -> list[Any]:
    program = traced.program
    inputs = [node.meta.get("val") for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    return [tensor.shape for tensor in inputs if isinstance(tensor, torch.Tensor)]


def _sizes_by_symbol(traced: SymbolicTrace, batch: Batch) -> dict[str, int]:
    axes = [
        pair
        for shape, x in zip(_input_shapes(traced), batch.tensors(), strict=True)
        for pair in zip(shape, x.shape, strict=True)
    ]
    return {symbol: size for axis, size in axes if isinstance(symbol := formula_in(axis), str)}


def _table(traced: SymbolicTrace) -> dict[str, Any]:
    shapes = _input_shapes(traced)
    axes = [[*map(formula_in, shape)] for shape in shapes]
    symbols = {symbol for shape in axes for size in shape for symbol in symbols_in(size)}
    known = next((size.node.shape_env for shape in shapes for size in shape if isinstance(size, torch.SymInt)), None)
    guards = [formula_of(known.replace(guard.expr)) for guard in known.guards if _is_real(guard)] if known else []
    conditions = [guard for guard in guards if symbols_in(guard) and symbols_in(guard) <= symbols]
    return {"axes": axes, "conditions": conditions, "operations": _operations(traced, symbols)}


def _lines(traced: SymbolicTrace) -> set[str]:
    return {node.meta["custom"]["halfwise_source"] for node in operator_nodes(traced.program.graph_module)}


def _shortcuts_not_taken(subject: Subject, batch: Batch, guard_values: GuardValues) -> list[str]:
    """Lists the lines of the guards that were always false, and that the model skips when it knows it is traced.

    The trace then has the general path, which also serves inputs that would take the shortcut, such as unpadded ones.
    """
    declined = {line for line, given in guard_values.items() if all(value is False for value in given)}
    try:
        asked = trace(subject, batch, guard_values, admits_tracing=True).guarded_lines if declined else set()
    except (Exception, UnrecordedGuard):
        return []
    return sorted(declined - asked)


class _FreeTrace:
    """One trace with free sizes, and the comparisons of sizes that the model made in it."""

    def __init__(self, subject: Subject, batch: Batch, guard_values: GuardValues, free_axes: int) -> None:
        self._batch = batch
        self._again = lambda other: _FreeTrace(subject, other, guard_values, free_axes)
        with _symbolic_len(subject.model), recorded_comparisons() as comparisons:
            self.trace = trace(subject, batch, guard_values, free_axes)
        self.comparisons: list[Comparison] = comparisons
        self.sizes = _sizes_by_symbol(self.trace, batch)

    def least_sizes(self) -> dict[str, int]:
        """Returns the least size that this trace serves, for each symbol on which the code branches below 2."""
        suspects = turning_symbols(self.comparisons, self.sizes, 1)
        suspects |= symbols_of_reshaped_axes(self.trace.program, self.sizes)
        least = dict.fromkeys(sorted(turning_symbols(self.comparisons, self.sizes, 0)), 1)
        return least | {x: 2 for x in sorted(suspects & self.sizes.keys()) if not self._serves_size_one(x)}

    def _serves_size_one(self, symbol: str) -> bool:
        """Whether a trace with the symbol at 1 computes the same, as it does if the code only checks an argument."""
        sizes = self.sizes | {symbol: 1}
        try:
            parts = [
                tuple(slice(evaluate(formula_in(size), sizes)) for size in shape) for shape in _input_shapes(self.trace)
            ]
            other = self._again(
                self._batch.with_tensors([x[part] for x, part in zip(self._batch.tensors(), parts, strict=True)])
            )
            asks_more = {x.place for x in other.comparisons} - {x.place for x in self.comparisons}
            return not asks_more and computation(self.trace.program, sizes) == computation(
                other.trace.program, other.sizes
            )
        except (Exception, UnrecordedGuard):
            return False


def _symbolic_table(
    subject: Subject, batch: Batch, guard_values: GuardValues, free_axes: int, length: int | None
) -> Any:
    other = without_last_item(with_two_samples(batch), length)
    symbolic = _FreeTrace(subject, other, guard_values, free_axes)
    least = symbolic.least_sizes()
    is_below = any(size < least.get(symbol, 0) for symbol, size in _sizes_by_symbol(symbolic.trace, batch).items())
    is_other = other.signature() != batch.signature()
    if is_below or (is_other and _lines(trace(subject, batch, guard_values)) - _lines(symbolic.trace)):
        raise ValueError("the model takes another path for a batch of another size")
    return _table(symbolic.trace) | {"shortened": length, "least": least}


def _with_free_length(
    subject: Subject, batch: Batch, guard_values: GuardValues, table: dict[str, Any]
) -> dict[str, Any]:
    """Returns the table for slightly shorter sequences if their length is free there, and otherwise `table`.

    A sequence that uses all of a model's positions is fixed at that length by the trace.
    """
    for index, (tensor, axes) in enumerate(zip(batch.tensors(), table["axes"], strict=True)):
        if tensor.dim() == (3 if tensor.is_floating_point() else 2) and isinstance(axes[1], int) and axes[1] > 3:
            with suppress(Exception, UnrecordedGuard):
                shorter = _symbolic_table(subject, batch, guard_values, _EVERY_AXIS, axes[1])
                return dict(shorter if symbols_in(shorter["axes"][index][1]) else table)
            break
    return table


def trace_sizes(subject: Subject, batch: Batch, guard_values: GuardValues) -> dict[str, Any]:
    """Returns the table of sizes for this batch. If no size can be followed, it has an "obstacle" and no "axes"."""
    table: dict[str, Any] = {}
    with quiet():
        table["shortcuts"] = _shortcuts_not_taken(subject, batch, guard_values)
        for free_axes in (_EVERY_AXIS, 1):
            try:
                found = _symbolic_table(subject, batch, guard_values, free_axes, None)
                return table | (_with_free_length(subject, batch, guard_values, found) if free_axes > 1 else found)
            except (Exception, UnrecordedGuard) as error:
                lines = describe(error).splitlines()
                table.setdefault("obstacle", " ".join(dict.fromkeys([lines[0], lines[-1]]))[:300])
    return table
