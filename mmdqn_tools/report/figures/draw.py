"""Draw a study's figures, and save each as PNG and PDF."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import matplotlib.style
from matplotlib import font_manager
from matplotlib.figure import Figure

from mmdqn_tools.report.figures import diagnostic_figures, game_figures, score_figures
from mmdqn_tools.report.figures.layout import STYLE, Styles, only, styles
from mmdqn_tools.report.study import Study


def note_dashes(study: Study, style: Styles) -> None:
    dashed = [name for name in study.algorithms if style[name]["linestyle"] != "-"]
    if dashed:
        text = f"Dashed, as another algorithm has a similar colour: {', '.join(dashed)}."
        study.notes.append(f"{text} --colours chooses one.")


def is_in_font(text: str) -> bool:
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return all(font.get_char_index(ord(letter)) != 0 for letter in text if not letter.isspace())


def note_missing_letters(study: Study) -> None:
    names = dict.fromkeys([*study.labels.values(), *study.games])
    unprintable = [name for name in names if not is_in_font(name)]
    if unprintable:
        text = f"The figures' font lacks letters of {', '.join(unprintable)}."
        study.notes.append(f"{text} --labels renames an algorithm.")


def draw(study: Study) -> Iterator[tuple[str, Figure]]:
    """Each figure that the runs allow and that can say something, with the name of its file."""
    style = styles(study.labels, study.colours)
    note_dashes(study, style)
    yield from score_figures.draw(study, only(style, study.algorithms))
    yield from game_figures.draw(study, style)
    if "scalars" in study.plotted:
        yield from game_figures.scalar_figures(study, style)
    if "diagnostics" in study.plotted:
        yield from diagnostic_figures.draw(study.plotted["diagnostics"], style)


def fix_layout(figure: Figure) -> None:
    """Lay the figure out once. Otherwise each savefig would draw it twice."""
    engine = figure.get_layout_engine()
    if engine is not None:
        engine.execute(figure)
        figure.set_layout_engine(None)


def write_figures(study: Study, folder: Path) -> dict[str, float]:
    """Return the width in inches of each, by its name."""
    widths = {}
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # one note says it for all
        note_missing_letters(study)
        for name, figure in draw(study):
            fix_layout(figure)
            figure.savefig(folder / f"{name}.png")
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            widths[name] = figure.get_figwidth()
    return widths
