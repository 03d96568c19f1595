"""Figures with a panel for each game: learning curves, and predicted value against return."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report import zoo
from mmdqn_tools.report.layout import Styles, grid_columns, hide_repeated_steps, line_with_band, only, pages, panels
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.study import Study

BINS = 30
GAMES_PER_PAGE = 60
CROWDED = 9  # with more panels than this, marks are finer
RUN_MARK: dict = {"linestyle": "", "markeredgecolor": "white", "markeredgewidth": 0.4, "zorder": 3}
ZOO_LINE: dict = {"label": zoo.LABEL, "color": "#BBBBBB", "linewidth": 2.5, "zorder": 0}


def binned_returns(runs: Sequence[Result]) -> pd.DataFrame:
    """Bins × seeds: the mean return of the games that end in each bin. An empty bin takes its neighbours' trend."""
    edges, columns = np.linspace(0, max(run.steps for run in runs), BINS + 1), []
    for run in runs:
        assert run.episodes is not None
        steps, returns = run.episodes["global_step"].to_numpy(), run.episodes["episodic_return"].to_numpy()
        counts = np.histogram(steps, edges)[0]
        columns.append(np.histogram(steps, edges, weights=returns)[0] / np.where(counts, counts, np.nan))
    return pd.DataFrame(np.transpose(columns), (edges[1:] + edges[:-1]) / 2).interpolate(limit_area="inside")


def logged(study: Study, game: str, algorithm: str) -> list[Result]:
    return [run for run in study.cells.get((game, algorithm), []) if run.episodes is not None]


def last_step(study: Study, game: str) -> int:
    return max(run.steps for name in study.algorithms for run in logged(study, game, name))


def zoo_curves(study: Study, games: Sequence[str]) -> dict[str, pd.Series]:
    curves = {game: zoo.curve_until(game, last_step(study, game)) for game in games if study.extras.zoo}
    return {game: curve for game, curve in curves.items() if len(curve) > 1}


def learning_curves(study: Study, games: Sequence[str], style: Styles) -> Figure:
    landmarks = zoo_curves(study, games)
    figure, axes = panels(games, "Steps", "Episodic return", style | ({"": ZOO_LINE} if landmarks else {}))
    finer = {"linewidth": 0.8, "markersize": 2} if len(games) > CROWDED else {}
    for ax, game in zip(axes, games, strict=True):
        for name, line in style.items():
            if runs := logged(study, game, name):
                returns = binned_returns(runs).dropna(how="all")
                seeds = returns.to_numpy()
                band = np.nanmin(seeds, axis=1), np.nanmax(seeds, axis=1)
                line_with_band(ax, returns.index, np.nanmean(seeds, axis=1), *band, line | finer, 3 if finer else 6)
        if game in landmarks:
            ax.plot(landmarks[game].index, landmarks[game].to_numpy(), **ZOO_LINE)
        ax.set_xlim(0, last_step(study, game))
    if finer:
        hide_repeated_steps(axes, grid_columns(len(games)))
    return figure


def value_against_return(study: Study, games: Sequence[str], style: Styles) -> Figure:
    figure, axes = panels(games, "Mean predicted Q", "Episodic return", style)
    crowded = len(games) > CROWDED  # so many dots are kept as an image, or the PDF is slow to open
    for ax, game in zip(axes, games, strict=True):
        for name, line in style.items():
            late = [run.late_games(study.window).dropna()[["q_value", "episodic_return"]] for run in logged(study, game, name)]
            if points := [games.to_numpy() for games in late if len(games)]:
                ax.plot(*np.vstack(points).T, ".", color=line["color"], alpha=0.2, rasterized=crowded)
                x, y = np.transpose([seed.mean(axis=0) for seed in points])
                ax.plot(x, y, **{**line, **RUN_MARK}, markersize=3 if crowded else 5)
    return figure


def figure4_runs(study: Study, runs: Sequence[Result]) -> list[Result]:
    """Those with Q-values, on the paper's six games if they are all there."""
    with_q = {run for run in runs if run.late_games(study.window)["q_value"].notna().any()}
    if without := [run.source for run in runs if run not in with_q]:
        which = ", ".join(without) if with_q else "every run"
        study.notes.append(f"Left out of Figure 4, for lack of Q-values in the final window: {which}.")
    six = {*GAME_SETS["figure4"]}
    has_six = six <= {run.game for run in with_q}
    return [run for run in runs if run in with_q and (run.game in six or not has_six)]


def games_of(runs: Sequence[Result]) -> list[str]:
    return sorted({run.game for run in runs}, key=str.casefold)


def draw(study: Study, style: Styles) -> Iterator[tuple[str, Figure]]:
    runs = [run for run in study.results if run.episodes is not None]
    if bare := len(study.results) - len(runs):
        study.notes.append(
            f"Learning curves, the IQM over training and Figure 4 leave out the {bare} run(s) with scores alone."
        )
    if study.extras.zoo and not zoo_curves(study, games_of(runs)):
        needed = f"learning curves of over {zoo.BIN_STEPS // 2:,} steps on one of {', '.join(zoo.curves())}"
        study.notes.append(f"--zoo draws nothing, as it needs {needed}.")
    for name, games in pages("learning_curves", games_of(runs), GAMES_PER_PAGE):
        yield name, learning_curves(study, games, only(style, (run.algorithm for run in runs)))
    with_q = figure4_runs(study, runs)
    in_order = GAME_SETS["figure4"] if {*games_of(with_q)} == {*GAME_SETS["figure4"]} else games_of(with_q)
    for name, games in pages("figure4", in_order, GAMES_PER_PAGE):
        yield name, value_against_return(study, games, only(style, (run.algorithm for run in with_q)))
