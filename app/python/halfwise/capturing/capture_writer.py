"""Writes a capture: a valid .pt2 file, with further traces and the batches under halfwise/. See docs/formats.md."""

import json
import zipfile
from typing import IO, Any

import torch
from torch import nn

from halfwise._torch_compat import graph_in_schema, non_persistent_buffers, parameter_table
from halfwise.base.dtypes import dtype_name
from halfwise.base.model_state import own_tensors
from halfwise.capturing.tracing import Conditions, Trace
from halfwise.io.capture_reader import MANIFEST, SIZES
from halfwise.io.links import LINKS, describe_links, spanned_bytes
from halfwise.io.origins import Origin
from halfwise.io.program_saving import save_program
from halfwise.live.guards import GuardValues
from halfwise.live.workloads import Workload

FORMAT_VERSION = 1
FORMAT_VERSION_WITH_LINKS = 2


def _describe_model(model: nn.Module) -> dict[str, Any]:
    first_names: dict[int, str] = {}

    def earlier_name(thing: object, name: str) -> str | None:
        first = first_names.setdefault(id(thing), name)
        return None if first == name else first

    modules, tensors = [], []
    for path, module in model.named_modules(remove_duplicate=False):
        modules.append({"path": path, "type": type(module).__name__, "same_as": earlier_name(module, path)})
        for key, tensor in own_tensors(module):
            name = f"{path}.{key}" if path else key
            tensors.append(
                {
                    "name": name,
                    "role": "parameter" if key in parameter_table(module) else "buffer",
                    "persistent": key not in non_persistent_buffers(module),
                    "tied_to": earlier_name(tensor, name),
                }
            )
    return {"modules": modules, "tensors": tensors}


def _without_details(graph: dict[str, Any]) -> dict[str, Any]:
    """Returns a graph's JSON without the shapes and stack traces, which are most of it and of no use to the engine."""
    for node in graph["nodes"]:
        tags = json.loads(node.pop("metadata").get("custom", "{}"))
        node["halfwise"] = {key.removeprefix("halfwise_"): tags[key] for key in tags if key.startswith("halfwise_")}
        result = node["outputs"][0].get("as_tensor") if node["outputs"] else None
        if result and result["name"] in graph["tensor_values"]:
            node["halfwise"]["dtype"] = graph["tensor_values"][result["name"]]["dtype"]
        for argument in node["inputs"]:
            if "as_graph" in argument["arg"]:
                argument["arg"]["as_graph"]["graph"] = _without_details(argument["arg"]["as_graph"]["graph"])
    return {key: graph[key] for key in ("inputs", "outputs", "nodes")}


def _describe_tensor(entry: str, tensor: torch.Tensor) -> dict[str, Any]:
    return {"file": entry, "dtype": dtype_name(tensor.dtype), "shape": tensor.shape, "strides": tensor.stride()}


class ExtraFiles:
    """Collects the entries that Halfwise adds to a .pt2 archive. Equal contents share one entry."""

    def __init__(self, folder: str) -> None:
        self.entries: dict[str, bytes] = {}
        self._folder = folder
        self._names: dict[bytes, str] = {}

    def add_bytes(self, content: bytes) -> str:
        name = self._names.setdefault(content, f"{self._folder}/{len(self._names)}")
        self.entries[name] = content
        return name

    def add_json(self, name: str, value: Any) -> None:
        self.entries[name] = json.dumps(value).encode()

    def add_tensor(self, tensor: torch.Tensor) -> dict[str, Any]:
        dense = tensor.detach().to("cpu", copy=True)
        return _describe_tensor(self.add_bytes(bytes(spanned_bytes(dense))), dense)

    def write(self, archive: zipfile.ZipFile, root: str) -> None:
        for name, content in self.entries.items():
            archive.writestr(
                root + name, content, zipfile.ZIP_DEFLATED if name.endswith(".json") else zipfile.ZIP_STORED
            )


class CaptureWriter:
    """Collects traces and batches. The first trace becomes the archive's own program and supplies the weights."""

    def __init__(self) -> None:
        self._program: torch.export.ExportedProgram | None = None
        self._files = ExtraFiles("halfwise/data")
        self.manifest: dict[str, Any] = {"halfwise_capture": FORMAT_VERSION}
        self.manifest.update(traces=[], forms=[], answers=[], variants=[], batches=[], notes=[], training_notes=[])

    def describe(self, workload: Workload) -> None:
        first, *further = methods = workload.subject.methods
        self.manifest.update(
            _describe_model(workload.subject.model), missing=workload.missing, method=methods if further else first
        )
        left_out = workload.origin.notes if workload.origin else []
        self.manifest["notes"] = list(dict.fromkeys(workload.notes + left_out + self.manifest["notes"]))
        self.manifest["objects_with_tensors"] = workload.batches[0].objects_with_tensors(workload.subject.entry())
        if origin := workload.origin:
            self.manifest["origin"] = {
                "files": {name: self._files.add_bytes(path.read_bytes()) for name, path in origin.files.items()},
                "names": origin.names,
                "extras": {},
                "notes": origin.notes,
            }

    def add_trace(self, trace: Trace) -> int:
        program = trace.program
        self._program = self._program or program
        module = graph_in_schema(program)
        constants = program.graph_signature.inputs_to_lifted_tensor_constants.values()
        index = len(self.manifest["traces"])
        entry = {
            "file": f"halfwise/traces/{index}.json",
            "device": trace.device,
            "calls": trace.calls,
            "outputs": trace.outputs,
            "drops_outputs": trace.drops_outputs,
            "loss": trace.loss,
            "constants": {key: self._files.add_tensor(program.constants[key]) for key in constants},
        }
        graph = {"graph": _without_details(module["graph"]), "signature": module["signature"], "sites": trace.sites}
        self._files.add_json(str(entry["file"]), graph)
        self.manifest["traces"].append(entry)
        return index

    def add_variant(self, conditions: Conditions, traces: list[int | None], whole_plan: bool = False) -> None:
        """Lists a trace for each form under autocast or, with `whole_plan`, for each batch under the whole plan."""
        plan = conditions.plan
        rules = [{"match": match, "dtype": dtype_name(dtype)} for match, dtype in plan.rules]
        self.manifest["variants"].append(
            {
                "autocast": plan.autocast and dtype_name(plan.autocast),
                "device": conditions.device,
                "rules": rules if whole_plan else None,
                "traces": traces,
            }
        )

    def add_form(self, traces: dict[str, int], guard_values: GuardValues) -> int:
        """Lists the traces, by dtype, for one batch shape and one set of guard values. Returns the form's index."""
        self.manifest["forms"].append(traces)
        self.manifest["answers"].append(guard_values)
        return len(self.manifest["forms"]) - 1

    def add_batch(self, form: int, names: list[str | None], tensors: list[torch.Tensor]) -> None:
        inputs = [{"name": name, **self._files.add_tensor(tensor)} for name, tensor in zip(names, tensors, strict=True)]
        self.manifest["batches"].append({"form": form, "inputs": inputs})

    def add_sizes(self, sizes: dict[str, Any]) -> None:
        self._files.add_json(SIZES, sizes)

    def add_note(self, note: str, key: str = "notes") -> None:
        if note not in self.manifest.setdefault(key, []):
            self.manifest[key].append(note)

    def write(self, file: IO[bytes], origin: Origin, links: bool) -> None:
        """Writes the capture. With `links`, tensors that the origin's files hold unchanged stay in those files."""
        assert self._program is not None
        by_key = origin.links if links else {}
        by_name = {name: by_key[key] for key, name in origin.names.items() if key in by_key}
        archive = save_program(self._program, file, by_name)
        with archive.zip:
            for index, (key, tensor) in enumerate(origin.extras.items()):
                entry = f"halfwise/extras/{index}"
                self.manifest["origin"]["extras"][key] = _describe_tensor(entry, tensor)
                archive.add(entry, tensor, by_key.get(key))
            if archive.links:
                self.manifest["halfwise_capture"] = FORMAT_VERSION_WITH_LINKS
                self._files.add_json(LINKS, describe_links(archive.links))
            self._write_extras(archive.zip, archive.root)

    def write_supplement(self, file: IO[bytes]) -> None:
        """Writes only the traces, as a supplement to a capture that already exists."""
        with zipfile.ZipFile(file, "w") as archive:
            self._write_extras(archive, "supplement/")

    def _write_extras(self, archive: zipfile.ZipFile, root: str) -> None:
        self._files.add_json(MANIFEST, self.manifest)
        self._files.write(archive, root)
