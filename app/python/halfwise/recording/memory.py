"""Watches the memory behind tensors: for writes that no operator made, and for writes that outlast the pass."""

import ctypes
import zlib
from dataclasses import dataclass

import torch

_SAMPLE_BYTES = 64
_Sample = ctypes.c_char * _SAMPLE_BYTES
_ATTRIBUTE = "halfwise_memory"
_MADE_UP_ATTRIBUTE = "halfwise_made_up_in"


@dataclass(slots=True)
class Block:
    """The memory that a pass has allocated for one result."""

    owner: "Memory"
    name: str
    """The name of a value that lies in this memory."""
    dtype: torch.dtype
    is_exposed: bool = False
    """Whether code outside PyTorch has the address, so that any part may change."""
    sample: bytes | int = b""


def _sample(storage: torch.UntypedStorage, is_cpu: bool, whole: bool) -> bytes | int:
    """Returns some of the bytes, or a checksum of all. Reading a GPU's memory is too slow to do for every operand."""
    if not is_cpu:
        return _sample(storage.cpu(), True, whole) if whole else b""
    address, size = storage.data_ptr(), storage.nbytes()
    if whole:
        return zlib.crc32((ctypes.c_ubyte * size).from_address(address))
    if size <= 3 * _SAMPLE_BYTES:
        return ctypes.string_at(address, size)
    at = _Sample.from_address
    return at(address).raw + at(address + size // 2).raw + at(address + size - _SAMPLE_BYTES).raw


class Memory:
    """Remembers a sample of each result's memory, which shows when an extension or NumPy has written to it."""

    def __init__(self) -> None:
        self._backups: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}
        self._earlier_data: list[tuple[torch.Tensor, torch.Tensor]] = []

    def block_of(self, tensor: torch.Tensor) -> Block | None:
        """Returns the tensor's memory, or None if this pass did not allocate it."""
        block: Block | None = (
            getattr(tensor.untyped_storage(), _ATTRIBUTE, None) if tensor.layout is torch.strided else None
        )
        return block if block and block.owner is self else None

    def add(self, tensor: torch.Tensor, name: str, is_exposed: bool = False) -> None:
        if tensor.layout is torch.strided:
            storage = tensor.untyped_storage()
            sample = _sample(storage, tensor.is_cpu, is_exposed)
            setattr(storage, _ATTRIBUTE, Block(self, name, tensor.dtype, is_exposed, sample))

    def expose(self, tensor: torch.Tensor) -> None:
        if block := self.block_of(tensor):
            block.is_exposed = True
            self.has_changed(tensor)

    def has_changed(self, tensor: torch.Tensor) -> bool:
        """Whether the tensor's memory differs from when this was last asked."""
        if not (block := self.block_of(tensor)):
            return False
        earlier, block.sample = block.sample, _sample(tensor.untyped_storage(), tensor.is_cpu, block.is_exposed)
        return earlier != block.sample

    def mark_made_up(self, tensor: torch.Tensor) -> None:
        """Notes that the tensor's values mean nothing, since they come from a product that a dry pass has skipped."""
        if tensor.layout is torch.strided:
            setattr(tensor.untyped_storage(), _MADE_UP_ATTRIBUTE, self)

    def is_made_up(self, tensor: torch.Tensor) -> bool:
        return tensor.layout is not torch.strided or getattr(tensor.untyped_storage(), _MADE_UP_ATTRIBUTE, None) is self

    def back_up(self, tensor: torch.Tensor) -> None:
        """Call this before a write. It keeps the content of memory that existed before the pass, for `restore`."""
        if tensor.layout is torch.strided and not self.block_of(tensor):
            storage = tensor.untyped_storage()
            if id(storage) not in self._backups:
                self._backups[id(storage)] = (storage, storage.clone())

    def back_up_data(self, tensor: torch.Tensor) -> None:
        """Call this before an assignment to the tensor's `.data`, which `restore` takes back."""
        if not self.block_of(tensor):
            self._earlier_data.append((tensor, tensor.data))

    def restore(self) -> None:
        while self._earlier_data:
            tensor, values = self._earlier_data.pop()
            tensor.data = values
        for storage, content in self._backups.values():
            if storage.nbytes() == content.nbytes():
                storage.copy_(content)
        self._backups.clear()
