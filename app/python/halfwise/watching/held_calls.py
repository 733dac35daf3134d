"""Keeps what a snapshot needs of the latest calls of a model: their inputs, and what the calls themselves change."""

import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from halfwise._torch_compat import buffer_table, pytree, wraps_other_tensors
from halfwise._torch_hooks import copies_of
from halfwise.base.model_state import SavedState
from halfwise.base.tensors import tensors_in
from halfwise.data.batches import Batch
from halfwise.runtime import is_convertible
from halfwise.watching.models import Model

_MOST_CALLS = 16
MOST_BYTES = 64 * 2**20
"""The limit for all earlier calls together. The latest has it for its inputs, its objects and its gradients each."""
_LARGEST_COPIED_BUFFER = 2**16


@dataclass
class HeldCall:
    number: int
    model: Model
    module: "weakref.ref[nn.Module]"
    batch: Batch
    size: int
    """The bytes that the call keeps alive."""
    objects: list[Any]
    """The inputs that are neither tensors nor plain values."""
    state: SavedState | None
    """The contents of objects among the inputs, such as a cache of keys and values. None if they are too large."""
    buffers: list[tuple[torch.Tensor, torch.Tensor]]
    """The small buffers, such as running statistics, each with a copy from before the call."""
    autocast: torch.dtype | None
    is_training: bool
    gradients: dict[int, torch.Tensor] = field(default_factory=dict)
    """The gradients of the outputs, by the outputs' places."""
    kept_model: nn.Module | None = None


def _bytes_of(tensors: list[torch.Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors if tensor.layout is torch.strided)


class HeldCalls:
    def __init__(self) -> None:
        self._calls: deque[HeldCall] = deque(maxlen=_MOST_CALLS)
        self._is_stale = False

    def hold(self, number: int, model: Model, module: nn.Module, batch: Batch) -> None:
        """Holds a call that is about to begin."""
        if self._is_stale:
            self._calls, self._is_stale = deque([*self._calls][-1:], _MOST_CALLS), False
        leaves, structure = pytree.tree_flatten((batch.args, batch.kwargs))
        size = _bytes_of([leaf for leaf in leaves if isinstance(leaf, torch.Tensor)])
        self._make_room(size, 0)

        def kept(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            return leaf.detach().clone() if size <= MOST_BYTES else leaf.detach()  # a model may write to its inputs

        objects = [
            leaf for leaf in leaves if not isinstance(leaf, (torch.Tensor, nn.Module, int, float, str, type(None)))
        ]
        state = SavedState(*objects)
        state_size = _bytes_of(state.tensors())
        buffers = [buffer for buffer, _ in model.tensors(buffer_table)] if module.training else []
        buffers = [
            x for x in buffers if is_convertible(x) and not nn.parameter.is_lazy(x) and not wraps_other_tensors(x)
        ]
        buffers = [x for x in buffers if x.numel() <= _LARGEST_COPIED_BUFFER and not x.requires_grad]
        device = next((device for device in ("cuda", "cpu") if torch.is_autocast_enabled(device)), None)
        self._calls.append(
            HeldCall(
                number,
                model,
                weakref.ref(module),
                Batch(*pytree.tree_unflatten([*map(kept, leaves)], structure)),
                size + state_size,
                objects,
                state if state_size <= MOST_BYTES else None,
                [*zip(buffers, copies_of(buffers), strict=True)],
                torch.get_autocast_dtype(device) if device else None,
                module.training,
            )
        )

    def end_call(self, result: Any) -> None:
        """Has the latest call hold its outputs' gradients, which stand for the loss. A model's own loss needs none."""
        if not self._calls:
            return
        outputs = [] if isinstance(result, dict) and "loss" in result else tensors_in(result)
        outputs = outputs if _bytes_of(outputs) <= MOST_BYTES else []
        self._calls[-1].size += _bytes_of(outputs) + _bytes_of(SavedState(*self._calls[-1].objects).tensors())
        self._make_room(0, 1)
        call = weakref.ref(self._calls[-1])

        def keep(place: int, gradient: torch.Tensor | None) -> None:
            if (held := call()) and gradient is not None:
                held.gradients[place] = gradient.detach()

        for place, output in enumerate(outputs):
            if output.grad_fn is not None:
                output.register_hook(torch.utils.hooks.unserializable_hook(lambda x, place=place: keep(place, x)))

    def keep_model(self) -> None:
        """Keeps the latest call's model alive for as long as the call is held."""
        if self._calls:
            self._calls[-1].kept_model = self._calls[-1].model.root()

    def numbered(self, number: int | None) -> HeldCall | None:
        """Returns the call with this number, or with None the latest."""
        return next((call for call in reversed(self._calls) if number in (None, call.number)), None)

    def end_step(self) -> None:
        """Has the next call drop all but the latest, since a fault in the update may show a step later."""
        self._is_stale = True

    def clear(self) -> None:
        self._calls.clear()
        self._is_stale = False

    def _make_room(self, size: int, fewest: int) -> None:
        while len(self._calls) > fewest and size + sum(call.size for call in self._calls) > MOST_BYTES:
            self._calls.popleft()
