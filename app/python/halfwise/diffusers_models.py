"""Loads one component of a diffusers pipeline."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from halfwise.diffusers_batches import recipe_for
from halfwise.errors import HalfwiseError, listing
from halfwise.hub_models import Request, main_dtype
from halfwise.origins import find_origin
from halfwise.recipes import Recipe
from halfwise.scratch import LoadingIntoScratch
from halfwise.tensor_files import checkpoint_files, read_tensors
from halfwise.weights import load_weights

_INDEX = "model_index.json"


def is_component(folder: Path) -> bool:
    config = folder / "config.json"
    return config.is_file() and "_diffusers_version" in json.loads(config.read_bytes())


def download(name: str, component: str) -> Path | None:
    """The local copy of a component on the hub. None if the repository is not one of diffusers."""
    from huggingface_hub import hf_hub_download, snapshot_download

    def fetch(file: str) -> Path | None:
        try:
            return Path(hf_hub_download(name, file))
        except (OSError, ValueError):  # transformers says what is wrong with the name
            return None

    if not component and (config := fetch("config.json")):
        if not is_component(config.parent):
            return None
    elif index := fetch(_INDEX):
        parts = [key for key, value in json.loads(index.read_bytes()).items() if isinstance(value, list) and value[0]]
        models = [part for part in parts if not any(word in part for word in ("tokenizer", "scheduler", "extractor"))]
        if component not in models:
            raise HalfwiseError(f"{name} is a pipeline. Choose a component with --component: {listing(models, 8)}.")
    elif component:
        raise HalfwiseError(f"{name} is no diffusers pipeline that can be reached, so --component does not apply.")
    else:
        return None

    within = f"{component}/" if component else ""
    for suffix in ("safetensors", "bin"):
        weights = [f"{within}*model.{suffix}*", f"{within}*model-0*.{suffix}"]
        folder = Path(snapshot_download(name, allow_patterns=["*.json", "tokenizer*/*", *weights]), component)
        if checkpoint_files(folder):
            break
    return folder


def _load(folder: Path, with_weights: bool = True) -> Any:
    """In the dtype that most of its weights have, and not in the fp32 that diffusers would make of them."""
    import diffusers
    import transformers

    config = json.loads((folder / "config.json").read_bytes())
    library, name = (
        (diffusers, config["_class_name"]) if is_component(folder) else (transformers, config["architectures"][0])
    )
    kind = getattr(library, name, None)
    if kind is None:
        raise HalfwiseError(f"{library.__name__} {library.__version__} has no model named {name}. Update it.")
    if not with_weights:
        return kind.from_config(config).eval()
    parts = checkpoint_files(folder)[0].name.split(".")
    variant = parts[1].partition("-")[0] if len(parts) > 2 else None
    dtype = main_dtype(read_tensors(folder))
    with LoadingIntoScratch():
        return kind.from_pretrained(folder, torch_dtype=dtype, variant=variant).eval()


def from_diffusers(request: Request) -> Recipe:
    import diffusers

    diffusers.logging.set_verbosity_error()
    diffusers.logging.disable_progress_bar()
    folder, notes = Path(request.source), list[str]()
    stored = read_tensors(request.weights or folder)
    model = _load(folder, request.weights is None)
    if request.weights:
        load_weights(model, request.weights, notes, request.weights_set)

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
        return _load(path).float() if checkpoint_files(path) else None

    with torch.no_grad():
        recipe = recipe_for(model, request.data, request.inputs, sibling, notes)
    return replace(recipe, origin=find_origin(model, folder, {} if request.weights else stored))
