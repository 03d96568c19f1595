"""Read a table of games by algorithms, as papers print it."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from mmdqn_tools.games import is_game, spelling_key, sticky_actions
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.spreadsheet import NO_SCORE, SEPARATORS, Rows, column_name, mark_or_exit, number, split
from mmdqn_tools.report.summary_rows import is_spread, is_summary

GAME_HEADINGS = {"game", "games", "env", "env_id", "environment", "task"}
RUN_HEADINGS = {"algorithm", "seed", "score", "step", "global_step"}  # their tables have a row for each run
INDEX_HEADINGS = {"", "#", "No.", "index", "Unnamed: 0"}
REMARK_HEADINGS = {"note", "notes", "comment", "comments", "remark", "remarks", "source"}
NOT_ALGORITHMS = {"human", "random", "mean", "average", "median", "best", "max", "rank", "total"}
EMPHASIS = re.compile(r"\\(textbf|mathbf|underline)|[${}*†‡]")
WITH_SPREAD = re.compile(r"(.+?) ?\(? ?(?:±|\+/?[-−]|\\pm|\() ?([^()]+?) ?\)?")


class NotWide(Exception):
    """The file is no table of games by algorithms, for this reason."""


def score_and_spread(cell: str) -> list[str]:
    """'**300.0 ± 41.2**' and '300.0 (41.2)' give both numbers' texts; '300.0' gives one."""
    cell = EMPHASIS.sub("", cell).strip()
    both = WITH_SPREAD.fullmatch(cell)
    return list(both.groups()) if both else [cell]


def is_score(cell: str) -> bool:
    return any(number(score_and_spread(cell)[0], mark) is not None for mark in ".,")


def is_mostly_words(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.casefold() not in NO_SCORE]
    return bool(filled) and sum(map(is_score, filled)) <= len(filled) / 2


def beside(cells: list[str], column: int) -> list[str]:
    return cells[:column] + cells[column + 1 :]


def is_numbering(name: str, cells: list[str]) -> bool:
    """As a paper numbers its rows, or pandas its index."""
    if not all(cell.isdecimal() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    return name in INDEX_HEADINGS or numbers in (list(range(len(cells))), list(range(1, len(cells) + 1)))


def find_games(text: str) -> tuple[str, Rows, int]:
    """The separator, the rows padded to one width, and the column that names the most games."""
    best: tuple[int, str, Rows, int] = (0, "", [], 0)
    for separator in SEPARATORS:
        rows = [(line, cells) for line, cells in split(text, separator) if any(cells)]
        hits: Counter[int] = Counter()
        for _, cells in rows:
            if sum(map(is_game, cells)) > max(1, len(cells) / 2):
                raise NotWide("its games run along a row, not down a column")
            if len(cells) > 1:
                hits.update(column for column, cell in enumerate(cells) if is_game(cell) or column_name(cell) in GAME_HEADINGS)
        for column, count in hits.most_common(1):
            if count > best[0]:
                best = count, separator, rows, column
    count, separator, rows, column = best
    if not count:
        raise NotWide("no column names games")
    width = max(len(cells) for _, cells in rows)
    return separator, [(line, cells + [""] * (width - len(cells))) for line, cells in rows], column


def header_index(rows: Rows, column: int) -> int:
    """The last row of words above the first known game. Where algorithms are named by numbers, the first row."""
    first_game = next((index for index, (_, cells) in enumerate(rows) if is_game(cells[column])), len(rows))
    above = [index for index in range(first_game) if any(beside(rows[index][1], column))]
    if not above:
        raise NotWide("no row above the games names the algorithms")
    headed = [index for index in above if column_name(rows[index][1][column]) in GAME_HEADINGS]
    worded = [index for index in above if is_mostly_words(beside(rows[index][1], column))]
    return (headed or worded or above[:1])[-1]


def game_rows(path: Path, rows: Rows, header: list[str], column: int, notes: list[str]) -> Rows:
    kept: Rows = []
    seen: dict[tuple, int] = {}
    for line, cells in rows:
        game = cells[column]
        key = spelling_key(game) or game, sticky_actions(game)
        if [*map(column_name, cells)] == [*map(column_name, header)]:
            continue
        if is_summary(game):
            notes.append(
                Note(f"{path}, line {line}, is left out: it sums up other rows and is no game ({game}).", "summary rows")
            )
        elif not is_game(game) and not any(map(is_score, beside(cells, column))):
            text = f"{path}, line {line}, is no row of the table and is left out: {' '.join(filter(None, cells))}"
            notes.append(Note(text, "lines outside a table"))
        elif not game:
            raise NotWide(f"line {line} names no game")
        elif key in seen:
            raise NotWide(f"{game} has more than one row (lines {seen[key]} and {line})")
        else:
            seen[key] = line
            kept.append((line, cells))
    return kept


def score_columns(path: Path, rows: Rows, header: list[str], game_column: int, notes: list[str]) -> list[int]:
    columns: list[int] = []
    for column, name in enumerate(header):
        cells = [(line, row[column]) for line, row in rows if row[column].casefold() not in NO_SCORE]
        numbering = column < game_column and is_numbering(name, [row[column] for _, row in rows])
        if column == game_column or column_name(name) in REMARK_HEADINGS or not (name or cells):
            continue
        if numbering or is_spread(name):
            if name:
                text = f"{path}: the column {name} is left out, as {'row numbers' if numbering else 'a spread'}."
                notes.append(Note(text, "columns without scores"))
        elif not name:
            raise NotWide(f"line {cells[0][0]} has {cells[0][1]!r} in a column without a name")
        elif cells and not any(is_score(cell) for _, cell in cells):
            raise NotWide(f"the column {name} holds {cells[0][1]!r}, which is no score (line {cells[0][0]})")
        elif name.casefold() in (header[other].casefold() for other in columns):
            raise NotWide(f"more than one column is named {name}")
        else:
            columns.append(column)
    if not columns or not rows:
        raise NotWide("it has no scores")
    return columns


def note_doubtful_names(path: Path, games: list[str], algorithms: list[str], notes: list[str]) -> None:
    if doubtful := [name for name in algorithms if name.casefold() in NOT_ALGORITHMS]:
        notes.append(f"{path}: ranked like any algorithm, unless --algorithms names the others: {', '.join(doubtful)}.")
    unknown = [game for game in games if not is_game(game)]
    if 0 < len(unknown) < len(games):
        notes.append(f"{path}: counted as games, though ALE has none of that name: {', '.join(unknown)}.")


def read_wide(path: Path, text: str, decimal: str | None, notes: list[str]) -> list[Result]:
    """Each cell is one run. Raise NotWide for any other kind of table."""
    separator, rows, game_column = find_games(text)
    top = header_index(rows, game_column)
    header = rows[top][1]
    if named := [name for name in beside(header, game_column) if column_name(name) in RUN_HEADINGS]:
        raise NotWide(f"it has a column named {named[0]}")
    rows = game_rows(path, rows[top + 1 :], header, game_column, notes)
    columns = score_columns(path, rows, header, game_column, notes)
    note_doubtful_names(path, [cells[game_column] for _, cells in rows], [header[column] for column in columns], notes)

    entries = []
    for line, cells in rows:
        for column in columns:
            game, algorithm = cells[game_column], header[column]
            score, *spread = score_and_spread(cells[column])
            if score.casefold() in NO_SCORE:
                notes.append(
                    Note(f"No score, so left out: {algorithm} on {game} ({path}, line {line}).", "cells without a score")
                )
            elif spread and spread[0].casefold() not in NO_SCORE:
                entries.append((line, game, algorithm, [score, *spread]))
            else:
                entries.append((line, game, algorithm, [score]))
    mark = mark_or_exit(path, ((line, "score", part) for line, _, _, parts in entries for part in parts), separator, decimal)
    results = []
    for line, game, algorithm, parts in entries:
        values = np.array([*(number(part, mark) for part in parts), np.nan], float).tolist()
        results.append(Result(game, algorithm, "1", f"{path}, line {line}", values[0], spread=values[1]))
    return results
