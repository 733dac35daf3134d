"""Writes the source file that joins a user's class, checkpoint, inputs and loss."""

import ast
import builtins
import hashlib
import json
import keyword
import os
from pathlib import Path
from typing import Any

import torch

from halfwise.attaching import standard_loss
from halfwise.attaching.entries import stored_entries
from halfwise.attaching.outlines import method_parameters, outline
from halfwise.attaching.typed_shapes import input_expressions
from halfwise.data.input_files import read_inputs
from halfwise.data.loaders import TARGET_NAMES
from halfwise.errors import HalfwiseError, listing
from halfwise.io.atomic_files import atomic_file

_CHECKSUM_LINE = "# Halfwise writes this file again only while it is unedited: "
_MADE_UP_BATCHES = 4
_OWN_NAMES = ("attaching", "code", "model", "inputs", "targets")
_LEFT_TO_THE_USER = "..."


def _text(value: str) -> str:
    """Returns a Python string literal, in double quotes where it can."""
    return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(value)


def _with_checksum(body: str) -> bytes:
    return f"{_CHECKSUM_LINE}{hashlib.sha256(body.encode()).hexdigest()[:12]}\n{body}".encode()


def _may_replace(path: Path) -> bool:
    """Whether `path` is free, or holds a source that Halfwise wrote and nobody has edited."""
    if not path.is_file():
        return not path.exists()
    content = path.read_bytes()
    return content == _with_checksum(content.partition(b"\n")[2].decode(errors="replace"))


def _construction(maker: str, arguments: str, checkpoint: Path | None) -> list[str]:
    """Returns the lines that build the model.

    A name in the arguments stands for an entry of the checkpoint, or else for something that the model's file defines.
    """
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in maker.split(".")):
        raise HalfwiseError(f"{maker!r} is no name of a class or a function. Type one that the file defines.")
    try:
        call = ast.parse(f"code.{maker}({arguments}\n)", mode="eval").body
    except (SyntaxError, ValueError):
        call = None
    if not isinstance(call, ast.Call) or ast.unparse(call.func) != f"code.{maker}":
        raise HalfwiseError(f"The arguments are not valid Python. Write them as in {maker}(width=64, cfg=cfg).")
    if blank := [k.arg for k in call.keywords if k.arg and ast.unparse(k.value) == _LEFT_TO_THE_USER]:
        raise HalfwiseError(
            f"{maker} needs {listing(blank, 8)}, which the checkpoint lacks. Put values among the arguments."
        )

    entries = stored_entries(checkpoint) if checkpoint else {}
    lines: dict[str, str] = {}

    def entry(key: str) -> str:
        return f"attaching.read_entry(CHECKPOINT, {_text(key)}, code)"

    class Binder(ast.NodeTransformer):
        def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
            if checkpoint and ast.unparse(node.value) == "checkpoint" and isinstance(node.slice, ast.Constant):
                return ast.parse(entry(str(node.slice.value)), mode="eval").body
            return self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> ast.AST:
            if node.id in entries and node.id not in local:
                name = node.id + "_entry" * (node.id in _OWN_NAMES)
                lines[name] = f"{name} = {entry(node.id)}"
                return ast.Name(name)
            is_known = node.id in (*local, "torch") or hasattr(builtins, node.id)
            return node if is_known else ast.Attribute(ast.Name("code"), node.id)

    local = {x.arg for x in ast.walk(call) if isinstance(x, ast.arg)}
    local |= {x.id for x in ast.walk(call) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    given = [ast.unparse(Binder().visit(argument)) for argument in (*call.args, *call.keywords)]
    return [*lines.values(), f"model = code.{maker}({', '.join(given)})"]


def _batch(inputs: list[tuple[str, str]], parameters: list[str]) -> str:
    if not any(name for name, _ in inputs):
        return (
            inputs[0][1] if len(inputs) == 1 and "torch." in inputs[0][1] else f"({', '.join(x for _, x in inputs)},)"
        )
    names = [name or next(iter(parameters[index:]), "") for index, (name, _) in enumerate(inputs)]
    if not all(names):
        raise HalfwiseError("Give a name to every input, or to none.")
    return "{" + ", ".join(f"{_text(name)}: {value}" for name, (_, value) in zip(names, inputs, strict=True)) + "}"


def _typed_inputs(shapes: str, parameters: dict[str, bool]) -> list[str]:
    inputs = input_expressions(shapes)
    if blank := [name for name, value in inputs if value == repr(...)]:
        raise HalfwiseError(f"The model also takes {listing(blank, 8)}. Type a shape or a value for each input.")
    return [f"inputs = [{_batch(inputs, [*parameters])} for _ in range({_MADE_UP_BATCHES})]"]


def _inputs_from_file(names: list[str], parameters: dict[str, bool]) -> list[str]:
    """Returns the lines that read the inputs. Arrays go to the arguments of their names, or in order if none match."""
    by_name = [name for name in names if name in parameters]
    chosen = by_name or names[: sum(parameters.values()) or 1]
    arrays = [f"attaching.read_array(INPUTS, {_text(name)}, BATCH_SIZE)" for name in chosen]
    if not by_name:
        return [f"inputs = {arrays[0]}" if len(arrays) == 1 else f"inputs = list(zip({', '.join(arrays)}))"]
    columns = ", ".join(f"{_text(name)}: {array}" for name, array in zip(chosen, arrays, strict=True))
    return [f"arrays = {{{columns}}}", "inputs = [dict(zip(arrays, batch)) for batch in zip(*arrays.values())]"]


def _target_among(names: list[str], parameters: dict[str, bool]) -> str | None:
    others = [name for name in names if name not in parameters]
    named = [name for name in others if name.lower().partition("_")[0] in TARGET_NAMES]
    spare = others if len(others) < len(names) else others[sum(parameters.values()) or 1 :]
    return next(iter(named or spare), None)


def _likely_loss(target: torch.Tensor | None) -> str:
    return "mse_loss" if target is not None and target.is_floating_point() else "cross_entropy"


def _data(job: dict[str, Any], method: str, parameters: dict[str, bool]) -> tuple[list[str], list[str], list[str]]:
    """Returns the lines that make the batches, the further entries of the source's result, and the notes."""
    arrays = read_inputs(Path(job["inputs"])) if job["inputs"] else {}
    target = _target_among([*arrays], parameters) if len(arrays) > 1 else None
    if arrays:
        lines, notes = _inputs_from_file([name for name in arrays if name != target], parameters), []
    else:
        lines, notes = (
            _typed_inputs(job["shapes"], parameters),
            ["The inputs are random. Real data reaches other values."],
        )

    given = [*arrays] or [name for name, _ in input_expressions(job["shapes"])]
    passed = next((name for name in given if name in TARGET_NAMES and name in parameters), None)
    if passed and job["loss"] == "auto" and not job["targets"]:
        return lines, ['"loss": attaching.own_loss'], notes
    target = passed if passed and arrays else target

    more_lines, entries, more_notes = _loss(job, method, arrays, target)
    return lines + more_lines, entries, notes + more_notes


def _loss(
    job: dict[str, Any], method: str, arrays: dict[str, torch.Tensor], target: str | None
) -> tuple[list[str], list[str], list[str]]:
    """Returns the lines that make the targets, the entries for them and the loss, and the notes.

    `target` names the targets among the `arrays` of the inputs' file.
    """
    place, samples = "INPUTS", len(next(iter(arrays.values()), ()))
    if job["targets"]:
        place, arrays = "TARGETS", read_inputs(Path(job["targets"]))
        target = next((name for name in arrays if name in TARGET_NAMES), [*arrays][-1])
        if len(arrays[target]) != samples:
            raise HalfwiseError(
                f"{job['targets']} holds {len(arrays[target])} targets, for {samples} inputs from a file. "
                "Name a file of as many inputs."
            )
    loss = _likely_loss(arrays.get(target or "")) if job["loss"] == "auto" else job["loss"]
    if loss == "none":
        return [], [], []
    standard_loss(loss)
    entries = ['"targets": targets', f'"loss": attaching.standard_loss({_text(loss)})']
    if target:
        return [f"targets = attaching.read_array({place}, {_text(target)}, BATCH_SIZE)"], entries, []
    further = "" if method == "forward" else f", {_text(method)}"
    note = "The targets are random, so the loss falls only as the model learns them by heart."
    return [f"targets = attaching.random_targets(model, inputs, {_text(loss)}{further})"], entries, [note]


def _with_suggestions(job: dict[str, Any], checkpoint: Path | None) -> dict[str, Any]:
    """Returns the job with the window's suggestions in the place of the fields that are null."""
    makers = [x for x in outline(Path(job["code"]), checkpoint, job["weights_set"])["makers"] if not x["is_source"]]
    if not makers and not job["maker"]:
        raise HalfwiseError(f"{job['code']} defines no class and no function for a model. Name the file that does.")
    maker = next((x for x in makers if job["maker"] in ("", x["name"])), {"name": job["maker"], "methods": []})
    shapes = next((x["shapes"] for x in maker["methods"] if x["name"] == job["method"]), "")
    suggested = {"arguments": maker.get("arguments", ""), "shapes": shapes}
    return job | {key: value for key, value in suggested.items() if job[key] is None} | {"maker": maker["name"]}


def write_source(job: dict[str, Any]) -> None:
    """Writes the source that the fields of an "attach" job describe. An edited file is never replaced."""
    output, checkpoint = Path(job["output"]), Path(job["weights"]) if job["weights"] else None
    if output.suffix != ".py":
        raise HalfwiseError(f"A source is a Python file, so the name {output} must end in .py.")
    if not _may_replace(output):
        raise HalfwiseError(f"{output} exists and holds code that Halfwise did not write. Name another file.")
    job = _with_suggestions(job, checkpoint)
    method = job["method"]
    body = ["code = attaching.import_file(CODE)", *_construction(job["maker"], job["arguments"], checkpoint)]
    data, entries, notes = _data(job, method, method_parameters(Path(job["code"]), job["maker"], method))
    body += data

    entries = ['"model": model', '"inputs": inputs', *entries, *['"weights": CHECKPOINT'] * bool(checkpoint)]
    entries += [f'"weights_set": {_text(job["weights_set"])}'] * bool(job["weights_set"] and checkpoint)
    entries += [f'"method": {_text(method)}'] * (method != "forward")
    entries += [f'"notes": [{", ".join(map(_text, notes))}]'] * bool(notes)
    files = {"CODE": job["code"], "CHECKPOINT": job["weights"], "INPUTS": job["inputs"], "TARGETS": job["targets"]}
    folder = output.resolve().parent
    lines = [
        '"""Tells Halfwise how to build and feed a model. Edit it as you like: a loss of your own, or a DataLoader."""',
        "",
        "from pathlib import Path",
        "",
        *["import torch", ""] * any("torch." in line for line in body),
        "from halfwise import attaching",
        "",
        "HERE = Path(__file__).resolve().parent",
        *(
            f"{name} = HERE / {_text(os.path.relpath(Path(path).absolute(), folder))}"
            for name, path in files.items()
            if path
        ),
        *[f"BATCH_SIZE = {int(job['batch_size'])}"] * bool(job["inputs"]),
        "",
        "",
        "def build():",
        *(f"    {line}" for line in [*body, "return {", *(f"    {entry}," for entry in entries), "}"]),
    ]
    with atomic_file(output) as file:
        file.write(_with_checksum("\n".join(lines) + "\n"))
