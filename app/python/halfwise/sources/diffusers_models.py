"""Loads one component of a diffusers pipeline."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from halfwise.errors import HalfwiseError, listing
from halfwise.io.folder_weights import default_weights, variant_of, weights_in
from halfwise.io.hub_files import Repository
from halfwise.io.origins import find_origin
from halfwise.io.scratch import LoadingIntoScratch
from halfwise.io.tensor_files import read_tensors
from halfwise.io.weights import load_weights
from halfwise.live.workloads import Workload
from halfwise.sources.diffusers_batches import workload_for
from halfwise.sources.request import Request
from halfwise.sources.stored_dtypes import dtypes_by_size, with_stored_dtypes

_INDEX = "model_index.json"


def is_component(folder: Path) -> bool:
    config = folder / "config.json"
    return config.is_file() and "_diffusers_version" in json.loads(config.read_bytes())


def download(repository: Repository, component: str) -> Path | None:
    """Downloads a component from the hub, and returns its folder, or None if the repository is not of diffusers."""
    name = repository.name
    if not component and (config := repository.fetch("config.json")):
        if not is_component(config.parent):
            return None
    elif index := repository.fetch(_INDEX):
        parts = [key for key, value in json.loads(index.read_bytes()).items() if isinstance(value, list) and value[0]]
        models = [part for part in parts if not any(word in part for word in ("tokenizer", "scheduler", "extractor"))]
        if component not in models:
            raise HalfwiseError(f"{name} is a pipeline. Choose a component with --component: {listing(models, 8)}.")
    elif component:
        raise HalfwiseError(f"{name} is no diffusers pipeline that can be reached, so --component does not apply.")
    else:
        return None

    within = f"{component}/" if component else ""
    root = repository.download(["*.json", "tokenizer*/*"], fallback=within + "config.json")
    files = [file.removeprefix(within) for file in repository.file_names(root) if file.startswith(within)]
    if weights := default_weights(files):
        is_index = weights.endswith(".json")
        shards = json.loads((root / component / weights).read_bytes())["weight_map"].values() if is_index else [weights]
        root = repository.download([within + shard for shard in set(shards)])
    return root / component


def _load(folder: Path, weights: Path | None) -> Any:
    """Loads a component in the dtype that most of its weights have, where diffusers would convert them to fp32."""
    import diffusers
    import transformers

    config = json.loads((folder / "config.json").read_bytes())
    library, name = (
        (diffusers, config["_class_name"]) if is_component(folder) else (transformers, config["architectures"][0])
    )
    kind = getattr(library, name, None)
    if kind is None:
        raise HalfwiseError(f"{library.__name__} {library.__version__} has no model named {name}. Update it.")
    if weights is None:
        return kind.from_config(config).eval()
    dtype = dtypes_by_size(read_tensors(weights))[0]
    with LoadingIntoScratch():
        return kind.from_pretrained(folder, torch_dtype=dtype, variant=variant_of(weights.name)).eval()


def from_diffusers(request: Request) -> Workload:
    import diffusers

    diffusers.logging.set_verbosity_error()
    diffusers.logging.disable_progress_bar()
    folder, notes = Path(request.source), list[str]()
    is_variant = request.weights and request.has_own_weights() and variant_of(request.weights.name)
    own = request.weights if is_variant else None if request.weights else weights_in(folder)
    stored = read_tensors(own or request.weights or folder)
    model = _load(folder, own)
    if request.weights and not own:
        load_weights(model, request.weights, notes, request.weights_set)
    elif own and variant_of(own.name):
        notes.append(f"The weights are those of {own.name}.")

    def sibling(name: str) -> Any:
        """Loads another part of the pipeline, if any: a model in fp32, a tokenizer or the scheduler's settings."""
        path = folder.absolute().parent / name
        if not (path.parent / _INDEX).is_file() or not path.is_dir():
            return None
        if name == "scheduler":
            return json.loads((path / "scheduler_config.json").read_bytes())
        if name == "tokenizer":
            import transformers

            return transformers.AutoTokenizer.from_pretrained(path)
        return _load(path, weights).float() if (weights := weights_in(path)) else None

    with torch.no_grad():
        workload = workload_for(model, request.data_options(), request.inputs, sibling, notes)
    return with_stored_dtypes(replace(workload, origin=find_origin(model, folder, stored if own else {})), stored)
