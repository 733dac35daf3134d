"""Puts the formulas from `trace_sizes` in the place of the numbers in a program, so that it takes other sizes."""

import json
from typing import Any

import torch

from halfwise._torch_compat import pytree, refresh_size_conditions, size_conditions
from halfwise.capturing.size_formulas import Formula, evaluate, is_about_strides, symbols_in
from halfwise.capturing.size_tracing import with_two_samples, without_last_item
from halfwise.data.batches import Batch
from halfwise.io.capture_reader import SIZES, CaptureReader

Step = dict[str, Any]


def stored_table(reader: CaptureReader) -> dict[str, Any]:
    """Returns a capture's table of sizes. That of a plain .pt2, whose graph has the formulas, has axes and ranges."""
    if reader.manifest:
        return reader.json(SIZES) if SIZES in reader.entries else {"obstacle": "the capture was made without sizes"}
    program = reader.program()
    values = program["graph_module"]["graph"]["tensor_values"]
    arguments = [spec["user_input"]["arg"] for spec in reader.input_specs() if "user_input" in spec]
    shapes = [values[argument["as_tensor"]["name"]]["sizes"] for argument in arguments if "as_tensor" in argument]
    axes = [[x["as_int"] if "as_int" in x else x["as_expr"]["expr_str"] for x in shape] for shape in shapes]
    conditions = [
        [comparison, size, bounds[key]]
        for name, bounds in program["range_constraints"].items()
        for size in {size for shape in axes for size in shape if str(size).startswith(f"Symbol('{name}'")}
        for key, comparison in (("min_val", "GreaterThan"), ("max_val", "LessThan"))
        if bounds[key] is not None
    ]
    return {"axes": axes, "conditions": conditions, "obstacle": "the file was exported with these sizes fixed"}


def input_sizes(exported: torch.export.ExportedProgram) -> list[dict[str, Any]]:
    """Returns the sizes of each tensor that a replayed program takes, by the text that names them in a condition."""
    args, kwargs = exported.example_inputs
    arguments = {f"args_{index}": value for index, value in enumerate(args)} | kwargs
    paths = [path for path, leaf in pytree.tree_leaves_with_path(arguments) if isinstance(leaf, torch.Tensor)]
    values = [node.meta.get("val") for node in exported.graph.find_nodes(op="placeholder")]
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    return [
        {f"L{pytree.keystr(path)}.size()[{axis}]": size for axis, size in enumerate(tensor.shape)}
        for path, tensor in zip(paths, tensors[len(tensors) - len(paths) :], strict=True)  # the weights come first
    ]


def _items(described: Any) -> list[Any]:
    return described if isinstance(described, list) else [described]


def _number(described: Any) -> Any:
    return float(described["real"]) if isinstance(described, dict) and "real" in described else described


class FreeSizes:
    """Edits the steps in place to compute with symbolic sizes. An axis stays fixed if one of its uses is not found."""

    def __init__(self, table: dict[str, Any], steps: list[Step], batch: Batch) -> None:
        tensors = batch.tensors()
        self._axes: list[list[Formula]] = table.get("axes", [[*x.shape] for x in tensors])[: len(tensors)]
        self._sample = self._bind(tensors)
        self._fixed: set[str] = set()
        self._known: Any = None
        self._least_sizes: dict[str, int] = table.get("least", {})
        relations = [size for shape in self._axes for size in shape if isinstance(size, list)]
        conditions = table.get("conditions", [])
        self._conditions = [condition for condition in conditions if self._is_known(condition)]
        for formula in [*conditions, *relations]:
            if not self._is_known(formula) and symbols_in(formula) <= self._sample.keys():
                self._fixed |= symbols_in(formula)
        for condition in self._conditions:
            if not evaluate(condition, self._sample):  # then the traces are of another branch than the formulas
                self._fixed |= symbols_in(condition)
        self._match(table.get("operations", []), steps)

        self.free_axes = [[axis for axis, size in enumerate(shape) if self._is_free(size)] for shape in self._axes]
        larger = with_two_samples(batch).tensors()
        choices = zip(self.free_axes, larger, tensors, strict=True)
        batch = batch.with_tensors([two if 0 in free else one for free, two, one in choices])
        choices = zip(
            self.free_axes, without_last_item(batch, table.get("shortened")).tensors(), batch.tensors(), strict=True
        )
        self.batch = batch.with_tensors([short if 1 in free else whole for free, short, whole in choices])

    def sizes_of(self, inputs: list[torch.Tensor]) -> dict[str, Any]:
        """Returns each symbol's size in the inputs. In a trace, this also records the model's conditions on them."""
        sizes = self._bind(inputs)
        holds = [bool(evaluate(x, sizes)) for x in self._conditions if symbols_in(x) - self._fixed]
        if not all(holds):
            raise ValueError("the first batch does not meet the conditions of the model's code")
        symbolic = [size.node for size in sizes.values() if isinstance(size, torch.SymInt)]
        if symbolic and (known := symbolic[0].shape_env) is not None:
            self._known = known
            self._own_guards = len(known.guards)
            self._least = {symbol: bounds.lower for symbol, bounds in known.var_to_range.items()}
        return sizes

    def relax(self, exported: torch.export.ExportedProgram) -> None:
        """Drops the conditions that only the tracer added, by which a ResNet would refuse 32 by 32 pixels."""
        if self._known is None:
            return
        guards, own = self._known.guards, self._own_guards
        guards[own:] = [guard for guard in guards[own:] if not is_about_strides(guard.expr)]
        refresh_size_conditions(exported)
        for symbol, bounds in exported.range_constraints.items():
            if symbol in self._least and not bounds.is_singleton():
                exported.range_constraints[symbol] = type(bounds)(self._least[symbol], bounds.upper)

    def refuse_small_sizes(self, exported: torch.export.ExportedProgram) -> None:
        """Adds the lower bounds of 1 or 2 that the model's code needs, since torch.export checks none that small."""
        for formulas, sizes in zip(self._axes, input_sizes(exported), strict=True):
            for formula, (source, size) in zip(formulas, sizes.items(), strict=True):
                if isinstance(size, torch.SymInt) and symbols_in(formula) & self._least_sizes.keys():
                    least = {symbol: self._least_sizes.get(symbol, 0) for symbol in symbols_in(formula)}
                    size_conditions(exported).append(f"{source} >= {evaluate(formula, least)}")

    def _bind(self, tensors: list[torch.Tensor]) -> dict[str, Any]:
        sizes: dict[str, Any] = {}
        for shape, tensor in zip(self._axes, tensors, strict=True):
            for symbol, size in zip(shape, tensor.shape, strict=True):
                if isinstance(symbol, str) and sizes.setdefault(symbol, size) != size:
                    raise ValueError("two axes that the model needs alike have different sizes")
        return sizes

    def _is_known(self, formula: Formula) -> bool:
        try:
            evaluate(formula, self._sample)
        except (KeyError, ArithmeticError):
            return False
        return True

    def _is_free(self, size: Formula) -> bool:
        return bool(symbols_in(size)) and self._is_known(size) and not symbols_in(size) & self._fixed

    def _fits(self, operation: dict[str, Any], step: Step) -> bool:
        given = {name: _items(described) for name, described in step["arguments"]}
        return all(
            len(given.get(name, ())) == len(formulas)
            and all(
                formula is None
                or (isinstance(item, dict) and "value" in item)  # the program computes this item itself
                or (self._is_known(formula) and evaluate(formula, self._sample) == _number(item))
                for formula, item in zip(formulas, given[name], strict=True)
            )
            for name, formulas in operation["arguments"].items()
        )

    def _match(self, operations: list[dict[str, Any]], steps: list[Step]) -> None:
        """Puts each operation's formulas into its step: the next with its module, line, operator and numbers."""
        waiting: dict[str, list[Step]] = {}
        for step in (step for step in steps if step["kind"] == "call"):
            waiting.setdefault(json.dumps([step["module"], step["source"], step["target"]]), []).append(step)
        for operation in operations:
            candidates = waiting.get(json.dumps(operation["key"]), [])
            place = next((i for i, step in enumerate(candidates) if self._fits(operation, step)), None)
            if place is None:
                self._fixed.update(operation["symbols"])
                continue
            for argument in candidates.pop(place)["arguments"]:
                name, described = argument
                items = [
                    {"size": formula} if symbols_in(formula) and isinstance(_number(item), (int, float)) else item
                    for formula, item in zip(operation["arguments"].get(name, ()), _items(described), strict=False)
                ]
                if items:
                    argument[1] = items if isinstance(described, list) else items[0]
