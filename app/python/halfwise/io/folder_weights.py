"""Finds the file that holds the weights in a Hugging Face folder."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
ADAPTER_PREFIX = "base_model.model."
"""What PEFT puts before each key of an adapter."""

# In the order in which `from_pretrained` looks for them.
_USUAL = [
    "model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin",
]
_STEM = "(?:model|pytorch_model|diffusion_pytorch_model)"
_VARIANT = r"((?!index\b)(?!.*-of-\d)[^/]+)"
_VARIANT_NAMES = [
    rf"{_STEM}\.(?:safetensors|bin)\.index\.{_VARIANT}\.json",
    rf"{_STEM}\.(?:safetensors|bin)\.{_VARIANT}\.index\.json",  # as diffusers once named it
    rf"{_STEM}\.{_VARIANT}\.(?:safetensors|bin)",
]
_WIDEST_FIRST = ["fp32", "bf16", "fp16"]


def variant_of(name: str) -> str | None:
    """Returns the variant in a file's name, such as the "fp16" of model.fp16.safetensors, or None."""
    return next((found[1] for pattern in _VARIANT_NAMES if (found := re.fullmatch(pattern, name))), None)


def default_weights(names: Iterable[str]) -> str | None:
    """Picks the weights or their index from a folder's file names. A variant is taken only if there is nothing else."""
    present = sorted(names)
    usual = [name + index for name in _USUAL for index in ("", ".index.json") if name + index in present]

    def rank(name: str) -> tuple[int, bool]:
        return [*_WIDEST_FIRST, variant_of(name)].index(variant_of(name)), "safetensors" not in name

    return usual[0] if usual else min(filter(variant_of, present), key=rank, default=None)


def weights_in(folder: Path) -> Path | None:
    """Returns the weights or the index that `from_pretrained` loads from the folder, or else a variant, or None."""
    config = folder / "config.json"
    named = config.is_file() and json.loads(config.read_bytes()).get("transformers_weights")
    name = named or default_weights(path.name for path in folder.iterdir() if path.is_file())
    return folder / name if name else None
