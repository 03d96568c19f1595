"""Read a CSV of scores in any of its three shapes."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mmdqn_tools import UserError, grouped
from mmdqn_tools.report.labels import find_name
from mmdqn_tools.report.notes import Note, counted
from mmdqn_tools.report.read.long import Record, read_long
from mmdqn_tools.report.read.scale import Scale, in_points, refuse_if_ambiguous, refuse_unless_raw
from mmdqn_tools.report.read.wide import read_wide
from mmdqn_tools.report.result import Result, refuse_too_many
from mmdqn_tools.spreadsheet import common_mark, find_header, number, read_text, rows_below

STEP_UNITS = {"k": 1e3, "K": 1e3, "M": 1e6}
SHAPES = """A CSV may have one of three shapes:

  a row for each run           a row for each run and step        games by algorithms
  game,algorithm,seed,score    game,algorithm,seed,step,score     game,DQN,PQN
  Pong,DQN,1,19.5              Pong,DQN,1,100000,-20.4            Pong,19.5 ± 0.4,20.5 ± 0.1
  Pong,DQN,2,20.1              Pong,DQN,1,200000,-19.8            Breakout,300.0 ± 41.2,350.0 ± 12.0"""


def step_digits(text: str) -> tuple[str, float]:
    """'2.5M' gives '2.5' and a million."""
    return (text[:-1].strip(), STEP_UNITS[text[-1]]) if text[-1:] in STEP_UNITS else (text, 1)


def step_of(text: str, mark: str) -> int | None:
    digits, unit = step_digits(text)
    value = number(digits, mark)
    if value is None or value < 0 or round(value * unit, 4) % 1:
        return None
    return round(value * unit)


def curve(name: str, records: Sequence[Record], mark: str, notes: list[str]) -> Result:
    points = {}
    for record in records:
        step = step_of(record.step, mark)
        if step is None:
            raise UserError(f"line {record.line}: the step {record.step!r} is no whole number of agent steps")
        points[step] = number(record.score, mark)
    first = records[0]
    source = f"{name}, lines {first.line} to {records[-1].line}"
    if repeats := len(records) - len(points):
        run = f"{first.algorithm} on {first.game}, seed {first.seed}"
        text = f"Duplicate steps in {counted(repeats, 'row')} of {run}; only the last of each counts ({source})."
        notes.append(Note(text, "curves with duplicate steps"))
    episodes = pd.DataFrame(sorted(points.items()), columns=["global_step", "episodic_return"], dtype=float)
    episodes["q_value"] = np.nan
    return Result(first.game, first.algorithm, first.seed, source, steps=max(points), episodes=episodes)


def results_of(name: str, records: Sequence[Record], separator: str, decimal: str | None, notes: list[str]) -> list[Result]:
    runs = grouped(records, Record.run)
    are_curves = any(len({record.step for record in points}) > 1 for points in runs.values())
    refuse_too_many(len(runs if are_curves else records), "runs")
    numbers = [(record.line, "score", text) for record in records for text in (record.score, record.spread) if text]
    if are_curves:
        numbers += [(record.line, "step", step_digits(record.step)[0]) for record in records]
    mark = common_mark(numbers, separator, decimal, "pass --decimal . or --decimal ,")
    if are_curves:
        return [curve(name, points, mark, notes) for points in runs.values()]
    results = []
    for line, game, algorithm, seed, text, step, spread_text in records:
        score, spread = np.array([number(text, mark), number(spread_text, mark)], float).tolist()
        results.append(Result(game, algorithm, seed, f"{name}, line {line}", score, step_of(step, mark) or 0, spread=spread))
    return results


def read_records(name: str, text: str, wanted: Sequence[str], notes: list[str]) -> tuple[str, list[Record]]:
    """The separator, and the scores."""
    try:
        separator, header, header_line = find_header(text, ["game", "algorithm", "score"])
    except ValueError as no_header:
        try:
            return read_wide(name, text, wanted, notes)
        except UserError as reason:
            raise UserError(f"it has {no_header}, and is no table of games by algorithms: {reason}. {SHAPES}") from reason
    return separator, read_long(name, header, rows_below(text, separator, header, header_line), notes)


def without_percent_signs(record: Record, scale: Scale | None) -> Record:
    if not record.score.endswith("%"):
        return record
    if scale != "percent":
        raise UserError(f"line {record.line}: {record.score} is no raw score; --scale percent reads human-normalised ones")
    return record._replace(score=record.score.rstrip(" \\%"), spread=record.spread.rstrip(" \\%"))


def read_csv(
    path: Path, decimal: str | None, notes: list[str], wanted: Sequence[str] = (), scale: Scale | None = None, prefix: str = ""
) -> list[Result]:
    """`wanted` holds the names from --algorithms, which decide what a table of games by algorithms has ranked."""
    name = prefix + path.name
    try:
        separator, records = read_records(name, read_text(path), wanted, notes)
        records = [without_percent_signs(record, scale) for record in records]
        results = results_of(name, records, separator, decimal, notes)
        if scale is None:
            names = list({run.algorithm for run in results})
            asked_for = {find_name(algorithm, names) for algorithm in wanted}
            refuse_unless_raw([run for run in results if run.algorithm in asked_for or not wanted])
            refuse_if_ambiguous(results)
        return results if scale is None or scale == "raw" else in_points(results, scale, name, notes)
    except (UnicodeDecodeError, csv.Error) as error:
        sys.exit(f"error: {path} is not a CSV file in UTF-8; save it as one ({error}). {SHAPES}")
    except ValueError as error:
        sys.exit(f"error: {path}: {error}")
