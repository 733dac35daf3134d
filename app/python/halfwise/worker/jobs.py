"""The jobs that the command line and the window send to Python. docs/formats.md lists their fields."""

import dataclasses
import json
import platform
from collections.abc import Callable
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from halfwise.attaching.outlines import outline
from halfwise.attaching.source_writer import write_source
from halfwise.base.collector import lasting_objects
from halfwise.base.user_code import explanation
from halfwise.capturing.captures import write_cached_capture, write_capture
from halfwise.capturing.rebinding import rebind
from halfwise.capturing.recordings import write_supplement
from halfwise.capturing.size_tracing import trace_sizes
from halfwise.errors import BAD_INPUT, SYSTEM_FAILURE, HalfwiseError, SystemFailure, lack_of_room
from halfwise.export.programs import Export
from halfwise.live.benchmark import measure_variants
from halfwise.live.captured import Captured, as_captured
from halfwise.live.plans import parse_plan
from halfwise.live.workloads import Workload
from halfwise.recording.passes import Conditions
from halfwise.recording.sites import Sites
from halfwise.runtime import Plan
from halfwise.sources.loading import load_source
from halfwise.sources.opened_files import opened_files
from halfwise.sources.request import Request

_live: dict[str, Captured] = {}
"""The model that this process has loaded, by the path of its capture. A process serves one model."""
_sites = Sites()


@dataclasses.dataclass
class Job:
    """The fields of one request, and the functions that send messages back and that raise if it is cancelled."""

    fields: dict[str, Any]
    send: Callable[..., None]
    check: Callable[[], None]

    def __getitem__(self, key: str) -> Any:
        return self.fields[key]

    def path(self, key: str) -> Path | None:
        return Path(self[key]) if self[key] else None

    def progress(self, fraction: float, stage: str) -> None:
        self.send(type="progress", fraction=fraction, stage=stage)

    def plan(self) -> Plan:
        return parse_plan(json.dumps(self["plan"]), "The plan")

    def workload(self) -> Workload:
        self.progress(-1, f"Loading {self['source']}")
        if ".py" in self["source"]:  # it may change the working directory
            paths = ("data", "inputs", "weights", "output", "capture", "program")
            self.fields |= {key: str(Path(self[key]).absolute()) for key in paths if self.fields.get(key)}
        given: dict[str, Any] = {
            x.name: self.path(x.name) if x.type == Path | None else self[x.name] for x in dataclasses.fields(Request)
        }
        with nullcontext() if ".py" in self["source"] else lasting_objects():  # the user's code may make much garbage
            return load_source(Request(**given), self["train"])

    def captured(self) -> Captured:
        if (capture := str(Path(self["capture"]).absolute())) not in _live:
            _live[capture] = as_captured(self.workload(), Path(capture))
        return _live[capture]


def _describe(job: Job) -> dict[str, Any]:
    def version(package: str) -> str | None:
        try:
            return metadata.version(package)
        except metadata.PackageNotFoundError:
            return None

    packages = {name: version(name) for name in ("torch", "transformers", "timm", "diffusers", "scikit-image")}
    return {"version": platform.python_version(), "torch": str(torch.__version__), "packages": packages}


def _capture(job: Job) -> dict[str, Any]:
    with opened_files() if ".py" in job["source"] else nullcontext(list[str]()) as read:
        workload = job.workload()
    output = Path(job["output"])
    if output.exists() and any(map(output.samefile, read)):
        raise HalfwiseError(f"The capture would write over {output}, which the source reads. Name another file.")
    if job["complete"]:
        write_capture(workload, output, True, True, job["link_weights"], job.progress)
    else:
        _live[str(output)] = write_cached_capture(workload, output, _sites, job.progress)
    weights = str(Path(workload.weights).absolute()) if workload.weights else ""
    return {"weights": weights, "hub_file": workload.hub_file, "read_files": read}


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


def _export(job: Job) -> dict[str, Any]:
    sizes = None
    if job["source"]:
        captured = job.captured()
        job.progress(-1, "Finding the sizes that the model takes")
        sizes = trace_sizes(captured.workload.subject, captured.workload.batches[0], captured.guard_values[0])
    job.progress(-1, "Recording the program")
    export = Export(Path(job["capture"]), Path(job["program"]), sizes)
    if export.limitation:
        job.send(type="part", value=export.limitation)
        if not job["allow_fixed_shapes"]:
            return {"written": False, "notes": [export.limitation]}
    job.progress(-1, f"Writing {Path(job['output']).name}")
    export.write(Path(job["output"]), json.dumps(job["plan"]))
    return {"written": True, "notes": export.notes}


def _measure(job: Job) -> dict[str, Any]:
    return measure_variants(job.captured().workload, job["variants"], job["device"], job.progress)


_JOBS: dict[str, Callable[[Job], Any]] = {
    "describe": _describe,
    "capture": _capture,
    "rebind": _rebind,
    "load": _load,
    "record": _record,
    "export": _export,
    "measure": _measure,
    "outline": lambda job: outline(Path(job["code"]), job.path("weights"), job["weights_set"]),
    "attach": lambda job: write_source(job.fields),
}


def perform(fields: dict[str, Any], send: Callable[..., None], check: Callable[[], None]) -> dict[str, Any]:
    """Does the job, and returns the message with its result or its failure."""
    try:
        return {"type": "result", "value": _JOBS[fields["type"]](Job(fields, send, check))}
    except SystemFailure as error:
        return {"type": "error", "status": SYSTEM_FAILURE, "message": str(error)}
    except (HalfwiseError, ModuleNotFoundError) as error:
        if lack_of_room(error):  # in a download, or in the user's own code
            raise
        return {"type": "error", "status": BAD_INPUT, "message": explanation(error)}
    except torch.OutOfMemoryError as error:
        raise MemoryError from error
