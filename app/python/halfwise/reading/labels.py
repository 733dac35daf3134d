"""Matches the labels in the user's data to a model's classes."""

import functools
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from halfwise.errors import listing
from halfwise.reading.columns import plain_name

_IMAGENET_CLASSES = 1000


@functools.cache
def _imagenet_synsets() -> dict[str, int]:
    with suppress(ImportError):
        from timm.data import ImageNetInfo

        return {name: index for index, name in enumerate(ImageNetInfo().label_names())}
    return {}


class Classes:
    """A model's classes, which a label gives by index or by name."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        # ImageNet's names list synonyms, as in "tench, Tinca tinca".
        synonyms = [(plain_name(part), index) for index, name in enumerate(names) for part in name.split(",")]
        uses = Counter(name for name, _ in set(synonyms))
        self._indices = {name: index for name, index in synonyms if uses[name] == 1}
        whole = Counter(map(plain_name, names))
        self._indices |= {plain_name(x): index for index, x in enumerate(names) if whole[plain_name(x)] == 1}
        self._exact = {name: index for index, name in enumerate(names)}

    def named(self, name: str) -> int | None:
        found = self._exact.get(name, self._indices.get(plain_name(name)))
        if found is None and len(self._names) == _IMAGENET_CLASSES and re.fullmatch(r"n\d{8}", name):
            return _imagenet_synsets().get(name)
        return found

    def index_of(self, label: Any) -> int | None:
        """Returns the class that a label means, or None. A name wins over an index, as for classes named 1 to 5."""
        text = str(label).strip()
        if number := re.fullmatch(r"(\d+)([.,]0*)?", text):
            text = str(int(number[1]))
        if (found := self.named(text)) is not None:
            return found
        if len(self._names) == 2 and text.casefold() in ("false", "true"):
            return int(text.casefold() == "true")
        is_index = number and int(text) < len(self._names) and not all(name.isdigit() for name in self._names)
        return int(text) if is_index else None

    def __str__(self) -> str:
        return f"{listing([repr(name) for name in self._names], 6)}, or an index from 0 to {len(self._names) - 1}"
