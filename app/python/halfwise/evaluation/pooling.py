"""Makes each sample's embedding, by the modules that a sentence-transformers folder lists after its transformer."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from halfwise.errors import HalfwiseError
from halfwise.io.origins import MODULE_WEIGHTS
from halfwise.io.tensor_files import read_tensors

Step = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""Takes token states or embeddings, and the mask of the real tokens."""


def _weighted_mean(states: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return states.mul(weights[..., None]).masked_fill(weights[..., None] == 0, 0).sum(1) / weights.sum(1, keepdim=True)


_MODES: dict[tuple[str, str], Step] = {
    ("cls", "cls_token"): lambda x, mask: x[:, 0],
    ("max", "max_tokens"): lambda x, mask: x.masked_fill(mask[..., None] == 0, -torch.inf).amax(1),
    ("mean", "mean_tokens"): _weighted_mean,
    ("mean_sqrt_len_tokens",) * 2: lambda x, mask: _weighted_mean(x, mask) * mask.sum(1, keepdim=True).sqrt(),
    ("weightedmean", "weightedmean_tokens"): lambda x, mask: _weighted_mean(x, mask.cumsum(1) * mask),
    ("lasttoken",) * 2: lambda x, mask: x[torch.arange(len(x)), mask.cumsum(1).argmax(1)],
}
"""Each way to pool, by its name as a value of "pooling_mode" and by that of its own flag."""


def _pooling(settings: dict[str, Any], folder: Path) -> Step:
    named = settings.get("pooling_mode") or []
    names = [named] if isinstance(named, str) else named
    modes = [x for (name, flag), x in _MODES.items() if name in names or settings.get(f"pooling_mode_{flag}")]
    if not modes:
        raise HalfwiseError(f"{folder} names no way of pooling that Halfwise knows, so there is no cosine.")
    return lambda states, mask: torch.cat([mode(states, mask) for mode in modes], 1)


def _dense(settings: dict[str, Any], folder: Path) -> Step:
    weights = read_tensors(
        next((folder / x for x in MODULE_WEIGHTS if (folder / x).is_file()), folder / MODULE_WEIGHTS[0])
    )
    weight, bias = (weights[key].float() if key in weights else None for key in ("linear.weight", "linear.bias"))
    activation = getattr(torch.nn, settings.get("activation_function", "Tanh").rpartition(".")[2], None)
    if weight is None or activation is None:
        raise HalfwiseError(
            f"{folder} holds a Dense module of a form that Halfwise does not know, so there is no cosine."
        )
    return lambda x, mask: activation()(functional.linear(x, weight, bias))


class Pooling:
    """The model's own pooling, in fp32 on the CPU, or the mean over its tokens if it has none."""

    def __init__(self, folder: Path | None) -> None:
        self.is_own = bool(folder and (folder / "modules.json").is_file())
        self._steps: list[Step] = [] if self.is_own else [_weighted_mean]
        for module in json.loads((folder / "modules.json").read_bytes())[1:] if folder and self.is_own else ():
            kind, place = module["type"].rpartition(".")[2], Path(folder or "", module["path"])
            if kind == "Normalize":
                self._steps.append(lambda x, mask: functional.normalize(x))
            elif kind in ("Pooling", "Dense") and (place / "config.json").is_file():
                make = _pooling if kind == "Pooling" else _dense
                self._steps.append(make(json.loads((place / "config.json").read_bytes()), place))
            else:
                raise HalfwiseError(
                    f"Halfwise cannot apply the module {module['path']!r} of modules.json, so there is no cosine. "
                    "Choose --metric error, or a function of your own."
                )

    def __call__(self, states: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        states = states.float().cpu()
        mask = torch.ones(states.shape[:2]) if mask is None else mask.float().cpu()
        for step in self._steps:
            states = step(states, mask)
        return states.flatten(1)
