"""Read a run's episodes.csv, as it was written or as a spreadsheet saved it again."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd

from mmdqn_tools import UserError
from mmdqn_tools.spreadsheet import find_header, numbers_of, read_text

COLUMNS = ["global_step", "episodic_return", "q_value"]
LENGTH = "episodic_length"
AS_WRITTEN = "global_step,episodic_return,episodic_length,q_value\n"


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


def read_games(path: Path, growing: bool = False) -> tuple[pd.DataFrame, bool]:
    """The games with their lengths, and whether the last line is ended. A growing file may lack half of that line."""
    try:
        text = AS_WRITTEN if growing and not (path.exists() and path.stat().st_size) else read_text(path)
        ended = text.endswith("\n")
        if growing and text.startswith(AS_WRITTEN) and text.rpartition("\n")[2].count(",") < AS_WRITTEN.count(","):
            text = text.rpartition("\n")[0] + "\n"
        if (games := plain_games(text)) is None:
            games = numbers_of(text, COLUMNS, (LENGTH,))
    except (ValueError, csv.Error) as error:
        raise UserError(f"episodes.csv is damaged or cannot be read: {str(error).strip():.200}") from error
    if not np.isfinite([games["global_step"].to_numpy(), games["episodic_return"].to_numpy()]).all():
        raise UserError("episodes.csv is damaged: it has a row without a step or a return")
    if (games["global_step"].to_numpy() % 1).any():
        raise UserError("episodes.csv has a step that is no whole number; save it without thousands separators")
    return games, ended
