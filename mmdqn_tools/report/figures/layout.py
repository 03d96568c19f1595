"""What all figures share: a paper's widths and type, each algorithm's colour, legends, grids and ticks."""

import hashlib
import itertools
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.report.labels import find_name

# Lengths are in inches, and sizes of type in points.
POINTS_PER_INCH = 72
COLUMN_WIDTH = 3.25  # as in a two-column paper
PAGE_WIDTH = 6.75
TALLEST = 8.3  # which leaves a page of 9 room for a caption
LEGEND_HANDLE_WIDTH = 0.35  # of the sample line beside a label, with its gaps
LEGEND_LINE_HEIGHT = 0.15
TYPE = 8
SMALL_TYPE = 7.5  # still 7 where a page is 6.3 inches wide

MOST_IN_A_COLUMN = 12  # algorithms
GAMES_PER_PAGE = 60
LETTERS_ACROSS_PAGE = 102  # in the titles of a row of panels

COLOURS = ["#000000", "#56B4E9", "#009E73", "#D55E00", "#CC79A7"]  # of the five, from Okabe and Ito
ALIKE = 0.35  # two colours that are nearer than this in RGB are hard to tell apart
MARKERS = "os^DvPX<>ph"
DASHES = ["-", "--", ":", "-."]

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

Styles = dict[str, dict]  # for each algorithm, the properties of its lines


class Page(NamedTuple):
    """A part of a figure that has a panel for each game."""

    name: str  # of its file
    games: list[str]


def are_alike(first: ColorType, second: ColorType) -> bool:
    return math.dist(to_rgb(first), to_rgb(second)) < ALIKE


def other_colours() -> list[str]:
    """Those that show on white paper, and that differ from the colours of the five."""
    colours = []
    for red, green, blue in itertools.product(np.linspace(0, 1, 16), repeat=3):
        rgb = (red, green, blue)
        brightness = np.dot(rgb, (0.3, 0.6, 0.1))
        if brightness < 0.65 and not any(are_alike(rgb, colour) for colour in COLOURS):
            colours.append(to_hex(rgb).upper())
    return colours


OTHER_COLOURS = other_colours()


def places_among_five(names: Sequence[str]) -> dict[str, int]:
    """The five scripts count under the paper's names too."""
    places = {}
    for place, script in enumerate(ALGORITHMS):
        name = find_name(script, names)
        if name:
            places[name] = place
    return places


def number_of(name: str) -> int:
    """Unlike Python's own hash, this is the same in every process."""
    digest = hashlib.sha256(name.casefold().encode()).digest()
    return int.from_bytes(digest[:4])


def styles(labels: Mapping[str, str], colours: Mapping[str, str]) -> Styles:
    """A look follows from the algorithm's name alone, so that it is the same in every report.

    Two names outside the five may draw alike colours, and then differ by their dashes.
    `colours` holds those that the user chose.
    """
    places = places_among_five(list(labels))
    lines: Styles = {}
    for name in sorted(labels):
        if name in places:
            number = places[name]
            colour = COLOURS[number]
        else:
            number = number_of(name)
            colour = OTHER_COLOURS[number % len(OTHER_COLOURS)]

        if name in places or name in colours:
            dashes = "-"
        else:
            alike = [line for line in lines.values() if are_alike(line["color"], colour)]
            dashes = DASHES[len(alike) % len(DASHES)]

        lines[name] = {
            "color": colours.get(name, colour),
            "marker": MARKERS[number % len(MARKERS)],
            "linestyle": dashes,
            "label": labels[name],
        }
    return {name: lines[name] for name in labels}


def only(style: Styles, algorithms: Iterable[str]) -> Styles:
    present = set(algorithms)
    return {name: line for name, line in style.items() if name in present}


def text_width(text: str) -> float:
    """In inches, of its longest line."""
    font = FontProperties(size=SMALL_TYPE)
    widths = []
    for line in text.split("\n"):
        width, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
        widths.append(width)
    return max(widths) / POINTS_PER_INCH


def most_lines(texts: Iterable[str]) -> int:
    return max(text.count("\n") + 1 for text in texts)


def legend_rows(labels: Sequence[str], width: float) -> int:
    """The fewest in which the labels fit, even if the widest ones share a row."""
    widths = [text_width(label) + LEGEND_HANDLE_WIDTH for label in labels]
    row_widths = np.cumsum(sorted(widths, reverse=True))
    most_in_a_row = max(1, int(np.count_nonzero(row_widths <= width)))
    return math.ceil(len(labels) / most_in_a_row)


def new_figure(width: float, height: float, legend: Styles) -> Figure:
    """`height` is without the legend, which goes on top."""
    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("constrained", w_pad=0.025, h_pad=0.025, wspace=0, hspace=0)
    if not legend:
        return figure

    labels = [textwrap.fill(line["label"], 40) for line in legend.values()]
    handles = [Line2D([], [], **line, markersize=4.5) for line in legend.values()]
    rows = legend_rows(labels, width)
    figure.legend(handles, labels, loc="outside upper center", ncols=math.ceil(len(labels) / rows))

    # The panels yield an inch at most, so a huge legend makes the figure outgrow the page.
    legend_height = LEGEND_LINE_HEIGHT * rows * most_lines(labels)
    room_for_panels = TALLEST - min(legend_height, 1)
    figure.set_figheight(min(height, room_for_panels) + legend_height)
    return figure


def short_number(value: float, position: float | None = None) -> str:
    """2500000 gives 2.5M. Matplotlib passes a tick's `position` to every formatter."""
    if abs(value) >= 1e6:
        number, suffix = value / 1e6, "M"
    elif abs(value) >= 1e3:
        number, suffix = value / 1e3, "k"
    else:
        number, suffix = value, ""
    return f"{round(number, 10):zg}{suffix}".replace("-", "−")


def set_ticks(ax: Axes, most: int) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(short_number)


def grid_columns(panel_count: int) -> int:
    if panel_count <= 3:
        return panel_count
    if panel_count == 4:
        return 2
    if panel_count <= 9:
        return 3
    if panel_count <= 30:
        return 5
    return 6


def row_height(panel_count: int) -> float:
    if panel_count <= 2:
        return 2.4
    if panel_count <= 9:
        return 1.6
    return 1.15


def one_panel(x_label: str, y_label: str, style: Styles) -> tuple[Figure, Axes]:
    """A figure that is a column wide, unless its legend needs the page."""
    width = COLUMN_WIDTH if len(style) <= MOST_IN_A_COLUMN else PAGE_WIDTH
    figure = new_figure(width, 2.3, style)
    ax = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    set_ticks(ax, 6)
    return figure, ax


def panels(titles: Sequence[str], x_label: str, y_label: str, style: Styles) -> tuple[Figure, list[Axes]]:
    """A figure that is a page wide, even for one game."""
    columns = grid_columns(len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = new_figure(PAGE_WIDTH, row_height(len(titles)) * rows + 0.2, style)
    grid = figure.add_gridspec(rows, columns)

    are_wide = columns <= 3
    axes = []
    for index, title in enumerate(titles):
        ax = figure.add_subplot(grid[index])
        wrapped_title = textwrap.fill(title, LETTERS_ACROSS_PAGE // columns)
        ax.set_title(wrapped_title, y=1, size=TYPE if are_wide else SMALL_TYPE)
        set_ticks(ax, 5 if are_wide else 3)
        axes.append(ax)

    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    return figure, axes


def hide_repeated_steps(axes: Sequence[Axes], columns: int) -> None:
    """A crowded grid labels its steps only where the panel below does not show the same."""
    for ax, below in zip(axes, axes[columns:], strict=False):
        if math.isclose(ax.get_xlim()[1], below.get_xlim()[1], rel_tol=0.01):
            ax.tick_params(labelbottom=False)


def band_as_bar(ax: Axes, x: float, low: float, high: float, line: dict) -> None:
    """For a single point, around which a band would have no area."""
    ax.vlines(x, low, high, color=line["color"], linewidth=3, alpha=0.35)


def line_with_band(ax: Axes, points: np.ndarray, line: dict, markers: int = 6) -> None:
    """A point is x, y and the two ends of the band. A few markers tell the lines apart in grey print."""
    if len(points) == 0:
        return  # an empty, unclipped line would claim room at the figure's corner, and squeeze the panels
    x, y, low, high = points.T
    if len(points) == 1:
        band_as_bar(ax, x[0], low[0], high[0], line)

    every = max(1, len(points) // markers)
    first = MARKERS.index(line["marker"]) % every  # each shape starts elsewhere, so they do not pile up
    ax.plot(x, y, **line, markevery=(first, every), clip_on=len(points) > markers)
    ax.fill_between(x, low, high, color=line["color"], alpha=0.15, linewidth=0)


def mark_as_empty(ax: Axes, words: str) -> None:
    ax.text(0.5, 0.5, words, color="grey", ha="center", transform=ax.transAxes)
    ax.tick_params(left=False, labelleft=False)


def page_name(name: str, index: int) -> str:
    """'name', 'name_2' and so on."""
    return name if index == 0 else f"{name}_{index + 1}"


def pages(name: str, games: Iterable[str], most: int = GAMES_PER_PAGE) -> list[Page]:
    """The games in alphabetical order, in even parts of at most `most`."""
    in_order = sorted(set(games), key=str.casefold)
    if not in_order:
        return []
    parts = np.array_split(in_order, math.ceil(len(in_order) / most))
    return [Page(page_name(name, index), part.tolist()) for index, part in enumerate(parts)]
