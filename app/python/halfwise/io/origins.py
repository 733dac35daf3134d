"""Records the repository that a model came from, so that an export can have the same files and keys."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from halfwise.base.dtypes import same_values
from halfwise.io.folder_weights import ADAPTER_CONFIG
from halfwise.io.hub_files import module_folders
from halfwise.io.links import Link, MappedFiles

# What transformers and sentence-transformers read beside the weights. core/export/FolderContents.cpp accepts them all.
SIDE_FILES = ["config.json", "*_config.json", "config_*.json", "modules.json", "tokenizer*", "*_tokens*.json"]
SIDE_FILES += [
    "*vocab*",
    "merges.txt",
    "normalizer.json",
    "chat_template*",
    "additional_chat_templates/*",
    "*.model",
    "*.spm",
    "*.tiktoken",
    "*.codes",
    "*.tokenizer",
    "dict.txt",
    "emoji.json",
    "byte_maps.json",
    "word_*.json",
    "tekken.json",
    "README.md",
    "LICENSE*",
]
MODULE_WEIGHTS = ["model.safetensors", "pytorch_model.bin"]
_LARGEST_SIDE_FILE = 64 * 2**20


@dataclass
class Origin:
    """The side files and the checkpoint keys of the repository that a model was loaded from."""

    files: dict[str, Path | bytes] = field(default_factory=dict)
    """The configuration, the tokenizer and the like, by their names in the folder. An edited file is its content."""
    names: dict[str, str] = field(default_factory=dict)
    """For each key of the checkpoint, the model's name of that tensor."""
    extras: dict[str, torch.Tensor] = field(default_factory=dict)
    """The checkpoint's tensors that the model dropped or reshaped while loading."""
    links: dict[str, Link] = field(default_factory=dict)
    """The place on disk of each key whose stored bytes are exactly those of its tensor in `names` or `extras`."""
    notes: list[str] = field(default_factory=list)
    """Sentences on what the repository holds and the model lacks, which reports and exports repeat."""
    plain_weights: list[str] = field(default_factory=list)
    """The linear layers that the loader fails on if their weight is packed."""
    joined: list[str] = field(default_factory=list)
    """The parameters that the loader makes from `extras`."""


def side_files(folder: Path) -> dict[str, Path | bytes]:
    """Finds the files beside the weights, and those of sentence-transformers' further modules with their weights."""
    config = folder / "config.json"
    patterns = SIDE_FILES + ["*.py"] * (config.is_file() and b'"auto_map"' in config.read_bytes())
    modules = [folder / name for name in module_folders(folder)]
    found = [path for pattern in patterns for path in folder.glob(pattern) if path.name != ADAPTER_CONFIG]
    found += [path for module in modules for pattern in patterns for path in module.rglob(pattern)]
    found = [path for path in found if path.is_file() and path.stat().st_size <= _LARGEST_SIDE_FILE]
    for module in modules:
        found += next(filter(None, ([*module.rglob(name)] for name in MODULE_WEIGHTS)), [])
    return {path.relative_to(folder).as_posix(): path for path in sorted(found)}


def find_origin(
    model: nn.Module, folder: Path, checkpoint: Mapping[str, torch.Tensor], missing: Collection[str] = ()
) -> Origin:
    """Matches the checkpoint's keys to the model's tensors, and collects the folder's side files.

    A loader may rename keys in any way, so values decide. Among tensors with equal values, the nearest name wins.
    No key is that of a tensor in `missing`, which the loader did not fill.
    """
    state = {name: value for name, value in model.state_dict().items() if isinstance(value, torch.Tensor)}
    unclaimed = {name: value for name, value in state.items() if name not in missing}
    base = getattr(model, "base_model_prefix", "") + "."
    origin = Origin(side_files(folder))
    renamed = []
    for key, stored in checkpoint.items():
        names = [name for name in (key, base + key, key.removeprefix(base)) if name in unclaimed]
        if names and same_values(state[names[0]], stored):
            origin.names[key] = names[0]
            del unclaimed[names[0]]
        else:
            renamed.append(key)

    for key in renamed:
        stored = checkpoint[key]
        equal = [name for name, live in unclaimed.items() if same_values(live, stored)]
        if equal:
            origin.names[key] = difflib.get_close_matches(key, equal, n=1, cutoff=0)[0]
            del unclaimed[origin.names[key]]
        else:
            origin.extras[key] = stored

    files = MappedFiles()
    for key, stored in checkpoint.items():
        if link := files.link_for(state[origin.names[key]] if key in origin.names else stored, stored):
            origin.links[key] = link
    return origin
