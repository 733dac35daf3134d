"""The jobs that write an export, or check one. docs/formats.md lists their fields."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from halfwise.base.user_code import quiet
from halfwise.capturing.size_tracing import trace_sizes
from halfwise.errors import HalfwiseError, first_line
from halfwise.export.checking import Expected, save_expected
from halfwise.export.onnx_files import OnnxExport
from halfwise.export.programs import Export
from halfwise.export.reloading import Reloading
from halfwise.live.workloads import Workload
from halfwise.worker.job import Job


def _export(job: Job) -> dict[str, Any]:
    sizes = None
    if job["source"]:
        captured = job.captured()
        job.progress(-1, "Finding the sizes that the model takes")
        sizes = trace_sizes(captured.workload.subject, captured.workload.batches[0], captured.guard_values[0])
    job.progress(-1, "Recording the program")
    output = Path(job["output"])
    for_onnx = output.suffix.lower() == ".onnx"
    export = Export(Path(job["capture"]), Path(job["program"]), sizes, for_onnx)
    if export.limitation:
        job.send(type="part", value=export.limitation)
        if not job["allow_fixed_shapes"]:
            return {"written": False, "notes": [export.limitation]}
    plan = json.dumps(job["plan"])
    if not for_onnx:
        job.progress(-1, f"Writing {output.name}")
        export.write(output, plan)
        return {"written": True, "notes": export.notes, "bytes": output.stat().st_size}
    job.progress(-1, "Translating the program to ONNX")
    graph = OnnxExport(export, plan)
    job.progress(-1, f"Writing {output.name}")
    size = graph.write(output)
    return {"written": True, "notes": graph.notes + export.notes, "bytes": size}


def _save_outputs(job: Job) -> None:
    workload = job.captured().workload
    job.progress(-1, "Running the live model under the plan")
    try:
        with quiet():
            save_expected(workload, job.plan(), job["loader"], job["exact"], Path(job["expected"]))
    except (HalfwiseError, MemoryError):
        raise
    except Exception as error:
        raise HalfwiseError(first_line(error)) from None


def _check_export(job: Job) -> dict[str, Any]:
    """Needs a process of its own, in which no model has been loaded."""

    def source(as_captured: bool) -> Workload:
        return job.captured().workload if as_captured else job.workload()

    job.progress(-1, "Loading the export to check it")
    path, expected = Path(job["output"]).absolute(), Expected.read(Path(job["expected"]))
    # transformers would keep a copy of each export's code in the user's cache.
    os.environ["HF_MODULES_CACHE"] = str(Path(job["expected"]).with_name("modules"))
    return vars(Reloading(path, expected, source, job["exact"], job["trust_remote_code"]).check(job["loader"]))


EXPORT_JOBS: dict[str, Callable[[Job], Any]] = {
    "export": _export,
    "save_outputs": _save_outputs,
    "check_export": _check_export,
}
