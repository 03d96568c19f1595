"""Draw a study's figures, and save each as PNG and PDF."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import matplotlib.style
from matplotlib import font_manager
from matplotlib.figure import Figure

from mmdqn_tools.report.figures import diagnostic_figures, game_figures, score_figures
from mmdqn_tools.report.figures.layout import STYLE, only, styles
from mmdqn_tools.report.study import Study


def draw(study: Study) -> Iterator[tuple[str, Figure]]:
    """Each figure that the runs allow, and that can say something."""
    style = styles(study.labels, study.colours)
    if dashed := [name for name in study.algorithms if style[name]["linestyle"] != "-"]:
        study.notes.append(f"Dashed, as another algorithm has a similar colour: {', '.join(dashed)}. --colours chooses one.")
    yield from score_figures.draw(study, only(style, study.algorithms))
    yield from game_figures.draw(study, style)
    if "scalars" in study.plotted:
        yield from game_figures.scalar_figures(study, style)
    if "diagnostics" in study.plotted:
        yield from diagnostic_figures.draw(study.plotted["diagnostics"], style)


def write_figures(study: Study, folder: Path) -> dict[str, float]:
    """Return the width in inches of each, by its name."""
    widths = {}
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # one note says it for all
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
        letters = {name: map(ord, "".join(name.split())) for name in (*study.labels.values(), *study.games)}
        if unprintable := [name for name in letters if not all(map(font.get_char_index, letters[name]))]:
            study.notes.append(f"The figures' font lacks letters of {', '.join(unprintable)}. --labels renames an algorithm.")
        for name, figure in draw(study):
            if engine := figure.get_layout_engine():  # laid out once, where each savefig would draw twice
                engine.execute(figure)
                figure.set_layout_engine(None)
            figure.savefig(folder / f"{name}.png")
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            widths[name] = figure.get_figwidth()
    return widths
