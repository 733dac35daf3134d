"""The jobs that the command line and the window send to Python. docs/formats.md lists their fields."""

import dataclasses
import platform
import sys
from collections.abc import Callable
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from halfwise.attaching.outlines import outline
from halfwise.attaching.source_writer import write_source
from halfwise.base.dtypes import dtype_named
from halfwise.base.user_code import explanation
from halfwise.capturing.captures import write_cached_capture, write_capture
from halfwise.capturing.rebinding import rebind
from halfwise.capturing.recordings import write_supplement
from halfwise.data.own_batches import OwnBatches
from halfwise.errors import BAD_INPUT, SYSTEM_FAILURE, HalfwiseError, SystemFailure, causes, first_line, lack_of_room
from halfwise.evaluation.data_views import view_data
from halfwise.evaluation.evaluating import Evaluation, Settings
from halfwise.live.benchmark import measure_variants
from halfwise.recording.passes import Conditions
from halfwise.recording.sites import Sites
from halfwise.runtime import is_device_failure
from halfwise.sources.opened_files import opened_files
from halfwise.watching.training import train
from halfwise.worker.export_jobs import EXPORT_JOBS
from halfwise.worker.job import Job, live_models

_sites = Sites()


def _describe(job: Job) -> dict[str, Any]:
    def version(package: str) -> str | None:
        try:
            return metadata.version(package)
        except metadata.PackageNotFoundError:
            return None

    readers = [] if job.fields.get("python") else ["datasets", "soundfile", "scikit-image"]  # only Halfwise's own reads
    packages = {name: version(name) for name in ("torch", "transformers", "timm", "diffusers", "peft", *readers)}
    versions = {"version": platform.python_version(), "torch": str(torch.__version__), "packages": packages}
    return versions | {"executable": sys.executable}


def _capture(job: Job) -> dict[str, Any]:
    with opened_files() if ".py" in job["source"] else nullcontext(list[str]()) as read:
        workload = job.workload()
    output = Path(job["output"])
    if output.exists() and any(map(output.samefile, read)):
        raise HalfwiseError(f"The capture would write over {output}, which the source reads. Name another file.")
    if job["complete"]:
        write_capture(workload, output, True, True, job["link_weights"], job.progress)
    else:
        live_models[str(output)] = write_cached_capture(workload, output, _sites, job.progress)
    weights = str(Path(workload.weights).absolute()) if workload.weights else ""
    return {"weights": weights, "hub_file": workload.hub_file, "read_files": read + workload.read_files}


def _rebind(job: Job) -> None:
    job.progress(-1, "Reading the weights and the inputs")
    rebind(Path(job["source"]), Path(job["output"]), job.path("weights"), job["weights_set"], job.path("inputs"))


def _load(job: Job) -> None:
    job.captured()


def _record(job: Job) -> None:
    captured = job.captured()
    torch.set_num_threads(job["threads"])  # kernels split their sums by the number of threads
    conditions = Conditions(
        job.plan(), job["device"], job["exact"], general=job["general"], needs_outputs=job["needs_outputs"]
    )
    write_supplement(captured, conditions, job["dtype"], Path(job["output"]), _sites, job.progress, job.check)


def _measure(job: Job) -> dict[str, Any]:
    return measure_variants(job.captured().workload, job["variants"], job["device"], job.progress)


def _evaluate(job: Job) -> None:
    settings = Settings(
        job.plan(),
        dtype_named(job["reference"]),
        job["device"],
        job["exact"],
        job.request().data_options(),
        job["metrics"],
        job["required"],
        job["max_new_tokens"],
        job["with_media"],
        Path(job["output"]),
        job["store_bytes"],
    )
    workload = job.captured().workload
    if job["data"] and job["only_sample"] and isinstance(workload.data, OwnBatches):  # it was made of that one sample
        workload = dataclasses.replace(job, fields=job.fields | {"only_sample": ""}).workload()
    Evaluation(workload, settings, job.checked_progress, lambda x: job.send(type="part", value=x), job.check).run()


def _train(job: Job) -> None:
    train(job.captured().workload, job.fields, lambda x: job.send(type="part", value=x), job.check)


def _view_data(job: Job) -> dict[str, Any]:
    wanted = dataclasses.replace(job, fields=job["wanted"]).request().data_options()
    return view_data(job.captured().workload, wanted, job.checked_progress)


_JOBS: dict[str, Callable[[Job], Any]] = {
    "describe": _describe,
    "capture": _capture,
    "rebind": _rebind,
    "load": _load,
    "record": _record,
    "measure": _measure,
    "evaluate": _evaluate,
    "train": _train,
    "view_data": _view_data,
    "outline": lambda job: outline(Path(job["code"]), job.path("weights"), job["weights_set"]),
    "attach": lambda job: write_source(job.fields),
    **EXPORT_JOBS,
}


def _gpu_advice(failure: BaseException) -> str:
    what = "ran out of memory" if "out of memory" in str(failure) else "is full or has failed"
    return (
        f"The GPU {what} in the model's Python. Check 'nvidia-smi', use smaller batches, or run on the CPU.\n"
        f"The cause: {first_line(failure)}"
    )


def perform(fields: dict[str, Any], send: Callable[..., None], check: Callable[[], None]) -> dict[str, Any]:
    """Does the job, and returns the message with its result or its failure."""
    try:
        return {"type": "result", "value": _JOBS[fields["type"]](Job(fields, send, check))}
    except SystemFailure as error:
        return {"type": "error", "status": SYSTEM_FAILURE, "message": str(error)}
    except Exception as error:
        if failure := next(filter(is_device_failure, causes(error)), None):
            return {"type": "error", "status": SYSTEM_FAILURE, "message": _gpu_advice(failure)}
        # A full disk may show in a download, or in the user's own code.
        if not isinstance(error, (HalfwiseError, ModuleNotFoundError)) or lack_of_room(error):
            raise
        return {"type": "error", "status": BAD_INPUT, "message": explanation(error)}
