"""One request to Python, and the live model that it is about."""

import dataclasses
import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from halfwise.base.collector import lasting_objects
from halfwise.live.captured import Captured, as_captured
from halfwise.live.plans import parse_plan
from halfwise.live.workloads import Workload
from halfwise.runtime import Plan
from halfwise.sources.loading import load_source
from halfwise.sources.request import Request

live_models: dict[str, Captured] = {}
"""The model that this process has loaded, by the path of its capture. A process serves one model."""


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

    def checked_progress(self, fraction: float, stage: str) -> None:
        """Reports progress, or raises if the job is cancelled."""
        self.check()
        self.progress(fraction, stage)

    def plan(self) -> Plan:
        return parse_plan(json.dumps(self["plan"]), "The plan")

    def request(self) -> Request:
        readers: dict[Any, Callable[[str], Any]] = {Path | None: self.path, int: lambda key: int(self[key] or 0)}
        return Request(**{x.name: readers.get(x.type, self.__getitem__)(x.name) for x in dataclasses.fields(Request)})

    def workload(self) -> Workload:
        self.progress(-1, f"Loading {self['source']}")
        if ".py" in self["source"]:  # it may change the working directory
            paths = ("inputs", "weights", "output", "capture", "program")
            self.fields |= {key: str(Path(self[key]).absolute()) for key in paths if self.fields.get(key)}
        with nullcontext() if ".py" in self["source"] else lasting_objects():  # the user's code may make much garbage
            return load_source(self.request(), self["train"])

    def captured(self) -> Captured:
        if (capture := str(Path(self["capture"]).absolute())) not in live_models:
            live_models[capture] = as_captured(self.workload(), Path(capture))
        return live_models[capture]
