"""Human-normalised results across games, each with its interval (Agarwal et al. 2021)."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mmdqn_tools.games import REFERENCE_SCORES
from mmdqn_tools.report import statistics
from mmdqn_tools.report.intervals import Samples
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result

CURVE_POINTS = 25
PROFILE_POINTS = 161
HIGHEST_THRESHOLD = 8  # as in that paper: the few scores beyond would squeeze all others to the left
COLUMNS = [name + end for name in statistics.AGGREGATES for end in ("", "_low", "_high")]
WORDS = {"iqm": "IQM", "median": "median", "mean": "mean", "optimality_gap": "optimality gap"}
SEEDS_AGREE = "the seeds agree in the runs that count, so they show no spread to estimate one from"


def normalised(game: str, scores: np.ndarray) -> np.ndarray:
    """Random play is 0 and a human tester 1."""
    random, human = REFERENCE_SCORES.at[game, "random"], REFERENCE_SCORES.at[game, "human"]
    return (scores - random) / (human - random)


def point_estimates(scores: Mapping[str, Samples]) -> pd.DataFrame:
    rows = [np.ravel([estimate(samples) for estimate in statistics.AGGREGATES.values()]) for samples in scores.values()]
    table = pd.DataFrame(rows, list(scores), COLUMNS)
    table.insert(3, "games", list(map(len, scores.values())))
    return table


def profiles(scores: Mapping[str, Samples]) -> pd.DataFrame:
    """The share of runs above each threshold. The thresholds span the scores, from 0 or just below it."""
    pooled = np.concatenate([game for games in scores.values() for game in games])
    lowest = max(min(1.05 * pooled.min(), 0), -1) if np.quantile(pooled, 0.1) <= 0 else 0
    highest = min(max(1.05 * pooled.max(), lowest + 0.01), HIGHEST_THRESHOLD)
    thresholds = np.linspace(lowest, highest, PROFILE_POINTS).round(9)
    tables = []
    for name, samples in scores.items():
        share, low, high = np.transpose([statistics.share_above(samples, threshold) for threshold in thresholds]).round(12)
        tables.append(pd.DataFrame({"algorithm": name, "threshold": thresholds, "share": share, "low": low, "high": high}))
    return pd.concat(tables, ignore_index=True)


def scores_at(run: Result, steps: np.ndarray) -> np.ndarray:
    """The run's score if it had ended at each step. An empty window takes the episode before it; with none, NaN."""
    assert run.episodes is not None
    ends, returns = run.episodes["global_step"].to_numpy(), run.episodes["episodic_return"].to_numpy()
    order = np.argsort(ends, kind="stable")
    totals = np.append(0, np.cumsum(returns[order]))
    stop = np.searchsorted(ends[order], steps, side="right")
    start = np.minimum(np.searchsorted(ends[order], steps - run.window, side="right"), stop - 1)
    return np.where(stop > 0, (totals[stop] - totals[start]) / (stop - start), np.nan)


def iqm_curves(algorithms: Mapping[str, Mapping[str, Sequence[Result]]], notes: list[str]) -> pd.DataFrame:
    """From runs by algorithm and game. A step counts once every run has a score, so that all points rest on the same runs."""
    tables = []
    for name, games in algorithms.items():
        all_runs = [run for runs in games.values() for run in runs]
        if any(run.episodes is None for run in all_runs):
            continue
        steps = np.unique(np.linspace(0, min(run.steps for run in all_runs), CURVE_POINTS + 1)[1:].round().astype(int))
        curves = [normalised(game, np.transpose([scores_at(run, steps) for run in runs])) for game, runs in games.items()]
        complete = np.isfinite(np.hstack(curves)).all(axis=1)
        if complete.any():
            by_step = zip(*(curve[complete] for curve in curves), strict=True)
            iqm, low, high = np.transpose([statistics.interquartile_mean(samples) for samples in by_step])
            tables.append(pd.DataFrame({"algorithm": name, "step": steps[complete], "iqm": iqm, "low": low, "high": high}))
        else:
            text = f"{name} has no IQM curve: at no step have all of its runs ended an episode."
            notes.append(Note(text, "algorithms without an IQM curve"))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
