"""How often the report's 95% intervals hold the true value, in simulated studies.

Usage: python -m benchmarks.coverage
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import tyro
from scipy.stats import trim_mean

from mmdqn_tools.report import statistics

SIZES = [(1, 2), (1, 3), (1, 4), (1, 10), (3, 3), (5, 2), (5, 4), (26, 3), (54, 2), (54, 4)]  # games and seeds
MANY_SEEDS = 20_000  # stand in for infinitely many

Shape = Literal["skewed", "normal", "failing"]


@dataclass
class Args:
    studies: int = 1000  # of each size
    shape: Shape = "skewed"  # of the seeds around their game's level: log-normal, normal, or with one in four failing
    spread: float = 0.4  # of the seeds, as a share of that level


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
    return {name: estimate(ours) for name, estimate in statistics.AGGREGATES.items()} | {
        "profile": statistics.share_above(ours, 1),
        "probability": statistics.probability_of_improvement(ours, theirs),
    }


def simulate(games: int, seeds: int, args: Args, worlds: int = 20) -> pd.DataFrame:
    """For each statistic, the share of its intervals that held, and their median width over the width that was needed."""
    rng, rows = np.random.default_rng([games, seeds]), []
    for world in range(worlds):
        levels = rng.lognormal(0, 1, games)
        both = levels, levels * rng.lognormal(-0.2, 0.3, games)
        truth = true_values(*(draw_scores(each, MANY_SEEDS, args, rng) for each in both))
        for _ in range(args.studies // worlds):
            found = estimates(*(list(draw_scores(each, seeds, args, rng)) for each in both))
            rows += [(name, world, *np.subtract(found[name], truth[name])) for name in truth]
    table = pd.DataFrame(rows, columns=["statistic", "world", "error", "low", "high"]).dropna()
    needed = 2 * table["error"].abs().groupby([table["statistic"], table["world"]]).transform("quantile", 0.95)
    table = table.assign(held=(table["low"] <= 1e-9) & (table["high"] >= -1e-9), width=(table["high"] - table["low"]) / needed)
    return table.groupby("statistic", sort=False).agg({"held": "mean", "width": "median"})


def main(args: Args) -> None:
    table = pd.concat({f"{games} × {seeds}": simulate(games, seeds, args) for games, seeds in SIZES}, axis=1)
    for column, title in ("held", "Share of intervals that held"), ("width", "Their width, over the width that holds 95%"):
        print(f"{title}, by games × seeds\n{table.xs(column, axis=1, level=1).round(2).to_string()}\n")


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
