"""Reads an `--inputs` file: an array for each of the model's inputs, with the samples along its first axis."""

from pathlib import Path

import torch

from halfwise.errors import HalfwiseError
from halfwise.io.tensor_files import Tensors, read_tensors
from halfwise.runtime import is_convertible

NO_TARGET = "The inputs hold no array named target, so there is no loss."


def read_inputs(path: Path) -> Tensors:
    arrays = read_tensors(path)
    lengths = {name: len(array) if array.dim() else 0 for name, array in arrays.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        described = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise HalfwiseError(f"The first axis of every array in {path} must count the same samples, but {described}.")
    return arrays


def split_batches(arrays: Tensors, size: int) -> list[Tensors]:
    """Cuts the arrays along their first axis into batches of `size` samples. The last may be shorter."""
    count = len(next(iter(arrays.values())))
    return [{name: array[start : start + size] for name, array in arrays.items()} for start in range(0, count, size)]


def to_input_dtype(array: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Casts an array to the dtype of the model's input, as from NumPy's float64. Floats are never cast to integers."""
    return array if is_convertible(array) and not dtype.is_floating_point else array.to(dtype)


def refuse_unknown(path: Path, arrays: Tensors, known: list[str]) -> None:
    if unknown := [name for name in arrays if name not in known]:
        raise HalfwiseError(
            f"{path} holds an array named {unknown[0]!r}, which is no input of the model. "
            f"Name the arrays after its inputs: {', '.join(known)}."
        )
