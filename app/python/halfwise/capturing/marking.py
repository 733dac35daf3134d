"""Tags a trace for the engine: which call and line made each node, and which tensors cross each boundary."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.traceback import annotate, preserve_node_meta
from torch.overrides import TorchFunctionMode

from halfwise._torch_compat import pytree
from halfwise.base.user_code import model_frame, model_line
from halfwise.capturing.sites import Sites, Use
from halfwise.live.backward_code import BackwardCode
from halfwise.live.guards import GuardReplay, GuardValues, guard_condition, is_guard
from halfwise.runtime import (
    PRODUCTS,
    Boundary,
    destination_of,
    is_composite,
    is_convertible,
    with_recurrent_input_cast,
    without_override_checks,
)

# These return their argument itself when it has the right dtype, and their node would then take over its later uses.
_CASTS = {getattr(torch.Tensor, name) for name in ("to", "type", "type_as", "half", "bfloat16", "float", "double")}


def _mark(tensor: torch.Tensor, kind: str, **details: Any) -> torch.Tensor:
    with annotate({"halfwise_mark": {"kind": kind, **details}}):
        marked: torch.Tensor = torch.ops.aten.alias.default(tensor)
    return marked


def _overwrite(parameter: torch.Tensor, values: torch.Tensor) -> None:
    parameter.detach().copy_(values.detach())


def _skipped() -> Any:
    """Tags the casts that only let a trace go on. The engine skips them, and decides its own for each plan."""
    return annotate({"halfwise_mark": {"kind": "skip"}})


def _skipped_cast(value: Any, dtype: torch.dtype) -> Any:
    with _skipped():
        return pytree.tree_map_only(
            torch.Tensor, lambda x: x.to(dtype) if is_convertible(x) and x.dtype != dtype else x, value
        )


def _is_mixed_product(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether the call is a product of mixed dtypes, which fake tensors take and real ones need a repair for."""
    if getattr(func, "__name__", "").strip("_") not in PRODUCTS or destination_of(func, args, kwargs) is not None:
        return False
    floats = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if is_convertible(leaf)]
    return len({x.dtype for x in floats}) > 1 and not torch.is_autocast_enabled(floats[0].device.type)


def _with_whole_slices(tensor: torch.Tensor, index: Any) -> torch.Tensor:
    """Records each slice in `index` that covers a whole axis, as `mask[:length]` may.

    Indexing itself records nothing for such a slice, and an export needs it for other lengths.
    """
    parts = [part for part in (index if type(index) is tuple else (index,)) if part is not None]
    if not all(part is ... or type(part) in (int, slice) for part in parts):
        return tensor
    for place, part in enumerate(parts):
        axis = place + (tensor.dim() - len(parts)) * any(earlier is ... for earlier in parts[:place])
        is_plain = type(part) is slice and type(part.stop) is int and part.step is None and axis < tensor.dim()
        starts_at_zero = is_plain and (part.start is None or (type(part.start) is int and part.start == 0))
        if starts_at_zero and type(tensor.shape[axis]) is int and part.stop == tensor.shape[axis]:
            tensor = torch.ops.aten.slice.Tensor(tensor, axis, part.start, part.stop)
    return tensor


def _mark_crossing(value: Any, kind: str) -> tuple[list[Any], list[Any], pytree.TreeSpec]:
    """Marks each tensor in `value` once. Returns the leaves before and after marking, and their structure."""
    leaves, structure = pytree.tree_flatten(value)
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    positions: dict[int, list[int]] = {}
    for position, tensor in enumerate(tensors):
        positions.setdefault(id(tensor), []).append(position)
    marked = {key: _mark(tensors[places[0]], kind, positions=places) for key, places in positions.items()}
    return leaves, [marked.get(id(leaf), leaf) for leaf in leaves], structure


def _substitute(value: Any, replacements: dict[int, Any]) -> Any:
    """Replaces tensors by identity. Lists and dicts stay the same objects, since a callee may add to them."""
    if isinstance(value, torch.Tensor):
        return replacements.get(id(value), value)
    if type(value) is list:
        value[:] = [_substitute(item, replacements) for item in value]
        return value
    if type(value) is dict:
        value.update({key: _substitute(item, replacements) for key, item in value.items()})
        return value
    children, structure = pytree.tree_flatten(value, is_leaf=lambda node: node is not value)
    if structure.is_leaf():
        return value
    replaced = [_substitute(child, replacements) for child in children]
    unchanged = all(new is old for new, old in zip(replaced, children, strict=True))
    return value if unchanged else pytree.tree_unflatten(replaced, structure)


@dataclass
class _OpenCall:
    index: int
    boundary: Boundary
    scope: ExitStack
    arguments: Any
    originals: dict[int, Any]
    use: Use | None = None


class Marker(TorchFunctionMode):
    """The mode that tags the nodes during one trace of `model`. `outermost` is the frame that calls the model."""

    def __init__(
        self,
        model: nn.Module,
        boundaries: dict[nn.Module, Boundary],
        guard_values: GuardValues,
        outermost: FrameType | None,
        backward: BackwardCode,
    ) -> None:
        super().__init__()
        self.calls: list[dict[str, Any]] = []
        self.sites = Sites(lambda: self._open[-1].boundary.dtype if self._open else None)
        self.misses_assignment = False
        """Whether the model assigned to a tensor's `.data` in a way that the trace does not follow."""
        self._backward = backward
        self._model = model
        self._boundaries = boundaries
        self._guard_values = GuardReplay(guard_values)
        self._outermost = outermost
        self._open: list[_OpenCall] = []

    @contextmanager
    def hooked(self) -> Iterator[None]:
        """Marks the calls of every module but the root, whose `forward` a capture may bypass."""
        with preserve_node_meta(), self._backward.followed(), ExitStack() as hooks:
            for path, module in list(self._model.named_modules())[1:]:
                # These are bound here, since the tracer may hand a hook a stand-in for its module.
                enter = functools.partial(self._enter, path, module)
                hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(self._leave, always_call=True))
            yield

    def call_root(
        self, call: Callable[..., Any], entry: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        try:
            args, kwargs = self._enter("", self._model, None, args, kwargs, entry)
            return self._leave(self._model, args, call(*args, **kwargs))
        finally:
            while self._open:  # no hook runs on the way out of an UnrecordedGuard
                self._open.pop().scope.close()

    def _enter(
        self, path: str, module: nn.Module, _stand_in: Any, args: Any, kwargs: dict[str, Any], method: Any = None
    ) -> Any:
        call = _OpenCall(len(self.calls), self._boundaries[module], ExitStack(), (), {})
        if frame := model_frame(inspect.currentframe(), self._outermost):
            call.use = self._use_by_caller(frame) or self.sites.of_module(frame, path, module, args, kwargs)
        self.calls.append({"module": path, "parent": self._open[-1].index if self._open else None})
        self._open.append(call)
        call.scope.enter_context(annotate({"halfwise_call": call.index}))
        before, after, _ = _mark_crossing((args, kwargs), "enter")
        call.arguments = _substitute((args, kwargs), {id(old): new for old, new in zip(before, after, strict=True)})
        call.originals = {id(new): old for old, new in zip(before, after, strict=True)}
        args, kwargs = call.arguments
        with _skipped():
            arguments = with_recurrent_input_cast(module, *call.boundary.enter(module, args, kwargs, method))
        if call.use:
            call.use.follow(before, pytree.tree_leaves(arguments))
        return arguments

    def _use_by_caller(self, frame: FrameType) -> Use | None:
        """Returns the frame's call of a module if that is still under way and only PyTorch's code has run since."""
        use = self._open[-1].use if self._open else None
        return use if use and use.place == (id(frame), frame.f_lasti) else None

    def _leave(self, module: nn.Module, args: Any, result: Any) -> Any:
        call = self._open.pop()
        if call.use:
            call.use.note_result((), result)
        with call.scope:
            before, after, structure = _mark_crossing(result, "leave")
        if any(isinstance(x, torch.Tensor) for x in before):
            result = pytree.tree_unflatten(after, structure)
        with _skipped():
            result = call.boundary.leave(module, args, result)
        if call.use:
            call.use.follow(before, pytree.tree_leaves(result))
        _substitute(call.arguments, call.originals)
        return result

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__self__", None) is torch.Tensor.data:  # the tracer loses sight of `.data`
            if func.__name__ == "__get__":
                func = torch.Tensor.detach
            elif self._is_weight(args[0]) and (args[0].shape, args[0].dtype) == (args[1].shape, args[1].dtype):
                func = _overwrite
            else:
                self.misses_assignment = True
        if getattr(func, "__name__", "") == "__get__":
            return func(*args, **kwargs)
        line = model_line(inspect.currentframe(), self._outermost)
        tags: dict[str, Any] = {"halfwise_source": line}
        if not self._backward.gradients_flow:
            tags["halfwise_no_grad"] = True
        use = None
        if frame := model_frame(inspect.currentframe(), self._outermost):
            use = self._use_by_caller(frame) or self.sites.of_operation(frame, func, args, kwargs)
        if use:
            tags["halfwise_site"] = use.tag((args, kwargs))
        with annotate(tags):
            if is_guard(func, args):
                value = self._guard_values.next(line)
                _mark(guard_condition(func, args, kwargs, value), "guard")
                return value
            if func in _CASTS and is_convertible(args[0]):
                args = (_mark(args[0], "skip"), *args[1:])
            if func is torch.Tensor.__getitem__:
                result = func(_with_whole_slices(*args), args[1])
            else:
                result = self._call_despite_dtypes(func, args, kwargs)
        if use:
            use.note_result((args, kwargs), result)
        return result

    def _is_weight(self, tensor: torch.Tensor) -> bool:
        return isinstance(tensor, nn.Parameter) or any(tensor is buffer for buffer in self._model.buffers())

    def _call_despite_dtypes(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records the call even where PyTorch refuses its dtypes, so that the engine can name and repair it."""
        graph = getattr(getattr(get_proxy_mode(), "tracer", None), "graph", None)
        length = len(graph.nodes) if graph else 0
        module_dtype = self._open[-1].boundary.dtype if self._open else torch.float32
        try:
            result = func(*args, **kwargs)
            return _skipped_cast(result, module_dtype) if _is_mixed_product(func, args, kwargs) else result
        except (RuntimeError, ValueError, AssertionError, TypeError):
            dtypes = [leaf.dtype for leaf in pytree.tree_leaves((args, kwargs)) if is_convertible(leaf)]
            if graph is None or set(dtypes) <= {torch.float32}:
                raise

        while len(graph.nodes) > length:
            graph.erase_node(next(iter(reversed(graph.nodes))))
        if is_composite(func) and not hasattr(torch.Tensor, func.__name__):
            with self:  # only the operator that refuses is repaired, and not the whole function around it
                return without_override_checks(func)(*args, **kwargs)
        if (destination := destination_of(func, args, kwargs)) is not None:
            if "out" not in kwargs:
                return func(args[0], *_skipped_cast(args[1:], args[0].dtype), **_skipped_cast(kwargs, args[0].dtype))
            others = _skipped_cast({key: value for key, value in kwargs.items() if key != "out"}, destination.dtype)
            return func(*_skipped_cast(args, destination.dtype), **others, out=destination)
        result = func(*_skipped_cast(args, torch.float32), **_skipped_cast(kwargs, torch.float32))
        return _skipped_cast(result, module_dtype if len(set(dtypes)) > 1 else dtypes[0])
