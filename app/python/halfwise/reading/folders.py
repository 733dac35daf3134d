"""Lists a folder of pictures, sounds or texts as a table, with the labels that its subfolders or its metadata give."""

import os
from collections.abc import Iterator
from pathlib import Path

from halfwise.base.text import decode_text
from halfwise.errors import HalfwiseError, listing
from halfwise.reading.files import file_table, is_table_file
from halfwise.reading.hub_data import SPLITS, choose_split, is_saved_data_set
from halfwise.reading.media import SUFFIXES
from halfwise.reading.table import Row, Table

_SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini")


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_FILES


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yields the files in the order of their paths. It follows links, unless they lead back up."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise HalfwiseError(f"{folder} cannot be read: {error.strerror}.") from None
    above = (*above, folder.resolve())
    for entry in filter(lambda entry: _is_visible(entry.name), entries):
        if not entry.is_dir():
            yield Path(entry.path)
        elif Path(entry.path).resolve() not in above:
            yield from _files_in(Path(entry.path), above)


def _text_of(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except (OSError, UnicodeDecodeError):
        raise HalfwiseError(f"{path} cannot be read as UTF-8 text. Save it as UTF-8.") from None


def listing_table(folder: Path, files: list[Path], kind: str) -> Table:
    """Returns a row for each file. Its label is the name of the subfolder that it lies in, if there is one."""

    def rows() -> Iterator[Row]:
        for path in files:
            *subfolders, _ = path.relative_to(folder).parts
            name = str(path.relative_to(folder))
            yield {
                kind: _text_of(path) if kind == "text" else name,
                "label": next(iter(subfolders), None),
                "file": name,
            }

    has_labels = any(path.parent != folder for path in files)
    return Table(str(folder), [kind, *["label"] * has_labels], rows, unit="", folder=folder)


def _within_split(folder: Path, kind: str, split: str) -> Path:
    subfolders = [path.name for path in folder.iterdir() if path.is_dir() and _is_visible(path.name)]
    has_samples = kind != "text" and any(path.suffix.lower() in SUFFIXES[kind] for path in folder.iterdir())
    has_splits = subfolders and not has_samples and all(name.lower() in SPLITS for name in subfolders)
    return folder / choose_split(str(folder), subfolders, split) if has_splits or split in subfolders else folder


def _metadata_in(folder: Path) -> Path | None:
    return next(
        (x for x in sorted(folder.iterdir()) if x.name.lower().startswith("metadata.") and is_table_file(x)), None
    )


def folder_table(top: Path, kind: str, split: str, telling: set[str], scratch: Path) -> Table | None:
    """Returns None for a folder whose samples are not one to a file, such as a copy of a hub data set."""
    if is_saved_data_set(top):
        return None
    folder = top if _metadata_in(top) else _within_split(top, kind, split)
    files = list(_files_in(folder))
    samples = [path for path in files if path.suffix.lower() in SUFFIXES[kind]]
    metadata = _metadata_in(folder)
    if not metadata and (not samples or (kind == "text" and len({path.parent for path in samples} - {folder}) < 2)):
        return None
    if split and folder == top:
        raise HalfwiseError(f"{top} has no subfolder named {split!r}, so --split does not apply.")
    if metadata:
        table = file_table(metadata, telling, scratch)
        named = {
            os.path.normpath(x.strip().replace("\\", "/"))
            for row in table.rows()
            for x in row.values()
            if type(x) is str
        }
        others = [path for path in samples if str(path.relative_to(folder)) not in named and str(path) not in named]
        cause = f"which {metadata.name} does not list"
    else:
        table = listing_table(folder, samples, kind)
        others = [path for path in files if path.suffix.lower() not in SUFFIXES[kind]]
        cause = f"which this model does not take as {kind}"
    if others:
        names = listing([str(path.relative_to(folder)) for path in others])
        table.notes.append(f"The inputs are without {names} of {folder}, {cause}.")
    return table
