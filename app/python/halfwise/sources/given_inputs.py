"""Puts the arrays of `--inputs` in the place of a source's own batches."""

import inspect
from dataclasses import replace
from pathlib import Path

import torch

from halfwise.data.batches import TARGET_ARGUMENT, Batch
from halfwise.data.input_files import NO_TARGET, read_inputs, refuse_unknown, split_batches, to_input_dtype
from halfwise.data.loaders import TARGET_NAMES
from halfwise.data.own_batches import OwnBatches
from halfwise.data.samples import is_sample_note
from halfwise.errors import HalfwiseError
from halfwise.live.workloads import Workload
from halfwise.reading.messages import DataOptions
from halfwise.runtime import positional_names


def with_inputs(workload: Workload, path: Path, options: DataOptions) -> Workload:
    """Returns the workload with the file's arrays as its batches. The batch size and non-tensor arguments stay."""
    subject, first = workload.subject, workload.batches[0]
    function = subject.entry()
    positional = positional_names(function, len(first.args))
    sample = {**dict(zip(positional, first.args, strict=True)), **first.kwargs}
    parameters = inspect.signature(function).parameters.values()
    declared = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    known = list(dict.fromkeys([*sample, *declared]))

    arrays = read_inputs(path)
    notes = [*(x for x in workload.notes if not is_sample_note(x)), f"The inputs are those of {path.name}."]
    known = [name for name in known if name != TARGET_ARGUMENT]
    if target := next((name for name in TARGET_NAMES if name in arrays and name not in known), None):
        arrays[TARGET_ARGUMENT] = arrays.pop(target)
    elif TARGET_ARGUMENT in sample:
        subject = replace(subject, loss=None)
        notes.append(NO_TARGET)
    refuse_unknown(path, {name: array for name, array in arrays.items() if name != TARGET_ARGUMENT}, known)

    fixed = {name: value for name, value in sample.items() if not Batch((value,), {}).tensors()}
    if lacking := [name for name in positional if name not in arrays and name not in fixed]:
        raise HalfwiseError(f"{path} holds no array for the model's input {lacking[0]!r}. Add one of that name.")
    for name, value in sample.items():
        if name in arrays and isinstance(value, torch.Tensor):
            arrays[name] = to_input_dtype(arrays[name], value.dtype).to(value.device)

    size = options.batch_size or next((len(tensor) for tensor in first.tensors() if tensor.dim()), 1)
    parts = split_batches(arrays, size)
    targets = [part.pop(TARGET_ARGUMENT) for part in parts] if target else None
    inputs = [Batch(tuple(x.pop(name) for name in positional), x) for x in (fixed | part for part in parts)]
    data = OwnBatches(inputs, targets, function, subject.loss is not None, options)
    watched, choice = data.watched(notes)
    batches = [own.batch(subject.loss is not None) for own in watched]
    return replace(workload, subject=subject, batches=batches, notes=notes, data=data, choice=choice)
