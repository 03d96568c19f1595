"""Assemble the tables of a study from the runs that count."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import REFERENCE_SCORES
from mmdqn_tools.report import aggregates, statistics
from mmdqn_tools.report.bins import Band, learning_curves
from mmdqn_tools.report.diagnostics import diagnostics_table
from mmdqn_tools.report.hours import hours_table
from mmdqn_tools.report.intervals import Estimate, Samples
from mmdqn_tools.report.notes import Note, one_of
from mmdqn_tools.report.read.evaluation import Evaluation
from mmdqn_tools.report.result import Result, cells_of
from mmdqn_tools.report.scalars import scalars_table
from mmdqn_tools.report.select import protocols
from mmdqn_tools.report.settings import settings_table

CHANCE_COLUMNS = ["probability", "low", "high"]  # of the table of pairs


@dataclass(frozen=True)
class Options:
    """The flags that shape a study's curves and captions. `mmdqn report --help` explains each."""

    bins: int
    band: Band
    scalars: tuple[str, ...]
    zoo: bool
    until: int | None


def paper_order(algorithm: str) -> float:
    """The five as the paper lists them, each followed by its variants; then all others."""
    script = algorithm.split("+")[0]
    if script not in ALGORITHMS:
        return len(ALGORITHMS)
    place = ALGORITHMS.index(script)
    return place if algorithm == script else place + 0.5


def algorithms_of(results: Sequence[Result]) -> list[str]:
    names = dict.fromkeys(run.algorithm for run in results)
    return sorted(names, key=paper_order)


def seed_mean(runs: Sequence[Result]) -> float:
    return statistics.mean_score([run.score for run in runs])


def seed_spread(runs: Sequence[Result]) -> float:
    """The sample standard deviation or, for a single score, what its table gave."""
    if len(runs) == 1:
        return runs[0].spread
    return float(np.std([run.score for run in runs], ddof=1))


def with_game_column(table: pd.DataFrame) -> pd.DataFrame:
    """An algorithm may be called 'game' too."""
    return table.rename_axis("game").reset_index(allow_duplicates=True)


@dataclass
class Study:
    """The runs that count, and all numbers that follow from them."""

    results: Sequence[Result]
    diagnosed: Sequence[Result]
    options: Options
    baseline: str  # spelt as in the results
    focus: str  # likewise
    labels: dict[str, str]  # of all algorithms in the input
    colours: dict[str, str]  # that the user chose
    evaluation: Evaluation | None  # how the scores were played, if not in training
    notes: list[str]  # among them, why a table is missing

    # Each table that the runs allow, by the name of its file.
    tables: dict[str, pd.DataFrame] = field(init=False, default_factory=dict)
    # Likewise the numbers behind figures, which are too many to print.
    plotted: dict[str, pd.DataFrame] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.algorithms = algorithms_of(self.results)
        self.games = sorted({run.game for run in self.results}, key=str.casefold)
        self.cells = cells_of(self.results)
        self.all_means = self.per_cell(seed_mean)
        self.spreads = self.per_cell(seed_spread)
        self.means = self.all_means.dropna()  # on the games that every algorithm has
        self.min_max = pd.DataFrame()  # of Figure 3
        self.scaled_games: list[str] = []  # those of the human-normalised results

        self.add_curves()
        if self.results:
            self.add_scores()
            self.add_comparisons()
            self.add_training()
        else:
            self.notes.append("No run has a score, so the report holds diagnostics alone.")

    def per_cell(self, statistic: Callable[[Sequence[Result]], float]) -> pd.DataFrame:
        """Games × algorithms, with NaN where there is no run."""
        if not self.cells:
            return pd.DataFrame()
        values = {cell: statistic(runs) for cell, runs in self.cells.items()}
        table = pd.Series(values, dtype=float).unstack()
        return table.reindex(index=self.games, columns=self.algorithms)

    def samples(self, algorithm: str) -> Samples:
        """Its scores on the games that every algorithm has."""
        samples = []
        for game in self.means.index:
            scores = [run.score for run in self.cells[game, algorithm]]
            samples.append(np.sort(scores))
        return samples

    def has_two_seeds(self, algorithm: str, games: Sequence[str]) -> bool:
        """Whether it has at least two on each of the games, as an interval needs."""
        return all(len(self.cells[game, algorithm]) > 1 for game in games)

    def whose_seeds_agree(self, table: pd.DataFrame, low: str) -> list[str]:
        """The algorithms that lack an interval in a human-normalised table, with seeds enough for one.

        The column `low` holds the lower ends of the intervals.
        """
        lacking = table.loc[table[low].isna(), "algorithm"].unique()
        return [name for name in lacking if self.has_two_seeds(name, self.scaled_games)]

    def note_names(self, text: str, names: Sequence[str]) -> None:
        """Add a note that ends in a list of games or algorithms, unless there are none."""
        if len(names) > 0:
            self.notes.append(f"{text}: {', '.join(names)}.")

    def add_curves(self) -> None:
        bins = self.options.bins
        band = self.options.band
        logged = [run for run in self.results if run.episodes is not None]
        if logged:
            self.plotted["learning_curves"] = learning_curves(logged, bins, band, self.notes)
        if self.diagnosed:
            self.plotted["diagnostics"] = diagnostics_table(self.diagnosed, band, self.notes)
        if self.options.scalars:
            runs = self.results or self.diagnosed
            self.plotted["scalars"] = scalars_table(runs, self.options.scalars, bins, band, self.notes)

    def add_scores(self) -> None:
        rows = [[run.game, run.algorithm, run.seed, run.score, run.source] for run in self.results]
        self.tables["runs"] = pd.DataFrame(rows, columns=["game", "algorithm", "seed", "score", "source"])
        self.tables["per_game"] = with_game_column(self.all_means)
        self.plotted["per_game_std"] = with_game_column(self.spreads)

    def add_training(self) -> None:
        settings = settings_table(self.results, self.algorithms, self.notes)
        if not settings.empty:
            self.tables["settings"] = settings
        hours = hours_table(self.results, self.algorithms)
        if not hours.empty:
            self.tables["hours"] = hours

    def add_comparisons(self) -> None:
        self.note_absent_games()
        if self.means.empty:
            advice = "--algorithms selects some of them."
            self.notes.append(f"No game has all algorithms, so none are compared. {advice}")
            return

        self.note_single_seeds()
        self.add_human_normalised()
        self.tables["table1"] = statistics.rank_summary(self.means).reset_index(names="algorithm")
        if len(self.algorithms) == 1:
            comparisons = "Tables 2 and 3, the margins, the probabilities and Figure 3"
            self.notes.append(f"With one algorithm, {comparisons} are left out.")
            return

        self.add_pairs()
        self.add_wins_of_focus()
        self.add_large_improvements()
        self.add_margins()
        self.add_min_max_scores()

    def note_absent_games(self) -> None:
        for algorithm in self.algorithms:
            absent = [game for game in self.games if (game, algorithm) not in self.cells]
            if absent:
                effect = "left out of every comparison across games"
                text = f"{algorithm} has no score on {', '.join(absent)}: {effect}."
                self.notes.append(Note(text, "algorithms that lack games"))

    def note_single_seeds(self) -> None:
        single = [name for name in self.algorithms if not self.has_two_seeds(name, self.means.index)]
        if single:
            rule = "Intervals need two seeds on every game"
            self.notes.append(f"{rule}, and are left out for {', '.join(single)} (one seed).")

    def add_human_normalised(self) -> None:
        """The aggregates, the performance profiles and the IQM's curves."""
        known = [game for game in self.means.index if game in REFERENCE_SCORES.index]
        unknown = [game for game in self.means.index if game not in known]
        self.note_names("Left out of the IQM, for lack of human and random scores", unknown)
        self.scaled_games = protocols.games_of_one_protocol(self.results, known, self.notes)
        if not self.scaled_games:
            return

        runs = {}
        for name in self.algorithms:
            runs[name] = {game: self.cells[game, name] for game in self.scaled_games}
        scores = {name: aggregates.final_scores(games) for name, games in runs.items()}
        self.tables["iqm"] = aggregates.point_estimates(scores)
        self.note_agreeing_seeds()

        if len(self.results) > len(self.algorithms):  # the profile of a single run is only its score
            self.plotted["profile"] = aggregates.profiles(scores)
        curves = aggregates.iqm_curves(runs, self.notes)
        if not curves.empty:
            self.plotted["iqm_curve"] = curves

    def note_agreeing_seeds(self) -> None:
        lacking = defaultdict(list)  # the aggregates, by the algorithms that have no interval for them
        for aggregate, words in aggregates.WORDS.items():
            names = self.whose_seeds_agree(self.tables["iqm"], f"{aggregate}_low")
            if names:
                lacking[", ".join(names)].append(f"the {words}")
        for algorithms, alike in lacking.items():
            text = f"No interval is given for {one_of(alike)} of {algorithms}"
            self.notes.append(f"{text}: {aggregates.SEEDS_AGREE}.")

    def chances(self) -> dict[tuple[str, str], Estimate]:
        """The probability of improvement of each algorithm over each other."""
        samples = {name: self.samples(name) for name in self.algorithms}
        chances = {}
        for first, second in itertools.combinations(self.algorithms, 2):
            chance = statistics.probability_of_improvement(samples[first], samples[second])
            chances[first, second] = chance
            chances[second, first] = Estimate(1 - chance.value, 1 - chance.high, 1 - chance.low)
        return chances

    def add_pairs(self) -> None:
        chances = self.chances()
        rows = []
        for algorithm, opponent in itertools.permutations(self.algorithms, 2):
            tally = statistics.wins_losses_ties(self.means, algorithm, opponent)
            p_value = statistics.sign_test(tally.wins, tally.losses)
            rows.append([algorithm, opponent, *tally, *chances[algorithm, opponent], p_value])
        columns = ["algorithm", "opponent", "wins", "losses", "ties", *CHANCE_COLUMNS, "p_value"]
        self.tables["pairs"] = pd.DataFrame(rows, columns=columns)

    def add_wins_of_focus(self) -> None:
        """Table 2. Where the focus has no run, the algorithm with the best mean rank takes its place."""
        if self.focus not in self.algorithms:
            self.focus = statistics.ranks(self.means).mean().idxmin()
        pairs = self.tables["pairs"]
        self.tables["table2"] = pairs[pairs["algorithm"] == self.focus].drop(columns=CHANCE_COLUMNS)

    def add_large_improvements(self) -> None:
        """Table 3."""
        if self.baseline not in self.algorithms:
            if len(self.means) > 1:  # one game has no Table 3 anyway
                reason = f"the baseline {self.baseline} has no score"
                self.notes.append(f"Table 3 is left out: {reason}. --baseline names another.")
            return
        zero = self.means.index[self.means[self.baseline] == 0]
        self.note_names(f"Left out of Table 3, as the baseline {self.baseline} scores 0", zero)
        table = statistics.large_improvements(self.means, self.baseline)
        self.tables["table3"] = table.reset_index(names="algorithm")

    def add_margins(self) -> None:
        table = statistics.margins(self.means)
        self.tables["margins"] = table
        won = set(table["game"])
        tied = [game for game in self.means.index if game not in won]
        self.note_names("A tie for first, so no first place and no margin", tied)
        zero = table.loc[table["margin_percent"].isna(), "game"]
        self.note_names("No margin in percent, as the second best scores 0", zero)

    def add_min_max_scores(self) -> None:
        """Figure 3."""
        self.min_max = statistics.min_max_scores(self.means)
        tied = [game for game in self.means.index if game not in self.min_max.index]
        self.note_names("Left out of Figure 3, as all algorithms tie", tied)
