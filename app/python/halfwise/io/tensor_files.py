"""Reads named tensors from the files that --weights, --inputs and `halfwise.load` take. No code in a file runs."""

import functools
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from halfwise.errors import HalfwiseError, first_line
from halfwise.io import inert_pickle
from halfwise.io.capture_reader import CaptureReader
from halfwise.io.folder_weights import ADAPTER_WEIGHTS, weights_in

Tensors = dict[str, torch.Tensor]

# As in core/checkpoint/Limits.h.
_MAX_COMPRESSION_RATIO = 1040
_MAX_UNSTORED_BYTES = 5_000_000_000
# Python's unpickler cannot be given a limit, and takes up to 230 bytes for each byte.
_MAX_COMPRESSED_PICKLE_BYTES = 4_000_000


def _check_expansion(path: Path, value_bytes: int) -> None:
    if value_bytes > _MAX_UNSTORED_BYTES + _MAX_COMPRESSION_RATIO * path.stat().st_size:
        raise HalfwiseError(
            f"{path} stands for {value_bytes:,} bytes of values, far more than it stores. Such values are repeats, "
            "or were never written. Save the file without them."
        )


def check_archive(path: Path) -> None:
    """Refuses a zip with a damaged entry, which `torch.load` would not notice. Entries with a CRC of 0 are skipped."""
    status = path.stat()
    _check_archive_once(path.resolve(), (status.st_ino, status.st_size, status.st_ctime_ns))


@functools.cache
def _check_archive_once(path: Path, _version: tuple[int, ...]) -> None:
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            is_compressed_pickle = entry.filename.endswith(".pkl") and entry.compress_type != zipfile.ZIP_STORED
            if is_compressed_pickle and entry.file_size > _MAX_COMPRESSED_PICKLE_BYTES:
                raise HalfwiseError(f"{path} holds a compressed pickle of over 4 MB. Save the tensors alone.")
            try:
                with archive.open(entry) as content:
                    while entry.CRC and content.read(1 << 22):
                        pass
            except (zipfile.BadZipFile, zlib.error):
                raise HalfwiseError(
                    f"{path} is damaged: its entry {entry.filename!r} does not fit its checksum. "
                    "Download or save it again."
                ) from None  # a cause would be shown as a traceback of the user's code


def _flattened(value: Any, prefix: str = "") -> Tensors:
    if isinstance(value, torch.Tensor):
        return {prefix[:-1]: value.detach()}
    items = enumerate(value) if isinstance(value, list | tuple) else ()
    children = value.items() if isinstance(value, Mapping) else items
    return {name: x for key, child in children for name, x in _flattened(child, f"{prefix}{key}.").items()}


def _from_arrays(arrays: Mapping[str, Any]) -> Tensors:
    import numpy as np

    numeric = {name: np.asarray(array) for name, array in arrays.items() if array.dtype.kind in "biufc"}
    return {name: torch.from_numpy(x.astype(x.dtype.newbyteorder("="))) for name, x in numeric.items()}


def _from_dataset(dataset: Any, name: str) -> Tensors:
    """Reads one HDF5 dataset. Keras and Halfwise store bf16 and fp8 as opaque bytes, with the dtype in an attribute."""
    name = dataset.attrs.get("halfwise_name", name)
    opaque = vars(torch).get(str(dataset.attrs.get("dtype"))) if dataset.dtype.kind == "V" else None
    if not isinstance(opaque, torch.dtype):
        return _from_arrays({name: dataset})
    return {name: torch.from_numpy(dataset[...].view(f"i{opaque.itemsize}")).view(opaque)}


def _read_hdf5(path: Path) -> Tensors:
    import h5py

    value_bytes = 0

    def read(group: Any, prefix: str, above: list[Any]) -> Tensors:
        nonlocal value_bytes
        tensors: Tensors = {}
        for name in group:  # unlike `visit`, this meets a tied tensor under each of its names
            member = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
            if isinstance(member, h5py.Dataset):
                value_bytes += (member.size or 0) * member.dtype.itemsize
                _check_expansion(path, value_bytes)
                tensors |= _from_dataset(member, prefix + name)
            elif isinstance(member, h5py.Group) and member not in above:
                tensors |= read(member, f"{prefix}{name}.", [*above, member])
        return tensors

    with h5py.File(path, "r") as file:
        return read(file, "", [file["/"]])


def _read_numpy(path: Path) -> Tensors:
    """Reads an .npz file, or an .npy file, whose one array is named after the file."""
    import numpy as np

    content = np.load(path, allow_pickle=False)
    return _from_arrays({path.stem: content} if isinstance(content, np.ndarray) else content)


def saved_object(path: Path) -> Any:
    """Returns the object in a `torch.save` file, with an `Inert` in the place of each object of an unknown class."""
    with open(path, "rb") as file:
        zipped = file.read(2) == b"PK"
    return torch.load(path, "cpu", pickle_module=inert_pickle, weights_only=False, mmap=zipped)


def _read_torch_save(path: Path) -> Tensors:
    """Reads a `torch.save` file. A bare tensor is named after the file, and the tensors of a tuple are numbered."""
    saved = saved_object(path)
    if isinstance(saved, (tuple, list)):
        saved = dict(enumerate(saved))
    tensors = _flattened({path.stem: saved} if isinstance(saved, torch.Tensor) else saved)
    _check_expansion(path, sum(tensor.nbytes for tensor in tensors.values()))
    return tensors


def _read_file(path: Path) -> Tensors:
    with open(path, "rb") as file:
        start = file.read(16)
    if start.startswith(b"\x89HDF"):
        return _read_hdf5(path)
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            entries = archive.namelist()
        check_archive(path)
        if all(entry.endswith(".npy") for entry in entries):
            return _read_numpy(path)
        if any(entry.endswith("/archive_format") for entry in entries):
            with CaptureReader(path) as reader:
                return {name: reader.weight(name) for name in reader.weight_names()}
        # torch.load would hand it to the TorchScript loader.
        if any(entry.endswith("/constants.pkl") for entry in entries):
            raise HalfwiseError(f"{path} is a TorchScript archive. Save its state_dict() with torch.save.")
        return _read_torch_save(path)
    if start.startswith(b"\x93NUMPY"):
        return _read_numpy(path)
    if start[8:9] == b"{":
        from safetensors.torch import load_file

        return load_file(path)
    if start.startswith(b"\x80"):
        return _read_torch_save(path)
    raise HalfwiseError(f"{path} is not a safetensors, torch.save, .pt2, .npz or HDF5 file. Check the path.")


def _weights_in(path: Path) -> Path | None:
    """Returns `path` if it is a file, and otherwise the weights or their index in that Hugging Face folder."""
    if not path.is_dir():
        return path
    return weights_in(path) or next(path.glob(ADAPTER_WEIGHTS[0]), None)


def _weight_map(path: Path) -> dict[str, str] | None:
    """Returns the shard of each tensor if `path` is an index of shards, and otherwise None."""
    is_index = re.search(r"\.index(\.[^.]+)?\.json$", path.name)  # a variant has model.safetensors.index.fp16.json
    return dict(json.loads(path.read_bytes())["weight_map"]) if is_index else None


def checkpoint_files(path: Path) -> list[Path]:
    """Returns the files that hold the weights of a single file, an index or a Hugging Face folder."""
    first = _weights_in(path)
    if first is None or (places := _weight_map(first)) is None:
        return [first] if first else []
    return [first.parent / shard for shard in sorted(set(places.values()))]


def _read_checkpoint(path: Path) -> Tensors:
    first = _weights_in(path)
    if path.suffix == ".distcp" or (first is None and any(path.glob("*.distcp"))):
        raise HalfwiseError(
            f"{path if path.is_dir() else path.parent} is a distributed checkpoint. Give it to a command with "
            "--weights, or make one file of it with 'halfwise convert'."
        )
    if first is None or (places := _weight_map(first)) is None:
        return _read_file(first) if first else {}
    shards = {shard: _read_file(first.parent / shard) for shard in set(places.values())}
    return {name: shards[shard][name] for name, shard in places.items()}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any exception that the block raises while it reads `path` into a HalfwiseError that names the file."""
    if not path.exists():
        raise HalfwiseError(f"{path} does not exist. Check the path.")
    try:
        yield
    except HalfwiseError:
        raise
    except ModuleNotFoundError as error:
        raise HalfwiseError(f"Reading {path} needs the package {error.name}. Install it.") from error
    except Exception as error:
        raise HalfwiseError(f"{path} cannot be read ({first_line(error)}). Download or save it again.") from None


def read_tensors(path: Path) -> Tensors:
    """Reads a checkpoint, whose content tells its format. The keys of a nested checkpoint are joined with dots."""
    with reading(path):
        tensors = _read_checkpoint(path)
    if not tensors:
        raise HalfwiseError(f"{path} holds no named tensors. Save a dict of them, such as model.state_dict().")
    return tensors
