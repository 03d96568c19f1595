"""The study's statistics, as pure functions.

`means` is a games × algorithms table of scores averaged over seeds, with no gaps.
`Samples` is one algorithm's scores: an array of seeds for each game. Every game weighs the same, however many seeds it has.
An `Estimate` has no interval, but NaN, if any game has one seed, or if the seeds agree in all runs that enter it.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special, stats

from mmdqn_tools.report import intervals
from mmdqn_tools.report.intervals import Estimate, Samples, moments, seed_counts

LARGE_GAIN = 0.5
NEGLIGIBLE_GAP = 0.001  # of the human score


def mean_score(scores: Sequence[float]) -> float:
    """To 12 digits, so that rounding errors break no tie and hide no zero."""
    largest = np.max(np.abs(scores))
    return round(float(np.mean(scores)), 11 - int(np.floor(np.log10(largest)))) + 0.0 if largest else 0.0


def ranks(means: pd.DataFrame) -> pd.DataFrame:
    """1 is best. Ties share the average rank, so a tie for first is nobody's first place."""
    return means.rank(axis=1, ascending=False)


def rank_summary(means: pd.DataFrame) -> pd.DataFrame:
    rank = ranks(means)
    return pd.DataFrame({"first_places": (rank == 1).sum(), "top_2": (rank <= 2).sum(), "mean_rank": rank.mean()})


def wins_losses_ties(means: pd.DataFrame, algorithm: str, opponent: str) -> tuple[int, int, int]:
    lead = means[algorithm] - means[opponent]
    return int((lead > 0).sum()), int((lead < 0).sum()), int((lead == 0).sum())


def sign_test(wins: int, losses: int) -> float:
    """The chance of a split at least this uneven, either way, if each game were a coin toss. Ties are left out."""
    return float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def large_improvements(means: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Games with a gain of at least half the baseline's absolute score. Those where it scores 0 are left out."""
    means = means[means[baseline] != 0]
    large = means.sub(means[baseline], axis=0).div(means[baseline].abs(), axis=0).round(9) >= LARGE_GAIN
    alone = large[large.sum(axis=1) == 1]
    table = pd.DataFrame({"large_improvements": large.sum(), "of_those_first": (large & (ranks(means) == 1)).sum()})
    return table.assign(alone=alone.sum(), alone_in=[", ".join(alone.index[alone[name]]) for name in means])


def margins(means: pd.DataFrame) -> pd.DataFrame:
    """Each sole winner's gain over the second best, in percent of that score. It is NaN where that score is 0."""
    rows = []
    for game, scores in means.iterrows():
        best, second = scores.nlargest(2)
        if best > second:
            margin = 100 * (best - second) / abs(second) if second else np.nan
            rows.append((game, scores.idxmax(), best, ", ".join(scores.index[scores == second]), second, margin))
    table = pd.DataFrame(rows, columns=["game", "winner", "score", "second", "second_score", "margin_percent"])
    return table.sort_values("margin_percent", ascending=False, kind="stable")


def min_max_scores(means: pd.DataFrame) -> pd.DataFrame:
    """0 for a game's worst algorithm and 1 for its best. Games where all tie are left out."""
    worst, best = means.min(axis=1), means.max(axis=1)
    return means.sub(worst, axis=0).div(best - worst, axis=0)[best > worst]


def mean_of_games(samples: Samples) -> Estimate:
    mean = moments(samples, 1).mean()
    return intervals.t_interval(mean, samples, level=mean)


def median_of_games(samples: Samples) -> Estimate:
    """The median over games of the mean over seeds, as in rliable."""
    if len(samples) <= 2:
        return mean_of_games(samples)
    return intervals.median_interval(float(np.median(moments(samples, 1))), samples)


def interquartile_mean(samples: Samples) -> Estimate:
    """The mean of the middle half of all runs on all games (Agarwal et al. 2021).

    With equal seeds this is rliable's IQM, which drops whole runs. Otherwise a quarter of the weight goes at each end, and
    the interval always allows for that. It varies as the mean of the winsorised scores does, over the share that is kept.
    """
    seeds, runs = seed_counts(samples), np.concatenate(samples)
    order = np.argsort(runs)
    runs, weights = runs[order], np.repeat(1 / seeds / len(seeds), seeds)[order]
    weight_up_to = np.cumsum(weights)
    value = exact = 2 * np.diff(weight_up_to.clip(0.25, 0.75), prepend=0.25) @ runs
    cut = 0.25
    if np.ptp(seeds) == 0:
        dropped = len(runs) // 4
        value, cut = runs[dropped : len(runs) - dropped].mean(), dropped / len(runs)
    ends = np.interp([cut, 1 - cut], weight_up_to - weights / 2, runs)
    _, low, high = intervals.t_interval(0, [np.clip(game, *ends) / (1 - 2 * cut) for game in samples])
    return value, min(value, exact) + low, max(value, exact) + high


def optimality_gap(samples: Samples) -> Estimate:
    """By how much a run falls short of 1 on average, as in rliable.

    Seeds that reach 1 hide their spread, so a game's own counts as far as its mean may lie below 1.
    """
    shortfalls, spreads = [np.maximum(1 - game, 0) for game in samples], np.sqrt(moments(samples, 2))
    below = special.stdtr(seed_counts(samples) - 1, (1 - moments(samples, 1)) / np.maximum(spreads, 1e-12))
    value, low, high = intervals.t_interval(moments(shortfalls, 1).mean(), shortfalls, below * np.minimum(spreads, 0.5) ** 2)
    if value == 0 and high < NEGLIGIBLE_GAP:  # every run is well above 1, so their shortfalls agree
        return value, np.nan, np.nan
    return value, np.maximum(low, 0), high


def share_above(samples: Samples, threshold: float) -> Estimate:
    """A point of the performance profile."""
    above = [1.0 * (game > threshold) for game in samples]
    return intervals.share_interval(moments(above, 1).mean(), intervals.variance_of_mean(above), seed_counts(samples))


def shares_beaten(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each of our runs, the share of theirs that it beats. A tie counts half."""
    theirs = np.sort(theirs)
    return (theirs.searchsorted(ours, "left") + theirs.searchsorted(ours, "right")) / (2 * len(theirs))


def probability_of_improvement(ours: Samples, theirs: Samples) -> Estimate:
    """The chance that a run of ours beats one of theirs on a random game. The variance is Brunner and Munzel's."""
    won, lost = list(map(shares_beaten, ours, theirs)), list(map(shares_beaten, theirs, ours))
    n, m = seed_counts(ours), seed_counts(theirs)
    tosses = 3 * n * m / (n + m + 1)  # so many vary as the share of wins between two equal algorithms does
    variance = intervals.variance_of_mean(won) + intervals.variance_of_mean(lost)
    return intervals.share_interval(moments(won, 1).mean(), variance, tosses)


AGGREGATES = {"iqm": interquartile_mean, "median": median_of_games, "mean": mean_of_games, "optimality_gap": optimality_gap}
