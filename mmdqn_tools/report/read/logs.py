"""Read a run's episodes.csv and diagnostics.csv, as they were written or as a spreadsheet saved them again."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mmdqn_tools._diagnostic_columns import LATER_MEASURES, MEASURES, SHARE
from mmdqn_tools.spreadsheet import NO_SCORE, common_mark, find_header, number, rows_below

COLUMNS = ["global_step", "episodic_return", "q_value"]
LENGTH = "episodic_length"
AS_WRITTEN = "global_step,episodic_return,episodic_length,q_value\n"


def numbers_of(text: str, required: Sequence[str], optional: tuple[str, ...]) -> pd.DataFrame:
    """The required columns, and those that start with an optional name. An empty cell is NaN."""
    separator, header, header_line = find_header(text, required)
    wanted = {index: name for index, name in enumerate(header) if name in required or name.startswith(optional)}
    if len(set(wanted.values())) < len(wanted):
        raise ValueError("two of its columns have one name")
    rows = rows_below(text, separator, header, header_line)
    cells = []
    for line, row in rows:
        if any(row[len(header) :]):
            raise ValueError(f"line {line} has more cells than the header")
        padded = row + [""] * len(header)
        cells += [(line, name, padded[index]) for index, name in wanted.items()]
    filled = (cell for cell in cells if cell[2].casefold() not in NO_SCORE)
    mark = common_mark(filled, separator, None, "save it without thousands separators")
    values = np.array([number(cell, mark) for _, _, cell in cells], float).reshape(len(rows), len(wanted))
    return pd.DataFrame(values, columns=list(wanted.values())).dropna(how="all", ignore_index=True)


def plain_games(text: str) -> pd.DataFrame | None:
    """pandas is 50 times as fast as `numbers_of`. None for a file that it cannot vouch for."""
    separator, header, header_line = find_header(text, COLUMNS)
    rows = "".join(text.split("\n", header_line)[header_line:])
    decimal = "," if separator != "," and "," in rows else "."
    if '"' in rows or "\0" in rows or (decimal == "," and "." in rows):
        return None
    try:
        table = pd.read_csv(io.StringIO(rows), sep=separator, decimal=decimal, names=header, dtype=float)
    except ValueError:
        return None
    if not isinstance(table.index, pd.RangeIndex):  # it has made an index of surplus cells
        return None
    return table.dropna(how="all", ignore_index=True)


def games_of(text: str) -> pd.DataFrame:
    games = plain_games(text)
    return numbers_of(text, COLUMNS, (LENGTH,)) if games is None else games


def check_steps(name: str, steps: pd.Series) -> None:
    if (steps.to_numpy() % 1).any():
        raise ValueError(f"{name} has a step that is no whole number; save it without thousands separators")


def read_games(path: Path, growing: bool = False) -> tuple[pd.DataFrame, bool]:
    """The games with their lengths, and whether the last line is ended. A growing file may lack half of that line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        ended = text.endswith("\n")
        if growing and text.startswith(AS_WRITTEN) and text.rpartition("\n")[2].count(",") < AS_WRITTEN.count(","):
            text = text.rpartition("\n")[0] + "\n"
        games = games_of(text)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"episodes.csv is damaged or cannot be read: {str(error).strip():.200}") from error
    if not np.isfinite([games["global_step"].to_numpy(), games["episodic_return"].to_numpy()]).all():
        raise ValueError("episodes.csv is damaged: it has a row without a step or a return")
    check_steps("episodes.csv", games["global_step"])
    return games, ended


def read_episodes(path: Path) -> pd.DataFrame:
    return read_games(path)[0][COLUMNS]


def read_diagnostics(path: Path) -> pd.DataFrame:
    """The measures by step. Raise ValueError, with the reason, for a file that cannot be used."""
    try:
        table = numbers_of(path.read_text(encoding="utf-8-sig"), ["global_step", *MEASURES], (SHARE, *LATER_MEASURES))
    except (ValueError, csv.Error) as error:
        raise ValueError(f"it is damaged or cannot be read: {str(error).strip():.300}") from error
    if table["global_step"].isna().any():
        raise ValueError("it has a row without a step")
    if table["global_step"].duplicated().any():
        raise ValueError("it has two rows for one step")
    check_steps("it", table["global_step"])
    return table.set_index("global_step").sort_index()
