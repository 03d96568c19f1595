"""Figures of final scores, and of human-normalised scores across games."""

import textwrap
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmdqn_tools.report.aggregates import SEEDS_AGREE
from mmdqn_tools.report.figures import layout
from mmdqn_tools.report.figures.choice import aggregates, says_something
from mmdqn_tools.report.figures.layout import Styles
from mmdqn_tools.report.study import Study


def normalised_scores(study: Study, style: Styles) -> Figure:
    figure, ax = layout.one_panel("Games, sorted for each algorithm", "Score from worst (0) to best (1)", style)
    size = 3 if len(study.min_max) < 30 else 2
    for name, line in style.items():
        ax.plot(np.arange(len(study.min_max)) + 1, np.sort(study.min_max[name]), markersize=size, **line)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    return figure


def intervals(names: pd.Series, panels: Mapping[str, pd.DataFrame], x_label: str, style: Styles) -> Figure:
    """A row for each name. Under each panel's title is a table of the values and the two ends of their intervals."""
    labels = [textwrap.fill(style[name]["label"], 24) for name in names]
    lines = max(label.count("\n") + 1 for label in labels)
    width = layout.PAGE_WIDTH if len(panels) > 1 or len(labels) > layout.MOST_IN_A_COLUMN else layout.COLUMN_WIDTH
    figure = layout.new_figure(width, 0.55 + (0.06 + 0.12 * lines) * len(labels), {})
    axes = figure.subplots(1, len(panels), squeeze=False, gridspec_kw={"wspace": 0.04})[0]
    for ax, (title, table) in zip(axes, panels.items(), strict=True):
        for y, (name, (value, low, high)) in enumerate(zip(names, table.to_numpy(), strict=True)):
            ax.hlines(y, low, high, color=style[name]["color"], linewidth=6, alpha=0.4)
            ax.plot(value, y, markersize=4.5, **style[name])
        layout.set_ticks(ax, 4)
        ax.set(title=title, yticks=[], ylim=(len(labels) - 0.5, -0.5))
        ax.grid(axis="x", alpha=0.3)
        ax.tick_params(axis="y", length=0)
    axes[0].set_yticks(range(len(labels)), labels)
    figure.supxlabel(textwrap.fill(x_label, 50))
    return figure


def banded_lines(table: pd.DataFrame, x_label: str, y_label: str, style: Styles) -> Figure:
    """`table` has a name, x, y and the two ends of y's interval."""
    figure, ax = layout.one_panel(x_label, y_label, layout.only(style, table["algorithm"]))
    for name, rows in table.groupby("algorithm", sort=False):
        layout.line_with_band(ax, rows.iloc[:, 1:].to_numpy(float), style[name])
    return figure


def draw(study: Study, style: Styles) -> Iterator[tuple[str, Figure]]:
    if not study.min_max.empty and says_something(study, "figure3"):
        yield "figure3", normalised_scores(study, style)
    if "iqm" in study.tables and len(study.algorithms) > 1:
        table = study.tables["iqm"]
        panels = {title: table[[name, f"{name}_low", f"{name}_high"]] for name, title in aggregates(study).items()}
        yield "iqm", intervals(table["algorithm"], panels, "Human-normalised score", style)
    if "pairs" in study.tables and says_something(study, "probability"):
        table = study.tables["pairs"][study.tables["pairs"]["algorithm"] == study.focus]
        x_label = f"Probability that {study.labels[study.focus]} beats it"
        figure = intervals(table["opponent"], {"": table[["probability", "low", "high"]]}, x_label, style)
        figure.axes[0].axvline(0.5, color="grey", linewidth=0.8)
        figure.axes[0].set(xlim=(-0.03, 1.03), xticks=[0, 0.25, 0.5, 0.75, 1])
        yield "probability", figure
    if "profile" in study.plotted and says_something(study, "profile"):
        figure = banded_lines(study.plotted["profile"], "Human-normalised score", "Share of runs above it", style)
        figure.axes[0].set_ylim(-0.02, 1.02)
        yield "profile", figure
    if "iqm_curve" in study.plotted and says_something(study, "iqm_curve"):
        figure = banded_lines(study.plotted["iqm_curve"], "Steps", "Human-normalised IQM", style)
        figure.axes[0].set_xlim(left=0)
        names = study.whose_seeds_agree(study.plotted["iqm_curve"], "low")
        if names:
            study.notes.append(f"At some steps, no interval is given for the IQM curve of {', '.join(names)}: {SEEDS_AGREE}.")
        yield "iqm_curve", figure
