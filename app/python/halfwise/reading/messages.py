"""What the model's process and the reading process say to each other. They may run different versions of Python."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The user's choice of samples. Each field is named after its key in `kSourceOptions`, and 0 means the default."""

    data: str = ""
    """A path, or the id of a hub data set. Empty stands for the built-in samples."""
    column: str = ""
    """A line of ROLE=NAME for each column that the user has named."""
    split: str = ""
    samples: int = 0
    only_sample: str = ""
    """The index of the one sample for a watched run, or empty."""
    max_tokens: int = 0
    batch_size: int = 0


@dataclass(frozen=True)
class Needs:
    """What a model takes from its data."""

    roles: tuple[str, ...]
    """The roles of the columns that it can use. The first is its input: "text", "image" or "audio"."""
    classes: tuple[str, ...] = ()
    """The names of a classifier's classes, in the model's order."""
    sampling_rate: int = 0

    @property
    def kind(self) -> str:
        return self.roles[0]


@dataclass(frozen=True)
class Order:
    """A request to the reading process."""

    options: DataOptions
    needs: Needs
    most: int | None
    """The size of the spread to take. None asks for every sample."""


@dataclass(slots=True)
class Sample:
    index: int = 0
    text: str = ""
    text_pair: str = ""
    target: str | None = None
    label: int | None = None
    messages: list[dict[str, Any]] | None = None
    file: str = ""
    """The name of the sample's own file, as the data spells it."""
    path: str = ""
    """The absolute path of a picture's or a sound's file."""
    content: bytes = b""
    """A picture's upright RGB pixels, or a sound's mono float32 values at the model's rate."""
    size: tuple[int, int] = (0, 0)
    """A picture's width and height."""


@dataclass
class Columns:
    """The reading process's first answer: the table's columns, and which of them has each role."""

    names: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)


@dataclass
class Survey:
    """The reading process's answer once it has checked every row. The chosen samples follow it, in order."""

    count: int
    chosen: int
    roles: set[str]
    """The roles that the samples fill, with "answer" if a conversation ends in one."""
    notes: list[str]
