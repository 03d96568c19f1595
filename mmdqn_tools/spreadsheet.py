"""Cells, headers and numbers, as spreadsheets save them."""

import csv
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mmdqn_tools import UserError

SEPARATORS = ",;\t|"
NO_SCORE = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "–", "—"}

MOST_BYTES, MOST_COLUMNS, MOST_CELLS = 100_000_000, 1000, 10_000_000
HEADER_LINES = 1000  # a header is sought in so many

Row = tuple[int, list[str]]  # line number and cells
NamedRow = tuple[int, dict[str, str]]  # the same, with the cells by their columns


def read_text(path: Path) -> str:
    """Raise UserError for a file past a limit of size, before it can fill the memory."""
    with open(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise UserError(f"it has over {MOST_BYTES // 10**6} MB, which is the limit for a CSV file")
    text = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") + max(map(text.count, SEPARATORS)) > MOST_CELLS:
        raise UserError(f"it has over {MOST_CELLS:,} cells, which is the limit for a CSV file")
    if any(max(map(line.count, SEPARATORS)) >= MOST_COLUMNS for line in re.findall(rf"(?m)^.{{{MOST_COLUMNS},}}", text)):
        raise UserError(f"it has over {MOST_COLUMNS:,} columns, which is the limit for a CSV file")
    return text


def split(text: str, separator: str) -> Iterator[Row]:
    lines = (unicodedata.normalize("NFC", line[0]) for line in re.finditer(".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [" ".join(cell.rstrip("\0").split()) for cell in row]
        is_rule = re.fullmatch(r"[-:=+]+", "".join(cells))  # as below the header of a Markdown table
        yield reader.line_num, [""] * len(cells) if is_rule else cells


def column_name(cell: str) -> str:
    """'Global Step' and 'global-step' give 'global_step'."""
    return cell.casefold().replace(" ", "_").replace("-", "_")


def find_header(text: str, columns: Sequence[str]) -> tuple[str, list[str], int]:
    """The separator, the names in lower case and the line number of the first row that names all of `columns`."""
    closest: set[str] = set()
    for separator in SEPARATORS:
        for line, cells in itertools.islice(split(text, separator), HEADER_LINES):
            header = [column_name(cell) for cell in cells]
            closest = max(closest, set(header) & set(columns), key=len)
            if len(closest) == len(columns):
                return separator, header, line
    missing = ", ".join(name for name in columns if name not in closest)
    raise UserError(f"no header with the columns {', '.join(columns)} (missing: {missing})")


def rows_below(text: str, separator: str, header: list[str], header_line: int) -> Iterator[NamedRow]:
    """Without blank rows and repeats of the header. A repeat in another order names the cells below it."""
    names = sorted(header)
    for line, cells in split(text, separator):
        if line <= header_line or not any(cells):
            continue
        repeat = [column_name(cell) for cell in cells]
        if sorted(repeat) == names:
            header = repeat
        elif any(cells[len(header) :]):
            raise UserError(f"line {line}: more cells than the header has; quote any that holds a {separator!r}")
        else:
            yield line, dict(zip(header, cells + [""] * len(header), strict=False))


def number(text: str, decimal: str) -> float | None:
    """The value of `text` with this decimal mark. The other mark, a space or an apostrophe may group thousands."""
    group = f"[{'.' if decimal == ',' else ','} '’]"
    whole = rf"([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)"
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    if not re.fullmatch(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?", text):
        return None
    value = float(re.sub(group, "", text).replace(",", "."))
    return value if math.isfinite(value) else None


def common_mark(cells: Iterable[tuple[int, str, str]], separator: str, given: str | None, advice: str) -> str:
    """The one decimal mark under which every (line, meaning, text) is a number. Commas between cells suggest a point.

    Raise UserError if there is none, or if two give different values. `advice` says how to settle the latter.
    """
    marks, doubt = [given] if given else [".", ","], None
    for line, meaning, text in cells:
        values = {mark: value for mark in marks if (value := number(text, mark)) is not None}
        if not values:
            convention = f" with {marks[0]!r} as the decimal mark" if len(marks) == 1 and re.search(r"\d[.,]\d", text) else ""
            raise UserError(f"line {line}: the {meaning} {text!r} is not a finite number{convention}")
        marks = list(values)
        if not doubt and len(set(values.values())) == 2 and (separator != "," or "," in text):
            doubt = f"line {line}: the {meaning} {text!r} may be {values['.']:g} or {values[',']:g}; {advice}"
    if doubt and len(marks) == 2:
        raise UserError(doubt)
    return marks[0]


def numbers_of(text: str, required: Sequence[str], optional: tuple[str, ...]) -> pd.DataFrame:
    """The required columns, and those that start with an optional name. An empty cell is NaN."""
    separator, header, header_line = find_header(text, required)
    wanted = [name for name in header if name in required or name.startswith(optional)]
    if len(set(wanted)) < len(wanted):
        raise UserError("two of its columns have one name")
    cells = [(line, name, row[name]) for line, row in rows_below(text, separator, header, header_line) for name in wanted]
    filled = (cell for cell in cells if cell[2].casefold() not in NO_SCORE)
    mark = common_mark(filled, separator, None, "save it without thousands separators")
    values = np.array([number(cell, mark) for _, _, cell in cells], float).reshape(-1, len(wanted))
    return pd.DataFrame(values, columns=wanted).dropna(how="all", ignore_index=True)
