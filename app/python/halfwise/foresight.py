"""Repairs under `torch.compile` and `torch.export`, where no call raises until it is too late.

They are decided from the operator's name: by the lists here, and by the repairs that a run saved with the plan.
"""

import dis
import inspect
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from halfwise.dtypes import HALVES, cast_floats, is_convertible, saturated
from halfwise.plans import Plan

# These refuse mixed dtypes unless autocast is on.
PRODUCTS = (
    *("linear", "bilinear", "matmul", "mm", "bmm", "mv", "addmm", "addbmm", "baddbmm", "einsum", "tensordot"),
    *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)),
)
_LAYERS = (
    *("prelu", "scaled_dot_product_attention", "multi_head_attention_forward", "grid_sample", "dot"),
    *("lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell"),
    *("cross_entropy", "binary_cross_entropy", "nll_loss"),
)
_NORMS = ("layer_norm", "group_norm", "batch_norm", "instance_norm")
# And these always.
_WRITES = ("__setitem__", "index_put", "index_add", "index_copy", "scatter", "scatter_add", "masked_scatter", "lerp")

_TAKE_CONSTANTS = ("masked_fill", "fill", "full_like", "new_full", "clamp", "clamp_min", "clamp_max", "where", "pad")
_WITHOUT_HALF = (
    *("stft", "istft", "inverse", "det", "logdet", "slogdet", "cholesky", "svd", "pinverse", "ctc_loss"),
    *("linalg_inv", "linalg_det", "linalg_solve", "linalg_svd", "linalg_eigh", "linalg_cholesky", "linalg_qr"),
)


def _stem(name: str) -> str:
    """Of "index_put_" or "__matmul__"."""
    return name if name == "__setitem__" else name.strip("_").replace("rmatmul", "matmul")


def saved_names(repairs: frozenset[tuple[str, str, str]]) -> tuple[str, ...]:
    """Such as "no_kernel stft", for each of a plan's repairs. Dynamo guards on texts most cheaply."""
    return tuple(sorted(f"{kind} {_stem(op.removeprefix('aten.').partition('.')[0])}" for _, kind, op in repairs))


def compile_no_frames(functions: list[Any], beneath: bool) -> None:
    """Dynamo may still inline them. With `beneath`, it also leaves alone what they call."""
    frames = torch._C._dynamo.eval_frame
    action = frames._FrameAction
    strategy = frames._FrameExecStrategy(action.SKIP, action.SKIP if beneath else action.DEFAULT)
    for function in functions:
        frames.set_code_exec_strategy(function.__code__, strategy)


def code_to_keep_eager(path: str, module: nn.Module, plan: Plan) -> list[Any]:
    """Dynamo hides `x[index] = values` from every mode, so a module that needs that repaired cannot be compiled.

    With no saved repairs, that is assumed of one that has parameters of its own and assigns by index under autocast.
    """
    saved = any(place == path and "index_put" in op for place, _, op in plan.repairs)
    if not saved and not (plan.repaired is None and plan.autocast and module._parameters):
        return []
    kinds = [kind for kind in type(module).__mro__ if not kind.__module__.startswith(("torch.", "builtins"))]
    members = [
        inspect.unwrap(x) for kind in kinds for name, x in vars(kind).items() if name != "__init__" and callable(x)
    ]
    functions = [member for member in members if inspect.isfunction(member)]
    assigns = any(step.opname == "STORE_SUBSCR" for function in functions for step in dis.get_instructions(function))
    return functions if saved or assigns else []


def _refuses_mixed(name: str, floats: list[torch.Tensor], saved: tuple[str, ...]) -> bool:
    if name in _WRITES or f"dtype_mismatch {name}" in saved:
        return True
    if torch.is_autocast_enabled(floats[0].device.type):
        return False
    if name in _NORMS and floats[0].dtype in HALVES and all(x.dtype == torch.float32 for x in floats[1:]):
        return floats[0].device.type != "cpu" and name in ("layer_norm", "group_norm")
    return name in PRODUCTS or name in _LAYERS or name in _NORMS


def updated_statistics(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The running statistics that the call writes to, if it is a norm in training mode."""
    name = getattr(func, "__name__", "")
    if _stem(name) not in ("batch_norm", "instance_norm", "native_batch_norm"):
        return []
    switch = "use_input_stats" if name == "instance_norm" else "training"
    # torch.nn.functional takes the statistics before the weights, and the operators after them.
    is_functional = func in (nn.functional.batch_norm, nn.functional.instance_norm)
    first = 1 if is_functional else 3
    named = {"running_mean": first, "running_var": first + 1, switch: 5}
    mean, variance, updates = (args[place] if place < len(args) else kwargs.get(key) for key, place in named.items())
    return (
        [x for x in (mean, variance) if x is not None] if updates or (updates is None and switch != "training") else []
    )


def copy_back_statistics(func: Any, given: Any, used: Any) -> None:
    """A repair hands a norm copies of its statistics, and the originals must get what it writes to them."""
    for original, copy in zip(updated_statistics(func, *given), updated_statistics(func, *used), strict=True):
        if copy is not original:
            original.copy_(copy)


def common_dtype(
    floats: list[torch.Tensor],
    module_dtype: torch.dtype,
    destination: torch.Tensor | None,
    statistics: list[torch.Tensor],
) -> torch.dtype:
    """That of a write's destination, else the widest parameter's, or the module's if there is none.

    It is as wide as the running statistics that the call updates, since narrower copies would lose updates.
    """
    if destination is not None:
        return destination.dtype if is_convertible(destination) else floats[0].dtype
    parameters = [tensor.dtype for tensor in floats if isinstance(tensor, nn.Parameter)]
    common = parameters[0] if parameters else module_dtype
    for dtype in parameters + [tensor.dtype for tensor in statistics]:
        common = torch.promote_types(common, dtype)
    return common


def call_with_foresight(
    func: Any, arguments: Any, destination: torch.Tensor | None, module_dtype: torch.dtype, saved: tuple[str, ...]
) -> Any:
    given, writes = arguments, destination is not None
    name = _stem(getattr(func, "__name__", ""))
    floats = [leaf for leaf in pytree.tree_leaves(arguments) if is_convertible(leaf)]
    if not floats:
        return func(*arguments[0], **arguments[1])

    dtype, result_dtype = floats[0].dtype, None
    if dtype in HALVES and (name in _TAKE_CONSTANTS or f"constant_overflow {name}" in saved):
        arguments = pytree.tree_map(lambda x: saturated(x, floats[0].dtype), arguments)
    elif dtype in HALVES and name == "__setitem__":
        arguments = ((*arguments[0][:2], saturated(arguments[0][2], dtype)), arguments[1])
    if any(x.dtype != dtype for x in floats) and _refuses_mixed(name, floats, saved):
        dtype = common_dtype(floats, module_dtype, destination, updated_statistics(func, *arguments))
        arguments, result_dtype = cast_floats(arguments, dtype), None if writes else module_dtype
    lacks_kernel = name in _WITHOUT_HALF or name.startswith("fft_") or f"no_kernel {name}" in saved
    if dtype in HALVES and lacks_kernel and not writes:
        arguments, result_dtype = cast_floats(arguments, torch.float32), result_dtype or dtype
        with torch.autocast(floats[0].device.type, enabled=False):
            result = func(*arguments[0], **arguments[1])
    else:
        result = func(*arguments[0], **arguments[1])
    copy_back_statistics(func, given, arguments)
    return result if result_dtype is None else cast_floats(result, result_dtype)
