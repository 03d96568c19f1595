"""What the readers of a table's shapes share: its scores as text, and the notes on its other lines."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from mmdqn_tools.games import spelling_key, sticky_actions
from mmdqn_tools.report.notes import Note
from mmdqn_tools.spreadsheet import DECIMAL_MARKS, is_blank, number

EMPHASIS = re.compile(r"\\(textbf|mathbf|underline)|[${}*†‡]")
WITH_SPREAD = re.compile(r"(?P<score>.+?) ?\(? ?(?:±|\+/?[-−]|\\pm|\() ?(?P<spread>[^()]+?) ?\)?")


class Entry(NamedTuple):
    """One score of a table of any shape, still as text."""

    line: int
    game: str
    algorithm: str
    seed: str
    score: str
    step: str = ""
    spread: str = ""

    def game_key(self) -> str:
        return spelling_key(self.game) or self.game

    def cell_key(self) -> tuple[str, str]:
        """What all seeds of one algorithm on one game share, however they are spelled."""
        return self.game_key(), self.algorithm.casefold()

    def run_key(self) -> tuple:
        """What all points of one run's curve share."""
        return self.cell_key(), self.seed, sticky_actions(self.game)

    def point_key(self) -> tuple:
        return self.run_key(), self.step


def score_and_spread(cell: str) -> tuple[str, str]:
    """The texts of both numbers in '**300.0 ± 41.2**' or '300.0 (41.2)'. In '300.0' the second is empty."""
    cell = EMPHASIS.sub("", cell).strip()
    both = WITH_SPREAD.fullmatch(cell)
    if not both:
        return cell, ""
    if is_blank(both["spread"]):
        return both["score"], ""
    return both["score"], both["spread"]


def without_percent_sign(text: str) -> str:
    """LaTeX puts a backslash before it."""
    return text.rstrip(" \\%")


def score_digits(cell: str) -> str:
    score, _ = score_and_spread(cell)
    return without_percent_sign(score)


def is_score(cell: str) -> bool:
    digits = score_digits(cell)
    return any(number(digits, mark) is not None for mark in DECIMAL_MARKS)


def first_repeat(entries: Iterable[Entry]) -> str | None:
    """The first two lines that give one run's score at one step."""
    first_lines: dict[tuple, int] = {}
    for entry in entries:
        first_line = first_lines.setdefault(entry.point_key(), entry.line)
        if first_line != entry.line:
            return f"lines {first_line} and {entry.line} are both of {entry.algorithm} on {entry.game}"
    return None


def summary_note(name: str, line: int, *labels: str) -> Note:
    named = ", ".join(label for label in labels if label)
    return Note(f"{name}, line {line}, is left out: it sums up other rows ({named}).", "summary rows")


def stray_note(name: str, line: int, cells: Iterable[str]) -> Note:
    content = " ".join(cell for cell in cells if cell)
    text = f"{name}, line {line}, is no row of the table and is left out."
    return Note(text, "lines outside a table", private=content)


def doubt_note(name: str, algorithms: Iterable[str]) -> str:
    return f"{name}: ranked like any algorithm, unless --algorithms names the others: {', '.join(algorithms)}."
