"""Every use of PyTorch's private API, which any release may change. Ruff refuses such a use in other modules.

The exception is `halfwise.runtime`: exports carry its text, so it can import nothing from the package.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch._dynamo.eval_frame import OptimizedModule
from torch._export.serde import serialize
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.experimental import proxy_tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._sympy.value_ranges import bound_sympy

__all__ = ["FakeTensorMode", "TorchDispatchMode", "bound_sympy", "pytree"]

# Modules

MODULE_TABLES = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")
"""The attributes in which a module keeps its tensors and its children."""


def parameter_table(module: nn.Module) -> dict[str, nn.Parameter | None]:
    """Returns the module's own dict of parameters. An assignment to it runs no hook and checks no name."""
    return module._parameters


def buffer_table(module: nn.Module) -> dict[str, torch.Tensor | None]:
    """Returns the module's own dict of buffers. An assignment to it runs no hook and checks no name."""
    return module._buffers


def child_table(module: nn.Module) -> dict[str, nn.Module | None]:
    """Returns the module's own dict of children. Unlike `named_children`, it has each name of a repeated child."""
    return module._modules


def non_persistent_buffers(module: nn.Module) -> set[str]:
    """Returns the module's own set of the names of the buffers that its state dict leaves out."""
    return module._non_persistent_buffers_set


COMPILED_CHILD = "_orig_mod"
"""The name under which the wrapper that `torch.compile` returns holds the model."""


def is_compiled_wrapper(module: nn.Module) -> bool:
    return isinstance(module, OptimizedModule)


# Autograd


def global_backward_hooks() -> list[Any]:
    """Returns the backward hooks that are registered on all modules at once."""
    tables = (nn.modules.module._global_backward_hooks, nn.modules.module._global_backward_pre_hooks)
    return [hook for table in tables for hook in table.values()]


def backward_hooks(owner: object) -> list[Any]:
    """Returns the hooks of a module or a tensor that run in the backward pass."""
    tables = ("_backward_hooks", "_backward_pre_hooks", "_post_accumulate_grad_hooks")
    return [hook for table in tables for hook in (getattr(owner, table, None) or {}).values()]


def unwrapped_hook(hook: Any) -> Any:
    """Returns the user's callable, which a module may have put in a wrapper when it was registered."""
    return hook.hook if isinstance(hook, nn.modules.module._WrappedHook) else hook


def view_base(tensor: torch.Tensor) -> torch.Tensor | None:
    """Returns the tensor that a view was made from, or None if `tensor` is no view."""
    return tensor._base


def without_function_modes() -> Any:
    """Returns a context in which no `TorchFunctionMode` sees any call."""
    return torch._C.DisableTorchFunction()


# Operators

TO_COPY = torch.ops.aten._to_copy.default
ASSERT_ASYNC = torch.ops.aten._assert_async.msg
ASSERT_TENSOR_METADATA = torch.ops.aten._assert_tensor_metadata.default


def is_operator(target: object) -> bool:
    """Whether a graph node's target is an operator with a schema, such as `aten.add.Tensor`."""
    return isinstance(target, torch._ops.OpOverload)


def operator_parameters(operator: Any) -> list[Any]:
    """Returns the parameters of an operator's schema, each with its `name` and `kwarg_only`."""
    return list(operator._schema.arguments)


# Tracing


def allowing_compiled_modules() -> Any:
    """Returns a context in which a trace may pass through a module that was compiled in place."""
    return torch._dynamo.config.patch(error_on_nested_fx_trace=False)


@contextmanager
def tracing_for_device(device: str | None) -> Iterator[None]:
    """Lets fake tensors stand on a type of device that need not be present."""
    # Tensors that the model keeps in plain attributes stay behind, and the engine moves them.
    with (
        torch._functorch.config.patch(fake_tensor_prefer_device_type=device),
        # The tracer would compute with small constants for real, on that device.
        mock.patch.object(proxy_tensor, "CONSTANT_NUMEL_LIMIT", -1),
    ):
        yield


@contextmanager
def as_if_with_gpu() -> Iterator[None]:
    """Keeps PyTorch from dropping the model's own `autocast("cuda")` blocks on a machine that has no GPU."""
    with (
        mock.patch.object(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False),
        mock.patch.object(torch.cuda, "is_bf16_supported", lambda *_, **__: True),
    ):
        yield


def size_conditions(program: ExportedProgram) -> list[str]:
    """Returns the program's own list of conditions on its inputs' sizes, as Python code. Changes to it are saved."""
    return program._guards_code


def refresh_size_conditions(program: ExportedProgram) -> None:
    """Writes `size_conditions` anew from the shape environment of the program's graph."""
    program._guards_code = torch.export.exported_program._convert_guards_to_code(program.graph_module)


# The schema of .pt2 files


def graph_in_schema(program: ExportedProgram) -> Any:
    """Returns the JSON of the program's graph module, without its weights."""
    serializer = serialize.GraphModuleSerializer(program.graph_signature, program.module_call_graph)
    return json.loads(serialize._to_json_bytes(serializer.serialize(program.graph_module)))


def tensor_meta_in_schema(tensor: torch.Tensor) -> Any:
    """Returns the JSON that describes the tensor's dtype, sizes and strides."""
    return json.loads(serialize._to_json_bytes(serialize.serialize_tensor_meta(tensor)))


def dtype_from_schema(number: Any) -> torch.dtype:
    return serialize.deserialize_scalar_type(number)


def layout_from_schema(number: Any) -> torch.layout:
    layout: torch.layout = serialize._SERIALIZE_TO_TORCH_LAYOUT[number]
    return layout


def memory_format_from_schema(number: Any) -> torch.memory_format:
    memory_format: torch.memory_format = serialize._SERIALIZE_TO_TORCH_MEMORY_FORMAT[number]
    return memory_format


# The pickles of torch.save

TENSOR_BUILDERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("torch._utils", "_rebuild_tensor"): torch._utils._rebuild_tensor,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_tensor_v3"): torch._utils._rebuild_tensor_v3,
    ("torch._utils", "_rebuild_parameter"): lambda data, *_: data,
    ("torch._utils", "_rebuild_parameter_with_state"): lambda data, *_: data,
    ("torch._tensor", "_rebuild_from_type_v2"): lambda build, _type, args, _state: build(*args),
}
"""For each function that a pickle names to build a tensor, one that builds a plain tensor and calls nothing else."""


def members_of_pickled_module(state: Any) -> dict[str, Any]:
    """Returns the parameters, persistent buffers and children in a module's pickled state. Empty for other states."""
    if not isinstance(state, dict) or "_modules" not in state:
        return {}
    hidden = state.get("_non_persistent_buffers_set", ())
    tables = [state.get(table, {}) for table in ("_parameters", "_buffers", "_modules")]
    return {name: member for table in tables for name, member in table.items() if name not in hidden}
