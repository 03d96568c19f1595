"""Set a table in LaTeX, for the booktabs package, in parts that each fit a page. Text from the input stays text."""

import functools
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.font_manager import findfont, get_font

from mmdqn_tools.report.figures.layout import PAGE_WIDTH
from mmdqn_tools.report.write.printed import Printed

LATEX = {chr(control): " " for control in range(32)}
LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"} | {mark: "{" + mark + "}" for mark in "[]*"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
# pdfLaTeX knows these only as mathematics. Omicron and the other capitals look like Latin letters, and have no command.
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
NAMES = {letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda") for letter in GREEK}
SYMBOLS = {letter: "\\" + (name.capitalize() if letter.isupper() else name) for letter, name in NAMES.items()}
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
HEADER_LINES = 3


def escaped(text: str) -> str:
    """Empty braces keep TeX from joining two hyphens or apostrophes into one sign."""
    return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(IN_TEXT))


def wrap(text: str, most_letters: int = LONGEST_CELL) -> list[str]:
    return [text] if len(text) <= most_letters else textwrap.wrap(text, most_letters, break_on_hyphens=False) or [""]


def stacked(lines: list[str], side: str, anchor: str) -> str:
    if len(lines) == 1:
        return escaped(lines[0])
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}" + r"\\".join(map(escaped, lines)) + r"\end{tabular}"


@functools.cache
def letter_width(letter: str) -> float:
    """In points, in LaTeX's own font at 8 points, which is cut 6% wider than the one of 10 that Matplotlib ships."""
    font = get_font(findfont("cmr10"))
    font.set_size(8, 72)
    stand_in = letter if letter.isascii() and (letter.isalnum() or letter in " .,()[]") else "+"
    return 1.063 * font.load_char(ord(stand_in)).linearHoriAdvance / 2**16


def filled(items: Iterable[tuple[Any, int]], room: float) -> list[tuple[list, int]]:
    """From items with their heights, those of each page with their sum."""
    pages: list[list] = [[]]
    heights = [0]
    for item, height in items:
        if pages[-1] and heights[-1] + height > room:
            pages.append([])
            heights.append(0)
        pages[-1].append(item)
        heights[-1] += height
    return list(zip(pages, heights, strict=True))


def in_small_type(tabulars: list[str], is_tight: bool, is_smaller: bool) -> str:
    size = r"\scriptsize" if is_smaller else r"\footnotesize"
    setup = rf"{size}\setlength{{\tabcolsep}}{{{(TIGHT_GAP if is_tight else GAP) / 2:g}pt}}"
    if is_tight and not is_smaller:
        setup += r"\renewcommand{\arraystretch}{0.88}"
    return "{" + setup + "%\n" + "\\par\\medskip\n".join(tabulars) + "}\n"


class Tabular:
    """Each cell is set and measured once. Row 0 is the header."""

    def __init__(self, table: Printed) -> None:
        self.is_tight = len(table.rows) >= TIGHT_FROM
        self.gap = TIGHT_GAP if self.is_tight else GAP
        self.sides = ["r" if numeric else "l" for numeric in table.numeric]
        shape = (1 + len(table.rows), len(table.header))
        self.cells, self.widths, self.heights = np.empty(shape, object), np.empty(shape), np.empty(shape, int)
        for column, (heading, numeric) in enumerate(zip(table.header, table.numeric, strict=True)):
            texts = [row[column] for row in table.rows]
            letters = max(LONGEST_HEADING, *map(len, heading.split() + texts), 0) if numeric else LONGEST_CELL
            lines = wrap(heading, min(letters, LONGEST_CELL))  # to the width of the numbers, but not within a word
            self.put(0, column, stacked(lines, self.sides[column], "b"), lines)
            for row, text in enumerate(texts):
                if (row, column) in table.bold:
                    self.put(row + 1, column, rf"\textbf{{\boldmath {text.translate(IN_NUMBERS)}}}", [text], BOLD_WIDTH)
                elif numeric:
                    self.put(row + 1, column, text.translate(IN_NUMBERS), [text])
                else:
                    self.put(row + 1, column, stacked(wrap(text), "l", "t"), wrap(text))
        self.every_column = list(range(len(table.header)))

    def put(self, row: int, column: int, latex: str, lines: list[str], stretch: float = 1) -> None:
        self.cells[row, column], self.heights[row, column] = latex, len(lines)
        self.widths[row, column] = stretch * max(sum(map(letter_width, line)) for line in lines)

    def inches(self, columns: list[int]) -> float:
        return (self.widths[:, columns].max(axis=0).sum() + (len(columns) - 1) * self.gap) / POINTS_PER_INCH

    def text(self, rows: list[int], columns: list[int]) -> str:
        header, *body = [" & ".join(self.cells[row, columns]) + r" \\" for row in [0, *rows]]
        start = r"\begin{tabular}{@{}" + "".join(self.sides[column] for column in columns) + "@{}}"
        return "\n".join([start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])

    def column_blocks(self) -> list[list[int]]:
        """As few blocks of even size as fit the page's width. Each repeats the first column."""
        for count in self.every_column[1:]:
            blocks = [[0, *part] for part in np.array_split(self.every_column[1:], count)]
            if all(self.inches(block) <= PAGE_WIDTH for block in blocks):
                break
        return blocks

    def pages(self, most_lines: float, split_columns: bool) -> list[str]:
        """The text of each page's file. Blocks of columns share a page, one below the other, while there is room."""
        only_fits_smaller = SMALLER_WIDTH <= PAGE_WIDTH / self.inches(self.every_column) < 1
        column_blocks = self.column_blocks() if split_columns and not only_fits_smaller else [self.every_column]
        row_blocks = filled(enumerate(self.heights[1:].max(axis=1), start=1), most_lines - HEADER_LINES)
        blocks = itertools.product(column_blocks, row_blocks)
        tabulars = [(self.text(rows, columns), HEADER_LINES + lines + 1) for columns, (rows, lines) in blocks]  # with a gap
        pages = filled(tabulars, most_lines + 1)
        return [in_small_type(page, self.is_tight or lines >= TIGHT_FROM, only_fits_smaller) for page, lines in pages]
