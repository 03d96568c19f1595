"""95% intervals that hold with few seeds, where a percentile bootstrap is far too narrow.

Seeds are random and games are fixed. The true value is the one that infinitely many seeds on those games would give.
`python -m benchmarks.coverage` counts how often each interval holds it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

TAIL = 0.025
DRAWS = 2000
ROUNDING = 1e-12  # a spread below this share of the largest score is an error of floating point
MOST_SKEW = 1.5  # standard errors that are added for a long tail which the seeds need not show

Samples = Sequence[np.ndarray]  # one algorithm's scores: an array of seeds for each game
Estimate = tuple[float, float, float]  # the value, and the ends of its interval


def seed_counts(samples: Samples) -> np.ndarray:
    return np.array([len(game) for game in samples])


def moments(samples: Samples, power: int) -> np.ndarray:
    """The mean of each game or, with a higher power, its central moment over n - 1. That is NaN for one seed."""
    seeds, runs = seed_counts(samples), np.concatenate(samples)
    starts = np.cumsum(seeds) - seeds
    means = np.add.reduceat(runs, starts) / seeds
    if power == 1:
        return means
    return np.add.reduceat((runs - np.repeat(means, seeds)) ** power, starts) / np.where(seeds > 1, seeds - 1, np.nan)


def variance_of_mean(samples: Samples) -> float:
    return np.mean(moments(samples, 2) / seed_counts(samples)) / len(samples)


def is_no_spread(spread: float, samples: Samples) -> bool:
    """Seeds that agree do not show that a further one would, so they give no interval rather than one of no width."""
    largest = np.abs(np.concatenate(samples)).max()
    return bool(spread <= ROUNDING * largest)


def t_interval(value: float, samples: Samples, least_variances: np.ndarray | float = 0, level: float = 0) -> Estimate:
    """Around a value that varies as the mean over games of `samples` does. This is Welch's interval.

    The side of the longer tail is lengthened by the Cornish-Fisher term, as a few seeds often miss that tail.
    Scores at a `level` above random play spread in proportion to it, so their upper side reaches as on a log scale.
    """
    seeds = seed_counts(samples)
    parts = np.maximum(moments(samples, 2), least_variances) / seeds
    error = np.sqrt(parts.sum()) / len(samples)
    if is_no_spread(error, samples):
        return value, np.nan, np.nan
    degrees = 1 / np.sum((parts / parts.sum()) ** 2 / (seeds - 1))  # Satterthwaite's
    t = special.stdtrit(degrees, 1 - TAIL)
    skew = np.sum(moments(samples, 3) / seeds**2) / parts.sum() ** 1.5
    longer = skew * (2 * special.ndtri(TAIL) ** 2 + 1) / 6
    on_a_log_scale = min(t**2 / 2 * error / level, MOST_SKEW) if level > 0 else 0
    return value, value - (t - min(longer, 0)) * error, value + (t + max(longer, on_a_log_scale)) * error


def median_interval(value: float, samples: Samples) -> Estimate:
    """Draw each game's true mean from its t distribution, and see how far the median strays to either side.

    The further side counts for both, since noise has already moved the value as it moves the draws. The mean of a few
    skewed scores is usually too low, and so is the median of such means. The middle games tell by about how much.
    """
    seeds = seed_counts(samples)
    if seeds.min() < 2:
        return value, np.nan, np.nan
    means, errors = moments(samples, 1), np.sqrt(moments(samples, 2) / seeds)
    draws = np.random.default_rng(0).standard_t(seeds - 1, (DRAWS, len(seeds)))
    reach = np.abs(np.quantile(np.median(means + draws * errors, axis=1), [TAIL, 1 - TAIL]) - value).max()
    if is_no_spread(reach, samples):
        return value, np.nan, np.nan
    middle = np.argsort(np.abs(means - value))[: max(3, len(seeds) // 3)]
    relative_errors = errors / np.maximum(np.abs(means), errors + 1e-12)
    return value, value - reach, value + reach + MOST_SKEW * np.mean((errors * relative_errors)[middle])


def share_interval(value: float, variance: float, tosses: np.ndarray) -> Estimate:
    """Around the mean of each game's share, where each is as uncertain as so many `tosses` of a coin at most.

    Seeds that all agree show no variance, so that of three more runs that disagree is added. Clopper and Pearson's exact
    interval ignores that games differ, and so bounds this one.
    """
    reach = special.ndtri(1 - TAIL) * np.sqrt(variance + 3 / (len(tosses) * tosses.min()) ** 2)
    count = len(tosses) / np.mean(1 / tosses)
    heads, tails = count * value, count * (1 - value)
    lowest = special.betaincinv(heads, tails + 1, TAIL) if heads > 0 else 0
    highest = special.betaincinv(heads + 1, tails, 1 - TAIL) if tails > 0 else 1
    return value, np.maximum(value - reach, lowest), np.minimum(value + reach, highest)
