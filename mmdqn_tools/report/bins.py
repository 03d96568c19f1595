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


def bin_means(steps: np.ndarray, values: np.ndarray, edges: np.ndarray) -> pd.Series:
    """The mean in each bin, by the bin's middle. It is NaN for an empty bin.

    Each bin is summed on its own, so that a huge loss early on costs later ones no digits.
    """
    middles = (edges[1:] + edges[:-1]) / 2
    inside = (edges[0] <= steps) & (steps <= edges[-1])
    bins = np.searchsorted(edges, steps[inside], side="right") - 1
    bins = np.minimum(bins, len(middles) - 1)  # the last step belongs to the last bin

    sums = np.bincount(bins, weights=values[inside], minlength=len(middles))
    sizes = np.bincount(bins, minlength=len(middles))
    return pd.Series(sums / np.where(sizes > 0, sizes, np.nan), index=middles)


def interpolated(seed: pd.Series, steps: np.ndarray) -> np.ndarray:
    """The seed's curve at these steps. It is NaN before the first value and after the last."""
    known = seed.dropna()
    if known.empty:
        return np.full(len(steps), np.nan)
    return np.interp(steps, known.index, known, left=np.nan, right=np.nan)


def band_ends(values: np.ndarray, band: Band) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high end at each step, from an array of steps × seeds."""
    seeds = values.shape[1]
    if band == "range" or seeds == 1:
        return values.min(axis=1), values.max(axis=1)
    mean = values.mean(axis=1)
    reach = values.std(axis=1, ddof=1)
    if band == "sem":
        reach /= np.sqrt(seeds)
    return mean - reach, mean + reach


def over_seeds(seeds: Sequence[pd.Series], band: Band) -> pd.DataFrame:
    """A POINT for each step that lies within every seed's curve, as a mean over some of them would jump."""
    steps = np.unique(np.concatenate([seed.index for seed in seeds]))
    values = np.transpose([interpolated(seed, steps) for seed in seeds])  # (steps, seeds)
    is_complete = ~np.isnan(values).any(axis=1)
    values = values[is_complete]

    low, high = band_ends(values, band)
    return pd.DataFrame(
        {
            "step": steps[is_complete],
            "mean": values.mean(axis=1),
            "low": low,
            "high": high,
            "seeds": len(seeds),
        }
    )


def no_curve_note(curve: str, game: str, algorithm: str, seeds: Sequence[pd.Series]) -> Note:
    """Say why the bins of these seeds gave no point."""
    if any(seed.isna().all() for seed in seeds):
        reason = "a line needs data from every seed, and one has none"
    else:
        reason = "its seeds have data in no common span of steps. Fewer --bins can give it a point"
    return Note(f"{algorithm} has no {curve} on {game}: {reason}.", "curves that cannot be drawn")


def binned_returns(run: Result, edges: np.ndarray) -> pd.Series:
    assert run.episodes is not None
    steps = run.episodes["global_step"].to_numpy()
    returns = run.episodes["episodic_return"].to_numpy()
    return bin_means(steps, returns, edges)


def learning_curves(runs: Sequence[Result], bins: int, band: Band, notes: list[str]) -> pd.DataFrame:
    """A row for each game, algorithm and bin. Every run must have a log."""
    tables = []
    for (game, algorithm), cell in cells_of(runs).items():
        edges = bin_edges(cell, bins)
        seeds = [binned_returns(run, edges) for run in cell]
        curve = over_seeds(seeds, band)
        if curve.empty:
            notes.append(no_curve_note("learning curve", game, algorithm, seeds))
        tables.append(curve.assign(game=game, algorithm=algorithm))
    return pd.concat(tables, ignore_index=True)[["game", "algorithm", *POINT]]
