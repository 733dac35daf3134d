"""Opens a data set of the Hugging Face hub, or a folder that is laid out as one, through `datasets`."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from halfwise.errors import HalfwiseError, first_line, lack_of_room, listing
from halfwise.reading.files import class_names_of, is_table_file, rows_of
from halfwise.reading.table import Table

SPLITS = ("validation", "valid", "val", "dev", "eval", "test", "train")
"""The usual names of splits, the preferred one first. The labels of a test split are often withheld."""


def choose_split(name: str, splits: Collection[str], wanted: str) -> str:
    """Returns the wanted split, or else the one that suits an evaluation."""
    if wanted and wanted not in splits:
        raise HalfwiseError(f"{name} has no split named {wanted!r}. It has: {listing(sorted(splits), 8)}.")
    usual = (split for start in SPLITS for split in sorted(splits) if split.lower().startswith(start))
    return wanted or next(usual, min(splits))


def is_saved_data_set(folder: Path) -> bool:
    return any((folder / file).is_file() for file in ("state.json", "dataset_dict.json"))


def _joined(name: str, parts: list[Table]) -> Table:
    if len(parts) == 1:
        return parts[0]
    if other := next((part for part in parts if {*part.columns} != {*parts[0].columns}), None):
        raise HalfwiseError(f"{parts[0].name} and {other.name} have different columns. Name one of those files.")
    notes = [note for part in parts for note in part.notes]
    return replace(parts[0], name=name, rows=lambda: (row for x in parts for row in x.rows()), notes=notes)


def hub_table(name: str, split: str, cache: Path, open_file: Callable[[Path], Table] | None) -> Table:
    """Opens "OWNER/NAME", "OWNER/NAME:CONFIG" or a folder. Only the files of one split are fetched, into `cache`.

    `open_file` reads a local folder's text files, which then give what each gives by itself.
    """
    import datasets

    path, _, config = (name, "", "") if Path(name).is_dir() else name.partition(":")
    wanted, bracket, rows = split.partition("[")
    notes = []
    try:
        if is_saved_data_set(Path(path)):
            saved = datasets.load_from_disk(path)
            if bracket or (wanted and not isinstance(saved, dict)):
                raise HalfwiseError(f"{name} has no split named {split!r}. For a part of it, give --samples N.")
            chosen = choose_split(name, saved, wanted) if isinstance(saved, dict) else ""
            data_set = saved[chosen] if chosen else saved
        else:
            builder = datasets.load_dataset_builder(path, config or None, cache_dir=str(cache))
            files = builder.config.data_files
            chosen = choose_split(name, [*map(str, files)], wanted)
            if open_file:
                in_splits = {Path(file).name for some in files.values() for file in some}
                tables = [x.name for x in sorted(Path(path).iterdir()) if is_table_file(x) or x.suffix == ".txt"]
                if left := [file for file in tables if file not in in_splits]:
                    notes.append(f"The inputs are without {listing(left)}, which no split of {name} holds.")
            if open_file and builder.name in ("csv", "json", "text") and not (bracket or builder.info.features):
                table = _joined(f"{name} (split {chosen})", [open_file(Path(file)) for file in files[chosen]])
                return replace(table, notes=table.notes + notes)
            data_set = datasets.load_dataset(
                path,
                config or None,
                data_files={chosen: [*files[chosen]]},
                split=chosen + bracket + rows,
                cache_dir=str(cache),
                verification_mode="no_checks",  # which would miss the other splits
            )
    except HalfwiseError:
        raise
    except Exception as error:
        if lack_of_room(error):
            raise
        cause = " ".join(str(error.__cause__ or error).split())[:300].rstrip(".") or first_line(error)
        if Path(path).is_dir():
            raise HalfwiseError(f"{name} holds no samples that this model takes: {cause}.") from None
        raise HalfwiseError(
            f"{name} is no file here, and cannot be loaded as a data set of the hub: {cause}.\n"
            "Check the path or the id, and the network. Name a configuration as in OWNER/NAME:CONFIG."
        ) from None
    return Table(
        f"{name} (split {chosen})" if chosen else name,
        data_set.column_names,
        lambda: rows_of(data_set),
        folder=Path(path),
        keeps_spaces=True,
        class_names=class_names_of(data_set),
        notes=notes,
    )
