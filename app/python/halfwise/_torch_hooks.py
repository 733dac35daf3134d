"""Tells a listener about the module calls, backward passes and optimiser steps of a whole process.

PyTorch's own global module hooks will not do: they slow every call, and they change what `torch.compile` makes. This
file is imported together with PyTorch, so unlike `_torch_compat` it must not import Dynamo.
"""

import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any, Protocol

import torch
import torch.fx
from torch import nn
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from halfwise.runtime import skip_frames


class Listener(Protocol):
    """Only to end the program may a method raise."""

    indices: dict[int, int]
    """The index of each module that is followed, by the module's id."""
    enter_module: Callable[[int], None]
    leave_module: Callable[[], bool]
    """Returns True if the module has run compiled code."""

    def begin_call(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | None:
        """Hears of a call outside any model's. Returns True if it is a model's, which `end_call` then ends."""

    def end_call(self, index: int, result: Any) -> None: ...
    def abandon_call(self) -> None:
        """Hears that the call under way holds a training loop, so that the calls within it are the model's."""

    def note_compiled(self, index: int, result: Any) -> None: ...
    def note_error(self, error: BaseException, index: int = -1) -> None: ...
    def note_scaling(self, loss: Any, scaled: Any, scale: torch.Tensor | None) -> None: ...
    def begin_backward(self, losses: Any) -> None: ...
    def end_backward(self) -> None: ...
    def enter_step(self, optimizer: Optimizer, is_protected: bool, has_closure: bool) -> None: ...
    def leave_step(self) -> None: ...
    def enter_closure(self) -> None: ...
    def leave_closure(self) -> None: ...
    def drop_gradients(self) -> None: ...
    def prepare(self, model: nn.Module) -> None:
        """Hears of a model whose dtypes are about to be fixed."""

    def set_paused(self, is_paused: bool) -> None: ...


class _Process:
    listener: Listener | None = None
    make_listener: Callable[[], Listener | None] | None = None
    """Called when the first event of this process, or of a fork, needs a listener."""
    is_new = True
    is_hooked = False
    backward_depth = 0
    making = threading.RLock()

    def made_listener(self) -> Listener | None:
        if self.is_new and self.make_listener:
            with self.making:
                if self.is_new:
                    self.is_new, self.listener = False, self.make_listener()
        return self.listener

    def forget_listener(self) -> None:
        if self.listener:
            self.listener.set_paused(True)
        self.listener, self.is_new, self.making = None, True, threading.RLock()


class _Thread(threading.local):
    is_in_call = False


_process, _thread = _Process(), _Thread()
os.register_at_fork(after_in_child=_process.forget_listener)
optimizers: "weakref.WeakSet[Optimizer]" = weakref.WeakSet()
"""The optimisers that have been made under the hooks."""


def _without_own_frame(error: BaseException) -> None:
    """Leaves the catching function out of the traceback, provided that it raises again with a bare `raise`."""
    BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)


def _module_call(plain: Any) -> Any:
    def _call_impl(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return plain(self, *args, **kwargs)
        listener: Any = _process.listener or _process.made_listener()
        is_outermost = listener and not _thread.is_in_call and listener.begin_call(self, args, kwargs)
        index = listener.indices.get(id(self), -1) if listener else -1
        if index >= 0:
            listener.enter_module(index)
        try:
            if is_outermost:
                _thread.is_in_call = True
            result = plain(self, *args, **kwargs)
        except BaseException as error:
            if index >= 0:
                listener.note_error(error, index)
            _without_own_frame(error)
            raise
        finally:
            ran_compiled = index >= 0 and listener.leave_module()
            if is_outermost:
                _thread.is_in_call = False
        if ran_compiled:
            listener.note_compiled(index, result)
        if is_outermost:
            listener.end_call(index, result)
        return result

    return _call_impl


def _compiling(plain: Any) -> Any:
    """Has `Module.compile` compile PyTorch's own call, as it does unwatched, and puts the hook around that."""

    def compile_module(self: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        vars(self)["_call_impl"] = MethodType(inspect.unwrap(type(self)._call_impl), self)
        try:
            plain(self, *args, **kwargs)
        finally:
            del vars(self)["_call_impl"]
        compiled: Any = self._compiled_call_impl

        def call(_: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            return compiled(*args, **kwargs)

        skip_frames([call], with_callees=False)
        self._compiled_call_impl = MethodType(functools.wraps(compiled)(_module_call(call)), self)

    return compile_module


def _backward(plain: Any) -> Any:
    def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return plain(tensors, *args, **kwargs)
        listener = None if _process.backward_depth or is_in_backward() else _process.made_listener()
        if listener and _thread.is_in_call:
            _thread.is_in_call = False
            listener.abandon_call()
        if listener:
            listener.begin_backward(tensors)
        _process.backward_depth += 1
        try:
            plain(tensors, *args, **kwargs)
        except BaseException as error:
            if listener:
                listener.note_error(error)
            _without_own_frame(error)
            raise
        finally:
            _process.backward_depth -= 1
        if listener:
            listener.end_backward()

    return backward


def _before_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if is_dynamo_compiling() or is_in_backward() or not (listener := _process.made_listener()):
        return None
    closure: Any = args[1] if len(args) > 1 else kwargs.get("closure")
    listener.enter_step(optimizer, False, callable(closure))
    if not callable(closure):
        return None

    def watched(*given: Any, **named: Any) -> Any:
        listener.enter_closure()
        try:
            return closure(*given, **named)
        except BaseException as error:
            _without_own_frame(error)
            raise
        finally:
            listener.leave_closure()

    return ((args[0], watched, *args[2:]), kwargs) if len(args) > 1 else (args, kwargs | {"closure": watched})


def _after_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if not is_dynamo_compiling() and not is_in_backward() and _process.listener:
        _process.listener.leave_step()


def _scaler_step(plain: Any) -> Any:
    def step(self: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        listener = None if is_dynamo_compiling() or not self.is_enabled() else _process.listener
        if listener:
            listener.enter_step(optimizer, True, False)
        try:
            result = plain(self, optimizer, *args, **kwargs)
        except BaseException as error:
            _without_own_frame(error)
            raise
        if listener:
            listener.leave_step()
        return result

    return step


def _scaling(plain: Any) -> Any:
    def scale(self: Any, outputs: Any) -> Any:
        scaled = plain(self, outputs)
        if not is_dynamo_compiling() and self.is_enabled() and (listener := _process.made_listener()):
            listener.note_scaling(outputs, scaled, self._scale)
        return scaled

    return scale


def _preceded_by(action: Callable[..., None]) -> Callable[[Any], Any]:
    """Returns a wrapper for a method, which first calls `action` with the same arguments."""

    def wrap(plain: Any) -> Any:
        def method(*args: Any, **kwargs: Any) -> Any:
            if not is_dynamo_compiling():
                action(*args, **kwargs)
            try:
                return plain(*args, **kwargs)
            except BaseException as error:
                _without_own_frame(error)
                raise

        return method

    skip_frames([action], with_callees=True)
    return wrap


def _note_optimizer(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
    if type(optimizer).__hash__ is object.__hash__:
        optimizers.add(optimizer)


def _drop_gradients(*args: Any, **kwargs: Any) -> None:
    if _process.listener:
        _process.listener.drop_gradients()


def _prepare_for_ddp(wrapper: nn.Module, module: Any = None, *args: Any, **kwargs: Any) -> None:
    if isinstance(module, nn.Module) and (listener := _process.made_listener()):
        listener.prepare(module)


def _pausing(is_paused: bool) -> Callable[..., None]:
    return lambda *args, **kwargs: _process.listener.set_paused(is_paused) if _process.listener else None


skip_frames([_Process.made_listener, _before_step, _after_step], with_callees=True)


@contextmanager
def hooked() -> Iterator[None]:
    """Installs the hooks, unless they are there already."""
    with ExitStack() as undo:

        def patch(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
            plain = getattr(owner, name)
            wrapper = wrap(plain)
            skip_frames([wrapper], with_callees=False)
            setattr(owner, name, functools.update_wrapper(wrapper, plain))
            undo.callback(setattr, owner, name, plain)

        def patch_own_scaling(scaler: Any, /, *args: Any, **kwargs: Any) -> None:
            if "scale" in vars(type(scaler)) and not hasattr(scaler.scale, "__wrapped__"):  # as FSDP's scaler has
                patch(type(scaler), "scale", _scaling)

        if not _process.is_hooked:
            _process.is_hooked = True
            undo.callback(setattr, _process, "is_hooked", False)
            patch(nn.Module, "_call_impl", _module_call)
            patch(nn.Module, "compile", _compiling)
            patch(torch.autograd, "backward", _backward)
            patch(Optimizer, "__init__", _preceded_by(_note_optimizer))
            patch(Optimizer, "zero_grad", _preceded_by(_drop_gradients))
            patch(nn.Module, "zero_grad", _preceded_by(_drop_gradients))
            patch(torch.amp.GradScaler, "__init__", _preceded_by(patch_own_scaling))
            patch(torch.amp.GradScaler, "scale", _scaling)
            patch(torch.amp.GradScaler, "step", _scaler_step)
            patch(nn.parallel.DistributedDataParallel, "__init__", _preceded_by(_prepare_for_ddp))
            # A scan must not become part of a CUDA graph.
            patch(torch.cuda.CUDAGraph, "capture_begin", _preceded_by(_pausing(True)))
            patch(torch.cuda.CUDAGraph, "capture_end", _preceded_by(_pausing(False)))
            undo.enter_context(register_optimizer_step_pre_hook(_before_step))
            undo.enter_context(register_optimizer_step_post_hook(_after_step))
        yield


def listen_later(make_listener: Callable[[], Listener | None]) -> None:
    """Has the first event make the listener, in this process and in each fork."""
    _process.make_listener = make_listener


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Puts this listener, or none, in the place of the present one."""

    def switch(new: Listener | None) -> None:
        if _process.listener:
            _process.listener.set_paused(True)
        _process.listener = new
        if new:
            new.set_paused(False)

    earlier, make, _process.make_listener = _process.listener, _process.make_listener, None
    switch(listener)
    try:
        yield
    finally:
        switch(earlier)
        _process.make_listener = make


BACKWARD_CODE = torch.autograd.graph._engine_run_backward.__code__
"""The code of the frame that lies between the program's call of `backward` or `grad` and the backward pass."""


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_tracing() -> bool:
    """Whether a tracer or a compiler is calling the modules, so that their tensors may have no values."""
    fake_mode = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    is_symbolic = torch.fx._symbolic_trace.is_fx_symbolic_tracing()
    return bool(torch.compiler.is_compiling() or torch._C._is_tracing() or fake_mode or is_symbolic)


def local_values(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the plain tensor with this rank's values of a distributed tensor, or with those of a sparse one."""
    if type(tensor) is not torch.Tensor and type(tensor) is not nn.Parameter:
        tensor = getattr(tensor, "_local_tensor", tensor)
    return tensor._values() if tensor.is_sparse else tensor


def addresses_of(tensors: list[torch.Tensor | None]) -> list[int]:
    """Returns the address of each tensor's C++ object, or zero for None."""
    return [0 if tensor is None else tensor._cdata for tensor in tensors]


def version_of(tensor: torch.Tensor) -> int:
    """Returns a number that grows when the tensor is written to in place."""
    return 0 if tensor.is_inference() else tensor._version


def copies_of(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Copies floating tensors, on a GPU with one launch."""
    return [*torch._foreach_mul(tensors, 1)] if tensors else []
