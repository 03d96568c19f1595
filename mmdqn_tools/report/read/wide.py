"""Read a table of games by algorithms, as papers print it."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mmdqn_tools.games import is_game, spelling_key, sticky_actions
from mmdqn_tools.report.labels import find_name
from mmdqn_tools.report.notes import Columns, Note
from mmdqn_tools.report.read.columns import reason_by_name, reason_by_numbers
from mmdqn_tools.report.read.summary_rows import is_summary
from mmdqn_tools.report.result import Result
from mmdqn_tools.spreadsheet import NO_SCORE, SEPARATORS, Rows, column_name, mark_or_exit, number, split

GAME_HEADINGS = {"game", "games", "env", "env_id", "environment", "task"}
RUN_HEADINGS = {"algorithm", "seed", "score", "step", "global_step"}  # their tables have a row for each run
INDEX_HEADINGS = {"", "#", "No.", "index", "Unnamed: 0"}
REMARK_HEADINGS = {"note", "notes", "comment", "comments", "remark", "remarks", "source"}
NOT_ALGORITHMS = {"human", "random", "mean", "average", "median", "best", "max", "rank", "total"}
EMPHASIS = re.compile(r"\\(textbf|mathbf|underline)|[${}*†‡]")
_MARKDOWN = re.compile(r"\*\*|`")
WITH_SPREAD = re.compile(r"(.+?) ?\(? ?(?:±|\+/?[-−]|\\pm|\() ?([^()]+?) ?\)?")

_Cell = tuple[int, str, str, str]  # line, game, algorithm and text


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
        rows = [(line, [_MARKDOWN.sub("", cell) for cell in cells]) for line, cells in split(text, separator) if any(cells)]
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


def _is_header(cells: list[str], header: list[str], column: int) -> bool:
    """Whether a row below `header` starts another table: it has the same corner, or some of the same names."""
    corner, names = column_name(cells[column]), set(filter(None, map(column_name, beside(cells, column))))
    earlier = set(map(column_name, beside(header, column)))
    if not names or is_game(corner):
        return False
    if corner in GAME_HEADINGS or (corner and corner == column_name(header[column])):
        return True
    if is_mostly_words(beside(cells, column)):
        return not is_summary(corner) and (bool(names & earlier) or corner == column_name(header[column]))
    return not corner and names <= earlier


def _tables(rows: Rows, column: int) -> list[tuple[list[str], Rows]]:
    """Each header, with the rows below it. A paper may continue its table with other columns, or in another order."""
    top = header_index(rows, column)
    tables: list[tuple[list[str], Rows]] = [(rows[top][1], [])]
    for (line, cells), (_, below) in itertools.pairwise([*rows[top + 1 :], (0, [""] * (column + 1))]):
        header, body = tables[-1]
        among_games = is_game(below[column]) and any(is_game(row[column]) for _, row in body)
        if body and _is_header(cells, header, column):
            tables.append((cells, []))
        elif among_games and not is_game(cells[column]) and is_mostly_words(beside(cells, column)):
            raise NotWide(f"line {line} may be another header; if it is, name its column of games game, and if not, delete it")
        else:
            body.append((line, cells))
    with_scores = [(header, body) for header, body in tables if any(any(map(is_score, cells)) for _, cells in body)]
    return with_scores or tables[:1]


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


def _scores_by_game(rows: Rows, game_column: int, column: int, name: str, mark: str) -> pd.Series:
    scores = [number(score_and_spread(cells[column])[0], mark) for _, cells in rows]
    return pd.Series(scores, [cells[game_column] for _, cells in rows], float, name)


def _reason_by_numbers(rows: Rows, header: list[str], game_column: int, column: int, left: list[int]) -> str | None:
    """The decimal mark is not settled yet, as only the ranked columns have a say in it."""
    for mark in ".,":
        scores = [_scores_by_game(rows, game_column, index, header[index], mark) for index in [*left, column]]
        table = pd.concat(scores, axis=1)
        if reason := reason_by_numbers(table.iloc[:, -1], table.iloc[:, :-1]):
            return reason
    return None


def _sort_columns(rows: Rows, header: list[str], game_column: int, wanted: Sequence[str]) -> tuple[list[int], list[str]]:
    """The columns of algorithms, and the names of the others, each with its reason. A wanted column is an algorithm."""
    columns: list[int] = []
    left_out = []
    names = beside(header, game_column)
    asked_for = {find_name(name, names) for name in wanted}
    for column, name in enumerate(header):
        cells = [(line, row[column]) for line, row in rows if row[column].casefold() not in NO_SCORE]
        if column == game_column or not (name or cells):
            continue
        if name.casefold() in (header[other].casefold() for other in columns):
            raise NotWide(f"more than one column is named {name}")
        reason: str | None
        if name in asked_for:
            reason = None
        elif column_name(name) in REMARK_HEADINGS:
            reason = "remarks"
        elif column < game_column and is_numbering(name, [row[column] for _, row in rows]):
            reason = "row numbers"
        elif not cells:
            reason = "empty"
        else:
            reason = reason_by_name(name, names) or _reason_by_numbers(rows, header, game_column, column, columns)
        if reason:
            left_out.append(f"{name or f'column {column + 1}'} ({reason})")
        elif not name:
            raise NotWide(f"line {cells[0][0]} has {cells[0][1]!r} in a column without a name")
        elif cells and not any(is_score(cell) for _, cell in cells):
            raise NotWide(f"the column {name} holds {cells[0][1]!r}, which is no score (line {cells[0][0]})")
        else:
            columns.append(column)
    if not columns or not rows:
        raise NotWide("it has no scores" + (f" but in {', '.join(left_out)}, which --algorithms may name" if left_out else ""))
    return columns, left_out


def _columns_note(path: Path, algorithms: Sequence[str], left_out: Sequence[str], wanted: Sequence[str]) -> str:
    algorithms = list(dict.fromkeys(algorithms))
    asked_for = {find_name(name, algorithms) for name in wanted}
    ranked = [name for name in algorithms if name in asked_for or not wanted]
    others = [*dict.fromkeys(left_out), *(f"{name} (not among --algorithms)" for name in algorithms if name not in ranked)]
    return Columns(
        f"{path}: columns ranked as algorithms: {', '.join(ranked) or 'none'}. Columns left out: "
        f"{', '.join(others) or 'none'}. --algorithms chooses others."
    )


def score_columns(path: Path, rows: Rows, header: list[str], game_column: int, notes: list[str]) -> list[int]:
    """Of a table with one header."""
    columns, left_out = _sort_columns(rows, header, game_column, ())
    notes.append(_columns_note(path, [header[column] for column in columns], left_out, ()))
    return columns


def note_doubtful_names(path: Path, games: list[str], algorithms: list[str], notes: list[str]) -> None:
    if doubtful := [name for name in algorithms if name.casefold() in NOT_ALGORITHMS or reason_by_name(name, algorithms)]:
        notes.append(f"{path}: ranked like any algorithm, unless --algorithms names the others: {', '.join(doubtful)}.")
    unknown = [game for game in games if not is_game(game)]
    if 0 < len(unknown) < len(games):
        notes.append(f"{path}: counted as games, though ALE has none of that name: {', '.join(unknown)}.")


def _results(path: Path, cells: list[_Cell], separator: str, decimal: str | None, notes: list[str]) -> list[Result]:
    entries = []
    lines: dict[tuple, int] = {}
    for line, game, algorithm, cell in cells:
        score, *spread = score_and_spread(cell)
        key = spelling_key(game) or game, sticky_actions(game), algorithm.casefold()
        if score.casefold() in NO_SCORE:
            notes.append(Note(f"No score, so left out: {algorithm} on {game} ({path}, line {line}).", "cells without a score"))
        elif key in lines:
            raise NotWide(f"{game} has more than one row for {algorithm} (lines {lines[key]} and {line})")
        else:
            lines[key] = line
            entries.append((line, game, algorithm, [score, *(part for part in spread if part.casefold() not in NO_SCORE)]))
    mark = mark_or_exit(path, ((line, "score", part) for line, _, _, parts in entries for part in parts), separator, decimal)
    results = []
    for line, game, algorithm, parts in entries:
        values = np.array([*(number(part, mark) for part in parts), np.nan], float).tolist()
        results.append(Result(game, algorithm, "1", f"{path}, line {line}", values[0], spread=values[1]))
    return results


def read_wide(path: Path, text: str, decimal: str | None, notes: list[str], wanted: Sequence[str] = ()) -> list[Result]:
    """Each cell is one run. Raise NotWide for any other kind of table."""
    separator, all_rows, game_column = find_games(text)
    cells: list[_Cell] = []
    left_out = []
    for header, body in _tables(all_rows, game_column):
        if named := [name for name in beside(header, game_column) if column_name(name) in RUN_HEADINGS]:
            raise NotWide(f"it has a column named {named[0]}")
        rows = game_rows(path, body, header, game_column, notes)
        columns, others = _sort_columns(rows, header, game_column, wanted)
        cells += [(line, row[game_column], header[column], row[column]) for line, row in rows for column in columns]
        left_out += others
    notes.append(_columns_note(path, [algorithm for _, _, algorithm, _ in cells], left_out, wanted))
    note_doubtful_names(path, list(dict.fromkeys(game for _, game, _, _ in cells)), [], notes)
    return _results(path, cells, separator, decimal, notes)
