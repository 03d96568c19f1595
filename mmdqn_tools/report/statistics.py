"""The study's statistics, as pure functions.

`means` is a games × algorithms table of scores averaged over seeds, with no gaps.

`Samples` is one algorithm's scores: an array of seeds for each game. Every game weighs the same,
however many seeds it has.

An `Estimate` has no interval if any game has one seed. Nor has an aggregate of scores whose seeds
agree in all runs that count towards it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from mmdqn_tools.report import intervals
from mmdqn_tools.report.intervals import Estimate, Samples, game_means, game_variances, seed_counts

LARGE_GAIN = 0.5
NEGLIGIBLE_GAP = 0.001  # of the human score


class Tally(NamedTuple):
    wins: int
    losses: int
    ties: int


def mean_score(scores: Sequence[float]) -> float:
    """The mean to 12 digits, so that rounding errors break no tie and hide no zero."""
    largest = np.max(np.abs(scores))
    if largest == 0:
        return 0.0
    exponent = int(np.floor(np.log10(largest)))
    mean = round(float(np.mean(scores)), 11 - exponent)
    return mean + 0.0  # turns -0.0 into 0.0


def ranks(means: pd.DataFrame) -> pd.DataFrame:
    """1 is best. Ties share the average rank, so a tie for first is nobody's first place."""
    return means.rank(axis=1, ascending=False)


def rank_summary(means: pd.DataFrame) -> pd.DataFrame:
    rank = ranks(means)
    return pd.DataFrame(
        {
            "first_places": (rank == 1).sum(),
            "top_2": (rank <= 2).sum(),
            "mean_rank": rank.mean(),
        }
    )


def wins_losses_ties(means: pd.DataFrame, algorithm: str, opponent: str) -> Tally:
    lead = means[algorithm] - means[opponent]
    return Tally(wins=int((lead > 0).sum()), losses=int((lead < 0).sum()), ties=int((lead == 0).sum()))


def sign_test(wins: int, losses: int) -> float:
    """The chance of a split at least this uneven, either way, if each game were a coin toss."""
    if wins + losses == 0:
        return 1.0
    return float(stats.binomtest(wins, wins + losses).pvalue)


def large_improvements(means: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Count the games with a gain of at least half the baseline's absolute score.

    Games on which the baseline scores 0 are left out.
    """
    means = means[means[baseline] != 0]
    gains = means.sub(means[baseline], axis=0).div(means[baseline].abs(), axis=0)
    is_large = gains.round(9) >= LARGE_GAIN
    is_first = ranks(means) == 1
    is_alone = is_large[is_large.sum(axis=1) == 1]  # the games where one algorithm gains so much
    return pd.DataFrame(
        {
            "large_improvements": is_large.sum(),
            "of_those_first": (is_large & is_first).sum(),
            "alone": is_alone.sum(),
            "alone_in": [", ".join(is_alone.index[is_alone[name]]) for name in means],
        }
    )


def margins(means: pd.DataFrame) -> pd.DataFrame:
    """Each sole winner's gain over the second best, in percent of that score, or NaN if that is 0."""
    rows = []
    for game, scores in means.iterrows():
        best, second = scores.nlargest(2)
        if best == second:
            continue
        runners_up = ", ".join(scores.index[scores == second])
        margin = 100 * (best - second) / abs(second) if second != 0 else np.nan
        rows.append([game, scores.idxmax(), best, runners_up, second, margin])

    columns = ["game", "winner", "score", "second", "second_score", "margin_percent"]
    table = pd.DataFrame(rows, columns=columns)
    return table.sort_values("margin_percent", ascending=False, kind="stable")


def min_max_scores(means: pd.DataFrame) -> pd.DataFrame:
    """0 for a game's worst algorithm and 1 for its best. Games where all tie are left out."""
    worst = means.min(axis=1)
    best = means.max(axis=1)
    scaled = means.sub(worst, axis=0).div(best - worst, axis=0)
    return scaled[best > worst]


def mean_of_games(samples: Samples) -> Estimate:
    mean = game_means(samples).mean()
    return intervals.t_interval(mean, samples, level=mean)


def median_of_games(samples: Samples) -> Estimate:
    """The median over games of the mean over seeds, as in rliable."""
    if len(samples) <= 2:
        return mean_of_games(samples)
    median = float(np.median(game_means(samples)))
    return intervals.median_interval(median, samples)


def interquartile_mean(samples: Samples) -> Estimate:
    """The mean of the middle half of all runs on all games (Agarwal et al. 2021).

    With equal seeds this is rliable's IQM, which drops whole runs. Otherwise exactly a quarter of
    the weight goes at each end. The interval always allows for the exact value too.
    """
    seeds = seed_counts(samples)
    runs = np.concatenate(samples)
    weights = np.repeat(1 / seeds / len(samples), seeds)  # they sum to 1
    order = np.argsort(runs)
    runs = runs[order]
    weights = weights[order]

    weight_up_to = np.cumsum(weights)
    weights_in_middle_half = np.diff(weight_up_to.clip(0.25, 0.75), prepend=0.25)
    exact = 2 * weights_in_middle_half @ runs
    if seeds.min() == seeds.max():
        dropped = len(runs) // 4
        value = runs[dropped : len(runs) - dropped].mean()
        cut = dropped / len(runs)
    else:
        value = exact
        cut = 0.25

    # A trimmed mean varies as the mean of the winsorised scores does, over the share that is kept.
    lowest, highest = np.interp([cut, 1 - cut], weight_up_to - weights / 2, runs)
    winsorised = [np.clip(game, lowest, highest) / (1 - 2 * cut) for game in samples]
    reach = intervals.t_interval(0, winsorised)
    return Estimate(value, min(value, exact) + reach.low, max(value, exact) + reach.high)


def optimality_gap(samples: Samples) -> Estimate:
    """By how much a run falls short of 1 on average, as in rliable."""
    shortfalls = [np.maximum(1 - game, 0) for game in samples]
    value = game_means(shortfalls).mean()

    # Seeds that reach 1 hide their spread, so a game's own counts as far as its mean may lie below 1.
    spreads = np.sqrt(game_variances(samples))
    spreads_below_1 = (1 - game_means(samples)) / np.maximum(spreads, 1e-12)
    chances_below_1 = special.stdtr(seed_counts(samples) - 1, spreads_below_1)
    least_variances = chances_below_1 * np.minimum(spreads, 0.5) ** 2

    gap = intervals.t_interval(value, shortfalls, least_variances)
    if value == 0 and gap.high < NEGLIGIBLE_GAP:  # every run is well above 1, so all shortfalls agree
        return Estimate(value)
    return Estimate(value, np.maximum(gap.low, 0), gap.high)


def share_above(samples: Samples, threshold: float) -> Estimate:
    """A point of the performance profile."""
    above = [np.where(game > threshold, 1.0, 0.0) for game in samples]
    share = game_means(above).mean()
    return intervals.share_interval(share, intervals.variance_of_mean(above), seed_counts(samples))


def shares_beaten(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each of our runs, the share of theirs that it beats. A tie counts half."""
    theirs = np.sort(theirs)
    beaten = theirs.searchsorted(ours, "left")
    beaten_or_tied = theirs.searchsorted(ours, "right")
    return (beaten + beaten_or_tied) / (2 * len(theirs))


def probability_of_improvement(ours: Samples, theirs: Samples) -> Estimate:
    """The chance that a run of ours beats one of theirs on a random game."""
    won = list(map(shares_beaten, ours, theirs))
    lost = list(map(shares_beaten, theirs, ours))
    variance = intervals.variance_of_mean(won) + intervals.variance_of_mean(lost)  # Brunner and Munzel's

    # So many tosses of a coin vary as the share of wins between two equal algorithms does.
    n = seed_counts(ours)
    m = seed_counts(theirs)
    tosses = 3 * n * m / (n + m + 1)
    return intervals.share_interval(game_means(won).mean(), variance, tosses)


AGGREGATES = {
    "iqm": interquartile_mean,
    "median": median_of_games,
    "mean": mean_of_games,
    "optimality_gap": optimality_gap,
}
