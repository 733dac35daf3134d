"""Makes a sample of each row of a table, and names any row that cannot be one."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from halfwise.errors import HalfwiseError, listing
from halfwise.reading import media
from halfwise.reading.labels import Classes
from halfwise.reading.messages import Needs, Sample
from halfwise.reading.table import Row, Table

_SPEAKERS = {"human": "user", "gpt": "assistant"}


def _is_empty(cell: Any) -> bool:
    return cell is None or (type(cell) is str and not cell.strip())


def _parsed(value: Any) -> Any:
    """Reads JSON that stands as text: in a CSV cell, or where `datasets` has met objects of several forms."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value


def _turn(given: Any) -> dict[str, Any] | None:
    if not isinstance(turn := _parsed(given), dict):
        return None
    turn = {key: value for key, value in turn.items() if value is not None}
    if "role" not in turn and {"from", "value"} <= turn.keys():  # as ShareGPT spells it
        turn = {"role": _SPEAKERS.get(turn["from"], turn["from"]), "content": turn["value"]}
    is_whole = isinstance(turn.get("role"), str) and {"content", "tool_calls"} & turn.keys()
    return turn | {"role": turn["role"].strip().lower()} if is_whole else None


class Rows:
    """The rows of a table that are not empty, with the columns that `roles` gives."""

    def __init__(self, table: Table, roles: dict[str, str], needs: Needs) -> None:
        self.roles = dict(roles)
        self._table = table
        self._needs = needs
        self._input = roles.get("messages") or roles[needs.kind]
        self._classes = Classes(needs.classes)
        self._group = roles.get("label") or (None if table.unit else "label")
        # A data set may order its classes otherwise than the model, so names are matched where they can be.
        own = [self._classes.named(name) for name in table.class_names.get(roles.get("label", ""), [])]
        self._renumbered = {} if None in own else dict(enumerate(own))
        if "label" in roles and not table.unit:
            self._drop_foreign_subfolders()

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        """Yields each row with its position in the table."""
        for position, row in enumerate(self._table.rows()):
            if not _is_empty(row.get(self._input)):
                yield position, row
            elif not all(map(_is_empty, row.values())):
                raise HalfwiseError(f"{self._place(position, row)} has no {self._input!r}. Fill it in, or remove it.")

    def group_of(self, row: Row, sample: Sample) -> Any:
        """Returns what tells the sample's class, also for a model that has no classes."""
        return sample.label if sample.label is not None else row.get(self._group or "")

    def length_of(self, position: int, row: Row, sample: Sample) -> float:
        """Returns a number that grows with the length of the model's input. Pictures are resized, and have none."""
        if self._needs.kind == "text":
            text = str(sample.messages) if sample.messages else sample.text + sample.text_pair + (sample.target or "")
            return len(text.encode(errors="replace"))
        encoded = self.encoded(position, row)
        return media.seconds_of(encoded, self._media_place(position, row)) if self._needs.kind == "audio" else 0

    def sample(self, position: int, row: Row) -> Sample:
        """Returns the row's texts and label. `decode` adds its picture or sound."""
        sample, given = Sample(), row[self._input]
        if "messages" in self.roles or (isinstance(given, list) and "messages" in self._needs.roles):
            sample.messages = self._messages(position, row)
        elif self._needs.kind == "text":
            sample.text = self._text(position, row, "text")
        if "text_pair" in self.roles:
            sample.text_pair = self._text(position, row, "text_pair")
        if "target" in self.roles and not sample.messages:
            sample.target = self._text(position, row, "target")
        if "label" in self.roles:
            sample.label = self._label(position, row)
        return sample

    def encoded(self, position: int, row: Row) -> media.Encoded:
        cell = row[self._input]
        if isinstance(content := cell.get("bytes") if isinstance(cell, dict) else cell, bytes):
            return content
        name = cell.get("path") if isinstance(cell, dict) else cell
        for spelling in (name, name.strip().replace("\\", "/")) if isinstance(name, str) else ():
            with suppress(OSError):
                if (path := self._table.folder / spelling).is_file():
                    return path
        raise HalfwiseError(
            f"{self._place(position, row)} names {str(name)[:200]!r}, which is no file in {self._table.folder}."
        )

    def decode(self, position: int, row: Row, sample: Sample) -> None:
        cell = row[self._input]
        if self._needs.kind == "text":
            sample.file = "" if self._table.unit else row["file"]
            return
        name = cell.get("path") if isinstance(cell, dict) else cell
        sample.file = name.strip() if isinstance(name, str) else ""
        encoded, place = self.encoded(position, row), self._media_place(position, row)
        sample.path = str(encoded.absolute()) if isinstance(encoded, Path) else ""
        if self._needs.kind == "image":
            media.decode_picture(encoded, place, sample)
        else:
            media.decode_sound(encoded, place, self._needs.sampling_rate, sample)

    def _place(self, position: int, row: Row) -> str:
        return self._table.place(position) if self._table.unit else str(self._table.folder / row["file"])

    def _media_place(self, position: int, row: Row) -> str:
        encoded = self.encoded(position, row)
        return str(encoded) if isinstance(encoded, Path) else self._place(position, row)

    def _drop_foreign_subfolders(self) -> None:
        """Takes subfolders for classes only if the model knows one of their names."""
        names = sorted({row["label"] for row in self._table.rows()} - {None})
        if all(self._classes.index_of(name) is None for name in names):
            del self.roles["label"]
            self._table.notes.append(
                f"The inputs are without labels, since the subfolders {listing(names)} are none of the model's "
                f"classes: {self._classes}."
            )

    def _text(self, position: int, row: Row, role: str) -> str:
        cell = row.get(self.roles[role])
        if isinstance(cell, (list, dict, bytes)):
            raise HalfwiseError(
                f"{self._place(position, row)} has no text in {self.roles[role]!r}, but a {type(cell).__name__}. "
                f"Choose another column with --column {role}=NAME."
            )
        text = "" if cell is None else str(cell)
        return text if self._table.keeps_spaces else text.strip().replace("\r\n", "\n")

    def _messages(self, position: int, row: Row) -> list[dict[str, Any]]:
        given = _parsed(row[self._input])
        answer = row.get(self.roles.get("target", "")) or []  # as TRL keeps a prompt and its completion
        answer = answer if isinstance(answer, list) else [{"role": "assistant", "content": str(answer)}]
        turns = [*map(_turn, given + answer)] if isinstance(given, list) else []
        if not turns or None in turns:
            raise HalfwiseError(
                f"{self._place(position, row)} has no conversation in {self._input!r}. Give a list of turns, each with "
                'a "role" and its "content".'
            )
        return [*filter(None, turns)]

    def _label(self, position: int, row: Row) -> int:
        cell = row.get(self.roles["label"])
        found = self._renumbered.get(cell) if type(cell) is int else None
        found = self._classes.index_of(cell) if found is None and not _is_empty(cell) else found
        if found is None:
            fault = "no label" if _is_empty(cell) else f"the unknown label {str(cell)[:80]!r}"
            raise HalfwiseError(
                f"{self._place(position, row)} has {fault}. The model's classes are {self._classes}. "
                "To go without labels, give --column label="
            )
        return found
