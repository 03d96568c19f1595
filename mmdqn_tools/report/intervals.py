"""95% intervals that hold with few seeds, where a percentile bootstrap is far too narrow.

Seeds are random and games are fixed. The true value is the one that infinitely many seeds on
those games would give. `python -m benchmarks.coverage` counts how often each interval holds it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

TAIL = 0.025
NORMAL_QUANTILE = special.ndtri(1 - TAIL)
DRAWS = 2000
MOST_SKEW = 1.5  # standard errors that are added for a long tail which the seeds need not show
ROUNDING = 1e-12  # a spread below this share of the largest score is an error of floating point

Samples = Sequence[np.ndarray]  # one algorithm's scores: an array of seeds for each game


class Estimate(NamedTuple):
    """A value and the ends of its interval, which are NaN if it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan


def seed_counts(samples: Samples) -> np.ndarray:
    return np.array([len(game) for game in samples])


def sums_by_game(runs: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """`runs` holds one game's values after another's, and `seeds` says how many each game has."""
    starts = np.cumsum(seeds) - seeds
    return np.add.reduceat(runs, starts)


def game_means(samples: Samples) -> np.ndarray:
    seeds = seed_counts(samples)
    return sums_by_game(np.concatenate(samples), seeds) / seeds


def central_moments(samples: Samples, power: int) -> np.ndarray:
    """Each game's sum of (score - mean) ** power, over n - 1. That is NaN for one seed."""
    seeds = seed_counts(samples)
    deviations = np.concatenate(samples) - np.repeat(game_means(samples), seeds)
    degrees = np.where(seeds > 1, seeds - 1, np.nan)
    return sums_by_game(deviations**power, seeds) / degrees


def game_variances(samples: Samples) -> np.ndarray:
    return central_moments(samples, 2)


def variance_of_mean(samples: Samples) -> float:
    """The variance of the mean over games of the mean over seeds."""
    return np.mean(game_variances(samples) / seed_counts(samples)) / len(samples)


def is_no_spread(spread: float, samples: Samples) -> bool:
    """Seeds that agree do not show that a further one would, so they give no interval."""
    largest = np.abs(np.concatenate(samples)).max()
    return bool(spread <= ROUNDING * largest)


def t_interval(
    value: float,
    samples: Samples,
    least_variances: np.ndarray | float = 0,
    level: float = 0,
) -> Estimate:
    """Welch's interval, around a value that varies as the mean over games of `samples` does.

    The side of the longer tail is lengthened by the Cornish-Fisher term, as a few seeds often miss
    that tail. Scores at a `level` above random play spread in proportion to it, so their upper
    side reaches as it would on a log scale.
    """
    seeds = seed_counts(samples)
    variances = np.maximum(game_variances(samples), least_variances) / seeds  # of each game's mean
    total_variance = variances.sum()
    error = np.sqrt(total_variance) / len(samples)
    if is_no_spread(error, samples):
        return Estimate(value)

    degrees = 1 / np.sum((variances / total_variance) ** 2 / (seeds - 1))  # Satterthwaite's
    t = special.stdtrit(degrees, 1 - TAIL)

    skew = np.sum(central_moments(samples, 3) / seeds**2) / total_variance**1.5
    cornish_fisher = skew * (2 * NORMAL_QUANTILE**2 + 1) / 6
    log_scale = min(t**2 / 2 * error / level, MOST_SKEW) if level > 0 else 0

    errors_below = t - min(cornish_fisher, 0)
    errors_above = t + max(cornish_fisher, log_scale)
    return Estimate(value, value - errors_below * error, value + errors_above * error)


def median_interval(value: float, samples: Samples) -> Estimate:
    """Draw each game's true mean from its t distribution, and see how far the median strays.

    The further side counts for both, since noise has already moved the value as it moves the
    draws. The mean of a few skewed scores is usually too low, and so is the median of such means.
    The middle games tell by about how much.
    """
    seeds = seed_counts(samples)
    if seeds.min() < 2:
        return Estimate(value)
    means = game_means(samples)
    errors = np.sqrt(game_variances(samples) / seeds)

    noise = np.random.default_rng(0).standard_t(seeds - 1, (DRAWS, len(samples)))
    medians = np.median(means + noise * errors, axis=1)  # (DRAWS,)
    ends = np.quantile(medians, [TAIL, 1 - TAIL])
    reach = np.abs(ends - value).max()
    if is_no_spread(reach, samples):
        return Estimate(value)

    nearest_first = np.argsort(np.abs(means - value))
    middle_games = nearest_first[: max(3, len(samples) // 3)]
    relative_errors = errors / np.maximum(np.abs(means), errors + 1e-12)
    skew_allowance = MOST_SKEW * np.mean(errors[middle_games] * relative_errors[middle_games])
    return Estimate(value, value - reach, value + reach + skew_allowance)


def clopper_pearson(share: float, tosses: float) -> Estimate:
    """The exact interval for a coin that has come up heads in this share of its tosses."""
    heads = tosses * share
    tails = tosses * (1 - share)
    low = special.betaincinv(heads, tails + 1, TAIL) if heads > 0 else 0
    high = special.betaincinv(heads + 1, tails, 1 - TAIL) if tails > 0 else 1
    return Estimate(share, low, high)


def share_interval(value: float, variance: float, tosses: np.ndarray) -> Estimate:
    """Around the mean of the games' shares, each at most as uncertain as its `tosses` of a coin.

    Seeds that all agree show no variance, so that of three more runs that disagree is added.
    Clopper and Pearson's interval ignores that games differ, and so bounds this one.
    """
    games = len(tosses)
    added_variance = 3 / (games * tosses.min()) ** 2
    reach = NORMAL_QUANTILE * np.sqrt(variance + added_variance)

    widest = clopper_pearson(value, games / np.mean(1 / tosses))
    low = np.maximum(value - reach, widest.low)
    high = np.minimum(value + reach, widest.high)
    return Estimate(value, low, high)
