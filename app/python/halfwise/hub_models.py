"""Loads models from timm and Hugging Face."""

import copy
import difflib
import importlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.nn import functional

from halfwise import hub_files, samples
from halfwise.dtypes import cast_floats
from halfwise.errors import HalfwiseError, listing
from halfwise.hub_batches import BATCH_SIZE, own_inputs, own_loss, sample_batches
from halfwise.input_files import cut, with_inputs
from halfwise.origins import ADAPTER_CONFIG, MODULE_WEIGHTS, SIDE_FILES, find_origin
from halfwise.recipes import Recipe
from halfwise.scratch import LoadingIntoScratch
from halfwise.stored_dtypes import dtypes_by_size, with_stored_dtypes
from halfwise.tensor_files import Tensors, read_tensors
from halfwise.weight_names import default_weights, variant_of, weights_in
from halfwise.weights import best_prefixes, load_weights, read_weights

_MERGE_ADVICE = "To include it, save the model after merge_and_unload()."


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

    def has_own_weights(self) -> bool:
        """Whether the weights are the source's, or a file in its folder, and so keep their dtypes."""
        return self.weights is None or self.weights.parent.resolve() == Path(self.source).resolve()


def _folder_of(name: str) -> Path:
    """A hub model's local copy, completed with the small files that loading it did not need."""
    if Path(name).is_dir():
        return Path(name)
    folder = hub_files.download(name, SIDE_FILES, fallback="config.json")
    if modules := hub_files.module_folders(folder):
        files = [
            file for file in hub_files.file_names(name, folder) if file.startswith(tuple(x + "/" for x in modules))
        ]
        safe, pickled = MODULE_WEIGHTS
        wanted = [file for file in files if any(Path(file).match(pattern) for pattern in [*SIDE_FILES, safe])]
        wanted += [file for file in files if file.endswith(pickled) and file.replace(pickled, safe) not in files]
        folder = hub_files.download(name, wanted) if wanted else folder
    return folder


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
        recipe.hub_file = hub_files.loaded_file(repository)
        if weights := weights_in(folder):
            stored = read_tensors(weights)
            recipe.origin = find_origin(model, folder, stored)
            recipe = with_stored_dtypes(recipe, stored)
            dtype = dtypes_by_size(model.state_dict())[0]
            recipe.batches = [replace(batch, args=cast_floats(batch.args, dtype)) for batch in recipe.batches]
    return with_inputs(recipe, request.inputs) if request.inputs else recipe


def _refuse_bare_adapter(name: str) -> None:
    found = Path(name, ADAPTER_CONFIG) if Path(name).is_dir() else hub_files.fetch(name, ADAPTER_CONFIG)
    if found and found.is_file():
        base = json.loads(found.read_bytes()).get("base_model_name_or_path") or "another model"
        raise HalfwiseError(f"{name} holds only an adapter for {base}, which Halfwise cannot run. {_MERGE_ADVICE}")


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
        _refuse_bare_adapter(name)
        what = (
            "is no folder that transformers can load"
            if Path(name).is_dir()
            else "is no file here, and transformers cannot load it"
        )
        raise HalfwiseError(
            f"{name} {what} as a model: {str(error).splitlines()[0]}\nCheck the path or the id, and the network."
            + ("" if Path(name).is_dir() else " For a private model, log in with 'hf auth login'.")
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


def _weights_name(name: str, config: Any) -> str | None:
    """The file or the index that is to be loaded."""
    if named := getattr(config, "transformers_weights", None):
        return str(named)
    if Path(name).is_dir():
        return weights.name if (weights := weights_in(Path(name))) else None
    local = hub_files.fetch(name, "config.json", is_offline=True)
    return default_weights(hub_files.file_names(name, local.parent)) if local else None


@contextmanager
def _without_adapters() -> Iterator[None]:
    """Where PEFT is installed, transformers would apply an adapter that lies in the folder, and elsewhere not."""
    with ExitStack() as patches:
        for name in ("transformers.integrations.peft", "transformers.modeling_utils"):
            if hasattr(module := importlib.import_module(name), "is_peft_available"):
                patches.enter_context(mock.patch.object(module, "is_peft_available", lambda: False))
        yield


def from_hugging_face(request: Request) -> Recipe:
    """For a model id or a folder."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = _load_config(request)
    model_class = _model_class(config, request)
    given = _own_keys(model_class, config, request.weights, request.weights_set) if request.weights else None
    weights = None if given else _weights_name(request.source, config)
    if not given and not weights:
        _refuse_bare_adapter(request.source)
    variant = None if getattr(config, "transformers_weights", None) else variant_of(weights or "")

    def load(dtype: Any) -> Any:
        # The loader's own threads would convert tensors out of the mode's sight, and all at once.
        with mock.patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"), LoadingIntoScratch(), _without_adapters():
            return model_class.from_pretrained(
                None if given else request.source,
                config=copy.deepcopy(config),
                state_dict=given and dict(given),
                dtype=dtype,
                variant=variant,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )

    try:
        model, report = load("auto")
    except OSError:
        if weights and not Path(request.source).is_dir():
            hub_files.fetch(request.source, weights)  # raises for a gated file, which transformers calls missing
        raise
    folder = _folder_of(request.source)
    hub_file = hub_files.loaded_file(request.source)
    # For a hub model, transformers may have fetched a conversion to safetensors from another revision.
    file = folder / weights if weights and (folder / weights).is_file() else None
    stored = given or (read_tensors(file) if file else {})
    main, *others = dtypes_by_size(stored) or [model.dtype]
    # One dtype is loaded as it lies. A mix is loaded in a dtype that runs, and gets its own back once it has labels.
    dtype = main if request.has_own_weights() and not others else torch.promote_types(main, model.dtype)
    if dtype != model.dtype:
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
    if variant:
        notes.append(f"The weights are those of {weights}.")
    # A module that normalises has no files.
    if lost := [x for x in hub_files.module_folders(folder) if not (folder / x).is_dir() and "Normalize" not in x]:
        origin.notes.append(f"modules.json names {listing(lost)}, which is missing here, and so from any export.")
    if (folder / ADAPTER_CONFIG).is_file():
        origin.notes.append(
            "The adapter beside these weights is not applied, though from_pretrained applies it where PEFT is "
            f"installed. {_MERGE_ADVICE}"
        )

    if request.inputs:
        batches = cut(own_inputs(model, request.inputs), BATCH_SIZE)
        notes.append(f"The inputs are those of {request.inputs.name}.")
    else:
        batches = sample_batches(model, request.source, request.data, request.trust_remote_code, notes)
    recipe = Recipe.of(model, batches, *own_loss(model, batches, notes), notes=notes)
    recipe.missing, recipe.origin, recipe.hub_file = missing, origin, hub_file
    return with_stored_dtypes(recipe, stored, narrows=request.has_own_weights())
