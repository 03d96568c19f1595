"""Read a table with a row for each run, or for each run and step."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmdqn_tools.games import spelling_key, sticky_actions
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.summary_rows import MEANS, WHOLE_LABELS, is_mean, is_summary, words
from mmdqn_tools.report.read.wide import note_doubtful_names
from mmdqn_tools.report.result import Result
from mmdqn_tools.spreadsheet import NO_SCORE, Rows, mark_or_exit, number

COLUMNS = ("game", "algorithm", "seed", "score")
STEP_COLUMN = re.compile(r"_?((global|env|agent|training|total|time)_?)?(time)?steps?")
OTHER_CLOCKS = set("frame frames iteration iter epoch episode update checkpoint step steps timestep timesteps".split())
STEP_UNITS = {"k": 1e3, "K": 1e3, "M": 1e6}


class Record(NamedTuple):
    line: int
    game: str
    algorithm: str
    seed: str
    score: str
    step: str  # empty without such a column

    def cell(self) -> tuple[str, str]:
        return spelling_key(self.game) or self.game, self.algorithm.casefold()

    def run(self) -> tuple:
        return *self.cell(), self.seed, sticky_actions(self.game)


def summary_note(path: Path, record: Record) -> Note:
    labels = ", ".join(label for label in (record.game, record.algorithm, record.seed) if label)
    return Note(f"{path}, line {record.line}, is left out: it sums up other rows and is no run ({labels}).", "summary rows")


def sums_up_cells(record: Record) -> bool:
    """Over games, steps or algorithms. An algorithm may be called Mean or Max, but then its rows have real seeds."""
    if is_summary(record.game) or is_summary(record.step):
        return True
    if not (record.game and record.algorithm and record.seed):
        return is_summary(record.algorithm) or is_summary(record.seed)
    return record.algorithm.casefold() in MEANS | WHOLE_LABELS and is_summary(record.seed)


def records_of(path: Path, separator: str, header: list[str], rows: Rows, notes: list[str]) -> Iterator[Record]:
    """The rows that name a game, an algorithm and a seed."""
    steps = [name for name in header if STEP_COLUMN.fullmatch(name)]
    if repeated := [name for name in COLUMNS if header.count(name) > 1]:
        sys.exit(f"error: {path} has more than one column named {repeated[0]}")
    if len(steps) > 1 and steps.count("step") != 1:
        sys.exit(f"error: {path} has more than one column of steps ({', '.join(steps)}); name only the right one step")
    step_name = "step" if "step" in steps or not steps else steps[0]
    for line, cells in rows:
        if any(cells[len(header) :]):
            sys.exit(f"error: {path}, line {line}: more cells than the header has; quote any that holds a {separator!r}")
        named = ({} if "seed" in header else {"seed": "1"}) | dict(zip(header, cells, strict=False))
        game, algorithm, seed, score, step = (named.get(name, "") for name in (*COLUMNS, step_name))
        seed = re.sub(r"^0*(\d+?)([.,]0{1,2})?$", r"\1", seed)  # 01 and 1.0 are seed 1
        record = Record(line, game, algorithm, seed, score, step)
        empty = [name for name in COLUMNS[:3] if not named.get(name)]
        if sum(map(bool, cells)) == 1:
            text = f"{path}, line {line}, is no row of the table and is left out: {''.join(cells)}"
            notes.append(Note(text, "lines outside a table"))
        elif sums_up_cells(record):
            notes.append(summary_note(path, record))
        elif empty:
            sys.exit(f"error: {path}, line {line}: no {' and no '.join(empty)}")
        elif score.casefold() in NO_SCORE:
            run = f"{algorithm} on {game}, seed {seed}" + (f", step {step}" if step else "")
            notes.append(Note(f"No score, so left out: {run} ({path}, line {line}).", "rows without a score"))
        else:
            yield record


def without_summaries(path: Path, records: Sequence[Record], notes: list[str]) -> list[Record]:
    """A seed is none if it names a statistic, or is a plain word among numbers, as such a name is in any language."""
    seeds = defaultdict(set)
    for record in records:
        seeds[record.cell()].add(record.seed)
    runs = {}
    for cell, labels in seeds.items():
        numbered = any(label.isdigit() for label in labels)
        real = {label for label in labels if not is_summary(label) and (re.search(r"\d", label) or not numbered)}
        runs[cell] = real or set(sorted(filter(is_mean, labels))[:1])  # a published mean may stand alone
    kept = []
    for record in records:
        if record.seed in runs[record.cell()]:
            kept.append(record)
        else:
            notes.append(summary_note(path, record))
    return kept


def refuse_other_clocks(path: Path, header: list[str], runs: Sequence[list[Record]]) -> None:
    """Curves over frames or epochs would pass for duplicate runs, and no factor turns those into steps for certain."""
    clocks = [name for name in header if OTHER_CLOCKS.intersection(words(name))]
    repeated = [records for records in runs if len(records) > 1]
    if clocks and len(repeated) > len(runs) / 2:
        sys.exit(
            f"error: {path}, lines {repeated[0][0].line} and {repeated[0][1].line}, are of one run, perhaps at another "
            f"{clocks[0]}. For learning curves, give agent steps (4 frames each) in a column named step."
        )


def _refuse_unnumbered_runs(path: Path, records: Sequence[Record]) -> None:
    """Without seeds, a second row of an algorithm on a game may be another run, a correction or another experiment."""
    lines: dict[tuple, int] = {}
    for record in records:
        first = lines.setdefault((record.run(), record.step), record.line)
        if first != record.line:
            sys.exit(
                f"error: {path}, lines {first} and {record.line}, are both of {record.algorithm} on {record.game}. "
                "If they are two runs, number them in a column named seed; if they are points of a curve, in one named step."
            )


def step_digits(text: str) -> tuple[str, float]:
    """'2.5M' gives '2.5' and a million."""
    return (text[:-1].strip(), STEP_UNITS[text[-1]]) if text[-1:] in STEP_UNITS else (text, 1)


def step_of(text: str, mark: str) -> int | None:
    digits, unit = step_digits(text)
    value = number(digits, mark)
    if value is None or value < 0 or round(value * unit, 4) % 1:
        return None
    return round(value * unit)


def curve(path: Path, records: Sequence[Record], mark: str, notes: list[str]) -> Result:
    points = {}
    for record in records:
        step = step_of(record.step, mark)
        if step is None:
            sys.exit(f"error: {path}, line {record.line}: the step {record.step!r} is no whole number of agent steps")
        points[step] = number(record.score, mark)
    first = records[0]
    source = f"{path}, lines {first.line} to {records[-1].line}"
    if repeats := len(records) - len(points):
        run = f"{first.algorithm} on {first.game}, seed {first.seed}"
        text = f"Duplicate steps in {repeats:,} row(s) of {run}; only the last of each counts ({source})."
        notes.append(Note(text, "curves with duplicate steps"))
    episodes = pd.DataFrame(sorted(points.items()), columns=["global_step", "episodic_return"], dtype=float)
    return Result(first.game, first.algorithm, first.seed, source, np.nan, max(points), episodes.assign(q_value=np.nan))


def single_score(path: Path, record: Record, mark: str) -> Result:
    score = number(record.score, mark)
    assert score is not None
    steps = step_of(record.step, mark) or 0
    return Result(record.game, record.algorithm, record.seed, f"{path}, line {record.line}", score, steps)


def read_long(
    path: Path, separator: str, header: list[str], rows: Rows, decimal: str | None, notes: list[str]
) -> list[Result]:
    records = without_summaries(path, list(records_of(path, separator, header, rows, notes)), notes)
    if "seed" not in header:
        _refuse_unnumbered_runs(path, records)
    names = list(dict.fromkeys(record.algorithm for record in records))
    note_doubtful_names(path, [], names, notes)
    runs = defaultdict(list)
    for record in records:
        runs[record.run()].append(record)
    numbers = [(record.line, "score", record.score) for record in records]
    if any(len({record.step for record in points}) > 1 for points in runs.values()):
        numbers += [(record.line, "step", step_digits(record.step)[0]) for record in records]
        mark = mark_or_exit(path, numbers, separator, decimal)
        return [curve(path, points, mark, notes) for points in runs.values()]
    if not any(record.step for record in records):
        refuse_other_clocks(path, header, list(runs.values()))
    mark = mark_or_exit(path, numbers, separator, decimal)
    return [single_score(path, record, mark) for record in records]
