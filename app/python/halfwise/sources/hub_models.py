"""Loads models from timm and Hugging Face."""

import copy
import difflib
import importlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from halfwise.errors import HalfwiseError, listing
from halfwise.io import hub_files
from halfwise.io.folder_weights import ADAPTER_CONFIG, default_weights, variant_of, weights_in
from halfwise.io.hub_files import Repository
from halfwise.io.origins import MODULE_WEIGHTS, SIDE_FILES, find_origin
from halfwise.io.plan_code import ignore_plan_code
from halfwise.io.scratch import LoadingIntoScratch
from halfwise.io.tensor_files import Tensors, read_tensors
from halfwise.io.weights import best_prefixes, load_weights, read_weights
from halfwise.live.workloads import Workload
from halfwise.runtime import cast_floats
from halfwise.sources.adapters import Adapter
from halfwise.sources.hub_batches import timm_workload, transformers_workload
from halfwise.sources.packing import joined_parameters, layers_with_plain_weights
from halfwise.sources.request import Request
from halfwise.sources.stored_dtypes import dtypes_by_size, with_stored_dtypes


def _folder_of(repository: Repository) -> Path:
    """Returns a model's local folder. For a hub model, it first downloads the side files that loading did not need."""
    if repository.is_local():
        return Path(repository.name)
    folder = repository.download(SIDE_FILES, fallback="config.json")
    if modules := hub_files.module_folders(folder):
        files = [file for file in repository.file_names(folder) if file.startswith(tuple(x + "/" for x in modules))]
        safe, pickled = MODULE_WEIGHTS
        wanted = [file for file in files if any(Path(file).match(pattern) for pattern in [*SIDE_FILES, safe])]
        wanted += [file for file in files if file.endswith(pickled) and file.replace(pickled, safe) not in files]
        folder = repository.download(wanted) if wanted else folder
    return folder


def is_timm_folder(folder: Path) -> bool:
    config = folder / "config.json"
    return (
        config.is_file() and "model_type" not in (keys := json.loads(config.read_bytes())) and "pretrained_cfg" in keys
    )


def _timm_repository(name: str, revision: str) -> Repository | None:
    """Returns the hub model or the folder that holds a timm model's weights, or None if timm has them elsewhere."""
    import timm

    kind, _, place = name.partition(":")
    if kind.lower() == "local-dir":
        return Repository.at(place, revision)
    place = place or getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) or ""
    hub_id, _, own = place.partition("@")  # timm's own way to name a revision
    if revision and not hub_id:
        raise HalfwiseError(f"timm has no weights for {name} on the Hugging Face hub, so --revision does not apply.")
    if revision and own and revision != own:
        raise HalfwiseError(f"{place} names the revision '{own}', and --revision names '{revision}'. Give one of them.")
    return Repository.at(hub_id, revision or own) if hub_id else None


def _timm_arguments(name: str, repository: Repository | None) -> dict[str, Any]:
    """Returns the arguments with which `timm.create_model` takes the model from the repository's revision."""
    if not repository or not repository.commit:
        return {"model_name": name}
    pinned = f"{repository.name}@{repository.commit}"
    config = repository.fetch("config.json")
    if ":" in name or (config and is_timm_folder(config.parent)):
        return {"model_name": f"hf-hub:{pinned}"}
    # Another library's repository has only the weights, and timm's own table has the configuration.
    return {"model_name": name, "pretrained_cfg_overlay": {"hf_hub_id": pinned}}


def from_timm(name: str, request: Request) -> Workload:
    import timm
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    if ":" not in name and not timm.is_model(name):
        nearest = difflib.get_close_matches(name, timm.list_models(pretrained=True), cutoff=0)
        raise HalfwiseError(f"timm has no model named {name!r}. The nearest names are: {', '.join(nearest)}.")
    notes: list[str] = []
    repository = _timm_repository(name, request.revision)
    model = timm.create_model(**_timm_arguments(name, repository), pretrained=request.weights is None).eval()
    if request.weights:
        load_weights(model, request.weights, notes, request.weights_set)
    workload = timm_workload(model, request, notes)
    if repository and not request.weights:
        folder = _folder_of(repository)
        if weights := weights_in(folder):
            stored = read_tensors(weights)
            workload.origin = find_origin(model, folder, stored)
            workload = with_stored_dtypes(workload, stored)
            dtype = dtypes_by_size(model.state_dict())[0]
            workload.batches = [replace(batch, args=cast_floats(batch.args, dtype)) for batch in workload.batches]
    if repository and (repository.revision or not request.weights):
        workload.hub_file = repository.loaded_file()
    return workload


def _load_config(repository: Repository, request: Request) -> Any:
    import transformers

    name = repository.name
    try:
        return transformers.AutoConfig.from_pretrained(
            name, revision=repository.commit, trust_remote_code=request.trust_remote_code
        )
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
            + ("" if Path(name).is_dir() else " For a private model, log in with 'hf auth login'.")
        ) from error


def _model_class(config: Any, repository: Repository, request: Request) -> Any:
    import transformers
    from transformers.dynamic_module_utils import get_class_from_dynamic_module

    architecture = (config.architectures or [""])[0]
    own = [x for key, x in getattr(config, "auto_map", {}).items() if key.startswith("AutoModel")]
    if own and request.trust_remote_code:
        reference = next((x for x in own if x.endswith("." + architecture)), own[0])
        return get_class_from_dynamic_module(reference, repository.name, revision=repository.commit)
    return getattr(transformers, architecture, None) or transformers.MODEL_MAPPING[type(config)]


def _own_keys(model_class: Any, config: Any, path: Path, chosen: str) -> Tensors:
    """Reads a checkpoint without the prefix that training put before its keys. transformers resolves the rest."""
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


def _weights_name(repository: Repository, config: Any) -> str | None:
    """Returns the name of the weights file or the index to load from the folder or the hub model."""
    if named := getattr(config, "transformers_weights", None):
        return str(named)
    if repository.is_local():
        return weights.name if (weights := weights_in(Path(repository.name))) else None
    local = repository.fetch("config.json", is_offline=True)
    return default_weights(repository.file_names(local.parent)) if local else None


@contextmanager
def _without_adapters() -> Iterator[None]:
    """Keeps transformers from applying an adapter in the folder, which `Adapter` does once the base is loaded."""
    with ExitStack() as patches:
        for name in ("transformers.integrations.peft", "transformers.modeling_utils"):
            if hasattr(module := importlib.import_module(name), "is_peft_available"):
                patches.enter_context(mock.patch.object(module, "is_peft_available", lambda: False))
        yield


def from_hugging_face(repository: Repository, request: Request) -> Workload:
    """Loads a transformers model from a hub id or a folder, with its adapter, its batches and its loss."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    ignore_plan_code()
    adapter = Adapter.of(repository, request)
    repository = adapter.base if adapter else repository
    config = _load_config(repository, request)
    if (getattr(config, "quantization_config", None) or {}).get("quant_method") == "compressed-tensors":
        raise HalfwiseError(
            f"{repository.name} is a compressed-tensors folder, whose original weights are gone. Run its original "
            "under the plan, which gives the same values, or compare the two with 'halfwise diff'."
        )
    if adapter and request.adapter != "drop":
        adapter.choose_head(config)
    model_class = _model_class(config, repository, request)
    given = _own_keys(model_class, config, request.weights, request.weights_set) if request.weights else None
    weights = None if given else _weights_name(repository, config)
    variant = None if getattr(config, "transformers_weights", None) else variant_of(weights or "")

    def load(dtype: Any) -> Any:
        # The loader's own threads would convert tensors out of the mode's sight, and all at once.
        with mock.patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"), LoadingIntoScratch(), _without_adapters():
            return model_class.from_pretrained(
                None if given else repository.name,
                revision=repository.commit or "main",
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
        if weights and not repository.is_local():
            repository.fetch(weights)  # raises for a gated file, which transformers calls missing
        raise
    folder = _folder_of(repository)
    hub_file = repository.loaded_file()
    # For a hub model, transformers may have fetched a conversion to safetensors from another revision.
    file = folder / weights if weights and (folder / weights).is_file() else None
    stored = given or (read_tensors(file) if file else {})
    main, *others = dtypes_by_size(stored) or [model.dtype]
    # A checkpoint in one dtype loads as stored. A mixed one loads in one dtype until its labels are made.
    dtype = main if request.has_own_weights() and not others else torch.promote_types(main, model.dtype)
    if adapter and request.adapter == "merge":
        dtype = torch.promote_types(dtype, torch.float32)
    if dtype != model.dtype:
        del model
        model, report = load(dtype)
    model.eval().config.use_cache = False
    if misfits := sorted(entry[0] for entry in report["mismatched_keys"]):
        raise HalfwiseError(
            f"The weights do not fit the configuration of {repository.name}: {listing(misfits)} would need another "
            "shape. Use a checkpoint of this very model."
        )

    state = model.state_dict()
    missing = sorted(state.keys() & report["missing_keys"])
    for name in missing:
        state[name].zero_()  # some are left as the allocator gave them
    origin = find_origin(model, folder, stored, missing)
    origin.plain_weights, origin.joined = layers_with_plain_weights(model), joined_parameters(model, origin, missing)
    if adapter and request.adapter != "drop":
        stored, missing = adapter.apply(model, origin, stored, missing, merges=request.adapter == "merge")
    elif adapter:
        origin.notes.append("The adapter is dropped, so this is its base model.")
    notes = [f"The weights lack {listing(missing)}, which this pass does not read."] if missing else []
    if request.weights:
        notes.append(f"The weights are those of {request.weights.name}.")
        if unused := sorted(report["unexpected_keys"]):
            notes.append(f"The model has no place for {listing(unused)} of {request.weights.name}.")
    if variant:
        notes.append(f"The weights are those of {weights}.")
    # The Normalize module of sentence-transformers has no files.
    if lost := [x for x in hub_files.module_folders(folder) if not (folder / x).is_dir() and "Normalize" not in x]:
        origin.notes.append(f"modules.json names {listing(lost)}, which is missing here, and so from any export.")

    workload = transformers_workload(model, adapter.preprocessors() if adapter else repository, folder, request, notes)
    if adapter:
        workload.read_files += [str(path) for path in folder.iterdir() if path.is_file()]
        hub_file = adapter.repository.loaded_file(ADAPTER_CONFIG) or hub_file
    workload.missing, workload.origin, workload.hub_file = missing, origin, hub_file
    return with_stored_dtypes(workload, stored, narrows=request.has_own_weights())
