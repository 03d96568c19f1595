"""The study's statistics, as pure functions.

`means` is a games × algorithms table of scores averaged over seeds, with no gaps.
`Samples` is one algorithm's scores: an array of seeds for each game. Every game weighs the same, however many seeds it has.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

LARGE_GAIN = 0.5
RESAMPLES = 2000
BATCH = 250  # resamples of a curve that are held in memory at once
MOST_VALUES = 5_000_000  # in a batch; a very large study gets smaller ones

Samples = Sequence[np.ndarray]
Estimate = tuple[float, float, float]  # the value, and the ends of its 95% interval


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
    return pd.DataFrame(
        {
            "large_improvements": large.sum(),
            "of_those_first": (large & (ranks(means) == 1)).sum(),
            "alone": alone.sum(),
            "alone_in": {name: ", ".join(alone.index[alone[name]]) for name in means},
        },
        index=means.columns,
    )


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


def bootstrap_bands(samples: Samples, statistic: Callable[..., np.ndarray], batch: int = RESAMPLES) -> np.ndarray:
    """The values, the low ends and the high ends, of a statistic that may have many values. Seeds are the last axis."""
    value = np.asarray(statistic(*samples, axis=-1), float)
    if min(game.shape[-1] for game in samples) < 2:
        return np.stack([value, value * np.nan, value * np.nan])
    batch = int(np.clip(MOST_VALUES // sum(game.size for game in samples), 1, batch))
    rng = np.random.default_rng(0)
    result = stats.bootstrap(
        samples, statistic, n_resamples=RESAMPLES, batch=batch, vectorized=True, axis=-1, method="percentile", rng=rng
    )
    return np.stack([value, *result.confidence_interval])


def stratified_bootstrap(samples: Samples, statistic: Callable[..., np.ndarray]) -> Estimate:
    """Resample the seeds of each game on their own. If any game has one seed, the interval is NaN."""
    value, low, high = bootstrap_bands(samples, statistic).tolist()
    return value, low, high


def run_weights(seeds: Sequence[int]) -> np.ndarray:
    """From the number of seeds in each game. They sum to 1, and to the same in every game."""
    return np.repeat(1 / np.array(seeds) / len(seeds), seeds)


def middle_half_mean(*games: np.ndarray, axis: int) -> np.ndarray:
    """With equal seeds this is rliable's IQM, which drops whole runs. Otherwise a quarter of the weight goes at each end."""
    runs, seeds = np.concatenate(games, axis), [game.shape[axis] for game in games]
    if len(set(seeds)) == 1:
        dropped = runs.shape[axis] // 4
        return np.sort(runs)[..., dropped : runs.shape[axis] - dropped].mean(axis)
    order = np.argsort(runs)
    weights = run_weights(seeds)[order]
    weight_up_to = np.clip(np.cumsum(weights, axis), 0.25, 0.75)
    return 2 * np.sum(np.diff(weight_up_to, prepend=0.25) * np.take_along_axis(runs, order, axis), axis)


def interquartile_mean(samples: Samples) -> Estimate:
    """The mean of the middle half of all runs on all games (Agarwal et al. 2021)."""
    return stratified_bootstrap(samples, middle_half_mean)


def median_of_games(samples: Samples) -> Estimate:
    """The median over games of the mean over seeds, as in rliable."""
    return stratified_bootstrap(samples, lambda *games, axis: np.median([game.mean(axis) for game in games], axis=0))


def mean_of_games(samples: Samples) -> Estimate:
    return stratified_bootstrap(samples, lambda *games, axis: np.mean([game.mean(axis) for game in games], axis=0))


def interquartile_mean_curve(curves: Samples) -> np.ndarray:
    """Values, low ends and high ends, from steps × seeds for each game. A seed is resampled with its whole curve."""
    return bootstrap_bands(curves, middle_half_mean, BATCH)


def performance_profile(samples: Samples, thresholds: np.ndarray) -> np.ndarray:
    """Values, low ends and high ends of the share of runs that score above each threshold."""
    weights = run_weights([len(game) for game in samples])

    def statistic(*games: np.ndarray, axis: int) -> np.ndarray:
        runs = np.concatenate(games, axis)
        return np.round([(runs > threshold) @ weights for threshold in thresholds], 12)

    return bootstrap_bands(samples, statistic, BATCH)


def share_of_wins(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Among all pairs of seeds, with a tie as half. Listing the pairs is fastest for a few, and ranks serve for many."""
    n, m = ours.shape[-1], theirs.shape[-1]
    if n * m <= 4 * (n + m):
        return (np.sign(ours[..., :, None] - theirs[..., None, :]).mean((-2, -1)) + 1) / 2
    our_ranks = stats.rankdata(np.concatenate([ours, theirs], -1), axis=-1)[..., :n]
    return (our_ranks.sum(-1) - n * (n + 1) / 2) / (n * m)


def probability_of_improvement(ours: Samples, theirs: Samples) -> Estimate:
    """The chance that a run of ours beats one of theirs on a random game. A tie counts half."""

    def statistic(*games: np.ndarray, axis: int) -> np.ndarray:
        return np.mean(list(map(share_of_wins, games[: len(ours)], games[len(ours) :])), axis=0)

    return stratified_bootstrap([*ours, *theirs], statistic)
