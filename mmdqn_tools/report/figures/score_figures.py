"""Figures of final scores, and of human-normalised scores across games."""

import textwrap
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmdqn_tools.report.aggregates import SEEDS_AGREE, columns_of
from mmdqn_tools.report.figures import layout
from mmdqn_tools.report.figures.choice import says_something, shown_aggregates
from mmdqn_tools.report.figures.layout import Styles
from mmdqn_tools.report.study import CHANCE_COLUMNS, Study


def min_max_figure(study: Study, style: Styles) -> Figure:
    """The paper's Figure 3."""
    y_label = "Score from worst (0) to best (1)"
    figure, ax = layout.one_panel("Games, sorted for each algorithm", y_label, style)
    games = len(study.min_max)
    marker_size = 3 if games < 30 else 2
    for name, line in style.items():
        ax.plot(np.arange(1, games + 1), np.sort(study.min_max[name]), markersize=marker_size, **line)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    return figure


def draw_intervals(ax: Axes, names: pd.Series, estimates: pd.DataFrame, style: Styles) -> None:
    """A row for each name, from the top. An estimate is a value and the two ends of its interval."""
    for row, name in enumerate(names):
        value, low, high = estimates.iloc[row]
        ax.hlines(row, low, high, color=style[name]["color"], linewidth=6, alpha=0.4)
        ax.plot(value, row, markersize=4.5, **style[name])
    layout.set_ticks(ax, 4)
    ax.set(yticks=[], ylim=(len(names) - 0.5, -0.5))
    ax.grid(axis="x", alpha=0.3)
    ax.tick_params(axis="y", length=0)


def interval_panels(
    names: pd.Series,
    panels: Mapping[str, pd.DataFrame],
    x_label: str,
    style: Styles,
) -> Figure:
    """`panels` holds the estimates of each panel, by its title."""
    labels = [textwrap.fill(style[name]["label"], 24) for name in names]
    fits_a_column = len(panels) == 1 and len(labels) <= layout.MOST_IN_A_COLUMN
    width = layout.COLUMN_WIDTH if fits_a_column else layout.PAGE_WIDTH
    row_height = 0.06 + 0.12 * layout.most_lines(labels)
    figure = layout.new_figure(width, 0.55 + row_height * len(labels), legend={})

    (axes,) = figure.subplots(1, len(panels), squeeze=False, gridspec_kw={"wspace": 0.04})
    for ax, (title, estimates) in zip(axes, panels.items(), strict=True):
        draw_intervals(ax, names, estimates, style)
        ax.set_title(title)
    axes[0].set_yticks(range(len(labels)), labels)
    figure.supxlabel(textwrap.fill(x_label, 50))
    return figure


def aggregates_figure(study: Study, style: Styles) -> Figure:
    table = study.tables["iqm"]
    panels = {title: table[columns_of(name)] for name, title in shown_aggregates(study).items()}
    return interval_panels(table["algorithm"], panels, "Human-normalised score", style)


def probability_figure(study: Study, style: Styles) -> Figure:
    pairs = study.tables["pairs"]
    of_focus = pairs[pairs["algorithm"] == study.focus]
    x_label = f"Probability that {study.labels[study.focus]} beats it"
    figure = interval_panels(of_focus["opponent"], {"": of_focus[CHANCE_COLUMNS]}, x_label, style)
    (ax,) = figure.axes
    ax.axvline(0.5, color="grey", linewidth=0.8)
    ax.set(xlim=(-0.03, 1.03), xticks=[0, 0.25, 0.5, 0.75, 1])
    return figure


def draw_lines(ax: Axes, table: pd.DataFrame, x: str, y: str, style: Styles) -> None:
    """A line of the column `y` over the column `x` for each algorithm, with its interval as a band."""
    for name, rows in table.groupby("algorithm", sort=False):
        points = rows[[x, y, "low", "high"]].to_numpy(float)
        layout.line_with_band(ax, points, style[name])


def profile_figure(study: Study, style: Styles) -> Figure:
    figure, ax = layout.one_panel("Human-normalised score", "Share of runs above it", style)
    draw_lines(ax, study.plotted["profile"], "threshold", "share", style)
    ax.set_ylim(-0.02, 1.02)
    return figure


def iqm_curve_figure(study: Study, style: Styles) -> Figure:
    table = study.plotted["iqm_curve"]
    style = layout.only(style, table["algorithm"])
    figure, ax = layout.one_panel("Steps", "Human-normalised IQM", style)
    draw_lines(ax, table, "step", "iqm", style)
    ax.set_xlim(left=0)
    return figure


def note_gaps_in_band(study: Study) -> None:
    names = study.whose_seeds_agree(study.plotted["iqm_curve"], "low")
    if names:
        text = f"At some steps, no interval is given for the IQM curve of {', '.join(names)}"
        study.notes.append(f"{text}: {SEEDS_AGREE}.")


def draw(study: Study, style: Styles) -> Iterator[tuple[str, Figure]]:
    if not study.min_max.empty and says_something(study, "figure3"):
        yield "figure3", min_max_figure(study, style)
    if "iqm" in study.tables and len(study.algorithms) > 1:
        yield "iqm", aggregates_figure(study, style)
    if "pairs" in study.tables and says_something(study, "probability"):
        yield "probability", probability_figure(study, style)
    if "profile" in study.plotted and says_something(study, "profile"):
        yield "profile", profile_figure(study, style)
    if "iqm_curve" in study.plotted and says_something(study, "iqm_curve"):
        note_gaps_in_band(study)
        yield "iqm_curve", iqm_curve_figure(study, style)
