"""Assemble the tables of a study from the runs that count."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import REFERENCE_SCORES
from mmdqn_tools.report import aggregates, statistics
from mmdqn_tools.report.bins import Smoothing, learning_curves
from mmdqn_tools.report.diagnostics import diagnostics_table
from mmdqn_tools.report.hours import hours_table
from mmdqn_tools.report.labels import default_labels
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.evaluation import Evaluation
from mmdqn_tools.report.result import Result, grouped
from mmdqn_tools.report.scalars import scalars_table
from mmdqn_tools.report.select import protocols
from mmdqn_tools.report.settings import settings_table


def paper_order(algorithm: str) -> int:
    """The five as the paper lists them, each followed by its variants; then all others."""
    script = algorithm.split("+")[0]
    return ALGORITHMS.index(script) if script in ALGORITHMS else len(ALGORITHMS)


def algorithms_of(results: Sequence[Result]) -> list[str]:
    return sorted(
        dict.fromkeys(run.algorithm for run in results), key=lambda name: (paper_order(name), name not in ALGORITHMS)
    )


def seed_spread(runs: Sequence[Result]) -> float:
    """The sample standard deviation or, for a single score, what its table gave."""
    return float(np.std([run.score for run in runs], ddof=1)) if len(runs) > 1 else runs[0].spread


@dataclass
class Extras:
    """What a report shows beside the scores, and under which names."""

    labels: dict[str, str] = field(default_factory=dict)  # of all algorithms in the input
    diagnosed: Sequence[Result] = ()
    until: int | None = None
    zoo: bool = False
    evaluation: Evaluation | None = None  # how the scores were played, if not in training
    scalars: Sequence[str] = ()  # TensorBoard tags
    colours: dict[str, str] = field(default_factory=dict)  # that the user chose
    smoothing: Smoothing = field(default_factory=Smoothing)


class Study:
    """`tables` holds each table that the runs allow, by file name. `notes` says why any other is missing.

    `plotted` holds, likewise, the numbers behind figures, which are too many to print.
    """

    def __init__(self, results: Sequence[Result], baseline: str, focus: str, notes: list[str], extras: Extras | None = None):
        self.results, self.notes = results, notes
        self.extras = extras or Extras()
        self.algorithms = algorithms_of(results)
        self.labels = self.extras.labels or default_labels(algorithms_of([*results, *self.extras.diagnosed]))
        self.games = sorted({run.game for run in results}, key=str.casefold)
        self.cells = grouped(results, lambda run: (run.game, run.algorithm))
        self.all_means = self.per_cell(lambda runs: statistics.mean_score([run.score for run in runs]))
        self.spreads = self.per_cell(seed_spread)
        self.means = self.all_means.dropna()  # the games that every algorithm has
        self.baseline, self.focus = baseline, focus
        self.min_max = pd.DataFrame()
        self.tables: dict[str, pd.DataFrame] = {}
        self.plotted: dict[str, pd.DataFrame] = {}
        smoothing = self.extras.smoothing
        if logged := [run for run in results if run.episodes is not None]:
            self.plotted["learning_curves"] = learning_curves(logged, smoothing)
        if self.extras.diagnosed:
            self.plotted["diagnostics"] = diagnostics_table(self.extras.diagnosed, smoothing.band, notes)
        if self.extras.scalars:
            self.plotted["scalars"] = scalars_table(results or self.extras.diagnosed, self.extras.scalars, smoothing, notes)
        if not results:
            notes.append("No run has a score, so the report holds diagnostics alone.")
            return
        rows = [(run.game, run.algorithm, run.seed, run.score, run.source) for run in results]
        self.tables["runs"] = pd.DataFrame(rows, columns=["game", "algorithm", "seed", "score", "source"])
        self.tables["per_game"] = self.all_means.rename_axis("game").reset_index(allow_duplicates=True)
        self.plotted["per_game_std"] = self.spreads.rename_axis("game").reset_index(allow_duplicates=True)
        self.add_comparisons()
        if not (settings := settings_table(results, self.algorithms, notes)).empty:
            self.tables["settings"] = settings
        if not (hours := hours_table(results, self.algorithms)).empty:
            self.tables["hours"] = hours

    def per_cell(self, statistic: Callable[[Sequence[Result]], float]) -> pd.DataFrame:
        """Games × algorithms, with NaN where there is no run."""
        rows = [
            [statistic(self.cells[game, name]) if (game, name) in self.cells else np.nan for name in self.algorithms]
            for game in self.games
        ]
        return pd.DataFrame(rows, self.games, self.algorithms, dtype=float)

    def add_comparisons(self) -> None:
        notes = self.notes
        for algorithm in self.algorithms:
            if absent := list(self.all_means.index[self.all_means[algorithm].isna()]):
                text = f"{algorithm} has no score on {', '.join(absent)}: left out of every comparison across games."
                notes.append(Note(text, "algorithms that lack games"))
        if self.means.empty:
            notes.append("No game has all algorithms, so none are compared. --algorithms selects some of them.")
            return
        if single := [name for name in self.algorithms if min(map(len, self.samples(name, self.means.index))) == 1]:
            notes.append(f"Intervals need two seeds on every game, and are left out for {', '.join(single)} (one seed).")
        self.add_iqm()
        self.add_by_algorithm("table1", statistics.rank_summary(self.means))
        if len(self.algorithms) == 1:
            notes.append("With one algorithm, Tables 2 and 3, the margins, the probabilities and Figure 3 are left out.")
            return
        self.add_pairs()
        self.add_large_improvements()
        self.add_margins()

    def samples(self, algorithm: str, games: Sequence[str]) -> list[np.ndarray]:
        return [np.sort([run.score for run in self.cells[game, algorithm]]) for game in games]

    def add_by_algorithm(self, name: str, table: pd.DataFrame) -> None:
        self.tables[name] = table.rename_axis("algorithm").reset_index()

    def add_iqm(self) -> None:
        """And all else that rests on human-normalised scores."""
        games = [game for game in self.means.index if game in REFERENCE_SCORES.index]
        if unknown := [game for game in self.means.index if game not in games]:
            self.notes.append(f"Left out of the IQM, for lack of human and random scores: {', '.join(unknown)}.")
        games = protocols.games_of_one_protocol(self.results, games, self.notes)
        if not games:
            return
        runs = {name: {game: self.cells[game, name] for game in games} for name in self.algorithms}
        self.add_by_algorithm("iqm", aggregates.point_estimates(runs))
        if len(self.results) > len(self.algorithms):  # the profile of a single run is only its score
            self.plotted["profile"] = aggregates.profiles(runs)
        if not (curves := aggregates.iqm_curves(runs)).empty:
            self.plotted["iqm_curve"] = curves

    def add_pairs(self) -> None:
        samples, chances = {name: self.samples(name, self.means.index) for name in self.algorithms}, {}
        for first, second in itertools.combinations(self.algorithms, 2):
            value, low, high = chances[first, second] = statistics.probability_of_improvement(samples[first], samples[second])
            chances[second, first] = 1 - value, 1 - high, 1 - low
        rows = [
            (*pair, *statistics.wins_losses_ties(self.means, *pair), *chances[pair])
            for pair in itertools.permutations(self.algorithms, 2)
        ]
        pairs = pd.DataFrame(rows, columns=["algorithm", "opponent", "wins", "losses", "ties", "probability", "low", "high"])
        pairs["p_value"] = list(map(statistics.sign_test, pairs["wins"], pairs["losses"]))
        if self.focus not in self.algorithms:
            self.focus = statistics.ranks(self.means).mean().idxmin()
        self.tables["table2"] = pairs[pairs["algorithm"] == self.focus].drop(columns=["probability", "low", "high"])
        self.tables["pairs"] = pairs

    def add_large_improvements(self) -> None:
        if self.baseline not in self.algorithms:
            if len(self.means) > 1:  # one game has no Table 3 anyway
                self.notes.append(f"Table 3 is left out: the baseline {self.baseline} has no score. --baseline names another.")
            return
        if zero := list(self.means.index[self.means[self.baseline] == 0]):
            self.notes.append(f"Left out of Table 3, as the baseline {self.baseline} scores 0: {', '.join(zero)}.")
        self.add_by_algorithm("table3", statistics.large_improvements(self.means, self.baseline))

    def add_margins(self) -> None:
        table = self.tables["margins"] = statistics.margins(self.means)
        self.min_max = statistics.min_max_scores(self.means)
        if tied := [game for game in self.means.index if game not in set(table["game"])]:
            self.notes.append(f"A tie for first, so no first place and no margin: {', '.join(tied)}.")
        if zero := list(table["game"][table["margin_percent"].isna()]):
            self.notes.append(f"No margin in percent, as the second best scores 0: {', '.join(zero)}.")
        if level := [game for game in self.means.index if game not in self.min_max.index]:
            self.notes.append(f"Left out of Figure 3, as all algorithms tie: {', '.join(level)}.")
