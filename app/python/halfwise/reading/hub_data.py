"""Opens a data set of the Hugging Face hub, or a folder that is laid out as one, through `datasets`."""

from collections.abc import Collection
from pathlib import Path

from halfwise.errors import HalfwiseError, first_line, lack_of_room, listing
from halfwise.reading.files import class_names_of, rows_of
from halfwise.reading.table import Table

SPLITS = ("validation", "valid", "val", "dev", "eval", "test", "train")
"""The usual names of splits, the preferred one first. The labels of a test split are often withheld."""


def choose_split(name: str, splits: Collection[str], wanted: str) -> str:
    """Returns the wanted split, or else the one that suits an evaluation."""
    if wanted and wanted not in splits:
        raise HalfwiseError(f"{name} has no split named {wanted!r}. It has: {listing(sorted(splits), 8)}.")
    usual = (split for start in SPLITS for split in sorted(splits) if split.lower().startswith(start))
    return wanted or next(usual, min(splits))


def hub_table(name: str, split: str, cache: Path) -> Table:
    """Opens "OWNER/NAME", "OWNER/NAME:CONFIG" or a folder. Only the files of one split are fetched, into `cache`."""
    import datasets

    path, _, config = (name, "", "") if Path(name).is_dir() else name.partition(":")
    wanted, bracket, rows = split.partition("[")
    try:
        if any(Path(path, file).is_file() for file in ("state.json", "dataset_dict.json")):
            saved = datasets.load_from_disk(path)
            chosen = choose_split(name, saved, wanted) if isinstance(saved, dict) else ""
            data_set = saved[chosen] if chosen else saved
        else:
            files = datasets.load_dataset_builder(path, config or None, cache_dir=str(cache)).config.data_files
            chosen = choose_split(name, [*map(str, files)], wanted)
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
        class_names=class_names_of(data_set),
    )
