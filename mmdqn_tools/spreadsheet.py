"""Cells, headers and numbers, as spreadsheets save them."""

import csv
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmdqn_tools import UserError

SEPARATORS = ",;\t|"
DECIMAL_MARKS = ".,"
NO_SCORE = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "–", "—"}

MOST_BYTES = 100_000_000
MOST_COLUMNS = 1000
MOST_CELLS = 10_000_000
HEADER_LINES = 1000  # a header is sought in so many

LINE = re.compile(r".*\n|.+")
LONG_LINE = re.compile(rf"^.{{{MOST_COLUMNS},}}", re.MULTILINE)  # only such a line can have too many columns
RULE = re.compile(r"[-:=+]+")  # as below the header of a Markdown table


class Row(NamedTuple):
    line: int
    cells: list[str]


class NamedRow(NamedTuple):
    line: int
    cells: dict[str, str]  # by the names of their columns


class Header(NamedTuple):
    separator: str
    names: list[str]  # as `column_name` gives them
    line: int


class NumberCell(NamedTuple):
    """A cell that should hold a number."""

    line: int
    meaning: str  # what a message calls it, such as 'score'
    text: str


def is_blank(cell: str) -> bool:
    """Whether the cell is empty, or says that it has no value."""
    return cell.casefold() in NO_SCORE


def most_separators(text: str) -> int:
    return max(text.count(separator) for separator in SEPARATORS)


def past_limit(limit: str) -> UserError:
    return UserError(f"it has over {limit}, which is the limit for a CSV file")


def read_text(path: Path) -> str:
    """Raise UserError for a file past a limit of size, before it can fill the memory."""
    with open(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise past_limit(f"{MOST_BYTES // 10**6} MB")

    text = data.decode("utf-8-sig")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") + most_separators(text) > MOST_CELLS:
        raise past_limit(f"{MOST_CELLS:,} cells")
    if any(most_separators(line) >= MOST_COLUMNS for line in LONG_LINE.findall(text)):
        raise past_limit(f"{MOST_COLUMNS:,} columns")
    return text


def tidied(cell: str) -> str:
    """With single spaces, and without the zero bytes that a crash leaves at the end of a file."""
    return " ".join(cell.rstrip("\0").split())


def split(text: str, separator: str) -> Iterator[Row]:
    """A ruled line gives a row of empty cells."""
    lines = (unicodedata.normalize("NFC", match[0]) for match in LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [tidied(cell) for cell in row]
        if RULE.fullmatch("".join(cells)):
            cells = [""] * len(cells)
        yield Row(reader.line_num, cells)


def padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def column_name(cell: str) -> str:
    """'Global Step' and 'global-step' give 'global_step'."""
    return cell.casefold().replace(" ", "_").replace("-", "_")


def column_names(cells: Iterable[str]) -> list[str]:
    return [column_name(cell) for cell in cells]


def find_header(text: str, columns: Sequence[str]) -> Header:
    """The first row that names all of `columns`."""
    fewest_missing = list(columns)
    for separator in SEPARATORS:
        for row in itertools.islice(split(text, separator), HEADER_LINES):
            names = column_names(row.cells)
            missing = [column for column in columns if column not in names]
            if not missing:
                return Header(separator, names, row.line)
            if len(missing) < len(fewest_missing):
                fewest_missing = missing
    raise UserError(f"no header with the columns {', '.join(columns)} (missing: {', '.join(fewest_missing)})")


def rows_below(text: str, separator: str, header: list[str], header_line: int) -> Iterator[NamedRow]:
    """Without blank rows and repeats of the header. A repeat in another order names the cells below it."""
    sorted_names = sorted(header)
    width = len(header)
    for line, cells in split(text, separator):
        if line <= header_line or not any(cells):
            continue
        as_names = column_names(cells)
        if sorted(as_names) == sorted_names:
            header = as_names
        elif any(cells[width:]):
            raise UserError(f"line {line}: more cells than the header has; quote any that holds a {separator!r}")
        else:
            yield NamedRow(line, dict(zip(header, padded(cells, width), strict=False)))


def grouping_pattern(decimal: str) -> str:
    """The other mark, a space or an apostrophe may group thousands."""
    other_mark = "." if decimal == "," else ","
    return f"[{other_mark} '’]"


def number_pattern(decimal: str) -> str:
    in_thousands = rf"[1-9]\d{{0,2}}({grouping_pattern(decimal)}\d{{3}})+"
    with_whole_part = rf"({in_thousands}|\d+)([{decimal}]\d*)?"
    fraction_alone = rf"[{decimal}]\d+"
    exponent = r"[eE][+-]?\d+"
    return rf"[+-]?({with_whole_part}|{fraction_alone})({exponent})?"


GROUPING = {mark: re.compile(grouping_pattern(mark)) for mark in DECIMAL_MARKS}
NUMBER = {mark: re.compile(number_pattern(mark)) for mark in DECIMAL_MARKS}


def number(text: str, decimal: str) -> float | None:
    """The value of `text` with this decimal mark. None unless it is a finite number."""
    text = unicodedata.normalize("NFKC", text)
    text = text.replace("−", "-").replace("–", "-")
    if not NUMBER[decimal].fullmatch(text):
        return None

    ungrouped = GROUPING[decimal].sub("", text)
    value = float(ungrouped.replace(",", "."))
    return value if math.isfinite(value) else None


def number_or_nan(text: str, decimal: str) -> float:
    value = number(text, decimal)
    return math.nan if value is None else value


def readings(cell: NumberCell, marks: Sequence[str]) -> dict[str, float]:
    """The cell's value under each of these decimal marks that gives it one. Raise UserError if none does."""
    values = {}
    for mark in marks:
        value = number(cell.text, mark)
        if value is not None:
            values[mark] = value
    if values:
        return values

    problem = f"line {cell.line}: the {cell.meaning} {cell.text!r} is not a finite number"
    has_a_mark = re.search(r"\d[.,]\d", cell.text)
    if has_a_mark and len(marks) == 1:
        problem += f" with {marks[0]!r} as the decimal mark"
    raise UserError(problem)


def common_mark(cells: Iterable[NumberCell], separator: str, given: str | None, advice: str) -> str:
    """The one decimal mark under which every cell is a number.

    Raise UserError if there is none, or if two give different values. `advice` says how to settle the latter.
    """
    marks = [given] if given else list(DECIMAL_MARKS)
    first_doubt = None
    for cell in cells:
        values = readings(cell, marks)
        marks = list(values)

        has_two_values = len(set(values.values())) == 2
        point_is_implied = separator == "," and "," not in cell.text  # by the commas between the cells
        if has_two_values and not point_is_implied:
            choice = f"{values['.']:g} or {values[',']:g}"
            doubt = f"line {cell.line}: the {cell.meaning} {cell.text!r} may be {choice}; {advice}"
            first_doubt = first_doubt or doubt

    if first_doubt and len(marks) == 2:
        raise UserError(first_doubt)
    return marks[0]


def numbers_of(text: str, required: Sequence[str], optional: tuple[str, ...]) -> pd.DataFrame:
    """The required columns, and those that start with an optional name. An empty cell is NaN."""
    header = find_header(text, required)
    wanted = [name for name in header.names if name in required or name.startswith(optional)]
    if len(set(wanted)) < len(wanted):
        raise UserError("two of its columns have one name")

    cells = []
    for row in rows_below(text, header.separator, header.names, header.line):
        cells += [NumberCell(row.line, name, row.cells[name]) for name in wanted]
    filled = [cell for cell in cells if not is_blank(cell.text)]
    mark = common_mark(filled, header.separator, None, "save it without thousands separators")

    values = np.array([number_or_nan(cell.text, mark) for cell in cells], float)
    table = pd.DataFrame(values.reshape(-1, len(wanted)), columns=wanted)
    return table.dropna(how="all", ignore_index=True)
