"""Divides what one process does into steps, and shows each part to the probe."""

import functools
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import nn
from torch.optim import Optimizer

from halfwise._torch_hooks import addresses_of, is_in_backward, is_tracing, listening, optimizers, version_of
from halfwise.base.tensors import tensors_in
from halfwise.base.wrappers import unwrapped
from halfwise.data.batches import Batch
from halfwise.errors import BAD_INPUT, HalfwiseError
from halfwise.runtime import skip_frames
from halfwise.watching.held_calls import HeldCalls
from halfwise.watching.library import Owned, Probe, Tensors
from halfwise.watching.link import Outbox, failure_message
from halfwise.watching.models import Models, PlanFailure
from halfwise.watching.refusals import Refusals
from halfwise.watching.snapshots import Evidence, Snapshots
from halfwise.watching.updates import Gradients, Update, describe_optimizer, parameters_of, with_optimized

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_EVALUATIONS_BETWEEN_WAITS = 8
"""A validation has no update before which to wait for the GPU, and its calls are not held for long."""


def _guarded(
    method: Callable[Concatenate["Session", Parameters], Result],
) -> Callable[Concatenate["Session", Parameters], Result | None]:
    """Serves one thread at a time, and turns any failure into the end of the watching."""

    @functools.wraps(method)
    def guarded(session: "Session", /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result | None:
        with session.lock:
            try:
                return None if session.is_paused or session.has_ended else method(session, *args, **kwargs)
            except PlanFailure as error:
                session.end(type="plan_failure", message=str(error))
                _stop_program(BAD_INPUT)
            except Exception as error:
                session.end(**failure_message(error))
            return None

    skip_frames([guarded], with_callees=True)
    return guarded


def _stop_program(status: int) -> None:
    if threading.current_thread() is not threading.main_thread():
        os.kill(os.getpid(), signal.SIGTERM)
    raise SystemExit(status)


@dataclass
class _Step:
    number: int
    is_watched: bool
    """Whether its operators are scanned."""
    start: float | None = None
    called: frozenset[int] = frozenset()
    """The modules that the program itself has called."""
    versions: dict[int, int] = field(default_factory=dict)
    """Once a backward pass has begun, the versions of the parameters then, if no optimiser has shown itself."""
    evaluations: int = 0
    """The number of calls without gradients."""
    has_backward: bool = False
    gradients: Gradients = field(default_factory=Gradients)
    is_judged: bool = False
    is_doubtful: bool = False
    """Whether its gradients are not finite, so that the next step is watched."""
    optimizers: frozenset[int] = frozenset()
    scale: torch.Tensor | None = None


class Session:
    """The listener of one process. A step ends with an optimiser's step, or else with a call of a model."""

    def __init__(
        self,
        probe: Probe,
        outbox: Outbox,
        every: int = 1,
        snapshots: Snapshots | None = None,
        stops_on_fault: bool = False,
    ) -> None:
        self.lock = threading.RLock()
        self.is_paused = self.has_ended = False
        self.failure = ""
        self.models = Models(probe, outbox)
        self.indices, self.enter_module, self.leave_module = self.models.indices, probe.enter_module, probe.leave_module
        self._probe, self._outbox, self._every = probe, outbox, every
        self._snapshots, self._stops_on_fault = snapshots, stops_on_fault
        self._held, self._refusals = HeldCalls(), Refusals(probe)
        self._trains = self._has_backward = self._has_updated = self._has_checked_plan = False
        self._scaling: tuple[Any, Any, torch.Tensor | None] | None = None
        self._stepping: list[tuple[Optimizer, bool]] = []
        """The optimisers whose steps are under way, the outermost first, and whether a loss scaler guards each."""
        self._update: Update | None = None
        self._closures = self._closure_depth = 0
        self._previous: _Step | None = None
        self._is_observing: bool | None = None
        self._begin_step(_Step(0, True))

    # Calls

    @_guarded
    def adopt(self, model: nn.Module) -> None:
        """Follows a model that the user has named, as the main one."""
        self.models.add(model, is_main=True)

    @_guarded
    def prepare(self, model: nn.Module) -> None:
        self.models.of_call(unwrapped(model))

    @_guarded
    def begin_call(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if is_in_backward() or is_tracing() or not (model := self.models.of_call(module)):
            return False
        index = self.indices[id(module)]
        if self._stepping and not self._closure_depth:  # the optimiser has raised
            self._leave_update()
        self._refusals.forget()
        self._end_step_without_optimizer(index)
        if not self._trains and torch.is_grad_enabled() and optimizers and (module.training or model.is_trained()):
            self._trains = True
            self._outbox.send(type="training")
            self._begin_step(_Step(0, True))
        self._step.start = self._step.start or time.perf_counter()
        self._step.called |= {index}
        self._observe(self._step.is_watched)
        number = self._probe.call("AddInputs", index, Tensors(tensors_in((args, kwargs))))
        if self._snapshots:
            self._held.hold(number, model, module, Batch(args, kwargs))
        return True

    @_guarded
    def abandon_call(self) -> None:
        self.leave_module()
        self._held.clear()  # a snapshot would run the whole loop again

    @_guarded
    def note_compiled(self, index: int, result: Any) -> None:
        self._probe.call("AddCompiledResults", index, Tensors(tensors_in(result)))

    @_guarded
    def end_call(self, index: int, result: Any) -> None:
        outputs = Tensors(tensors_in(result))
        has_gradients = any(output.requires_grad for output in outputs)
        self._probe.call("AddOutputs", index, outputs, has_gradients)
        self._observe(
            self._step.is_watched or has_gradients
        )  # a loss has few operators, and may never be differentiated
        self._held.end_call(result if has_gradients else None)
        if has_gradients and not self._trains and not self._has_backward and self._probe.call("HasDoubtfulOutput"):
            self._held.keep_model()  # the step may end only with the program
        if has_gradients or self._trains or self._has_backward:
            self._step.evaluations += not has_gradients
            if not has_gradients and self._step.evaluations % _EVALUATIONS_BETWEEN_WAITS == 0:
                self._probe.call("Settle")
            self._attend_to_alarm()
        else:
            self._end_step(waits=True)
            self._held.clear()

    @_guarded
    def note_error(self, error: BaseException, index: int = -1) -> None:
        self._refusals.note(error, index, self._step.number, self._is_updating())

    # Backward passes

    @_guarded
    def note_scaling(self, loss: Any, scaled: Any, scale: torch.Tensor | None) -> None:
        """Hears that the next backward pass has a loss scale. `scaled` is `loss` times that, if both are known."""
        self._scaling = loss, scaled, scale

    @_guarded
    def begin_backward(self, losses: Any) -> None:
        if is_tracing():
            return
        (loss, scaled, scale), self._scaling = self._scaling or (None, None, self._step.scale), None
        self._end_step_without_optimizer(None)
        step, parameters, self._has_backward = self._step, with_optimized(self.models.parameters()), True
        step.start, step.has_backward, step.scale = step.start or time.perf_counter(), True, scale
        step.is_judged = False
        step.versions = {} if self._has_updated else {key: version_of(x) for key, (x, _) in parameters.items()}
        step.gradients.before_backward(parameters)
        values = Tensors(tensors_in(loss if losses is scaled else losses))
        if scale is not None and losses is not scaled:
            values = Tensors(value.detach() / scale for value in values)
        self._probe.call("AddLoss", values, *addresses_of([scale]), self._closures <= 1)
        self._observe(step.is_watched)
        self._attend_to_alarm()

    @_guarded
    def end_backward(self) -> None:
        if is_tracing():
            return
        self._add_gradients(with_optimized(self.models.parameters()))
        if not optimizers and not self._has_updated and self._step.scale is None:  # the program updates by hand
            self._judge(is_protected=False)

    @_guarded
    def drop_gradients(self) -> None:
        """Ends the step if the program has left its update out because the gradients are not finite."""
        step = self._step
        if step.has_backward and not step.is_judged and not self._stepping:
            self._end_step_without_optimizer(None)
            if step is self._step and not self._probe.call("HasFiniteGradients"):
                self._judge(is_protected=True)
                self._end_step()

    # Updates

    @_guarded
    def enter_step(self, optimizer: Optimizer, is_protected: bool, has_closure: bool) -> None:
        self._stepping.append((optimizer, is_protected))
        if len(self._stepping) > 1:
            return
        step, previous = self._step, self._previous
        if step.start is None and previous and previous.optimizers and id(optimizer) not in previous.optimizers:
            self._begin_step(previous)  # a further optimiser, after the same backward pass
        self._step.optimizers |= {id(optimizer)}
        if not has_closure:
            self._begin_update()

    @_guarded
    def enter_closure(self) -> None:
        self._closure_depth += 1
        if self._closure_depth == 1:
            self._closures += 1
            self._probe.call("SetUpdating", False)
            self._observe(self._step.is_watched)

    @_guarded
    def leave_closure(self) -> None:
        self._closure_depth = max(self._closure_depth - 1, 0)
        if self._stepping and not self._closure_depth:
            self._begin_update()

    @_guarded
    def leave_step(self) -> None:
        if len(self._stepping) != 1:
            del self._stepping[-1:]
            return
        if self._update:
            self._update.check(self.models.buffers())
        self._leave_update()
        self._end_step()

    def _begin_update(self) -> None:
        (optimizer, is_protected), step = self._stepping[0], self._step
        if not self._has_updated:
            self._trains = self._has_updated = True
            self._outbox.send(type="optimizer", **describe_optimizer(optimizer))
        if not step.has_backward:  # the gradients have come from `torch.autograd.grad`
            step.start, step.has_backward = step.start or time.perf_counter(), True
            known = self.models.parameters()
            self._add_gradients({id(x): known.get(id(x), (x, -1)) for x in parameters_of(optimizer)})
        if not step.is_judged:
            self._judge(is_protected)
        if not (is_protected and step.is_doubtful) and not self._update:
            self._update = Update(self._probe, optimizer, self.models.parameters(), step.is_watched)
        self._probe.call("SetUpdating", True)
        self._observe(self._update is not None and self._update.needs_operators())

    def _leave_update(self) -> None:
        self._stepping, self._update, self._closures = [], None, 0
        self._probe.call("SetUpdating", False)
        self._observe(self._step.is_watched)

    def _is_updating(self) -> bool:
        return bool(self._stepping) and not self._closure_depth

    def _add_gradients(self, parameters: dict[int, Owned]) -> None:
        gradients = self._step.gradients
        gradients.after_backward(parameters)
        if self.models.find_owners({key for key in gradients.changed if key in parameters and parameters[key][1] < 0}):
            parameters = with_optimized(self.models.parameters())
        gradients.scan(self._probe, parameters)

    def _judge(self, is_protected: bool) -> None:
        """Waits for the GPU, and deals with a fault while the weights are still sound."""
        self._check_plan()
        step = self._step
        step.is_judged, step.is_doubtful = True, not self._probe.call("HasFiniteGradients")
        if step.is_doubtful and not step.is_watched and not is_protected:
            parameters = with_optimized(self.models.parameters()).values()
            self._probe.call(
                "RecheckGradients", Tensors(x.grad for x, _ in parameters if x.is_leaf and x.grad is not None)
            )
        self._probe.call("BeforeUpdate", is_protected)
        self._attend_to_alarm()

    # Steps

    def _begin_step(self, step: _Step) -> None:
        self._step = step
        self._probe.call("SetStep", step.number, step.is_watched)
        self._observe(step.is_watched)

    def _end_step_without_optimizer(self, called: int | None) -> None:
        """Ends the step if the program has gone on to the next: it repeats a call, or has changed the weights."""
        step = self._step
        now = self.models.parameters() if step.versions and not self._has_updated else {}
        is_updated = any(version_of(x) != step.versions.get(key, version_of(x)) for key, (x, _) in now.items())
        if is_updated or (called in step.called and not self._trains and (step.has_backward or not self._has_backward)):
            if step.has_backward and not step.is_judged:
                self._judge(is_protected=step.scale is not None)
            self._end_step(waits=not step.is_judged)

    def _end_step(self, waits: bool = False, counts: bool = True) -> None:
        step = self._previous = self._step
        self._check_plan()
        self._probe.call("EndStep", time.perf_counter() - step.start if step.start else 0, counts)
        if waits:
            self._probe.call("Settle")
        self._attend_to_alarm()
        self._probe.send_messages(self._outbox)
        self._held.end_step()
        self._begin_step(_Step(step.number + 1, step.is_doubtful or (step.number + 1) % self._every == 0))

    def _observe(self, observes: bool) -> None:
        if observes != self._is_observing:
            self._is_observing = observes
            self._probe.call("Observe", observes)

    def _check_plan(self) -> None:
        if not self._has_checked_plan:
            self._has_checked_plan = True
            self.models.check_plan()

    # Faults

    def _attend_to_alarm(self) -> None:
        if not (alarm := self._probe.json_of("TakeAlarm")):
            return
        if "failure" in alarm:
            raise HalfwiseError(alarm["failure"])
        self._probe.send_messages(self._outbox)
        is_grave = alarm["symptom"] not in ("zeros", "stall")
        if not alarm["is_from_other_rank"]:
            is_after_update = alarm["symptom"] in ("weights", "stall")
            call = self._held.numbered(alarm["call"])
            scale = 1.0 if self._step.scale is None else float(self._step.scale)
            evidence = Evidence(call, alarm["step"], is_after_update, scale if alarm["is_in_backward"] else None)
            self._write_snapshot(evidence, "grave" if is_grave else "mild", may_fork=True)
        if self._stops_on_fault:
            if alarm["is_from_other_rank"] and self._snapshots:
                self._snapshots.wait_for_other_rank()
            self._probe.call("EndStep", 0, self._step is not self._previous)
            self._probe.call("Settle")
            self._probe.send_messages(self._outbox)
            self.end(type="stopped")
            _stop_program(1)

    def _write_snapshot(self, evidence: Evidence, kind: str, may_fork: bool) -> None:
        if self._snapshots:
            has_collectives = self._probe.call("HasCollectives")
            with self._snapshots.claimed(kind) as is_first, listening(None):
                if is_first:
                    self._outbox.send(**self._snapshots.write(evidence, has_collectives, may_fork))

    # The session

    def set_paused(self, is_paused: bool) -> None:
        self.is_paused = is_paused
        self._probe.call("Observe", bool(self._is_observing) and not is_paused and not self.has_ended)

    @_guarded
    def flush(self) -> None:
        """Waits for the GPU, and sends all that has been measured."""
        self._probe.call("Settle")
        self._attend_to_alarm()
        self._probe.send_messages(self._outbox)

    @_guarded
    def close(self, fatal: BaseException | None) -> None:
        """Sends the last step, and explains the error that ends the program, if there is one."""
        step, self._stops_on_fault = self._step, False
        refusal = self._refusals.at_exit(fatal, step.number, self._is_updating())
        if step.has_backward and not step.is_judged:
            self._judge(is_protected=step.scale is not None)
        if step.start is not None:  # an evaluation after the last update is no step
            self._end_step(counts=not self._has_updated or (step.has_backward and not refusal))
        self.flush()
        if refusal:
            self._outbox.send(type="refusal", **refusal)
            self._write_snapshot(Evidence(self._held.numbered(None), step.number), "refusal", may_fork=False)
        self.end()

    def end(self, **message: Any) -> None:
        """Stops the watching, and sends a last message if the watching program is still there."""
        self.has_ended, self.failure = True, message.get("message", "")
        self.set_paused(True)
        self.indices.clear()
        self._held.clear()
        with suppress(OSError):
            if message:
                self._outbox.send(**message)
