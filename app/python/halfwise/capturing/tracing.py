"""Traces one pass of a model over one batch with torch.export."""

import dataclasses
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from torch import nn

from halfwise._torch_compat import MODULE_TABLES, FakeTensorMode, as_if_with_gpu, pytree, tracing_for_device
from halfwise.base.model_state import replace_tensors
from halfwise.capturing.buffer_assignments import recorded_assignments
from halfwise.capturing.marking import Marker
from halfwise.data.batches import Batch
from halfwise.errors import CaptureError
from halfwise.live.backward_code import BackwardCode
from halfwise.live.guards import GuardValues
from halfwise.live.plans import resolve
from halfwise.live.rng import python_rng_state
from halfwise.live.subjects import Subject, named_outputs, prepared, split_target
from halfwise.runtime import Boundary, Plan, closing_calls, is_convertible, make_boundaries


@dataclasses.dataclass(frozen=True)
class Conditions:
    """The plan and the settings under which a trace is made. The default is the model as stored."""

    plan: Plan = dataclasses.field(default_factory=Plan)
    device: str | None = None
    """The type of device whose autocast rules apply, which need not be present. None leaves the model where it is."""
    free_axes: int = 0
    """How many of the first axes of each input are traced as symbols, as far as the model's code allows."""
    admits_tracing: bool = False
    """Whether the model's code may find out that it is traced."""


@dataclasses.dataclass
class Trace:
    """An exported program, with what the engine needs to know about the pass that it records."""

    program: torch.export.ExportedProgram
    calls: list[dict[str, Any]]
    outputs: list[str]
    """The names of the model's output tensors. A loss function's result follows them in the graph."""
    drops_outputs: bool
    """Whether the model also returns numbers or texts."""
    loss: int | None
    """The index of the loss among the graph's outputs."""
    device: str
    sites: list[dict[str, Any]]
    own_functions: list[str]
    """The model's own autograd functions and gradient hooks. A trace has only their forward pass."""
    misses_assignment: bool
    drew_from_python: bool
    """Whether the model drew from NumPy's or Python's generator, so that the trace has those numbers as constants."""

    def weights_read(self) -> set[str]:
        signature = self.program.graph_signature
        names = {**signature.inputs_to_parameters, **signature.inputs_to_buffers}
        return {names[node.name] for node in self.program.graph.nodes if node.name in names and node.users}


@contextmanager
def _as_if_eager() -> Iterator[None]:
    """Hides the tracing from the model's code, which would otherwise take other paths and give other bits."""
    with ExitStack() as patches:
        for owner, name in [
            (torch.compiler, "is_compiling"),
            (torch.compiler, "is_exporting"),
            (sys.modules.get("transformers.utils.import_utils"), "is_fake_tensor"),
        ]:
            if hasattr(owner, name):
                patches.enter_context(mock.patch.object(owner, name, lambda *_: False))
        yield


@contextmanager
def _autocast_state(device: str, dtype: torch.dtype | None) -> Iterator[None]:
    """Turns autocast on or off in a way that a trace does not record, and for a device that need not be present."""
    enabled, earlier = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
    torch.set_autocast_enabled(device, dtype is not None)
    torch.set_autocast_dtype(device, dtype or earlier)
    try:
        yield
    finally:
        torch.set_autocast_enabled(device, enabled)
        torch.set_autocast_dtype(device, earlier)
        torch.clear_autocast_cache()


class _TracedRoot(nn.Module):
    """The module that torch.export traces. It shares the model's tables, so that the weights keep their names."""

    def __init__(
        self,
        subject: Subject,
        batch: Batch,
        boundaries: dict[nn.Module, Boundary],
        guard_values: GuardValues,
        conditions: Conditions,
    ) -> None:
        super().__init__()
        for table in MODULE_TABLES:
            vars(self)[table] = vars(subject.model)[table]
        # A closure, since torch.export undoes or refuses what `forward` stores on a module.
        found: dict[str, Any] = {"device": conditions.device}
        vars(self)["halfwise_context"] = lambda: (subject, batch, boundaries, guard_values, conditions, found)

    def forward(self, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
        subject, batch, boundaries, guard_values, conditions, found = vars(self)["halfwise_context"]()
        inputs = batch.with_tensors(Batch(args, kwargs).tensors())
        kwargs, target = split_target(inputs.kwargs)
        backward = BackwardCode(subject.train)
        marker = Marker(subject.model, boundaries, guard_values, inspect.currentframe(), backward)
        rng_state = python_rng_state()
        assignments = recorded_assignments() if subject.train else nullcontext()
        with nullcontext() if conditions.admits_tracing else _as_if_eager(), marker.hooked(), marker, assignments:
            with _autocast_state(conditions.device, conditions.plan.autocast), closing_calls():
                output = marker.call_root(subject.call, subject.entry(), inputs.args, kwargs)
            loss = subject.loss_of(output, target)

        outputs = named_outputs(output)
        if not outputs and not loss:
            raise CaptureError(f"The model returned {type(output).__name__}, which holds no tensor to measure.")
        own_loss = [i for i, (name, tensor) in enumerate(outputs) if name == "loss" and tensor.numel() == 1]
        found.update(
            calls=marker.calls,
            sites=marker.sites.described,
            own_functions=sorted(backward.own_functions),
            misses_assignment=marker.misses_assignment,
            drew_from_python=python_rng_state() != rng_state,
            outputs=[name for name, _ in outputs],
            drops_outputs=any(isinstance(x, (int, float, str, torch.SymInt)) for x in pytree.tree_leaves(output)),
            loss=len(outputs) if loss else next(iter(own_loss), None),
        )
        return (*(tensor for _, tensor in outputs), *loss)


def export_with_free_axes(
    module: nn.Module, batch: Batch, axes: Sequence[Sequence[int]]
) -> torch.export.ExportedProgram:
    """Exports the module with symbolic sizes on `axes`, which has an entry for each of the batch's tensors.

    torch.export still fixes an axis whose size the code leaves no choice about.
    """
    shapes = torch.export.ShapesCollection()
    for tensor, free in zip(batch.tensors(), axes, strict=True):
        shapes[tensor] = {axis: torch.export.Dim.AUTO for axis in free if tensor.shape[axis] > 1}
    dynamic: Any = shapes if any(axes) else None
    return torch.export.export(module, batch.args, batch.kwargs, dynamic_shapes=dynamic, strict=False)


def trace(subject: Subject, batch: Batch, conditions: Conditions, guard_values: GuardValues) -> Trace:
    """Traces the batch under the conditions, on fake tensors: no weight is copied or read."""
    model, plan = subject.model, conditions.plan
    inputs = batch.copy()
    own_device = next(iter([*model.parameters(), *inputs.tensors(), torch.empty(0)])).device.type
    moves = conditions.device not in (None, own_device)
    with prepared(subject), as_if_with_gpu(), ExitStack() as settings:
        resolution = resolve(model, plan.rules)
        boundaries = make_boundaries(model, Plan(plan.rules), resolution, repair=False, for_trace=True)
        fake = FakeTensorMode()

        def stand_in(tensor: torch.Tensor) -> torch.Tensor:
            device = ("cuda:0" if conditions.device == "cuda" else "cpu") if moves else tensor.device
            with fake:
                dtype = resolution.tensors.get(tensor, tensor.dtype)
                return torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype, device=device)

        replace_tensors(model, lambda x: stand_in(x) if moves or (is_convertible(x) and plan.rules) else x)
        if moves:
            inputs = inputs.with_tensors([stand_in(tensor) for tensor in inputs.tensors()])
            settings.enter_context(tracing_for_device(conditions.device))
        if conditions != Conditions():  # only the archive's own program keeps them, and they take a sixth of the time
            settings.enter_context(mock.patch.object(torch.fx.config, "do_not_emit_stack_traces", True, create=True))
        root = _TracedRoot(
            subject,
            inputs,
            boundaries,
            guard_values,
            dataclasses.replace(conditions, device=conditions.device or own_device),
        )
        # PyTorch 2.11 cannot give free axes to **kwargs, and only a capture's own program needs the real arguments.
        plain = Batch(tuple(inputs.tensors()), {}) if conditions.free_axes else inputs.exportable()
        axes = [range(min(x.dim(), conditions.free_axes)) for x in plain.tensors()]
        program = export_with_free_axes(root, plain, axes)
    return Trace(program, **vars(root)["halfwise_context"]()[-1])
