"""The models of a watched process, with a name and an index for each of their modules. It keeps none of them alive."""

import inspect
import itertools
import json
import weakref
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from halfwise._torch_compat import DTYPE_CODES, buffer_table, is_compiled_wrapper, parameter_table
from halfwise._torch_hooks import optimizers
from halfwise.base.dtypes import dtype_name
from halfwise.base.model_state import describe_model, own_tensors
from halfwise.base.wrappers import bare, unwrapped
from halfwise.errors import HalfwiseError
from halfwise.live.applying import refuse_fixed_dtypes
from halfwise.live.plans import parse_plan
from halfwise.runtime import convert_model, modules_matching, resolve_rules
from halfwise.watching.finding import model_around, model_with, trained_by
from halfwise.watching.library import Owned, Probe, Rows
from halfwise.watching.link import Outbox

_MOST_MODELS = 64
_MOST_SEARCHES = 16  # some programs copy their model in every step


class PlanFailure(HalfwiseError):
    """The plan of `watch --plan` does not fit the program, which must not run on without it."""


@dataclass
class Model:
    name: str
    """The first part of its modules' paths, which is empty for the program's main model."""
    kind: type
    root: "weakref.ref[nn.Module]"
    owners: list[tuple["weakref.ref[nn.Module]", int]] = field(default_factory=list)
    """The modules with tensors of their own, and their indices."""
    plan: dict[str, Any] = field(default_factory=dict)
    """The plan that the model has been given, in the form of a plan file."""

    def is_trained(self) -> bool:
        trained = set[int]().union(*map(trained_by, optimizers))
        return any(id(parameter) in trained for parameter, _ in self.tensors(parameter_table))

    def tensors(self, table: Any) -> list[Owned]:
        """Returns the tensors in each module's `parameter_table` or `buffer_table`."""
        living = [(module, index) for reference, index in self.owners if (module := reference()) is not None]
        return [(x, index) for module, index in living for x in table(module).values() if x is not None]


def _describe_tensor(tensor: torch.Tensor) -> dict[str, Any] | None:
    if nn.parameter.is_lazy(tensor) or tensor.dtype not in DTYPE_CODES or tensor.is_nested:
        return None
    return {"dtype": dtype_name(tensor.dtype), "shape": [*tensor.shape]}


def _has_parameters(module: nn.Module) -> bool:
    return any(parameter is not None for parameter in parameter_table(module).values())


class Models:
    """Tells the watching program about each new model, and gives the model the plan that comes in answer."""

    def __init__(self, probe: Probe, outbox: Outbox) -> None:
        self.indices: dict[int, int] = {}
        """By the modules' ids."""
        self._probe, self._outbox = probe, outbox
        self._models: dict[str, Model] = {}
        self._index_of_path: dict[str, int] = {}
        self._name_of_index: dict[int, str] = {}
        self._references: dict[int, weakref.ref[nn.Module]] = {}
        self._searches = 0
        self._searched: set[int] = set()
        """The ids of the parameters that lie in no module."""

    def of_call(self, module: nn.Module) -> Model | None:
        """Returns the model that an outermost call belongs to, or None if only the calls within it can be a model's."""
        if model := self._home_of(module):
            return model
        if isinstance(module, nn.parallel.DistributedDataParallel):
            return None
        inner = unwrapped(module)
        if not self._home_of(inner):
            if all(self._home_of(part) for part in inner.modules() if _has_parameters(part)):
                return None
            self._searches += 1
            self.add(model_around(inner, optimizers) if self._searches <= _MOST_SEARCHES else inner)
        if model := self._home_of(inner):
            self._follow(module, self.indices[id(inner)])
        return model

    def find_owners(self, parameters: set[int]) -> bool:
        """Adds the model of trained parameters whose modules no call has shown. Returns True if it has found one."""
        if parameters <= self._searched or self._searches >= _MOST_SEARCHES:
            return False
        self._searches += 1
        if (found := model_with(parameters)) is None:
            self._searched |= parameters
            return False
        known = self._home_of(found)
        root = known.root() if known else None
        self.add(found if root is None else root)
        return True

    def add(self, root: nn.Module, is_main: bool = False) -> None:
        """Follows a model, or the modules that a known one has gained. It replaces the known models within it."""
        parts = [*root.modules()]
        identities = {id(part) for part in parts}
        within = [model for model in self._models.values() if id(model.root()) in identities]
        earlier = next((model for model in within if model.root() is root), None)
        for model in within:
            del self._models[model.name]
        name = "" if is_main else earlier.name if earlier else self._name_for(root)
        if name is None:
            return
        model = self._models[name] = Model(name, type(root), weakref.ref(root), plan=earlier.plan if earlier else {})
        wrappers = [part for part in parts if unwrapped(part) is not part]
        with bare(root) if wrappers else nullcontext():
            self._announce(model, root)
            if (answer := self._outbox.answer()) and not earlier:
                self._apply_plan(model, root, answer)
        for wrapper in filter(is_compiled_wrapper, wrappers):
            self._follow(wrapper, self.indices[id(unwrapped(wrapper))])
        for table in (parameter_table, buffer_table):
            ready = [owned for owned in model.tensors(table) if not nn.parameter.is_lazy(owned[0])]
            self._probe.call("AddWeights", Rows(ready), table is buffer_table)

    def check_plan(self) -> None:
        """Raises if a rule of the plan matches nothing in any of the models."""
        if self._outbox.has_plan:
            self._outbox.send(type="check_plan")
            if error := self._outbox.answer().get("error"):
                raise PlanFailure(error)

    def parameters(self) -> dict[int, Owned]:
        """Returns the parameters of all models by their ids. FSDP changes them from one moment to the next."""
        found: dict[int, Owned] = {}
        for model in self._models.values():
            for owned in model.tensors(parameter_table):
                found.setdefault(id(owned[0]), owned)
        return found

    def buffers(self) -> list[Owned]:
        return [owned for model in self._models.values() for owned in model.tensors(buffer_table)]

    def _home_of(self, module: nn.Module) -> Model | None:
        model = self._models.get(self._name_of_index[self.indices[id(module)]]) if id(module) in self.indices else None
        return model if model and model.root() is not None else None

    def _name_for(self, root: nn.Module) -> str | None:
        """The main model is the first that is trained. A model takes the name of a deleted one of its class."""
        trained = set[int]().union(*map(trained_by, optimizers))
        trains = not trained or any(id(x) in trained for x in root.parameters()) or model_with(trained) is None
        names = [type(root).__name__, *(f"{type(root).__name__}_{number}" for number in range(2, _MOST_MODELS))]
        for name in itertools.chain([""] * trains, names):
            if (taken := self._models.get(name)) is None or (taken.root() is None and taken.kind is type(root)):
                return name
        return None

    def _announce(self, model: Model, root: nn.Module) -> None:
        outline = describe_model(root, _describe_tensor, model.name)
        outline["indices"] = []
        seen = set()
        for described, (_, module) in zip(outline["modules"], root.named_modules(remove_duplicate=False), strict=True):
            index = self._index_of_path.setdefault(described["path"], len(self._index_of_path))
            outline["indices"].append(index)
            self._name_of_index[index] = model.name
            if id(module) not in seen:
                seen.add(id(module))
                self._follow(module, index)
                model.owners += [(weakref.ref(module), index)] if own_tensors(module) else []
        first = next(itertools.chain(root.parameters(), root.buffers()), None)
        device = "cpu" if first is None else str(first.device)
        self._outbox.send(
            type="model",
            device=device,
            inputs=[*inspect.signature(root.forward).parameters]
            if not isinstance(root, torch.jit.ScriptModule)
            else [],
            **outline,
        )

    def _follow(self, module: nn.Module, index: int) -> None:
        key, indices, references = id(module), self.indices, self._references
        indices[key] = index
        references[key] = weakref.ref(module, lambda _: (indices.pop(key, None), references.pop(key, None)))

    def _apply_plan(self, model: Model, root: nn.Module, answer: dict[str, Any]) -> None:
        if "error" in answer:
            raise PlanFailure(answer["error"])
        plan = parse_plan(json.dumps(answer["plan"]), "The plan")
        resolution = resolve_rules(root, plan.rules, outer=model.name and f"{model.name}.")
        try:
            refuse_fixed_dtypes(root, resolution)
        except HalfwiseError as error:
            raise PlanFailure(error) from None
        convert_model(root, plan, resolution, repair=True)
        model.plan = {
            "rules": [rule for rule in answer["plan"]["rules"] if rule["match"] not in resolution.unmatched],
            "autocast": answer["plan"].get("autocast"),
            "no_autocast": [match for match in plan.no_autocast if modules_matching(match, resolution.names)],
        }
