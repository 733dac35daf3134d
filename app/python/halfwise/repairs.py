"""The engine's repairs in eager PyTorch: where a call raises over its dtypes, the smallest change that lets it run."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from halfwise.dtypes import PLAN_DTYPES, cast_floats, is_convertible, saturated
from halfwise.foresight import call_with_foresight, common_dtype, copy_back_statistics, updated_statistics

_OVERRIDE_CHECKS = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")


def destinations_of(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The tensors that the call writes its results to."""
    name = getattr(func, "__name__", "")
    in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
    written = args[0] if in_place and args else kwargs.get("out")
    return [x for x in (written if isinstance(written, (list, tuple)) else [written]) if isinstance(x, torch.Tensor)]


def destination_of(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.Tensor | None:
    """The first of them."""
    return next(iter(destinations_of(func, args, kwargs)), None)


def with_recurrent_input_cast(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A recurrent layer checks its input's dtype in Python, before any call that could be repaired."""
    if not isinstance(module, nn.RNNBase) or any(map(torch.is_autocast_enabled, ("cpu", "cuda"))):
        return args, kwargs
    dtype = next(module.parameters()).dtype
    if args:
        return (cast_floats(args[0], dtype), *args[1:]), kwargs
    return args, {name: cast_floats(value, dtype) if name == "input" else value for name, value in kwargs.items()}


@functools.cache
def opened(func: FunctionType) -> FunctionType:
    """A function of torch's that is written in Python, minus its hand-over to modes: they see the calls inside it."""
    namespace = {**func.__globals__, **dict.fromkeys(_OVERRIDE_CHECKS, lambda *_: False)}
    copy = FunctionType(func.__code__, namespace, func.__name__, func.__defaults__, func.__closure__)
    copy.__kwdefaults__ = func.__kwdefaults__
    return copy


def is_composite(func: Any) -> bool:
    return inspect.isfunction(func) and any(check in func.__code__.co_names for check in _OVERRIDE_CHECKS)


def in_fp32(value: Any) -> Any:
    return (
        torch.float32
        if isinstance(value, torch.dtype) and value in PLAN_DTYPES.values()
        else cast_floats(value, torch.float32)
    )


class Repairs(TorchFunctionMode):
    """`module_dtype` gives the dtype of the module whose code is running. `saved` is from `foresight.saved_names`."""

    def __init__(self, module_dtype: Callable[[], torch.dtype], saved: tuple[str, ...]) -> None:
        super().__init__()
        self._saved = saved
        self._module_dtype = module_dtype
        self._open: set[FunctionType] = set()

    def __exit__(self, *details: object) -> None:
        """After an interrupt this comes late, when other modes may lie on top."""
        if torch.compiler.is_dynamo_compiling():
            torch._C._pop_torch_function_stack()
            return
        modes = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]
        for mode in reversed(modes):
            if mode is not self:
                torch._C._push_on_torch_function_stack(mode)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            destination = destination_of(func, args, kwargs)
            return call_with_foresight(func, (args, kwargs), destination, self._module_dtype(), self._saved)
        # A function of several operators is never tried whole: a second try would repeat its random draws.
        if is_composite(func) and func not in self._open:
            self._open.add(func)  # a Tensor method that calls its C++ base arrives here again as itself
            try:
                with self:
                    return opened(func)(*args, **kwargs)
            finally:
                self._open.remove(func)
        try:
            return func(*args, **kwargs)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            refusal = error
        return self._repaired(func, (args, kwargs), refusal)

    def _repaired(self, func: Any, arguments: Any, refusal: RuntimeError) -> Any:
        """Tries each repair once, the smallest first, in the order of the engine's Invocation."""
        given, destination = arguments, destination_of(func, *arguments)
        cause, fitted, unified = str(refusal), False, False
        while True:
            leaves = pytree.tree_leaves(arguments)
            floats = [leaf for leaf in leaves if is_convertible(leaf)]
            named = [leaf for leaf in leaves if isinstance(leaf, torch.dtype) and leaf in PLAN_DTYPES.values()]
            dtype = next(iter(named + [tensor.dtype for tensor in floats]), None)
            final = self._module_dtype() if unified else dtype
            device = floats[0].device.type if floats else "cpu"

            if dtype and not fitted and "without overflow" in cause:
                arguments, fitted = pytree.tree_map(functools.partial(saturated, dtype=dtype), arguments), True
            elif not unified and len({tensor.dtype for tensor in floats}) > 1:
                common = common_dtype(floats, self._module_dtype(), destination, updated_statistics(func, *arguments))
                arguments, unified = cast_floats(arguments, common), True
            elif final and (dtype != torch.float32 or torch.is_autocast_enabled(device)):
                args, kwargs = pytree.tree_map(in_fp32, arguments)
                with torch.autocast(device, enabled=False):
                    result = func(*args, **kwargs)
                copy_back_statistics(func, given, (args, kwargs))
                if destination is None:
                    return cast_floats(result, final)
                targets = destinations_of(func, *given)
                for target, written in zip(targets, destinations_of(func, args, kwargs), strict=True):
                    (target.resize_(written.shape) if "out" in kwargs else target).copy_(written)
                return destination if len(targets) == 1 else type(result)(targets)
            else:
                raise refusal
            try:
                result = func(*arguments[0], **arguments[1])
                copy_back_statistics(func, given, arguments)
                return cast_floats(result, self._module_dtype()) if unified and destination is None else result
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                cause = str(error)
