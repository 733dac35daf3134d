"""Reads the plan and the other texts that an export holds beside its weights. See docs/formats.md."""

import json
import zipfile
from pathlib import Path

from halfwise.errors import HalfwiseError
from halfwise.io.tensor_files import checkpoint_files, reading


def _of_file(path: Path) -> dict[str, str]:
    with open(path, "rb") as file:
        start = file.read(9)
        if start.startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                if any(name.endswith("/archive_format") for name in archive.namelist()):
                    raise HalfwiseError(f"{path} is a program. Load it with torch.export.load(path).module().")
                entries = [name for name in archive.namelist() if name.endswith("/halfwise/metadata.json")]
                return dict(json.loads(archive.read(entries[0]))) if entries else {}
        if start.startswith(b"\x89HDF"):
            import h5py

            with h5py.File(path, "r") as weights:
                return {key: weights.attrs[key] for key in weights.attrs if key.startswith("halfwise_")}
        if start[4:] == b"\0\0\0\0{":
            header = start[8:] + file.read(int.from_bytes(start[:8], "little") - 1)
            return dict(json.loads(header).get("__metadata__") or {})
    return {}


def read_metadata(path: Path) -> dict[str, str]:
    """Returns the metadata of a file, or of a folder's first shard. The dict is empty if there is none."""
    with reading(path):
        files = checkpoint_files(path)
        return _of_file(files[0]) if files else {}
