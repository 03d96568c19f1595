"""Read a run's episodes.csv, as it was written or as a spreadsheet saved it again."""

import csv
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmdqn_tools import UserError
from mmdqn_tools.spreadsheet import find_header, numbers_of, read_text

COLUMNS = ["global_step", "episodic_return", "q_value"]
LENGTH = "episodic_length"
HEADER_AS_WRITTEN = "global_step,episodic_return,episodic_length,q_value\n"


class Episodes(NamedTuple):
    table: pd.DataFrame  # COLUMNS, and LENGTH if the file has it
    last_line_ended: bool


def read_quickly(text: str) -> pd.DataFrame | None:
    """pandas is 50 times as fast as `numbers_of`. None for a file that it cannot vouch for."""
    header = find_header(text, COLUMNS)
    rows = "".join(text.split("\n", header.line)[header.line :])
    if '"' in rows or "\0" in rows:
        return None

    has_decimal_commas = header.separator != "," and "," in rows
    if has_decimal_commas and "." in rows:  # one of the two marks groups thousands
        return None
    decimal = "," if has_decimal_commas else "."

    try:
        table = pd.read_csv(io.StringIO(rows), sep=header.separator, decimal=decimal, names=header.names, dtype=float)
    except ValueError:
        return None
    if not isinstance(table.index, pd.RangeIndex):  # it has made an index of surplus cells
        return None
    return table.dropna(how="all", ignore_index=True)


def is_still_empty(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0


def without_half_a_row(text: str) -> str:
    """A run may be writing its last row just as the file is read."""
    if not text.startswith(HEADER_AS_WRITTEN):  # something else has saved it
        return text
    last_line = text.rpartition("\n")[2]
    has_all_cells = last_line.count(",") >= HEADER_AS_WRITTEN.count(",")
    return text if has_all_cells else text.removesuffix(last_line)


def check_cells(table: pd.DataFrame) -> None:
    steps = table["global_step"].to_numpy()
    returns = table["episodic_return"].to_numpy()
    if not np.isfinite([steps, returns]).all():
        raise UserError("episodes.csv is damaged: it has a row without a step or a return")
    if (steps % 1 != 0).any():
        raise UserError("episodes.csv has a step that is no whole number; save it without thousands separators")


def read_episodes(path: Path, growing: bool = False) -> Episodes:
    """The file of a run that has not finished is `growing`: it may be missing, or end in half a row."""
    try:
        text = HEADER_AS_WRITTEN if growing and is_still_empty(path) else read_text(path)
        last_line_ended = text.endswith("\n")
        if growing:
            text = without_half_a_row(text)

        table = read_quickly(text)
        if table is None:
            table = numbers_of(text, COLUMNS, (LENGTH,))
    except (ValueError, csv.Error) as error:
        cause = str(error).strip()
        raise UserError(f"episodes.csv is damaged or cannot be read: {cause:.200}") from error

    check_cells(table)
    return Episodes(table, last_line_ended)
