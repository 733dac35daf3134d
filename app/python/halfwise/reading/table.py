"""The one form in which every kind of data is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass
class Table:
    """Rows that can be read again and again, of which only a few are in memory at a time."""

    name: str
    columns: list[str]
    rows: Callable[[], Iterator[Row]]
    unit: str = "row"
    """What a message calls a row. Empty for the listing of a folder, whose rows go by their files' names."""
    first_row: int = 1
    folder: Path = field(default_factory=Path)
    """Where the paths of pictures and sounds start from."""
    has_header: bool = True
    """False if `columns` may really be the first sample."""
    keeps_spaces: bool = False
    """Whether a text is taken as it is. The space around a line or a spreadsheet's cell is no part of it."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """The data set's own names for the indices in a column."""
    notes: list[str] = field(default_factory=list)

    def place(self, position: int) -> str:
        """Names the row at a position, counted from 0, for a message."""
        return f"{self.name}, {self.unit} {position + self.first_row:,}" if self.unit else self.name
