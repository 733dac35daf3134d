"""`halfwise bench`: measures time and peak memory in eager PyTorch, with the code that "Copy as Python" gives."""

import gc
import statistics
import time
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from halfwise._torch_compat import TO_COPY, TorchDispatchMode, pytree
from halfwise.base.dtypes import dtype_named
from halfwise.base.model_state import replace_tensors
from halfwise.base.progress import Progress
from halfwise.base.user_code import quiet
from halfwise.data.batches import Batch
from halfwise.errors import first_line
from halfwise.live.subjects import Subject, prepared, split_target
from halfwise.live.workloads import Workload
from halfwise.runtime import is_convertible

_SECONDS_PER_VARIANT = 1.5
_MOST_PASSES = 200
_FEWEST_GPU_PASSES = 10


class _AllocationCounter(TorchDispatchMode):
    """A mode that counts the casts, and the bytes of the operators' results for as long as those live."""

    def __init__(self) -> None:
        super().__init__()
        self.live = self.peak = self.casts = 0
        self._storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def _release(self, size: int) -> None:
        self.live -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is TO_COPY and is_convertible(args[0]) and is_convertible(result):
            self.casts += result.dtype != args[0].dtype
        for tensor in pytree.tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
                storage = tensor.untyped_storage()
                if storage not in self._storages:
                    self._storages.add(storage)
                    self.live += storage.nbytes()
                    weakref.finalize(storage, self._release, storage.nbytes())
        self.peak = max(self.peak, self.live)
        return result


def _one_pass(subject: Subject, batch: Batch, variant: dict[str, Any], code: str, device: torch.device) -> Any:
    """Applies `code` to a copy of the weights, and returns a function that makes one pass or one training step."""
    model, plan = subject.model, dict[str, Any]()
    exec(compile(code, "<plan>", "exec"), plan)
    replace_tensors(model, lambda tensor: tensor.to(device, copy=True))
    moved = batch.with_tensors([tensor.to(device, copy=True) for tensor in batch.tensors()])
    kwargs, target = split_target(moved.kwargs)

    def forward() -> Any:
        if not variant["autocast"]:
            return subject.call(*moved.args, **kwargs)
        with torch.autocast(device.type, dtype_named(variant["autocast"])):
            return subject.call(*moved.args, **kwargs)

    if not variant["train"]:
        plan["apply_plan"](model)
        return forward
    plan["forward"] = lambda *_: forward()
    loss = (lambda output: subject.loss_of(output, target)[0]) if subject.loss else None
    step = plan["make_training_step"](model, loss, lr=0.0)  # the weights stay, so every step does the same work
    return torch.enable_grad()(lambda: step(()))


def _seconds(work: Callable[[], Any], device: torch.device) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def _measure(
    subject: Subject, batch: Batch, variant: dict[str, Any], code: str, device: torch.device
) -> dict[str, Any]:
    on_gpu = device.type == "cuda"
    gc.collect()
    with prepared(subject):
        with _AllocationCounter() as counter:
            work = _one_pass(subject, batch, variant, code, device)
            _seconds(work, device)  # the first pass also makes the optimiser's state
            counter.peak, counter.casts = counter.live, 0
            watched = _seconds(work, device)
        if on_gpu:
            torch.cuda.reset_peak_memory_stats(device)
        # A slow CPU pass is not repeated: the time of the counted pass serves, as counting adds little to it.
        times = [watched] if watched > _SECONDS_PER_VARIANT * 2 and not on_gpu else []
        while len(times) < _FEWEST_GPU_PASSES * on_gpu or (
            sum(times) < _SECONDS_PER_VARIANT and len(times) < _MOST_PASSES
        ):
            times.append(_seconds(work, device))
    return {
        "seconds": statistics.median(times),
        "passes": len(times),
        "peak_bytes": torch.cuda.max_memory_allocated(device) if on_gpu else counter.peak,
        "casts": counter.casts,
    }


def _attempt(subject: Subject, batch: Batch, variant: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """Measures the variant's `code`, or its `repaired_code` if PyTorch raises. Returns the figures or the failure."""
    for key in ("code", "repaired_code"):
        try:
            with quiet():
                return _measure(subject, batch, variant, variant[key], device) | {"repaired": key != "code"}
        except torch.OutOfMemoryError:
            return {"failure": "It does not fit the device's memory."}
        except Exception as error:
            failure = f"PyTorch raises {first_line(error)}"
    return {"failure": failure}


def measure_variants(
    workload: Workload, variants: list[dict[str, Any]], name: str, progress: Progress
) -> dict[str, Any]:
    """Measures each variant on the workload's largest batch. `name` is the device."""
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        device = torch.device("cpu")
    workload.subject.model.to("cpu")  # so that only one variant's weights are on the GPU at a time
    batch = max(workload.batches, key=lambda batch: sum(tensor.numel() for tensor in batch.tensors()))
    results = []
    for index, variant in enumerate(variants):
        progress(
            index / len(variants), f"Measuring {variant['name']}, {'training' if variant['train'] else 'inference'}"
        )
        results.append(_attempt(replace(workload.subject, train=variant["train"]), batch, variant, device))
    inputs = batch.without_target()
    names = inputs.input_names(workload.subject.entry())
    return {
        "device": str(device),
        "torch": str(torch.__version__),
        "batch": ", ".join(f"{name} {[*x.shape]}" for name, x in zip(names, inputs.tensors(), strict=True)),
        "results": results,
    }
