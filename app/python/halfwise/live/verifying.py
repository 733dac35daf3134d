"""Runs a source that is already captured in eager PyTorch, for outputs to compare with the engine's."""

from pathlib import Path
from typing import Any, NamedTuple

import torch

from halfwise.base.model_state import own_tensors
from halfwise.base.progress import Progress
from halfwise.base.user_code import describe, quiet
from halfwise.errors import CaptureError
from halfwise.io.atomic_files import atomic_file
from halfwise.io.capture_reader import CaptureReader
from halfwise.live.eager_passes import run_eagerly
from halfwise.live.guards import GuardValues
from halfwise.live.weight_copies import WeightCopies
from halfwise.live.workloads import Workload
from halfwise.runtime import Plan


class Captured(NamedTuple):
    """A workload that holds the weights and the batches of its capture."""

    workload: Workload
    forms: list[int]
    """For each batch, the index of its form: the traces for one shape and one set of guard values."""
    guard_values: list[GuardValues]
    """For each form, the values of the model's guards."""


def as_captured(workload: Workload, capture: Path) -> Captured:
    """Gives a freshly loaded workload the capture's weights and batches, since a source may draw them at random."""
    changed = CaptureError("The source no longer gives the model and the batches that were captured. Open it again.")
    with CaptureReader(capture) as reader, torch.no_grad():
        manifest: dict[str, Any] = reader.manifest or {}
        workload = workload.without_loss() if manifest.get("without_loss") else workload
        modules = workload.subject.model.named_modules(remove_duplicate=False)
        live = {f"{path}.{name}".lstrip("."): x for path, module in modules for name, x in own_tensors(module)}
        if [*live] != [x["name"] for x in manifest["tensors"]] or len(workload.batches) != len(manifest["batches"]):
            raise changed
        for name in (tensor["name"] for tensor in manifest["tensors"] if not tensor["tied_to"]):
            values = reader.weight(name)
            if (values.shape, values.dtype) != (live[name].shape, live[name].dtype):
                raise changed
            live[name].data = values.to(live[name].device)
        for index, stored in enumerate(manifest["batches"]):
            own = workload.batches[index].tensors()
            if len(own) != len(stored["inputs"]):
                raise changed
            tensors = [reader.tensor(entry).to(x.device) for entry, x in zip(stored["inputs"], own, strict=True)]
            workload.batches[index] = workload.batches[index].with_tensors(tensors)
    return Captured(workload, [batch["form"] for batch in manifest["batches"]], manifest["answers"])


def write_eager_outputs(workload: Workload, plan: Plan, device: str, path: Path, progress: Progress) -> dict[str, Any]:
    """Runs every batch under the plan, and saves output i of batch b as "b/i".

    Returns an empty dict, or else the "obstacle" or the "failure" that left nothing to compare.
    """
    if device != "cpu" and not torch.cuda.is_available():
        return {"obstacle": "the model's Python has a PyTorch without CUDA; choose the CPU as the device"}
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    workload.subject.model.to(device)
    saved, copies = {}, WeightCopies(aligned=True)
    for index, batch in enumerate(workload.batches):
        progress(index / len(workload.batches), f"Verifying: batch {index + 1} of {len(workload.batches)} in PyTorch")
        moved = batch.with_tensors([tensor.to(device) for tensor in batch.tensors()])
        try:
            with quiet():
                done = run_eagerly(workload.subject, moved, plan, copies)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            return {"failure": f"PyTorch raises at {describe(error)}"}
        if done.drew_random_numbers:
            return {"obstacle": "the model draws random numbers, which differ between PyTorch and the engine"}
        for position, output in enumerate(done.outputs):
            values = torch.view_as_real(output) if output.is_complex() else output
            saved[f"{index}/{position}"] = values.to("cpu", copy=True, memory_format=torch.contiguous_format)
    with atomic_file(path) as file:
        torch.save(saved, file)
    return {}
