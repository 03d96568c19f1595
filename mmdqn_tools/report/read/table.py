"""Read a CSV of scores in any of its three shapes."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path

from mmdqn_tools.report.read.long import COLUMNS, read_long
from mmdqn_tools.report.read.wide import NotWide, read_wide
from mmdqn_tools.report.result import Result
from mmdqn_tools.spreadsheet import Rows, find_header, rows_below

SHAPES = """A CSV may have one of three shapes:

  a row for each run           a row for each run and step        games by algorithms
  game,algorithm,seed,score    game,algorithm,seed,step,score     game,DQN,PQN
  Pong,DQN,1,19.5              Pong,DQN,1,100000,-20.4            Pong,19.5 ± 0.4,20.5 ± 0.1
  Pong,DQN,2,20.1              Pong,DQN,1,200000,-19.8            Breakout,300.0 ± 41.2,350.0 ± 12.0"""


def find_table(path: Path, text: str) -> tuple[str, list[str], Rows]:
    """The separator, the header and the rows of a table with a row for each run, or for each run and step."""
    try:
        separator, header, header_line = find_header(text, COLUMNS)
    except ValueError as error:
        sys.exit(f"error: {path} has {error}")
    return separator, header, rows_below(text, separator, header, header_line)


def _read_without_seeds(path: Path, text: str, decimal: str | None, notes: list[str]) -> list[Result] | None:
    """None unless the table has all other columns of one with a row for each run."""
    try:
        separator, header, header_line = find_header(text, [name for name in COLUMNS if name != "seed"])
    except ValueError:
        return None
    return read_long(path, separator, header, rows_below(text, separator, header, header_line), decimal, notes)


def read_text(path: Path, text: str, decimal: str | None, notes: list[str], wanted: Sequence[str] = ()) -> list[Result]:
    try:
        find_header(text, COLUMNS)
    except ValueError as no_header:
        if (results := _read_without_seeds(path, text, decimal, notes)) is not None:
            return results
        try:
            return read_wide(path, text, decimal, notes, wanted)
        except NotWide as reason:
            sys.exit(f"error: {path} has {no_header}, and is no table of games by algorithms: {reason}. {SHAPES}")
    return read_long(path, *find_table(path, text), decimal, notes)


def read_csv(path: Path, decimal: str | None, notes: list[str], wanted: Sequence[str] = ()) -> list[Result]:
    """`wanted` holds the names from --algorithms, which decide what a table of games by algorithms has ranked."""
    try:
        return read_text(path, path.read_text(encoding="utf-8-sig"), decimal, notes, wanted)
    except (UnicodeDecodeError, csv.Error) as error:
        sys.exit(f"error: {path} is not a CSV file in UTF-8; save it as one ({error}). {SHAPES}")
