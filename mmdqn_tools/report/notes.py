"""Notes on what is left out or uneven, and their short form for the terminal."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from mmdqn_tools import grouped

MOST_IN_FULL = 5  # more notes of one kind than this are summed up
EXAMPLES = 3
LONGEST = 600  # characters of one note on the terminal

# The kind of note that says which columns of a table are ranked. It is never shortened or folded away.
COLUMNS = "columns"


class Note(str):
    """A sentence of which a study may have hundreds.

    `kind` names them in the plural, as in '12 more unfinished runs'.
    `private` goes on for the terminal alone. It holds what may name a path, a user or a host.
    """

    kind: str
    private: str

    def __new__(cls, text: str, kind: str = "", private: str = "") -> "Note":
        note = super().__new__(cls, text)
        note.kind = kind
        note.private = private
        return note


class NoteGroup(NamedTuple):
    """The notes of one kind."""

    shown: list[str]
    folded: list[str]
    folded_name: str  # such as '12 more unfinished runs'


def kind_of(note: str) -> str:
    """A plain sentence is the only one of its kind."""
    return note.kind if isinstance(note, Note) else note


def by_kind(notes: Sequence[str]) -> list[NoteGroup]:
    groups = []
    for kind, alike in grouped(notes, kind_of).items():
        is_folded = len(alike) > MOST_IN_FULL and kind != COLUMNS
        shown = alike[:EXAMPLES] if is_folded else alike
        folded = alike[len(shown) :]
        groups.append(NoteGroup(shown, folded, f"{len(folded):,} more {kind}"))
    return groups


def terminal_line(note: str) -> str:
    text = note
    if isinstance(note, Note) and note.private:
        text = f"{note} ({note.private})"
    if len(text) > LONGEST and kind_of(note) != COLUMNS:
        return textwrap.shorten(text, LONGEST)
    return text


def summed_up(notes: Sequence[str]) -> list[str]:
    """The lines for the terminal."""
    lines = []
    for group in by_kind(notes):
        lines += [terminal_line(note) for note in group.shown]
        if group.folded:
            lines.append(f"... and {group.folded_name}.")
    return lines


def counted(count: int, noun: str) -> str:
    """'1 run' and '2 runs'."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def one_of(words: Sequence[str]) -> str:
    """'a, b or c'."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last
