"""Downloads files of a repository on the Hugging Face hub. This module does not import PyTorch."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from halfwise.errors import HalfwiseError, causes, first_line, lack_of_room, listing


class HubFile(TypedDict):
    """One small file of a hub model. Its local path names the commit from which the model was loaded."""

    repository: str
    revision: str
    name: str
    path: str


@dataclass(frozen=True)
class Repository:
    """A hub model at one revision, or a local folder. Every file of a model is read through one of these."""

    name: str
    revision: str = ""
    """The branch, tag or commit as the user names it, or "" for the default branch."""
    commit: str | None = None
    """What `revision` stood for when loading began. Every library is given this as its `revision`."""

    @classmethod
    def at(cls, name: str, revision: str) -> "Repository":
        """Looks the revision up once, so that a branch that moves during loading cannot mix two commits' files."""
        if not revision:
            return cls(name)
        if Path(name).is_dir():
            raise HalfwiseError(f"--revision applies to a model on the Hugging Face hub, and {name} is a local folder.")
        from huggingface_hub import snapshot_download

        try:
            # The library remembers the commit, and answers with it when the hub cannot be reached.
            folder = snapshot_download(name, revision=revision, allow_patterns=["config.json", "model_index.json"])
        except (OSError, ValueError) as error:
            if is_gated(error) or lack_of_room(error):
                raise
            raise HalfwiseError(_why_unavailable(name, revision, error)) from error
        return cls(name, revision, Path(folder).name)

    def is_local(self) -> bool:
        return Path(self.name).is_dir()

    def fetch(self, file: str, is_offline: bool = False) -> Path | None:
        """Downloads one file, and returns its path, or None if there is no such file.

        If the hub cannot be reached, a branch stands for its last known commit.
        """
        from huggingface_hub import hf_hub_download

        revision = self.commit or self.revision or None
        try:
            return Path(hf_hub_download(self.name, file, revision=revision, local_files_only=is_offline))
        except (OSError, ValueError) as error:
            if is_gated(error) or lack_of_room(error):
                raise
            return None

    def loaded_file(self, file: str = "config.json") -> HubFile | None:
        """Returns the `HubFile` of a model that has just been loaded, or None for a local folder."""
        if self.is_local():
            return None
        path = str(self.fetch(file, is_offline=True))
        return {"repository": self.name, "revision": self.revision, "name": file, "path": path}

    def file_names(self, local: Path) -> list[str]:
        """Lists the repository's files, or those of the `local` copy if the hub cannot be reached."""
        from huggingface_hub import list_repo_files

        with suppress(Exception):  # each version of the library has other classes for a failed connection
            return list_repo_files(self.name, revision=self.commit)
        return [path.relative_to(local).as_posix() for path in local.rglob("*") if path.is_file()]

    def download(self, patterns: Sequence[str], fallback: str | None = None) -> Path:
        """Downloads the files that match the patterns, and returns the folder of the local copy.

        If they cannot be had, a copy that holds the `fallback` file is returned.
        """
        from huggingface_hub import hf_hub_download, snapshot_download

        try:
            return Path(snapshot_download(self.name, revision=self.commit, allow_patterns=[*patterns]))
        except OSError as error:
            if fallback is None or lack_of_room(error):
                raise
            return Path(hf_hub_download(self.name, fallback, revision=self.commit)).parents[fallback.count("/")]


def _why_unavailable(name: str, revision: str, error: BaseException) -> str:
    if _is_caused_by(error, "RevisionNotFoundError"):
        return f"{name} has no branch, tag or commit named '{revision}'.{_known_revisions(name)} Check --revision."
    if _is_caused_by(error, "RepositoryNotFoundError"):
        return f"The hub has no model named {name}. Check the id. For a private model, log in with 'hf auth login'."
    if _is_caused_by(error, "LocalEntryNotFoundError"):
        return (
            f"The revision '{revision}' of {name} has not been downloaded, and the hub cannot be reached. Check "
            "--revision, the network and HF_HUB_OFFLINE."
        )
    return f"The revision '{revision}' of {name} could not be looked up: {first_line(error)}"


def _known_revisions(name: str) -> str:
    """Returns a sentence that lists the repository's branches and tags, or "" if the hub does not tell."""
    from huggingface_hub import list_repo_refs

    with suppress(Exception):
        refs = list_repo_refs(name)
        return f" It has: {listing([ref.name for ref in (*refs.branches, *refs.tags)], 8)}."
    return ""


def is_newest(file: HubFile) -> bool:
    """Whether the file's revision still stands for its commit. False on any failure, which a new load then explains."""
    logging.disable(logging.WARNING)  # the library would repeat its advice on tokens before every run
    with suppress(Exception):
        return str(Repository(file["repository"], file["revision"]).fetch(file["name"])) == file["path"]
    return False


def module_folders(folder: Path) -> list[str]:
    """Lists the subfolders that hold the further modules of a sentence-transformers model, such as its pooling."""
    listed = folder / "modules.json"
    modules = json.loads(listed.read_bytes()) if listed.is_file() else []
    paths = [Path(module.get("path", "")) for module in modules if isinstance(module, dict)]
    return [path.as_posix() for path in paths if path.parts and not path.is_absolute() and ".." not in path.parts]


def _is_caused_by(error: BaseException, kind: str) -> bool:
    return any(base.__name__ == kind for cause in causes(error) for base in type(cause).__mro__)


def is_gated(error: BaseException) -> bool:
    """Whether the error came from a repository that the user has not been given access to."""
    return _is_caused_by(error, "GatedRepoError")
