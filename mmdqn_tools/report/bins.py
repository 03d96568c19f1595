"""Reduce what runs logged to the points of their curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from mmdqn_tools.report.result import Result, grouped

POINT = ["step", "mean", "low", "high", "seeds"]
STORED_AS = {"low": "lowest", "high": "highest"}  # in scalars.csv and diagnostics.csv

Band = Literal["range", "std", "sem"]


@dataclass
class Smoothing:
    bins: int = 30
    band: Band = "range"

    def edges(self, runs: Sequence[Result]) -> np.ndarray:
        return np.linspace(0, max(run.steps for run in runs), self.bins + 1)

    def over_seeds(self, means: Sequence[np.ndarray], edges: np.ndarray) -> pd.DataFrame:
        """An empty bin within a seed's curve takes its neighbours' trend."""
        steps = (edges[1:] + edges[:-1]) / 2
        seeds = np.full((self.bins, len(means)), np.nan)
        for index, values in enumerate(means):
            if (known := ~np.isnan(values)).any():
                seeds[:, index] = np.interp(steps, steps[known], values[known], left=np.nan, right=np.nan)
        return mean_with_band(steps, seeds, self.band)


def mean_with_band(steps: np.ndarray, seeds: np.ndarray, band: Band) -> pd.DataFrame:
    """From steps × seeds, a POINT for each step that all seeds have. A mean over some of them would jump."""
    complete = ~np.isnan(seeds).any(axis=1)
    steps, seeds, count = steps[complete], seeds[complete], seeds.shape[1]
    mean, low, high = seeds.mean(axis=1), seeds.min(axis=1), seeds.max(axis=1)
    if band != "range" and count > 1:
        reach = seeds.std(axis=1, ddof=1) / (np.sqrt(count) if band == "sem" else 1)
        low, high = mean - reach, mean + reach
    return pd.DataFrame(dict(zip(POINT, (steps, mean, low, high, np.full(len(steps), count)), strict=True)))


def bin_means(steps: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """NaN for an empty bin. Each bin is summed on its own, so that a huge loss early on costs later ones no digits."""
    inside, count = (edges[0] <= steps) & (steps <= edges[-1]), len(edges) - 1
    bins = np.minimum(np.searchsorted(edges, steps[inside], side="right") - 1, count - 1)
    sizes = np.bincount(bins, minlength=count)
    return np.bincount(bins, values[inside], count) / np.where(sizes, sizes, np.nan)


def learning_curves(runs: Sequence[Result], smoothing: Smoothing) -> pd.DataFrame:
    """Of runs that have a log."""
    tables = []
    for (game, algorithm), seeds in grouped(runs, lambda run: (run.game, run.algorithm)).items():
        edges, logs = smoothing.edges(seeds), [run.episodes for run in seeds if run.episodes is not None]
        means = [bin_means(log["global_step"].to_numpy(), log["episodic_return"].to_numpy(), edges) for log in logs]
        tables.append(smoothing.over_seeds(means, edges).assign(game=game, algorithm=algorithm))
    return pd.concat(tables, ignore_index=True)[["game", "algorithm", *POINT]]
