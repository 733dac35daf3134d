"""Finds the model that a called module, or an optimiser's parameters, belong to. A module does not know its parent."""

import gc
import inspect
import traceback
from collections.abc import Iterable
from types import CodeType
from typing import TypeVar

from torch import nn
from torch.optim import Optimizer

from halfwise._torch_compat import MODULE_TABLES
from halfwise.base.user_code import is_model_code
from halfwise.base.wrappers import unwrapped

Kind = TypeVar("Kind")


def instances_of(kind: type[Kind]) -> list[Kind]:
    """Searches all objects of the process. `isinstance` would wake lazy proxies."""
    return [found for found in gc.get_objects() if issubclass(type(found), kind)]


def trained_by(optimizer: Optimizer) -> set[int]:
    """Returns the ids of the optimiser's parameters."""
    return {id(parameter) for group in getattr(optimizer, "param_groups", ()) for parameter in group["params"]}


def _whole_modules() -> list[nn.Module]:
    return [module for module in instances_of(nn.Module) if all(table in vars(module) for table in MODULE_TABLES)]


def _smallest_holder(parameters: set[int], candidates: Iterable[nn.Module]) -> nn.Module | None:
    """Returns the smallest module of those that have most of the parameters, or None if none has any."""

    def fit(module: nn.Module) -> tuple[int, int]:
        return sum(id(parameter) in parameters for parameter in module.parameters()), -len([*module.modules()])

    best = max(candidates, key=fit, default=None)
    return unwrapped(best) if best is not None and fit(best)[0] else None


def model_with(parameters: set[int]) -> nn.Module | None:
    return _smallest_holder(parameters, _whole_modules())


def _running_methods() -> list[CodeType]:
    """Returns the code of the program's own methods that this thread is within."""
    codes = [frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe())]
    return [code for code in codes if code.co_varnames[:1] == ("self",) and is_model_code(code.co_filename)]


def _has_method(module: nn.Module, code: CodeType) -> bool:
    method = getattr(type(module), code.co_name, None)
    return callable(method) and getattr(inspect.unwrap(method), "__code__", None) is code


def model_around(module: nn.Module, optimizers: Iterable[Optimizer]) -> nn.Module:
    """Returns the model that a called module is a part of, which may be the module itself.

    A module around it counts if one of its methods is running, such as `generate`, or if the module is trained
    together with its other parts. One that merely holds it, as an average of the weights does, is no model.
    """
    own, running = {id(parameter) for parameter in module.parameters()}, _running_methods()
    trained = own.union(*(others for others in map(trained_by, optimizers) if others & own))
    if trained == own and not running:  # the search takes a tenth of a second or more
        return module
    around = [other for other in _whole_modules() if any(part is module for part in other.modules())]
    owners = [other for other in around if any(_has_method(other, code) for code in running)]
    candidates = [module, *owners, _smallest_holder(trained, around)]
    return unwrapped(max((x for x in candidates if x is not None), key=lambda x: len([*x.modules()])))
