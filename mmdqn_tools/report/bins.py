"""Reduce what runs logged to the points of their curves."""

from collections.abc import Sequence

import numpy as np

from mmdqn_tools.report.result import Result

BINS = 30
POINT = ["step", "mean", "lowest", "highest", "seeds"]


def bin_edges(runs: Sequence[Result]) -> np.ndarray:
    return np.linspace(0, max(run.steps for run in runs), BINS + 1)


def bin_means(steps: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """NaN for an empty bin. Each bin is summed on its own, so that a huge loss early on costs later ones no digits."""
    inside = (edges[0] <= steps) & (steps <= edges[-1])
    bins = np.minimum(np.searchsorted(edges, steps[inside], side="right") - 1, BINS - 1)
    counts = np.bincount(bins, minlength=BINS)
    return np.bincount(bins, values[inside], BINS) / np.where(counts, counts, np.nan)


def over_seeds(means: Sequence[np.ndarray], edges: np.ndarray) -> np.ndarray:
    """A row of POINT for each bin that some seed has. An empty bin within a seed's curve takes its neighbours' trend."""
    steps = (edges[1:] + edges[:-1]) / 2
    seeds = np.full((BINS, len(means)), np.nan)
    for index, values in enumerate(means):
        if (known := ~np.isnan(values)).any():
            seeds[:, index] = np.interp(steps, steps[known], values[known], left=np.nan, right=np.nan)
    counts = np.sum(~np.isnan(seeds), axis=1)
    steps, seeds, counts = steps[counts > 0], seeds[counts > 0], counts[counts > 0]
    return np.column_stack([steps, np.nanmean(seeds, axis=1), np.fmin.reduce(seeds, 1), np.fmax.reduce(seeds, 1), counts])
