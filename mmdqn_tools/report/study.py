"""Assemble the tables of a study from the runs that count."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import REFERENCE_SCORES
from mmdqn_tools.report import aggregates, statistics
from mmdqn_tools.report.bins import Band, learning_curves
from mmdqn_tools.report.diagnostics import diagnostics_table
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.evaluation import Evaluation
from mmdqn_tools.report.result import Result, cells_of
from mmdqn_tools.report.scalars import scalars_table
from mmdqn_tools.report.select import protocols
from mmdqn_tools.report.settings import hours_table, settings_table


@dataclass(frozen=True)
class Options:
    """The flags that shape a study's curves and captions. `mmdqn report --help` explains each."""

    bins: int
    band: Band
    scalars: tuple[str, ...]
    zoo: bool
    until: int | None


def algorithms_of(results: Sequence[Result]) -> list[str]:
    """The five as the paper lists them, each followed by its variants; then all others."""
    places = {script: place for place, script in enumerate(ALGORITHMS)}
    names = dict.fromkeys(run.algorithm for run in results)
    return sorted(names, key=lambda name: (places.get(name.split("+")[0], len(places)), name not in places))


def one_of(words: Sequence[str]) -> str:
    """'a, b or c'."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def seed_spread(runs: Sequence[Result]) -> float:
    """The sample standard deviation or, for a single score, what its table gave."""
    return float(np.std([run.score for run in runs], ddof=1)) if len(runs) > 1 else runs[0].spread


@dataclass
class Study:
    """`tables` holds each table that the runs allow, by file name. `notes` says why any other is missing.

    `plotted` holds, likewise, the numbers behind figures, which are too many to print.
    """

    results: Sequence[Result]
    diagnosed: Sequence[Result]
    options: Options
    baseline: str  # spelt as in the results, as is the next
    focus: str
    labels: dict[str, str]  # of all algorithms in the input
    colours: dict[str, str]  # that the user chose
    evaluation: Evaluation | None  # how the scores were played, if not in training
    notes: list[str]

    def __post_init__(self) -> None:
        results, options, notes = self.results, self.options, self.notes
        self.algorithms = algorithms_of(results)
        self.games = sorted({run.game for run in results}, key=str.casefold)
        self.cells = cells_of(results)
        self.all_means = self.per_cell(lambda runs: statistics.mean_score([run.score for run in runs]))
        self.spreads = self.per_cell(seed_spread)
        self.means = self.all_means.dropna()  # the games that every algorithm has
        self.min_max = pd.DataFrame()
        self.scaled_games: list[str] = []  # those of the human-normalised results
        self.tables: dict[str, pd.DataFrame] = {}
        self.plotted: dict[str, pd.DataFrame] = {}
        if logged := [run for run in results if run.episodes is not None]:
            self.plotted["learning_curves"] = learning_curves(logged, options.bins, options.band, notes)
        if self.diagnosed:
            self.plotted["diagnostics"] = diagnostics_table(self.diagnosed, options.band, notes)
        if options.scalars:
            self.plotted["scalars"] = scalars_table(
                results or self.diagnosed, options.scalars, options.bins, options.band, notes
            )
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
        values = pd.Series({cell: statistic(runs) for cell, runs in self.cells.items()}, dtype=float)
        return values.unstack().reindex(index=self.games, columns=self.algorithms) if self.cells else pd.DataFrame()

    def add_comparisons(self) -> None:
        for algorithm in self.algorithms:
            if absent := list(self.all_means.index[self.all_means[algorithm].isna()]):
                text = f"{algorithm} has no score on {', '.join(absent)}: left out of every comparison across games."
                self.notes.append(Note(text, "algorithms that lack games"))
        if self.means.empty:
            self.notes.append("No game has all algorithms, so none are compared. --algorithms selects some of them.")
            return
        if single := [name for name in self.algorithms if min(map(len, self.samples(name, self.means.index))) == 1]:
            self.notes.append(f"Intervals need two seeds on every game, and are left out for {', '.join(single)} (one seed).")
        self.add_iqm()
        self.tables["table1"] = statistics.rank_summary(self.means).reset_index(names="algorithm")
        if len(self.algorithms) == 1:
            self.notes.append("With one algorithm, Tables 2 and 3, the margins, the probabilities and Figure 3 are left out.")
            return
        self.add_pairs()
        self.add_large_improvements()
        self.add_margins()

    def samples(self, algorithm: str, games: Sequence[str]) -> list[np.ndarray]:
        return [np.sort([run.score for run in self.cells[game, algorithm]]) for game in games]

    def add_iqm(self) -> None:
        """And all else that rests on human-normalised scores."""
        games = [game for game in self.means.index if game in REFERENCE_SCORES.index]
        if unknown := [game for game in self.means.index if game not in games]:
            self.notes.append(f"Left out of the IQM, for lack of human and random scores: {', '.join(unknown)}.")
        games = protocols.games_of_one_protocol(self.results, games, self.notes)
        if not games:
            return
        self.scaled_games = games
        scores = {name: list(map(aggregates.normalised, games, self.samples(name, games))) for name in self.algorithms}
        self.tables["iqm"] = aggregates.point_estimates(scores).reset_index(names="algorithm")
        self.note_agreeing_seeds()
        if len(self.results) > len(self.algorithms):  # the profile of a single run is only its score
            self.plotted["profile"] = aggregates.profiles(scores)
        runs = {name: {game: self.cells[game, name] for game in games} for name in self.algorithms}
        curves = aggregates.iqm_curves(runs, self.notes)
        if not curves.empty:
            self.plotted["iqm_curve"] = curves

    def whose_seeds_agree(self, table: pd.DataFrame, low: str) -> list[str]:
        """The algorithms that lack an interval in a human-normalised table, though they have seeds enough."""
        lacking = table.loc[table[low].isna(), "algorithm"].unique()
        return [name for name in lacking if min(map(len, self.samples(name, self.scaled_games))) > 1]

    def note_agreeing_seeds(self) -> None:
        lacking = defaultdict(list)  # the aggregates, by the algorithms that have no interval for them
        for aggregate, words in aggregates.WORDS.items():
            names = self.whose_seeds_agree(self.tables["iqm"], f"{aggregate}_low")
            if names:
                lacking[", ".join(names)].append(f"the {words}")
        for algorithms, alike in lacking.items():
            self.notes.append(f"No interval is given for {one_of(alike)} of {algorithms}: {aggregates.SEEDS_AGREE}.")

    def add_pairs(self) -> None:
        samples, chances = {name: self.samples(name, self.means.index) for name in self.algorithms}, {}
        for first, second in itertools.combinations(self.algorithms, 2):
            value, low, high = chances[first, second] = statistics.probability_of_improvement(samples[first], samples[second])
            chances[second, first] = 1 - value, 1 - high, 1 - low
        both_ways = itertools.permutations(self.algorithms, 2)
        rows = [(*pair, *statistics.wins_losses_ties(self.means, *pair), *chances[pair]) for pair in both_ways]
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
        self.tables["table3"] = statistics.large_improvements(self.means, self.baseline).reset_index(names="algorithm")

    def add_margins(self) -> None:
        table = self.tables["margins"] = statistics.margins(self.means)
        self.min_max = statistics.min_max_scores(self.means)
        if tied := [game for game in self.means.index if game not in set(table["game"])]:
            self.notes.append(f"A tie for first, so no first place and no margin: {', '.join(tied)}.")
        if zero := list(table["game"][table["margin_percent"].isna()]):
            self.notes.append(f"No margin in percent, as the second best scores 0: {', '.join(zero)}.")
        if level := [game for game in self.means.index if game not in self.min_max.index]:
            self.notes.append(f"Left out of Figure 3, as all algorithms tie: {', '.join(level)}.")
