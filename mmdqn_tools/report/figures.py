"""Draw a study's figures."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.study import Study

# Okabe and Ito's colour-blind-safe palette without its pale yellow, then five from Paul Tol's muted one.
COLOURS = "#000000 #56B4E9 #009E73 #D55E00 #CC79A7 #0072B2 #E69F00 #332288 #999933 #882255 #44AA99 #AA4499".split()
STYLE: dict = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
}
BINS = 30

Styles = dict[str, dict]


def styles(algorithms: Sequence[str]) -> Styles:
    """The five keep their colours in every report. Markers differ too, and dashes once the colours run out."""
    taken = {name: ALGORITHMS.index(name) for name in algorithms if name in ALGORITHMS}
    free = (slot for slot in itertools.count() if slot not in taken.values())
    slots = {name: taken[name] if name in taken else next(free) for name in algorithms}
    return {
        name: {
            "color": COLOURS[slot % len(COLOURS)],
            "marker": "os^DvPX"[slot % 7],
            "linestyle": ["-", "--", ":", "-."][slot // len(COLOURS) % 4],
        }
        for name, slot in slots.items()
    }


def wrapped(name: str) -> str:
    return textwrap.fill(name, 40)


def panels(titles: Sequence[str], x_label: str, y_label: str, style: Styles) -> tuple[Figure, list[Axes]]:
    """A grid with a legend above it. Margins are set in inches, which is far quicker than a layout engine."""
    columns = min(len(titles), 3 if len(titles) <= 9 else 6)
    rows, (width, height) = math.ceil(len(titles) / columns), (6.0, 3.6) if len(titles) == 1 else (3.2, 2.5)
    labels = [wrapped(name) for name in style]
    longest = max(len(line) for label in labels for line in label.splitlines() or [""])
    per_row = max(1, int(width * columns / (0.7 + 0.075 * longest)))
    legend = 0.25 + 0.2 * math.ceil(len(style) / per_row) * max(label.count("\n") + 1 for label in labels)
    total_width, total_height = width * columns + 0.5, height * rows + legend + 0.3
    figure = Figure(figsize=(total_width, total_height))
    edges = {"left": 0.9 / total_width, "right": 1 - 0.2 / total_width, "bottom": 0.6 / total_height}
    grid = figure.add_gridspec(rows, columns, **edges, top=1 - (legend + 0.2) / total_height, wspace=0.28, hspace=0.38)
    axes = [figure.add_subplot(grid[index]) for index in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(wrapped(title), y=1)
        ax.locator_params(nbins=5)
    handles = [Line2D([], [], markersize=4, **line) for line in style.values()]
    figure.legend(handles, labels, loc="upper center", ncols=per_row, frameon=False)
    figure.supxlabel(x_label, fontsize=10, y=0.08 / total_height)
    figure.supylabel(y_label, fontsize=10, x=0.08 / total_width)
    return figure, axes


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


def learning_curves(study: Study, games: Sequence[str], style: Styles) -> Figure:
    figure, axes = panels(games, "Steps", "Episodic return", style)
    for ax, game in zip(axes, games, strict=True):
        for name, line in style.items():
            if runs := logged(study, game, name):
                returns = binned_returns(runs)
                ax.plot(returns.index, returns.mean(axis=1), linewidth=1.2, markersize=2, **line)
                ax.fill_between(returns.index, returns.min(axis=1), returns.max(axis=1), color=line["color"], alpha=0.15, lw=0)
        ax.set_xlim(0, max(run.steps for name in style for run in logged(study, game, name)))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def normalised_scores(study: Study, style: Styles) -> Figure:
    figure, (ax,) = panels([""], "Games, sorted for each algorithm on its own", "Score from worst (0) to best (1)", style)
    for name, line in style.items():
        ax.plot(np.arange(len(study.min_max)) + 1, np.sort(study.min_max[name]), linewidth=1.2, markersize=3, **line)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def value_against_return(study: Study, games: Sequence[str], style: Styles) -> Figure:
    figure, axes = panels(games, "Mean predicted Q", "Episodic return", style)
    for ax, game in zip(axes, games, strict=True):
        for name, line in style.items():
            for run in logged(study, game, name):
                late = run.late_games(study.window).dropna()
                x, y = late["q_value"], late["episodic_return"]
                ax.plot(x, y, ".", color=line["color"], alpha=0.2, markersize=4, markeredgewidth=0)
                ax.plot(x.mean(), y.mean(), **line, markersize=7, markeredgecolor="white", zorder=3)
    return figure


def intervals(rows: pd.DataFrame, label: str, style: Styles) -> Figure:
    """`rows` has a name, a value and the two ends of its interval."""
    figure = Figure(figsize=(6.5, 0.9 + 0.35 * len(rows)), layout="constrained")
    ax = figure.add_subplot()
    for y, (name, value, low, high) in enumerate(rows.itertuples(index=False)):
        ax.hlines(y, low, high, color=style[name]["color"], linewidth=7, alpha=0.4)
        ax.plot(value, y, **style[name])
    ax.set_yticks(range(len(rows)), map(wrapped, rows.iloc[:, 0]))
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=textwrap.fill(label, 60))
    ax.grid(axis="x", alpha=0.3)
    return figure


def draw(study: Study) -> Iterator[tuple[str, Figure]]:
    """Each figure that the runs allow. The study's notes say why any other is missing."""
    style = styles(study.algorithms)
    if not study.min_max.empty:
        yield "figure3", normalised_scores(study, style)
    if "iqm" in study.tables:
        yield "iqm", intervals(study.tables["iqm"].iloc[:, :4], "Human-normalised IQM", style)
    if "pairs" in study.tables:
        pairs = study.tables["pairs"]
        rows = pairs.loc[pairs["algorithm"] == study.focus, ["opponent", "probability", "low", "high"]]
        figure = intervals(rows, f"Probability that {study.focus} beats it", style)
        figure.axes[0].axvline(0.5, color="grey", linewidth=0.8)
        figure.axes[0].set_xlim(-0.02, 1.02)
        yield "probability", figure

    runs = [run for run in study.results if run.episodes is not None]
    if len(runs) < len(study.results):
        study.notes.append(
            f"Learning curves and Figure 4 leave out the {len(study.results) - len(runs)} run(s) with scores alone."
        )
    if not runs:
        return
    yield "learning_curves", learning_curves(study, sorted({run.game for run in runs}, key=str.casefold), style)
    with_q = {run for run in runs if run.late_games(study.window)["q_value"].notna().any()}
    if without := [run.source for run in runs if run not in with_q]:
        study.notes.append(f"Left out of Figure 4, for lack of Q-values in the final window: {', '.join(without)}.")
    games = sorted({run.game for run in with_q}, key=str.casefold)
    if games:  # the paper's six if they are all there
        yield (
            "figure4",
            value_against_return(study, GAME_SETS["figure4"] if {*GAME_SETS["figure4"]} <= {*games} else games, style),
        )


def write_figures(study: Study, folder: Path) -> list[str]:
    """Return their names."""
    names = []
    with matplotlib.rc_context(STYLE):
        for name, figure in draw(study):
            figure.savefig(folder / f"{name}.png", dpi=130)
            figure.savefig(folder / f"{name}.pdf")
            names.append(name)
    return names
