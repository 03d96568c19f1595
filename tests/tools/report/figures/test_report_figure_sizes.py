"""Panels keep their room beside a far longer run, and under a long legend."""

import matplotlib.style
import pytest
from report_support import study_of, styles, write_run

from mmdqn_tools.report.figures import game_figures, layout


@pytest.mark.parametrize("longest, ends", [(1500, [1500]), (4000, [1000, 4000])])
def test_one_game_gets_the_pages_width_and_a_close_up_if_one_run_is_far_longer(longest, ends):
    for name, steps in {"a": 1000, "b": 1000, "c": longest}.items():
        write_run(name, [(10, 1), (steps, 2)], steps, name)
    with matplotlib.style.context(layout.STYLE):
        _, figure = next(game_figures.draw(study_of(), styles(["a", "b", "c"])))
        figure.draw_without_rendering()
    assert [ax.get_xlim()[1] for ax in figure.axes] == ends
    assert all(len(ax.lines) == 3 for ax in figure.axes)
    assert sum(ax.get_position().width for ax in figure.axes) * figure.get_figwidth() > 5


def test_many_algorithms_make_a_figure_taller_and_squeeze_nothing():
    style = styles([f"an algorithm with the number {index}" for index in range(60)])
    with matplotlib.style.context(layout.STYLE):
        tall = layout.new_figure(layout.PAGE_WIDTH, 12, style)
        tall.draw_without_rendering()
        few = layout.new_figure(layout.PAGE_WIDTH, 12, dict(list(style.items())[:9]))
    assert few.get_figheight() == pytest.approx(layout.TALLEST)
    assert tall.get_figheight() - tall.legends[0].get_window_extent().height / tall.dpi > 7
