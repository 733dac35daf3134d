"""Turns the program that the engine ran into an .onnx file, with the plan's dtypes and casts as they are."""

import json
import mmap
import os
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import torch
from torch import fx

from halfwise._torch_compat import bound_sympy, size_conditions
from halfwise.base.user_code import quiet
from halfwise.errors import HalfwiseError, causes, first_line, listing
from halfwise.export.free_sizes import input_sizes
from halfwise.export.onnx_guards import Guards
from halfwise.export.onnx_sessions import SIGNATURE_KEY
from halfwise.export.programs import LARGEST_BOUND, Export, describe_shapes
from halfwise.io.atomic_files import atomic_file

MOST_BYTES_WITHIN = 10**9
"""Larger weights go into a file beside the graph. Protocol Buffers end at 2 GiB."""

_SMALLEST_BESIDE = 1024  # a smaller tensor may be a shape, which inference must read
_PAGE = 4096
_OPSET, _OPSET_FOR_BF16 = 20, 22  # the first in which convolutions and pools take bf16
_LARGEST_FOLDED = 1024
_RUNTIME_NOTES = {
    torch.float16: "ONNX Runtime's CPU kernels compute fp16 in fp32, so they hide what overflows on a GPU.",
    torch.bfloat16: "ONNX Runtime has few CPU kernels for bf16, so this graph needs a GPU.",
    torch.float64: "TensorRT has no fp64, and ONNX Runtime has it for only some operators.",
}


def _dtypes_in(exported: torch.export.ExportedProgram) -> set[Any]:
    """Returns the dtypes of the program's tensors, apart from scalars."""
    graphs = [module.graph for module in exported.graph_module.modules() if isinstance(module, fx.GraphModule)]
    values = [node.meta.get("val") for graph in graphs for node in graph.nodes]
    return {value.dtype for value in values if isinstance(value, torch.Tensor) and value.dim()}


def _translate(exported: torch.export.ExportedProgram) -> Any:
    """Returns the program's ONNX model. The usual optimiser is left out, since it fuses weights and drops casts."""
    from onnxscript import optimizer

    opset = _OPSET_FOR_BF16 if torch.bfloat16 in _dtypes_in(exported) else _OPSET
    program: Any = torch.onnx.export(exported, dynamo=True, optimize=False, verbose=False, opset_version=opset)
    weights = set(program.model.graph.initializers.values())
    optimizer.fold_constants(
        program.model,
        onnx_shape_inference=True,
        output_size_limit=_LARGEST_FOLDED,
        should_fold=lambda node: None if weights.isdisjoint(node.inputs) else False,
    )
    return program.model


def _unique(names: list[str]) -> list[str]:
    """Numbers the names that occur more than once, as those of the tensors in one list do."""
    counts, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        numbered.append(name if counts[name] == 1 else f"{name}.{seen[name]}")
        seen[name] += 1
    return numbered


def _name_values(graph: Any, inputs: list[str], outputs: list[str]) -> None:
    """Gives the graph's inputs and outputs these names, and takes them from any other value."""
    import onnx_ir as ir

    for place, output in enumerate(graph.outputs):  # it may also be an input, a weight or another output
        graph.append(node := ir.node("Identity", [output]))
        node.outputs[0].type, node.outputs[0].shape = output.type, output.shape
        graph.outputs[place] = node.outputs[0]
    wanted = {*inputs, *outputs}
    for value in [*graph.initializers.values(), *(x for node in graph for x in node.outputs)]:
        if value.name in wanted:
            value.name += "__inner"
    for value, name in zip([*graph.inputs, *graph.outputs], [*inputs, *outputs], strict=True):
        value.name = name


def _name_sizes(graph: Any) -> None:
    """Names each free size after the first axis that has it: "batch" or "input_ids_1" for the tracer's "s7"."""
    import onnx_ir as ir

    names: dict[str, str] = {}
    for value in graph.inputs:
        for axis, size in enumerate(value.shape):
            if re.fullmatch(r"s\d+", str(size)):
                is_batch = axis == 0 and "batch" not in names.values()
                names.setdefault(str(size), "batch" if is_batch else re.sub(r"\W", "_", f"{value.name}_{axis}"))

    def renamed(size: Any) -> Any:
        if isinstance(size, int):
            return size
        return size.value and re.sub(r"\bs\d+\b", lambda found: names.get(found[0], found[0]), size.value)

    for value in [*graph.inputs, *(x for node in graph for x in node.outputs)]:
        if value.shape is not None:
            value.shape = ir.Shape([*map(renamed, value.shape)])


def _conditions_on_sizes(exported: torch.export.ExportedProgram) -> list[str]:
    """Returns, as Python, what `torch.export` would check of a call's sizes. ONNX Runtime checks only fixed ones."""
    texts, firsts = [*size_conditions(exported)], dict[Any, str]()
    for source, size in (entry for sizes in input_sizes(exported) for entry in sizes.items()):
        if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
            continue
        bounds = bound_sympy(size.node.expr, exported.range_constraints)
        texts += [f"{source} >= {bounds.lower}"] * bool(bounds.lower > 2)
        texts += [f"{source} <= {bounds.upper}"] * bool(bounds.upper < LARGEST_BOUND)
        if firsts.setdefault(size.node.expr, source) != source:
            texts.append(f"{source} == {firsts[size.node.expr]}")
    return [*dict.fromkeys(texts)]


def _scrub(model: Any) -> None:
    """Removes the exporter's annotations, whose stack traces have the paths of this machine."""
    graphs = [model.graph, *model.graph.subgraphs()]
    nodes = [*model.graph.all_nodes(), *(node for function in model.functions.values() for node in function)]
    values = [x for graph in graphs for x in (*graph.inputs, *graph.initializers.values())]
    for part in [model, *graphs, *nodes, *values, *(x for node in nodes for x in node.outputs)]:
        part.metadata_props.clear()
        part.doc_string = None


def _move_weights(graph: Any, file: IO[bytes], name: str) -> None:
    """Writes the graph's weights to the file of that name, one at a time and each at the start of a page."""
    import onnx_ir as ir

    for value in graph.initializers.values():
        if (tensor := value.const_value).nbytes >= _SMALLEST_BESIDE:
            file.write(bytes(-file.tell() % _PAGE))
            value.const_value = ir.ExternalTensor(
                name, file.tell(), tensor.nbytes, tensor.dtype, shape=tensor.shape, name=value.name
            )
            file.write(tensor.tobytes())


def _refers_to(graph_file: Path, weights_file: Path) -> bool:
    """Whether an ONNX file names the other file as the place of a tensor."""
    if not graph_file.is_file() or not graph_file.stat().st_size:
        return False
    import onnx

    entry = onnx.StringStringEntryProto(key="location", value=weights_file.name).SerializeToString()
    with open(graph_file, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(entry) >= 0


def write_model(model: Any, output: Path) -> list[Path]:
    """Writes the graph, with large weights in a file beside it, and returns the files."""
    import onnx
    import onnx_ir as ir

    graph, beside = model.graph, output.with_name(output.name + ".data")
    is_large = sum(value.const_value.nbytes for value in graph.initializers.values()) > MOST_BYTES_WITHIN
    had_weights_beside = _refers_to(output, beside)
    if is_large and os.path.lexists(beside) and not had_weights_beside:
        raise HalfwiseError(f"The weights would replace {beside}, which another model may need. Name another file.")

    with atomic_file(output) as file, ExitStack() as weights:
        if is_large:
            weights_file = weights.enter_context(atomic_file(beside))
            _move_weights(graph, weights_file, beside.name)
        proto = ir.to_proto(model)
        try:
            onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
        except onnx.shape_inference.InferenceError as error:
            raise HalfwiseError(
                f"ONNX cannot express this plan ({first_line(error)}). Give that operator's module another dtype, "
                "or export a .pt2 file."
            ) from None
        file.write(proto.SerializeToString())
        if is_large and had_weights_beside:  # a kill must not leave the earlier graph with the new weights
            for written in (file, weights_file):
                written.flush()
                os.fsync(written.fileno())
            output.unlink()
    if had_weights_beside and not is_large:
        beside.unlink(missing_ok=True)
    return [output, beside] if is_large else [output]


class OnnxExport:
    """The ONNX graph of an `Export` that was made `for_onnx`. `notes` tell the user what it takes."""

    def __init__(self, export: Export, plan: str) -> None:
        import onnx_ir.passes.common as passes

        try:
            with quiet():
                self._model = _translate(export.program)
        except (ImportError, MemoryError):
            raise
        except Exception as error:
            raise HalfwiseError(
                f"PyTorch cannot translate this model to ONNX ({first_line([*causes(error)][-1])}). Export a .pt2 "
                "file, or the weights."
            ) from None

        graph, sizes = self._model.graph, input_sizes(export.program)
        inputs = [*graph.inputs]
        names = dict(zip(inputs, _unique(export.input_names), strict=True))
        output_names = [*export.output_names] or [*map(str, range(len(graph.outputs) - 1))]
        takes_branches = graph.outputs.pop()
        if export.has_added_labels and "loss" in output_names and len(output_names) > 1:
            self._drop_loss(output_names, takes_branches)

        axes = {x: (value, i) for value, own in zip(inputs, sizes, strict=True) for i, x in enumerate(own)}
        guards = Guards(graph, {text: place for text, place in axes.items() if place[0] in graph.inputs})
        guards.conditions += [takes_branches] * bool(export.branches)
        unchecked = [
            text
            for text in _conditions_on_sizes(export.program)
            if not any(x in text for x, (value, _) in axes.items() if value not in graph.inputs)
            and not guards.require(text)
        ]
        guards.enforce()
        passes.RemoveUnusedNodesPass()(self._model)
        passes.NameFixPass()(self._model)
        taken = [names[value] for value in graph.inputs]
        given = ["output_" * name[:1].isdigit() + name + "_out" * (name in taken) for name in output_names]
        _name_values(graph, taken, _unique(given))
        _name_sizes(graph)
        _scrub(self._model)
        places = [*map(inputs.index, graph.inputs)]
        self._model.metadata_props["halfwise_plan"] = plan
        self._model.metadata_props[SIGNATURE_KEY] = json.dumps({"inputs": places, "outputs": output_names})

        described = describe_shapes(export.program)
        signature = ", ".join(f"{name}={described[place]}" for name, place in zip(taken, places, strict=True))
        self.notes = [
            f"Load it with onnxruntime.InferenceSession(path), or in a strongly typed TensorRT build. "
            f"It takes: {signature}.",
            *(text for dtype, text in _RUNTIME_NOTES.items() if dtype in _dtypes_in(export.program)),
        ]
        if export.has_added_labels and "labels" in taken:
            self.notes.append(
                "Its decoder reads the labels, shifted by one. To generate with it, export with --inputs that hold "
                "decoder_input_ids."
            )
        if unchecked:
            self.notes.append(f"It holds only where {listing([x[:120] for x in unchecked])}, and cannot check that.")

    def _drop_loss(self, output_names: list[str], takes_branches: Any) -> None:
        """Drops the loss, with the inputs that nothing else needs, so that a call needs no labels."""
        graph = self._model.graph
        graph.outputs.pop(output_names.index("loss"))
        output_names.remove("loss")
        needed, waiting = set(), [*graph.outputs, takes_branches]
        while waiting:
            if (value := waiting.pop()) is not None and value not in needed:
                needed.add(value)
                waiting += value.producer().inputs if value.producer() else []
        for value in [value for value in graph.inputs if value not in needed and value.name == "labels"]:
            graph.inputs.remove(value)

    def write(self, output: Path) -> int:
        """Writes the graph, with large weights in a file beside it, and returns the size of both."""
        files = write_model(self._model, output)
        self.notes += [f"Its weights are in {x.name}, which must stay beside it under that name." for x in files[1:]]
        return sum(file.stat().st_size for file in files)
