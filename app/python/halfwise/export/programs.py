"""Turns the program that the engine ran into a .pt2 file for stock PyTorch, and says which inputs that takes."""

import copy
import json
import re
from pathlib import Path
from typing import Any

import torch

from halfwise._torch_compat import bound_sympy, pytree, size_conditions
from halfwise.base.dtypes import dtype_name, dtype_named
from halfwise.base.user_code import quiet
from halfwise.data.batches import Batch
from halfwise.errors import HalfwiseError, first_line, listing
from halfwise.export.free_sizes import FreeSizes, input_sizes, stored_table
from halfwise.export.replaying import record_program
from halfwise.export.scrubbing import describe_placeholders, scrub_program
from halfwise.io.atomic_files import atomic_file
from halfwise.io.capture_reader import CaptureReader, map_file, strided_view
from halfwise.io.program_saving import save_program

_PLAN_FILE = "halfwise_plan.json"
LARGEST_BOUND = 2**30
"""An upper bound on a size from here on is only the range of an integer."""


def _read_program(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """Reads the engine's program file: its steps and its tensors. It does not need the safetensors package."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        program, tensors, start = json.loads(header["__metadata__"]["program"]), {}, file.tell()
    content, weights = map_file(path), {weight["tensor"] for weight in program["weights"] if not weight["is_buffer"]}
    for key, (dtype, shape, strides) in program["tensors"].items():
        first, end = header[key]["data_offsets"]
        tensor = strided_view(content[start + first : start + end], dtype_named(dtype), shape, strides)
        tensors[key] = tensor if key in weights else tensor.clone()
    return program, tensors


def _refuse_frozen_arguments(manifest: dict[str, Any]) -> None:
    if objects := [f"{name!r} (a {kind})" for name, kind in manifest.get("objects_with_tensors", {}).items()]:
        raise HalfwiseError(
            f"A program cannot take the tensors in the argument {listing(objects)}, and would keep those of the "
            "first batch for every call. Pass them as tensors, or in a tuple, a list or a dict. Or export safetensors, "
            "and load that with halfwise.load."
        )


def _input_shapes(exported: torch.export.ExportedProgram) -> list[list[str]]:
    """Describes each size of each input: as a number, or in words such as "any from 4" if it is free."""

    def described(size: Any, source: str) -> str:
        if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
            return str(size)
        bounds = bound_sympy(size.node.expr, exported.range_constraints)
        is_enforced = bounds.lower > 2 or f"{source} >= {bounds.lower}" in size_conditions(exported)
        least = f" from {bounds.lower}" if is_enforced else ""
        return "any" + least + (f" up to {bounds.upper}" if bounds.upper < LARGEST_BOUND else "")

    return [[described(size, source) for source, size in sizes.items()] for sizes in input_sizes(exported)]


def describe_shapes(exported: torch.export.ExportedProgram) -> list[str]:
    """Describes each tensor that the program takes, as in "int64[any, any up to 1024]"."""
    tensors = zip(Batch(*exported.example_inputs).tensors(), _input_shapes(exported), strict=True)
    return [f"{dtype_name(x.dtype)}[{', '.join(shape)}]" for x, shape in tensors]


def _signature(batch: Batch, shapes: list[str]) -> str:
    sizes = iter(shapes)
    described = [
        f"{name}={next(sizes)}" if isinstance(x, torch.Tensor) else f"{name}={x!r:.40}"
        for name, value in [*(("", value) for value in batch.args), *batch.kwargs.items()]
        for x in pytree.tree_leaves(value)
    ]
    return ", ".join(text.removeprefix("=") for text in described)


def _what_is_fixed(batch: Batch, shapes: list[list[str]]) -> list[str]:
    """Names the fixed sizes that a user would expect to be free: that of the batch, and lengths or image sizes."""
    free = [
        (x, [not size.isdigit() for size in shape]) for x, shape in zip(batch.tensors(), shapes, strict=True) if shape
    ]
    lengths = [any(axes[1:]) for x, axes in free if len(axes) > (2 if x.is_floating_point() else 1)]
    fixed = [] if not free or any(axes[0] for _, axes in free) else ["batch size"]
    return fixed + ([] if all(lengths) else ["sequence length or image size"])


def _further_conditions(exported: torch.export.ExportedProgram) -> list[str]:
    """Returns the program's conditions on sizes that are no plain bounds, such as "x.size(2) % 8 == 0"."""
    texts = [
        re.sub(r"L\['(\w+)'\]", r"\1", re.sub(r"size\(\)\[(\d+)\]", r"size(\1)", x)) for x in size_conditions(exported)
    ]
    return [text for text in dict.fromkeys(texts) if "//" in text or "%" in text]


def _input_names(manifest: dict[str, Any] | None, batch: Batch) -> list[str]:
    """Returns the name of the argument that holds each of the batch's tensors."""
    if manifest:
        return [entry["name"] for entry in manifest["batches"][0]["inputs"][: len(batch.tensors())]]
    return [name for name, leaf in batch.leaves_by_argument(lambda: None) if isinstance(leaf, torch.Tensor)]


class Export:
    """An exported program that is ready to be written. `table` is from `trace_sizes`, or None for the capture's own."""

    def __init__(self, capture: Path, program_file: Path, table: dict[str, Any] | None, for_onnx: bool = False) -> None:
        program, tensors = _read_program(program_file)
        with CaptureReader(capture) as reader:
            _refuse_frozen_arguments(reader.manifest or {})
            first = reader.manifest["traces"][0] if reader.manifest else {"outputs": []}
            batch = Batch(*reader.sample()).with_tensors([tensors[key] for key in program["inputs"]]).without_target()
            self._extra_files = reader.extra_files()
            table = stored_table(reader) if table is None else table
            # An export of an export has the same arguments, and their ranges do not tell all of its conditions.
            inherited = reader.program().get("guards_code", []) if _PLAN_FILE in self._extra_files else []
        steps = [x for x in program["steps"] if x["kind"] != "guard" or x["source"] not in table.get("shortcuts", ())]

        self.input_names, self.output_names = _input_names(reader.manifest, batch), first["outputs"]
        self.branches = sorted({Path(step["source"]).name for step in steps if step["kind"] == "guard"})
        """The lines at which the model's code branches on values."""
        self.has_added_labels = bool(reader.manifest and reader.manifest.get("origin"))
        """Whether the model is a library's, to whose batches Halfwise adds labels."""

        def record(table: dict[str, Any]) -> torch.export.ExportedProgram:
            edited = copy.deepcopy(steps)
            names = None if for_onnx else first["outputs"]
            return record_program(program | {"steps": edited}, tensors, names, FreeSizes(table, edited, batch))

        obstacle = table.get("obstacle", "the model's code leaves no choice")
        with quiet():
            try:
                try:
                    self.program = record(table)
                except Exception as error:
                    self.program, obstacle = record({}), first_line(error)
            except Exception as error:
                raise HalfwiseError(
                    f"torch.export cannot record this plan ({first_line(error)}). "
                    "Export safetensors, and load that with halfwise.load."
                ) from error

        own = size_conditions(self.program)
        own[:] = dict.fromkeys([*own, *inherited])
        shapes = _input_shapes(self.program)
        signature, fixed = (
            _signature(batch, describe_shapes(self.program)),
            " and the ".join(_what_is_fixed(batch, shapes)),
        )
        self.limitation = fixed and f"The {fixed} will be fixed ({obstacle}). The program takes: {signature}."
        """A warning about sizes that are fixed although a user would expect them to be free, or an empty text."""
        self.notes = [f"torch.export.load(path).module() runs it with no Halfwise. It takes: {signature}."] * (
            not for_onnx
        )
        if fixed:
            self.notes.append(f"Its {fixed} cannot change. Weights that halfwise.load reads have no such limit.")
        if conditions := _further_conditions(self.program):
            self.notes.append(f"Its sizes must also meet: {listing([text[:120] for text in conditions])}.")
            if not fixed and any("==" in text for text in conditions):
                self.limitation = f"The program will take only some sizes: {signature}. {self.notes[-1]}"
        if reader.manifest and "axes" in table and "least" not in table:
            self.notes.append("This capture does not tell whether the code branches on a size of 1. Capture it again.")
        if first.get("drops_outputs"):
            self.notes.append("It returns the model's tensors, and not the numbers or texts among its results.")
        if self.branches:
            self.notes.append(
                f"It refuses inputs that branch otherwise than the first batch, at {listing(self.branches)}."
            )

    def write(self, output: Path, plan: str) -> None:
        scrub_program(self.program)
        with atomic_file(output) as destination, quiet():
            archive = save_program(self.program, destination, self._extra_files | {_PLAN_FILE: plan})
            with archive.zip:
                describe_placeholders(self.program).write(archive.zip, archive.root)
