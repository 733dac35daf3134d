"""One pass of a model over one batch in eager PyTorch, as `halfwise.apply` sets it up."""

import dataclasses
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import torch

from halfwise.backward_code import BackwardCode
from halfwise.batches import Batch
from halfwise.boundaries import closing_calls, install_boundaries
from halfwise.large_products import LargeProducts, WorkBegins
from halfwise.model_state import replace_tensors
from halfwise.plans import Plan, resolve
from halfwise.questions import AnswerRecorder, Answers
from halfwise.tracing import Subject, named_outputs, prepared, split_target
from halfwise.weight_copies import WeightCopies


class EagerPass(NamedTuple):
    outputs: list[torch.Tensor]
    answers: Answers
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
    """The model's outputs with PyTorch's own kernels, and the way that its branches went."""
    inputs = batch.copy()
    with _under_plan(subject, plan, copies):
        state = _random_state(inputs)
        with AnswerRecorder(inspect.currentframe()) as recorder:
            output = _call(subject, inputs)
        drew = not torch.equal(state, _random_state(inputs))
    return EagerPass([tensor for _, tensor in named_outputs(output)], recorder.answers, drew)


def find_answers(subject: Subject, batch: Batch, plan: Plan, stops_early: bool = False) -> Answers:
    """With `stops_early`, only those before the first large product. Most models ask about their masks alone."""
    inputs, recorder = batch.copy(), AnswerRecorder(inspect.currentframe())
    copies = WeightCopies(aligned=False)
    with _under_plan(subject, plan, copies), suppress(WorkBegins), LargeProducts(stops_early), recorder:
        _call(subject, inputs)
    return recorder.answers
