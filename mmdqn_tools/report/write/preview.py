"""A two-column LaTeX document of all tables and figures, whose floats can be pasted into a paper."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

from mmdqn_tools.report.figures.layout import COLUMN_WIDTH, STYLE
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write import latex
from mmdqn_tools.report.write.printed import printed_table
from mmdqn_tools.report.write.sections import Section

PREAMBLE = r"""% Run pdflatex preview.tex in this folder.
\documentclass[twocolumn]{article}
\usepackage[textwidth=6.75in,textheight=9in,columnsep=0.25in]{geometry}
\usepackage{booktabs,graphicx}
\extrafloats{200}
\begin{document}
"""


def inches_wide(png: Path) -> float:
    (pixels,) = struct.unpack_from(">I", png.read_bytes(), 16)  # the first field of a PNG's header
    return pixels / STYLE["figure.dpi"]


def environment(study: Study, section: Section, file: str, folder: Path) -> str:
    title = re.sub(r"^\w+ \d: ", "", section.title)  # LaTeX numbers them itself
    title = title[0].upper() + title[1:] + ("" if file == section.name else ", continued")
    caption = rf"\caption{{{latex.escaped(f'{title}. {section.caption}')}}}"
    if section.kind == "table":
        narrow = latex.fits_a_column(printed_table(study, section.name))
        body = [caption, r"\smallskip", rf"\input{{tables/{file}}}"]
    else:
        narrow = inches_wide(folder / "figures" / f"{file}.png") <= COLUMN_WIDTH
        body = [rf"\includegraphics[width=\linewidth]{{figures/{file}.pdf}}", caption]
    name = section.kind + ("" if narrow else "*")
    return "\n".join([rf"\begin{{{name}}}[tp]", r"\centering", *body, rf"\end{{{name}}}", ""])


def write_preview(study: Study, sections: Sequence[Section], folder: Path) -> None:
    floats = [environment(study, section, file, folder) for section in sections for file in section.files]
    (folder / "preview.tex").write_text("\n".join([PREAMBLE, *floats, "\\end{document}\n"]), "utf-8")
