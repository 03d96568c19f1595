"""How often the report's 95% intervals hold the true value, in simulated studies.

Usage: python -m benchmarks.coverage
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import tyro
from scipy.stats import trim_mean

from mmdqn_tools.report import statistics

SIZES = [(1, 2), (1, 3), (1, 4), (1, 10), (3, 3), (5, 2), (5, 4), (26, 3), (54, 2), (54, 4)]  # games and seeds
MANY_SEEDS = 20_000  # stand in for infinitely many
TITLES = {"held": "Share of intervals that held", "width": "Their width, over the width that holds 95%"}

Shape = Literal["skewed", "normal", "failing"]


@dataclass
class Args:
    studies: int = 1000  # of each size
    shape: Shape = "skewed"  # of the seeds around their game's level: log-normal, normal, or with one in four failing
    spread: float = 0.4  # of the seeds, as a share of that level


class Miss(NamedTuple):
    """An estimate and the ends of its interval, each less the true value."""

    statistic: str
    error: float
    low: float
    high: float


def draw_scores(levels: np.ndarray, seeds: int, args: Args, rng: np.random.Generator) -> np.ndarray:
    """Games × seeds, human-normalised."""
    noise = args.spread * rng.standard_normal((len(levels), seeds))
    factors = 1 + noise if args.shape == "normal" else np.exp(noise)
    if args.shape == "failing":
        factors *= np.where(rng.random(noise.shape) < 0.25, 0.2, 1)
    return levels[:, None] * factors


def true_values(ours: np.ndarray, theirs: np.ndarray) -> dict[str, float]:
    """From the definitions, and not from the report's code."""
    return {
        "iqm": trim_mean(ours, 0.25, axis=None),
        "median": np.median(ours.mean(axis=1)),
        "mean": ours.mean(),
        "optimality_gap": 1 - np.minimum(ours, 1).mean(),
        "profile": np.mean(ours > 1),
        "probability": np.mean(ours > theirs),
    }


def estimates(ours: list[np.ndarray], theirs: list[np.ndarray]) -> dict[str, statistics.Estimate]:
    found = {name: estimate(ours) for name, estimate in statistics.AGGREGATES.items()}
    found["profile"] = statistics.share_above(ours, 1)
    found["probability"] = statistics.probability_of_improvement(ours, theirs)
    return found


def study_a_world(games: int, seeds: int, studies: int, args: Args, rng: np.random.Generator) -> Iterator[Miss]:
    """Draw each game's true level for two algorithms, and then compare the two in so many studies."""
    our_levels = rng.lognormal(0, 1, games)
    their_levels = our_levels * rng.lognormal(-0.2, 0.3, games)
    all_ours = draw_scores(our_levels, MANY_SEEDS, args, rng)
    all_theirs = draw_scores(their_levels, MANY_SEEDS, args, rng)
    truth = true_values(all_ours, all_theirs)

    for _ in range(studies):
        ours = draw_scores(our_levels, seeds, args, rng)
        theirs = draw_scores(their_levels, seeds, args, rng)
        found = estimates(list(ours), list(theirs))
        for name, true_value in truth.items():
            value, low, high = found[name]
            yield Miss(name, value - true_value, low - true_value, high - true_value)


def simulate(games: int, seeds: int, args: Args, worlds: int = 20) -> pd.DataFrame:
    """For each statistic, the share of its intervals that held, and their median width over the width that was needed."""
    rng = np.random.default_rng([games, seeds])
    rows = []
    for world in range(worlds):
        for miss in study_a_world(games, seeds, args.studies // worlds, args, rng):
            rows.append((world, *miss))
    table = pd.DataFrame(rows, columns=["world", *Miss._fields]).dropna()

    errors = table["error"].abs().groupby([table["statistic"], table["world"]])
    needed_width = 2 * errors.transform("quantile", 0.95)
    table["held"] = (table["low"] <= 1e-9) & (table["high"] >= -1e-9)
    table["width"] = (table["high"] - table["low"]) / needed_width
    return table.groupby("statistic", sort=False).agg({"held": "mean", "width": "median"})


def main(args: Args) -> None:
    by_size = {f"{games} × {seeds}": simulate(games, seeds, args) for games, seeds in SIZES}
    table = pd.concat(by_size, axis=1)
    for column, title in TITLES.items():
        figures = table.xs(column, axis=1, level=1).round(2)
        print(f"{title}, by games × seeds\n{figures.to_string()}\n")


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
