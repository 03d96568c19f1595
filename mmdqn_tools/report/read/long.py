"""Read a table with a row for each run, or for each run and step."""

import re
from collections.abc import Iterable, Sequence
from statistics import fmean

import pandas as pd

from mmdqn_tools import UserError, grouped
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read import derived
from mmdqn_tools.report.read.entries import Entry, doubt_note, first_repeat, score_digits, stray_note, summary_note
from mmdqn_tools.report.read.names import MEANS, WHOLE_LABELS, has_any, is_mean, is_summary, suspicions
from mmdqn_tools.report.result import refuse_too_many
from mmdqn_tools.spreadsheet import NamedRow, is_blank, number_or_nan

COLUMNS = ("game", "algorithm", "seed", "score")
STEP_COLUMN = re.compile(r"_?((global|env|agent|training|total|time)_?)?(time)?steps?")
OTHER_CLOCKS = set("frame frames iteration iter epoch episode update checkpoint step steps timestep timesteps".split())
DRESSED_SEED = re.compile(r"^0*(\d+?)([.,]0{1,2})?$")  # 01 and 1.0 are seed 1


def refuse_repeated_columns(header: list[str]) -> None:
    for column in COLUMNS:
        if header.count(column) > 1:
            raise UserError(f"it has more than one column named {column}")


def step_column(header: list[str]) -> str:
    """The name of the column of steps, which a table need not have."""
    candidates = [column for column in header if STEP_COLUMN.fullmatch(column)]
    if len(candidates) == 1:
        return candidates[0]
    if candidates and candidates.count("step") != 1:
        advice = "name only the right one step"
        raise UserError(f"it has more than one column of steps ({', '.join(candidates)}); {advice}")
    return "step"


def entry_of(row: NamedRow, step_name: str) -> Entry:
    seed = DRESSED_SEED.sub(r"\1", row.cells.get("seed", "1"))
    step = row.cells.get(step_name, "")
    return Entry(row.line, row.cells["game"], row.cells["algorithm"], seed, row.cells["score"], step)


def missing_labels(entry: Entry) -> list[str]:
    labels = {"game": entry.game, "algorithm": entry.algorithm, "seed": entry.seed}
    return [column for column, label in labels.items() if not label]


def sums_up_rows(entry: Entry) -> bool:
    """Over games or steps. An algorithm may be called Mean, so its name counts only in a row that lacks a label."""
    if is_summary(entry.game) or is_summary(entry.step):
        return True
    if missing_labels(entry):
        return is_summary(entry.algorithm) or is_summary(entry.seed)
    return False


def no_score_note(name: str, entry: Entry) -> Note:
    run = f"{entry.algorithm} on {entry.game}, seed {entry.seed}"
    if entry.step:
        run += f", step {entry.step}"
    return Note(f"No score, so left out: {run} ({name}, line {entry.line}).", "rows without a score")


def entries_of(name: str, header: list[str], rows: Iterable[NamedRow], notes: list[str]) -> list[Entry]:
    """The rows that name a game, an algorithm and a seed, and have a score."""
    refuse_repeated_columns(header)
    step_name = step_column(header)

    entries = []
    runs = set()
    for row in rows:
        entry = entry_of(row, step_name)
        runs.add((entry.game, entry.algorithm, entry.seed))
        refuse_too_many(len(runs), "runs")

        filled = [cell for cell in row.cells.values() if cell]
        missing = missing_labels(entry)
        if len(filled) <= 1:
            notes.append(stray_note(name, row.line, filled))
        elif sums_up_rows(entry):
            notes.append(summary_note(name, row.line, entry.game, entry.algorithm, entry.seed))
        elif missing:
            raise UserError(f"line {row.line}: no {' and no '.join(missing)}")
        elif is_blank(entry.score):
            notes.append(no_score_note(name, entry))
        else:
            entries.append(entry)
    return entries


def real_seeds(labels: set[str]) -> set[str]:
    """A seed is none if it names a statistic, or is a plain word among numbers, as such a name is in any language."""
    seeds = {label for label in labels if not is_summary(label)}
    if any(label.isdigit() for label in labels):
        seeds = {label for label in seeds if re.search(r"\d", label)}
    if seeds:
        return seeds

    means = [label for label in labels if is_mean(label)]  # a published mean may stand alone
    return {min(means)} if means else set()


def summaries_of_seeds(entries: Sequence[Entry]) -> set[Entry]:
    summaries: set[Entry] = set()
    for cell in grouped(entries, Entry.cell_key).values():
        seeds = real_seeds({entry.seed for entry in cell})
        summaries.update(entry for entry in cell if entry.seed not in seeds)
    return summaries


def may_sum_up_algorithms(entry: Entry) -> bool:
    """As 'Pong,Average,all,19' may. But it may also be the published mean of an algorithm that is called so."""
    return entry.algorithm.casefold() in MEANS | WHOLE_LABELS and is_summary(entry.seed)


def is_summary_of(entry: Entry, others: Sequence[Entry], mark: str) -> bool:
    """Whether its score is what its name says of the other runs, or of the other algorithms' means."""
    run_scores = []
    means = []
    for seeds in grouped(others, Entry.cell_key).values():
        scores = [number_or_nan(score_digits(seed.score), mark) for seed in seeds]
        run_scores += scores
        means.append(fmean(scores))

    given = derived.numbers_in([entry.score], mark)
    pools = [pd.DataFrame([pool], dtype=float) for pool in (run_scores, means)]
    return any(derived.is_summary_of(entry.algorithm, given, pool) for pool in pools)


def summaries_of_algorithms(entries: Sequence[Entry]) -> set[Entry]:
    """The rows of each name that sums up the other algorithms on every game."""
    candidates = [entry for entry in entries if may_sum_up_algorithms(entry)]
    if not candidates:
        return set()

    def place(entry: Entry) -> tuple[str, str]:
        return entry.game_key(), entry.step

    mark = derived.likely_mark(entry.score for entry in entries)
    others = grouped([entry for entry in entries if not may_sum_up_algorithms(entry)], place)
    summaries: set[Entry] = set()
    for rows in grouped(candidates, lambda entry: entry.algorithm.casefold()).values():
        if all(is_summary_of(row, others[place(row)], mark) for row in rows):
            summaries.update(rows)
    return summaries


def without_summaries(name: str, entries: Sequence[Entry], notes: list[str]) -> list[Entry]:
    summaries = summaries_of_seeds(entries)
    summaries |= summaries_of_algorithms([entry for entry in entries if entry not in summaries])
    for entry in sorted(summaries, key=lambda entry: entry.line):
        notes.append(summary_note(name, entry.line, entry.game, entry.algorithm, entry.seed))
    return [entry for entry in entries if entry not in summaries]


def refuse_other_clock(header: list[str], entries: Sequence[Entry]) -> None:
    """Refuse curves over frames or epochs, as no factor turns those into steps for certain."""
    clocks = [column for column in header if has_any(column, OTHER_CLOCKS)]
    has_steps = any(entry.step for entry in entries)
    if has_steps or not clocks:
        return

    distinct = {entry.point_key() for entry in entries}
    if len(entries) > 1.5 * len(distinct):
        advice = "For learning curves, give agent steps (4 frames each) in a column named step"
        raise UserError(f"{first_repeat(entries)}, perhaps at another {clocks[0]}. {advice}")


def refuse_repeats(entries: Sequence[Entry]) -> None:
    repeat = first_repeat(entries)
    if repeat:
        advice = "Number runs in a column named seed, and the points of a curve in one named step"
        raise UserError(f"{repeat}. {advice}")


def read_long(name: str, header: list[str], rows: Iterable[NamedRow], notes: list[str]) -> list[Entry]:
    entries = entries_of(name, header, rows, notes)
    entries = without_summaries(name, entries, notes)
    refuse_other_clock(header, entries)
    if "seed" not in header:
        refuse_repeats(entries)

    algorithms = list(dict.fromkeys(entry.algorithm for entry in entries))
    doubtful = suspicions(algorithms)
    if doubtful:
        notes.append(doubt_note(name, doubtful))
    return entries
