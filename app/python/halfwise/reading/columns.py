"""Decides which column of a table has which role."""

import re

from halfwise.errors import HalfwiseError, listing
from halfwise.reading.messages import Needs
from halfwise.reading.table import Table

_FILE = "file_name filename file file_path filepath path"
_USUAL = {
    "text": "text sentence content review document article prompt question query input instruction source src body "
    "comment comment_text tweet message passage context premise sentence1 question1 text1 text_a",
    "text_pair": "text_pair",
    "target": "target summary highlights translation answer response completion output reference tgt transcription "
    "transcript caption normalized_text",
    "label": "label labels class category sentiment gold_label fine_label y",
    "messages": "messages conversation conversations chat",
    "image": f"image img picture photo image_path {_FILE}",
    "audio": f"audio sound speech wav audio_path audio_filepath {_FILE}",
}
_PAIRS = [
    *(("sentence1", "sentence2"), ("question1", "question2"), ("text1", "text2"), ("text_a", "text_b")),
    *(("premise", "hypothesis"), ("question", "sentence"), ("question", "context"), ("question", "passage")),
    *(("query", "passage"), ("query", "document"), ("instruction", "input")),
]


def plain_name(name: str) -> str:
    """Folds the ways to spell a column's or a class's name: "File name " is "file_name"."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def named_columns(typed: str) -> dict[str, str]:
    """Reads the lines of `--column` as a column's name for each role. An empty name means no column."""
    named = {}
    for line in typed.splitlines():
        role, is_pair, name = line.partition("=")
        if not is_pair or plain_name(role) not in _USUAL:
            raise HalfwiseError(f"--column is {line!r}. Give ROLE=NAME, with one of the roles {', '.join(_USUAL)}.")
        named[plain_name(role)] = name.strip()
    return named


def telling_names(named: dict[str, str]) -> set[str]:
    """Returns the plain names by which a header can be told from the rows around it."""
    usual = {name for names in _USUAL.values() for name in names.split()}
    return usual | {name for pair in _PAIRS for name in pair} | {plain_name(name) for name in named.values() if name}


def _usual_names(role: str, needs: Needs) -> list[str]:
    further = {"label": ["target"], "target": ["text", "sentence"] * (needs.kind != "text")}
    return _USUAL[role].split() + further.get(role, [])


def _column_named(name: str, table: Table) -> str:
    found = [x for x in table.columns if x == name] or [x for x in table.columns if plain_name(x) == plain_name(name)]
    if len(found) != 1:
        raise HalfwiseError(
            f"{table.name} has {'several columns' if found else 'no column'} named {name!r}. "
            f"Its columns are {_quoted(table.columns)}."
        )
    return found[0]


def _quoted(columns: list[str]) -> str:
    return listing([repr(column[:40]) for column in columns], 12)


def _usual_column(role: str, free: list[str], table: Table, needs: Needs) -> str | None:
    found = [x for x in free if plain_name(x) == role] or [
        x for x in free if plain_name(x) in _usual_names(role, needs)
    ]
    if len(found) > 1:
        raise HalfwiseError(
            f"In {table.name}, any of the columns {_quoted(found)} could be the {role}. "
            f"Choose one with --column {role}=NAME."
        )
    return next(iter(found), None)


def assign_roles(table: Table, needs: Needs, named: dict[str, str]) -> dict[str, str]:
    """Returns the column of each role that the model can use and the table has. Raises if one is unclear."""
    if needs.kind != "text" and "text" in named:  # what is said or shown
        named = {"target" if role == "text" else role: name for role, name in named.items()}
    if foreign := [role for role, name in named.items() if name and role not in needs.roles]:
        raise HalfwiseError(
            f"This model takes no {foreign[0]} from --data, only: {', '.join(needs.roles)}. Leave --column "
            f"{foreign[0]}= out, or feed the model from a file.py:function source."
        )
    roles = {role: _column_named(name, table) for role, name in named.items() if name}
    free = {plain_name(column): column for column in table.columns if column not in roles.values()}

    def find(role: str) -> None:
        left = [column for column in table.columns if column not in roles.values()]
        if role in needs.roles and role not in {*named, *roles} and (found := _usual_column(role, left, table, needs)):
            roles[role] = found

    if "text" not in roles:
        find("messages")
    if "messages" in roles:
        find("label")
        return roles
    pair = next((pair for pair in _PAIRS if free.keys() >= {*pair}), None)
    if pair and needs.kind == "text" and not {"text", "text_pair"} & named.keys() and "text" not in free:
        roles |= {
            role: free[name] for role, name in zip(("text", "text_pair"), pair, strict=True) if role in needs.roles
        }
    for role in needs.roles:
        if role != "messages":
            find(role)
    if needs.kind not in roles and len(table.columns) == 1 and table.has_header and needs.kind not in named:
        return {needs.kind: table.columns[0]}
    if needs.kind not in roles:
        raise HalfwiseError(
            f"This model takes {needs.kind}, and no column of {table.name} has a usual name for that. Its columns are "
            f"{_quoted(table.columns)}. Name the right one with --column {needs.kind}=NAME."
            + ("" if table.has_header else " If those are a sample, add a header above them.")
        )
    return roles


def describe_roles(table: Table, roles: dict[str, str]) -> list[str]:
    """Returns a note on the columns that were taken, unless each has its role's own name and none is left over."""
    unused = [column for column in table.columns if column not in roles.values()]
    if not table.unit or not (
        unused or any(plain_name(name) not in (role, "file_name") for role, name in roles.items())
    ):
        return []
    taken = ", ".join(f"{column!r} as the {role.replace('_', ' ')}" for role, column in roles.items())
    return [f"The inputs are read with {taken}." + (f" Not used: {_quoted(unused)}; see --column." if unused else "")]
