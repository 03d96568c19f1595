"""Figures of the diagnostics over training: a row of panels for each game, and a line for each algorithm."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from mmdqn_tools.report.diagnostics import AGE_IN_STEPS
from mmdqn_tools.report.figures.layout import (
    PAGE_WIDTH,
    Styles,
    hide_repeated_steps,
    line_with_band,
    new_figure,
    only,
    pages,
    panels,
    set_ticks,
    short_number,
    wrapped,
)
from mmdqn_tools.report.read.logs import SHARE

VALUES = {"predicted_q": "Predicted Q", "realised_return": "Realised return", "overestimation": "Overestimation"}
TARGET = {
    "target_gap": "Target gap",
    "copies_gap": "Stored copies' gap",
    "target_disagreement": "Target disagreement",
    AGE_IN_STEPS: "Mean target age over a period, in steps",
}
_ONE_SCALE = [("predicted_q", "realised_return"), ("target_gap", "copies_gap")]  # so that the eye can compare them
SHARE_LABEL = "Older copies' share of the merge"
ROWS_PER_PAGE = 6
PANELS_PER_PAGE = 60
LAYERS_PER_ROW = 5


def is_one_moment(table: pd.DataFrame) -> bool:
    """Final models alone, whose marks would all stand on one vertical line. PQN's last step is a little earlier."""
    single_rows = not table.duplicated(["game", "algorithm", "measure"]).any()
    return single_rows and table["step"].min() >= 0.99 * table["step"].max()


def x_label(table: pd.DataFrame) -> str:
    return f"Algorithms at step {table['step'].max():,}" if is_one_moment(table) else "Steps"


def fill(axes: Mapping[tuple[str, str], Axes], table: pd.DataFrame, style: Styles) -> None:
    """Draw each (game, measure) in its panel: the mean over seeds, and their range."""
    one_moment, positions = is_one_moment(table), {name: index for index, name in enumerate(style)}
    for (game, measure, name), rows in table.groupby(["game", "measure", "algorithm"], sort=False):
        ax, line = axes[game, measure], style[name]
        steps, mean, lowest, highest = rows[["step", "mean", "lowest", "highest"]].to_numpy(float).T
        if len(rows) > 1:
            line_with_band(ax, steps, mean, lowest, highest, line, markers=5)
        else:
            x = [positions[name]] if one_moment else steps
            ax.vlines(x, lowest, highest, color=line["color"], linewidth=3, alpha=0.35)
            ax.plot(x, mean, **line, markersize=4.5, clip_on=False)
    last_steps = table.groupby("game")["step"].max()
    for (game, _), ax in axes.items():
        if one_moment:
            ax.set(xlim=(-0.7, len(style) - 0.3), xticks=[])
        else:
            ax.set_xlim(0, 1.03 * max(last_steps[game], 1))


def by_game_and_measure(table: pd.DataFrame, games: Sequence[str], titles: Mapping[str, str], style: Styles) -> Figure:
    figure = new_figure(PAGE_WIDTH, 0.5 + len(games) * (1.6 if len(games) <= 3 else 1.2), style)
    grid = figure.subplots(len(games), len(titles), squeeze=False)
    for ax in grid.flat:
        set_ticks(ax, 5)
    fill(
        {(game, name): ax for game, row in zip(games, grid, strict=True) for name, ax in zip(titles, row, strict=True)},
        table,
        style,
    )
    for ax, title in zip(grid[0], titles.values(), strict=True):
        ax.set_title(wrapped(title, 28 if len(titles) <= 3 else 22))
    for game, row in zip(games, grid, strict=True):
        row[0].set_ylabel(wrapped(game, 18))
        by_name = dict(zip(titles, row, strict=True))
        for first, second in _ONE_SCALE:
            if {first, second} <= by_name.keys():
                by_name[second].sharey(by_name[first])
                by_name[first].autoscale(axis="y")
        for name in by_name.keys() & {"overestimation", "target_gap", "copies_gap"}:
            by_name[name].axhline(0, color="grey", linewidth=0.5, zorder=0)
        for name in by_name.keys() & {"target_disagreement", AGE_IN_STEPS}:
            by_name[name].set_ylim(0, 1.05 * max(by_name[name].dataLim.ymax, 1e-3))
    hide_repeated_steps(list(grid.flat), len(titles))
    figure.align_ylabels()
    figure.supxlabel(x_label(table))
    return figure


def action_gaps(table: pd.DataFrame, games: Sequence[str], style: Styles) -> Figure:
    figure, axes = panels(games, x_label(table), "Action gap", style)
    fill({(game, "action_gap"): ax for game, ax in zip(games, axes, strict=True)}, table, style)
    return figure


def power_of_ten(value: float, position: float | None = None) -> str:
    """Without a raised exponent, whose type would be too small to print."""
    return short_number(value) if value > 0.005 else f"1e−{-round(math.log10(value))}"


def set_decades(ax: Axes, smallest: float) -> None:
    lowest = min(math.floor(math.log10(smallest) - 0.1), -1)
    ax.set_yscale("log")
    ax.set_ylim(10.0**lowest, 1.5)
    ax.yaxis.set_major_locator(FixedLocator([10.0**power for power in range(0, lowest - 1, lowest // 4)]))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(power_of_ten)
    ax.grid(axis="y", alpha=0.3, linewidth=0.5)


def merge_shares(table: pd.DataFrame, games: Sequence[str], layers: Sequence[str], style: Styles) -> Figure:
    """A panel for each layer, on one logarithmic scale. Each game starts a new row."""
    columns = min(len(layers), LAYERS_PER_ROW)
    rows_per_game = math.ceil(len(layers) / columns)
    rows = rows_per_game * len(games)
    figure = new_figure(PAGE_WIDTH, 0.3 + rows * (1.5 if rows <= 2 else 1.25), style)
    grid = figure.add_gridspec(rows, columns)
    smallest = table[["mean", "lowest"]].where(lambda shares: shares > 0).min(axis=None)
    axes = {}
    for game_index, game in enumerate(games):
        for index, layer in enumerate(layers):
            ax = axes[game, layer] = figure.add_subplot(grid[game_index * rows_per_game * columns + index])
            ax.set_title(wrapped(layer.removeprefix(SHARE), 18), y=1)
            set_ticks(ax, 3)
            set_decades(ax, smallest)
            if index % columns:
                ax.tick_params(labelleft=False)
            else:
                ax.set_ylabel(wrapped(game, 18))
    fill(axes, table.assign(lowest=np.maximum(table["lowest"], smallest / 100)), style)
    figure.supxlabel(x_label(table))
    figure.supylabel(SHARE_LABEL)
    return figure


def parts(
    name: str, table: pd.DataFrame, measures: Sequence[str], most_games: int, style: Styles
) -> Iterator[tuple[str, pd.DataFrame, Sequence[str], Styles]]:
    """For each page: its file's name, its rows of the table, its games, and the algorithms that it shows."""
    table = table[table["measure"].isin(measures)]
    for page, games in pages(name, sorted(set(table["game"]), key=str.casefold), most_games):
        rows = table[table["game"].isin(games)]
        yield page, rows, games, only(style, rows["algorithm"])


def draw(table: pd.DataFrame, style: Styles) -> Iterator[tuple[str, Figure]]:
    for name, titles in ("diagnostics_values", VALUES), ("diagnostics_target", TARGET):
        for page, rows, games, lines in parts(name, table, list(titles), ROWS_PER_PAGE, style):
            measured = {measure: title for measure, title in titles.items() if measure in set(rows["measure"])}
            yield page, by_game_and_measure(rows, games, measured, lines)
    for page, rows, games, lines in parts("diagnostics_action_gap", table, ["action_gap"], PANELS_PER_PAGE, style):
        yield page, action_gaps(rows, games, lines)

    layers = [measure for measure in table["measure"].unique() if measure.startswith(SHARE)]
    games_per_page = max(1, ROWS_PER_PAGE // max(1, math.ceil(len(layers) / LAYERS_PER_ROW)))
    merged = table[table["mean"] > 0]  # a memory of one copy has no older ones, and 0 has no place on this scale
    for page, rows, games, lines in parts("diagnostics_merge", merged, layers, games_per_page, style):
        yield page, merge_shares(rows, games, layers, lines)
