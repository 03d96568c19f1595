"""Notes on what is left out or uneven, and their short form for the terminal."""

import textwrap
from collections.abc import Iterable, Sequence

from mmdqn_tools import grouped
from mmdqn_tools.report.result import Result

MOST_IN_FULL = 5  # more notes of one kind than this are summed up
EXAMPLES = 3
LONGEST = 600  # characters of one note on the terminal
COLUMNS = "columns"  # the kind of note that says which columns of a table are ranked, and is never shortened or folded away

Exclusion = tuple[Result, str, str]  # a run, why it is left out, and the kind of that note


class Note(str):
    """A sentence of which a study may have hundreds. `kind` names them in the plural, as in '12 more unfinished runs'.

    `private` goes on for the terminal alone. It holds what may name a path, a user or a host.
    """

    kind: str
    private: str

    def __new__(cls, text: str, kind: str = "", private: str = "") -> "Note":
        note = super().__new__(cls, text)
        note.kind, note.private = kind, private
        return note


def kind_of(note: str) -> str:
    return note.kind if isinstance(note, Note) else note


def without(results: Sequence[Result], exclusions: Iterable[Exclusion], notes: list[str]) -> list[Result]:
    """Every run that is left out gets a note."""
    reasons = {run: Note(f"{run.source} is left out: {reason}.", kind) for run, reason, kind in exclusions}
    notes += reasons.values()
    return [run for run in results if run not in reasons]


def by_kind(notes: Sequence[str]) -> list[tuple[list[str], list[str], str]]:
    """For each kind: the notes to show, those to sum up, and what to call the latter."""
    groups = []
    for kind, alike in grouped(notes, kind_of).items():
        shown = EXAMPLES if len(alike) > MOST_IN_FULL and kind != COLUMNS else len(alike)
        groups.append((alike[:shown], alike[shown:], f"{len(alike) - shown:,} more {kind}"))
    return groups


def summed_up(notes: Sequence[str]) -> list[str]:
    lines = []
    for shown, others, others_name in by_kind(notes):
        for note in shown:
            text = f"{note} ({note.private})" if isinstance(note, Note) and note.private else note
            lines.append(text if len(text) <= LONGEST or kind_of(note) == COLUMNS else textwrap.shorten(text, LONGEST))
        if others:
            lines.append(f"... and {others_name}.")
    return lines


def counted(count: int, noun: str) -> str:
    """'1 run' and '2 runs'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
