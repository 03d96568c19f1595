"""Set a table in LaTeX, for the booktabs package, in parts that each fit a page."""

import functools
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.font_manager import findfont, get_font

from mmdqn_tools.report.figures.layout import PAGE_WIDTH, POINTS_PER_INCH
from mmdqn_tools.report.write.escaping import latex_number, latex_text
from mmdqn_tools.report.write.printed import Printed

GAP = 8.0  # points between two columns
TIGHT_GAP = 6.0
TIGHT_FROM = 45  # rows, from which a table is set more tightly
BOLD_WIDTH = 1.16  # relative to plain type
SMALLER_WIDTH = 0.95  # of a table in 7 points, relative to 8
PAGE_LINES = 64
HEADER_LINES = 3
LONGEST_CELL = 30  # characters in a line of text
LONGEST_HEADING = 13  # above numbers


class Cell(NamedTuple):
    latex: str
    width: float  # in points
    lines: int


class Column(NamedTuple):
    side: str  # l or r
    heading: Cell
    cells: list[Cell]
    width: float  # in points


@functools.cache
def letter_width(letter: str) -> float:
    """In points, in LaTeX's own font at 8 points.

    That is cut 6% wider than the one of 10 points that Matplotlib ships.
    """
    font = get_font(findfont("cmr10"))
    font.set_size(8, POINTS_PER_INCH)
    is_plain = letter.isalnum() or letter in " .,()[]"
    stand_in = letter if letter.isascii() and is_plain else "+"
    return 1.063 * font.load_char(ord(stand_in)).linearHoriAdvance / 2**16


def line_width(line: str) -> float:
    return sum(letter_width(letter) for letter in line)


def wrap(text: str, most_letters: int) -> list[str]:
    if len(text) <= most_letters:
        return [text]
    lines = textwrap.wrap(text, most_letters, break_on_hyphens=False)
    return lines if lines else [""]


def text_cell(text: str, most_letters: int, side: str, anchor: str) -> Cell:
    """Several lines become a tabular of their own, which meets its row at the top (t) or the bottom (b)."""
    lines = wrap(text, most_letters)
    latex = r"\\".join(latex_text(line) for line in lines)
    if len(lines) > 1:
        latex = r"\begin{tabular}[" + anchor + "]{@{}" + side + "@{}}" + latex + r"\end{tabular}"
    return Cell(latex, max(line_width(line) for line in lines), len(lines))


def number_cell(text: str, is_bold: bool) -> Cell:
    if is_bold:
        return Cell(r"\textbf{\boldmath " + latex_number(text) + "}", BOLD_WIDTH * line_width(text), 1)
    return Cell(latex_number(text), line_width(text), 1)


def letters_above_numbers(heading: str, numbers: Sequence[str]) -> int:
    """A heading wraps to the width of its numbers, but not within a word."""
    unbroken = [*heading.split(), *numbers]
    longest = max((len(text) for text in unbroken), default=0)
    return min(max(longest, LONGEST_HEADING), LONGEST_CELL)


def set_column(table: Printed, index: int) -> Column:
    texts = [row[index] for row in table.rows]
    if table.numeric[index]:
        side = "r"
        heading_letters = letters_above_numbers(table.header[index], texts)
        cells = [number_cell(text, (row, index) in table.bold) for row, text in enumerate(texts)]
    else:
        side = "l"
        heading_letters = LONGEST_CELL
        cells = [text_cell(text, LONGEST_CELL, side, anchor="t") for text in texts]

    heading = text_cell(table.header[index], heading_letters, side, anchor="b")
    return Column(side, heading, cells, max(cell.width for cell in [heading, *cells]))


def pages_of(heights: Sequence[int], room: float) -> list[list[int]]:
    """Fill one page after another with things of these heights. Return the indices on each page."""
    pages: list[list[int]] = [[]]
    used = 0
    for index, height in enumerate(heights):
        if pages[-1] and used + height > room:
            pages.append([])
            used = 0
        pages[-1].append(index)
        used += height
    return pages


def table_row(cells: Sequence[Cell]) -> str:
    return " & ".join(cell.latex for cell in cells) + r" \\"


def tabular(columns: Sequence[Column], rows: Sequence[int]) -> str:
    sides = "".join(column.side for column in columns)
    lines = [r"\begin{tabular}{@{}" + sides + "@{}}", r"\toprule"]
    lines.append(table_row([column.heading for column in columns]))
    lines.append(r"\midrule")
    for row in rows:
        lines.append(table_row([column.cells[row] for column in columns]))
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def in_small_type(tabulars: Sequence[str], is_tight: bool, is_smaller: bool) -> str:
    size = r"\scriptsize" if is_smaller else r"\footnotesize"
    gap = TIGHT_GAP if is_tight else GAP
    setup = size + r"\setlength{\tabcolsep}{" + f"{gap / 2:g}pt" + "}"
    if is_tight and not is_smaller:
        setup += r"\renewcommand{\arraystretch}{0.88}"
    return "{" + setup + "%\n" + "\\par\\medskip\n".join(tabulars) + "}\n"


class LatexTable:
    """A table whose cells are each set and measured once."""

    def __init__(self, table: Printed) -> None:
        self.columns = [set_column(table, index) for index in range(len(table.header))]
        self.is_tight = len(table.rows) >= TIGHT_FROM
        self.inches = self.inches_of(self.columns)
        self.row_heights = []
        for row in range(len(table.rows)):
            self.row_heights.append(max(column.cells[row].lines for column in self.columns))

    def inches_of(self, columns: Sequence[Column]) -> float:
        gap = TIGHT_GAP if self.is_tight else GAP
        points = sum(column.width for column in columns) + (len(columns) - 1) * gap
        return points / POINTS_PER_INCH

    def even_blocks(self, count: int) -> list[list[Column]]:
        """So many blocks of columns, each of which repeats the first column."""
        blocks = []
        for indices in np.array_split(range(1, len(self.columns)), count):
            blocks.append([self.columns[index] for index in (0, *indices)])
        return blocks

    def column_blocks(self) -> list[list[Column]]:
        """As few blocks as fit the page's width or, failing that, one for each column."""
        most = len(self.columns) - 1
        for count in range(1, most):
            blocks = self.even_blocks(count)
            if all(self.inches_of(block) <= PAGE_WIDTH for block in blocks):
                return blocks
        return self.even_blocks(most)

    def pages(self, most_lines: float, split_columns: bool) -> list[str]:
        """The text of each page's file. Blocks of columns share a page while there is room."""
        only_fits_smaller = SMALLER_WIDTH <= PAGE_WIDTH / self.inches < 1
        if split_columns and not only_fits_smaller:
            column_blocks = self.column_blocks()
        else:
            column_blocks = [self.columns]
        row_blocks = pages_of(self.row_heights, most_lines - HEADER_LINES)

        tabulars = []
        heights = []  # each with a line for the gap below it
        for columns in column_blocks:
            for rows in row_blocks:
                tabulars.append(tabular(columns, rows))
                heights.append(HEADER_LINES + sum(self.row_heights[row] for row in rows) + 1)

        pages = []
        for page in pages_of(heights, most_lines + 1):  # the last gap may lie beyond the page
            is_long = sum(heights[index] for index in page) >= TIGHT_FROM
            own_tabulars = [tabulars[index] for index in page]
            pages.append(in_small_type(own_tabulars, self.is_tight or is_long, only_fits_smaller))
        return pages
