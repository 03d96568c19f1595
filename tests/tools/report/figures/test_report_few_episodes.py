"""Seeds with few episodes: the layout holds, and a line is drawn or a note says why not."""

import matplotlib.style
import pytest
from report_support import noted, study_of, styles, write_run
from torch.utils.tensorboard import SummaryWriter

from mmdqn_tools.report.figures import game_figures, layout

EVERY_BIN = [(step, 1) for step in range(10, 1001, 10)]


def write_seeds_in_different_bins(game="Pong"):
    write_run(f"{game} early", [(850, 2)], algorithm="sparse", game=game, seed=1)
    write_run(f"{game} late", [(990, 4)], algorithm="sparse", game=game, seed=2)


def learning_curves(study):
    with matplotlib.style.context(layout.STYLE):
        _, figure = next(game_figures.draw(study, styles(study.labels)))
        figure.draw_without_rendering()
    return figure


def area_of_panels(figure):
    """As a share of the figure's."""
    return sum(ax.get_position().width * ax.get_position().height for ax in figure.axes)


def test_seeds_in_different_bins_get_a_note_and_squeeze_no_panel():
    write_seeds_in_different_bins("Pong")
    write_seeds_in_different_bins("Qbert")
    write_run("dense", EVERY_BIN, algorithm="dense", game="Pong")
    study = study_of()
    assert noted(study, "sparse has no learning curve on Pong", "no common span", "--bins")
    assert noted(study, "sparse has no learning curve on Qbert")

    figure = learning_curves(study)
    pong, qbert = figure.axes
    assert area_of_panels(figure) > 0.65
    assert [line.get_label() for line in pong.lines] == ["dense"]
    assert [text.get_text() for text in figure.legends[0].texts] == ["dense"]
    assert [text.get_text() for text in qbert.texts] == ["no curve"]


def test_fewer_bins_give_the_point_that_the_note_promises_and_its_range():
    write_seeds_in_different_bins()
    study = study_of(bins=5)
    assert not noted(study, "no learning curve")
    (ax,) = learning_curves(study).axes
    assert ax.lines[0].get_xydata().tolist() == [[900, 3]]
    assert ax.collections[0].get_segments()[0].tolist() == [[900, 2], [900, 4]]


def test_a_line_that_starts_after_the_close_up_squeezes_no_panel():
    write_run("a", EVERY_BIN, algorithm="a")
    write_run("b", EVERY_BIN, algorithm="b")
    write_run("long", [(3000, 1), (3950, 2)], steps=4000, algorithm="long")
    figure = learning_curves(study_of())
    assert [len(ax.lines) for ax in figure.axes] == [2, 3]
    assert area_of_panels(figure) > 0.65


@pytest.mark.parametrize("second_value, reason", [(1, "no common span"), (float("nan"), "one has none")])
def test_a_scalar_that_cannot_be_drawn_gets_a_note(second_value, reason):
    for seed, step, value in (1, 100, 1), (2, 900, second_value):
        folder = write_run(str(seed), [(950, seed)], seed=seed)
        with SummaryWriter(folder) as writer:
            writer.add_scalar("rare", value, step)
            writer.add_scalar("charts/episodic_return", seed, 950)
    assert noted(study_of(scalars=("rare",)), "dqn_atari has no curve of rare on Pong", reason)
