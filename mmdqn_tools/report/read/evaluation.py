"""Score runs by the evaluation.csv that `mmdqn evaluate` wrote, in place of their training."""

import sys
from collections.abc import Sequence
from statistics import fmean, mode
from typing import NamedTuple

from mmdqn_tools.measurement import stored
from mmdqn_tools.report.notes import Note, counted, summed_up
from mmdqn_tools.report.result import Result


class Evaluation(NamedTuple):
    """How the final weights were played."""

    epsilon: float
    games: int

    def __str__(self) -> str:
        return f"{counted(self.games, 'episode')} at epsilon {self.epsilon:g}"


def stored_scores(results: Sequence[Result], notes: list[str]) -> dict[Result, stored.Evaluation]:
    """Of each run folder that has an evaluation of its own final weights."""
    found = {}
    for run in results:
        if not run.folder:
            continue
        try:
            found[run] = stored.own_evaluation(run.folder, run.config)
        except OSError as error:
            notes.append(unusable_note(run, f"its model cannot be read ({error.strerror})"))
        except ValueError as error:
            notes.append(unusable_note(run, str(error)))
    return found


def unusable_note(run: Result, reason: str) -> Note:
    return Note(f"{run.source} is left out: {reason}.", "runs without a usable evaluation")


def evaluated(results: Sequence[Result], notes: list[str]) -> tuple[list[Result], Evaluation]:
    """The run folders that were evaluated as most were, each with that score, and all that came from CSV files."""
    found = stored_scores(results, notes)
    if not found:
        problem = "error: --scores evaluation: no run has a usable evaluation.csv."
        advice = "mmdqn evaluate STUDY writes one for each finished run."
        sys.exit("\n  ".join([f"{problem} {advice}", *summed_up(notes)]))

    ways = {run: Evaluation(played.epsilon, len(played.scores)) for run, played in found.items()}
    usual = mode(ways.values())
    for run, way in ways.items():
        if way == usual:
            run.evaluation_score = fmean(found[run].scores)
        else:
            text = f"{run.source} is left out: it was evaluated in {way}, and the runs that count in {usual}."
            notes.append(Note(text, "runs that were evaluated with other settings"))

    counting = [run for run in results if not run.folder or run.evaluation_score is not None]
    return counting, usual
