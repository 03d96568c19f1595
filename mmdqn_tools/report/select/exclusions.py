"""Leave runs out, each with a note."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result


class Exclusion(NamedTuple):
    run: Result
    reason: str
    kind: str  # of its note


def without(results: Sequence[Result], exclusions: Iterable[Exclusion], notes: list[str]) -> list[Result]:
    left_out = {}
    for run, reason, kind in exclusions:
        left_out[run] = Note(f"{run.source} is left out: {reason}.", kind)
    notes.extend(left_out.values())
    return [run for run in results if run not in left_out]
