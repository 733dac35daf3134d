"""Loads models from timm and Hugging Face."""

import copy
import difflib
import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.nn import functional

from halfwise import samples
from halfwise.dtypes import is_convertible
from halfwise.errors import HalfwiseError, listing
from halfwise.hub_batches import BATCH_SIZE, own_inputs, own_loss, sample_batches
from halfwise.input_files import cut, with_inputs
from halfwise.origins import SIDE_FILES, find_origin
from halfwise.recipes import Recipe
from halfwise.scratch import LoadingIntoScratch
from halfwise.tensor_files import Tensors, checkpoint_files, read_tensors
from halfwise.weights import best_prefixes, load_weights, note_rounding, read_weights


@dataclass(frozen=True)
class Request:
    """A source, with what the user brings to it."""

    source: str
    data: Path | None = None
    inputs: Path | None = None
    weights: Path | None = None
    trust_remote_code: bool = False
    weights_set: str = ""
    component: str = ""


def _folder_of(name: str) -> Path:
    """A hub model's local copy, completed with the small files that loading it did not need."""
    from huggingface_hub import hf_hub_download, snapshot_download

    if Path(name).is_dir():
        return Path(name)
    try:
        return Path(snapshot_download(name, allow_patterns=SIDE_FILES))
    except OSError:
        return Path(hf_hub_download(name, "config.json")).parent


def is_timm_folder(folder: Path) -> bool:
    config = folder / "config.json"
    return (
        config.is_file() and "model_type" not in (keys := json.loads(config.read_bytes())) and "pretrained_cfg" in keys
    )


def from_timm(name: str, request: Request) -> Recipe:
    import timm
    import timm.data

    if ":" not in name and not timm.is_model(name):
        nearest = difflib.get_close_matches(name, timm.list_models(pretrained=True), cutoff=0)
        raise HalfwiseError(f"timm has no model named {name!r}. The nearest names are: {', '.join(nearest)}.")
    notes: list[str] = []
    pictures = [] if request.inputs else samples.images(request.data, notes)
    model = timm.create_model(name, pretrained=request.weights is None).eval()
    if request.weights:
        load_weights(model, request.weights, notes, request.weights_set)
    settings = timm.data.resolve_model_data_config(model)
    if request.inputs:
        recipe = Recipe.of(model, torch.zeros(BATCH_SIZE, *settings["input_size"]), notes=notes)
    else:
        transform = timm.data.create_transform(**settings)
        pixels = torch.stack([transform(picture) for picture in pictures])
        recipe = Recipe.of(model, list(pixels.split(BATCH_SIZE)), notes=notes)

    if getattr(model, "num_classes", 0):
        with torch.no_grad():
            targets = [model(*batch.args).argmax(-1) for batch in recipe.batches]
        notes += [] if request.inputs else [samples.OWN_LABELS]
        recipe = Recipe.of(
            model, [batch.args for batch in recipe.batches], functional.cross_entropy, targets, notes=notes
        )
    repository = name.partition(":")[2] or model.pretrained_cfg.get("hf_hub_id")
    if repository and not request.weights:
        folder = _folder_of(repository)
        recipe.origin = find_origin(model, folder, read_tensors(folder)) if checkpoint_files(folder) else None
    return with_inputs(recipe, request.inputs) if request.inputs else recipe


def _load_config(request: Request) -> Any:
    import transformers

    name = request.source
    try:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=request.trust_remote_code)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise HalfwiseError(
                f"{name} brings Python code of its own, which Halfwise does not run unasked. "
                "Read that code, and pass --trust-remote-code if you trust it."
            ) from error
        what = (
            "is no folder that transformers can load"
            if Path(name).is_dir()
            else "is no file here, and transformers cannot load it"
        )
        raise HalfwiseError(
            f"{name} {what} as a model: {str(error).splitlines()[0]}\nCheck the path or the id, and the network."
        ) from error


def _model_class(config: Any, request: Request) -> Any:
    import transformers
    from transformers.dynamic_module_utils import get_class_from_dynamic_module

    architecture = (config.architectures or [""])[0]
    own = [x for key, x in getattr(config, "auto_map", {}).items() if key.startswith("AutoModel")]
    if own and request.trust_remote_code:
        reference = next((x for x in own if x.endswith("." + architecture)), own[0])
        return get_class_from_dynamic_module(reference, request.source)
    return getattr(transformers, architecture, None) or transformers.MODEL_MAPPING[type(config)]


def _own_keys(model_class: Any, config: Any, path: Path, chosen: str) -> Tensors:
    """The checkpoint without what training wrapped around it. transformers resolves the rest."""
    stored = read_weights(path, chosen)
    with torch.device("meta"):
        model = model_class(config)
    prefix, _ = best_prefixes(stored, model.state_dict())
    prefix = (
        prefix.removesuffix(f"{model.base_model_prefix}.")
        if f".{prefix}".endswith(f".{model.base_model_prefix}.")
        else prefix
    )
    return {key.removeprefix(prefix): tensor for key, tensor in stored.items() if key.startswith(prefix)}


def main_dtype(stored: Tensors) -> torch.dtype | None:
    """The floating dtype that most of the values have."""
    counts: Counter[torch.dtype] = Counter()
    for tensor in filter(is_convertible, stored.values()):
        counts[tensor.dtype] += tensor.numel()
    return max(counts, key=counts.__getitem__, default=None)


def from_hugging_face(request: Request) -> Recipe:
    """For a model id or a folder."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = _load_config(request)
    model_class = _model_class(config, request)
    given = _own_keys(model_class, config, request.weights, request.weights_set) if request.weights else None

    def load(dtype: Any) -> Any:
        # The loader's own threads would convert tensors out of the mode's sight, and all at once.
        with mock.patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"), LoadingIntoScratch():
            return model_class.from_pretrained(
                None if given else request.source,
                config=copy.deepcopy(config),
                state_dict=given and dict(given),
                dtype=dtype,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )

    model, report = load("auto")
    folder = _folder_of(request.source)
    stored = given or (read_tensors(folder) if checkpoint_files(folder) else {})
    # transformers rounds the weights to the dtype that the configuration names, and a plan starts from the file's.
    if (dtype := torch.promote_types(main_dtype(stored) or model.dtype, model.dtype)) != model.dtype:
        del model
        model, report = load(dtype)
    model.eval().config.use_cache = False
    if misfits := sorted(entry[0] for entry in report["mismatched_keys"]):
        raise HalfwiseError(
            f"The weights do not fit the configuration of {request.source}: {listing(misfits)} would need another "
            "shape. Use a checkpoint of this very model."
        )

    state = model.state_dict()
    missing = sorted(state.keys() & report["missing_keys"])
    for name in missing:
        state[name].zero_()  # some are left as the allocator gave them
    notes = [f"The weights lack {listing(missing)}, which this pass does not read."] if missing else []
    if request.weights:
        notes.append(f"The weights are those of {request.weights.name}.")
        if unused := sorted(report["unexpected_keys"]):
            notes.append(f"The model has no place for {listing(unused)} of {request.weights.name}.")
    origin = find_origin(model, folder, stored)
    note_rounding({key: state[name].dtype for key, name in origin.names.items()}, stored, notes)

    if request.inputs:
        batches = cut(own_inputs(model, request.inputs), BATCH_SIZE)
        notes.append(f"The inputs are those of {request.inputs.name}.")
    else:
        batches = sample_batches(model, request.source, request.data, request.trust_remote_code, notes)
    recipe = Recipe.of(model, batches, *own_loss(model, batches, notes), notes=notes)
    recipe.missing, recipe.origin = missing, origin
    return recipe
