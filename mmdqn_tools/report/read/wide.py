"""Read a table of games by algorithms, as papers print it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mmdqn_tools import UserError
from mmdqn_tools.games import is_game
from mmdqn_tools.report.labels import find_name
from mmdqn_tools.report.notes import COLUMNS, Note
from mmdqn_tools.report.read.columns import Column, Verdict, judge_columns
from mmdqn_tools.report.read.entries import (
    Entry,
    doubt_note,
    first_repeat,
    is_score,
    score_and_spread,
    stray_note,
    summary_note,
)
from mmdqn_tools.report.read.grid import Grid, Section, beside, has_a_score, sections_of
from mmdqn_tools.report.read.names import is_summary
from mmdqn_tools.report.result import refuse_too_many
from mmdqn_tools.spreadsheet import Row, column_name, column_names, is_blank

RUN_HEADINGS = {"algorithm", "seed", "score", "step", "global_step"}  # their tables have a row for each run


@dataclass
class Choice:
    """What becomes of the columns below one header."""

    read: list[Column] = field(default_factory=list)  # also some that --algorithms skips, to keep the colours
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each name

    def ranked(self) -> list[str]:
        return [column.name for column in self.read if column.name not in self.left_out]


def refuse_run_headings(names: Sequence[str]) -> None:
    for name in names:
        if column_name(name) in RUN_HEADINGS:
            raise UserError(f"it has a column named {name}")


def game_rows(name: str, section: Section, game_column: int, notes: list[str]) -> list[Row]:
    rows = []
    for row in section.rows:
        game = row.cells[game_column]
        if column_names(row.cells) == column_names(section.header):
            continue
        if is_summary(game):
            notes.append(summary_note(name, row.line, game))
        elif not is_game(game) and not has_a_score(beside(row.cells, game_column)):
            notes.append(stray_note(name, row.line, row.cells))
        elif not game:
            raise UserError(f"line {row.line} names no game")
        else:
            rows.append(row)
    return rows


def columns_of(header: list[str], rows: Sequence[Row], game_column: int) -> list[Column]:
    """Without the games, and without nameless columns that are empty or come before them, as pandas' index does."""
    columns = []
    for index, name in enumerate(header):
        column = Column(name, [row.cells[index] for row in rows], is_before_games=index < game_column)
        is_padding = not name and (column.is_before_games or not column.filled())
        if index != game_column and not is_padding:
            columns.append(column)
    return columns


def is_readable(column: Column) -> bool:
    """Whether reading it can raise no error, whatever the table's scale."""
    return bool(column.name) and all(is_score(cell) and "%" not in cell for cell in column.filled())


def refuse_unless_scores(column: Column, rows: Sequence[Row]) -> None:
    filled = column.filled()
    if not filled:
        return

    first = filled[0]
    line = rows[column.cells.index(first)].line
    if not column.name:
        raise UserError(f"line {line} has {first!r} in a column without a name")
    if not has_a_score(filled):
        raise UserError(f"the column {column.name} holds {first!r}, which is no score (line {line})")


def choose_columns(columns: Sequence[Column], rows: Sequence[Row], verdict: Verdict, wanted: Sequence[str]) -> Choice:
    """A column that --algorithms names is ranked, whatever the verdict on it."""
    names = [column.name for column in columns]
    asked_for = {find_name(name, names) for name in wanted}

    choice = Choice()
    for column in columns:
        name = column.name
        if name not in asked_for:
            if name in verdict.reasons or not column.filled():
                choice.left_out[name] = verdict.reasons.get(name, "empty")
                continue
            if wanted:
                choice.left_out[name] = "not among --algorithms"
                if not is_readable(column):
                    continue

        refuse_unless_scores(column, rows)
        if any(other.name.casefold() == name.casefold() for other in choice.read):
            raise UserError(f"more than one column is named {name}")
        choice.read.append(column)
    return choice


def refuse_empty(choice: Choice, rows: Sequence[Row]) -> None:
    if rows and choice.read:
        return
    if choice.left_out:
        raise UserError(f"it has no scores but in {', '.join(choice.left_out)}, which --algorithms may name")
    raise UserError("it has no scores")


def entries_of(name: str, rows: Sequence[Row], game_column: int, columns: Sequence[Column], notes: list[str]) -> list[Entry]:
    """Each cell is one run."""
    entries = []
    for index, row in enumerate(rows):
        game = row.cells[game_column]
        for column in columns:
            score, spread = score_and_spread(column.cells[index])
            if is_blank(score):
                text = f"No score, so left out: {column.name} on {game} ({name}, line {row.line})."
                notes.append(Note(text, "cells without a score"))
            else:
                entries.append(Entry(row.line, game, column.name, seed="1", score=score, spread=spread))
    return entries


def listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names)) or "none"


def columns_note(name: str, choices: Sequence[Choice]) -> Note:
    ranked = []
    left_out = []
    for choice in choices:
        ranked += choice.ranked()
        left_out += [f"{column} ({reason})" for column, reason in choice.left_out.items()]

    lists = f"columns ranked as algorithms: {listed(ranked)}. Columns left out: {listed(left_out)}"
    return Note(f"{name}: {lists}. --algorithms chooses others.", COLUMNS)


def note_unknown_games(name: str, entries: Sequence[Entry], notes: list[str]) -> None:
    """Among Atari games, another name may be a misspelling or a summary. A table without any is of another suite."""
    games = dict.fromkeys(entry.game for entry in entries)
    unknown = [game for game in games if not is_game(game)]
    if 0 < len(unknown) < len(games):
        notes.append(f"{name}: counted as games, though ALE has none of that name: {', '.join(unknown)}.")


def read_wide(name: str, grid: Grid, wanted: Sequence[str], notes: list[str]) -> list[Entry]:
    """Raise UserError, with the reason, for any other kind of table."""
    game_column = grid.game_column
    entries: list[Entry] = []
    choices = []
    doubtful = []
    for section in sections_of(grid):
        refuse_run_headings(beside(section.header, game_column))
        rows = game_rows(name, section, game_column, notes)
        columns = columns_of(section.header, rows, game_column)

        verdict = judge_columns([row.cells[game_column] for row in rows], columns)
        choice = choose_columns(columns, rows, verdict, wanted)
        refuse_empty(choice, rows)
        refuse_too_many(len(entries) + len(rows) * len(choice.read), "runs")

        entries += entries_of(name, rows, game_column, choice.read, notes)
        choices.append(choice)
        doubtful += verdict.doubtful

    repeat = first_repeat(entries)
    if repeat:
        raise UserError(f"a game has more than one row, as {repeat}")

    notes.append(columns_note(name, choices))
    if doubtful and not wanted:
        notes.append(doubt_note(name, dict.fromkeys(doubtful)))
    note_unknown_games(name, entries, notes)
    return entries
