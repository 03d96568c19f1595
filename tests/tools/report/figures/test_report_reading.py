"""A reader finds the way through the figures."""

import itertools

import matplotlib.style
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from report_support import study_of, write_run

from mmdqn_tools.report.figures import game_figures, layout


@pytest.mark.parametrize("longest, ends", [(1500, [1500]), (4000, [1000, 4000])])
def test_one_game_gets_the_pages_width_and_a_close_up_if_one_run_is_far_longer(longest, ends):
    for name, steps in {"a": 1000, "b": 1000, "c": longest}.items():
        write_run(name, [(10, 1), (steps, 2)], steps, name)
    with matplotlib.style.context(layout.STYLE):
        _, figure = next(game_figures.draw(study_of(), layout.styles(["a", "b", "c"])))
        figure.draw_without_rendering()
    assert [ax.get_xlim()[1] for ax in figure.axes] == ends and all(len(ax.lines) == 3 for ax in figure.axes)
    assert sum(ax.get_position().width for ax in figure.axes) * figure.get_figwidth() > 5


def oklab(colour):
    """Ottosson's space, in which equal distances look about equally different."""
    rgb = np.array(to_rgb(colour))
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    cones = np.cbrt([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]] @ linear)
    return [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]] @ cones


def test_no_two_colours_are_as_close_as_orange_and_vermilion():
    closest = min(np.linalg.norm(oklab(a) - oklab(b)) for a, b in itertools.combinations(layout.COLOURS, 2))
    assert closest > np.linalg.norm(oklab("#E69F00") - oklab("#D55E00"))


def test_many_algorithms_make_a_figure_taller_and_squeeze_nothing():
    style = layout.styles([f"an algorithm with the number {index}" for index in range(60)])
    with matplotlib.style.context(layout.STYLE):
        tall = layout.new_figure(layout.PAGE_WIDTH, 12, style)
        tall.draw_without_rendering()
        few = layout.new_figure(layout.PAGE_WIDTH, 12, dict(list(style.items())[:9]))
    assert few.get_figheight() == pytest.approx(layout.TALLEST)
    assert tall.get_figheight() - tall.legends[0].get_window_extent().height / tall.dpi > 7
