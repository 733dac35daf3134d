"""One traced pass of a model over one batch."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental import proxy_tensor
from torch.utils import _pytree as pytree

from halfwise.backward_code import BackwardCode
from halfwise.batches import TARGET_ARGUMENT, Batch
from halfwise.boundaries import Boundary, closing_calls, make_boundaries
from halfwise.buffer_assignments import recorded_assignments
from halfwise.chance import foreign_state, frozen_chance
from halfwise.dtypes import cast_floats, is_convertible
from halfwise.errors import CaptureError
from halfwise.marking import Marker
from halfwise.model_state import preserved, replace_tensors
from halfwise.plans import Plan, resolve
from halfwise.questions import Answers


def _needs_target(loss: Callable[..., torch.Tensor]) -> bool:
    try:
        inspect.signature(loss.forward if isinstance(loss, nn.Module) else loss).bind(None)
    except (TypeError, ValueError) as error:  # a built-in function has no signature, and takes what it is given
        return isinstance(error, TypeError)
    return False


@dataclasses.dataclass(frozen=True)
class Subject:
    """What is captured."""

    model: nn.Module
    methods: tuple[str, ...] = ("forward",)
    loss: Callable[..., torch.Tensor] | None = None
    train: bool = False
    script: Callable[..., Any] | None = None
    """Takes the model and its inputs, and calls `methods` in turn, if there are several."""
    needs_repairs: bool = False
    """Whether its weights have their checkpoint's dtypes in the place of those that its loader chose."""

    def entry(self) -> Callable[..., Any]:
        """Its signature names the inputs."""
        return functools.partial(self.script, self.model) if self.script else getattr(self.model, self.methods[0])

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        return (self.model if self.methods == ("forward",) else self.entry())(*args, **kwargs)

    def loss_of(self, output: Any, target: list[Any]) -> list[torch.Tensor]:
        """The user's loss in fp32, or nothing. `target` has one entry, or none if no targets were given."""
        if self.loss is None:
            return []
        wide = cast_floats((output, *target), torch.float32)
        loss = self.loss(*wide) if target or not _needs_target(self.loss) else self.loss(wide[0], None)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            raise CaptureError("The loss function must return a tensor with one value. Take its mean or its sum.")
        return [loss]


@dataclasses.dataclass(frozen=True)
class Conditions:
    """What a trace is made under. The default is the model as stored."""

    plan: Plan = dataclasses.field(default_factory=Plan)
    device: str | None = None
    """The type of device whose autocast rules apply, which need not be present. None leaves the model where it is."""
    free_axes: int = 0
    """How many of the first axes of each input are traced as symbols, as far as the model's code allows."""
    admits_tracing: bool = False
    """Whether the model's code may find out that it is traced."""


@dataclasses.dataclass
class Trace:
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
    """The autograd functions that the model brings, of which a trace has the forward pass alone."""
    misses_assignment: bool
    drew_elsewhere: bool
    """Whether the model drew from NumPy's or Python's generator, so that the trace has those numbers as constants."""

    def weights_read(self) -> set[str]:
        signature = self.program.graph_signature
        names = {**signature.inputs_to_parameters, **signature.inputs_to_buffers}
        return {names[node.name] for node in self.program.graph.nodes if node.name in names and node.users}


def named_outputs(value: Any, name: str = "") -> list[tuple[str, torch.Tensor]]:
    """The tensors of a result in pytree order, also those in a dataclass that pytree does not know."""
    if isinstance(value, torch.Tensor):
        return [(name or "output", value)]
    if isinstance(value, Mapping):
        children = list(value.items())
    elif dataclasses.is_dataclass(value):
        children = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        children = list(zip(value._fields, value, strict=True))
    else:
        leaves, structure = pytree.tree_flatten(value, is_leaf=lambda node: node is not value)
        children = [] if structure.is_leaf() else list(enumerate(leaves))
    return [found for key, child in children for found in named_outputs(child, f"{name}.{key}".lstrip("."))]


@contextmanager
def _as_if_eager() -> Iterator[None]:
    """Code that knows that it is traced takes other paths, with other kernels and other bits. It must not know."""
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
def _as_if_with_gpu() -> Iterator[None]:
    """Keeps PyTorch from dropping the model's own `autocast("cuda")` blocks on a machine that has no GPU."""
    with (
        mock.patch.object(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False),
        mock.patch.object(torch.cuda, "is_bf16_supported", lambda *_, **__: True),
    ):
        yield


@contextmanager
def _autocast_state(device: str, dtype: torch.dtype | None) -> Iterator[None]:
    """Like `torch.autocast`, but a trace does not record it, and the device need not be present."""
    enabled, earlier = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
    torch.set_autocast_enabled(device, dtype is not None)
    torch.set_autocast_dtype(device, dtype or earlier)
    try:
        yield
    finally:
        torch.set_autocast_enabled(device, enabled)
        torch.set_autocast_dtype(device, earlier)
        torch.clear_autocast_cache()


@contextmanager
def prepared(subject: Subject) -> Iterator[None]:
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with preserved(subject.model), torch.no_grad(), torch.random.fork_rng(devices=[]), frozen_chance(subject.model):
            subject.model.train(subject.train)
            # For whatever the model has compiled in place.
            with torch.compiler.set_stance("force_eager"), torch._dynamo.config.patch(error_on_nested_fx_trace=False):
                yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)


def split_target(kwargs: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    own = {name: value for name, value in kwargs.items() if name != TARGET_ARGUMENT}
    return own, [kwargs[TARGET_ARGUMENT]] if TARGET_ARGUMENT in kwargs else []


class _Shell(nn.Module):
    """What is exported. It shares the model's own tables, so the weights keep their names."""

    def __init__(
        self,
        subject: Subject,
        batch: Batch,
        boundaries: dict[nn.Module, Boundary],
        answers: Answers,
        conditions: Conditions,
    ) -> None:
        super().__init__()
        for table in ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules"):
            vars(self)[table] = vars(subject.model)[table]
        # A closure, since torch.export undoes or refuses what `forward` stores on a module.
        found: dict[str, Any] = {"device": conditions.device}
        vars(self)["halfwise_context"] = lambda: (subject, batch, boundaries, answers, conditions, found)

    def forward(self, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
        subject, batch, boundaries, answers, conditions, found = vars(self)["halfwise_context"]()
        inputs = batch.with_tensors(Batch(args, kwargs).tensors())
        kwargs, target = split_target(inputs.kwargs)
        backward = BackwardCode(subject.train)
        marker = Marker(subject.model, boundaries, answers, inspect.currentframe(), backward)
        chance = foreign_state()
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
            drew_elsewhere=foreign_state() != chance,
            outputs=[name for name, _ in outputs],
            drops_outputs=any(isinstance(x, (int, float, str, torch.SymInt)) for x in pytree.tree_leaves(output)),
            loss=len(outputs) if loss else next(iter(own_loss), None),
        )
        return (*(tensor for _, tensor in outputs), *loss)


def export_with_free_axes(
    module: nn.Module, batch: Batch, axes: Sequence[Sequence[int]]
) -> torch.export.ExportedProgram:
    """`axes` has an entry for each of the batch's tensors. torch.export fixes those that the code leaves no choice."""
    shapes = torch.export.ShapesCollection()
    for tensor, free in zip(batch.tensors(), axes, strict=True):
        shapes[tensor] = {axis: torch.export.Dim.AUTO for axis in free if tensor.shape[axis] > 1}
    dynamic: Any = shapes if any(axes) else None
    return torch.export.export(module, batch.args, batch.kwargs, dynamic_shapes=dynamic, strict=False)


def trace(subject: Subject, batch: Batch, conditions: Conditions, answers: Answers) -> Trace:
    """No weight is copied or read."""
    model, plan = subject.model, conditions.plan
    inputs = batch.copy()
    own_device = next(iter([*model.parameters(), *inputs.tensors(), torch.empty(0)])).device.type
    moves = conditions.device not in (None, own_device)
    with prepared(subject), _as_if_with_gpu(), ExitStack() as settings:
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
            # Tensors that the model keeps in plain attributes stay behind, and the engine moves them.
            settings.enter_context(torch._functorch.config.patch(fake_tensor_prefer_device_type=conditions.device))
            # The tracer would compute with small constants for real, on a device that may not be there.
            settings.enter_context(mock.patch.object(proxy_tensor, "CONSTANT_NUMEL_LIMIT", -1))
        if conditions != Conditions():  # only the archive's own program keeps them, and they take a sixth of the time
            settings.enter_context(mock.patch.object(torch.fx.config, "do_not_emit_stack_traces", True, create=True))
        shell = _Shell(
            subject,
            inputs,
            boundaries,
            answers,
            dataclasses.replace(conditions, device=conditions.device or own_device),
        )
        # PyTorch 2.11 cannot give free axes to **kwargs, and only a capture's own program needs the real arguments.
        plain = Batch(tuple(inputs.tensors()), {}) if conditions.free_axes else inputs.exportable()
        axes = [range(min(x.dim(), conditions.free_axes)) for x in plain.tensors()]
        program = export_with_free_axes(shell, plain, axes)
    return Trace(program, **vars(shell)["halfwise_context"]()[-1])
