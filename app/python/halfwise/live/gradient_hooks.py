"""Finds the backward hooks that may change a gradient. Hooks that only log one leave training as it is."""

import dis
import functools
import inspect
import itertools
from collections.abc import Iterable
from typing import Any

from torch import nn

from halfwise._torch_compat import backward_hooks, global_backward_hooks, unwrapped_hook

# Functions that return None, so that a hook which consists of one call of them changes nothing.
_RECORDERS = {"append", "extend", "update", "print", "write", "log_metrics", "add_scalar", "add_histogram"}


def _function_of(hook: Any) -> Any:
    hook = unwrapped_hook(hook)
    if isinstance(hook, functools.partial):
        return _function_of(hook.func)
    return hook if inspect.isroutine(hook) else type(hook).__call__


def hook_name(hook: Any) -> str:
    return str(getattr(_function_of(hook), "__qualname__", "?")).rpartition("<locals>.")[2]


def _writes_in_place(step: dis.Instruction) -> bool:
    """Whether the instruction writes in place, as in `gradient.clamp_(...)`, `gradient.data = x` or `gradient *= 2`."""
    name = step.argval if isinstance(step.argval, str) else ""
    is_method = step.opname in ("LOAD_METHOD", "LOAD_ATTR") and name.endswith("_") and not name.endswith("__")
    is_operator = step.opname.startswith("INPLACE_") or (step.opname == "BINARY_OP" and step.argrepr.endswith("="))
    return is_method or is_operator or (step.opname == "STORE_ATTR" and name in ("data", "grad"))


def may_change_gradient(hook: Any) -> bool:
    """Whether a hook may change a gradient, judged from its bytecode. A call would show only one of its branches."""
    function = _function_of(hook)
    code = getattr(function, "__code__", None)
    if code is None:
        return getattr(function, "__name__", "") not in _RECORDERS
    steps = list(dis.get_instructions(code))
    parameters = set(code.co_varnames[: code.co_argcount]) - {"self"}
    if any(map(_writes_in_place, steps)) or _assigns_to_item(steps, parameters):
        return True
    if code.co_name == "<lambda>" and _RECORDERS & set(code.co_names):
        return any(step.is_jump_target for step in steps) or not steps[-2].opname.startswith("CALL")

    # A tensor's hook may hand its gradient back as it came. A module's hook has several, and could swap them.
    is_rebound = any(step.opname == "STORE_FAST" and step.argval in parameters for step in steps)
    unchanged = parameters if len(parameters) == 1 and not is_rebound else set()
    for before, step in itertools.pairwise(steps):
        gives_none = before.opname == "LOAD_CONST" and before.argval is None
        gives_same = before.opname.startswith("LOAD_FAST") and before.argval in unchanged
        if step.opname == "RETURN_VALUE" and (step.is_jump_target or not (gives_none or gives_same)):
            return True
    return False


def _assigns_to_item(steps: list[dis.Instruction], parameters: set[str]) -> bool:
    """Whether the code assigns to an item of a parameter, as in `gradient[0] = 0` but not in `norms[name] = x`."""
    for index, step in enumerate(steps):
        if step.opname not in ("STORE_SUBSCR", "STORE_SLICE"):
            continue
        # Backwards past the index, to the instruction that loads the container.
        operands = 2 if step.opname == "STORE_SUBSCR" else 3
        for earlier in reversed(steps[:index]):
            operands -= dis.stack_effect(earlier.opcode, earlier.arg)
            if operands <= 0:
                if earlier.opname != "LOAD_GLOBAL" and earlier.argval in parameters:
                    return True
                break
    return False


def _changing(hooks: list[Any]) -> list[str]:
    return [hook_name(hook) for hook in hooks if may_change_gradient(hook)]


def registered_hooks(owners: Iterable[Any]) -> list[str]:
    """Describes the hooks on the modules among `owners` and their subtrees that may change a gradient.

    An entry reads like "the hook clip on fc.weight".
    """
    found = [f"the hook {name} on every module" for name in _changing(global_backward_hooks())]
    for owner in owners:
        if not isinstance(owner, nn.Module):
            continue
        trained = [(path, x) for path, x in owner.named_parameters() if x.requires_grad]
        for path, part in [*owner.named_modules(), *trained]:
            names = _changing(backward_hooks(part))
            found += [f"the hook {name} on {path or type(owner).__name__}" for name in names]
    return found
