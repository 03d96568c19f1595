"""Score runs by the evaluation.csv that `mmdqn_tools.evaluate` wrote, in place of their training."""

import csv
import hashlib
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools.report.notes import Note, summed_up
from mmdqn_tools.report.read.logs import numbers_of
from mmdqn_tools.report.result import Result
from mmdqn_tools.spreadsheet import find_header, rows_below

FILE = "evaluation.csv"
NUMBERS = ["game", "score", "epsilon", "games"]


class Evaluation(NamedTuple):
    epsilon: float
    games: int

    def __str__(self) -> str:
        return f"{self.games} playthrough{'' if self.games == 1 else 's'} at epsilon {self.epsilon:g}"


def recorded_weights(text: str) -> set[str]:
    separator, header, header_line = find_header(text, ["weights_hash"])
    column = header.index("weights_hash")
    return {"".join(cells[column : column + 1]).casefold() for _, cells in rows_below(text, separator, header, header_line)}


def present_weights(folder: Path) -> set[str]:
    return {hashlib.sha256(model.read_bytes()).hexdigest()[:12] for model in folder.glob("*.cleanrl_model")}


def read_evaluation(folder: Path) -> tuple[float, Evaluation]:
    """The mean score and how it was played. Raise ValueError, with the reason, for a file that cannot be used."""
    if not (folder / FILE).exists():
        raise ValueError(f"it has no {FILE}")
    try:
        text = (folder / FILE).read_text(encoding="utf-8-sig")
        rows, weights = numbers_of(text, NUMBERS, ()), recorded_weights(text)
    except (OSError, ValueError, csv.Error) as error:
        raise ValueError(f"its {FILE} is damaged or cannot be read: {str(error).strip():.200}") from error
    if rows.empty or rows.isna().any(axis=None):
        raise ValueError(f"its {FILE} is damaged: it lacks a score or a setting")
    if len(weights) > 1 or len(rows[["epsilon", "games"]].drop_duplicates()) > 1:
        raise ValueError(f"its {FILE} is damaged: its rows are not of one evaluation")
    played = Evaluation(float(rows["epsilon"].iloc[0]), int(rows["games"].iloc[0]))
    if len(rows) != played.games or rows["game"].duplicated().any():
        raise ValueError(f"its {FILE} is damaged: it does not hold each of its {played.games} playthroughs once")
    present = present_weights(folder)  # none, if only the logs were copied from a cluster
    if present and not weights <= present:
        raise ValueError(f"its {FILE} is from other weights than its model's; evaluate it again")
    return float(rows["score"].mean()), played


def evaluated(results: Sequence[Result], notes: list[str]) -> tuple[list[Result], Evaluation]:
    """The run folders that were evaluated as most were, each with that score, and all that came from CSV files."""
    found = {}
    for run in results:
        if run.folder:
            try:
                found[run] = read_evaluation(run.folder)
            except ValueError as error:
                notes.append(Note(f"{run.source} is left out: {error}.", "runs without a usable evaluation"))
    if not found:
        advice = "python -m mmdqn_tools.evaluate STUDY writes one for each finished run."
        sys.exit("\n  ".join([f"error: --scores evaluation: no run has a usable {FILE}. {advice}", *summed_up(notes)]))
    ((usual, _),) = Counter(played for _, played in found.values()).most_common(1)
    for run, (score, played) in found.items():
        if played == usual:
            run.evaluation_score = score
        else:
            text = f"{run.source} is left out: it was evaluated in {played}, and the runs that count in {usual}."
            notes.append(Note(text, "runs that were evaluated with other settings"))
    return [run for run in results if not run.folder or run.evaluation_score is not None], usual
