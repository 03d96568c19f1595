"""Find the tables of games by algorithms in a file: their separator, their column of games and their headers."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mmdqn_tools import UserError
from mmdqn_tools.games import is_game
from mmdqn_tools.report.read.entries import is_score
from mmdqn_tools.report.read.names import is_summary
from mmdqn_tools.spreadsheet import SEPARATORS, Row, column_name, column_names, is_blank, padded, split

GAME_HEADINGS = {"game", "games", "env", "env_id", "environment", "task"}
MARKDOWN_EMPHASIS = re.compile(r"\*\*|`")
MOST_ROWS = 2000


class Grid(NamedTuple):
    separator: str
    rows: list[Row]  # all of one width, and none blank
    game_column: int


class Section(NamedTuple):
    """A header, with the rows below it."""

    header: list[str]
    rows: list[Row]


def beside(cells: list[str], column: int) -> list[str]:
    return cells[:column] + cells[column + 1 :]


def has_a_score(cells: Sequence[str]) -> bool:
    return any(is_score(cell) for cell in cells)


def is_mostly_words(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell)]
    scores = [cell for cell in filled if is_score(cell)]
    return bool(filled) and len(scores) <= len(filled) / 2


def is_game_heading(cell: str) -> bool:
    return column_name(cell) in GAME_HEADINGS


def filled_rows(text: str, separator: str) -> list[Row]:
    filled = (row for row in split(text, separator) if any(row.cells))
    rows = list(itertools.islice(filled, MOST_ROWS))
    if len(rows) == MOST_ROWS:
        raise UserError(f"it has {MOST_ROWS:,} rows or more")
    return rows


def games_by_column(rows: Sequence[Row]) -> Counter[int]:
    """How many cells of each column name a game, or head a column of games."""
    counts: Counter[int] = Counter()
    for row in rows:
        games = [cell for cell in row.cells if is_game(cell)]
        if len(games) > max(1, len(row.cells) / 2):
            raise UserError("its games run along a row, not down a column")
        if len(row.cells) == 1:  # a title, or a line that this separator does not split
            continue
        for column, cell in enumerate(row.cells):
            if is_game(cell) or is_game_heading(cell):
                counts[column] += 1
    return counts


def find_grid(text: str) -> Grid:
    """Split the text by the separator that puts the most games in one column."""
    text = MARKDOWN_EMPHASIS.sub("", text)
    best = None
    most_games = 0
    for separator in SEPARATORS:
        rows = filled_rows(text, separator)
        for column, count in games_by_column(rows).items():
            if count > most_games:
                best = Grid(separator, rows, column)
                most_games = count
    if best is None:
        raise UserError("no column names games")

    width = max(len(row.cells) for row in best.rows)
    even_rows = [Row(row.line, padded(row.cells, width)) for row in best.rows]
    return Grid(best.separator, even_rows, best.game_column)


def first_header(rows: Sequence[Row], game_column: int) -> Row:
    """The last row of words above the first known game. Where algorithms are named by numbers, the first row."""
    above_games = itertools.takewhile(lambda row: not is_game(row.cells[game_column]), rows)
    candidates = [row for row in above_games if any(beside(row.cells, game_column))]
    if not candidates:
        raise UserError("no row above the games names the algorithms")

    headed = [row for row in candidates if is_game_heading(row.cells[game_column])]
    if headed:
        return headed[-1]
    worded = [row for row in candidates if is_mostly_words(beside(row.cells, game_column))]
    if worded:
        return worded[-1]
    return candidates[0]


def is_header(cells: list[str], header: list[str], game_column: int) -> bool:
    """Whether a row below `header` starts another table: it has the same corner, or some of the same names."""
    corner = column_name(cells[game_column])
    has_same_corner = corner == column_name(header[game_column])
    names = set(column_names(beside(cells, game_column))) - {""}
    earlier_names = set(column_names(beside(header, game_column)))

    if not names or is_game(corner):
        return False
    if corner in GAME_HEADINGS:
        return True
    if corner and has_same_corner:
        return True
    if not is_mostly_words(beside(cells, game_column)):  # algorithms may be named by numbers
        return not corner and names <= earlier_names
    if is_summary(corner):
        return False
    return has_same_corner or not names.isdisjoint(earlier_names)


def may_be_header(row: Row, above: Sequence[Row], below: Row | None, game_column: int) -> bool:
    """Whether this is a row of words among the games, which would give the scores below it to other algorithms."""
    if is_game(row.cells[game_column]) or not is_mostly_words(beside(row.cells, game_column)):
        return False
    if below is None or not is_game(below.cells[game_column]):
        return False
    return any(is_game(other.cells[game_column]) for other in above)


def has_scores(section: Section) -> bool:
    return any(has_a_score(row.cells) for row in section.rows)


def sections_of(grid: Grid) -> list[Section]:
    """A paper may continue its table with other columns, or with the same ones in another order."""
    top = first_header(grid.rows, grid.game_column)
    rows = [row for row in grid.rows if row.line > top.line]

    sections = [Section(top.cells, [])]
    for row, below in itertools.zip_longest(rows, rows[1:]):
        current = sections[-1]
        if current.rows and is_header(row.cells, current.header, grid.game_column):
            sections.append(Section(row.cells, []))
        elif may_be_header(row, current.rows, below, grid.game_column):
            advice = "if so, name its column of games game, and if not, delete it"
            raise UserError(f"line {row.line} may be another header; {advice}")
        else:
            current.rows.append(row)

    with_scores = [section for section in sections if has_scores(section)]
    return with_scores or sections[:1]
