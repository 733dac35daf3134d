"""Streams one file as a table, through `datasets`: lines of text, CSV and TSV, JSON, Parquet and Arrow."""

import csv
import gzip
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from halfwise.base.text import encoding_of
from halfwise.errors import HalfwiseError, causes, first_line, lack_of_room, listing
from halfwise.reading.spreadsheets import Layout, find_layout, first_misquoted_line
from halfwise.reading.table import Row, Table

_FORMATS = {".csv": "csv", ".tsv": "csv", ".tab": "csv", ".json": "json", ".jsonl": "json", ".ndjson": "json"}
_FORMATS |= {".parquet": "parquet", ".arrow": "arrow"}
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
_ROWS_AT_ONCE = 256
_BYTES_AT_ONCE = 2**20


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table_file(path: Path) -> bool:
    return _suffix(path) in _FORMATS


def rows_of(data_set: Any) -> Iterator[Row]:
    """Yields a data set's rows as they are stored, so that pictures and sounds stay encoded."""
    for batch in data_set.with_format("arrow").iter(_ROWS_AT_ONCE):
        # A column of mixed types arrives as JSON text.
        mixed = [x.name for x in batch.schema if getattr(x.type, "extension_name", "") == "arrow.json"]
        for row in batch.to_pylist():
            yield row | {name: json.loads(row[name]) for name in mixed if row[name] is not None}


def class_names_of(data_set: Any) -> dict[str, list[str]]:
    return {column: x.names for column, x in (data_set.features or {}).items() if hasattr(x, "names")}


def _plain_file(path: Path, is_text: bool, scratch: Path) -> Path:
    """Returns the file in UTF-8, under a name that `datasets` does not take for a pattern."""
    plain = Path(tempfile.mkdtemp(dir=scratch), "data" + _suffix(path))
    read: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with read(path, "rb") as file:
        encoding = encoding_of(file.read(2))
    if read is open and not (is_text and encoding == "utf-16"):
        plain.symlink_to(path.absolute())
        return plain
    with read(path, "rt", encoding=encoding, newline="") as text, plain.open("w", encoding="utf-8", newline="") as copy:
        shutil.copyfileobj(text, copy)
    return plain


def _first_bad_line(path: Path) -> str:
    """Says which line is no UTF-8. The libraries count only within their last chunk."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                line.decode()
            except UnicodeDecodeError:
                return f"is not UTF-8 text (see line {number}). Save it as UTF-8, or from a spreadsheet as 'CSV UTF-8'"
    return ""


@contextmanager
def _explained(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (HalfwiseError, ModuleNotFoundError):
        raise
    except Exception as error:
        if lack_of_room(error):
            raise
        if isinstance(error, PermissionError):
            raise HalfwiseError(f"{path} cannot be read: {error.strerror}.") from None
        with path.open("rb") as file:
            is_plain = encoding_of(file.read(2)) != "utf-16" and path.suffix.lower() != ".gz"
        found = _first_bad_line(path) if is_plain and kind not in ("parquet", "arrow") else ""
        cause = f"cannot be read as {kind} ({first_line([*causes(error)][-1])}). Save it again"
        raise HalfwiseError(f"{path} {found or cause}.") from None


def _stream(kind: str, plain: Path, **settings: Any) -> Any:
    import datasets

    return datasets.load_dataset(kind, data_files=str(plain), split="train", streaming=True, **settings)


def _spreadsheet(path: Path, plain: Path, layout: Layout) -> Table:
    import datasets

    misquoted = first_misquoted_line(plain, layout.separator)
    if misquoted and layout.separator != "\t":  # many TSV files, as GLUE's, quote nothing
        raise HalfwiseError(
            f"{path}, line {misquoted:,} has a quotation mark that is not closed at the end of its cell. Put that cell "
            'in quotation marks, and write each one within it as "".'
        )
    # One column more than the header has shows a cell that an unquoted separator has cut in two.
    places = [str(place) for place in range(len(layout.header) + 1)]
    stream = _stream(
        "csv",
        plain,
        sep=layout.separator,
        header=None,
        column_names=places,
        features=datasets.Features(dict.fromkeys(places, datasets.Value("string"))),
        skiprows=layout.header_row,
        skip_blank_lines=False,
        skipinitialspace=True,
        na_filter=False,
        quoting=csv.QUOTE_NONE if misquoted else csv.QUOTE_MINIMAL,
        encoding="utf-8-sig",
        chunksize=_ROWS_AT_ONCE * 8,
    )
    named = {str(place): name for place, name in enumerate(layout.header) if name}
    last = max(map(int, named))
    if repeated := [name for name in named.values() if layout.header.count(name) > 1]:
        raise HalfwiseError(f"{path} has several columns named {repeated[0]!r}. Rename all but one.")

    def rows() -> Iterator[Row]:
        cells = rows_of(stream)
        next(cells)  # the header
        for position, row in enumerate(cells):
            if any((row[place] or "").strip() for place in places[last + 1 :]):
                raise HalfwiseError(
                    f"{table.place(position)} has more cells than the header. Put a text that holds "
                    f"{layout.separator!r} in quotation marks, or give the further column a name."
                )
            yield {name: row[place] for place, name in named.items()}

    table = Table(str(path), [*named.values()], rows, first_row=layout.header_row + 2, has_header=False)
    if layout.titles:
        table.notes.append(
            f"The inputs are without {listing([repr(x[:40]) for x in layout.titles])}, above the header."
        )
    return table


def _lines(plain: Path) -> Any:
    return _stream("text", plain, encoding="utf-8-sig", chunksize=_BYTES_AT_ONCE)


def _has_json_lines(path: Path, start: bytes) -> bool:
    first, _, rest = start.removeprefix(b"\xef\xbb\xbf").strip().partition(b"\n")
    if _suffix(path) == ".json":
        return first.startswith(b"{") and first.rstrip().endswith(b"}") and rest.lstrip().startswith(b"{")
    return first.strip() != b"{" and not first.startswith(b"[")


def _json_lines(path: Path, plain: Path) -> Table:
    """Parses each line by itself, since the JSON reader of `datasets` refuses a key or a type that first comes late."""
    lines = _lines(plain)

    def rows() -> Iterator[Row]:
        for number, line in enumerate(rows_of(lines), 1):
            try:
                row = json.loads(line["text"].strip() or "{}")
            except ValueError:
                row = None
            if not isinstance(row, dict):
                raise HalfwiseError(f"{path} has no JSON object on line {number:,}. Correct or remove that line.")
            yield row

    keys = {key: None for row in itertools.islice(rows(), _ROWS_AT_ONCE) for key in row}
    return Table(str(path), [*keys], rows, "line", keeps_spaces=True)


def _field_of_rows(stream: Any, columns: list[str]) -> str | None:
    """Returns the key of the samples in a JSON file of the form {"data": [...]}, unless they are one conversation."""
    rows = [*itertools.islice(rows_of(stream), 2)]
    items = rows[0][columns[0]] if len(rows) == len(columns) == 1 else None
    is_turn = isinstance(items, list) and items and isinstance(items[0], dict) and {"role", "from"} & items[0].keys()
    return columns[0] if isinstance(items, list) and not is_turn else None


def _table(path: Path, kind: str, telling: set[str], scratch: Path) -> Table:
    plain = _plain_file(path, kind not in ("parquet", "arrow"), scratch)
    with plain.open("rb") as file:
        start = file.read(_BYTES_AT_ONCE)
    if not start.removeprefix(b"\xef\xbb\xbf").strip():
        raise HalfwiseError(f"{path} is empty. Put one sample on each line.")
    if kind in ("text", "csv") and b"\0" in start:
        raise HalfwiseError(f"{path} holds zero bytes, so it is not UTF-8 text. Save it as UTF-8.")
    if kind == "csv" and (layout := find_layout(plain, telling)):
        return _spreadsheet(path, plain, layout)
    if kind in ("text", "csv"):
        # A spreadsheet saves "Unicode text" as a .txt file with tabs.
        layout = find_layout(plain, telling, "\t")
        if layout and layout.known_names > 1 and layout.fitting_rows >= 0:
            return _spreadsheet(path, plain, layout)
        lines = _lines(plain)
        return Table(str(path), ["text"], lambda: rows_of(lines), "line")
    if kind == "json" and _has_json_lines(path, start):
        return _json_lines(path, plain)
    stream = _stream(kind, plain, **({"parse_agent_traces": False} if kind == "json" else {}))
    columns = stream.column_names or [*next(rows_of(stream), {})]
    if kind == "json" and (field := _field_of_rows(stream, columns)):
        stream = _stream(kind, plain, field=field, parse_agent_traces=False)
        columns = stream.column_names or [*next(rows_of(stream), {})]
    if not columns:
        raise HalfwiseError(f"{path} holds no table. Save a list of objects, each with the columns of one sample.")
    return Table(str(path), columns, lambda: rows_of(stream), class_names=class_names_of(stream), keeps_spaces=True)


def file_table(path: Path, telling: set[str], scratch: Path) -> Table:
    """Opens a file by its extension. One that names no table's format has a sample on each line."""
    if _suffix(path) in _WORKBOOKS:
        raise HalfwiseError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    kind = _FORMATS.get(_suffix(path), "text")
    with _explained(path, kind):
        table = _table(path, kind, telling, scratch)
    unexplained = table.rows

    def rows() -> Iterator[Row]:
        with _explained(path, kind):
            yield from unexplained()

    table.rows, table.folder = rows, path.parent
    return table
