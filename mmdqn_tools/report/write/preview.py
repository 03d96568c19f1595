"""A two-column LaTeX document of all tables and figures, whose floats can be pasted into a paper."""

import re
from collections.abc import Sequence

from mmdqn_tools.report.figures.layout import TALLEST
from mmdqn_tools.report.write.escaping import latex_text
from mmdqn_tools.report.write.sections import Section

PREAMBLE = r"""% Run pdflatex preview.tex in this folder.
\documentclass[twocolumn]{article}
\usepackage[textwidth=6.75in,textheight=9in,columnsep=0.25in]{geometry}
\usepackage{booktabs,graphicx}
\extrafloats{1000}\maxdeadcycles=1000
\begin{document}
"""


def caption(section: Section, file: str) -> str:
    """It is whole, as a float goes into a paper alone."""
    title = re.sub(r"^\w+ \d: ", "", section.title)  # LaTeX numbers tables and figures itself
    title = title[0].upper() + title[1:]
    ending = "." if file == section.name else ", continued."
    text = " ".join([title + ending, *section.caption])
    return r"\caption{" + latex_text(text) + "}"


def environment(section: Section, file: str) -> str:
    """The float of one file."""
    if section.kind == "table":
        body = [caption(section, file), r"\smallskip", rf"\input{{tables/{file}}}"]
    else:
        size = rf"width=\linewidth,height={TALLEST}in,keepaspectratio"
        body = [rf"\includegraphics[{size}]{{figures/{file}.pdf}}", caption(section, file)]
    name = section.kind if section.is_narrow else section.kind + "*"
    return "\n".join([rf"\begin{{{name}}}[tp]", r"\centering", *body, rf"\end{{{name}}}", ""])


def preview(sections: Sequence[Section]) -> str:
    floats = []
    for section in sections:
        floats += [environment(section, file) for file in section.files]
    return "\n".join([PREAMBLE, *floats, "\\end{document}\n"])
