"""The jobs that write an export, or check one. docs/formats.md lists their fields."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from halfwise.capturing.size_tracing import trace_sizes
from halfwise.export.programs import Export
from halfwise.worker.job import Job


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


EXPORT_JOBS: dict[str, Callable[[Job], Any]] = {"export": _export}
