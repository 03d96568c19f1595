"""What all figures share: a paper's widths and type, each algorithm's colour, legends, grids and ticks."""

import hashlib
import itertools
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.report.labels import find_name

COLUMN_WIDTH, PAGE_WIDTH = 3.25, 6.75  # inches, as in a two-column paper
TALLEST = 8.3  # inches, which leaves a page of 9 room for a caption
SMALL_TYPE, TYPE = 7.5, 8  # points: still 7 where a page is 6.3 inches wide

COLOURS = "#000000 #56B4E9 #009E73 #D55E00 #CC79A7".split()  # of the five scripts, from Okabe and Ito's palette
ALIKE = 0.35  # two colours that are nearer than this in RGB are hard to tell apart
OTHER_COLOURS = [
    to_hex(rgb).upper()
    for rgb in itertools.product(np.linspace(0, 1, 16), repeat=3)
    if np.dot(rgb, (0.3, 0.6, 0.1)) < 0.65 and all(math.dist(rgb, to_rgb(colour)) > ALIKE for colour in COLOURS)
]
MARKERS, DASHES = "os^DvPX<>ph", ["-", "--", ":", "-."]
MOST_IN_A_COLUMN = 12  # algorithms
STYLE: dict = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": TYPE,
    "axes.titlesize": TYPE,
    "figure.labelsize": TYPE,
    "legend.fontsize": SMALL_TYPE,
    "legend.frameon": False,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1,
    "legend.labelspacing": 0.3,
    "legend.borderpad": 0.2,
    "legend.borderaxespad": 0,
    "xtick.labelsize": SMALL_TYPE,
    "ytick.labelsize": SMALL_TYPE,
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "xtick.major.pad": 2,
    "ytick.major.pad": 1.5,
    "lines.linewidth": 1,
    "lines.markersize": 3,
    "lines.markeredgewidth": 0,
    "pdf.fonttype": 42,  # TrueType, as publishers refuse Type 3
    "figure.dpi": 200,
    "text.hinting": "none",  # so that text is as wide in the PDF as when the figure was laid out
}

GAMES_PER_PAGE = 60

Styles = dict[str, dict]  # for each algorithm, the properties of its lines


def styles(labels: Mapping[str, str], colours: Mapping[str, str]) -> Styles:
    """A look follows from the algorithm's name alone, so that it is the same in every report.

    The five have theirs under the paper's names too. Two other names may draw alike colours, and then differ by dashes.
    """
    five = {name: slot for slot, script in enumerate(ALGORITHMS) if (name := find_name(script, list(labels)))}
    lines: Styles = {}
    for name in sorted(labels):
        number = five[name] if name in five else int.from_bytes(hashlib.sha256(name.casefold().encode()).digest()[:4])
        colour = colours.get(name) or (COLOURS[number] if name in five else OTHER_COLOURS[number % len(OTHER_COLOURS)])
        alike = sum(math.dist(to_rgb(line["color"]), to_rgb(colour)) < ALIKE for line in lines.values())
        dashes = "-" if name in five or name in colours else DASHES[alike % len(DASHES)]
        lines[name] = {"color": colour, "marker": MARKERS[number % len(MARKERS)], "linestyle": dashes, "label": labels[name]}
    return {name: lines[name] for name in labels}


def only(style: Styles, algorithms: Iterable[str]) -> Styles:
    present = set(algorithms)
    return {name: line for name, line in style.items() if name in present}


def text_width(text: str) -> float:
    """In inches, of its longest line."""
    font = FontProperties(size=SMALL_TYPE)
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def new_figure(width: float, height: float, legend: Styles) -> Figure:
    """`height` is without the legend, which goes on top in as few rows as the width allows."""
    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("constrained", w_pad=0.025, h_pad=0.025, wspace=0, hspace=0)
    if legend:
        labels = [textwrap.fill(line["label"], 40) for line in legend.values()]
        widest_first = sorted((text_width(label) + 0.35 for label in labels), reverse=True)
        rows = math.ceil(len(labels) / max(1, int(np.sum(np.cumsum(widest_first) <= width))))
        handles = [Line2D([], [], **line, markersize=4.5) for line in legend.values()]
        figure.legend(handles, labels, loc="outside upper center", ncols=math.ceil(len(labels) / rows))
        legend_height = 0.15 * rows * max(label.count("\n") + 1 for label in labels)
        figure.set_figheight(min(height, TALLEST - min(legend_height, 1)) + legend_height)  # a huge legend outgrows the page
    return figure


def short_number(value: float, position: float | None = None) -> str:
    """2500000 gives 2.5M."""
    unit, suffix = next(((unit, suffix) for unit, suffix in [(1e6, "M"), (1e3, "k")] if abs(value) >= unit), (1, ""))
    return f"{round(value / unit, 10) + 0.0:g}{suffix}".replace("-", "−")


def set_ticks(ax: Axes, most: int) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(short_number)


def grid_columns(count: int) -> int:
    return count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 5 if count <= 30 else 6


def one_panel(x_label: str, y_label: str, style: Styles) -> tuple[Figure, Axes]:
    """A column wide, unless the legend needs the page."""
    figure = new_figure(COLUMN_WIDTH if len(style) <= MOST_IN_A_COLUMN else PAGE_WIDTH, 2.3, style)
    ax = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    set_ticks(ax, 6)
    return figure, ax


def panels(titles: Sequence[str], x_label: str, y_label: str, style: Styles) -> tuple[Figure, list[Axes]]:
    """A page wide, even for one game."""
    columns = grid_columns(len(titles))
    rows = math.ceil(len(titles) / columns)
    row_height = 2.4 if len(titles) <= 2 else 1.6 if columns <= 3 else 1.15
    figure = new_figure(PAGE_WIDTH, row_height * rows + 0.2, style)
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[index]) for index in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(textwrap.fill(title, 102 // columns), y=1, size=TYPE if columns <= 3 else SMALL_TYPE)
        set_ticks(ax, 5 if columns <= 3 else 3)
    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    return figure, axes


def hide_repeated_steps(axes: Sequence[Axes], columns: int) -> None:
    """A crowded grid labels its steps only where the panel below does not show the same."""
    for ax, below in zip(axes, axes[columns:], strict=False):
        if math.isclose(ax.get_xlim()[1], below.get_xlim()[1], rel_tol=0.01):
            ax.tick_params(labelbottom=False)


def line_with_band(ax: Axes, points: np.ndarray, line: dict, markers: int = 6) -> None:
    """A point starts with x, y and the two ends of the band. A few markers tell the lines apart in grey print."""
    x, y, low, high = points.T[:4]
    if len(x) == 0:  # an empty, unclipped line would claim room at the figure's corner, and squeeze the panels
        return
    if len(x) == 1:  # a band over one step has no area
        ax.vlines(x, low, high, color=line["color"], linewidth=3, alpha=0.35)
    every = max(1, len(x) // markers)
    first = MARKERS.index(line["marker"]) % every  # each shape starts elsewhere, so that they do not pile up
    ax.plot(x, y, **line, markevery=(first, every), clip_on=len(x) > markers)
    ax.fill_between(x, low, high, color=line["color"], alpha=0.15, linewidth=0)


def mark_as_empty(ax: Axes, words: str) -> None:
    ax.text(0.5, 0.5, words, color="grey", ha="center", transform=ax.transAxes)
    ax.tick_params(left=False, labelleft=False)


def page_name(name: str, index: int) -> str:
    return f"{name}_{index + 1}" if index else name


def pages(name: str, games: Iterable[str], most: int = GAMES_PER_PAGE) -> list[tuple[str, list[str]]]:
    """The games in alphabetical order and in even parts of at most `most`, each with the name of its file."""
    in_order = sorted(set(games), key=str.casefold)
    parts = np.array_split(in_order, math.ceil(len(in_order) / most)) if in_order else []
    return [(page_name(name, index), part.tolist()) for index, part in enumerate(parts)]
