"""`--inputs`: a file with an array for each of the model's inputs, cut into batches along the first axis."""

import inspect
from dataclasses import replace
from pathlib import Path

import torch

from halfwise.batches import TARGET_ARGUMENT, Batch, positional_names
from halfwise.dtypes import is_convertible
from halfwise.errors import HalfwiseError
from halfwise.loaders import TARGET_NAMES
from halfwise.recipes import Recipe
from halfwise.tensor_files import Tensors, read_tensors

NO_TARGET = "The inputs hold no array named target, so there is no loss."


def read_inputs(path: Path) -> Tensors:
    arrays = read_tensors(path)
    lengths = {name: len(array) if array.dim() else 0 for name, array in arrays.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        described = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise HalfwiseError(f"The first axis of every array in {path} must count the same samples, but {described}.")
    return arrays


def cut(arrays: Tensors, size: int) -> list[Tensors]:
    count = len(next(iter(arrays.values())))
    return [{name: array[start : start + size] for name, array in arrays.items()} for start in range(0, count, size)]


def conformed(array: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """NumPy makes float64 and int32 where a model wants float32 and int64. No fraction is ever cut off."""
    return array if is_convertible(array) and not dtype.is_floating_point else array.to(dtype)


def refuse_unknown(path: Path, arrays: Tensors, known: list[str]) -> None:
    if unknown := [name for name in arrays if name not in known]:
        raise HalfwiseError(
            f"{path} holds an array named {unknown[0]!r}, which is no input of the model. "
            f"Name the arrays after its inputs: {', '.join(known)}."
        )


def with_inputs(recipe: Recipe, path: Path) -> Recipe:
    """The file's arrays in the place of the source's own. Batch size and arguments that are no tensors stay."""
    subject, first = recipe.subject, recipe.batches[0]
    function = subject.entry()
    positional = positional_names(function, len(first.args))
    sample = {**dict(zip(positional, first.args, strict=True)), **first.kwargs}
    parameters = inspect.signature(function).parameters.values()
    declared = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    known = list(dict.fromkeys([*sample, *declared]))

    arrays = read_inputs(path)
    notes = [*recipe.notes, f"The inputs are those of {path.name}."]
    if TARGET_ARGUMENT in sample:
        known.remove(TARGET_ARGUMENT)
        target = next((name for name in TARGET_NAMES if name in arrays and name not in known), None)
        if target:
            arrays[TARGET_ARGUMENT] = arrays.pop(target)
        else:
            subject = replace(subject, loss=None)
            notes.append(NO_TARGET)
    refuse_unknown(path, {name: array for name, array in arrays.items() if name != TARGET_ARGUMENT}, known)

    fixed = {name: value for name, value in sample.items() if not Batch((value,), {}).tensors()}
    if lacking := [name for name in positional if name not in arrays and name not in fixed]:
        raise HalfwiseError(f"{path} holds no array for the model's input {lacking[0]!r}. Add one of that name.")
    for name, value in sample.items():
        if name in arrays and isinstance(value, torch.Tensor):
            arrays[name] = conformed(arrays[name], value.dtype).to(value.device)

    size = next((len(tensor) for tensor in first.tensors() if tensor.dim()), 1)
    batches = []
    for part in cut(arrays, size):
        arguments = {**fixed, **part}
        batches.append(Batch(tuple(arguments.pop(name) for name in positional), arguments).copy())
    return replace(recipe, subject=subject, batches=batches, notes=notes)
