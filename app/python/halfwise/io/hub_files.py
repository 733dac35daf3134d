"""Downloads files of a repository on the Hugging Face hub. This module does not import PyTorch."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from halfwise.errors import causes, lack_of_room


class HubFile(TypedDict):
    """One small file of a hub model. Its local path names the revision from which the model was loaded."""

    repository: str
    name: str
    path: str


def fetch(repository: str, name: str, is_offline: bool = False) -> Path | None:
    """Downloads one file of the newest revision, and returns its path, or None if there is no such file.

    If the hub cannot be reached, the last known revision is taken.
    """
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, local_files_only=is_offline))
    except (OSError, ValueError) as error:
        if is_gated(error) or lack_of_room(error):
            raise
        return None


def loaded_file(repository: str, name: str = "config.json") -> HubFile | None:
    """Returns the `HubFile` of a model that has just been loaded, or None if `repository` is a local folder."""
    if Path(repository).is_dir():
        return None
    return {"repository": repository, "name": name, "path": str(fetch(repository, name, is_offline=True))}


def is_newest(file: HubFile) -> bool:
    """Whether a library would load the file's revision now. False on any failure, which a new load then explains."""
    logging.disable(logging.WARNING)  # the library would repeat its advice on tokens before every run
    with suppress(Exception):
        return str(fetch(file["repository"], file["name"])) == file["path"]
    return False


def file_names(repository: str, local: Path) -> list[str]:
    """Lists the repository's files, or those of the `local` copy if the hub cannot be reached."""
    from huggingface_hub import list_repo_files

    with suppress(Exception):  # each version of the library has other classes for a failed connection
        return list_repo_files(repository)
    return [path.relative_to(local).as_posix() for path in local.rglob("*") if path.is_file()]


def download(repository: str, patterns: Sequence[str], fallback: str | None = None) -> Path:
    """Downloads the files that match the patterns, and returns the folder of the local copy.

    If they cannot be had, a copy that holds the `fallback` file is returned.
    """
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=[*patterns]))
    except OSError as error:
        if fallback is None or lack_of_room(error):
            raise
        return Path(hf_hub_download(repository, fallback)).parents[fallback.count("/")]


def module_folders(folder: Path) -> list[str]:
    """Lists the subfolders that hold the further modules of a sentence-transformers model, such as its pooling."""
    listed = folder / "modules.json"
    modules = json.loads(listed.read_bytes()) if listed.is_file() else []
    paths = [Path(module.get("path", "")) for module in modules if isinstance(module, dict)]
    return [path.as_posix() for path in paths if path.parts and not path.is_absolute() and ".." not in path.parts]


def is_gated(error: BaseException) -> bool:
    """Whether the error came from a repository that the user has not been given access to."""
    return any(type(cause).__name__ == "GatedRepoError" for cause in causes(error))
