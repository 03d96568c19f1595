"""Score runs by the evaluation.csv that `mmdqn evaluate` wrote, in place of their training."""

import sys
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from mmdqn_tools.measurement.stored import own_evaluation
from mmdqn_tools.report.notes import Note, counted, summed_up
from mmdqn_tools.report.result import Result


class Evaluation(NamedTuple):
    epsilon: float
    games: int

    def __str__(self) -> str:
        return f"{counted(self.games, 'episode')} at epsilon {self.epsilon:g}"


def evaluated(results: Sequence[Result], notes: list[str]) -> tuple[list[Result], Evaluation]:
    """The run folders that were evaluated as most were, each with that score, and all that came from CSV files."""
    found = {}
    for run in results:
        try:
            if run.folder:
                stored = own_evaluation(run.folder, run.config)
                found[run] = fmean(stored.scores), Evaluation(stored.epsilon, len(stored.scores))
        except (OSError, ValueError) as error:
            reason = f"its model cannot be read ({error.strerror})" if isinstance(error, OSError) else error
            notes.append(Note(f"{run.source} is left out: {reason}.", "runs without a usable evaluation"))
    if not found:
        advice = "mmdqn evaluate STUDY writes one for each finished run."
        sys.exit("\n  ".join([f"error: --scores evaluation: no run has a usable evaluation.csv. {advice}", *summed_up(notes)]))
    ((usual, _),) = Counter(played for _, played in found.values()).most_common(1)
    for run, (score, played) in found.items():
        if played == usual:
            run.evaluation_score = score
        else:
            text = f"{run.source} is left out: it was evaluated in {played}, and the runs that count in {usual}."
            notes.append(Note(text, "runs that were evaluated with other settings"))
    return [run for run in results if not run.folder or run.evaluation_score is not None], usual
