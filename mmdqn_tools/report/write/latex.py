"""Set a table in LaTeX, for the booktabs package, in parts that each fit a page. Text from the input stays text."""

import functools
import math
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

from mmdqn_tools.report.figures.layout import COLUMN_WIDTH, PAGE_WIDTH
from mmdqn_tools.report.write.printed import Printed

LATEX = {chr(control): " " for control in range(32)}
LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"} | {mark: "{" + mark + "}" for mark in "[]*"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
# pdfLaTeX knows these only as mathematics. Omicron and the other capitals look like Latin letters, and have no command.
GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
SYMBOLS = {letter: "\\" + (name.capitalize() if letter.isupper() else name) for letter, name in GREEK.items()}
SYMBOLS |= {"−": "-", "±": r"\pm", "≥": r"\geq", "≤": r"\leq", "≈": r"\approx", "≠": r"\neq", "∞": r"\infty"}
LATEX |= {symbol: rf"\ensuremath{{{command}}}" for symbol, command in SYMBOLS.items()}
IN_TEXT = str.maketrans(LATEX)
IN_NUMBERS = str.maketrans({"-": "$-$", "±": r"$\pm$", "<": "$<$"})

POINTS_PER_INCH = 72
GAP, TIGHT_GAP = 8.0, 6.0  # points between two columns
TIGHT_FROM = 45  # rows, from which a table is set more tightly
BOLD_WIDTH = 1.16  # relative to plain type
SMALLER_WIDTH = 0.95  # of a table in 7 points, relative to 8
PAGE_LINES = 64
LONGEST_CELL = 30  # characters in a line of text
LONGEST_HEADING = 13  # above numbers


def escaped(text: str) -> str:
    """Empty braces keep TeX from joining two hyphens or apostrophes into one sign."""
    return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(IN_TEXT))


def wrap(text: str, most_letters: int) -> list[str]:
    return textwrap.wrap(text, most_letters, break_on_hyphens=False)


def stacked(text: str, most_letters: int, side: str, anchor: str) -> str:
    lines = [escaped(line) for line in wrap(text, most_letters)]
    if len(lines) < 2:
        return "".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def heading_width(table: Printed, column: int) -> int:
    """A heading is wrapped to the width of its column's cells, but not within a word."""
    if not table.numeric[column]:
        return LONGEST_CELL
    words = table.header[column].split()
    return min(max(LONGEST_HEADING, *map(len, words), *(len(row[column]) for row in table.rows)), LONGEST_CELL)


@functools.cache
def letter_width(letter: str) -> float:
    """In points, in LaTeX's own font at 8 points, which is cut 6% wider than the one of 10 that Matplotlib ships."""
    font = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", "cmr10.ttf")))
    font.set_size(8, 72)
    stand_in = letter if letter.isascii() and (letter.isalnum() or letter in " .,()[]") else "+"
    return 1.063 * font.load_char(ord(stand_in)).linearHoriAdvance / 2**16


def text_width(text: str, most_letters: int) -> float:
    """Of its longest line."""
    return max((sum(map(letter_width, line)) for line in wrap(text, most_letters)), default=0)


def width(table: Printed, columns: Sequence[int]) -> float:
    """In points, of a tabular with these columns."""
    total = (len(columns) - 1) * (TIGHT_GAP if len(table.rows) >= TIGHT_FROM else GAP)
    for column in columns:
        cells = [
            text_width(cells[column], LONGEST_CELL) * (BOLD_WIDTH if (row, column) in table.bold else 1)
            for row, cells in enumerate(table.rows)
        ]
        total += max([text_width(table.header[column], heading_width(table, column)), *cells])
    return total


def fits_a_column(table: Printed) -> bool:
    return width(table, range(len(table.header))) <= COLUMN_WIDTH * POINTS_PER_INCH


def cell(table: Printed, row: int, column: int) -> str:
    text = table.rows[row][column]
    if not table.numeric[column]:
        return stacked(text, LONGEST_CELL, "l", "t")
    number = text.translate(IN_NUMBERS)
    return rf"\textbf{{\boldmath {number}}}" if (row, column) in table.bold else number


def tabular(table: Printed, rows: Sequence[int], columns: Sequence[int]) -> str:
    sides = ["r" if table.numeric[column] else "l" for column in columns]
    header = [
        stacked(table.header[column], heading_width(table, column), side, "b")
        for column, side in zip(columns, sides, strict=True)
    ]
    top, *body = [
        " & ".join(cells) + r" \\" for cells in [header, *([cell(table, row, column) for column in columns] for row in rows)]
    ]
    start = r"\begin{tabular}{@{}" + "".join(sides) + "@{}}"
    return "\n".join([start, r"\toprule", top, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def in_small_type(tabulars: Sequence[str], rows: int, size: str = r"\footnotesize") -> str:
    setup = rf"{size}\setlength{{\tabcolsep}}{{{(TIGHT_GAP if rows >= TIGHT_FROM else GAP) / 2:g}pt}}"
    if rows >= TIGHT_FROM and size == r"\footnotesize":
        setup += r"\renewcommand{\arraystretch}{0.88}"
    return "{" + setup + "%\n" + "\\par\\medskip\n".join(tabulars) + "}\n"


def whole(table: Printed) -> str:
    return in_small_type([tabular(table, range(len(table.rows)), range(len(table.header)))], len(table.rows))


def column_blocks(table: Printed) -> list[list[int]]:
    """As few blocks of even size as fit the page's width. Each repeats the first column."""
    others = range(1, len(table.header))
    for count in range(1, len(others) + 1):
        size = math.ceil(len(others) / count)
        blocks = [[0, *others[start : start + size]] for start in range(0, len(others), size)]
        if all(width(table, block) <= PAGE_WIDTH * POINTS_PER_INCH for block in blocks):
            break
    return blocks


def row_blocks(table: Printed) -> list[tuple[list[int], int]]:
    """The rows of each page, and the lines that they take with their header."""
    heights = [max(len(wrap(text, LONGEST_CELL)) for text in row) for row in table.rows]
    header_lines = 3
    blocks: list[list[int]] = [[]]
    for row, height in enumerate(heights):
        if header_lines + sum(heights[other] for other in blocks[-1]) + height > PAGE_LINES and blocks[-1]:
            blocks.append([])
        blocks[-1].append(row)
    return [(rows, header_lines + sum(heights[row] for row in rows)) for rows in blocks]


def paged(table: Printed, split_columns: bool) -> list[str]:
    """The text of each page's file. Blocks of columns share a page, one below the other, while there is room."""
    every_column = list(range(len(table.header)))
    only_fits_smaller = SMALLER_WIDTH <= PAGE_WIDTH * POINTS_PER_INCH / width(table, every_column) < 1
    size = r"\scriptsize" if only_fits_smaller else r"\footnotesize"
    pages: list[list[str]] = []
    lines_used: list[int] = []
    for columns in column_blocks(table) if split_columns and not only_fits_smaller else [every_column]:
        for rows, lines in row_blocks(table):
            if not pages or lines_used[-1] + lines > PAGE_LINES:
                pages.append([])
                lines_used.append(0)
            pages[-1].append(tabular(table, rows, columns))
            lines_used[-1] += lines + 1
    return [in_small_type(page, max(lines, len(table.rows)), size) for page, lines in zip(pages, lines_used, strict=True)]
