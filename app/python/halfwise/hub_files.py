"""Files of a repository on the Hugging Face hub. Nothing here imports PyTorch."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from halfwise.start import causes, lack_of_room


class HubFile(TypedDict):
    """One small file, whose local path names the revision that a model was loaded from."""

    repository: str
    name: str
    path: str


def fetch(repository: str, name: str, is_offline: bool = False) -> Path | None:
    """The file in the newest revision, or in the last one known if the hub cannot be reached. None if there is none."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, local_files_only=is_offline))
    except (OSError, ValueError) as error:
        if is_gated(error) or lack_of_room(error):
            raise
        return None


def loaded_file(repository: str, name: str = "config.json") -> HubFile | None:
    """For a model that has just been loaded. None for a local folder."""
    if Path(repository).is_dir():
        return None
    return {"repository": repository, "name": name, "path": str(fetch(repository, name, is_offline=True))}


def is_newest(file: HubFile) -> bool:
    """Whether a library would load that revision now. After any failure, loading the model again explains it."""
    logging.disable(logging.WARNING)  # the library would repeat its advice on tokens before every run
    with suppress(Exception):
        return str(fetch(file["repository"], file["name"])) == file["path"]
    return False


def file_names(repository: str, local: Path) -> list[str]:
    """Those of the `local` copy if the hub cannot be reached."""
    from huggingface_hub import list_repo_files

    with suppress(Exception):  # each version of the library has other classes for a failed connection
        return list_repo_files(repository)
    return [path.relative_to(local).as_posix() for path in local.rglob("*") if path.is_file()]


def download(repository: str, patterns: Sequence[str], fallback: str | None = None) -> Path:
    """The local copy, with the files that match. If they cannot be had, a copy with the `fallback` file will do."""
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=[*patterns]))
    except OSError as error:
        if fallback is None or lack_of_room(error):
            raise
        return Path(hf_hub_download(repository, fallback)).parents[fallback.count("/")]


def module_folders(folder: Path) -> list[str]:
    """The subfolders that hold the further modules of a sentence-transformers model, such as its pooling."""
    listed = folder / "modules.json"
    modules = json.loads(listed.read_bytes()) if listed.is_file() else []
    paths = [Path(module.get("path", "")) for module in modules if isinstance(module, dict)]
    return [path.as_posix() for path in paths if path.parts and not path.is_absolute() and ".." not in path.parts]


def is_gated(error: BaseException) -> bool:
    return any(type(cause).__name__ == "GatedRepoError" for cause in causes(error))
