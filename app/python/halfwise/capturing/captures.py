"""`halfwise.capture`: decides which traces a model and its batches need, makes them, and writes the file."""

import os
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

import torch
from torch import nn

from halfwise.base.dtypes import dtype_name
from halfwise.base.progress import Progress
from halfwise.base.user_code import describe, quiet
from halfwise.base.wrappers import bare
from halfwise.capturing.capture_writer import CaptureWriter
from halfwise.capturing.size_tracing import trace_sizes
from halfwise.capturing.tracing import Conditions, Trace, trace
from halfwise.data.batches import Batch
from halfwise.errors import CaptureError, HalfwiseError, first_line, listing
from halfwise.io.atomic_files import atomic_file
from halfwise.io.origins import Origin
from halfwise.live.eager_passes import record_guards
from halfwise.live.gradient_flow import TakesDerivative
from halfwise.live.gradient_hooks import registered_hooks
from halfwise.live.guards import GuardValues, UnrecordedGuard
from halfwise.live.rng import layer_drops
from halfwise.live.subjects import Subject
from halfwise.live.workloads import Workload
from halfwise.runtime import HALVES, PLAN_DTYPES, Plan, is_convertible

_AUTOCASTS = [Conditions(Plan(autocast=dtype), device) for dtype in HALVES for device in ("cpu", "cuda")]


class _Untraceable(CaptureError):
    """The model runs in eager PyTorch, and torch.export cannot trace it."""

    cause = ""


class _EagerExtent(IntEnum):
    """How much of an eager pass must run to record the values of the model's guards."""

    NOTHING = 0
    START = 1
    WHOLE = 2


def trace_like(subject: Subject, batch: Batch, conditions: Conditions, guard_values: GuardValues) -> Trace:
    """Traces with the stored model's guard values, or with newly recorded ones if the conditions reach other guards."""
    try:
        return trace(subject, batch, conditions, guard_values)
    except UnrecordedGuard:
        return trace(subject, batch, conditions, record_guards(subject, batch, conditions.plan))


class _Capture:
    """Traces a model once per dtype for each form: each distinct batch shape and set of guard values."""

    def __init__(self, workload: Workload, autocast: bool, progress: Progress) -> None:
        self.writer = CaptureWriter()
        self._workload = workload
        self._subject = workload.subject
        self._progress = progress
        self._forms: dict[Hashable, int] = {}
        self._autocasts: list[tuple[Conditions, list[int | None]]] = [(c, []) for c in _AUTOCASTS if autocast]
        self._extent = _EagerExtent.NOTHING
        self._traces_done = 0
        shapes = {batch.signature() for batch in workload.batches}
        self._traces_expected = len(shapes) * (len(PLAN_DTYPES) + len(self._autocasts))

        for batch in workload.batches:
            self._add(batch)
        for conditions, traces in self._autocasts:
            self.writer.add_variant(conditions, traces)

    def _add(self, batch: Batch) -> None:
        guard_values = self._guard_values(batch, self._extent) if self._extent else {}
        key = (batch.signature(), repr(guard_values))
        if key not in self._forms:
            try:
                self._forms[key] = self._trace_form(batch, guard_values)
            except UnrecordedGuard as place:
                if self._extent is _EagerExtent.WHOLE:
                    raise CaptureError(
                        f"{place} branches on a value while it is traced, and not when it runs eagerly. "
                        "Make that code take one path in both cases."
                    ) from None
                self._extent = _EagerExtent(self._extent + 1)
                self._traces_done -= 1
                self._add(batch)
                return
        names = batch.input_names(self._subject.entry())
        self.writer.add_batch(self._forms[key], names, batch.tensors())

    def _guard_values(self, batch: Batch, extent: _EagerExtent) -> GuardValues:
        try:
            return record_guards(self._subject, batch, Plan(), stops_early=extent is _EagerExtent.START)
        except HalfwiseError:
            raise
        except Exception as error:
            raise CaptureError(
                f"The model fails on these inputs in plain PyTorch too, at {describe(error)}\n"
                "Check the inputs' names, shapes and dtypes."
            ) from error

    def _trace_stored(self, batch: Batch, guard_values: GuardValues) -> int:
        self._announce("as stored")
        try:
            stored = trace(self._subject, batch, Conditions(), guard_values)
        except HalfwiseError:
            raise
        except Exception as error:
            self._guard_values(batch, _EagerExtent.WHOLE)
            failure = _Untraceable(
                f"The model runs in PyTorch, but torch.export cannot record it. It stopped at {describe(error)}\n"
                "Keep that step in tensor operations (no NumPy, no float() of a tensor), or capture a submodule."
            )
            failure.cause = describe(error).splitlines()[0]
            raise failure from error
        if needed := sorted(stored.weights_read() & set(self._workload.missing)):
            raise CaptureError(
                f"The weights lack {listing(needed)}, which the model reads. Halfwise never runs on made-up weights: "
                "use a checkpoint of this very model."
            )
        self._note_what_is_missed(stored)
        return self.writer.add_trace(stored)

    def _note_what_is_missed(self, stored: Trace) -> None:
        if self._subject.train and layer_drops(self._subject.model):
            self.writer.add_note("Layer drop is turned off, so every layer runs in every pass.")
        if stored.drew_from_python:
            self.writer.add_note("The model draws from NumPy or Python's random, and every pass repeats one draw.")
        if stored.misses_assignment:
            self.writer.add_note("The model assigns to the .data of a tensor, which a run misses. Use copy_ there.")
        if not self._subject.train:
            self.writer.add_note(
                "The model was captured in eval mode, so dropout is off and batch normalisation uses its stored "
                "statistics. Train its source, or capture it with --train.",
                "training_notes",
            )
        for name in stored.own_functions + registered_hooks([self._subject.model, self._subject.loss]):
            self.writer.add_note(name, "own_backward")

    def _trace_form(self, batch: Batch, guard_values: GuardValues) -> int:
        form = {"stored": self._trace_stored(batch, guard_values)}
        model = self._subject.model
        tensors = [*model.parameters(), *model.buffers(), *batch.without_target().tensors()]
        stored_dtypes = {tensor.dtype for tensor in tensors if is_convertible(tensor)}
        for name, dtype in PLAN_DTYPES.items():
            if stored_dtypes == {dtype}:
                form[name] = form["stored"]
                continue
            self._announce(f"in {name}")
            try:
                form[name] = self.writer.add_trace(
                    trace_like(self._subject, batch, Conditions(Plan([("*", dtype)])), guard_values)
                )
            except (Exception, UnrecordedGuard) as error:
                self.writer.add_note(
                    f"The model could not be traced in {name} ({first_line(error)}). Modules in {name} "
                    "follow the stored trace, with its dtypes replaced, so their results are less certain."
                )
        for conditions, traces in self._autocasts:
            assert conditions.plan.autocast
            self._announce(f"under {conditions.device} autocast to {dtype_name(conditions.plan.autocast)}")
            try:
                traces.append(self.writer.add_trace(trace_like(self._subject, batch, conditions, guard_values)))
            except (Exception, UnrecordedGuard):
                traces.append(None)  # a run that needs it says so
        return self.writer.add_form(form, guard_values)

    def _announce(self, what: str) -> None:
        self._traces_done += 1
        self._progress((self._traces_done - 1) / max(self._traces_expected, self._traces_done), f"Tracing {what}")


def write_capture(workload: Workload, path: Path, autocast: bool, sizes: bool, links: bool, progress: Progress) -> None:
    """Captures the workload to `path`. A loss that cannot be traced is left out, with a note.

    With `links`, weights that a checkpoint's files hold unchanged stay in those files.
    """
    with atomic_file(path) as file:
        with quiet():
            try:
                writer = _Capture(workload, autocast, progress).writer
            except (_Untraceable, TakesDerivative) as failure:
                if not workload.has_loss():
                    raise
                workload = workload.without_loss()
                try:
                    writer = _Capture(workload, autocast, progress).writer
                except CaptureError:
                    raise failure from failure.__cause__
                writer.add_note(f"The loss cannot be traced ({failure.cause}), so the capture leaves it out.")
                writer.manifest["without_loss"] = True
        if sizes:
            progress(1, "Finding the sizes that the model takes")
            writer.add_sizes(trace_sizes(workload.subject, workload.batches[0], writer.manifest["answers"][0]))
        progress(1, "Writing the capture")
        writer.describe(workload)
        writer.write(file, workload.origin or Origin(), links)


def capture(
    model: nn.Module,
    inputs: Any,
    path: str | os.PathLike[str],
    loss: Callable[..., torch.Tensor] | None = None,
    targets: Any = None,
    train: bool = False,
    method: str = "forward",
    *,
    autocast: bool = True,
    sizes: bool = True,
    notes: Sequence[str] = (),
    progress: Progress | None = None,
) -> None:
    """Records the model's forward pass, weights and inputs in a .pt2 file. The model is left as it was found.

    The file contains the weights, the samples and their targets, lines of the model's code and the paths of its
    files. Share it only with those who may see all of that.

    Args:
        model: Captured in eval mode, or in training mode with `train`. DDP and torch.compile are unwrapped.
        inputs: One batch (a tensor, a tuple of arguments or a dict of keyword arguments), a list of batches whose
            shapes may differ, or a DataLoader that yields `(inputs, target)`.
        path: The file to write.
        loss: Called as `loss(output, target)` in fp32. Without it, an output named "loss" is the loss.
        targets: One entry per batch, given in the same way as `inputs`.
        train: Whether dropout and batch normalisation behave as in training.
        method: The method to call in the place of `forward`.
        autocast: Whether to add the traces that a run under autocast needs, which doubles the time.
        sizes: Whether to add the trace that lets an exported .pt2 take inputs of other sizes.
        notes: Sentences that every report on this capture repeats.
        progress: Called with the fraction done and the current stage.
    """
    workload = Workload.of(model, inputs, loss, targets, train, method, notes)
    with bare(model):
        write_capture(workload, Path(path), autocast, sizes, False, progress or (lambda fraction, stage: None))
