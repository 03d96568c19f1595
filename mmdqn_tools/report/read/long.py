"""Read a table with a row for each run, or for each run and step."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mmdqn_tools import UserError, grouped
from mmdqn_tools.games import spelling_key, sticky_actions
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.names import MEANS, WHOLE_LABELS, is_mean, is_summary, not_algorithms, words
from mmdqn_tools.report.result import refuse_too_many
from mmdqn_tools.spreadsheet import NO_SCORE, NamedRow

COLUMNS = ("game", "algorithm", "seed", "score")
STEP_COLUMN = re.compile(r"_?((global|env|agent|training|total|time)_?)?(time)?steps?")
OTHER_CLOCKS = set("frame frames iteration iter epoch episode update checkpoint step steps timestep timesteps".split())


class Record(NamedTuple):
    """One score of a table of any shape, still as text."""

    line: int
    game: str
    algorithm: str
    seed: str
    score: str
    step: str = ""
    spread: str = ""

    def cell(self) -> tuple[str, str]:
        return spelling_key(self.game) or self.game, self.algorithm.casefold()

    def run(self) -> tuple:
        return *self.cell(), self.seed, sticky_actions(self.game)


def summary_note(name: str, line: int, *labels: str) -> Note:
    named = ", ".join(filter(None, labels))
    return Note(f"{name}, line {line}, is left out: it sums up other rows ({named}).", "summary rows")


def stray_note(name: str, line: int, cells: list[str]) -> Note:
    text = " ".join(filter(None, cells))
    return Note(f"{name}, line {line}, is no row of the table and is left out.", "lines outside a table", text)


def sums_up_cells(record: Record) -> bool:
    """Over games, steps or algorithms. An algorithm may be called Mean or Max, but then its rows have real seeds."""
    if is_summary(record.game) or is_summary(record.step):
        return True
    if not (record.game and record.algorithm and record.seed):
        return is_summary(record.algorithm) or is_summary(record.seed)
    return record.algorithm.casefold() in MEANS | WHOLE_LABELS and is_summary(record.seed)


def records_of(name: str, header: list[str], rows: Iterable[NamedRow], notes: list[str]) -> Iterator[Record]:
    """The rows that name a game, an algorithm and a seed, and have a score."""
    steps = [column for column in header if STEP_COLUMN.fullmatch(column)]
    if repeated := [column for column in COLUMNS if header.count(column) > 1]:
        raise UserError(f"it has more than one column named {repeated[0]}")
    if len(steps) > 1 and steps.count("step") != 1:
        raise UserError(f"it has more than one column of steps ({', '.join(steps)}); name only the right one step")
    step_name = "step" if "step" in steps or not steps else steps[0]
    runs = set()
    for line, row in rows:
        named, cells = {"seed": "1"} | row, list(row.values())
        game, algorithm, seed, score, step = (named.get(column, "") for column in (*COLUMNS, step_name))
        seed = re.sub(r"^0*(\d+?)([.,]0{1,2})?$", r"\1", seed)  # 01 and 1.0 are seed 1
        record = Record(line, game, algorithm, seed, score, step)
        runs.add((game, algorithm, seed))
        refuse_too_many(len(runs), "runs")
        if sum(map(bool, cells)) <= 1:
            notes.append(stray_note(name, line, cells))
        elif sums_up_cells(record):
            notes.append(summary_note(name, line, game, algorithm, seed))
        elif empty := [column for column in COLUMNS[:3] if not named.get(column)]:
            raise UserError(f"line {line}: no {' and no '.join(empty)}")
        elif score.casefold() in NO_SCORE:
            run = f"{algorithm} on {game}, seed {seed}" + (f", step {step}" if step else "")
            notes.append(Note(f"No score, so left out: {run} ({name}, line {line}).", "rows without a score"))
        else:
            yield record


def without_summaries(name: str, records: Sequence[Record], notes: list[str]) -> Iterator[Record]:
    """A seed is none if it names a statistic, or is a plain word among numbers, as such a name is in any language."""
    runs = {}
    for cell, own in grouped(records, Record.cell).items():
        labels = {record.seed for record in own}
        numbered = any(label.isdigit() for label in labels)
        real = {label for label in labels if not is_summary(label) and (re.search(r"\d", label) or not numbered)}
        runs[cell] = real or set(sorted(filter(is_mean, labels))[:1])  # a published mean may stand alone
    for record in records:
        if record.seed in runs[record.cell()]:
            yield record
        else:
            notes.append(summary_note(name, record.line, record.game, record.algorithm, record.seed))


def first_repeat(records: Iterable[Record]) -> str | None:
    """The first two lines that give one run's score at one step."""
    lines: dict[tuple, int] = {}
    for record in records:
        first = lines.setdefault((record.run(), record.step), record.line)
        if first != record.line:
            return f"lines {first} and {record.line} are both of {record.algorithm} on {record.game}"
    return None


def read_long(name: str, header: list[str], rows: Iterable[NamedRow], notes: list[str]) -> list[Record]:
    records = list(without_summaries(name, list(records_of(name, header, rows, notes)), notes))
    clocks = [column for column in header if OTHER_CLOCKS.intersection(words(column))]
    mostly_repeats = len(records) > 1.5 * len({(record.run(), record.step) for record in records})
    if clocks and mostly_repeats and not any(record.step for record in records):
        advice = "For learning curves, give agent steps (4 frames each) in a column named step"  # no factor is certain
        raise UserError(f"{first_repeat(records)}, perhaps at another {clocks[0]}. {advice}")
    if "seed" not in header and (repeat := first_repeat(records)):
        raise UserError(f"{repeat}. Number runs in a column named seed, and the points of a curve in one named step")
    if doubtful := not_algorithms(list(dict.fromkeys(record.algorithm for record in records))):
        notes.append(f"{name}: ranked like any algorithm, unless --algorithms names the others: {', '.join(doubtful)}.")
    return records
