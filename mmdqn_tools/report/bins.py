"""Reduce what runs logged to the points of their curves."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result, cells_of

POINT = ["step", "mean", "low", "high", "seeds"]
STORED_AS = {"low": "lowest", "high": "highest"}  # in scalars.csv and diagnostics.csv

Band = Literal["range", "std", "sem"]


def bin_edges(runs: Sequence[Result], bins: int) -> np.ndarray:
    return np.linspace(0, max(run.steps for run in runs), bins + 1)


def over_seeds(seeds: Sequence[pd.Series], band: Band) -> pd.DataFrame:
    """A POINT for each step that lies within every seed's curve, as a mean over some of them would jump.

    A seed without a value there takes its neighbours' trend.
    """
    steps, count = np.unique(np.concatenate([seed.index for seed in seeds])), len(seeds)
    known = [seed.dropna() if seed.notna().any() else seed for seed in seeds]
    values = np.transpose([np.interp(steps, seed.index, seed, np.nan, np.nan) for seed in known])
    complete = ~np.isnan(values).any(axis=1)
    steps, values = steps[complete], values[complete]
    mean, low, high = values.mean(axis=1), values.min(axis=1), values.max(axis=1)
    if band != "range" and count > 1:
        reach = values.std(axis=1, ddof=1) / (np.sqrt(count) if band == "sem" else 1)
        low, high = mean - reach, mean + reach
    return pd.DataFrame(dict(zip(POINT, (steps, mean, low, high, np.full(len(steps), count)), strict=True)))


def bin_means(steps: np.ndarray, values: np.ndarray, edges: np.ndarray) -> pd.Series:
    """By each bin's middle, and NaN if it is empty. Each is summed alone, so a huge early loss costs later ones no digits."""
    inside, count = (edges[0] <= steps) & (steps <= edges[-1]), len(edges) - 1
    bins = np.minimum(np.searchsorted(edges, steps[inside], side="right") - 1, count - 1)
    sizes = np.bincount(bins, minlength=count)
    return pd.Series(np.bincount(bins, values[inside], count) / np.where(sizes, sizes, np.nan), (edges[1:] + edges[:-1]) / 2)


def no_curve_note(curve: str, game: str, algorithm: str, seeds: Sequence[pd.Series]) -> Note:
    """Why the bins of these seeds gave no point."""
    if any(seed.isna().all() for seed in seeds):
        reason = "a line needs data from every seed, and one has none"
    else:
        reason = "its seeds have data in no common span of steps. Fewer --bins can give it a point"
    return Note(f"{algorithm} has no {curve} on {game}: {reason}.", "curves that cannot be drawn")


def learning_curves(runs: Sequence[Result], bins: int, band: Band, notes: list[str]) -> pd.DataFrame:
    """Of runs that have a log."""
    tables = []
    for (game, algorithm), seeds in cells_of(runs).items():
        edges, logs = bin_edges(seeds, bins), [run.episodes for run in seeds if run.episodes is not None]
        means = [bin_means(log["global_step"].to_numpy(), log["episodic_return"].to_numpy(), edges) for log in logs]
        curve = over_seeds(means, band)
        if curve.empty:
            notes.append(no_curve_note("learning curve", game, algorithm, means))
        tables.append(curve.assign(game=game, algorithm=algorithm))
    return pd.concat(tables, ignore_index=True)[["game", "algorithm", *POINT]]
