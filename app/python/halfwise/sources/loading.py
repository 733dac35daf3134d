"""Loads a SOURCE, as the command line spells it, as a model with its batches."""

import inspect
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from halfwise.base.user_code import describe
from halfwise.base.wrappers import unwrap_children
from halfwise.data.own_batches import OwnBatches
from halfwise.data.preprocessors import Task
from halfwise.errors import HalfwiseError
from halfwise.io import hub_files
from halfwise.io.weights import load_weights
from halfwise.live.rng import seed_python_rngs
from halfwise.live.workloads import Workload
from halfwise.reading.messages import DataOptions
from halfwise.sources import diffusers_models, hub_models
from halfwise.sources.given_inputs import with_inputs
from halfwise.sources.hub_batches import task_of
from halfwise.sources.importing import import_file
from halfwise.sources.request import Request


def _seed() -> None:
    """A source is loaded again to verify a run, and should then draw what it drew before."""
    seed_python_rngs()
    torch.manual_seed(0)


def _arguments_from(path: Path, function: str) -> dict[str, Any]:
    module = import_file(path)
    if not callable(getattr(module, function, None)):
        defined = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        raise HalfwiseError(f"{path} has no function named {function!r}. It has: {', '.join(defined) or 'none'}.")
    result = getattr(module, function)()
    if isinstance(result, tuple) and len(result) == 2:
        return {"model": result[0], "inputs": result[1]}
    allowed = {"model", "inputs", "loss", "targets", "train", "method", "notes", "weights", "weights_set"}
    if isinstance(result, dict) and {"model", "inputs"} <= result.keys() <= allowed:
        return dict(result)
    found = f"a dict of {', '.join(map(str, result))}" if isinstance(result, dict) else type(result).__name__
    raise HalfwiseError(
        f"{path}:{function} returned {found}. Return (model, inputs), or a dict with model, inputs and any of "
        f"{', '.join(sorted(allowed - {'model', 'inputs'}))}."
    )


def _task_of_source(workload: Workload) -> Task:
    """Returns the task of a transformers model that the source calls as its library would, and otherwise "other"."""
    subject, library = workload.subject, sys.modules.get("transformers.modeling_utils")
    model: Any = subject.model
    if not library or not isinstance(model, library.PreTrainedModel) or subject.loss or subject.methods != ("forward",):
        return "other"
    return task_of(model) if model.main_input_name in workload.batches[0].kwargs else "other"


def _from_python_file(path: Path, function: str, request: Request) -> Workload:
    if request.data:
        raise HalfwiseError(f"{request.source} brings its own inputs, so --data does not apply. Give --inputs.")

    whole_path = path.absolute()  # the code may change the working directory

    def inputs_again() -> Any:
        _seed()
        return _arguments_from(whole_path, function)["inputs"]

    try:
        arguments = _arguments_from(path, function)
        weights, chosen = arguments.pop("weights", None), arguments.pop("weights_set", None)
        options = DataOptions() if request.inputs else request.data_options()
        workload = Workload.of(**arguments, options=options, again=inputs_again)  # a loader runs the user's code too
    except HalfwiseError:
        raise
    except (Exception, SystemExit) as error:
        raise HalfwiseError(f"{path}:{function} failed at {describe(error)}") from error

    if options.batch_size and not (isinstance(workload.data, OwnBatches) and workload.data.can_regroup()):
        raise HalfwiseError(f"{request.source} makes its own batches, so --batch-size does not apply.")
    unwrap_children(workload.subject.model)
    workload.task = _task_of_source(workload)
    if request.weights or weights:
        workload.weights = request.weights or Path(weights).absolute()
        chosen = request.weights_set or ("" if request.weights else chosen or "")
        load_weights(workload.subject.model, workload.weights, workload.notes, chosen)
    elif request.weights_set:
        raise HalfwiseError("--weights-set picks one set from a checkpoint. Name that checkpoint with --weights.")
    return with_inputs(workload, request.inputs, request.data_options()) if request.inputs else workload


def _from_library(request: Request) -> Workload:
    source = request.source
    if source.startswith("timm:"):
        return hub_models.from_timm(source.removeprefix("timm:"), request)
    if hub_models.is_timm_folder(Path(source)):
        return hub_models.from_timm(f"local-dir:{source}", request)
    repository = hub_files.Repository.at(source, request.revision)
    if not repository.is_local() and (copy := diffusers_models.download(repository, request.component)):
        loaded = repository.loaded_file(Path(request.component, "config.json").as_posix())
        return replace(_from_library(replace(request, source=str(copy), revision="")), hub_file=loaded)
    if diffusers_models.is_component(Path(request.source)):
        return diffusers_models.from_diffusers(request)
    return hub_models.from_hugging_face(repository, request)


def _page_of(source: str) -> str:
    from huggingface_hub.constants import ENDPOINT

    return f", {ENDPOINT}/{source.rpartition(':')[2]}" if "/" in source else ""


def _load(request: Request) -> Workload:
    source = request.source
    if source.endswith(".py"):
        raise HalfwiseError(
            f"Name the function that returns (model, inputs), as in {source}:build. For a file that holds only the "
            "model's class, 'halfwise attach' writes such a function."
        )
    file, _, function = source.rpartition(":")
    if file.endswith(".py") and not Path(source).is_dir():
        return _from_python_file(Path(file), function, request)
    try:
        return _from_library(request)
    except Exception as error:
        if hub_files.is_gated(error):
            raise HalfwiseError(
                f"{source} is a gated model. Ask for access on its page{_page_of(source)}, and then log in with "
                "'hf auth login', or set HF_TOKEN to a token of that account."
            ) from None
        if isinstance(error, HalfwiseError):
            raise
        raise HalfwiseError(f"{source} could not be loaded: {describe(error)}") from error


def load_source(request: Request, train: bool) -> Workload:
    """Loads "file.py:function", "timm:NAME", or an id or a folder of transformers or diffusers."""
    _seed()
    workload = _load(request)
    if request.adapter in ("keep", "merge") and not workload.folder:
        raise HalfwiseError(f"{request.source} is no transformers model, so --adapter does not apply.")
    return replace(workload, subject=replace(workload.subject, train=True)) if train else workload
