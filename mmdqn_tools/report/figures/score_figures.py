"""Figures of final scores, and of human-normalised scores across games."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmdqn_tools.report.figures.layout import (
    COLUMN_WIDTH,
    PAGE_WIDTH,
    Styles,
    label_of,
    line_with_band,
    new_figure,
    only,
    panels,
    set_ticks,
    wrapped,
)
from mmdqn_tools.report.study import Study

AGGREGATES = {"median": "Median", "iqm": "IQM", "mean": "Mean"}


def normalised_scores(study: Study, style: Styles) -> Figure:
    figure, (ax,) = panels([""], "Games, sorted for each algorithm", "Score from worst (0) to best (1)", style)
    size = 3 if len(study.min_max) < 30 else 2
    for name, line in style.items():
        ax.plot(np.arange(len(study.min_max)) + 1, np.sort(study.min_max[name]), markersize=size, **line)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return figure


def interval_axes(width: float, columns: int, names: pd.Series, style: Styles) -> tuple[Figure, list[Axes]]:
    """Panels side by side, with a row for each algorithm."""
    labels = [wrapped(label_of(name, style), 24) for name in names]
    lines = max(label.count("\n") + 1 for label in labels)
    figure = new_figure(width, 0.55 + (0.06 + 0.12 * lines) * len(labels), {})
    axes = list(figure.subplots(1, columns, sharey=True, squeeze=False, gridspec_kw={"wspace": 0.04})[0])
    for ax in axes:
        set_ticks(ax, 4)
        ax.grid(axis="x", alpha=0.3)
        ax.tick_params(axis="y", length=0)
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set_ylim(len(labels) - 0.5, -0.5)
    return figure, axes


def draw_intervals(ax: Axes, rows: pd.DataFrame, style: Styles) -> None:
    for y, (name, value, low, high) in enumerate(rows.itertuples(index=False)):
        ax.hlines(y, low, high, color=style[name]["color"], linewidth=6, alpha=0.4)
        ax.plot(value, y, markersize=4.5, **style[name])


def intervals(rows: pd.DataFrame, label: str, style: Styles) -> Figure:
    """`rows` has a name, a value and the two ends of its interval."""
    figure, (ax,) = interval_axes(COLUMN_WIDTH, 1, rows.iloc[:, 0], style)
    draw_intervals(ax, rows, style)
    figure.supxlabel(wrapped(label, 50))
    return figure


def aggregate_intervals(table: pd.DataFrame, style: Styles) -> Figure:
    figure, axes = interval_axes(PAGE_WIDTH, len(AGGREGATES), table["algorithm"], style)
    for ax, (name, title) in zip(axes, AGGREGATES.items(), strict=True):
        draw_intervals(ax, table[["algorithm", name, f"{name}_low", f"{name}_high"]], style)
        ax.set_title(title)
    axes[1].set_xlabel("Human-normalised score")
    return figure


def improvement_chances(study: Study, style: Styles) -> Figure:
    pairs = study.tables["pairs"]
    rows = pairs.loc[pairs["algorithm"] == study.focus, ["opponent", "probability", "low", "high"]]
    figure = intervals(rows, f"Probability that {study.labels[study.focus]} beats it", style)
    figure.axes[0].axvline(0.5, color="grey", linewidth=0.8)
    figure.axes[0].set(xlim=(-0.03, 1.03), xticks=[0, 0.25, 0.5, 0.75, 1])
    return figure


def banded_lines(table: pd.DataFrame, x_label: str, y_label: str, style: Styles) -> Figure:
    """`table` has a name, x, y and the two ends of y's interval."""
    style = only(style, table["algorithm"])
    figure, (ax,) = panels([""], x_label, y_label, style)
    for name, line in style.items():
        x, y, low, high = table[table["algorithm"] == name].iloc[:, 1:].to_numpy(float).T
        line_with_band(ax, x, y, low, high, line)
    return figure


def draw(study: Study, style: Styles) -> Iterator[tuple[str, Figure]]:
    if not study.min_max.empty:
        yield "figure3", normalised_scores(study, style)
    if "iqm" in study.tables:
        yield "iqm", aggregate_intervals(study.tables["iqm"], style)
    if "pairs" in study.tables:
        yield "probability", improvement_chances(study, style)
    if "profile" in study.plotted:
        figure = banded_lines(study.plotted["profile"], "Human-normalised score", "Share of runs above it", style)
        figure.axes[0].set_ylim(-0.02, 1.02)
        yield "profile", figure
    if "iqm_curve" in study.plotted:
        figure = banded_lines(study.plotted["iqm_curve"], "Steps", "Human-normalised IQM", style)
        figure.axes[0].set_xlim(left=0)
        yield "iqm_curve", figure
