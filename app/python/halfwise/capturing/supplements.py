"""Writes a supplement: traces that are added to a capture later, under autocast or under one whole plan."""

from collections.abc import Hashable
from pathlib import Path

import torch

from halfwise.base.progress import Progress
from halfwise.base.user_code import describe, quiet
from halfwise.capturing.capture_writer import CaptureWriter
from halfwise.capturing.captures import trace_like
from halfwise.capturing.tracing import Conditions
from halfwise.errors import HalfwiseError, first_line
from halfwise.io.atomic_files import atomic_file
from halfwise.live.eager_passes import run_eagerly
from halfwise.live.guards import GuardValues, UnrecordedGuard
from halfwise.live.verifying import Captured
from halfwise.live.weight_copies import WeightCopies
from halfwise.live.workloads import Workload
from halfwise.runtime import Plan


def _guard_values_under(workload: Workload, plan: Plan) -> list[GuardValues]:
    """Records each batch's guard values under the plan, which may send the model down another branch."""
    copies = WeightCopies(aligned=True)
    try:
        return [run_eagerly(workload.subject, batch, plan, copies).guard_values for batch in workload.batches]
    except Exception as error:
        raise HalfwiseError(f"Under this plan, PyTorch raises at {describe(error)}") from error


def write_supplement(captured: Captured, plan: Plan, whole_plan: bool, path: Path, progress: Progress) -> str:
    """Traces each batch under the plan or, without `whole_plan`, each form under the plan's autocast alone.

    Returns the cause if every trace failed, and otherwise an empty text.
    """
    failures: list[str] = []
    workload, forms, _ = captured
    plan = plan if whole_plan else Plan(autocast=plan.autocast)
    batches = (
        workload.batches if whole_plan else [workload.batches[forms.index(form)] for form in range(max(forms) + 1)]
    )
    writer = CaptureWriter()
    with atomic_file(path) as file, quiet():
        progress(-1, "Tracing this very plan" if whole_plan else "Tracing under autocast")
        guard_values = _guard_values_under(workload, plan) if whole_plan else captured.guard_values
        for device in ("cpu", "cuda") if plan.autocast else (None,):
            conditions = Conditions(plan, device)
            known: dict[Hashable, int | None] = {}
            keys = [(batch.signature(), repr(own)) for batch, own in zip(batches, guard_values, strict=True)]
            for key, batch, own in zip(keys, batches, guard_values, strict=True):
                if key in known:
                    continue
                try:
                    known[key] = writer.add_trace(trace_like(workload.subject, batch, conditions, own))
                    failures.append("")
                except (MemoryError, torch.OutOfMemoryError):  # a later try may succeed, so do not cache the failure
                    raise
                except (Exception, UnrecordedGuard) as error:
                    known[key] = None  # the run says that it has no such trace
                    failures.append(first_line(error))
            writer.add_variant(conditions, [known[key] for key in keys], whole_plan)
        writer.write_supplement(file)
    return failures[0] if all(failures) else ""
