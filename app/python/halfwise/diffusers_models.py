"""Loads one component of a diffusers pipeline."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from halfwise import hub_files
from halfwise.diffusers_batches import recipe_for
from halfwise.errors import HalfwiseError, listing
from halfwise.hub_models import Request
from halfwise.origins import find_origin
from halfwise.recipes import Recipe
from halfwise.scratch import LoadingIntoScratch
from halfwise.stored_dtypes import dtypes_by_size, with_stored_dtypes
from halfwise.tensor_files import read_tensors
from halfwise.weight_names import default_weights, variant_of, weights_in
from halfwise.weights import load_weights

_INDEX = "model_index.json"


def is_component(folder: Path) -> bool:
    config = folder / "config.json"
    return config.is_file() and "_diffusers_version" in json.loads(config.read_bytes())


def download(name: str, component: str) -> Path | None:
    """The local copy of a component on the hub. None if the repository is not one of diffusers."""
    if not component and (config := hub_files.fetch(name, "config.json")):
        if not is_component(config.parent):
            return None
    elif index := hub_files.fetch(name, _INDEX):
        parts = [key for key, value in json.loads(index.read_bytes()).items() if isinstance(value, list) and value[0]]
        models = [part for part in parts if not any(word in part for word in ("tokenizer", "scheduler", "extractor"))]
        if component not in models:
            raise HalfwiseError(f"{name} is a pipeline. Choose a component with --component: {listing(models, 8)}.")
    elif component:
        raise HalfwiseError(f"{name} is no diffusers pipeline that can be reached, so --component does not apply.")
    else:
        return None

    within = f"{component}/" if component else ""
    root = hub_files.download(name, ["*.json", "tokenizer*/*"], fallback=within + "config.json")
    files = [file.removeprefix(within) for file in hub_files.file_names(name, root) if file.startswith(within)]
    if weights := default_weights(files):
        is_index = weights.endswith(".json")
        shards = json.loads((root / component / weights).read_bytes())["weight_map"].values() if is_index else [weights]
        root = hub_files.download(name, [within + shard for shard in set(shards)])
    return root / component


def _load(folder: Path, weights: Path | None) -> Any:
    """In the dtype that most of those weights have, and not in the fp32 that diffusers would make of them."""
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


def from_diffusers(request: Request) -> Recipe:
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
        """Another part of the component's pipeline, if there is one: a model in fp32, or the scheduler's settings."""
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
        recipe = recipe_for(model, request.data, request.inputs, sibling, notes)
    return with_stored_dtypes(replace(recipe, origin=find_origin(model, folder, stored if own else {})), stored)
