"""Puts the one live model under a plan for a batch, as `halfwise.apply` would, and then back as it was."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from halfwise.base.tensors import tensors_in
from halfwise.io.scratch import memory_budget
from halfwise.live.plans import check_no_autocast, resolve
from halfwise.live.stand_in import StandIn, StandingIn
from halfwise.live.subjects import Subject, prepared
from halfwise.recording.planned_weights import PlannedWeights
from halfwise.runtime import HALVES, Plan, closing_calls, install_boundaries

_NEED_NO_VALUES = {"dtype", "shape", "device", "ndim", "size", "dim", "numel", "is_floating_point", "requires_grad"}


def _budget(device: torch.device) -> float:
    """Returns the bytes for one copy of the weights. The plan, the reference and the stand-in may each hold one."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] * 0.55
    return memory_budget(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 8)


class _ConvertingWeights(StandingIn):
    """For weights beyond the budget: gives each its values for one call at a time."""

    def __init__(self, stand_in: StandIn | None, weights: PlannedWeights) -> None:
        super().__init__(stand_in)
        self._weights = weights

    def call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        if (func.__self__.__name__ if name == "__get__" else name) in _NEED_NO_VALUES:
            return func(*args, **kwargs)
        loaded = [x for x in tensors_in((args, kwargs)) if id(x) in self._weights.waiting and self._weights.load(x)]
        try:
            return super().call(func, args, kwargs)
        finally:
            for parameter in loaded:
                self._weights.unload(parameter)


class LiveRun:
    """The model under one plan. `check` is called often, and may raise to end the pass."""

    def __init__(
        self, subject: Subject, plan: Plan, device: torch.device, exact: bool, check: Callable[[], None]
    ) -> None:
        self._subject, self._plan, self._device, self._check = replace(subject, train=False), plan, device, check
        self._resolution = resolve(subject.model, plan)
        check_no_autocast(plan, self._resolution)
        on_cpu, self._budget = device.type == "cpu", _budget(device)
        self._weights = PlannedWeights(subject.model, self._resolution, device, on_cpu and not exact, self._budget)
        self._stand_in = None if exact else StandIn(on_cpu, cuda_autocast=True)

    def dtypes(self) -> Any:
        """Returns a value that is equal for two runs that compute alike."""
        model, resolution = self._subject.model, self._resolution
        tensors = [resolution.tensors.get(x, x.dtype) for x in (*model.parameters(), *model.buffers())]
        return tensors, resolution.modules, resolution.inputs, self._plan.autocast, resolution.roundings

    @contextmanager
    def active(self) -> Iterator[None]:
        model, gpus = self._subject.model, [self._device] * (self._device.type == "cuda")
        with prepared(self._subject), torch.random.fork_rng(gpus), self._weights.installed(), closing_calls():
            torch.manual_seed(0)
            install_boundaries(model, replace(self._plan, methods=self._subject.methods), self._resolution, repair=True)
            for module in model.modules():
                if (module is model or [*module.children()]) and not isinstance(module, torch.jit.ScriptModule):
                    module.register_forward_pre_hook(lambda *_: self._check())
            if self._weights.keeps_all:
                self._weights.load_all()
                self._widen_weights()
            mode = (
                StandingIn(self._stand_in)
                if self._weights.keeps_all
                else _ConvertingWeights(self._stand_in, self._weights)
            )
            with mode:
                yield

    def _widen_weights(self) -> None:
        if self._stand_in and self._device.type == "cpu" and not self._stand_in.widened and not self._plan.autocast:
            halves = [x for x in self._subject.model.parameters() if x.dtype in HALVES and x.dim() > 1]
            if 4 * sum(x.numel() for x in halves) <= self._budget:
                self._stand_in.widened = {id(x): x.detach().float() for x in halves}
