"""Loads a written export in the way that it says, and reports how its outputs compare with the live model's."""

import dataclasses
import json
import math
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from halfwise.base.dtypes import dtype_name
from halfwise.base.sizes import format_bytes
from halfwise.base.user_code import quiet
from halfwise.data.batches import Batch
from halfwise.errors import HalfwiseError, first_line, listing
from halfwise.export import onnx_sessions
from halfwise.export.checking import (
    Expected,
    Outputs,
    are_identical,
    bytes_of,
    distance,
    dtypes_of,
    outputs_of,
    outputs_of_subject,
    require_memory,
)
from halfwise.io.plan_code import ignore_plan_code
from halfwise.live.applying import load
from halfwise.live.subjects import Subject
from halfwise.live.workloads import Workload
from halfwise.runtime import cast_floats

_LEAST_TOLERANCE = 1e-3
"""How far another runtime's kernels may move outputs that the plan itself leaves as they were."""


@dataclass
class Report:
    """The fields of `LoadingReport` in app/jobs/exporting/ExportCheck.h."""

    verified: bool | None = None
    error: float | None = None
    loaded_bytes: int | None = None
    plain_error: float | None = None
    plain_loaded_bytes: int | None = None
    auto_class: str = ""
    notes: list[str] = field(default_factory=list)


def _how_far(error: float) -> str:
    if math.isinf(error):
        return "differ from the run's in shape, or in where they hold inf or NaN"
    return f"differ from the run's by {error:.2g} (relative L2)" if error else "have the run's values"


def _auto_class(folder: Path, class_name: str, trusts_own_code: bool) -> Any:
    """Returns the Auto class that builds the named class from the folder, or None."""
    import transformers
    from transformers.models.auto import modeling_auto

    config = json.loads((folder / "config.json").read_bytes())
    own = (config.get("auto_map") or {}).items() if trusts_own_code else ()
    for name, reference in own:
        if name.startswith("AutoModel") and reference.endswith("." + class_name):
            return getattr(transformers, name, None)
    found = []
    for name, auto in vars(modeling_auto).items():
        if name.startswith("AutoModel") and config["model_type"] in transformers.CONFIG_MAPPING:
            classes = vars(auto)["_model_mapping"].get(transformers.CONFIG_MAPPING[config["model_type"]], ())
            names = [kind.__name__ for kind in (classes if isinstance(classes, (list, tuple)) else [classes])]
            found += [auto] * (class_name in names)
    # A class for one task may be listed under pretraining too.
    return min(found, key=lambda auto: "PreTraining" in auto.__name__, default=None)


class Reloading:
    """One check of the export at `path`. `source` builds the user's model, with the captured weights if asked."""

    def __init__(
        self, path: Path, expected: Expected, source: Callable[[bool], Workload], exact: bool, trusts_own_code: bool
    ) -> None:
        self._path = path
        self._expected = expected
        self._source = source
        self._exact = exact
        self._trusts_own_code = trusts_own_code
        self._batches = [Batch(*arguments) for arguments in expected.arguments]
        self._report = Report()

    def check(self, loader: str) -> Report:
        """`loader` is as `Loader::key` in core/export/Loader.h names it."""
        checks = {
            "halfwise": self._weights,
            "transformers": lambda: self._folder(carries_code=False),
            "plan_code": lambda: self._folder(carries_code=True),
            "compressed": self._compressed,
            "snippet": self._snippet,
            "program": self._program,
            "onnx": self._onnx,
        }
        torch.set_num_threads(self._expected.threads)
        try:
            with quiet():
                checks.get(loader, self._weights)()
        except (MemoryError, ImportError, onnx_sessions.Unsupported, _NoSource) as error:
            cause = "the memory did not suffice to load it" if isinstance(error, MemoryError) else str(error)
            self._report.notes.append(f"The export is unverified, since {cause.splitlines()[0].rstrip('.')}.")
        except Exception as error:
            self._report.verified = False
            self._report.notes.append(f"The export fails when it is loaded and run that way: {first_line(error)}")
        return self._report

    def _subject(self, as_captured: bool) -> Subject:
        """Builds the user's model, and takes the form of its batches."""
        try:
            workload = self._source(as_captured)
            batches = [workload.batches[place].without_target() for place in self._expected.places]
            self._batches = [x.with_tensors(tensors) for x, tensors in zip(batches, self._expected.inputs, strict=True)]
        except (HalfwiseError, IndexError, StopIteration) as error:
            raise _NoSource(f"its model could not be built again: {error}") from error
        workload.move_to_host()
        return workload.subject

    def _compare(self, subject: Subject, way: str) -> None:
        outputs, wanted = outputs_of_subject(subject, self._batches, self._exact), self._expected.outputs
        report, error = self._report, distance(outputs, wanted)
        report.verified, report.loaded_bytes = are_identical(outputs, wanted), bytes_of(subject.model)
        report.error = error if math.isfinite(error) else None
        if report.verified:
            sentence = (
                f"Verified: in a fresh process, {way} gives the run's bits, in {format_bytes(report.loaded_bytes)}."
            )
        else:
            sentence = f"The export disagrees with the run: after {way}, its outputs {_how_far(error)}."
        report.notes.insert(0, sentence)

    def _compare_plain(self, subject: Subject, way: str) -> None:
        """Says how a model differs from the run that its library has loaded with no plan."""
        report, wanted = self._report, self._expected
        report.plain_loaded_bytes = bytes_of(subject.model)
        others = {name: x for name, x in dtypes_of(subject.model).items() if wanted.dtypes.get(name, x) != x}
        dtypes = " and ".join(sorted({*map(dtype_name, others.values())}))
        which = listing([*others], 2) if len(others) < len(wanted.dtypes) / 2 else "most tensors"
        keeps = f", and keeps {which} in {dtypes}" if others else ""
        start = f"{way} takes {format_bytes(report.plain_loaded_bytes)}{keeps}"
        # No hook casts the inputs of a plain model, so its user does.
        dtype = next((x.dtype for x in subject.model.parameters() if x.is_floating_point()), torch.float32)
        batches = [Batch(*cast_floats((x.args, x.kwargs), dtype)) for x in self._batches]
        try:
            outputs = outputs_of_subject(subject, batches, self._exact)
        except RuntimeError as failure:
            report.notes.append(f"{start}, and fails to run: {first_line(failure)}")
            return
        error = distance(outputs, wanted.outputs)
        report.plain_error = error if math.isfinite(error) else None
        report.notes.append(f"{start}. Its outputs {_how_far(error)}.")

    def _fits_plainly(self) -> bool:
        try:
            require_memory(2 * self._expected.stored_bytes)
        except HalfwiseError:
            self._report.notes.append("Loading it with no plan was not tried, since the memory may not suffice.")
            return False
        return True

    def _weights(self) -> None:
        subject = self._subject(as_captured=False)
        if self._path.is_dir() and (way := _plain_loader(self._path)) and self._fits_plainly():
            self._compare_plain(dataclasses.replace(subject, model=way[1]()), way[0])
        load(subject.model, self._path)
        self._compare(subject, "halfwise.load")

    def _snippet(self) -> None:
        subject = self._subject(as_captured=True)
        for parameter in subject.model.parameters():
            if parameter.data_ptr() % 64:  # as in the run: kernels choose their order of addition by alignment
                parameter.data = parameter.data.clone()
        runpy.run_path(str(self._path))["apply_plan"](subject.model)
        self._compare(subject, "apply_plan")

    def _from_pretrained(self, trusts: bool) -> tuple[Subject, dict[str, Any]]:
        """Returns the folder's model, and transformers' report on the keys that did not fit."""
        import transformers

        transformers.logging.disable_progress_bar()
        auto = _auto_class(self._path, self._expected.class_name, self._trusts_own_code)
        self._report.auto_class = auto.__name__ if auto else ""
        kind = auto or getattr(transformers, self._expected.class_name)
        model, misfits = kind.from_pretrained(str(self._path), trust_remote_code=trusts, output_loading_info=True)
        model.config.use_cache = False  # as in the run
        return Subject(model), misfits

    def _compressed(self) -> None:
        subject, misfits = self._from_pretrained(self._trusts_own_code)
        if lost := sorted(x for x in misfits["missing_keys"] | misfits["unexpected_keys"] if "weight_" in x):
            raise ValueError(f"its model and its files disagree on {listing(lost)}")
        # The first pass unpacks the weights, which a pass that is repeatable would undo.
        first = self._batches[0].on_cpu()
        outputs_of(subject.call, first, self._exact)
        self._compare(subject, "from_pretrained")
        wanted, loaded = self._expected.dtypes, dtypes_of(subject.model)
        if self._report.verified or all(wanted.get(name, dtype) == dtype for name, dtype in loaded.items()):
            return
        self._report.notes.clear()
        self._compare_plain(subject, "Unpacked, from_pretrained alone")
        for name, tensor in (*subject.model.named_parameters(), *subject.model.named_buffers()):
            tensor.data = tensor.data.to(wanted.get(name, tensor.dtype))
        self._compare(subject, "from_pretrained with each tensor cast to the run's dtype")
        if self._report.verified:  # the codes load rightly, but the loader alone gives other bits
            self._report.verified, self._report.error = None, self._report.plain_error
            self._report.notes[0] = (
                "The export gives the run's bits only once each tensor is cast to the run's dtype. Give the tensors "
                "below a rule with the dtype that transformers keeps, and the run shows what the folder does."
            )

    def _folder(self, carries_code: bool) -> None:
        auto = _auto_class(self._path, self._expected.class_name, self._trusts_own_code)
        if carries_code and auto:
            self._compare(self._from_pretrained(trusts=True)[0], "from_pretrained with its code")
            if self._fits_plainly():
                ignore_plan_code()
                self._compare_plain(self._from_pretrained(self._trusts_own_code)[0], "Without that code it")
            return
        subject, _ = self._from_pretrained(self._trusts_own_code)
        self._compare_plain(subject, "from_pretrained alone")
        load(subject.model, self._path)
        self._compare(subject, "halfwise.load")
        if carries_code:
            self._report.notes.append(
                f"No Auto class builds {self._expected.class_name}, and its own from_pretrained runs no code of a "
                "folder. Call apply_plan(model), from the folder's halfwise_plan.py, on the loaded model."
            )

    def _program(self) -> None:
        module = torch.export.load(self._path).module()
        outputs: list[Outputs] = []
        for batch, wanted in zip(self._batches, self._expected.outputs, strict=True):
            try:
                got = outputs_of(module, batch, self._exact)
            except (AssertionError, RuntimeError, ValueError):
                if not outputs:  # a program may refuse the sizes or the branches of a later batch
                    raise
                break
            outputs.append(got if got.keys() <= wanted.keys() else dict(zip(wanted, got.values(), strict=True)))
        self._report.loaded_bytes = bytes_of(module)
        if are_identical(outputs, self._expected.outputs[: len(outputs)]):
            self._report.verified, self._report.error = True, 0.0
            self._report.notes.append("Verified: in a fresh process, torch.export.load gives the run's bits.")
        else:  # a program also holds the repairs that only a GPU needs, and takes no shortcut for a batch's values
            self._compare_roughly(outputs, "torch.export.load")

    def _onnx(self) -> None:
        session = onnx_sessions.Session(self._path, self._expected.threads)
        outputs = [session.run(self._expected.inputs[0])]
        outputs += [got for inputs in self._expected.inputs[1:] if (got := session.run_if_taken(inputs))]
        if unknown := outputs[0].keys() - self._expected.outputs[0].keys():
            raise ValueError(f"the live model has no output named {listing(sorted(unknown))}")
        self._compare_roughly(outputs, "ONNX Runtime")
        if self._report.verified:
            replaced = " and ".join(sorted(session.replaced))
            how = f", with fp32 in the place of {replaced}" if replaced else ""
            self._report.notes.append(f"That check ran on the CPU{how}, and proves the graph's structure only.")

    def _compare_roughly(self, outputs: list[Outputs], way: str) -> None:
        """Accepts what other roundings explain: a few times the distance of the plan from the stored model."""
        report, own = self._report, self._expected.own_error
        error = distance(outputs, self._expected.outputs)
        report.verified = error <= max(3 * own if math.isfinite(own) else 0, _LEAST_TOLERANCE)
        report.error = error if math.isfinite(error) else None
        start = "Verified: in a fresh process, the" if report.verified else "The export disagrees with the run: the"
        scale = f", where the plan itself moves them by {own:.2g}" if error and 0 < own < math.inf else ""
        report.notes.append(f"{start} outputs from {way} {_how_far(error)}{scale}.")


class _NoSource(Exception):
    """The user's model, which an export of weights is loaded into, cannot be had."""


def _plain_loader(folder: Path) -> tuple[str, Callable[[], nn.Module]] | None:
    """Returns the name and the call by which timm or diffusers loads a folder, if it is theirs."""
    file = folder / "config.json"
    config = json.loads(file.read_bytes()) if file.is_file() else {}
    if "_diffusers_version" in config:
        import diffusers

        return "from_pretrained alone", lambda: getattr(diffusers, config["_class_name"]).from_pretrained(folder)
    if "pretrained_cfg" in config and "model_type" not in config:
        import timm

        return "timm.create_model alone", lambda: timm.create_model(f"local-dir:{folder}", pretrained=True)
    return None
