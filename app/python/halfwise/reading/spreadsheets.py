"""Finds the table within a file that a spreadsheet has saved: its separator, its header and its quoting."""

import csv
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from halfwise.reading.columns import plain_name

_SEPARATORS = ",\t;|"
_ROWS_SEARCHED = 30


@dataclass(frozen=True)
class Layout:
    separator: str
    header_row: int
    """The number of rows above the header, such as a title."""
    header: list[str]
    known_names: int
    """How many of the header's cells are telling names. With none, the header is a guess."""
    fitting_rows: int
    """How many of the next rows have as many cells, or -1 if the header or most of them have only one."""
    titles: list[str]


def _candidates(path: Path, telling: set[str], separator: str) -> Iterator[Layout]:
    """Yields the rows that can be the header: what lies above is narrower, like a title, or ends in an empty row."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = itertools.islice(file, _ROWS_SEARCHED)
        rows = [[cell.strip() for cell in x] for x in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    widths = [sum(map(bool, row)) for row in rows]
    for number, row in enumerate(rows):
        if any(row) and (max(widths[:number], default=0) < widths[number] or not widths[number - 1]):
            below = [len(x) for x in rows[number + 1 :] if any(x)]
            fitting = below.count(len(row)) if widths[number] > 1 and 2 * below.count(1) <= len(below) else -1
            titles = [" ".join(filter(None, x)) for x in rows[:number] if any(x)]
            yield Layout(separator, number, row, len(telling & {*map(plain_name, row)}), fitting, titles)


def find_layout(path: Path, telling: set[str], separators: str = _SEPARATORS) -> Layout | None:
    """Takes as the header the first row with a telling name, or else the one that most rows fit. None if empty."""
    csv.field_size_limit(2**31 - 1)
    layouts = [layout for separator in separators for layout in _candidates(path, telling, separator)]
    if named := [layout for layout in layouts if layout.known_names]:
        return max(named, key=lambda x: (x.fitting_rows >= 0, -x.header_row, x.known_names))
    # Only the number of rows that agree tells a separator from the commas of prose.
    return max(layouts, key=lambda x: x.fitting_rows, default=None)


def first_misquoted_line(path: Path, separator: str) -> int | None:
    """Returns the line at which a quoted cell begins that does not end as CSV requires, or None if all do."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader, start = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True), 1
        try:
            for _ in reader:
                start = reader.line_num + 1
        except csv.Error:
            return start
    return None
