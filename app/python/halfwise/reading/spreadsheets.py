"""Finds the table within a file that a spreadsheet has saved: its separator, its header and its quoting."""

import csv
import itertools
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


def find_layout(path: Path, telling: set[str], separators: str = _SEPARATORS) -> Layout | None:
    """Takes as the header the row with the most telling names, or else the first of the widest. None if it is empty."""
    csv.field_size_limit(2**31 - 1)
    layouts = []
    for separator in separators:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = itertools.islice(file, _ROWS_SEARCHED)
            for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True)):
                header = [cell.strip() for cell in cells]
                if any(header):
                    layouts.append(Layout(separator, number, header, len(telling & {*map(plain_name, header)})))
    if any(layout.known_names for layout in layouts):
        return max(layouts, key=lambda layout: (layout.known_names, -layout.header_row))
    # Below the first row, only the number of rows that agree tells a separator from the commas of prose.
    shapes = [(layout.separator, len(layout.header)) for layout in layouts]
    return max(
        layouts, key=lambda x: (sum(map(bool, x.header)) > 1, shapes.count((x.separator, len(x.header)))), default=None
    )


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
