"""Figures with a panel for each game: learning curves, logged scalars, and predicted value against return."""

import itertools
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report.bins import bin_edges, bin_means, by_seed, over_seeds
from mmdqn_tools.report.figures import zoo
from mmdqn_tools.report.figures.layout import (
    Styles,
    grid_columns,
    hide_repeated_steps,
    line_with_band,
    only,
    pages,
    panels,
    short_number,
    wrapped,
)
from mmdqn_tools.report.result import Result, grouped
from mmdqn_tools.report.study import Study

GAMES_PER_PAGE = 60
CROWDED = 9  # with more panels than this, marks are finer
RUN_MARK: dict = {"linestyle": "", "markeredgecolor": "white", "markeredgewidth": 0.4, "zorder": 3}
ZOO_LINE: dict = {"label": zoo.LABEL, "color": "#BBBBBB", "linewidth": 2.5, "zorder": 0}

_Curves = dict[str, dict[str, pd.DataFrame]]  # by game and algorithm: step, mean, lowest, highest, and the runs' end


def binned_returns(runs: Sequence[Result]) -> pd.DataFrame:
    """Bins × seeds: the mean return of the playthroughs that end in each bin."""
    edges, columns = bin_edges(runs), []
    for run in runs:
        assert run.episodes is not None
        columns.append(bin_means(run.episodes["global_step"].to_numpy(), run.episodes["episodic_return"].to_numpy(), edges))
    return by_seed(columns, edges)


def logged(study: Study, game: str, algorithm: str) -> list[Result]:
    return [run for run in study.cells.get((game, algorithm), []) if run.episodes is not None]


def last_step(study: Study, game: str) -> int:
    return max(run.steps for name in study.algorithms for run in logged(study, game, name))


def zoo_curves(study: Study, games: Sequence[str]) -> dict[str, pd.Series]:
    curves = {game: zoo.curve_until(game, last_step(study, game)) for game in games if study.extras.zoo}
    return {game: curve for game, curve in curves.items() if len(curve) > 1}


def _views(curves: _Curves) -> list[tuple[str, str, float]]:
    """Each panel's game, title and last step. A lone game whose longest curve would squeeze most others gets a close-up."""
    ends = {game: [curve["end"].max() for curve in lines.values() if len(curve)] or [1] for game, lines in curves.items()}
    views = [(game, game, max(steps)) for game, steps in ends.items()]
    if len(views) == 1:
        ((game, _, longest),) = views
        if (usual := statistics.median_high(ends[game])) <= longest / 2:
            return [(game, f"{game}, the first {short_number(usual)} steps", usual), (game, f"{game}, all steps", longest)]
    return views


def _curve_panels(curves: _Curves, y_label: str, style: Styles, landmarks: Mapping[str, pd.Series]) -> Figure:
    views = _views(curves)
    figure, axes = panels([title for _, title, _ in views], "Steps", y_label, style | ({"": ZOO_LINE} if landmarks else {}))
    crowded = len(views) > CROWDED
    marks = {"linewidth": 0.8, "markersize": 2} if crowded else {"linewidth": 1.3, "markersize": 4} if len(curves) == 1 else {}
    for ax, (game, _, end) in zip(axes, views, strict=True):
        for name, line in style.items():
            if name in curves[game]:
                columns = curves[game][name][["step", "mean", "lowest", "highest"]].to_numpy(float)
                steps, mean, lowest, highest = columns[columns[:, 0] <= end].T
                line_with_band(ax, steps, mean, lowest, highest, line | marks, 3 if crowded else 6)
        if game in landmarks:
            landmark = landmarks[game][landmarks[game].index <= end]
            ax.plot(landmark.index, landmark.to_numpy(), **ZOO_LINE)
        ax.set_xlim(0, end)
    if crowded:
        hide_repeated_steps(axes, grid_columns(len(views)))
    return figure


def learning_curves(study: Study, games: Sequence[str], style: Styles) -> Figure:
    curves: _Curves = {game: {} for game in games}
    for game, name in itertools.product(games, style):
        if runs := logged(study, game, name):
            curves[game][name] = over_seeds(binned_returns(runs)).assign(end=max(run.steps for run in runs))
    return _curve_panels(curves, "Episodic return", style, zoo_curves(study, games))


def scalar_files(tags: Sequence[str]) -> dict[str, str]:
    """The name of each tag's figure. A tag gets hyphens, since _2 marks a second page."""
    names: dict[str, str] = {}
    for tag in dict.fromkeys(tags):
        name = "scalars_" + "-".join(re.findall("[a-z0-9]+", tag.casefold()))[:100]
        while name in names.values():
            name += "-2"
        names[tag] = name
    return names


def scalar_figures(study: Study, style: Styles) -> Iterator[tuple[str, Figure]]:
    table = study.plotted["scalars"]
    cells = grouped(study.results or study.extras.diagnosed, lambda run: (run.game, run.algorithm))
    for tag, file in scalar_files(study.extras.scalars).items():
        rows = table[table["tag"] == tag]
        for page, games in pages(file, sorted(set(rows["game"]), key=str.casefold), GAMES_PER_PAGE):
            curves: _Curves = {game: {} for game in games}
            for (game, name), curve in rows[rows["game"].isin(games)].groupby(["game", "algorithm"]):
                curves[game][name] = curve.assign(end=max(run.steps for run in cells[game, name]))
            yield page, _curve_panels(curves, wrapped(tag, 30), only(style, rows["algorithm"]), {})


def value_against_return(study: Study, games: Sequence[str], style: Styles) -> Figure:
    figure, axes = panels(games, "Mean predicted Q", "Episodic return", style)
    crowded = len(games) > CROWDED  # so many dots are kept as an image, or the PDF is slow to open
    dot, mark = (3, 3) if crowded else (5, 8) if len(games) == 1 else (3, 5)
    for ax, game in zip(axes, games, strict=True):
        for name, line in style.items():
            late = [run.late_games(study.window).dropna()[["q_value", "episodic_return"]] for run in logged(study, game, name)]
            if points := [games.to_numpy() for games in late if len(games)]:
                ax.plot(
                    *np.vstack(points).T,
                    ".",
                    color=line["color"],
                    alpha=0.3 if len(games) == 1 else 0.2,
                    markersize=dot,
                    rasterized=crowded,
                )
                x, y = np.transpose([seed.mean(axis=0) for seed in points])
                ax.plot(x, y, **{**line, **RUN_MARK}, markersize=mark)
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
