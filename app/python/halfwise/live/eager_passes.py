"""Runs one pass of a model over one batch in eager PyTorch, under a plan as `halfwise.apply` sets it up."""

import dataclasses
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import torch

from halfwise.base.model_state import replace_tensors
from halfwise.data.batches import Batch
from halfwise.live.backward_code import BackwardCode
from halfwise.live.guards import GuardRecorder, GuardValues
from halfwise.live.large_products import LargeProductReached, LargeProducts
from halfwise.live.plans import resolve
from halfwise.live.subjects import Subject, named_outputs, prepared, split_target
from halfwise.live.weight_copies import WeightCopies
from halfwise.runtime import Plan, closing_calls, install_boundaries


class EagerPass(NamedTuple):
    outputs: list[torch.Tensor]
    guard_values: GuardValues
    drew_random_numbers: bool


def _random_state(batch: Batch) -> torch.Tensor:
    gpus = {tensor.device for tensor in batch.tensors() if tensor.is_cuda}
    return torch.cat([torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)])


@contextmanager
def _under_plan(subject: Subject, plan: Plan, copies: WeightCopies) -> Iterator[None]:
    model = subject.model
    with prepared(subject):
        resolution = resolve(model, plan.rules)
        # With no plan the model keeps the hooks that it has, and raises where it would.
        if plan.rules or plan.autocast or subject.needs_repairs:
            install_boundaries(model, dataclasses.replace(plan, methods=subject.methods), resolution, repair=True)
        replace_tensors(model, lambda x: copies.of(x, resolution.tensors.get(x, x.dtype)))
        with BackwardCode(subject.train).followed():
            yield


def _call(subject: Subject, inputs: Batch) -> Any:
    kwargs, target = split_target(inputs.kwargs)
    with closing_calls():
        output = subject.call(*inputs.args, **kwargs)
    subject.loss_of(output, target)
    return output


def run_eagerly(subject: Subject, batch: Batch, plan: Plan, copies: WeightCopies) -> EagerPass:
    """Runs the batch with PyTorch's own kernels, and returns the outputs and the values of the guards."""
    inputs = batch.copy()
    with _under_plan(subject, plan, copies):
        state = _random_state(inputs)
        with GuardRecorder(inspect.currentframe()) as recorder:
            output = _call(subject, inputs)
        drew = not torch.equal(state, _random_state(inputs))
    return EagerPass([tensor for _, tensor in named_outputs(output)], recorder.guard_values, drew)


def record_guards(subject: Subject, batch: Batch, plan: Plan, stops_early: bool = False) -> GuardValues:
    """Runs the batch only for the values of its guards.

    With `stops_early`, the pass ends at the first large product, which suits the many models that only test masks.
    """
    inputs, recorder = batch.copy(), GuardRecorder(inspect.currentframe())
    copies = WeightCopies(aligned=False)
    with _under_plan(subject, plan, copies), suppress(LargeProductReached), LargeProducts(stops_early), recorder:
        _call(subject, inputs)
    return recorder.guard_values
