"""Figures with a panel for each game: learning curves, logged scalars, and predicted value against return."""

import re
import statistics
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report.figures import layout, zoo
from mmdqn_tools.report.figures.layout import Styles, only, pages
from mmdqn_tools.report.result import Result, cells_of
from mmdqn_tools.report.study import Study

CROWDED = 9  # with more panels than this, marks are finer
RUN_MARK: dict = {"linestyle": "", "markeredgecolor": "white", "markeredgewidth": 0.4, "zorder": 3}
ZOO_LINE: dict = {"label": "RL Zoo DQN", "color": "#BBBBBB", "linewidth": 2.5, "zorder": 0}

Cell = tuple[str, str]  # a game and an algorithm
Curve = tuple[np.ndarray, int]  # its points, and the step at which its runs end


def views(curves: Mapping[Cell, Curve], games: Sequence[str]) -> list[tuple[str, str, int]]:
    """Each panel's game, title and last step. A lone game whose longest curve would squeeze most others gets a close-up."""
    ends = {game: [end for (its_game, _), (_, end) in curves.items() if its_game == game] for game in games}
    usual, longest = statistics.median_high(ends[games[0]]), max(ends[games[0]])
    if len(games) == 1 and usual <= longest / 2:
        titles = {usual: f"the first {layout.short_number(usual)} steps", longest: "all steps"}
        return [(games[0], f"{games[0]}, {title}", end) for end, title in titles.items()]
    return [(game, game, max(ends[game])) for game in games]


def curve_panels(curves: Mapping[Cell, Curve], games: Sequence[str], y_label: str, style: Styles, with_zoo: bool) -> Figure:
    shown = views(curves, games)
    style = only(style, (name for (_, name), (points, _) in curves.items() if len(points)))
    landmarks = [zoo.curve_until(game, end) if with_zoo else np.empty((0, 2)) for game, _, end in shown]
    legend = style | ({"": ZOO_LINE} if any(map(len, landmarks)) else {})
    figure, axes = layout.panels([title for _, title, _ in shown], "Steps", y_label, legend)
    crowded = len(games) > CROWDED
    marks = {"linewidth": 0.8, "markersize": 2} if crowded else {"linewidth": 1.3, "markersize": 4} if len(games) == 1 else {}
    for ax, (game, _, end), landmark in zip(axes, shown, landmarks, strict=True):
        for name, line in style.items():
            if (game, name) in curves:
                points, _ = curves[game, name]
                layout.line_with_band(ax, points[points[:, 0] <= end], line | marks, 3 if crowded else 6)
        if len(landmark):
            ax.plot(*landmark.T, **ZOO_LINE)
        if not ax.has_data():
            layout.mark_as_empty(ax, "no curve")
        ax.set_xlim(0, max(end, 1))
    if crowded:
        layout.hide_repeated_steps(axes, layout.grid_columns(len(games)))
    return figure


def curves_in(table: pd.DataFrame, runs: Sequence[Result]) -> dict[Cell, Curve]:
    """The table's last five columns are a POINT. A cell whose seeds share no bin has no rows."""
    rows, points = table.groupby(["game", "algorithm"]).indices, table.iloc[:, -5:].to_numpy(float)
    return {cell: (points[rows.get(cell, [])], max(run.steps for run in seeds)) for cell, seeds in cells_of(runs).items()}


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
    for tag, file in scalar_files(study.options.scalars).items():
        curves = curves_in(table[table["tag"] == tag], study.results or study.diagnosed)
        curves = {cell: curve for cell, curve in curves.items() if len(curve[0])}
        for page, games in pages(file, (game for game, _ in curves)):
            yield page, curve_panels(curves, games, textwrap.fill(tag, 30), style, with_zoo=False)


def late_values(run: Result) -> np.ndarray:
    """The predicted Q and the return of each episode in the final window."""
    late = run.late_episodes()
    points = np.column_stack([late["q_value"], late["episodic_return"]])
    return points[~np.isnan(points).any(axis=1)]


def value_against_return(points: Mapping[Result, np.ndarray], games: Sequence[str], style: Styles) -> Figure:
    cells = cells_of(list(points))
    style = only(style, (name for game, name in cells if game in games))
    figure, axes = layout.panels(games, "Mean predicted Q", "Episodic return", style)
    crowded = len(games) > CROWDED  # so many dots are kept as an image, or the PDF is slow to open
    dot, mark, alpha = (3, 3, 0.2) if crowded else (5, 8, 0.3) if len(games) <= 2 else (3, 5, 0.2)
    for ax, game in zip(axes, games, strict=True):
        for name, line in style.items():
            if seeds := [points[run] for run in cells.get((game, name), [])]:
                ax.plot(*np.vstack(seeds).T, ".", color=line["color"], alpha=alpha, markersize=dot, rasterized=crowded)
                ax.plot(*np.transpose([seed.mean(axis=0) for seed in seeds]), **(line | RUN_MARK), markersize=mark)
    return figure


def draw(study: Study, style: Styles) -> Iterator[tuple[str, Figure]]:
    runs = [run for run in study.results if run.episodes is not None]
    if runs and len(runs) < len(study.results):
        study.notes.append("The curves and Figure 4 leave out the runs that have a score alone.")
    if study.options.zoo and not any(len(zoo.curve_until(run.game, run.steps)) for run in runs):
        needed = f"learning curves of over {zoo.BIN_STEPS // 2:,} steps on one of {', '.join(zoo.curves())}"
        study.notes.append(f"--zoo draws nothing, as it needs {needed}.")
    curves = curves_in(study.plotted["learning_curves"], runs) if runs else {}
    for page, games in pages("learning_curves", (run.game for run in runs)):
        yield page, curve_panels(curves, games, "Episodic return", style, study.options.zoo)

    points = {run: values for run in runs if len(values := late_values(run))}
    if without := [run.source for run in runs if run not in points]:
        which = ", ".join(without) if points else "every run"
        study.notes.append(f"Left out of Figure 4, for lack of Q-values in the final window: {which}.")
    with_q, papers_six = {run.game for run in points}, list(GAME_SETS["figure4"])
    for page, games in [("figure4", papers_six)] if with_q.issuperset(papers_six) else pages("figure4", with_q):
        yield page, value_against_return(points, games, style)
