"""Figures of the diagnostics over training: a row of panels for each game, and a line for each algorithm."""

import math
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from mmdqn_tools.measurement.stored import SHARE
from mmdqn_tools.report.diagnostics import AGE_IN_STEPS
from mmdqn_tools.report.figures import layout
from mmdqn_tools.report.figures.layout import Styles

# The title of each measure, in the two figures that have several.
VALUES = {
    "predicted_q": "Predicted Q",
    "realised_return": "Realised return",
    "overestimation": "Overestimation",
}
TARGET = {
    "target_gap": "Target gap",
    "copies_gap": "Stored copies' gap",
    "shift": "Shift",
    "target_disagreement": "Disagreement",
    AGE_IN_STEPS: "Age in steps",
}
# A measure that takes another's scale, so that the eye can compare them.
SCALED_AS = {"realised_return": "predicted_q", "copies_gap": "target_gap"}
SIGNED = {"overestimation", "target_gap", "copies_gap", "shift"}
MOST_ROWS = 6
MOST_COLUMNS = 5

Panels = dict[tuple[str, str], Axes]  # by game and measure


class Part(NamedTuple):
    """What goes into one file of a figure."""

    name: str  # of the file
    table: pd.DataFrame  # its rows of the diagnostics
    games: list[str]
    style: Styles  # of the algorithms that it shows


def parts(
    name: str,
    table: pd.DataFrame,
    measures: Collection[str],
    most_games: int,
    style: Styles,
) -> Iterator[Part]:
    table = table[table["measure"].isin(measures)]
    for page in layout.pages(name, table["game"], most_games):
        rows = table[table["game"].isin(page.games)]
        yield Part(page.name, rows, page.games, layout.only(style, rows["algorithm"]))


def has_lines(table: pd.DataFrame) -> bool:
    """Whether anything was measured at more than one step."""
    return bool(table.duplicated(["game", "algorithm", "measure"]).any())


def is_one_moment(table: pd.DataFrame) -> bool:
    """As of final models alone. PQN's last step is a little earlier than the others'."""
    steps_agree = table["step"].min() >= 0.99 * table["step"].max()
    return steps_agree and not has_lines(table)


def fill(figure: Figure, axes: Panels, table: pd.DataFrame, style: Styles) -> None:
    """Draw the mean over seeds, and its band. Points of one moment would pile up, so they go side by side."""
    side_by_side = is_one_moment(table)
    all_points = table[["step", "mean", "lowest", "highest"]].to_numpy(float)
    lines = table.groupby(["game", "measure", "algorithm"], sort=False)
    for (game, measure, name), rows in lines.indices.items():
        ax = axes[game, measure]
        points = all_points[rows]
        if len(points) > 1:
            layout.line_with_band(ax, points, style[name], markers=5)
        else:
            step, mean, lowest, highest = points[0]
            x = list(style).index(name) if side_by_side else step
            layout.band_as_bar(ax, x, lowest, highest, style[name])
            ax.plot(x, mean, **style[name], markersize=4.5, clip_on=False)

    if side_by_side:
        for ax in axes.values():
            ax.set(xlim=(-0.7, len(style) - 0.3), xticks=[])
        figure.supxlabel(f"Algorithms at step {table['step'].max():,}")
    else:
        last_steps = table.groupby("game")["step"].max()
        for (game, _), ax in axes.items():
            ax.set_xlim(0, 1.03 * max(last_steps[game], 1))
        figure.supxlabel("Steps")


def grid(games: Sequence[str], titles: Mapping[str, str], style: Styles) -> tuple[Figure, Panels]:
    """A panel for each game and measure. Each game starts a new row."""
    columns = min(len(titles), MOST_COLUMNS)
    rows_per_game = math.ceil(len(titles) / columns)
    rows = rows_per_game * len(games)
    row_height = 1.6 if rows <= 3 else 1.25
    figure = layout.new_figure(layout.PAGE_WIDTH, 0.4 + rows * row_height, style)
    places = figure.add_gridspec(rows, columns)

    axes = {}
    for game_index, game in enumerate(games):
        for index, (measure, title) in enumerate(titles.items()):
            row = game_index * rows_per_game + index // columns
            column = index % columns
            ax = figure.add_subplot(places[row, column])
            layout.set_ticks(ax, 5 if columns <= 3 else 3)
            if game_index == 0 or rows_per_game > 1:
                ax.set_title(textwrap.fill(title, 18), y=1)
            if column == 0:
                ax.set_ylabel(textwrap.fill(game, 18))
            axes[game, measure] = ax
    figure.align_ylabels()
    return figure, axes


def by_measure(part: Part, titles: Mapping[str, str]) -> Figure:
    """A row for each game, and a column for each of the measures in `titles` that some run has."""
    measured = set(part.table["measure"])
    titles = {measure: title for measure, title in titles.items() if measure in measured}
    figure, axes = grid(part.games, titles, part.style)
    for (game, measure), ax in axes.items():
        if SCALED_AS.get(measure) in measured:
            ax.sharey(axes[game, SCALED_AS[measure]])

    fill(figure, axes, part.table, part.style)
    for (_, measure), ax in axes.items():
        if not ax.has_data():
            layout.mark_as_empty(ax, "not measured")
        elif measure in SIGNED:
            ax.axhline(0, color="grey", linewidth=0.5, zorder=0)
        elif measure in TARGET:
            ax.set_ylim(0, 1.05 * max(ax.dataLim.ymax, 1e-3))
    return figure


def by_game(part: Part, measure: str, y_label: str) -> Figure:
    """One measure, in a grid of games."""
    figure, panels = layout.panels(part.games, "", y_label, part.style)
    axes = {(game, measure): ax for game, ax in zip(part.games, panels, strict=True)}
    fill(figure, axes, part.table, part.style)
    return figure


def power_of_ten(value: float, position: float | None = None) -> str:
    """A tick's label without a raised exponent, whose type would be too small to print."""
    if value > 0.005:
        return layout.short_number(value)
    return f"1e−{-round(math.log10(value))}"


def set_log_scale(ax: Axes, smallest: float) -> None:
    """From a power of ten below the smallest share up to 1, with five ticks at most."""
    lowest_power = min(math.floor(math.log10(smallest) - 0.1), -1)
    powers_per_tick = math.ceil(-lowest_power / 4)
    ticks = [10.0**power for power in range(0, lowest_power - 1, -powers_per_tick)]
    ax.set(yscale="log", ylim=(10.0**lowest_power, 1.5))
    ax.yaxis.set_major_locator(FixedLocator(ticks))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(power_of_ten)


def merge_shares(part: Part, layers: Sequence[str]) -> Figure:
    """A panel for each layer, on one logarithmic scale."""
    titles = {layer: layer.removeprefix(SHARE) for layer in layers}
    figure, axes = grid(part.games, titles, part.style)
    shares = part.table[["mean", "lowest"]]
    smallest = shares[shares > 0].min(axis=None)
    for ax in axes.values():
        set_log_scale(ax, smallest)
        starts_a_row = ax.get_ylabel() != ""
        ax.tick_params(labelleft=starts_a_row)
        ax.grid(axis="y", alpha=0.3, linewidth=0.5)

    lowest = part.table["lowest"].clip(lower=smallest / 100)  # a band that reaches 0 ends below the panel
    fill(figure, axes, part.table.assign(lowest=lowest), part.style)
    figure.supylabel("Older copies' share of the merge")
    return figure


def merge_figures(table: pd.DataFrame, style: Styles) -> Iterator[tuple[str, Figure]]:
    layers = [measure for measure in table["measure"].unique() if measure.startswith(SHARE)]
    if not layers:
        return
    rows_per_game = math.ceil(len(layers) / MOST_COLUMNS)
    games_per_page = max(1, MOST_ROWS // rows_per_game)
    merged = table[table["mean"] > 0]  # a memory of one copy has no older ones, and a log scale has no 0
    for part in parts("diagnostics_merge", merged, layers, games_per_page, style):
        yield part.name, merge_shares(part, layers)


def draw(table: pd.DataFrame, style: Styles) -> Iterator[tuple[str, Figure]]:
    for part in parts("diagnostics_values", table, VALUES.keys(), MOST_ROWS, style):
        yield part.name, by_measure(part, VALUES)
    for part in parts("diagnostics_target", table, TARGET.keys(), MOST_ROWS, style):
        yield part.name, by_measure(part, TARGET)
    for part in parts("evaluation_curves", table, ["score"], layout.GAMES_PER_PAGE, style):
        if has_lines(part.table):  # final models make no curve
            yield part.name, by_game(part, "score", "Evaluation return")
    for part in parts("diagnostics_action_gap", table, ["action_gap"], layout.GAMES_PER_PAGE, style):
        yield part.name, by_game(part, "action_gap", "Action gap")
    yield from merge_figures(table, style)
