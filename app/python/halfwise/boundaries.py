"""The casts between modules of different dtypes, as forward hooks."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from halfwise.batches import positional_names
from halfwise.casts import Casts
from halfwise.foresight import code_to_keep_eager, compile_no_frames, saved_names
from halfwise.plans import Plan, Resolution, Rules, stored_dtypes
from halfwise.repairs import Repairs, with_recurrent_input_cast


class _AutocastSwitch:
    """Dynamo follows `torch.autocast` only in a `with` statement, and these calls anywhere."""

    def __init__(self, device: str, dtype: torch.dtype) -> None:
        self._earlier = device, torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
        torch.set_autocast_enabled(device, True)
        torch.set_autocast_dtype(device, dtype)

    def __exit__(self, *details: object) -> None:
        device, enabled, dtype = self._earlier
        torch.set_autocast_enabled(device, enabled)
        torch.set_autocast_dtype(device, dtype)
        torch.clear_autocast_cache()


def _enter_autocast(device: str, dtype: torch.dtype) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return _AutocastSwitch(device, dtype)
    context = torch.autocast(device, dtype)
    context.__enter__()
    return context


class _Call:
    """One that is under way. Like the hooks, it keeps to what Dynamo can trace."""

    def __init__(self, boundary: "Boundary", repairing: bool, frame: FrameType | None) -> None:
        self.boundary, self.repairing, self.frame = boundary, repairing, frame
        self.arguments = Casts()
        self.autocast: Any = None
        self.repairs: Repairs | None = None

    def close(self) -> None:
        if self.repairs is not None:
            self.repairs.__exit__(None, None, None)
        if self.autocast is not None:
            self.autocast.__exit__(None, None, None)


class _Calls(threading.local):
    def __init__(self) -> None:
        self.open: list[_Call] = []


_calls = _Calls()


def _running_dtype() -> torch.dtype:
    return _calls.open[-1].boundary.dtype


def _close_interrupted(calls: list[_Call], frame: FrameType | None) -> None:
    """PyTorch runs no hook on the way out of a KeyboardInterrupt, so calls can stay open that have long ended."""
    while frame is not None and frame is not calls[0].frame:
        frame = frame.f_back
    while frame is None and calls:
        calls.pop().close()


@contextmanager
def closing_calls() -> Iterator[None]:
    """Closes the calls that a BaseException leaves open within it."""
    depth = len(_calls.open)
    try:
        yield
    finally:
        while len(_calls.open) > depth:
            _calls.open.pop().close()


def _device_type(module: nn.Module, arguments: Any) -> str:
    tensors = [*module.parameters(), *(x for x in pytree.tree_leaves(arguments) if isinstance(x, torch.Tensor))]
    return tensors[0].device.type if tensors else "cpu"


@dataclass(eq=False)
class Boundary:
    """One module's hooks."""

    dtype: torch.dtype
    reached: bool
    parent: "Boundary | None"
    """Stands for the caller when a call does not come through the root, as in a checkpointed recomputation."""
    inputs: Rules = field(default_factory=list)
    autocast: torch.dtype | None = None
    repairs_in_eval: bool = False
    repairs_in_training: bool = False
    own_calls: list[_Call] | None = None
    """Keeps a trace's calls apart from those of the hooks that the model may already have."""
    saved_repairs: tuple[str, ...] = ()
    stays_eager: bool = False

    @property
    def _open(self) -> list[_Call]:
        return _calls.open if self.own_calls is None else self.own_calls

    def install(self, module: nn.Module) -> None:
        """Takes the place of the hooks of an earlier plan."""
        for hooks in (module._forward_pre_hooks, module._forward_hooks):
            for key in [key for key, hook in hooks.items() if isinstance(getattr(hook, "__self__", None), Boundary)]:
                del hooks[key]
        module.register_forward_pre_hook(self.enter, with_kwargs=True)
        module.register_forward_hook(self.leave, always_call=True)

    def enter(
        self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], method: Callable[..., Any] | None = None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self.stays_eager and torch.compiler.is_dynamo_compiling():
            torch._dynamo.graph_break()
        frame = None
        if (self.parent is None or not self._open) and not torch.compiler.is_compiling():
            frame = getattr(inspect.currentframe(), "f_back", None)
            if self._open and self.own_calls is None:
                _close_interrupted(self._open, frame)
        caller = self._open[-1] if self._open else None
        casts = self._differs_from(caller.boundary) if caller else self.reached or self._differs_from(self.parent)
        call = _Call(self, caller is not None and caller.repairing, frame)
        self._open.append(call)
        if self.autocast and not caller:
            call.autocast = _enter_autocast(_device_type(module, (args, kwargs)), self.autocast)
        if not call.repairing and (self.repairs_in_training if module.training else self.repairs_in_eval):
            call.repairing = True
            call.repairs = Repairs(_running_dtype, self.saved_repairs)
            call.repairs.__enter__()

        def cast(name: str, value: Any) -> Any:
            named = [wanted for glob, wanted in self.inputs if not caller and (glob == name or fnmatchcase(name, glob))]
            return call.arguments.cast(value, named[-1] if named else self.dtype if casts else None)

        if casts or self.inputs:
            names = positional_names(method or module.forward, len(args)) if self.inputs else [""] * len(args)
            args, kwargs = tuple(map(cast, names, args)), {name: cast(name, value) for name, value in kwargs.items()}
        return with_recurrent_input_cast(module, args, kwargs) if call.repairing else (args, kwargs)

    def leave(self, module: nn.Module, args: Any, result: Any) -> Any:
        if not self._open or self._open[-1].boundary is not self:  # an earlier hook raised before `enter`
            return result
        call = self._open.pop()
        call.close()
        call.arguments.copy_back()
        caller = self._open[-1].boundary if self._open else self.parent
        return Casts().cast(result, caller.dtype) if caller and self._differs_from(caller) else result

    def _differs_from(self, caller: "Boundary | None") -> bool:
        return caller is not None and self.dtype != caller.dtype and (self.reached or caller.reached)


@dataclass
class _Entry:
    """A method of the root that stands in the place of `forward`. Unlike a closure, it can be copied and pickled."""

    model: nn.Module
    name: str
    boundary: Boundary

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        method = getattr(type(self.model), self.name).__get__(self.model)
        with closing_calls():
            args, kwargs = self.boundary.enter(self.model, args, kwargs, method)
            return self.boundary.leave(self.model, args, method(*args, **kwargs))


# Dynamo either inlines a module's call with both hooks, or leaves both to Python. Compiled as frames of their own,
# they would lose the contexts that one opens and the other closes.
compile_no_frames([Boundary.enter, Boundary.leave, Repairs.__torch_function__], beneath=True)


def install_boundaries(model: nn.Module, plan: Plan, resolution: Resolution, repair: bool) -> None:
    """Call it before the tensors are converted."""
    boundaries = make_boundaries(model, plan, resolution, repair)
    for path, module in model.named_modules():
        boundaries[module].install(module)
        if repair and (functions := code_to_keep_eager(path, module, plan)):
            boundaries[module].stays_eager = True
            compile_no_frames(functions, beneath=False)
    for name in plan.methods:
        if name != "forward" and hasattr(type(model), name):
            vars(model)[name] = _Entry(model, name, boundaries[model])


def make_boundaries(
    model: nn.Module, plan: Plan, resolution: Resolution, repair: bool, for_trace: bool = False
) -> dict[nn.Module, Boundary]:
    """One for each module. Call it before the tensors are converted, since what no rule reaches runs as stored."""
    stored = stored_dtypes(model)
    repaired = {module for path, module in model.named_modules() if plan.repaired is None or path in plan.repaired}
    boundaries: dict[nn.Module, Boundary] = {}
    own_calls: list[_Call] | None = [] if for_trace else None

    def visit(module: nn.Module, parent: Boundary | None) -> None:
        boundary = boundaries[module] = Boundary(
            resolution.modules.get(module, stored[module]),
            module in resolution.modules,
            parent,
            resolution.inputs if module is model else [],
            plan.autocast,
            repair and module in repaired,
            repair,  # training takes paths that a run in eval mode never saw
            own_calls,
            saved_names(plan.repairs),
        )
        calls_children = parent is None or not isinstance(module, (nn.ModuleList, nn.ModuleDict))
        for child in module.children():
            if child not in boundaries:
                visit(child, boundary if calls_children else parent)

    visit(model, None)
    return boundaries
