"""Figures with a panel for each game: learning curves, logged scalars, and predicted value against return."""

import re
import statistics
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report.bins import STORED_AS
from mmdqn_tools.report.figures import layout, zoo
from mmdqn_tools.report.figures.layout import Page, Styles
from mmdqn_tools.report.result import Result, cells_of
from mmdqn_tools.report.study import Study

CROWDED = 9  # with more panels than this, marks are finer
RUN_MARK: dict = {"linestyle": "", "markeredgecolor": "white", "markeredgewidth": 0.4, "zorder": 3}
ZOO_LINE: dict = {"label": "RL Zoo DQN", "color": "#BBBBBB", "linewidth": 2.5, "zorder": 0}


class Curve(NamedTuple):
    """Of one algorithm on one game."""

    game: str
    algorithm: str
    points: np.ndarray  # rows of step, mean, low and high; none if its seeds share no bin
    last_step: int  # of its runs


class View(NamedTuple):
    """What one panel shows."""

    game: str
    title: str
    last_step: int


def curves_in(table: pd.DataFrame, runs: Sequence[Result]) -> list[Curve]:
    points = table[["step", "mean", "low", "high"]].to_numpy(float)
    rows_by_cell = table.groupby(["game", "algorithm"]).indices
    curves = []
    for (game, algorithm), seeds in cells_of(runs).items():
        rows = rows_by_cell.get((game, algorithm), [])
        curves.append(Curve(game, algorithm, points[rows], max(run.steps for run in seeds)))
    return curves


def views_of(curves: Sequence[Curve], games: Sequence[str]) -> list[View]:
    """One for each game. A lone game whose longest curve would squeeze most others gets a close-up too."""
    views = []
    for game in games:
        last_steps = [curve.last_step for curve in curves if curve.game == game]
        usual = statistics.median_high(last_steps)
        longest = max(last_steps)
        squeezes_others = 0 < longest and usual <= longest / 2
        if len(games) == 1 and squeezes_others:
            views.append(View(game, f"{game}, the first {layout.short_number(usual)} steps", usual))
            views.append(View(game, f"{game}, all steps", longest))
        else:
            views.append(View(game, game, longest))
    return views


def line_weight(games: int) -> dict:
    if games == 1:
        return {"linewidth": 1.3, "markersize": 4}
    if games > CROWDED:
        return {"linewidth": 0.8, "markersize": 2}
    return {}


def draw_curves(ax: Axes, view: View, curves: Sequence[Curve], style: Styles, games: int) -> None:
    """Fill one panel of a figure that has so many `games`."""
    points_of = {curve.algorithm: curve.points for curve in curves if curve.game == view.game}
    markers = 3 if games > CROWDED else 6
    for name, line in style.items():
        if name in points_of:
            points = points_of[name]
            in_view = points[points[:, 0] <= view.last_step]
            layout.line_with_band(ax, in_view, line | line_weight(games), markers)


def curve_panels(
    curves: Sequence[Curve],
    games: Sequence[str],
    y_label: str,
    style: Styles,
    with_zoo: bool,
) -> Figure:
    views = views_of(curves, games)
    style = layout.only(style, [curve.algorithm for curve in curves if len(curve.points) > 0])
    zoo_views = [view for view in views if with_zoo and zoo.has_curve(view.game, view.last_step)]
    legend = style | {"": ZOO_LINE} if zoo_views else style
    figure, axes = layout.panels([view.title for view in views], "Steps", y_label, legend)

    for ax, view in zip(axes, views, strict=True):
        draw_curves(ax, view, curves, style, len(games))
        if view in zoo_views:
            steps, scores = zoo.curve_until(view.game, view.last_step)
            ax.plot(steps, scores, **ZOO_LINE)
        if not ax.has_data():
            layout.mark_as_empty(ax, "no curve")
        ax.set_xlim(0, max(view.last_step, 1))

    if len(games) > CROWDED:
        layout.hide_repeated_steps(axes, layout.grid_columns(len(games)))
    return figure


def learning_figures(study: Study, runs: Sequence[Result], style: Styles) -> Iterator[tuple[str, Figure]]:
    curves = curves_in(study.plotted["learning_curves"], runs)
    for page in layout.pages("learning_curves", [run.game for run in runs]):
        yield page.name, curve_panels(curves, page.games, "Episodic return", style, study.options.zoo)


def scalar_files(tags: Sequence[str]) -> dict[str, str]:
    """The name of each tag's figure. A tag gets hyphens, since _2 marks a second page."""
    names: dict[str, str] = {}
    for tag in dict.fromkeys(tags):
        words = re.findall("[a-z0-9]+", tag.casefold())
        name = "scalars_" + "-".join(words)[:100]
        while name in names.values():
            name += "-2"
        names[tag] = name
    return names


def scalar_figures(study: Study, style: Styles) -> Iterator[tuple[str, Figure]]:
    table = study.plotted["scalars"].rename(columns={stored: name for name, stored in STORED_AS.items()})
    runs = study.results or study.diagnosed
    for tag, file in scalar_files(study.options.scalars).items():
        every_curve = curves_in(table[table["tag"] == tag], runs)
        curves = [curve for curve in every_curve if len(curve.points) > 0]
        y_label = textwrap.fill(tag, 30)
        for page in layout.pages(file, [curve.game for curve in curves]):
            yield page.name, curve_panels(curves, page.games, y_label, style, with_zoo=False)


def late_values(run: Result) -> np.ndarray:
    """Rows of the predicted Q and the return, for each episode in the final window that has both."""
    late = run.late_episodes()
    points = np.column_stack([late["q_value"], late["episodic_return"]])
    return points[~np.isnan(points).any(axis=1)]


def episode_dot(games: int) -> dict:
    if games > CROWDED:  # so many dots are kept as an image, or the PDF is slow to open
        return {"markersize": 3, "alpha": 0.2, "rasterized": True}
    if games > 2:
        return {"markersize": 3, "alpha": 0.2}
    return {"markersize": 5, "alpha": 0.3}


def run_mark(games: int) -> dict:
    if games > CROWDED:
        return RUN_MARK | {"markersize": 3}
    if games > 2:
        return RUN_MARK | {"markersize": 5}
    return RUN_MARK | {"markersize": 8}


def value_against_return(points: Mapping[Result, np.ndarray], games: Sequence[str], style: Styles) -> Figure:
    cells = cells_of(points.keys())
    style = layout.only(style, [name for game, name in cells if game in games])
    figure, axes = layout.panels(games, "Mean predicted Q", "Episodic return", style)
    for ax, game in zip(axes, games, strict=True):
        for name, line in style.items():
            if (game, name) not in cells:
                continue
            seeds = [points[run] for run in cells[game, name]]
            episodes = np.vstack(seeds)
            means = np.vstack([seed.mean(axis=0) for seed in seeds])
            ax.plot(*episodes.T, ".", color=line["color"], **episode_dot(len(games)))
            ax.plot(*means.T, **(line | run_mark(len(games))))
    return figure


def value_figures(study: Study, runs: Sequence[Result], style: Styles) -> Iterator[tuple[str, Figure]]:
    """The paper's Figure 4, on its six games if all of them are there."""
    every_run = {run: late_values(run) for run in runs}
    points = {run: values for run, values in every_run.items() if len(values) > 0}
    lacking = [run.source for run in runs if run not in points]
    if lacking:
        which = ", ".join(lacking) if points else "every run"
        study.notes.append(f"Left out of Figure 4, for lack of Q-values in the final window: {which}.")

    games = {run.game for run in points}
    if games.issuperset(GAME_SETS["figure4"]):
        pages = [Page("figure4", GAME_SETS["figure4"])]
    else:
        pages = layout.pages("figure4", games)
    for page in pages:
        yield page.name, value_against_return(points, page.games, style)


def note_idle_zoo(runs: Sequence[Result], notes: list[str]) -> None:
    if not any(zoo.has_curve(run.game, run.steps) for run in runs):
        needed = f"learning curves of over {zoo.BIN_STEPS // 2:,} steps"
        notes.append(f"--zoo draws nothing, as it needs {needed} on one of {', '.join(zoo.curves())}.")


def draw(study: Study, style: Styles) -> Iterator[tuple[str, Figure]]:
    runs = [run for run in study.results if run.episodes is not None]
    if 0 < len(runs) < len(study.results):
        study.notes.append("The curves and Figure 4 leave out the runs that have a score alone.")
    if study.options.zoo:
        note_idle_zoo(runs, study.notes)
    if runs:
        yield from learning_figures(study, runs, style)
        yield from value_figures(study, runs, style)
