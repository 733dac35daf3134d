"""Puts the arrays of `--inputs` in the place of a source's own batches."""

import inspect
from dataclasses import replace
from pathlib import Path

import torch

from halfwise.data.batches import TARGET_ARGUMENT, Batch
from halfwise.data.input_files import NO_TARGET, read_inputs, refuse_unknown, split_batches, to_input_dtype
from halfwise.data.loaders import TARGET_NAMES
from halfwise.errors import HalfwiseError
from halfwise.live.workloads import Workload
from halfwise.runtime import positional_names


def with_inputs(workload: Workload, path: Path) -> Workload:
    """Returns the workload with the file's arrays as its batches. The batch size and non-tensor arguments stay."""
    subject, first = workload.subject, workload.batches[0]
    function = subject.entry()
    positional = positional_names(function, len(first.args))
    sample = {**dict(zip(positional, first.args, strict=True)), **first.kwargs}
    parameters = inspect.signature(function).parameters.values()
    declared = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    known = list(dict.fromkeys([*sample, *declared]))

    arrays = read_inputs(path)
    notes = [*workload.notes, f"The inputs are those of {path.name}."]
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
            arrays[name] = to_input_dtype(arrays[name], value.dtype).to(value.device)

    size = next((len(tensor) for tensor in first.tensors() if tensor.dim()), 1)
    batches = []
    for part in split_batches(arrays, size):
        arguments = {**fixed, **part}
        batches.append(Batch(tuple(arguments.pop(name) for name in positional), arguments).copy())
    return replace(workload, subject=subject, batches=batches, notes=notes)
