"""Merges a PEFT adapter into its base model's weights, and measures how much of it half precision would keep."""

import math
from collections import Counter
from typing import Any

import torch

from halfwise.base.dtypes import dtype_name, same_values
from halfwise.base.tensors import digest
from halfwise.base.user_code import quiet
from halfwise.errors import HalfwiseError, first_line
from halfwise.io.origins import Origin
from halfwise.io.tensor_files import Tensors


def state_of(model: Any) -> Tensors:
    return {name: x for name, x in model.state_dict(keep_vars=True).items() if isinstance(x, torch.Tensor)}


def changed_tensors(model: Any, origin: Origin, stored: Tensors) -> Tensors:
    """Returns the model's tensors that no longer hold their checkpoint's values, by key, and drops their links."""
    state = state_of(model)
    changed = {key: state[x].detach() for key, x in origin.names.items() if not same_values(state[x], stored[key])}
    origin.links = {key: link for key, link in origin.links.items() if key not in changed}
    return changed


def _rounding_of(changes: list[tuple[torch.Tensor, torch.Tensor]], dtype: torch.dtype) -> str:
    """Says what a cast leaves of the difference within each pair of a stored and a merged weight."""
    changed = undone = error = size = 0.0
    for stored, merged in changes:
        wanted, left = merged - stored.to(merged.dtype), merged.to(dtype).to(merged.dtype) - stored.to(dtype)
        changed += int(wanted.count_nonzero())
        undone += int(((wanted != 0) & (left == 0)).sum())
        error += float(torch.linalg.vector_norm(left - wanted, dtype=torch.float64)) ** 2
        size += float(torch.linalg.vector_norm(wanted, dtype=torch.float64)) ** 2
    return (
        f"In {dtype_name(dtype)}, {undone / changed:.1%} of the values that it changes round back to the base "
        f"model's, and the change that is left is off by {math.sqrt(error / size):.1%} (relative L2)."
    )


class Merging:
    """Made before the adapter is loaded, so that it can tell afterwards what has changed."""

    def __init__(self, model: Any, origin: Origin) -> None:
        self.has_untied = False
        self._model, self._origin, self._before = model, origin, state_of(model)
        keyed = {self._before[name] for name in origin.names.values()}
        self._unkeyed = {name: digest(x) for name, x in self._before.items() if x not in keyed}

    def merge(self, wrapper: Any, stored: Tensors) -> Tensors:
        """Merges PEFT's model. Returns the tensors that this changes by their keys, which it adds to the origin."""
        weights = self._untied_weights()
        earlier = [weight.data for weight in weights]
        for weight in weights:
            weight.data = weight.data.clone()
        try:
            with quiet():
                wrapper.merge_and_unload()
        except (AttributeError, NotImplementedError, ValueError) as error:
            raise HalfwiseError(f"peft cannot merge this adapter: {first_line(error)}") from error

        origin, state = self._origin, state_of(self._model)
        changed, keyed = changed_tensors(self._model, origin, stored), {state[name] for name in origin.names.values()}
        for name, tensor in state.items():
            if tensor in keyed or digest(tensor) == self._unkeyed.get(name):
                continue
            if name in self._unkeyed and tensor is self._before[name]:
                raise HalfwiseError(
                    f"transformers rearranges {name} while it loads it, so no export could hold its merged values. "
                    "Pass --adapter keep."
                )
            origin.names[name], changed[name] = name, tensor.detach()
        self.has_untied = len({*state.values()}) > len({*self._before.values()})
        if self.has_untied and self._model.config.is_encoder_decoder:  # some scale their outputs only while tied
            raise HalfwiseError("Merging this adapter would untie the model's embeddings. Pass --adapter keep.")

        pairs = [(old, x.data) for old, x in zip(earlier, weights, strict=True) if not torch.equal(old, x.data)]
        figures = [_rounding_of(pairs, dtype) for dtype in (torch.bfloat16, torch.float16) if pairs]
        origin.notes.append(" ".join([f"The adapter is merged into {len(changed)} tensors, in fp32.", *figures]))
        return changed

    def _untied_weights(self) -> list[torch.Tensor]:
        """Returns the weights that the adapter adds to. A tied one is copied first, or both its uses would change."""
        from peft.tuners.tuners_utils import BaseTunerLayer

        layers = [x.get_base_layer() for x in self._model.modules() if isinstance(x, BaseTunerLayer)]
        layers = [x for x in dict.fromkeys(layers) if isinstance(getattr(x, "weight", None), torch.nn.Parameter)]
        uses = Counter(x for module in self._model.modules() for x in module.parameters(recurse=False))
        for layer in layers:
            if uses[layer.weight] > 1:
                layer.weight = torch.nn.Parameter(layer.weight.detach().clone(), layer.weight.requires_grad)
        return [layer.weight for layer in layers]
