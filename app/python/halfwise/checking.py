"""Further work on a source that is already captured: its eager outputs under a plan, and traces of that very plan."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from halfwise.archive import CaptureWriter
from halfwise.archive_reader import CaptureReader
from halfwise.capturing import Progress, trace_like
from halfwise.eager_passes import run_eagerly
from halfwise.errors import CaptureError, HalfwiseError, describe, first_line, quiet
from halfwise.model_state import own_tensors
from halfwise.plans import Plan
from halfwise.questions import Answers, Unanswered
from halfwise.recipes import Recipe
from halfwise.tracing import Conditions
from halfwise.weight_copies import WeightCopies
from halfwise.writing import atomic_file


class Captured(NamedTuple):
    recipe: Recipe
    forms: list[int]
    """That of each batch."""
    answers: list[Answers]
    """Those of each form."""


def as_captured(recipe: Recipe, capture: Path) -> Captured:
    """With the capture's own weights and batches, since a source may draw them at random."""
    changed = CaptureError("The source no longer gives the model and the batches that were captured. Open it again.")
    with CaptureReader(capture) as reader, torch.no_grad():
        manifest: dict[str, Any] = reader.manifest or {}
        recipe = recipe.without_loss() if manifest.get("without_loss") else recipe
        modules = recipe.subject.model.named_modules(remove_duplicate=False)
        live = {f"{path}.{name}".lstrip("."): x for path, module in modules for name, x in own_tensors(module)}
        if [*live] != [x["name"] for x in manifest["tensors"]] or len(recipe.batches) != len(manifest["batches"]):
            raise changed
        for name in (tensor["name"] for tensor in manifest["tensors"] if not tensor["tied_to"]):
            values = reader.weight(name)
            if (values.shape, values.dtype) != (live[name].shape, live[name].dtype):
                raise changed
            live[name].data = values.to(live[name].device)
        for index, stored in enumerate(manifest["batches"]):
            own = recipe.batches[index].tensors()
            if len(own) != len(stored["inputs"]):
                raise changed
            tensors = [reader.tensor(entry).to(x.device) for entry, x in zip(stored["inputs"], own, strict=True)]
            recipe.batches[index] = recipe.batches[index].with_tensors(tensors)
    return Captured(recipe, [batch["form"] for batch in manifest["batches"]], manifest["answers"])


def write_eager_outputs(recipe: Recipe, plan: Plan, device: str, path: Path, progress: Progress) -> dict[str, Any]:
    """Saves output i of batch b as "b/i". Says instead why there is nothing to compare, if that is so."""
    if device != "cpu" and not torch.cuda.is_available():
        return {"obstacle": "the model's Python has a PyTorch without CUDA; choose the CPU as the device"}
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    recipe.subject.model.to(device)
    saved, copies = {}, WeightCopies(aligned=True)
    for index, batch in enumerate(recipe.batches):
        progress(index / len(recipe.batches), f"Verifying: batch {index + 1} of {len(recipe.batches)} in PyTorch")
        moved = batch.with_tensors([tensor.to(device) for tensor in batch.tensors()])
        try:
            with quiet():
                done = run_eagerly(recipe.subject, moved, plan, copies)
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


def _answers_under(recipe: Recipe, plan: Plan) -> list[Answers]:
    """The plan may change a branch, and then its trace takes that one."""
    copies = WeightCopies(aligned=True)
    try:
        return [run_eagerly(recipe.subject, batch, plan, copies).answers for batch in recipe.batches]
    except Exception as error:
        raise HalfwiseError(f"Under this plan, PyTorch raises at {describe(error)}") from error


def write_supplement(captured: Captured, plan: Plan, whole_plan: bool, path: Path, progress: Progress) -> str:
    """Traces for each batch under the very plan or, without `whole_plan`, for each form under its autocast alone.

    Returns the cause if every trace failed.
    """
    failures: list[str] = []
    recipe, forms, _ = captured
    plan = plan if whole_plan else Plan(autocast=plan.autocast)
    batches = recipe.batches if whole_plan else [recipe.batches[forms.index(form)] for form in range(max(forms) + 1)]
    writer = CaptureWriter()
    with atomic_file(path) as file, quiet():
        progress(-1, "Tracing this very plan" if whole_plan else "Tracing under autocast")
        answers = _answers_under(recipe, plan) if whole_plan else captured.answers
        for device in ("cpu", "cuda") if plan.autocast else (None,):
            conditions = Conditions(plan, device)
            known: dict[Hashable, int | None] = {}
            keys = [(batch.signature(), repr(own)) for batch, own in zip(batches, answers, strict=True)]
            for key, batch, own in zip(keys, batches, answers, strict=True):
                if key in known:
                    continue
                try:
                    known[key] = writer.add_trace(trace_like(recipe.subject, batch, conditions, own))
                    failures.append("")
                except (MemoryError, torch.OutOfMemoryError):  # it may pass, so the cache must not keep it
                    raise
                except (Exception, Unanswered) as error:
                    known[key] = None  # the run says that it has no such trace
                    failures.append(first_line(error))
            writer.add_variant(conditions, [known[key] for key in keys], whole_plan)
        writer.write_supplement(file)
    return failures[0] if all(failures) else ""
