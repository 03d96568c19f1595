"""Reduce what runs logged to the points of their curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mmdqn_tools.report.result import Result

BINS = 30


def bin_edges(runs: Sequence[Result]) -> np.ndarray:
    return np.linspace(0, max(run.steps for run in runs), BINS + 1)


def bin_means(steps: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """NaN for an empty bin. Each bin is summed on its own, so that a huge loss early on costs later ones no digits."""
    inside = (edges[0] <= steps) & (steps <= edges[-1])
    bins = np.minimum(np.searchsorted(edges, steps[inside], side="right") - 1, BINS - 1)
    counts = np.bincount(bins, minlength=BINS)
    return np.bincount(bins, values[inside], BINS) / np.where(counts, counts, np.nan)


def by_seed(means: Sequence[np.ndarray], edges: np.ndarray) -> pd.DataFrame:
    """Bins × seeds, at each bin's middle. An empty bin takes its neighbours' trend."""
    return pd.DataFrame(np.transpose(means), (edges[1:] + edges[:-1]) / 2).interpolate(limit_area="inside")


def over_seeds(seeds: pd.DataFrame) -> pd.DataFrame:
    """A row for each bin that some seed has."""
    seeds = seeds.dropna(how="all")
    summary = {"mean": seeds.mean(axis=1), "lowest": seeds.min(axis=1), "highest": seeds.max(axis=1)}
    return pd.DataFrame({"step": seeds.index, **summary, "seeds": seeds.count(axis=1)})
