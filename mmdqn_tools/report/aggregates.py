"""Human-normalised results across games, each with its interval (Agarwal et al. 2021)."""

import itertools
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
LOWEST_THRESHOLD = -1
HIGHEST_THRESHOLD = 8  # as in that paper: the few scores beyond would squeeze all others to the left
WORDS = {"iqm": "IQM", "median": "median", "mean": "mean", "optimality_gap": "optimality gap"}
SEEDS_AGREE = "the seeds agree in the runs that count, so they show no spread to estimate one from"

RunsByGame = Mapping[str, Sequence[Result]]  # of one algorithm


def normalised(game: str, scores: np.ndarray) -> np.ndarray:
    """Random play is 0 and a human tester 1."""
    random = REFERENCE_SCORES.at[game, "random"]
    human = REFERENCE_SCORES.at[game, "human"]
    return (scores - random) / (human - random)


def final_scores(games: RunsByGame) -> Samples:
    samples = []
    for game, runs in games.items():
        scores = np.sort([run.score for run in runs])
        samples.append(normalised(game, scores))
    return samples


def columns_of(aggregate: str) -> list[str]:
    """The columns that hold its value and the two ends of its interval."""
    return [aggregate, f"{aggregate}_low", f"{aggregate}_high"]


def point_estimates(scores: Mapping[str, Samples]) -> pd.DataFrame:
    """A row for each algorithm, with every aggregate."""
    table = pd.DataFrame({"algorithm": list(scores)})
    for aggregate, estimate in statistics.AGGREGATES.items():
        table[columns_of(aggregate)] = [estimate(samples) for samples in scores.values()]
    games = [len(samples) for samples in scores.values()]
    table.insert(table.columns.get_loc("median"), "games", games)
    return table


def profile_thresholds(scores: Mapping[str, Samples]) -> np.ndarray:
    """They span the scores. They start at 0, or below it if a tenth of the runs are no better."""
    pooled = np.concatenate([np.concatenate(samples) for samples in scores.values()])
    lowest = 0
    if np.quantile(pooled, 0.1) <= 0:
        lowest = np.clip(1.05 * pooled.min(), LOWEST_THRESHOLD, 0)
    highest = np.clip(1.05 * pooled.max(), lowest + 0.01, HIGHEST_THRESHOLD)
    return np.linspace(lowest, highest, PROFILE_POINTS).round(9)


def profiles(scores: Mapping[str, Samples]) -> pd.DataFrame:
    """The share of each algorithm's runs above each threshold."""
    thresholds = profile_thresholds(scores)
    tables = []
    for name, samples in scores.items():
        shares = [statistics.share_above(samples, threshold) for threshold in thresholds]
        table = pd.DataFrame({"algorithm": name, "threshold": thresholds})
        table[["share", "low", "high"]] = np.round(shares, 12)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def scores_at(run: Result, steps: np.ndarray) -> np.ndarray:
    """The run's score if it had ended at each step.

    An empty window takes the episode before it. Until the first episode ends, the score is NaN.
    """
    assert run.episodes is not None
    episodes = run.episodes.sort_values("global_step", kind="stable")
    ends = episodes["global_step"].to_numpy()
    totals = np.append(0, np.cumsum(episodes["episodic_return"].to_numpy()))

    # The window of each step holds episodes[start:stop].
    stop = np.searchsorted(ends, steps, side="right")
    start = np.searchsorted(ends, steps - run.window, side="right")
    start = np.minimum(start, stop - 1)
    means = (totals[stop] - totals[start]) / (stop - start)
    return np.where(stop > 0, means, np.nan)


def iqm_curve(games: RunsByGame, last_step: int) -> pd.DataFrame:
    """A step counts once every run has a score, so that all points rest on the same runs."""
    even_steps = np.linspace(0, last_step, CURVE_POINTS + 1)[1:]
    steps = np.unique(even_steps.round().astype(int))
    curves = []
    for game, runs in games.items():
        scores = np.column_stack([scores_at(run, steps) for run in runs])  # (steps, seeds)
        curves.append(normalised(game, scores))

    rows = []
    for index, step in enumerate(steps):
        samples = [curve[index] for curve in curves]
        if np.isfinite(np.concatenate(samples)).all():
            rows.append([step, *statistics.interquartile_mean(samples)])
    return pd.DataFrame(rows, columns=["step", "iqm", "low", "high"])


def iqm_curves(algorithms: Mapping[str, RunsByGame], notes: list[str]) -> pd.DataFrame:
    """The curves of the algorithms whose runs all have a log."""
    tables = []
    for name, games in algorithms.items():
        runs = list(itertools.chain.from_iterable(games.values()))
        if any(run.episodes is None for run in runs):
            continue
        curve = iqm_curve(games, last_step=min(run.steps for run in runs))
        if curve.empty:
            text = f"{name} has no IQM curve: at no step have all of its runs ended an episode."
            notes.append(Note(text, "algorithms without an IQM curve"))
        else:
            curve.insert(0, "algorithm", name)
            tables.append(curve)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
