"""Read a table of games by algorithms, as papers print it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from mmdqn_tools import UserError
from mmdqn_tools.games import is_game
from mmdqn_tools.report.labels import find_name
from mmdqn_tools.report.notes import COLUMNS, Note
from mmdqn_tools.report.read.long import Record, first_repeat, stray_note, summary_note
from mmdqn_tools.report.read.names import is_summary, not_algorithms
from mmdqn_tools.report.result import refuse_too_many
from mmdqn_tools.spreadsheet import NO_SCORE, SEPARATORS, Row, column_name, number, split

GAME_HEADINGS = {"game", "games", "env", "env_id", "environment", "task"}
RUN_HEADINGS = {"algorithm", "seed", "score", "step", "global_step"}  # their tables have a row for each run
EMPHASIS = re.compile(r"\\(textbf|mathbf|underline)|[${}*†‡]")
WITH_SPREAD = re.compile(r"(.+?) ?\(? ?(?:±|\+/?[-−]|\\pm|\() ?([^()]+?) ?\)?")
MOST_ROWS = 2000

Rows = list[Row]


def score_and_spread(cell: str) -> tuple[str, str]:
    """The texts of both numbers in '**300.0 ± 41.2**' or '300.0 (41.2)'. In '300.0' the second is empty."""
    cell = EMPHASIS.sub("", cell).strip()
    both = WITH_SPREAD.fullmatch(cell)
    return (both[1], "" if both[2].casefold() in NO_SCORE else both[2]) if both else (cell, "")


def is_score(cell: str) -> bool:
    return any(number(score_and_spread(cell)[0].rstrip(" \\%"), mark) is not None for mark in ".,")


def is_mostly_words(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.casefold() not in NO_SCORE]
    return bool(filled) and sum(map(is_score, filled)) <= len(filled) / 2


def beside(cells: list[str], column: int) -> list[str]:
    return cells[:column] + cells[column + 1 :]


def find_games(text: str) -> tuple[str, Rows, int]:
    """The separator, the rows padded to one width, and the column that names the most games."""
    candidates = []
    for separator in SEPARATORS:
        rows = list(itertools.islice((row for row in split(re.sub(r"\*\*|`", "", text), separator) if any(row[1])), MOST_ROWS))
        if len(rows) == MOST_ROWS:
            raise UserError(f"it has {MOST_ROWS:,} rows or more")
        hits: Counter[int] = Counter()
        for _, cells in rows:
            if sum(map(is_game, cells)) > max(1, len(cells) / 2):
                raise UserError("its games run along a row, not down a column")
            if len(cells) > 1:
                hits.update(column for column, cell in enumerate(cells) if is_game(cell) or column_name(cell) in GAME_HEADINGS)
        candidates += [(count, separator, rows, column) for column, count in hits.most_common(1)]
    if not candidates:
        raise UserError("no column names games")
    _, separator, rows, column = max(candidates, key=lambda candidate: candidate[0])
    width = max(len(cells) for _, cells in rows)
    return separator, [(line, cells + [""] * (width - len(cells))) for line, cells in rows], column


def header_index(rows: Rows, column: int) -> int:
    """The last row of words above the first known game. Where algorithms are named by numbers, the first row."""
    first_game = next((index for index, (_, cells) in enumerate(rows) if is_game(cells[column])), len(rows))
    above = [index for index in range(first_game) if any(beside(rows[index][1], column))]
    if not above:
        raise UserError("no row above the games names the algorithms")
    headed = [index for index in above if column_name(rows[index][1][column]) in GAME_HEADINGS]
    worded = [index for index in above if is_mostly_words(beside(rows[index][1], column))]
    return (headed or worded or above[:1])[-1]


def is_header(cells: list[str], header: list[str], column: int) -> bool:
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


def split_tables(rows: Rows, column: int) -> list[tuple[list[str], Rows]]:
    """Each header, with the rows below it. A paper may continue its table with other columns, or in another order."""
    top = header_index(rows, column)
    tables: list[tuple[list[str], Rows]] = [(rows[top][1], [])]
    for (line, cells), (_, below) in itertools.pairwise([*rows[top + 1 :], (0, [""] * (column + 1))]):
        header, body = tables[-1]
        among_games = is_game(below[column]) and any(is_game(row[column]) for _, row in body)
        if body and is_header(cells, header, column):
            tables.append((cells, []))
        elif among_games and not is_game(cells[column]) and is_mostly_words(beside(cells, column)):
            raise UserError(f"line {line} may be another header; if so, name its column of games game, and if not, delete it")
        else:
            body.append((line, cells))
    with_scores = [(header, body) for header, body in tables if any(any(map(is_score, cells)) for _, cells in body)]
    return with_scores or tables[:1]


def game_rows(name: str, rows: Rows, header: list[str], column: int, notes: list[str]) -> Iterator[Row]:
    for line, cells in rows:
        if [*map(column_name, cells)] == [*map(column_name, header)]:
            continue
        if is_summary(cells[column]):
            notes.append(summary_note(name, line, cells[column]))
        elif not is_game(cells[column]) and not any(map(is_score, beside(cells, column))):
            notes.append(stray_note(name, line, cells))
        elif not cells[column]:
            raise UserError(f"line {line} names no game")
        else:
            yield line, cells


def sort_columns(rows: Rows, header: list[str], game_column: int, wanted: Sequence[str]) -> tuple[list[int], dict[str, str]]:
    """The columns to read, and why each name is left out. One that --algorithms skips is read only to keep the colours."""
    names = beside(header, game_column)
    reasons, asked_for = not_algorithms(names), {find_name(name, names) for name in wanted}
    columns: dict[str, int] = {}
    left_out = {}
    for column, name in enumerate(header):
        cells = [(line, row[column]) for line, row in rows if row[column].casefold() not in NO_SCORE]
        if column == game_column or (not name and (column < game_column or not cells)):  # as pandas' index
            continue
        if name not in asked_for and (name in reasons or not cells):
            left_out[name] = reasons.get(name, "empty")
            continue
        if wanted and name not in asked_for:
            left_out[name] = "not among --algorithms"
            if not name or not all(is_score(cell) and "%" not in cell for _, cell in cells):
                continue
        if not name:
            raise UserError(f"line {cells[0][0]} has {cells[0][1]!r} in a column without a name")
        if cells and not any(is_score(cell) for _, cell in cells):
            raise UserError(f"the column {name} holds {cells[0][1]!r}, which is no score (line {cells[0][0]})")
        if columns.setdefault(name.casefold(), column) != column:
            raise UserError(f"more than one column is named {name}")
    if not rows or not columns:
        others = f" but in {', '.join(left_out)}, which --algorithms may name" if left_out else ""
        raise UserError(f"it has no scores{others}")
    return list(columns.values()), left_out


def read_wide(name: str, text: str, wanted: Sequence[str], notes: list[str]) -> tuple[str, list[Record]]:
    """The separator, and a run for each cell. Raise UserError, with the reason, for any other kind of table."""
    separator, all_rows, game_column = find_games(text)
    records: list[Record] = []
    ranked, left_out = [], []
    for header, body in split_tables(all_rows, game_column):
        if named := [cell for cell in beside(header, game_column) if column_name(cell) in RUN_HEADINGS]:
            raise UserError(f"it has a column named {named[0]}")
        rows = list(game_rows(name, body, header, game_column, notes))
        columns, others = sort_columns(rows, header, game_column, wanted)
        ranked += [header[column] for column in columns if header[column] not in others]
        left_out += [f"{cell} ({reason})" for cell, reason in others.items()]
        refuse_too_many(len(records) + len(rows) * len(columns), "runs")
        for (line, row), column in itertools.product(rows, columns):
            game, algorithm, (score, spread) = row[game_column], header[column], score_and_spread(row[column])
            if score.casefold() in NO_SCORE:
                text = f"No score, so left out: {algorithm} on {game} ({name}, line {line})."
                notes.append(Note(text, "cells without a score"))
            else:
                records.append(Record(line, game, algorithm, "1", score, spread=spread))
    if repeat := first_repeat(records):
        raise UserError(f"a game has more than one row, as {repeat}")
    taken, others_named = (", ".join(dict.fromkeys(names)) or "none" for names in (ranked, left_out))
    text = f"{name}: columns ranked as algorithms: {taken}. Columns left out: {others_named}. --algorithms chooses others."
    notes.append(Note(text, COLUMNS))
    games = dict.fromkeys(record.game for record in records)
    if 0 < len(unknown := [game for game in games if not is_game(game)]) < len(games):
        notes.append(f"{name}: counted as games, though ALE has none of that name: {', '.join(unknown)}.")
    return separator, records
