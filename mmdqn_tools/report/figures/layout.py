"""What all figures share: a paper's widths and type, each algorithm's colour, legends, grids and ticks."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.report.labels import default_label, find_name

COLUMN_WIDTH, PAGE_WIDTH = 3.25, 6.75  # inches, as in a two-column paper
TALLEST = 8.3  # inches, which leaves a page of 9 room for a caption
SMALL_TYPE, TYPE = 7.5, 8  # points: still 7 where a page is 6.3 inches wide

# Five of Okabe and Ito's colour-blind-safe palette, for the five scripts. The others lie far from all earlier ones in Oklab.
COLOURS = "#000000 #56B4E9 #009E73 #D55E00 #CC79A7 #3322CC #881166 #CCBB00 #9944FF #555500 #66EE44 #666699".split()
STYLE: dict = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": TYPE,
    "axes.titlesize": TYPE,
    "figure.labelsize": TYPE,
    "legend.fontsize": SMALL_TYPE,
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

Styles = dict[str, dict]  # for each algorithm, the properties of its lines


def styles(algorithms: Sequence[str], labels: Mapping[str, str] | None = None) -> Styles:
    """The five keep their colours in every report, also under the paper's names. Dashes differ once colours run out."""
    taken = {name: slot for slot, script in enumerate(ALGORITHMS) if (name := find_name(script, algorithms))}
    free = (slot for slot in itertools.count() if slot not in taken.values())
    slots = {name: taken[name] if name in taken else next(free) for name in algorithms}
    return {
        name: {
            "color": COLOURS[slot % len(COLOURS)],
            "marker": "os^DvPX<>ph"[slot % 11],
            "linestyle": ["-", "--", ":", "-."][slot // len(COLOURS) % 4],
            **({"label": labels[name]} if labels else {}),
        }
        for name, slot in slots.items()
    }


def label_of(name: str, style: Styles) -> str:
    return style[name].get("label") or default_label(name)


def only(style: Styles, algorithms: Any) -> Styles:
    present = set(algorithms)
    return {name: line for name, line in style.items() if name in present}


def wrapped(name: str, width: int = 40) -> str:
    return textwrap.fill(name, width)


def text_width(text: str) -> float:
    """In inches, of its longest line."""
    font = FontProperties(size=SMALL_TYPE)
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def new_figure(width: float, height: float, legend: Styles) -> Figure:
    """`height` is without the legend, which goes on top in as few rows as the width allows."""
    labels = [wrapped(label_of(name, legend)) for name in legend]
    entry_widths = [text_width(label) + 0.35 for label in labels]
    rows = 0
    for rows in range(1, len(labels) + 1):
        columns = math.ceil(len(labels) / rows)
        if sum(sorted(entry_widths)[-columns:]) <= width:
            break
    lines = max((label.count("\n") + 1 for label in labels), default=0)
    figure = Figure(figsize=(width, min(height + 0.15 * rows * lines, TALLEST)))
    figure.set_layout_engine("constrained", w_pad=0.025, h_pad=0.025, wspace=0, hspace=0)
    if labels:
        _add_legend(figure, legend, labels, loc="outside upper center", ncols=columns, labelspacing=0.3, borderaxespad=0)
    return figure


def _add_legend(figure: Figure, legend: Styles, labels: Sequence[str], **place: Any) -> None:
    handles = [Line2D([], [], **line, markersize=4.5) for line in legend.values()]
    figure.legend(handles, labels, frameon=False, handlelength=1.6, handletextpad=0.4, columnspacing=1, borderpad=0.2, **place)


def _with_legend_beside(height: float, legend: Styles) -> Figure:
    """A page wide, and taller than `height` if the legend needs it."""
    labels = [wrapped(label_of(name, legend), 26) for name in legend]
    figure = new_figure(PAGE_WIDTH, max(height, sum(0.2 + 0.13 * label.count("\n") for label in labels)), {})
    _add_legend(figure, legend, labels, loc="outside right center", labelspacing=0.7)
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


def panels(titles: Sequence[str], x_label: str, y_label: str, style: Styles) -> tuple[Figure, list[Axes]]:
    """Games take a page's width, even one alone, and up to 60 fit a page. A panel without a title takes a column's."""
    columns = grid_columns(len(titles))
    rows = math.ceil(len(titles) / columns)
    row_height = 2.4 if len(titles) <= 2 else 1.6 if columns <= 3 else 1.15
    if not any(titles):
        figure = new_figure(COLUMN_WIDTH, 2.3, style)
    elif len(titles) == 1:
        figure = _with_legend_beside(row_height + 0.4, style)
    else:
        figure = new_figure(PAGE_WIDTH, row_height * rows + 0.2, style)
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[index]) for index in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(wrapped(title, 40 if columns == 1 else 102 // columns), y=1, size=TYPE if columns <= 3 else SMALL_TYPE)
        set_ticks(ax, 6 if columns == 1 else 5 if columns <= 3 else 3)
    if columns == 1:
        axes[0].set(xlabel=x_label, ylabel=y_label)
    else:
        figure.supxlabel(x_label)
        figure.supylabel(y_label)
    return figure, axes


def hide_repeated_steps(axes: Sequence[Axes], columns: int) -> None:
    """A crowded grid labels its steps only where the panel below does not show the same."""
    for ax, below in zip(axes, axes[columns:], strict=False):
        if math.isclose(ax.get_xlim()[1], below.get_xlim()[1], rel_tol=0.01):
            ax.tick_params(labelbottom=False)


def line_with_band(ax: Axes, x: Any, y: Any, low: Any, high: Any, line: dict, markers: int = 6) -> None:
    """A few markers tell the lines apart in grey print. Each shape starts elsewhere, so that they do not pile up."""
    every = max(1, len(x) // markers)
    first = COLOURS.index(line["color"]) % every if line["color"] in COLOURS else 0
    ax.plot(x, y, **line, markevery=(first, every), clip_on=len(x) > markers)
    ax.fill_between(x, low, high, color=line["color"], alpha=0.15, linewidth=0)


def pages(name: str, items: Sequence[str], most: int) -> list[tuple[str, Sequence[str]]]:
    """`items` in even parts of at most `most`, under the file names name, name_2 and so on."""
    count = math.ceil(len(items) / most)
    size = math.ceil(len(items) / count) if items else 0
    return [(f"{name}_{page + 1}" if page else name, items[page * size : (page + 1) * size]) for page in range(count)]
