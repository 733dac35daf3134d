"""Makes a live pass on the CPU compute as a GPU would, with the very arithmetic of the engine's stand-in.

PyTorch's own half kernels take up to 100 times as long on a CPU. The engine's side is in OperatorTraits.cpp,
Invocation.cpp and CudaAutocast.cpp, and a verified run shows that the two agree.
"""

import functools
import re
import threading
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from halfwise._torch_compat import (
    has_cpu_autocast,
    operator_named,
    operator_parameters,
    pytree,
    register_under_spare_key,
    with_spare_key,
)
from halfwise.runtime import (
    HALVES,
    cast_floats,
    destinations_of,
    in_fp32,
    is_composite,
    is_convertible,
    without_override_checks,
)

_ACCUMULATE_WIDE = {
    *("linear", "bilinear", "matmul", "mm", "bmm", "mv", "dot", "inner", "addmm", "addbmm", "addmv", "baddbmm"),
    *("einsum", "tensordot", "linalg_matmul", "convolution", "_convolution", "scaled_dot_product_attention"),
    *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)),
    *("lstm", "gru", "rnn_tanh", "rnn_relu"),
}
_DRAW_VALUES = {"rand", "randn", "rand_like", "randn_like", "normal", "uniform", "exponential", "cauchy", "log_normal"}

_MOST_VALUES_AT_ONCE = 2**24
_ROW_STEP = 64

_autocast = threading.local()


def _floats_in(arguments: Any) -> list[torch.Tensor]:
    items = [item for x in arguments for item in (x if type(x) in (list, tuple) else (x,))]
    return [*filter(is_convertible, items)]


def _wide_linear(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Computes `linear` in fp32. A weight as large as a vocabulary's is converted in bands of rows."""
    is_whole = weight.dim() != 2 or weight.numel() <= _MOST_VALUES_AT_ONCE or not weight.is_contiguous()
    is_whole = is_whole or weight.dtype == torch.float32
    if is_whole or torch.is_grad_enabled() or (bias is not None and bias.shape != weight.shape[:1]):
        return torch.nn.functional.linear(input.float(), weight.float(), None if bias is None else bias.float())
    rows = max(_MOST_VALUES_AT_ONCE // 4 // weight.shape[1] // _ROW_STEP, 1) * _ROW_STEP
    # All bands share one buffer. With one each, the small results between them would keep the heap from shrinking.
    wide_input, buffer, columns = input.float(), weight.new_empty(rows, weight.shape[1], dtype=torch.float32), []
    for first in range(0, len(weight), rows):
        band, wide_bias = weight[first : first + rows], None if bias is None else bias[first : first + rows].float()
        columns.append(torch.nn.functional.linear(wide_input, buffer[: len(band)].copy_(band), wide_bias))
    return torch.cat(columns, -1)


def _rounded_once(function: Any, name: str, args: Any, kwargs: dict[str, Any], dtype: torch.dtype) -> Any:
    """Calls the function in fp32, and rounds its results to `dtype`."""
    if name == "linear" and "out" not in kwargs:
        return _wide_linear(*args, **kwargs).to(dtype)
    wide_args, wide_kwargs = pytree.tree_map(in_fp32, (args, kwargs))
    result = function(*wide_args, **wide_kwargs)
    if written := destinations_of(getattr(function, "overloadpacket", function), args, kwargs):
        return (written[0] if written[0].shape == result.shape else written[0].resize_(result.shape)).copy_(result)
    return cast_floats(result, dtype)


def _half_of_product(name: str, args: Any, kwargs: dict[str, Any]) -> torch.dtype | None:
    """Returns the half dtype of all operands of a product, or None for any other call."""
    dtypes = {x.dtype for x in _floats_in([*args, *kwargs.values()])} if name in _ACCUMULATE_WIDE else set()
    return dtypes.pop() if len(dtypes) == 1 and dtypes <= {*HALVES} else None


def _cast_eligible(args: Any, dtype: torch.dtype) -> list[Any]:
    """Casts the operands that autocast would: all floating ones but those in fp64."""
    return list(
        pytree.tree_map(lambda x: x.to(dtype) if is_convertible(x) and x.dtype != torch.float64 else x, [*args])
    )


def _lowered(operator: Any, name: str, args: Any, kwargs: dict[str, Any], dtype: torch.dtype) -> Any:
    args = _cast_eligible(args, dtype)
    if _half_of_product(name, args, {}):
        return cast_floats(operator(*cast_floats(args, torch.float32), **kwargs), dtype)
    return operator(*args, **kwargs)


def _autocast_kernel(operator: Any, policy: str, *args: Any, **kwargs: Any) -> Any:
    """Calls the operator under one of the policies of CUDA's autocast, which are named as in PyTorch's header."""
    floats = _floats_in(args)
    with with_spare_key(False):
        if policy == "BANNED":
            raise RuntimeError("on a GPU, it is unsafe to autocast")
        if policy == "LOWER_PRECISION_FP":
            return _lowered(operator, operator.overloadpacket.__name__, args, kwargs, _autocast.dtype)
        if policy == "FP32_SET_OPT_DTYPE":
            named = dict(zip((x.name for x in operator_parameters(operator)), args, strict=False))
            if (named | kwargs).get("dtype") is None and floats and floats[0].dtype != torch.float64:
                args, kwargs = args[: [*named, "dtype"].index("dtype")], kwargs | {"dtype": torch.float32}
        elif policy == "FP32" or any(x.dtype not in (torch.float64, _autocast.dtype) for x in floats):
            args = (*_cast_eligible(args, torch.float32),)
        return operator(*args, **kwargs)


@functools.cache
def _cuda_autocast_kernels() -> object:
    """Registers CUDA's autocast for CPU tensors. The lists are read from the header that comes with PyTorch."""
    header = Path(torch.__file__).with_name("include").joinpath("ATen", "autocast_mode.h").read_text()
    lists = {
        "LOWER_PRECISION_FP": [f"{x}.{y}" for x in ("lstm", "gru", "rnn_tanh", "rnn_relu") for y in ("input", "data")],
        "FP32": ["norm.Scalar", "norm.ScalarOpt_dim", "trace"],
        "FP32_SET_OPT_DTYPE": [],
        "PROMOTE": [],
        "BANNED": ["binary_cross_entropy"],
    }
    kernels: dict[str, Any] = {}
    for policy, names in lists.items():
        listed = header.partition(f"#define AT_FORALL_{policy}(_)")[2].partition("\n\n")[0]
        for name in names + [x.replace(", ", ".") for x in re.findall(r"_\((.*?)\)", listed)]:
            kernels[name] = functools.partial(_autocast_kernel, operator_named(name), policy)
    return register_under_spare_key(kernels)


class StandIn:
    """Calls operators as the engine does without --exact. `was_needed` tells if any call differed from PyTorch's."""

    def __init__(self, on_cpu: bool, cuda_autocast: bool) -> None:
        self.was_needed = False
        self.widened: dict[int, torch.Tensor] = {}
        """Copies in fp32 of half weights, by the weights' ids, which spare each product their conversion."""
        self._on_cpu = on_cpu
        self._cuda_autocast = cuda_autocast

    def call(self, operator: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """`name` is the operator's, with no overload and no mark of an in-place variant."""
        if name in _DRAW_VALUES:  # in fp32, so that a run and its reference draw the same numbers
            dtypes = [kwargs.get("dtype"), *(x.dtype for x in _floats_in(args))]
            if (dtype := next(filter(None, dtypes), None)) in (*HALVES, torch.float64):
                self.was_needed = True
                return _rounded_once(operator, name, args, kwargs, dtype)
        if self._on_cpu and torch.is_autocast_enabled("cpu"):
            self.was_needed = True
            _autocast.dtype = torch.get_autocast_dtype("cpu")
            if self._cuda_autocast:
                _cuda_autocast_kernels()
                with with_spare_key(True):
                    return operator(*args, **kwargs)
            if name in _ACCUMULATE_WIDE and has_cpu_autocast(operator):
                with with_spare_key(False):
                    return _lowered(operator, name, args, kwargs, _autocast.dtype)
        elif self._on_cpu and (dtype := _half_of_product(name, args, kwargs)):
            self.was_needed = True
            return _rounded_once(operator, name, [self.widened.get(id(x), x) for x in args], kwargs, dtype)
        return operator(*args, **kwargs)


class StandingIn(TorchFunctionMode):
    """A mode that gives the stand-in to a pass that is not recorded."""

    def __init__(self, stand_in: StandIn | None) -> None:
        super().__init__()
        self._stand_in = stand_in
        self._running_composites: set[Any] = set()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if is_composite(func) and func not in self._running_composites:
            self._running_composites.add(func)  # a Tensor method that calls its C++ base arrives here again as itself
            try:
                with self:
                    return without_override_checks(func)(*args, **(kwargs or {}))
            finally:
                self._running_composites.remove(func)
        return self.call(func, args, kwargs or {})

    def call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._stand_in is None:
            return func(*args, **kwargs)
        return self._stand_in.call(func, getattr(func, "__name__", "").strip("_"), args, kwargs)
