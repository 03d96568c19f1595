"""Figures of the diagnostics over training: a row of panels for each game, and a line for each algorithm."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from mmdqn_tools.measurement.stored import SHARE
from mmdqn_tools.report.diagnostics import AGE_IN_STEPS
from mmdqn_tools.report.figures import layout
from mmdqn_tools.report.figures.layout import Styles

VALUES = {"predicted_q": "Predicted Q", "realised_return": "Realised return", "overestimation": "Overestimation"}
GAPS = {"target_gap": "Target gap", "copies_gap": "Stored copies' gap", "shift": "Shift"}
TARGET = GAPS | {"target_disagreement": "Disagreement", AGE_IN_STEPS: "Age in steps"}
BY_GAME = {"evaluation_curves": ("score", "Evaluation return"), "diagnostics_action_gap": ("action_gap", "Action gap")}
ONE_SCALE = {"realised_return": "predicted_q", "copies_gap": "target_gap"}  # so that the eye can compare them
SIGNED = {"overestimation", *GAPS}
MOST_ROWS, MOST_COLUMNS = 6, 5

Panels = dict[tuple[str, str], Axes]  # by game and measure
Page = tuple[str, pd.DataFrame, Sequence[str], Styles]  # its file's name, its rows of the table, its games and its algorithms


def fill(figure: Figure, axes: Panels, table: pd.DataFrame, style: Styles) -> None:
    """The mean over seeds, and its band. Final models alone would all stand on one line, so they go side by side."""
    single_rows = not table.duplicated(["game", "algorithm", "measure"]).any()
    one_moment = single_rows and table["step"].min() >= 0.99 * table["step"].max()  # PQN's last step is a little earlier
    points = table[["step", "mean", "lowest", "highest"]].to_numpy(float)
    for (game, measure, name), rows in table.groupby(["game", "measure", "algorithm"], sort=False).indices.items():
        ax, line = axes[game, measure], style[name]
        if len(rows) > 1:
            layout.line_with_band(ax, points[rows], line, markers=5)
        else:
            step, mean, lowest, highest = points[rows[0]]
            x = list(style).index(name) if one_moment else step
            ax.vlines(x, lowest, highest, color=line["color"], linewidth=3, alpha=0.35)
            ax.plot(x, mean, **line, markersize=4.5, clip_on=False)
    last_steps = table.groupby("game")["step"].max()
    for (game, _), ax in axes.items():
        if one_moment:
            ax.set(xlim=(-0.7, len(style) - 0.3), xticks=[])
        else:
            ax.set_xlim(0, 1.03 * max(last_steps[game], 1))
    figure.supxlabel(f"Algorithms at step {table['step'].max():,}" if one_moment else "Steps")


def grid(games: Sequence[str], titles: Mapping[str, str], style: Styles) -> tuple[Figure, Panels]:
    """A panel for each game and measure. Each game starts a new row."""
    columns = min(len(titles), MOST_COLUMNS)
    rows_per_game = math.ceil(len(titles) / columns)
    rows = rows_per_game * len(games)
    figure = layout.new_figure(layout.PAGE_WIDTH, 0.4 + rows * (1.6 if rows <= 3 else 1.25), style)
    places, axes = figure.add_gridspec(rows, columns), {}
    for (game_index, game), (index, measure) in itertools.product(enumerate(games), enumerate(titles)):
        ax = axes[game, measure] = figure.add_subplot(places[game_index * rows_per_game * columns + index])
        layout.set_ticks(ax, 5 if columns <= 3 else 3)
        if game_index == 0 or rows_per_game > 1:
            ax.set_title(textwrap.fill(titles[measure], 18), y=1)
        if index % columns == 0:
            ax.set_ylabel(textwrap.fill(game, 18))
    figure.align_ylabels()
    return figure, axes


def by_measure(table: pd.DataFrame, games: Sequence[str], titles: Mapping[str, str], style: Styles) -> Figure:
    measured = set(table["measure"])
    figure, axes = grid(games, {measure: title for measure, title in titles.items() if measure in measured}, style)
    for (game, measure), ax in axes.items():
        if ONE_SCALE.get(measure) in measured:
            ax.sharey(axes[game, ONE_SCALE[measure]])
    fill(figure, axes, table, style)
    for (_, measure), ax in axes.items():
        if not ax.has_data():
            layout.mark_as_empty(ax, "not measured")
        elif measure in SIGNED:
            ax.axhline(0, color="grey", linewidth=0.5, zorder=0)
        elif measure in TARGET:
            ax.set_ylim(0, 1.05 * max(ax.dataLim.ymax, 1e-3))
    return figure


def power_of_ten(value: float, position: float | None = None) -> str:
    """Without a raised exponent, whose type would be too small to print."""
    return layout.short_number(value) if value > 0.005 else f"1e−{-round(math.log10(value))}"


def merge_shares(table: pd.DataFrame, games: Sequence[str], layers: Sequence[str], style: Styles) -> Figure:
    """A panel for each layer, on one logarithmic scale."""
    figure, axes = grid(games, {layer: layer.removeprefix(SHARE) for layer in layers}, style)
    smallest = table[["mean", "lowest"]].where(lambda shares: shares > 0).min(axis=None)
    lowest = min(math.floor(math.log10(smallest) - 0.1), -1)
    for ax in axes.values():
        ax.set(yscale="log", ylim=(10.0**lowest, 1.5))
        ax.yaxis.set_major_locator(FixedLocator([10.0**power for power in range(0, lowest - 1, lowest // 4)]))
        ax.yaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(power_of_ten)
        ax.tick_params(labelleft=bool(ax.get_ylabel()))
        ax.grid(axis="y", alpha=0.3, linewidth=0.5)
    fill(figure, axes, table.assign(lowest=table["lowest"].clip(lower=smallest / 100)), style)
    figure.supylabel("Older copies' share of the merge")
    return figure


def parts(name: str, table: pd.DataFrame, measures: Sequence[str], most_games: int, style: Styles) -> Iterator[Page]:
    table = table[table["measure"].isin(measures)]
    for page, games in layout.pages(name, table["game"], most_games):
        rows = table[table["game"].isin(games)]
        yield page, rows, games, layout.only(style, rows["algorithm"])


def draw(table: pd.DataFrame, style: Styles) -> Iterator[tuple[str, Figure]]:
    for name, titles in ("diagnostics_values", VALUES), ("diagnostics_target", TARGET):
        for page, rows, games, lines in parts(name, table, list(titles), MOST_ROWS, style):
            yield page, by_measure(rows, games, titles, lines)
    for name, (measure, title) in BY_GAME.items():
        for page, rows, games, lines in parts(name, table, [measure], layout.GAMES_PER_PAGE, style):
            if measure == "score" and not rows.duplicated(["game", "algorithm"]).any():  # final models make no curve
                continue
            figure, axes = layout.panels(games, "", title, lines)
            fill(figure, {(game, measure): ax for game, ax in zip(games, axes, strict=True)}, rows, lines)
            yield page, figure

    layers = [measure for measure in table["measure"].unique() if measure.startswith(SHARE)]
    games_per_page = max(1, MOST_ROWS // max(1, math.ceil(len(layers) / MOST_COLUMNS)))
    merged = table[table["mean"] > 0]  # a memory of one copy has no older ones, and 0 has no place on this scale
    for page, rows, games, lines in parts("diagnostics_merge", merged, layers, games_per_page, style):
        yield page, merge_shares(rows, games, layers, lines)
