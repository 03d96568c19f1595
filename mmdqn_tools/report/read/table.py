"""Read a CSV of scores in any of its three shapes."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmdqn_tools import UserError, grouped
from mmdqn_tools.report.labels import find_name
from mmdqn_tools.report.notes import Note, counted
from mmdqn_tools.report.read.entries import Entry, without_percent_sign
from mmdqn_tools.report.read.grid import find_grid
from mmdqn_tools.report.read.long import read_long
from mmdqn_tools.report.read.scale import Scale, in_points, refuse_if_ambiguous, refuse_unless_raw
from mmdqn_tools.report.read.wide import read_wide
from mmdqn_tools.report.result import Result, refuse_too_many
from mmdqn_tools.spreadsheet import NumberCell, common_mark, find_header, number, number_or_nan, read_text, rows_below

STEP_UNITS = {"k": 1e3, "K": 1e3, "M": 1e6}
SHAPES = """A CSV may have one of three shapes:

  a row for each run           a row for each run and step        games by algorithms
  game,algorithm,seed,score    game,algorithm,seed,step,score     game,DQN,PQN
  Pong,DQN,1,19.5              Pong,DQN,1,100000,-20.4            Pong,19.5 ± 0.4,20.5 ± 0.1
  Pong,DQN,2,20.1              Pong,DQN,1,200000,-19.8            Breakout,300.0 ± 41.2,350.0 ± 12.0"""


class Parsed(NamedTuple):
    separator: str
    entries: list[Entry]


def parse(name: str, text: str, wanted: Sequence[str], notes: list[str]) -> Parsed:
    """A table that lacks the header of a row for each run is taken for one of games by algorithms."""
    try:
        header = find_header(text, ["game", "algorithm", "score"])
    except UserError as no_header:
        try:
            grid = find_grid(text)
            return Parsed(grid.separator, read_wide(name, grid, wanted, notes))
        except UserError as reason:
            problem = f"it has {no_header}, and is no table of games by algorithms: {reason}"
            raise UserError(f"{problem}. {SHAPES}") from reason

    rows = rows_below(text, header.separator, header.names, header.line)
    return Parsed(header.separator, read_long(name, header.names, rows, notes))


def without_percent_signs(entry: Entry, scale: Scale | None) -> Entry:
    if not entry.score.endswith("%"):
        return entry
    if scale != "percent":
        advice = "--scale percent reads human-normalised ones"
        raise UserError(f"line {entry.line}: {entry.score} is no raw score; {advice}")
    return entry._replace(score=without_percent_sign(entry.score), spread=without_percent_sign(entry.spread))


def digits_and_unit(step: str) -> tuple[str, float]:
    """'2.5M' gives '2.5' and a million."""
    suffix = step[-1:]
    if suffix in STEP_UNITS:
        return step.removesuffix(suffix).strip(), STEP_UNITS[suffix]
    return step, 1


def step_of(text: str, mark: str) -> int | None:
    """None unless it is a whole number of steps."""
    digits, unit = digits_and_unit(text)
    value = number(digits, mark)
    if value is None or value < 0:
        return None

    steps = round(value * unit, 4)  # 4.1 times a million is not quite whole
    return round(steps) if steps % 1 == 0 else None


def number_cells(entries: Sequence[Entry], are_curves: bool) -> list[NumberCell]:
    """All that must be read with one decimal mark."""
    cells = []
    for entry in entries:
        cells += [NumberCell(entry.line, "score", text) for text in (entry.score, entry.spread) if text]
    if are_curves:
        for entry in entries:
            digits, _ = digits_and_unit(entry.step)
            cells.append(NumberCell(entry.line, "step", digits))
    return cells


def single_score(name: str, entry: Entry, mark: str) -> Result:
    return Result(
        game=entry.game,
        algorithm=entry.algorithm,
        seed=entry.seed,
        source=f"{name}, line {entry.line}",
        score=number_or_nan(entry.score, mark),
        steps=step_of(entry.step, mark) or 0,
        spread=number_or_nan(entry.spread, mark),
    )


def curve(name: str, entries: Sequence[Entry], mark: str, notes: list[str]) -> Result:
    scores = {}
    for entry in entries:
        step = step_of(entry.step, mark)
        if step is None:
            raise UserError(f"line {entry.line}: the step {entry.step!r} is no whole number of agent steps")
        scores[step] = number(entry.score, mark)

    first = entries[0]
    source = f"{name}, lines {first.line} to {entries[-1].line}"
    repeats = len(entries) - len(scores)
    if repeats:
        rows = f"{counted(repeats, 'row')} of {first.algorithm} on {first.game}, seed {first.seed}"
        text = f"Duplicate steps in {rows}; only the last of each counts ({source})."
        notes.append(Note(text, "curves with duplicate steps"))

    points = pd.DataFrame(sorted(scores.items()), columns=["global_step", "episodic_return"], dtype=float)
    points["q_value"] = np.nan
    return Result(first.game, first.algorithm, first.seed, source, steps=max(scores), episodes=points)


def has_several_steps(entries: Sequence[Entry]) -> bool:
    return len({entry.step for entry in entries}) > 1


def results_of(name: str, entries: Sequence[Entry], separator: str, decimal: str | None, notes: list[str]) -> list[Result]:
    runs = list(grouped(entries, Entry.run_key).values())
    are_curves = any(has_several_steps(run) for run in runs)
    refuse_too_many(len(runs) if are_curves else len(entries), "runs")

    cells = number_cells(entries, are_curves)
    mark = common_mark(cells, separator, decimal, "pass --decimal . or --decimal ,")
    if are_curves:
        return [curve(name, run, mark, notes) for run in runs]
    return [single_score(name, entry, mark) for entry in entries]


def runs_asked_for(results: Sequence[Result], wanted: Sequence[str]) -> Sequence[Result]:
    if not wanted:
        return results
    algorithms = list(dict.fromkeys(run.algorithm for run in results))
    asked_for = {find_name(name, algorithms) for name in wanted}
    return [run for run in results if run.algorithm in asked_for]


def read_csv(
    path: Path,
    decimal: str | None,
    notes: list[str],
    wanted: Sequence[str] = (),
    scale: Scale | None = None,
    prefix: str = "",
) -> list[Result]:
    """`wanted` holds the names from --algorithms, which decide what a table of games by algorithms has ranked."""
    name = prefix + path.name
    try:
        parsed = parse(name, read_text(path), wanted, notes)
        entries = [without_percent_signs(entry, scale) for entry in parsed.entries]
        results = results_of(name, entries, parsed.separator, decimal, notes)
        if scale is None:
            refuse_unless_raw(runs_asked_for(results, wanted))
            refuse_if_ambiguous(results)
        elif scale != "raw":
            results = in_points(results, scale, name, notes)
        return results
    except (UnicodeDecodeError, csv.Error) as error:
        sys.exit(f"error: {path} is not a CSV file in UTF-8; save it as one ({error}). {SHAPES}")
    except ValueError as error:
        sys.exit(f"error: {path}: {error}")
